"""Runs of one program that follow each other, such as the frames of a series."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor


class Succession(NamedTuple):
    """The first axis of each tensor counts the runs. An input may overlap an earlier output."""

    runs: int
    inputs: Mapping[Any, Tensor]
    outputs: Mapping[Any, Tensor]  # where some of the reports go
    stored: Mapping[Tensor, Tensor]  # what some stored tensors hold in each run
    # A report that is 0 if its run changed nothing. That run and the later ones do not count.
    accepted: Any
