"""What pcgraph decides where a file is silent, and what it warns of. Nothing here needs torch."""

from pcgraph.recipes.advice import advice, refuse_for_zil
from pcgraph.recipes.modes import mode_settings
from pcgraph.recipes.order import sweep_order, training_cue
from pcgraph.recipes.precision import precisions
from pcgraph.recipes.storage import (
    Choice,
    biased_errors,
    memory_needed,
    refuse_if_too_large,
    storage,
)
from pcgraph.recipes.training import TrainSettings, train_settings

__all__ = [
    "Choice",
    "TrainSettings",
    "advice",
    "biased_errors",
    "memory_needed",
    "mode_settings",
    "precisions",
    "refuse_for_zil",
    "refuse_if_too_large",
    "storage",
    "sweep_order",
    "train_settings",
    "training_cue",
]
