"""Learning rules: what one batch does to the weights. A new one is a file and a line here."""

from pcgraph.learning.rules.contrastive import contrastive, rival_labels
from pcgraph.learning.rules.cpc import cpc
from pcgraph.learning.rules.il import il
from pcgraph.learning.rules.rule import Rule, TrainingStep
from pcgraph.learning.rules.settled import settled_il
from pcgraph.learning.rules.zil import zil

RULES = {
    "il": Rule(il),
    "settled il": Rule(settled_il),
    "cpc": Rule(cpc, concurrent=True),
    "contrastive": Rule(contrastive, draw=rival_labels),
    "zil": Rule(zil),
    "backprop": Rule(zil),
}

__all__ = ["RULES", "TrainingStep"]
