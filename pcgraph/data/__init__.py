"""Reading data, and turning it into the values of sensory groups."""

from pcgraph.data.arrays import as_dataset
from pcgraph.data.classes import UNLABELLED, UNSEEN
from pcgraph.data.dataset import Dataset
from pcgraph.data.encoding import Encoding
from pcgraph.data.predictions import write_predictions
from pcgraph.data.sequences import as_series
from pcgraph.data.series import Series
from pcgraph.data.sources import SAMPLE, load, read
from pcgraph.data.splitting import split
from pcgraph.data.stream import Stream, as_source
from pcgraph.data.text import Text, read_text

__all__ = [
    "SAMPLE",
    "UNLABELLED",
    "UNSEEN",
    "Dataset",
    "Encoding",
    "Series",
    "Stream",
    "Text",
    "as_dataset",
    "as_series",
    "as_source",
    "load",
    "read",
    "read_text",
    "split",
    "write_predictions",
]
