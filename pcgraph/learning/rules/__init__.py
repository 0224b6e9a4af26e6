"""Learning rules: what one batch does to the weights."""

from collections.abc import Callable

from pcgraph.learning.rules.cpc import cpc
from pcgraph.learning.rules.il import il
from pcgraph.learning.rules.lesson import Lesson, Outcome
from pcgraph.learning.rules.zil import zil

RULES: dict[str, Callable[[Lesson], Outcome]] = {"il": il, "cpc": cpc, "zil": zil, "backprop": zil}

__all__ = ["RULES", "Lesson"]
