"""How each edge is stored, and how much memory that takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import prod

from pcgraph.errors import TopologyError, UsageError, unknown
from pcgraph.system.memory import usable_memory
from pcgraph.topology.modules import BUILT_IN
from pcgraph.topology.parts import Edge
from pcgraph.topology.topology import Topology

BACKENDS = ("auto", "dense", "sparse", "torch-sparse")
# Sparse kernels are the faster below 0.3 with AVX-512 and 0.37 with AVX2, by `python -m benchmarks
# sparse`. One bound serves all, so that checkpoints and peers agree on how an edge is stored.
_SPARSE_BELOW = 0.32
# A weight, its gradient and Adam's two averages.
_COPIES = 4
# Numbers kept for each neuron of each sample: its value, activity, error, gradient and results.
_STATES = 8

Counts = Mapping[Edge, int] | None


@dataclass(frozen=True)
class Storage:
    kind: str
    reason: str
    parameters: int
    bytes: int


def storage(
    topology: Topology, backend: str = "auto", itemsize: int = 4, counts: Counts = None
) -> dict[Edge, Storage]:
    """`counts` are known already: a mask file's connections, or an `uncounted` edge's weights."""
    if backend not in BACKENDS:
        raise UsageError(unknown("backend", str(backend), BACKENDS))
    counts = counts or {}
    return {
        edge: _with_norm(
            _choose(topology, edge, counts.get(edge), backend, itemsize), topology, edge, itemsize
        )
        for edge in topology.edges
    }


def _with_norm(choice: Storage, topology: Topology, edge: Edge, itemsize: int) -> Storage:
    """A batch norm learns a gain and a shift for each channel."""
    count = 2 * topology.groups[edge.target].known_shape[-1] * (edge.norm == "batch")
    size = choice.bytes + count * itemsize * _COPIES
    return replace(choice, parameters=choice.parameters + count, bytes=size)


def uncounted(topology: Topology) -> list[Edge]:
    """The user's own modules, whose sizes are known only to a network that has built them."""
    return [edge for edge in topology.edges if edge.is_module and not edge.is_built_in_module]


def _choose(
    topology: Topology, edge: Edge, count: int | None, backend: str, itemsize: int
) -> Storage:
    sources, targets = (topology.groups[end].size for end in (edge.source, edge.target))
    pairs = sources * targets
    if edge in topology.lenders:
        return Storage("tied", "it uses the weights of the reverse edge", 0, 0)
    if edge.is_module:
        if edge.is_built_in_module:
            count = BUILT_IN[edge.connect].weights(*topology.end_shapes(edge))
        count = count or 0
        reason = f"it has connect={edge.connect}"
        return Storage("module", reason, count, count * itemsize * _COPIES)
    if not edge.is_matrix:
        count, kind = prod(topology.weight_shape(edge)), "conv" if edge.connect == "conv" else "own"
        return Storage(kind, f"it has connect={edge.connect}", count, count * itemsize * _COPIES)
    count = topology.connection_count(edge) if count is None else count
    if edge.residual and count == sources == targets:
        return Storage("identity", "it is residual, so it needs no product", 0, 0)
    share = f"{100 * count / pairs:.3g}% of its connections exist"
    if backend == "dense" or (backend != "auto" and count < pairs):
        kind, reason = backend, f"the backend is {backend}"
    elif count == pairs:
        kind, reason = "dense", "all of its connections exist"
    elif count < _SPARSE_BELOW * pairs:
        kind, reason = "sparse", f"{share}, and sparse is faster below {_SPARSE_BELOW:.0%}"
    else:
        kind, reason = "dense", f"{share}, and dense is faster above {_SPARSE_BELOW:.0%}"
    if kind == "dense":
        size = pairs * itemsize * (_COPIES + (count < pairs))
    else:  # also the transposed weights, and three indices
        size = count * (itemsize * (_COPIES + 1) + 12)
    return Storage(kind, reason, 0 if edge.residual else count, size)


def biased_errors(topology: Topology) -> list[tuple[str, str]]:
    return [
        (group, name)
        for group, name in topology.errors
        if (
            topology.groups[group].prior == "learned"
            if name == "prior"
            else topology.groups[group].bias
        )
    ]


def _bytes(topology: Topology, choices: Iterable[Storage], batch: int, itemsize: int) -> int:
    neurons = sum(group.size for group in topology.groups.values())
    past = sum(topology.groups[name].size * delays[-1] for name, delays in topology.delays.items())
    return sum(choice.bytes for choice in choices) + (neurons * _STATES + past) * batch * itemsize


def weights_and_biases(topology: Topology, counts: Counts = None) -> tuple[int, int]:
    weights = sum(each.parameters for each in storage(topology, counts=counts).values())
    return weights, sum(topology.groups[name].size for name, _ in biased_errors(topology))


def memory_needed(topology: Topology, backend: str = "auto", counts: Counts = None) -> int:
    """Bytes to train a resolved topology, in float32."""
    batch = topology.train["batch"]
    choices = storage(topology, backend, counts=counts).values()
    return _bytes(topology, choices, batch if isinstance(batch, int) else 1, 4)


def refuse_if_too_large(topology: Topology, choices: Iterable[Storage], itemsize: int) -> None:
    needed, present = _bytes(topology, choices, 1, itemsize), usable_memory().total
    if needed > present:
        raise TopologyError(
            f"this network needs about {needed / 1e9:,.1f} GB of memory to train, and the machine "
            f"or container has {present / 1e9:,.1f} GB; make its groups smaller or lower a density"
        )
