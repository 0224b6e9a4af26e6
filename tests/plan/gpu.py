"""Makes the CPU pass for a GPU, so that the code for a GPU runs here, and gives numbers."""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pcgraph.plan import runners
from pcgraph.plan.runners.pytorch.round_trips import RoundTrips


class Graph(TorchDispatchMode):
    """As a CUDA graph does, it repeats its operators on the same memory, and none of the Python."""

    def __init__(self):
        super().__init__()
        self.operators, self.overwritten, self.replays = [], [], 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func._schema.is_mutable:
            written = kwargs.get("out", args[0])
            self.overwritten.append((written, written.clone()))
        result = func(*args, **kwargs)
        if not (func.is_view or "sparse_coo" in str(func) or "_with_dims" in str(func)):
            self.operators.append((func, args, kwargs, result))
        return result

    @contextmanager
    def capturing(self, stream):
        with RoundTrips() as trips, self:
            yield
        for tensor, before in reversed(self.overwritten):  # capturing runs nothing
            tensor.copy_(before)
        assert not trips.found

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for func, args, kwargs, result in self.operators:
            for old, new in zip(*map(tree_leaves, (result, func(*args, **kwargs))), strict=True):
                if old is not None and old is not new:
                    (old.values() if old.is_sparse_csr else old).copy_(
                        new.values() if new.is_sparse_csr else new
                    )


@contextmanager
def pretending(kernels):
    """Gives a list of the graphs that were made."""
    graphs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PCGRAPH_KERNELS", kernels)
        patch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        patch.setattr(torch.Tensor, "is_cuda", True, raising=False)
        patch.setattr(torch.cuda, "CUDAGraph", lambda: graphs.append(Graph()) or graphs[-1])
        patch.setattr(torch.cuda, "graph", Graph.capturing)
        patch.setattr(torch.cuda, "device", nullcontext)
        patch.setattr(torch.cuda, "Stream", object)
        patch.setattr(torch.cuda, "mem_get_info", lambda _: (2**20, 2**20))
        patch.setattr(runners, "_noticed", set())
        runners._can_replay.cache_clear()
        yield graphs
    runners._can_replay.cache_clear()


@contextmanager
def counting_waits():
    """Gives a list of the reads from the device. Dispatch does not see those by NumPy."""
    waits = []
    with pytest.MonkeyPatch.context() as patch, RoundTrips() as trips:
        for name in ("numpy", "tolist", "cpu", "__array__"):
            plain = getattr(torch.Tensor, name)

            def counted(*args, name=name, plain=plain, **keywords):
                waits.append(name)
                return plain(*args, **keywords)

            patch.setattr(torch.Tensor, name, counted, raising=False)
        yield waits
    waits += [found for found in trips.found if "lift_fresh" not in found]
