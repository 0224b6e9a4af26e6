"""What a topology is made of: groups, the edges between them and the errors that edges feed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

from pcgraph.errors import TopologyError
from pcgraph.topology.entries import Side
from pcgraph.topology.masks import Mask
from pcgraph.topology.options import is_built_in_module, is_module
from pcgraph.topology.regions import WHOLE, Block, Region, Shape, extent, neurons

FORWARD, BACKWARD, PRIOR = "forward", "backward", "prior"

EdgeKey = tuple[str, str, str, bool, tuple[str, ...], int]  # the first fields of an Edge
Span = int | tuple[int, int]  # for both axes of an image, or down and across

# The options of an edge that only one kind of connection takes.
OF_CONNECT = {"radius": "local"} | dict.fromkeys(
    ("kernel", "stride", "padding", "pool", "pool_size"), "conv"
)


@dataclass(frozen=True)
class Group:
    """Neurons that share an activation. `shape` is None until the data gives it."""

    name: str
    shape: Shape | None
    sensory: bool = False
    activation: str = "relu"
    bias: bool = True
    prior: str | None = None
    field: str | tuple[str, ...] | None = None
    range: tuple[float, float] = (0.0, 1.0)
    top_k: float = 1.0
    nonnegative: bool = False
    excitatory: float | None = None  # Dale's law: the share of neurons whose weights are >= 0
    before: str = "zero"  # what a delayed edge reads before the first frame
    names: tuple[str, ...] | None = None  # of its neurons, in order
    deferred_shape: Shape | None = None  # as written, while it depends on the data's shape

    @property
    def known_shape(self) -> Shape:
        if self.shape is None:
            raise TopologyError(
                f"the shape of '{self.name}' comes from the data, and there is none yet; "
                "write it in the file, as in `sensory image[28, 28]`, or pass shapes="
            )
        return self.shape

    @property
    def size(self) -> int:
        return prod(self.known_shape)

    @property
    def has_sparse_prior(self) -> bool:
        return self.prior in ("laplace", "cauchy")

    def side(self, region: Region = ()) -> Side:
        """A slice as a mask matches it: by its neurons' names, or else by their number."""
        if self.names and region:
            return tuple(self.names[index] for index in neurons(region, self.known_shape))
        return self.names or prod(extent(region, self.known_shape))


@dataclass(frozen=True)
class Edge:
    """One weight matrix, [target, source], or one module, that feeds one error of its target."""

    source: str
    target: str
    error: str = FORWARD
    residual: bool = False
    others: tuple[str, ...] = ()  # the sources after the first, which only a module can take
    delay: int = 0  # it reads its sources as they settled so many frames ago
    density: float = 1.0
    connect: str = "dense"
    init: str | float | None = None
    scale: float = 1.0
    lr_scale: float | None = None
    constraint: str | None = None
    self_loops: bool = False
    radius: int = 1
    kernel: Span = 3
    stride: Span = 1
    padding: Span | None = None  # None: (kernel - 1) // 2
    pool: str | None = None
    pool_size: Span = 2
    tied: bool = False
    mask: Mask | None = None
    transpose: bool = False
    offset: tuple[int, int] | None = None
    norm: str | None = None
    dropout: float = 0.0
    options: tuple[tuple[str, Any], ...] = ()  # those that go to the module, sorted by name
    where: str = field(default="", compare=False)  # such as "net.pct, line 4"
    blocks: tuple[Block, ...] = (WHOLE,)  # the declared slices, which never overlap
    pruned: tuple[Block, ...] = ()
    densities: tuple[tuple[Block, float], ...] = ()  # each overrides those before it

    @property
    def key(self) -> EdgeKey:
        return self.source, self.target, self.error, self.residual, self.others, self.delay

    @property
    def sources(self) -> tuple[str, ...]:
        return self.source, *self.others

    @property
    def present_sources(self) -> tuple[str, ...]:
        """Those that it reads within the frame, and so sends errors back to."""
        return () if self.delay else self.sources

    @property
    def per_source(self) -> tuple[Edge, ...]:
        """A copy from each source alone, for logic on pairs of groups."""
        if not self.others:
            return (self,)
        return tuple(replace(self, source=name, others=()) for name in dict.fromkeys(self.sources))

    @property
    def ends(self) -> str:
        return ends_text(self.sources, self.target) + f" (delay={self.delay})" * bool(self.delay)

    @property
    def name(self) -> str:
        return f"{'residual ' * self.residual}{self.ends}:{self.error}"

    @property
    def sliced(self) -> bool:
        return self.blocks != (WHOLE,) or bool(self.pruned or self.densities)

    @property
    def is_matrix(self) -> bool:
        """Whether each connection has a weight of its own, unlike a convolution or a plug-in."""
        return self.connect in ("dense", "one_to_one", "local")

    @property
    def is_module(self) -> bool:
        return is_module(self.connect)

    @property
    def is_built_in_module(self) -> bool:
        return is_built_in_module(self.connect)

    @property
    def skips_diagonal(self) -> bool:
        return self.target in self.sources and not (self.self_loops or self.delay)

    def __hash__(self) -> int:
        return hash(self.key)


def ends_text(sources: Sequence[str], target: str) -> str:
    """As a file has it: `a -> c`, or `[a, b] -> c`."""
    listed = ", ".join(sources)
    return f"[{listed}] -> {target}" if len(sources) > 1 else f"{listed} -> {target}"


@dataclass(frozen=True)
class Error:
    """One prediction error of a group. A `precision` of None is `auto`."""

    group: str
    name: str
    precision: float | None = None
    loss: str = "squared"
    activation: str = "identity"  # applied after the sum
    learned: bool = False  # whether training adjusts the precision, starting from `precision`
    query_precision: float | None = None  # replaces `precision` in a query that infers the input

    @property
    def label(self) -> str:
        return f"{self.group}:{self.name}"


@dataclass(frozen=True)
class Decision:
    """Why an option that the file leaves open has its value."""

    kind: str  # edge, error, train or mode
    owners: tuple[str, ...]  # the errors by their labels, or the modes
    option: str
    reason: str
    follows: bool = False  # whether it depends on another setting that the user gave
    written: Any = None  # what the file had, if a keyword replaced that
