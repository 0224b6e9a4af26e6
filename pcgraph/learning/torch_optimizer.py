"""A user's own torch optimizer and scheduler, stepped in place of the built-in ones."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, OneCycleLR, ReduceLROnPlateau

from pcgraph.errors import UsageError, unknown
from pcgraph.learning.grad_buffers import GradBuffers
from pcgraph.learning.state_dicts import packed, unpacked
from pcgraph.model.circuit import Circuit

_REPLACED = ("lr", "weight_decay", "momentum", "eps", "schedule")
_INTERVALS = ("batch", "epoch")
STATE = "torch optimizer"
"""The name of its entry in a trainer's state."""


def take_torch_optimizer(circuit: Circuit, keywords: dict[str, Any]) -> TorchOptimizer | None:
    """Take a torch optimizer and what goes with it out of a trainer's keywords, if it has one."""
    scheduler, every = keywords.pop("scheduler", None), keywords.pop("scheduler_every", None)
    if every is not None and scheduler is None:
        raise UsageError("scheduler_every has no effect without a scheduler")
    if isinstance(keywords.get("optimizer"), str | None):
        if scheduler is not None:
            raise UsageError(
                "a scheduler needs its torch optimizer, as optimizer=; "
                "the built-in optimizers take schedule= instead"
            )
        return None
    optimizer = keywords.pop("optimizer")
    if not isinstance(optimizer, Optimizer):
        raise UsageError(
            f"optimizer must be a word or a torch optimizer, such as "
            f"torch.optim.RMSprop(net.parameters()), not {optimizer!r:.60}"
        )
    for key in (key for key in _REPLACED if keywords.get(key) is not None):
        remedy = "pass scheduler=" if key == "schedule" else "give it to that optimizer"
        raise UsageError(f"{key} has no effect beside a torch optimizer; {remedy}")
    return TorchOptimizer(circuit, optimizer, scheduler, every)


class TorchOptimizer:
    _energy: Tensor  # of the last batch

    def __init__(
        self, circuit: Circuit, optimizer: Optimizer, scheduler: Any, every: str | None
    ) -> None:
        self._circuit, self._optimizer, self._scheduler = circuit, optimizer, scheduler
        by_batch = isinstance(scheduler, OneCycleLR | CyclicLR)  # as PyTorch's manual steps them
        self._every = every or ("batch" if by_batch else "epoch")
        if self._every not in _INTERVALS:
            raise UsageError(unknown("scheduler_every", str(every), _INTERVALS))
        if scheduler is not None and getattr(scheduler, "optimizer", None) is not optimizer:
            raise UsageError("scheduler must be a torch scheduler that was made for this optimizer")
        if isinstance(scheduler, ReduceLROnPlateau) and scheduler.mode != "min":
            raise UsageError(
                "ReduceLROnPlateau is given the energy, so it needs mode='min'; to follow another "
                "metric, leave scheduler= out and step it in a callback"
            )
        self.left_out()

    @property
    def lr(self) -> float:
        return float(self._optimizer.param_groups[0]["lr"])

    def left_out(self) -> set[Tensor]:
        """The network's parameters that it was not given."""
        parameters = set(self._circuit.checked_parameters())
        own = {weight for group in self._optimizer.param_groups for weight in group["params"]}
        for foreign in own - parameters:
            raise UsageError(
                f"the optimizer has a parameter of shape {list(foreign.shape)} that is not this "
                "network's; make it from net.parameters(), and anew if one of them is replaced"
            )
        return parameters - own

    def follow(self, gradients: GradBuffers, relax_again: Callable[[], object]) -> None:
        """One update. If it tries other weights, as LBFGS does, it gets their gradients."""
        if not gradients.allowed:
            return
        circuit = self._circuit
        circuit.note_update()
        seen, self._energy = circuit.revision, gradients.energy

        def closure() -> Tensor:
            nonlocal seen
            circuit.check_parameters()
            if circuit.revision != seen:
                relax_again()
                seen = circuit.revision
            return gradients.energy

        gradients.fill_grads(copy=False)
        gradients.before_update()
        try:
            self._optimizer.step(closure)  # type: ignore[arg-type]
        except BaseException:
            gradients.undo_update()
            raise
        gradients.after_update()

    def schedule(self, ended: Collection[str], energy: float | None = None) -> None:
        """Step the scheduler if its interval has `ended`. `energy` replaces the last batch's."""
        if self._scheduler is None or self._every not in ended:
            return
        if isinstance(self._scheduler, ReduceLROnPlateau):
            self._scheduler.step(float(self._energy if energy is None else energy))
        else:
            self._scheduler.step()

    def description(self) -> dict[str, str]:
        """What must be the same where a fit is resumed, and in all processes."""
        numbers = {weight: number for number, weight in enumerate(self._circuit.parameters())}
        groups = [[numbers[w] for w in group["params"]] for group in self._optimizer.param_groups]
        options = dict(self._optimizer.defaults)
        options.pop("differentiable", None)  # which loading a state adds
        plain = ", ".join(f"{k}={value}" for k, value in options.items() if not callable(value))
        scheduler = f"{type(self._scheduler).__name__} each {self._every}"
        return {
            "optimizer": f"{type(self._optimizer).__name__}({plain})",
            "optimized_parameters": str(groups),
            "scheduler": "none" if self._scheduler is None else scheduler,
        }

    def state(self) -> dict[str, Tensor]:
        return packed([each.state_dict() for each in self._stateful()], STATE)

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for each, own in zip(self._stateful(), unpacked(state, STATE), strict=True):
            each.load_state_dict(own)

    def _stateful(self) -> list[Any]:
        return [each for each in (self._optimizer, self._scheduler) if each is not None]
