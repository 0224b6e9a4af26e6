"""Pictures of answers and of training, as matplotlib figures that need no display."""

from pcgraph.pictures.answers import confusion_matrix, fit_to_targets
from pcgraph.pictures.curves import energy_trace, training_curves, update_sizes
from pcgraph.pictures.images import comparison, gallery
from pcgraph.pictures.series import forecast
from pcgraph.system.canvas import Picture, canvas

__all__ = [
    "Picture",
    "canvas",
    "comparison",
    "confusion_matrix",
    "energy_trace",
    "fit_to_targets",
    "forecast",
    "gallery",
    "training_curves",
    "update_sizes",
]
