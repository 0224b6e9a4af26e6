"""Runs programs: checks their tensors, picks the kernels, and keeps the plans last used."""

import logging
import os
import threading
from collections.abc import Callable, Hashable, Mapping
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from pcgraph.errors import UsageError, unknown
from pcgraph.plan import ops
from pcgraph.plan.program import Stage
from pcgraph.plan.runners.checks import LastingTensors, conform
from pcgraph.plan.runners.processor import Processor, this_processor
from pcgraph.plan.runners.pytorch.calls import Target
from pcgraph.plan.runners.pytorch.replay import Replay
from pcgraph.plan.runners.pytorch.runner import TorchRunner
from pcgraph.plan.runners.reports import Reports
from pcgraph.plan.runners.self_check import self_check
from pcgraph.plan.runners.succession import Succession
from pcgraph.system.garbage import collector_paused

_log = logging.getLogger("pcgraph")
_KERNELS = ("auto", "torch", "cuda-graphs", "inductor")
_MOST_PLANS = 8
_NO_PLAN: tuple[Hashable, Any] = object(), None
_noticed: set[str] = set()


def _kernels_asked_for() -> str:
    kernels = os.environ.get("PCGRAPH_KERNELS", "auto")
    if kernels not in _KERNELS:
        raise UsageError(unknown("PCGRAPH_KERNELS", kernels, _KERNELS))
    return kernels


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16. PyTorch's emulation is 30 times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and this_processor().has_bfloat16


def can_round(device: torch.device) -> bool:
    """Whether bfloat16 products are faster here, or PyTorch's runner is to imitate them."""
    return _kernels_asked_for() == "torch" or has_bfloat16(device)


@cache
def _native_runner(processor: Processor, *, rounded: bool) -> Any:
    """The native runner's class if it solves a tiny problem correctly, else None."""
    try:
        from pcgraph.plan.runners.native.runner import NativeRunner  # imports llvmlite

        runner_for = partial(NativeRunner, processor=processor)
        self_check(runner_for, torch.device("cpu"), rounded=rounded)
    except Exception as problem:  # whatever it is, PyTorch's kernels give the same answers
        _log.warning("using PyTorch's slower kernels, as the generated ones fail: %.200r", problem)
        return None
    return NativeRunner


def _replaying(kernels: str, like: Tensor, stages: list[Stage], batch: int, on_failure: Any) -> Any:
    compiles = kernels == "inductor"
    target = Target(like, batch, has_bfloat16(like.device), on_host=False, compiles=compiles)
    return TorchRunner(stages, target, partial(Replay, on_failure=on_failure))


@cache
def _can_replay(kernels: str, device: torch.device) -> bool:
    def fail(problem: Exception) -> None:
        raise problem

    like = torch.empty(0, dtype=torch.float32, device=device)
    try:
        self_check(partial(_replaying, kernels, like, on_failure=fail), device, steps=3, runs=4)
    except Exception as problem:
        _give_notice(kernels, problem)
        return False
    return True


def _give_notice(kernels: str, problem: Exception) -> None:
    if kernels not in _noticed:
        _noticed.add(kernels)
        _log.warning("using PyTorch's plain calls where %s fails: %.200r", kernels, problem)


def _pick(stages: list[Stage], batch: int, like: Tensor) -> Any:
    """The choice does not depend on what ran before, so a seed repeats a run bit for bit."""
    kernels, processor = _kernels_asked_for(), this_processor()
    if kernels == "auto" and processor.lanes and like.is_cpu and like.dtype == torch.float32:
        used = {node.op for stage in stages for node in stage.nodes}
        native = _native_runner(processor, rounded=False)
        if native and ops.BFLOAT16 in used:
            native = processor.has_bfloat16 and _native_runner(processor, rounded=True)
        if native and native.can_run(used):
            return native(stages, batch, processor)
    replays = kernels == "inductor" or (kernels == "cuda-graphs" and like.is_cuda)
    if replays and _can_replay(kernels, like.device):
        return _replaying(kernels, like, stages, batch, partial(_give_notice, kernels))
    return TorchRunner(stages, Target(like, batch, has_bfloat16(like.device), like.is_cpu))


def _only_convolutions_round() -> bool:
    """PyTorch's default on a GPU: they keep three digits, which would drown a small error."""
    products, convolutions = torch.backends.cuda.matmul, torch.backends.cudnn.conv  # type: ignore[attr-defined]
    return convolutions.fp32_precision == "tf32" != products.fp32_precision


