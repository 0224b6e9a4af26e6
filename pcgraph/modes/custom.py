"""A file's own mode: clamp its `clamp` groups from the test data, and read its `read` groups.

The baseline is the training mean of each group that is read.
"""

from types import ModuleType
from typing import Any

import numpy as np

from pcgraph.data import Encoding
from pcgraph.modes.items import Items
from pcgraph.modes.mode import Mode
from pcgraph.modes.outcome import PICTURED_ITEMS, Outcome, with_baseline
from pcgraph.modes.query import Query
from pcgraph.modes.scoring import comparable, item_errors, mean_metric
from pcgraph.topology import Topology


class Custom(Mode):
    uses_trained_items = True

    def __init__(self, topology: Topology, name: str) -> None:
        self._line = topology.modes[name]
        clamps_input = topology.input in self._line.get("clamp", ())
        self.options = ("clamp", "read", *(("keep", "part", "noise") if clamps_input else ()))

    def obstacle(self, topology: Topology, encoding: Encoding | None) -> str | None:
        empty = [key for key in ("clamp", "read") if not self._line.get(key)]
        return f"its {empty[0]}= names no group" if empty else None

    def read_groups(self, query: Query) -> tuple[str, ...]:
        return tuple(query.task["read"])

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        test, clamped, read = items.need_test(), query.task["clamp"], self.read_groups(query)
        cues = query.cues(dict.fromkeys(clamped, test))
        if query.input in clamped and query.task["noise"]:
            cues = query.noisy(cues)
        parts = [query.read(cue, read) for cue in cues]
        answers = {group: np.concatenate([part[group] for part in parts]) for group in read}
        truths = {
            group: comparable(query, group, query.truth(group, test))
            for group in read
            if group in encoding.codecs and (group != encoding.label or encoding.has_labels(test))
        }
        means = {group: items.training_mean(encoding, group) for group in truths}

        def scores(guesses: dict[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, float]]:
            by_group: dict[str, float] = {}
            for group, truth in truths.items():
                errors = item_errors(query, group, comparable(query, group, guesses[group]), truth)
                by_group |= mean_metric(group, errors[items.scored])
            return mean_metric("mse", np.array(list(by_group.values()))), by_group

        metrics, by_group = scores(answers)
        if len(by_group) > 1:
            metrics["per_group"] = by_group
        counts = items.test_counts() if truths else {"items": len(test)}

        def draw(pictures: ModuleType, title: str) -> Any:
            group = next(iter(truths or answers))
            answer = comparable(query, group, answers[group][:PICTURED_ITEMS])
            return pictures.comparison(
                title, answer, truths.get(group), columns=query.column_names(group)
            )

        arrays = {group: query.decode(group, values) for group, values in answers.items()}
        return Outcome(arrays, with_baseline(metrics, scores(means)[0]) | counts, draw)
