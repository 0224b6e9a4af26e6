"""What a module must hold and give to be an edge. `where` names the module and its line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import torch
from torch import Tensor

from pcgraph.errors import PCGraphError, TopologyError
from pcgraph.topology.regions import Shape


def of_a_batch(shape: Sequence[int]) -> str:
    return f"[{', '.join(map(str, ('batch', *shape)))}]"


@contextmanager
def as_mistake(heading: str) -> Iterator[None]:
    try:
        yield
    except PCGraphError:
        raise
    except Exception as problem:  # it is the user's code, which may raise anything
        raise TopologyError(f"{heading}: {type(problem).__name__}: {problem}") from problem


def check_tensors(module: torch.nn.Module, where: str) -> None:
    """Also lays each out in order, since it is saved and updated as one vector."""
    for name, weight in module.named_parameters():
        if not weight.is_floating_point():
            remedy = "keep its real view" if weight.is_complex() else "make it a buffer"
            raise TopologyError(
                f"{where} has the {weight.dtype} parameter '{name}', and only real ones can "
                f"learn; {remedy}"
            )
    for name, saved in module.state_dict().items():
        if isinstance(saved, Tensor) and saved.layout != torch.strided:
            raise TopologyError(
                f"{where} has the sparse tensor '{name}', which cannot be saved; if it is "
                "constant, make it a buffer with persistent=False"
            )
    for tensor in chain(module.parameters(), module.buffers()):
        if tensor.layout == torch.strided:
            tensor.data = tensor.data.contiguous()


def check_output(output: object, items: int, target: Shape, group: str, where: str) -> None:
    if not isinstance(output, Tensor):
        raise TopologyError(f"{where} must give a tensor, not a {type(output).__name__}")
    if output.shape != (items, *target):
        batched = output.shape[:1] == (items,)
        found = (
            of_a_batch(output.shape[1:]) if batched else f"{list(output.shape)} for {items} items"
        )
        raise TopologyError(f"{where} gives {found}, but '{group}' needs {of_a_batch(target)}")
    if not output.is_floating_point():
        raise TopologyError(f"{where} gives {output.dtype}, which has no derivative; give floats")


def check_items_apart(first: Tensor, second: Tensor, where: str) -> None:
    """The outputs, in eval mode, of two batches that begin with the same item."""
    if not first[0].allclose(second[0], rtol=1e-3, atol=1e-5, equal_nan=True):
        raise TopologyError(
            f"{where} mixes the items of a batch in eval mode, so an answer would depend on the "
            "other items. The first axis is the batch: torch's attention and recurrent layers "
            "need batch_first=True"
        )
