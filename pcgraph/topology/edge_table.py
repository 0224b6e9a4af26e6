"""The edges declared so far, and what declaring, pruning and tuning one does to them."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from pcgraph.errors import TopologyError
from pcgraph.topology import limits, modules
from pcgraph.topology.connectivity import Connectivity
from pcgraph.topology.constraints import check_constraint, check_excitatory
from pcgraph.topology.convolution import Convolution
from pcgraph.topology.lookup import select_edge, stack_of
from pcgraph.topology.names import Names
from pcgraph.topology.parts import OF_CONNECT, Edge, EdgeKey, Group, ends_text
from pcgraph.topology.regions import (
    WHOLE,
    Block,
    Region,
    extent,
    is_deferred,
    overlap,
    region_text,
)


class EdgeTable:
    """A TopologyError from here gives only the cause; the caller adds the place in the file."""

    def __init__(self, groups: dict[str, Group], read_masks: bool) -> None:
        self._groups, self._read_masks = groups, read_masks
        # By the sources and the target, and then by the edge's key.
        self._between: dict[tuple[str, ...], dict[EdgeKey, Edge]] = {}

    def edges(self) -> tuple[Edge, ...]:
        """The edges that have a connection left, in the order of their groups."""
        rank = {name: index for index, name in enumerate(self._groups)}
        pairs = sorted(self._between, key=lambda ends: [rank[name] for name in ends])
        edges = (edge for pair in pairs for _, edge in sorted(self._between[pair].items()))
        return tuple(edge for edge in edges if not self.is_empty(edge))

    def between(self, source: str, target: str) -> list[Edge]:
        edges = self._between.get((source, target), {}).values()
        return [edge for edge in edges if not self.is_empty(edge)]

    def select(
        self,
        sources: Sequence[str],
        target: str,
        error: str | None,
        residual: bool,
        delay: int | None,
    ) -> Edge:
        between = list(self._between.get((*sources, target), {}).values())
        if error is None and len(between) > 1:
            declared = [edge for edge in between if edge.pruned or not self.is_empty(edge)]
            between = declared or between
        meant = [edge for edge in between if delay in (None, edge.delay)]
        residual = residual or (bool(meant) and all(edge.residual for edge in meant))
        everywhere = (edge for edges in self._between.values() for edge in edges.values())
        return select_edge(between, sources, target, error, residual, delay, everywhere)

    def declare(self, edge: Edge) -> None:
        earlier = self._beside(edge).get(edge.key)
        if self.is_empty(edge):
            # Such as `recurrent` on one neuron. The size may be the data's, so a file that goes on
            # to prune or tune this edge has made no mistake: keep it until the end.
            self._store(earlier or edge)
            return
        if earlier is None or self.is_empty(earlier):
            self._store(edge)
        else:
            self._store(self._joined(earlier, edge))
        self._check_fit(edge)

    def prune(self, edge: Edge, block: Block) -> None:
        if self._is_whole(edge, block):
            del self._beside(edge)[edge.key]
        elif block not in edge.pruned:
            self._store(replace(edge, pruned=(*edge.pruned, block)))

    def tune(self, edge: Edge, block: Block, options: dict[str, Any]) -> None:
        if self._is_whole(edge, block):
            kept = edge.options if options.get("connect", edge.connect) == edge.connect else ()
            merged = dict(kept) | dict(options.get("options", ()))
            edge = replace(replace(edge, **options), options=tuple(sorted(merged.items())))
            if "density" in options:
                edge = replace(edge, densities=())
            unused = (key for key, connect in OF_CONNECT.items() if connect != edge.connect)
            edge = replace(edge, **{key: getattr(Edge, key) for key in unused})
            self._store(edge)
            self._check_fit(edge)
        elif others := [key for key in options if key != "density"]:
            raise TopologyError(
                f"only density can differ within an edge, not {others[0]}: tune all of "
                f"{edge.ends}, or make the slice a group of its own"
            )
        elif options:
            self._store(replace(edge, densities=(*edge.densities, (block, options["density"]))))

    def is_empty(self, edge: Edge) -> bool:
        """Whether prunes or the ban on self-loops leave nothing. Mask files are not read."""
        if not (edge.is_matrix and (edge.pruned or edge.skips_diagonal)):
            return False
        source, target = self._groups[edge.source], self._groups[edge.target]
        blocks = (*edge.blocks, *edge.pruned, *(block for block, _ in edge.densities))
        if not (source.shape and target.shape) or any(is_deferred(sum(b, ())) for b in blocks):
            return False
        if edge.connect == "one_to_one" and self._misfit(edge):
            return False
        return Connectivity(replace(edge, mask=None), source, target).expected_count() == 0

    def _store(self, edge: Edge) -> None:
        if edge.others and (not edge.is_module or edge.is_built_in_module):
            kind = "a residual edge" if edge.residual else f"connect={edge.connect}"
            raise TopologyError(
                f"{kind} takes one source. To add up predictions, write an edge from each; "
                "to combine the sources otherwise, name a module of your own in connect="
            )
        if not edge.is_matrix:
            what = f"connect={edge.connect} has no weight for each connection, so"
            if edge.sliced or edge.density < 1:
                raise TopologyError(f"{what} it cannot be sliced or thinned; connect=local can")
            if edge.skips_diagonal:
                raise TopologyError(f"{what} from a group to itself it needs self_loops=true")
        if max(map(len, (edge.blocks, edge.pruned, edge.densities))) > limits.SLICES_PER_EDGE:
            raise TopologyError(f"an edge has at most {limits.SLICES_PER_EDGE:,} slices; use mask=")
        if edge.constraint:
            check_constraint(edge, self.between(edge.target, edge.source))
        for name in edge.sources:
            if self._groups[name].excitatory is not None:
                check_excitatory(self._groups[name], edge)
        self._beside(edge)[edge.key] = edge

    def _beside(self, edge: Edge) -> dict[EdgeKey, Edge]:
        return self._between.setdefault((*edge.sources, edge.target), {})

    def _joined(self, earlier: Edge, edge: Edge) -> Edge:
        """Slices that do not overlap are parts of one weight matrix."""
        (block,) = edge.blocks
        name = _described(edge, block)
        if any(self._overlap(edge, block, other, unsure=False) for other in earlier.blocks):
            if earlier.blocks != edge.blocks:
                raise TopologyError(f"{name} is declared twice: it overlaps an earlier declaration")
            hint = "change it with `tune`"
            if stack_of(edge.source) and stack_of(edge.target):
                hint += "; a stack's name stands for all its members and the edges between them"
            raise TopologyError(f"{name} is declared twice; {hint}")
        if any(self._overlap(edge, block, cut, unsure=False) for cut in earlier.pruned):
            raise TopologyError(f"{name} falls in a slice that is pruned; declare it before that")
        for option, value in vars(earlier).items():
            shared = option not in ("density", "densities", "blocks", "pruned", "where")
            if shared and getattr(edge, option) != value:
                raise TopologyError(
                    f"the slices of {edge.source} -> {edge.target} form one edge, "
                    f"so they need the same {option}"
                )
        densities = earlier.densities
        if densities or edge.density != earlier.density:
            densities += ((block, edge.density),)
        return replace(earlier, blocks=(*earlier.blocks, block), densities=densities)

    def _is_whole(self, edge: Edge, block: Block) -> bool:
        if block == WHOLE or edge.blocks == (block,):
            return True
        if not any(self._overlap(edge, block, own, unsure=True) for own in reversed(edge.blocks)):
            raise TopologyError(f"{_described(edge, block)} lies outside the declared slices")
        return False

    def _overlap(self, edge: Edge, first: Block, second: Block, unsure: bool) -> bool:
        """Returns `unsure` if the answer depends on a shape that is not known yet."""
        for name, a, b in zip((edge.source, edge.target), first, second, strict=True):
            if a and b and a != b:
                shape = self._groups[name].shape
                if not (unsure if shape is None or is_deferred(a + b) else overlap(a, b, shape)):
                    return False
        return True

    def _sizes(self, edge: Edge, block: Block) -> tuple[int, ...] | None:
        """Of a block's source and target, unless they wait for the data."""
        shapes = self._groups[edge.source].shape, self._groups[edge.target].shape
        if not (shapes[0] and shapes[1]) or is_deferred(block.source + block.target):
            return None
        return prod(extent(block.source, shapes[0])), prod(extent(block.target, shapes[1]))

    def _misfit(self, edge: Edge) -> str | None:
        for block in edge.blocks:
            if (sizes := self._sizes(edge, block)) and sizes[0] != sizes[1]:
                return (
                    f"{_described(edge, block)} joins neurons one to one, so its ends must be "
                    f"of one size, not {sizes[0]} and {sizes[1]}"
                )
        return None

    def _check_fit(self, edge: Edge) -> None:
        if edge.connect == "one_to_one" and (misfit := self._misfit(edge)):
            raise TopologyError(misfit)
        source, target = self._groups[edge.source].shape, self._groups[edge.target].shape
        if edge.connect == "conv" and source and target:
            Convolution.of(edge, source, target)
        if edge.is_built_in_module and source and target:
            modules.check_shapes(edge, source, target)
        if edge.mask is None:
            return
        if edge.connect != "dense":
            raise TopologyError(f"a mask and connect={edge.connect} cannot be combined")
        if not (self._read_masks or edge.mask.in_memory):
            return
        edge.mask.readings  # noqa: B018 - while shapes are unknown, reading it is the only check
        for block in edge.blocks:
            if self._sizes(edge, block):
                ends = self._groups[edge.source], self._groups[edge.target]
                names = Connectivity(edge, *ends).window(block).names
                for name, region, own in zip((edge.source, edge.target), block, names, strict=True):
                    self.name_neurons(name, region, own)

    def name_neurons(self, name: str, region: Region, names: Names) -> None:
        """A group without names takes those of a mask that covers all of it."""
        group = self._groups[name]
        in_stack = stack_of(name)  # its members are declared, and printed, as one
        if len(names) == group.size and not (group.names or region or in_stack):
            self._groups[name] = replace(group, names=names)


def _described(edge: Edge, block: Block) -> str:
    source, target = map(region_text, block)
    keys = [f"error={edge.error}"] * (edge.error != "forward")
    keys += [f"delay={edge.delay}"] * bool(edge.delay)
    which = f" ({', '.join(keys)})" * bool(keys)
    kind = "residual edge" if edge.residual else "edge"
    return (
        f"the {kind} {ends_text([edge.source + source, *edge.others], edge.target)}{target}{which}"
    )
