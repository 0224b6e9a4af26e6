"""Pictures of answers, training and the inside of a network. They need no display."""

from pcgraph.pictures.answers import confusion_matrix, fit_to_targets
from pcgraph.pictures.curves import (
    energy_trace,
    perplexity_by_context,
    training_curves,
    update_sizes,
)
from pcgraph.pictures.images import comparison, gallery
from pcgraph.pictures.over_time import activity
from pcgraph.pictures.projection import latents
from pcgraph.pictures.series import forecast
from pcgraph.pictures.weights import receptive_fields, weight_matrix
from pcgraph.system.canvas import Picture, canvas

__all__ = [
    "Picture",
    "activity",
    "canvas",
    "comparison",
    "confusion_matrix",
    "energy_trace",
    "fit_to_targets",
    "forecast",
    "gallery",
    "latents",
    "perplexity_by_context",
    "receptive_fields",
    "training_curves",
    "update_sizes",
    "weight_matrix",
]
