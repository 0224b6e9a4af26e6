"""The candidates of `explore`: drawn afresh, or changed a little from a near miss."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from math import exp, log
from random import Random
from typing import Any

from pcgraph.topology.sketches import Choice, Sketch, Space, Stage

_CONSISTENCY = 0.7


@dataclass
class _Style:
    """The chance behind one candidate.

    It uses each feature never, here and there or everywhere, and mostly repeats its choices.
    Fair coins would hardly ever give a net that is, say, bidirectional all along and nothing else.
    """

    random: Random
    _habits: dict[Any, Any] = field(default_factory=dict)

    def pick(self, options: Sequence[Choice]) -> Choice:
        fresh = self.random.choice(options)
        usual: Choice = self._habits.setdefault(options, fresh)
        return usual if self.random.random() < _CONSISTENCY else fresh

    def size(self, low: int, high: int) -> int:
        return round(exp(self.random.uniform(log(low), log(high))))

    def wants(self, feature: str, one_in: int) -> bool:
        rate: float = self._habits.setdefault(feature, self.random.choice((0, 0, 0, 1 / one_in, 1)))
        return self.random.random() < rate


def fresh(space: Space, random: Random) -> Sketch:
    style = _Style(random)
    count = min(random.choices(space.stage_counts, k=2))
    count = max(count, random.choice(space.stage_counts[:2]))
    return space.sketch(style, [space.stage(style) for _ in range(count)])


def varied(space: Space, sketch: Sketch, random: Random) -> Sketch:
    """One step from `sketch`: simpler, wider, deeper, or with one field of a stage drawn again."""
    index = random.randrange(len(sketch.stages))
    stage, other = sketch.stages[index], space.stage(_Style(random))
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
    name = random.choice(fields(Stage)).name
    return sketch.with_stage(index, replace(stage, **{name: getattr(other, name)}))
