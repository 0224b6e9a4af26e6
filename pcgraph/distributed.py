"""Data-parallel training, by the processes that `torchrun` starts."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from pcgraph.errors import PCGraphError


class Peers:
    """The default process group. Each process relaxes a part of every batch.

    The first is the leader: it alone reads checkpoints, answers modes and writes files.
    """

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.leads = self.rank == 0
        self.bytes_pooled = 0
        """How much this process has handed to all-reduce."""
        self._fraction = 1.0

    def rows(self, count: int) -> slice:
        """This process's samples of a batch of `count`."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def deal(self, count: int) -> slice:
        """This process's samples to relax. If it has none, it takes the first at a weight of 0."""
        rows = self.rows(count)
        self._fraction = (rows.stop - rows.start) / count
        return rows if self._fraction else slice(0, 1)

    def average(self, mean: Tensor) -> Tensor:
        """The mean over the whole batch, from each process's mean over the samples it was dealt."""
        return self.total(mean * self._fraction)

    def total(self, part: Tensor) -> Tensor:
        with _in_contact():
            dist.all_reduce(part)
        self.bytes_pooled += part.nbytes
        return part

    def from_leader[Sent](self, value: Sent) -> Sent:
        box = [value]
        with _in_contact():
            dist.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def differences(self, own: Mapping[str, Any]) -> list[str]:
        """The keys at which any process has another value than this one."""
        everyone: list[Any] = [None] * self.size
        with _in_contact():
            dist.all_gather_object(everyone, own)
        return [key for key in own if any(other.get(key) != own[key] for other in everyone)]


@contextmanager
def averaging_buffers(
    module: torch.nn.Module, average: Callable[[Tensor], Tensor] | None
) -> Iterator[None]:
    """Each process moves running statistics by its own samples, and then all take the mean move.

    So a constant stays exactly as it is, and so does an infinity in an attention mask.
    """
    if average is None:
        yield
        return
    buffers = [b for b in module.buffers() if b.is_floating_point() and b.layout == torch.strided]
    before = [buffer.nan_to_num(0, 0, 0) for buffer in buffers]
    yield
    if buffers:
        moves = [
            (b.nan_to_num(0, 0, 0) - old).flatten() for b, old in zip(buffers, before, strict=True)
        ]
        means = average(torch.cat(moves)).split([len(move) for move in moves])
        for buffer, old, mean in zip(buffers, before, means, strict=True):
            buffer.copy_((old + mean.view(old.shape)).where(buffer.isfinite(), buffer))


@contextmanager
def joined(device: str | None = None) -> Iterator[Peers | None]:
    """The other processes under `torchrun`, or None if this one is alone.

    In each process, the device "cuda" then means the card of its local rank. `device="cpu"` leaves
    the cards alone.
    """
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield None
        return
    backend = "gloo"
    if str(device or "cuda").startswith("cuda") and torch.cuda.is_available():
        cards = torch.cuda.device_count()
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % cards)
        # NCCL refuses two processes on one card.
        if dist.is_nccl_available() and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= cards:
            backend = "cpu:gloo,cuda:nccl"
    with _in_contact():
        dist.init_process_group(backend)
    try:
        yield Peers()
    finally:
        dist.destroy_process_group()


@contextmanager
def _in_contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise PCGraphError(f"lost contact with another process of this run: {cause}") from error
