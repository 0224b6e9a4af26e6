"""The space of valid topologies, from which `strategies` and `explore` both draw.

A sketch is a sequence of stages, one for each group. It stays a valid topology when a stage is
removed or a field is reset to its default, so a failing example can be shrunk step by step.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from math import prod
from typing import Any, Protocol

from pcgraph.errors import UsageError, unknown
from pcgraph.topology.builder import Builder
from pcgraph.topology.modules import check_complete, count_sources
from pcgraph.topology.options import ACTIVATIONS, PLUGINS, checked, count, number
from pcgraph.topology.regions import Shape
from pcgraph.topology.topology import Topology

FEATURES = ("acyclic", "residual", "recurrent", "bidirectional", "assemblies", "sparse", "sliced")
_CYCLIC = ("recurrent", "bidirectional", "assemblies")
_DENSITIES = (0.5, 0.8, 0.2)
_LAST_PLACE = 31

Window = tuple[int, ...]  # the start and the length of a source's slice, then those of a target's


class Chooser(Protocol):
    """A source of random choices. The first option, or not wanting a feature, is the simplest."""

    def pick[Choice](self, options: Sequence[Choice]) -> Choice: ...

    def size(self, low: int, high: int) -> int: ...

    def wants(self, feature: str, one_in: int) -> bool: ...


@dataclass(frozen=True)
class EdgeChoice:
    arrow: str = "->"
    density: float = 1.0
    window: Window = ()
    hole: Window = ()
    module: str | None = None


@dataclass(frozen=True)
class Layer:
    """A group, and what joins it to those before it. The last stage is `y`."""

    size: int
    assembled: bool = False
    skip: EdgeChoice | None = None
    skipped: int = 1  # how many groups the skip passes over
    recurrent: EdgeChoice | None = None
    residual: int = 0  # how many groups back it comes from
    link: EdgeChoice = EdgeChoice()
    activation: int = 0


@dataclass(frozen=True)
class Sketch:
    stages: tuple[Layer, ...]
    x_size: int
    x_assembled: bool = False
    assembly_density: float = 1.0
    keep_sensory: bool = True

    @property
    def complexity(self) -> tuple[int, int, int]:
        """Every sketch from `Space.simpler` has a lower one, so shrinking ends."""
        features = sum(1 for part in (self, *self.stages) for _ in plainer(part))
        return len(self.stages), features, sum(stage.size for stage in self.stages)

    def with_stage(self, index: int, *stages: Layer) -> Sketch:
        return replace(self, stages=(*self.stages[:index], *stages, *self.stages[index + 1 :]))


def plainer(part: Any) -> Iterator[Any]:
    """`part` with one field, at any depth, back at its default."""
    for field in fields(part):
        value = getattr(part, field.name)
        if field.default is not MISSING and value != field.default:
            yield replace(part, **{field.name: field.default})
            for inner in plainer(value) if is_dataclass(value) else ():
                yield replace(part, **{field.name: inner})


@dataclass(frozen=True, kw_only=True)
class Space:
    """`x` and `y` fix those groups' shapes. Unless `labelled`, the last stage is hidden too."""

    features: Collection[str] | None = None
    min_hidden: int = 0
    max_hidden: int = 4
    min_size: int = 1
    max_size: int = 6
    x: Shape | None = None
    y: Shape | None = None
    labelled: bool = True
    activations: Sequence[str] = ACTIVATIONS
    modules: Sequence[str] = ()

    def __post_init__(self) -> None:
        for feature in sorted(self.features or ()):
            if feature not in FEATURES:
                raise UsageError(unknown("feature", feature, FEATURES))
            if feature in _CYCLIC and self.allows("acyclic"):
                raise UsageError(f"'{feature}' makes cycles, so it cannot go with 'acyclic'")
        number(0, whole=True)(self.min_hidden, "min_hidden")
        if self.min_hidden > self.max_hidden or count(self.min_size, "min_size") > self.max_size:
            raise UsageError("each minimum must be at most its maximum")
        if not self.activations or not self.stage_counts:
            raise UsageError("these bounds leave no network to choose")
        for activation in self.activations:
            checked("group", {"activation": activation})
        for module in self.modules:
            name = checked("edge", {"connect": module})["connect"]
            if name not in PLUGINS["module"]:
                raise UsageError(f"a candidate takes only modules that you register, not '{name}'")
            check_complete(name, ())

    def allows(self, feature: str) -> bool:
        return feature in (FEATURES[1:] if self.features is None else self.features)

    @property
    def stage_counts(self) -> range:
        return range(max(1, self.min_hidden + self.labelled), self.max_hidden + self.labelled + 1)

    def stage(self, chance: Chooser) -> Layer:
        reaches = range(1, self.max_hidden + 2)
        stage = Layer(
            chance.size(self.min_size, self.max_size),
            activation=chance.pick(range(len(self.activations))),
            link=self._link(chance),
            assembled=self._wants(chance, "assemblies", 3),
        )
        if chance.wants("skip", 3):
            stage = replace(stage, skip=self._link(chance), skipped=chance.pick(reaches))
        if self._wants(chance, "recurrent", 3):
            stage = replace(stage, recurrent=EdgeChoice(density=self._density(chance)))
        if self._wants(chance, "residual", 3):
            stage = replace(stage, residual=chance.pick(reaches))
        return stage

    def sketch(self, chance: Chooser, stages: Sequence[Layer]) -> Sketch:
        sketch = Sketch(tuple(stages), 1 if self.x else chance.size(self.min_size, self.max_size))
        if not any(stage.assembled for stage in stages):
            return sketch
        return replace(
            sketch,
            x_assembled=chance.pick((False, True)),
            assembly_density=self._density(chance),
            keep_sensory=chance.pick((True, False)),
        )

    def _wants(self, chance: Chooser, feature: str, one_in: int) -> bool:
        return self.allows(feature) and chance.wants(feature, one_in)

    def _density(self, chance: Chooser) -> float:
        return chance.pick(_DENSITIES) if self._wants(chance, "sparse", 3) else 1.0

    def _link(self, chance: Chooser) -> EdgeChoice:
        if self.modules and chance.wants("modules", 2):
            return EdgeChoice(module=chance.pick(tuple(self.modules)).lower())
        link = EdgeChoice(density=self._density(chance))
        if self._wants(chance, "bidirectional", 3):
            link = replace(link, arrow=chance.pick(("bidirectional", "<->")))
        if self._wants(chance, "sliced", 3):
            window = tuple(chance.size(1, _LAST_PLACE + self.max_size) - 1 for _ in range(4))
            link = replace(link, **{chance.pick(("window", "hole")): window})  # type: ignore[arg-type]
        return link

    def simpler(self, sketch: Sketch) -> Iterator[Sketch]:
        """The boldest steps first: fewer groups, then fewer features, then fewer neurons."""
        stages = list(enumerate(sketch.stages))
        if len(stages) - 1 in self.stage_counts:
            yield from (sketch.with_stage(index) for index, _ in stages)
        yield from plainer(sketch)
        for index, stage in stages:
            yield from (sketch.with_stage(index, each) for each in plainer(stage))
        for eighths in (0, 4, 6, 7):
            for index, stage in stages:
                size = max(self.min_size, stage.size * eighths // 8)
                if size < stage.size:
                    yield sketch.with_stage(index, replace(stage, size=size))

    def topology(self, sketch: Sketch) -> Topology:
        return _SketchBuilder(self, sketch).builder.build()


class _SketchBuilder:
    """States a sketch to a Builder, leaving out the features that do not fit its groups."""

    def __init__(self, space: Space, sketch: Sketch) -> None:
        self._space, self.builder = space, Builder()
        names = ["x", *(f"h{index}" for index in range(1, len(sketch.stages) + 1))]
        if space.labelled:
            names[-1] = "y"
        self._shapes: dict[str, Shape] = {"x": space.x or (sketch.x_size,)}
        stages = dict(zip(names[1:], sketch.stages, strict=True))
        self._before = before = {name: names[:index][::-1] for index, name in enumerate(names)}
        for name, stage in stages.items():
            self._shapes[name] = self._shape(name, stage, before[name])

        activations = sorted(space.activations, key=lambda each: each != "relu")
        for name in sorted(names, key=lambda name: name not in ("x", "y")):
            if name in ("x", "y"):
                self.builder.sensory(name, self._shapes[name])
            else:
                activation = activations[stages[name].activation]
                self.builder.neurons(name, self._shapes[name], activation=activation)

        self._assembly = self._assemble(sketch, stages)
        for name, stage in stages.items():
            earlier = before[name]
            self._link(earlier[0], name, stage.link)
            if stage.skip and len(earlier) > 1:
                self._link(_back(earlier, stage.skipped + 1), name, stage.skip)
            if stage.recurrent and name not in ("y", *self._assembly):
                self.builder.recurrent(name, **_density(stage.recurrent.density))
            if stage.residual:
                self._residual(_back(earlier, stage.residual), name)

    def _shape(self, name: str, stage: Layer, earlier: list[str]) -> Shape:
        """A residual edge's target takes the size of its source, if it may."""
        if name == "y" and self._space.y:
            return self._space.y
        size = prod(self._shapes[_back(earlier, stage.residual)]) if stage.residual else 0
        return (size if self._space.min_size <= size <= self._space.max_size else stage.size,)

    def _assemble(self, sketch: Sketch, stages: dict[str, Layer]) -> list[str]:
        members = ["x"] * sketch.x_assembled + [name for name in stages if stages[name].assembled]
        if len(members) < 2:
            return []
        options = _density(sketch.assembly_density)
        sensory = {"x", "y"}.intersection(members)
        if options and sensory and (len(sensory) == len(members) or not sketch.keep_sensory):
            options["keep_sensory"] = False
        self.builder.assembly(*members, **options)
        return members

    def _slice(self, name: str, start: int, length: int) -> tuple[str, slice]:
        rows = self._shapes[name][0]
        start %= rows
        return name, slice(start, start + 1 + length % (rows - start))

    def _link(self, source: str, target: str, link: EdgeChoice) -> None:
        if source in self._assembly and target in self._assembly:
            return
        if link.module:  # any further sources are the groups before that one
            earlier = [source, *self._before[source]]
            sources = [_back(earlier, n + 1) for n in range(count_sources(link.module))]
            self.builder.connect(sources, target, connect=link.module)
            return
        ends: list[Any] = [source, target]
        if link.window:
            ends = [self._slice(source, *link.window[:2]), self._slice(target, *link.window[2:])]
        if link.arrow == "bidirectional":
            self.builder.bidirectional(*ends, **_density(link.density))
        else:
            self.builder.connect(*ends, arrow=link.arrow, **_density(link.density))
        if link.hole and (rows := self._shapes[source][0]) > 1:
            some = slice(0, 1 + link.hole[1] % (rows - 1))  # never all, so that the edge stays
            self.builder.prune((source, some), self._slice(target, *link.hole[2:]))

    def _residual(self, source: str, target: str) -> None:
        first, second = self._shapes[source], self._shapes[target]
        if prod(first) == prod(second):
            self.builder.residual(source, target)
        elif len(first) == len(second) == 1 and self._space.allows("sliced"):
            common = slice(0, min(first[0], second[0]))
            self.builder.residual((source, common), (target, common))


def _back(earlier: list[str], reach: int) -> str:
    return earlier[min(reach, len(earlier)) - 1]


def _density(density: float) -> dict[str, Any]:
    return {"density": density} if density < 1 else {}
