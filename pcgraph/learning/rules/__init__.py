"""Learning rules: what one batch does to the weights. A new one is a file and a line here."""

from collections.abc import Callable

from pcgraph.learning.rules.contrastive import contrastive
from pcgraph.learning.rules.cpc import cpc
from pcgraph.learning.rules.il import il
from pcgraph.learning.rules.rule import TrainingStep, Update
from pcgraph.learning.rules.settled import settled_il
from pcgraph.learning.rules.zil import zil

RULES: dict[str, Callable[[TrainingStep], Update]] = {
    "il": il,
    "settled il": settled_il,
    "cpc": cpc,
    "contrastive": contrastive,
    "zil": zil,
    "backprop": zil,
}

__all__ = ["RULES", "TrainingStep"]
