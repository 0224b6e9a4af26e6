"""recall: `complete` for the trained items, as a test of memory."""

from typing import ClassVar

from pcgraph.modes.complete import Complete


class Recall(Complete):
    defaults: ClassVar = {"keep": 0.5, "part": "top", "steps": 500, "tolerance": 1e-4}
    uses_test_items = False
