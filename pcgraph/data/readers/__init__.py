"""One reader a file format. Each gives the parts of a source: its training and test items."""

from pcgraph.data.dataset import Dataset

Parts = dict[str, Dataset]
"""By "train" and "test". A source that is not divided has only "train"."""
