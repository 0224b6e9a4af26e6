"""The checked, immutable parts of a network, and what follows from them."""

from __future__ import annotations  # or inspect.signature fails on names imported for mypy alone

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from pcgraph.errors import TopologyError, unknown
from pcgraph.topology.connectivity import Connectivity
from pcgraph.topology.convolution import Convolution
from pcgraph.topology.lookup import Stacks, members, select_edge
from pcgraph.topology.masks import Mask, known_names
from pcgraph.topology.modules import BUILT_IN
from pcgraph.topology.names import check_known
from pcgraph.topology.options import PLUGINS, count
from pcgraph.topology.parts import Decision, Edge, Error, Group
from pcgraph.topology.pattern import Pattern
from pcgraph.topology.regions import Shape
from pcgraph.topology.ties import ties

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class _Frozen(dict[Any, Any]):
    """A read-only dict that, unlike MappingProxyType, can be pickled and written as JSON."""

    def _refuse(self, *args: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a Topology cannot be changed; parse it again with params=")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _Frozen, (dict(self),)


def _frozen(value: Any) -> Any:
    return _Frozen({k: _frozen(v) for k, v in value.items()}) if isinstance(value, dict) else value


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """A `Topology` without its conversions to and from text, graphs and pictures.

    Edges are sorted by source and target, so two texts that describe one network give equal
    topologies. `notes` names the options that were given but have no effect in this network.
    Until the topology is resolved, it holds only what was given, and has no `decisions`.
    """

    groups: Mapping[str, Group]
    edges: tuple[Edge, ...]
    errors: Mapping[tuple[str, str], Error]
    train: Mapping[str, Any] = field(default_factory=dict)
    modes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()

    def __post_init__(self) -> None:
        for name in ("groups", "errors", "train", "modes"):
            object.__setattr__(self, name, _frozen(dict(getattr(self, name))))

    def _content(self) -> tuple[Any, ...]:
        return tuple(self.groups.values()), self.edges, self.errors, self.train, self.modes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content()[:2])

    @cached_property
    def _roles(self) -> dict[str, str]:
        roles = ("input", "label")
        sensory = [group for group in self.groups.values() if group.sensory]
        claimed = {r: g.name for r in roles for g in reversed(sensory) if g.field == r}
        others = [group.name for group in sensory if group.field not in roles]
        return claimed | dict(zip((r for r in roles if r not in claimed), others, strict=False))

    @property
    def input(self) -> str | None:
        """The sensory group that takes the data's inputs."""
        return self._roles.get("input")

    @property
    def label(self) -> str | None:
        """The sensory group that takes the data's labels."""
        return self._roles.get("label")

    @cached_property
    def stacks(self) -> Stacks:
        """The members of each `layers` stack."""
        return Stacks(self.groups)

    def group(self, name: str) -> Group:
        if type(name) is str and name in self.groups:
            return self.groups[name]
        found = members(name, self.groups, self.stacks)
        if len(found) > 1:
            raise TopologyError(f"'{name}' is a stack; name one of {found[0]} to {found[-1]}")
        return self.groups[found[0]]

    @cached_property
    def links(self) -> tuple[Edge, ...]:
        """The edges, with each one of several sources split into one from each."""
        return tuple(link for edge in self.edges for link in edge.per_source)

    @cached_property
    def present_links(self) -> tuple[Edge, ...]:
        """The links within a frame. No other can close a cycle or carry an error back."""
        return tuple(link for link in self.links if not link.delay)

    @cached_property
    def delays(self) -> Mapping[str, list[int]]:
        """For each group whose past is read, the delays at which it is, in rising order."""
        delays: dict[str, list[int]] = {}
        for delay, source in sorted({(link.delay, link.source) for link in self.links}):
            if delay:
                delays.setdefault(source, []).append(delay)
        return delays

    @cached_property
    def _between(self) -> dict[tuple[str, ...], list[Edge]]:
        between: dict[tuple[str, ...], list[Edge]] = {}
        for edge in self.edges:
            between.setdefault((*edge.sources, edge.target), []).append(edge)
        return between

    def edge(
        self,
        source: str | Sequence[str],
        target: str,
        error: str | None = None,
        residual: bool = False,
        delay: int | None = None,
    ) -> Edge:
        """`error` and `delay` choose among several edges; they default to `forward` and 0.

        An edge of several sources is found by their list, or by any one that names no other edge.
        """
        listed = [source] if isinstance(source, str) else source
        sources, target = tuple(self.group(name).name for name in listed), self.group(target).name
        if len(sources) == 1 and (*sources, target) not in self._between:
            wider = {
                e.sources for e in self.edges if e.target == target and sources[0] in e.sources
            }
            sources = wider.pop() if len(wider) == 1 else sources
        between = self._between.get((*sources, target), ())
        return select_edge(between, sources, target, error, residual, delay, self.edges)

    @cached_property
    def lenders(self) -> Mapping[Edge, Edge]:
        """From each tied edge that has no weights of its own to the edge whose weights it uses."""
        return ties(self.edges, self._between)

    def end_shapes(self, edge: Edge) -> tuple[Shape, Shape]:
        return self.groups[edge.source].known_shape, self.groups[edge.target].known_shape

    def weight_shape(self, edge: Edge) -> tuple[int, ...]:
        """The shape of a convolution's kernel, or of a plug-in edge's weights."""
        ends = self.end_shapes(edge)
        if edge.connect == "conv":
            return Convolution.of(edge, *ends).weight_shape
        shape = PLUGINS["connect"][edge.connect].weight_shape(*ends)
        return tuple(count(n, f"the weight_shape of '{edge.connect}'") for n in np.ravel(shape))

    def _connectivity(self, edge: Edge) -> Connectivity:
        return Connectivity(edge, self.groups[edge.source], self.groups[edge.target])

    @cached_property
    def _files_of_named_groups(self) -> dict[str, set[Mask]]:
        files: dict[str, set[Mask]] = {}
        for edge in self.edges:
            for end in (edge.source, edge.target):
                if edge.mask and not edge.mask.embedded and self.groups[end].names:
                    files.setdefault(end, set()).add(edge.mask)
        return files

    def pattern(self, edge: Edge, seed: int = 0) -> Pattern:
        """Which weights exist. Random ones depend on the seed and the edge's name alone."""
        if edge in self.lenders:
            return self.pattern(self.lenders[edge], seed).transposed()
        # `parse` leaves mask files closed, so a misspelt name is only found now.
        for end in (edge.source, edge.target) if edge.mask else ():
            if files := self._files_of_named_groups.get(end):
                check_known(self.groups[end].names or (), known_names(files))
        return self._connectivity(edge).pattern(seed)

    def mask_weights(self, edge: Edge, seed: int = 0) -> np.ndarray:
        """The mask's weight for each connection of `pattern(edge, seed)`, in that order."""
        if edge.mask is None:
            raise TopologyError(f"{edge.name} has no mask to take weights from")
        return self._connectivity(edge).mask_weights(self.pattern(edge, seed))

    def connection_count(self, edge: Edge) -> int:
        """The number of connections; below density 1, the expected number."""
        try:
            return round(self._connectivity(edge).expected_count())
        except TopologyError:
            # The mask of a saved model may be gone, so give an upper bound.
            return round(self._connectivity(replace(edge, mask=None)).expected_count())

    def fans(self, edge: Edge) -> tuple[float, float]:
        """How many connections enter a target neuron, and leave a source neuron, on average."""
        source, target = self.groups[edge.source], self.groups[edge.target]
        if edge.is_built_in_module:
            return BUILT_IN[edge.connect].fans(*self.end_shapes(edge))
        if edge.connect == "conv":
            conv = Convolution.of(edge, *self.end_shapes(edge))
            weights = prod(conv.weight_shape)
            fans = weights / conv.coarse[2], weights / conv.fine[2] / prod(conv.stride)
            return fans[::-1] if conv.transposed else fans
        if not edge.is_matrix:
            return sum(self.groups[name].size for name in edge.sources), target.size
        connections = self.connection_count(edge)
        return max(connections / target.size, 1), max(connections / source.size, 1)

    @cached_property
    def predicted(self) -> frozenset[str]:
        """The groups that an edge enters."""
        return frozenset(edge.target for edge in self.edges)

    def errors_named(self, key: str) -> list[tuple[str, str]]:
        """`key` is an error's name or, for that of one group or stack, `ERROR.GROUP`."""
        error, _, owner = key.partition(".")
        groups = members(owner, self.groups, self.stacks) if owner else self.groups
        if found := [(group, error) for group in groups if (group, error) in self.errors]:
            return found
        present = (name for group, name in self.errors if group in groups)
        raise TopologyError(unknown(f"error of '{owner}'," if owner else "error", error, present))

    @cached_property
    def spans(self) -> Mapping[str, range]:
        """Each group's rows and columns in `mask()`."""
        spans, start = {}, 0
        for name, group in self.groups.items():
            spans[name] = range(start, start := start + group.size)
        return spans

    def mask(self, seed: int = 0) -> csr_array:
        """The N x N matrix that is true at [i, j] where neuron i feeds neuron j."""
        from scipy.sparse import csr_array

        total = sum(map(len, self.spans.values()))
        sources, targets = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for edge in self.links:
            pointers, indices = self.pattern(edge, seed).csr()
            rows = self.spans[edge.target]
            sources.append(indices + self.spans[edge.source].start)
            targets.append(np.repeat(np.arange(rows.start, rows.stop), np.diff(pointers)))
        pairs = np.concatenate(sources), np.concatenate(targets)
        return csr_array((np.ones(len(pairs[0]), bool), pairs), shape=(total, total))

    def __repr__(self) -> str:
        return f"<Topology of {len(self.groups)} groups and {len(self.edges)} edges>"
