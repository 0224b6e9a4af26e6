"""Hypothesis strategies for valid topologies: `@given(topologies(features=["residual"]))`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any

from hypothesis import strategies as st

from pcgraph.errors import UsageError, unknown
from pcgraph.topology import Builder, Topology
from pcgraph.topology.builder import Size, as_shape
from pcgraph.topology.options import ACTIVATIONS, checked, count

FEATURES = ("acyclic", "residual", "recurrent", "bidirectional", "assemblies", "sparse", "sliced")
_CYCLIC = ("recurrent", "bidirectional", "assemblies")
_DENSITIES = (0.5, 0.8, 0.2)


def topologies(
    *,
    features: Collection[str] | None = None,
    min_hidden: int = 0,
    max_hidden: int = 4,
    min_size: int = 1,
    max_size: int = 6,
    x: Size | None = None,
    y: Size | None = None,
    activations: Sequence[str] = ACTIVATIONS,
) -> st.SearchStrategy[Topology]:
    """Networks with sensory groups `x` and `y`, hidden groups `h1`, `h2`... and edges along them.

    Any may have skip edges. `features` says what else may appear, by default everything:
    "residual", "recurrent", "bidirectional", "assemblies", "sparse" and "sliced". "acyclic" may
    stand among the three of those that make no cycle. `x` and `y` fix those groups' shapes; other
    sizes lie from `min_size` to `max_size`. Examples shrink towards `x -> y`.
    """
    allowed = frozenset(FEATURES[1:] if features is None else features)
    for feature in sorted(allowed):
        if feature not in FEATURES:
            raise UsageError(unknown("feature", feature, FEATURES))
        if feature in _CYCLIC and "acyclic" in allowed:
            raise UsageError(f"'{feature}' makes cycles, so it cannot go with 'acyclic'")
    if not 0 <= min_hidden <= max_hidden or count(min_size, "min_size") > max_size:
        raise UsageError("each minimum must be from 0 up to its maximum")
    for activation in activations:
        checked("group", {"activation": activation})
    sizes = st.integers(min_size, max_size)
    x_shape, y_shape = (sizes if shape is None else st.just(shape) for shape in (x, y))
    hidden = st.tuples(sizes, st.sampled_from(sorted(activations, key=lambda a: a != "relu")))
    groups = st.lists(hidden, min_size=min_hidden, max_size=max_hidden)
    return _topologies(allowed, x_shape, y_shape, groups)


@st.composite
def _topologies(
    draw: st.DrawFn,
    features: frozenset[str],
    x: st.SearchStrategy[Any],
    y: st.SearchStrategy[Any],
    hidden: st.SearchStrategy[list[tuple[int, str]]],
) -> Topology:
    x_shape, y_shape = as_shape(draw(x)) or (), as_shape(draw(y)) or ()
    builder = Builder().sensory("x", x_shape).sensory("y", y_shape)
    shapes = {"x": x_shape}
    for index, (size, activation) in enumerate(draw(hidden), 1):
        shapes[f"h{index}"] = (size,)
        builder.neurons(f"h{index}", size, activation=activation)
    shapes["y"] = y_shape
    _EdgeDrawer(draw, features, builder, shapes).draw_all()
    return builder.build()


@dataclass
class _EdgeDrawer:
    """Every choice shrinks to "no", which leaves a plain chain."""

    draw: st.DrawFn
    features: frozenset[str]
    builder: Builder
    shapes: dict[str, Sequence[int]]  # in the order of the chain

    def draw_all(self) -> None:
        names = list(self.shapes)
        assembly = self._assembly(names)
        skips = [(a, b) for index, a in enumerate(names) for b in names[index + 2 :]]
        chosen = (
            self.draw(st.lists(st.sampled_from(skips), unique=True, max_size=3)) if skips else []
        )
        for source, target in [*pairwise(names), *chosen]:
            if source not in assembly or target not in assembly:
                self._link(source, target)
        for name in names[1:-1]:
            if name not in assembly and self._wants("recurrent"):
                self.builder.recurrent(name, **self._density())
        for source, target in [*pairwise(names), *skips]:
            self._residual(source, target)

    def _wants(self, feature: str, one_in: int = 3) -> bool:
        return feature in self.features and self.draw(st.integers(1, one_in)) == one_in

    def _density(self) -> dict[str, Any]:
        return {"density": self.draw(st.sampled_from(_DENSITIES))} if self._wants("sparse") else {}

    def _assembly(self, names: list[str]) -> list[str]:
        if not self._wants("assemblies", one_in=4):
            return []
        members = self.draw(st.lists(st.sampled_from(names), unique=True, min_size=2))
        options = self._density()
        if options and (set(members) <= {"x", "y"} or self.draw(st.booleans())):
            options["keep_sensory"] = False
        self.builder.assembly(*members, **options)
        return members

    def _slice(self, name: str) -> tuple[str, slice]:
        length = self.shapes[name][0]
        start = self.draw(st.integers(0, length - 1))
        return name, slice(start, self.draw(st.integers(start + 1, length)))

    def _link(self, source: str, target: str) -> None:
        ends: list[Any] = [source, target]
        if sliced := self._wants("sliced", one_in=4):
            ends = [self._slice(source), self._slice(target)]
        options = self._density()
        if not self._wants("bidirectional"):
            self.builder.connect(*ends, **options)
        elif self.draw(st.booleans()):
            self.builder.connect(*ends, arrow="<->", **options)
        else:
            self.builder.bidirectional(*ends, **options)
        if not sliced and self.shapes[source][0] > 1 and self._wants("sliced", one_in=4):
            stop = self.draw(st.integers(1, self.shapes[source][0] - 1))
            self.builder.prune((source, slice(0, stop)), self._slice(target))

    def _residual(self, source: str, target: str) -> None:
        first, second = self.shapes[source], self.shapes[target]
        if prod(first) == prod(second):
            if self._wants("residual", one_in=2):
                self.builder.residual(source, target)
        elif (
            len(first) == len(second) == 1
            and "sliced" in self.features
            and self._wants("residual", 8)
        ):
            common = slice(0, min(first[0], second[0]))
            self.builder.residual((source, common), (target, common))
