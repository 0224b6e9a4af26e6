"""What pcgraph decides where a file is silent, and what it warns of. Nothing here needs torch."""

from pcgraph.defaults.advice import advice, refuse_for_zil
from pcgraph.defaults.modes import mode_settings
from pcgraph.defaults.order import shortcuts, sweep_order, training_cue
from pcgraph.defaults.precision import precisions
from pcgraph.defaults.storage import (
    Choice,
    biased_errors,
    memory_needed,
    refuse_if_too_large,
    storage,
)
from pcgraph.defaults.training import TrainSettings, lr_scales, train_settings

__all__ = [
    "Choice",
    "TrainSettings",
    "advice",
    "biased_errors",
    "lr_scales",
    "memory_needed",
    "mode_settings",
    "precisions",
    "refuse_for_zil",
    "refuse_if_too_large",
    "shortcuts",
    "storage",
    "sweep_order",
    "train_settings",
    "training_cue",
]
