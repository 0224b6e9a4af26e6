"""A file's own mode: clamp its `clamp` groups from the test data, and read its `read` groups."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pcgraph.data import Encoding
from pcgraph.modes.outcome import PICTURED_ITEMS, Items, Outcome, mean, squared_errors
from pcgraph.modes.query import Query

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def answer(query: Query, encoding: Encoding, items: Items) -> Outcome:
    test, clamped, read = items.need_test(), query.task["clamp"], query.task["read"]
    feed = query.cues(dict.fromkeys(clamped, test))
    if query.input in clamped and query.task["noise"]:
        feed = query.noisy(feed)
    parts = [query.read(chunk, read) for chunk in feed]
    arrays = {
        group: _in_its_units(encoding, group, np.concatenate([part[group] for part in parts]))
        for group in read
    }

    truths = {}
    for group in read:
        if group in encoding.codecs and (group != encoding.label or encoding.has_labels(test)):
            whole = [chunk.with_gaps(group) for chunk in query.chunks({group: test})]
            truths[group] = _in_its_units(encoding, group, np.concatenate(whole))
    by_group: dict[str, float] = {}
    for group, truth in truths.items():
        by_group |= mean(group, squared_errors(arrays[group], truth))
    metrics: dict[str, Any] = mean("mse", np.array(list(by_group.values())))
    if len(by_group) > 1:
        metrics["per_group"] = by_group

    def draw(pictures: ModuleType, title: str) -> "Figure":
        group = next(iter(truths or arrays))
        original = truths[group][:PICTURED_ITEMS] if truths else None
        return pictures.comparison(title, arrays[group][:PICTURED_ITEMS], original)

    return Outcome(arrays, metrics | {"items": len(test)}, draw)


def _in_its_units(encoding: Encoding, group: str, values: np.ndarray) -> np.ndarray:
    """Free groups stay as they are, and so do classes: a score for each."""
    if group not in encoding.codecs or (group == encoding.label and encoding.classes):
        return values
    return encoding.decode(group, values)
