"""The statements of the language as Python methods."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from pcgraph.errors import TopologyError
from pcgraph.topology.draft import Declared, Draft
from pcgraph.topology.edge_statements import End, Statement
from pcgraph.topology.masks import Mask
from pcgraph.topology.mistakes import Option
from pcgraph.topology.structure import Structure

Size = int | Sequence[int]
# A name, a name and an index such as numpy.s_[0:4], or a list of the sources of one module.
EdgeEnd = str | tuple[str, Any] | Sequence[str]


class Statements:
    """Collects statements until `checked`. Users meet it as `Builder`."""

    def __init__(self) -> None:
        self._groups: list[tuple[str, list[Declared], list[Option]]] = []
        self._masks: list[tuple[Mask, list[str]]] = []  # each file, and the groups that it joins
        self._rest: list[Callable[[Draft], None]] = []

    def sensory(self, name: str, shape: Size | None = None, **options: Any) -> Self:
        return self._group("sensory", name, shape, None, options)

    def neurons(self, name: str, shape: Size | None = None, **options: Any) -> Self:
        return self._group("neurons", name, shape, None, options)

    def layers(self, name: str, shape: Size, depth: int, **options: Any) -> Self:
        return self._group("layers", name, shape, depth, options)

    def connect(self, *chain: EdgeEnd, arrow: str = "->", **options: Any) -> Self:
        """`a -> b -> c`; `arrow` may also be "<-" or "<->"."""
        return self._edges("declare", "chain", chain, options, arrow)

    def bidirectional(self, *chain: EdgeEnd, **options: Any) -> Self:
        return self._edges("declare", "bidirectional", chain, options)

    def residual(self, *chain: EdgeEnd, **options: Any) -> Self:
        return self._edges("declare", "residual", chain, options)

    def recurrent(self, *groups: EdgeEnd, **options: Any) -> Self:
        return self._edges("declare", "recurrent", groups, options)

    def assembly(self, *groups: EdgeEnd, **options: Any) -> Self:
        return self._edges("declare", "assembly", groups, options)

    def prune(
        self, *chain: EdgeEnd, arrow: str = "->", residual: bool = False, **options: Any
    ) -> Self:
        return self._edges("prune", "residual" if residual else "chain", chain, options, arrow)

    def tune(
        self, *chain: EdgeEnd, arrow: str = "->", residual: bool = False, **options: Any
    ) -> Self:
        return self._edges("tune", "residual" if residual else "chain", chain, options, arrow)

    def error(self, name: str, of: str | None = None, **options: Any) -> Self:
        return self._then(lambda draft: draft.set_error(name, of, _listed(options)))

    def train(self, **options: Any) -> Self:
        return self._then(lambda draft: draft.set_options(None, _listed(options)))

    def mode(self, name: str, **options: Any) -> Self:
        return self._then(lambda draft: draft.set_options(name, _listed(options)))

    def checked(self) -> Structure:
        draft = Draft(read_masks=True)
        for mask, groups in self._masks:
            draft.announce(mask, groups)
        for statement in self._groups:
            draft.add_groups(*statement)
        for step in self._rest:
            step(draft)
        structure = draft.finish()
        if draft.mistakes:
            raise TopologyError("\n".join(mistake.cause for mistake in draft.mistakes))
        return structure

    def _then(self, step: Callable[[Draft], None]) -> Self:
        self._rest.append(step)
        return self

    def _group(
        self, kind: str, name: str, shape: Size | None, depth: int | None, options: dict[str, Any]
    ) -> Self:
        self._groups.append((kind, [Declared(name, as_shape(shape), depth)], _listed(options)))
        return self

    def _edges(
        self,
        action: str,
        form: str,
        ends: Sequence[EdgeEnd],
        options: dict[str, Any],
        arrow: str = "->",
    ) -> Self:
        if arrow not in ("->", "<-", "<->"):
            raise TopologyError(f"arrow must be '->', '<-' or '<->', not {arrow!r}")
        if not ends:
            raise TopologyError("name the groups to join")
        arrows = [arrow] * len(ends)
        if isinstance(options.get("mask"), str | os.PathLike):
            options = options | {"mask": Mask(str(options["mask"]))}
            self._masks.append((options["mask"], [_end(end).name for end in ends]))
        statement = Statement(action, form, [*map(_end, ends)], arrows, _listed(options))
        return self._then(lambda draft: draft.add_edges(statement))


def as_shape(size: Any) -> Sequence[Any] | None:
    """One number stands for a shape of one axis."""
    return size if size is None or isinstance(size, list | tuple) else (size,)


def _listed(options: Mapping[str, Any]) -> list[Option]:
    return [Option(key, value) for key, value in options.items() if value is not None]


def _end(end: EdgeEnd) -> End:
    match end:
        case str():
            return End(end)
        case (str(first), *others) if all(isinstance(name, str) for name in others):
            return End(first, others=[*map(End, others)])
        case (str(name), index):
            return End(name, index if isinstance(index, tuple) else (index,))
    raise TopologyError(
        f"an end is a name, a list of sources, or a pair like ('a', numpy.s_[0:4]), not {end!r}"
    )
