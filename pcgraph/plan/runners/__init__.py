"""Runs programs: checks their tensors, picks the kernels, and keeps the plans last used."""

import logging
import os
import threading
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

from pcgraph.errors import UsageError, unknown
from pcgraph.plan import ops
from pcgraph.plan.nodes import given, stored, sum_neurons, tanh
from pcgraph.plan.products import product
from pcgraph.plan.program import Stage, assemble
from pcgraph.plan.runners.checks import LastingTensors, conform
from pcgraph.plan.runners.processor import Processor, this_processor
from pcgraph.plan.runners.pytorch import TorchRunner
from pcgraph.system.garbage import collector_paused

Plan = TypeVar("Plan")
_log = logging.getLogger("pcgraph")
_KERNELS = ("auto", "torch")
_MOST_PLANS = 8


def _torch_is_asked_for() -> bool:
    kernels = os.environ.get("PCGRAPH_KERNELS", "auto")
    if kernels not in _KERNELS:
        raise UsageError(unknown("PCGRAPH_KERNELS", kernels, _KERNELS))
    return kernels == "torch"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16. PyTorch's emulation is 30 times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and this_processor().has_bfloat16


def can_round(device: torch.device) -> bool:
    """Whether bfloat16 products are faster here, or PyTorch's runner is to imitate them."""
    return _torch_is_asked_for() or has_bfloat16(device)


@cache
def _native_runner(processor: Processor, *, rounded: bool) -> Any:
    """The native runner's class if it solves a tiny problem correctly, else None."""
    try:
        from pcgraph.plan.runners.native.runner import NativeRunner  # imports llvmlite

        x = torch.arange(-3, 3, dtype=torch.float32, device="cpu").view(2, 3) / 4
        y = product(stored(x), (2, 3), given("x", 3), rounded=rounded)
        stages = assemble({"y": sum_neurons(tanh(y), 2)})
        found = NativeRunner(stages, 2, processor).run(0, 1, {"x": x})["y"][:, 0]
        if not torch.allclose(found, (x[:, None] * x).sum(2).tanh().sum(1), atol=1e-5):
            raise ArithmeticError("a test problem came out wrong")
    except Exception as problem:  # whatever it is, PyTorch's kernels give the same answers
        reason = repr(problem)
        _log.warning("using PyTorch's slower kernels, as the generated ones fail: %.200s", reason)
        return None
    return NativeRunner


def _pick(stages: list[Stage], batch: int, like: Tensor) -> Any:
    """The choice does not depend on what ran before, so a seed repeats a run bit for bit."""
    processor = this_processor()
    possible = processor.lanes and like.is_cpu and like.dtype == torch.float32
    if not _torch_is_asked_for() and possible:
        used = {node.op for stage in stages for node in stage.nodes}
        native = _native_runner(processor, rounded=False)
        if native and ops.BFLOAT16 in used:
            native = processor.has_bfloat16 and _native_runner(processor, rounded=True)
        if native and native.can_run(used):
            return native(stages, batch, processor)
    return TorchRunner(stages, batch, like, has_bfloat16=has_bfloat16(like.device))


class Runner:
    """Runs `stages` on `batch` samples, in the type and on the device of `like`."""

    def __init__(self, stages: list[Stage], batch: int, like: Tensor) -> None:
        self._stages, self._batch, self._like = stages, batch, like
        self._device_type = like.device.type
        self._given = [[n.detail for n in stage.nodes if n.op is ops.GIVEN] for stage in stages]
        used = (node for s in stages for node in (*s.nodes, *s.needs, *s.assignments))
        self._lasting = LastingTensors(used, like)
        self._bind()

    def _bind(self) -> None:
        self._lasting.check()
        # Buffers made in inference mode could not be written to outside it.
        with torch.inference_mode(False):
            self.kernels = _pick(self._stages, self._batch, self._like)
        self._fingerprint = self._lasting.fingerprint()

    def run(self, index: int, times: int, inputs: Mapping[Any, Tensor]) -> Mapping[Any, Tensor]:
        """Run one stage `times` times and return its reports, each `[batch, size]`."""
        if torch.is_autocast_enabled(self._device_type):
            with torch.autocast(self._device_type, enabled=False):
                return self.run(index, times, inputs)
        if index == 0 and self._lasting.fingerprint() != self._fingerprint:
            self._bind()
        checked = {
            key: conform(inputs[key], (self._batch, size), self._like, key).contiguous()
            for key, size in self._given[index]
        }
        return self.kernels.run(index, times, checked)


class Plans:
    """The plans last used. Each owns buffers, so hold `lock` while one runs."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._plans: dict[Hashable, Any] = {}
        self._setting: Hashable = None

    def get(self, setting: Hashable, key: Hashable, build: Callable[[], Plan]) -> Plan:
        """The plan for `key`. All plans are dropped when the `setting` they rely on changes."""
        if setting != self._setting:
            self._plans, self._setting = {}, setting
        plan: Plan | None = self._plans.pop(key, None)
        if plan is None:
            # A plan outlives the caller's inference mode, so its tensors must be ordinary ones.
            with collector_paused(), torch.inference_mode(False), torch.no_grad():
                plan = build()
        self._plans[key] = plan
        if len(self._plans) > _MOST_PLANS:
            del self._plans[next(iter(self._plans))]
        return plan

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Plans hold addresses, which mean nothing to a copy.
        return Plans, ()
