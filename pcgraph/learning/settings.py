"""The resolved `train` line. An option that it lacks has no effect."""

from dataclasses import dataclass

from pcgraph.errors import TopologyError, UsageError
from pcgraph.topology import Topology
from pcgraph.topology.order import find_cycle


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    rule: str
    optimizer: str
    lr: float
    shortcut_lr_scale: float
    weight_decay: float
    momentum: float
    schedule: str
    batch: int | str
    eps: float = 0.0
    epochs: int | None = None
    least_epochs: int | None = None
    flip: bool = False
    shift: int = 0

    solver: str = "gd"
    steps: int = 0
    step_size: float = 0.0
    least_step_size: float = 0.0
    state_momentum: float = 0.0
    temperature: float = 1.0
    nudge: float = 1.0
    centred: bool = False
    start: str = "sweep"
    cue: tuple[str, ...] = ()

    settle: int = 0
    least_settle: int = 0
    order: tuple[str, ...] = ()
    guess_weight: float = 1.0
    settle_tolerance: float = float("inf")
    hide: float = 0.0

    @property
    def relaxes(self) -> bool:
        return self.rule not in ("zil", "backprop")

    @property
    def nudges(self) -> bool:
        return self.nudge != 1 or self.centred

    def check(self, topology: Topology) -> None:
        """Refuse options that do not go with each other, or with the topology."""
        textbook = self.rule != "il" or self.nudges or self.solver == "langevin"
        if self.settle and (textbook or self.start != "sweep" or self.cue):
            raise UsageError("settle needs rule=il, with no start, cue, nudge or solver=langevin")
        if self.rule == "contrastive" and (self.nudges or self.solver != "gd"):
            raise UsageError("rule contrastive needs solver=gd, and takes no nudge")
        if self.solver == "cg" and (self.rule == "cpc" or self.state_momentum):
            raise UsageError("solver=cg searches along lines, so it takes no cpc or state_momentum")
        if topology.delays:
            self._check_for_sequences()
        if self.hide and not self.settle:
            raise UsageError("hide needs the network to settle on its answer; leave settle=0 out")
        if not self.relaxes:
            _require_feed_forward(topology, f"rule {self.rule}", "use il or cpc")
        elif self.nudges:
            # Dividing by `nudge` is sound only where all errors would vanish without the target.
            _require_feed_forward(topology, f"rule {self.rule} with nudge", "leave nudge out")
        self._check_for_constraints(topology)
        for error in topology.errors.values():
            if error.learned and ((self.relaxes and self.nudges) or self.settle):
                raise UsageError(
                    f"{'settling' if self.settle else 'nudge'} shrinks the errors, "
                    f"so the precision of '{error.group}' cannot be learned"
                )

    def _check_for_constraints(self, topology: Topology) -> None:
        for name, group in topology.groups.items():
            if self.settle and group.has_sparse_prior:
                raise UsageError(
                    f"settling subtracts the errors that are left, so prior={group.prior} of "
                    f"'{name}' would teach nothing; leave settle and hide out"
                )
            one_sided = self.relaxes and self.nudges and not self.centred
            if one_sided and group.nonnegative and not group.sensory:
                raise UsageError(
                    f"the bound of '{name}' leaves errors that no nudge shrinks; add centred=true"
                )

    def _check_for_sequences(self) -> None:
        causes = {
            "settle or hide": (self.settle or self.hide, "its latents would never see the frame"),
            "flip or shift": (self.flip or self.shift, "each frame would move in its own way"),
            "rule=contrastive": (self.rule == "contrastive", "a frame would settle twice"),
        }
        for options, (given, cause) in causes.items():
            if given:
                raise UsageError(f"a network with a delay takes no {options}, as {cause}")


def _require_feed_forward(topology: Topology, what: str, remedy: str) -> None:
    names: dict[str, list[str]] = {}
    for group, name in topology.errors:
        names.setdefault(group, []).append(name)
    for group in (group for group in names if len(names[group]) > 1):
        found = " and ".join(names[group])
        raise TopologyError(f"{what} needs one error a group, but '{group}' has {found}; {remedy}")
    if cycle := " -> ".join(find_cycle(topology)):
        raise TopologyError(f"{what} needs a graph with no cycle, but {cycle} is one; {remedy}")
