"""The candidates of `explore`: drawn at random, or a small change to a near miss."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from math import exp, log
from random import Random
from typing import Any

from pcgraph.topology.space import Sketch, Space

_CHANCE_TO_REPEAT = 0.7


@dataclass
class _BiasedChooser:
    """Makes the random choices for one candidate, with biases that it draws once.

    It uses each feature nowhere, in some places or everywhere, and mostly repeats its choices.
    Independent choices would hardly ever give a uniform net, such as a purely bidirectional one.
    """

    random: Random
    _biases: dict[Any, Any] = field(default_factory=dict)

    def pick[T](self, options: Sequence[T]) -> T:
        fresh = self.random.choice(options)
        usual: T = self._biases.setdefault(options, fresh)
        return usual if self.random.random() < _CHANCE_TO_REPEAT else fresh

    def size(self, low: int, high: int) -> int:
        return round(exp(self.random.uniform(log(low), log(high))))

    def wants(self, feature: str, one_in: int) -> bool:
        rate: float = self._biases.setdefault(feature, self.random.choice((0, 0, 0, 1 / one_in, 1)))
        return self.random.random() < rate


def random_sketch(space: Space, random: Random) -> Sketch:
    chooser = _BiasedChooser(random)
    count = min(random.choices(space.stage_counts, k=2))
    count = max(count, random.choice(space.stage_counts[:2]))
    return space.sketch(chooser, [space.stage(chooser) for _ in range(count)])


def mutated(space: Space, sketch: Sketch, random: Random) -> Sketch:
    """One step from `sketch`: simpler, wider, deeper, or with one field of a stage drawn again."""
    index = random.randrange(len(sketch.stages))
    stage, other = sketch.stages[index], space.stage(_BiasedChooser(random))
    step = random.choice(("simpler", "wider", "deeper", "redrawn", "alike"))
    if step == "simpler":
        return random.choice([*space.simpler(sketch)] or [sketch])
    if step == "wider":
        size = min(space.max_size, round(stage.size * random.uniform(1.2, 3)))
        return sketch.with_stage(index, replace(stage, size=size))
    if step == "deeper" and len(sketch.stages) + 1 in space.stage_counts:
        return sketch.with_stage(index, replace(stage, size=other.size), stage)
    if step == "alike":
        return replace(sketch, stages=tuple(replace(s, link=stage.link) for s in sketch.stages))
    name = random.choice(fields(stage)).name
    return sketch.with_stage(index, replace(stage, **{name: getattr(other, name)}))
