"""The choice of what runs a program, and a cache of plans."""

import os
import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from pcgraph.errors import UsageError, unknown
from pcgraph.plan.native import runner as native
from pcgraph.plan.native.assembler import this_processor
from pcgraph.plan.program import Stage
from pcgraph.plan.torch_runner import TorchRunner
from pcgraph.system.garbage import collector_paused

Plan = TypeVar("Plan")
_KERNELS = ("auto", "torch")
_MOST_PLANS = 8


class Runner(Protocol):
    def run(self, index: int, times: int, inputs: Mapping[Any, Tensor]) -> Mapping[Any, Tensor]:
        """Run one stage `times` times and return its reports, each `[batch, size]`."""


def _torch_is_asked_for() -> bool:
    kernels = os.environ.get("PCGRAPH_KERNELS", "auto")
    if kernels not in _KERNELS:
        raise UsageError(unknown("PCGRAPH_KERNELS", kernels, _KERNELS))
    return kernels == "torch"


def has_bfloat16(device: torch.device) -> bool:
    """Whether it multiplies bfloat16 itself. PyTorch's stand-in is 30 times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and this_processor().has_bfloat16


def can_round(device: torch.device) -> bool:
    """Whether bfloat16 products are faster here, or PyTorch's runner is to imitate them."""
    return _torch_is_asked_for() or has_bfloat16(device)


def make_runner(stages: list[Stage], batch: int, like: Tensor) -> Runner:
    """The choice depends on nothing that happened before, so a run can be repeated bit for bit."""
    wanted = not _torch_is_asked_for() and like.is_cpu and like.dtype == torch.float32
    if wanted and native.can_run(stages, this_processor()):
        return native.NativeRunner(stages, batch, this_processor())
    return TorchRunner(stages, batch, like, has_bfloat16=has_bfloat16(like.device))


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
            with collector_paused():
                plan = build()
        self._plans[key] = plan
        if len(self._plans) > _MOST_PLANS:
            del self._plans[next(iter(self._plans))]
        return plan

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Plans hold addresses, which mean nothing to a copy.
        return Plans, ()
