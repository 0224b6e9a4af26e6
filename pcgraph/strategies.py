"""Hypothesis strategies for valid topologies: `@given(topologies(features=["residual"]))`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hypothesis import strategies as st

from pcgraph.topology import Topology
from pcgraph.topology.options import ACTIVATIONS
from pcgraph.topology.space import FEATURES, Layer, Space
from pcgraph.topology.statements import Size, as_shape

__all__ = ["FEATURES", "topologies"]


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
    modules: Sequence[str] = (),
) -> st.SearchStrategy[Topology]:
    """Networks with sensory groups `x` and `y`, hidden groups `h1`, `h2`... and edges along them.

    Any may have skip edges. `features` says what else may appear, by default everything:
    "residual", "recurrent", "bidirectional", "assemblies", "sparse" and "sliced". "acyclic" may
    stand among the three of those that make no cycle. `x` and `y` fix those groups' shapes; other
    sizes lie from `min_size` to `max_size`. Any edge may be one of the registered `modules`.
    Examples shrink towards `x -> y`.
    """
    space = Space(
        features=features,
        min_hidden=min_hidden,
        max_hidden=max_hidden,
        min_size=min_size,
        max_size=max_size,
        x=tuple(as_shape(x) or ()),
        y=tuple(as_shape(y) or ()),
        activations=activations,
        modules=modules,
    )
    return _topologies(space)


@st.composite
def _topologies(draw: st.DrawFn, space: Space) -> Topology:
    # A stage holds all of its choices, so Hypothesis can delete it and disturb no other.
    counts = space.stage_counts
    stages = draw(st.lists(_stages(space), min_size=counts[0], max_size=counts[-1]))
    return space.topology(space.sketch(_HypothesisChooser(draw), stages))


@st.composite
def _stages(draw: st.DrawFn, space: Space) -> Layer:
    return space.stage(_HypothesisChooser(draw))


@dataclass
class _HypothesisChooser:
    draw: st.DrawFn

    def pick[Choice](self, options: Sequence[Choice]) -> Choice:
        return self.draw(st.sampled_from(options))

    def size(self, low: int, high: int) -> int:
        return self.draw(st.integers(low, high))

    def wants(self, feature: str, one_in: int) -> bool:
        return self.draw(st.integers(1, one_in)) == one_in