class Runner:
    """Runs `stages` on `batch` samples, in the type and on the device of `like`."""

    def __init__(self, stages: list[Stage], batch: int, like: Tensor) -> None:
        self._stages, self._batch, self._like = stages, batch, like
        self._device_type = like.device.type
        self._given = [[n.detail for n in stage.nodes if n.op is ops.GIVEN] for stage in stages]
        self._all_given = [*dict.fromkeys(each for given in self._given for each in given)]
        used = (node for s in stages for node in (*s.nodes, *s.needs, *s.assignments))
        self._lasting = LastingTensors(used, like)
        self._bind()

    def _bind(self) -> None:
        self._lasting.check()
        # Buffers made in inference mode could not be written to outside it.
        with torch.inference_mode(False):
            self.kernels = _pick(self._stages, self._batch, self._like)
        self._fingerprint = self._lasting.fingerprint()

    def run(self, index: int, times: int, inputs: Mapping[Any, Tensor]) -> Reports:
        """Run one stage `times` times and return its reports, each `[batch, size]`."""
        if torch.is_autocast_enabled(self._device_type):
            with torch.autocast(self._device_type, enabled=False):
                return self.run(index, times, inputs)
        if self._device_type == "cuda" and _only_convolutions_round():
            torch.backends.cudnn.allow_tf32 = False
            try:
                return self.run(index, times, inputs)
            finally:
                torch.backends.cudnn.allow_tf32 = True
        if index == 0 and self._lasting.fingerprint() != self._fingerprint:
            self._bind()
        return self.kernels.run(index, times, self._checked(inputs, self._given[index]))

    def run_through(self, steps: int, inputs: Mapping[Any, Tensor]) -> Reports:
        """Run all stages, the repeating one `steps` times. Only the last may report."""
        if self.kernels.runs_through and self._lasting.fingerprint() == self._fingerprint:
            return self.kernels.run_through(steps, self._checked(inputs, self._all_given))
        for index, stage in enumerate(self._stages):
            if steps or not stage.repeats:
                reports = self.run(index, steps if stage.repeats else 1, inputs)
        return reports

    def run_many(self, steps: int, succession: Succession) -> int:
        """As `run_through`, many times in one call. Returns how many: 0 if it cannot do that."""
        runs, inputs, outputs, stored, _ = succession
        unchanged = self.kernels.runs_through and self._lasting.fingerprint() == self._fingerprint
        reports, given = self._stages[-1].reports, dict(self._all_given)
        if not (unchanged and given.keys() <= inputs.keys() and outputs.keys() <= reports.keys()):
            return 0
        shapes: list[tuple[Tensor, tuple[int, ...]]]
        shapes = [(inputs[key], (self._batch, size)) for key, size in self._all_given]
        shapes += [(x, (self._batch, reports[key].size)) for key, x in outputs.items()]
        shapes += [(values, tuple(target.shape)) for target, values in stored.items()]
        for tensor, shape in shapes:
            if conform(tensor, (runs, *shape), self._like, "a frame").contiguous() is not tensor:
                raise UsageError("frames must be contiguous, and of the network's type")
        return self.kernels.run_many(steps, succession)

    def _checked(self, inputs: Mapping[Any, Tensor], given: list[Any]) -> dict[Any, Tensor]:
        batch, like = self._batch, self._like
        return {k: conform(inputs[k], (batch, size), like, k).contiguous() for k, size in given}


class Plans:
    """The plans last used. Each owns buffers, so hold `lock` while one runs."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._plans: dict[Hashable, Any] = {}
        self._setting: Hashable = None
        self._last = _NO_PLAN

    def get[Plan](self, setting: Hashable, key: Hashable, build: Callable[[], Plan]) -> Plan:
        """The plan for `key`. All plans are dropped when the `setting` they rely on changes."""
        if setting != self._setting:
            self._plans, self._setting = {}, setting
        elif key == self._last[0]:  # comparing takes less time than hashing
            return self._last[1]
        self._last = _NO_PLAN
        plan: Plan | None = self._plans.pop(key, None)
        if plan is None:
            # A plan outlives the caller's inference mode, so its tensors must be ordinary ones.
            with collector_paused(), torch.inference_mode(False), torch.no_grad():
                plan = build()
        self._plans[key], self._last = plan, (key, plan)
        if len(self._plans) > _MOST_PLANS:
            del self._plans[next(iter(self._plans))]
        return plan

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Plans hold addresses, which mean nothing to a copy.
        return Plans, ()
