"""Learning rules: what one batch does to the weights."""

from collections.abc import Callable

from pcgraph.engine.rules.cpc import cpc
from pcgraph.engine.rules.il import il
from pcgraph.engine.rules.lesson import Lesson, Outcome
from pcgraph.engine.rules.zil import zil

RULES: dict[str, Callable[[Lesson], Outcome]] = {"il": il, "cpc": cpc, "zil": zil, "backprop": zil}

__all__ = ["RULES", "Lesson"]
