"""What the modes share whose answer is a restored input: its arrays, scores and picture."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.items import Items
from pcgraph.modes.mode import Mode
from pcgraph.modes.outcome import PICTURED_ITEMS, Outcome, with_baseline
from pcgraph.modes.query import Query
from pcgraph.modes.scoring import comparable, item_errors, mean_metric, scaled

# The largest mean squared error of each grade, on a scale of 0 to 1.
_GRADES = {"correct": 0.01, "excellent": 0.005}


class Restoration(Mode):
    """A mode that restores trained items tests a memory, so each of its answers is also graded."""

    infers_input = uses_trained_items = True

    def cues(self, query: Query, encoding: Encoding, dataset: Dataset) -> Iterator[Chunk]:
        raise NotImplementedError

    def restored(self, query: Query, cue: Chunk) -> np.ndarray:
        raise NotImplementedError

    def baseline(self, query: Query, cue: Chunk, mean: np.ndarray) -> np.ndarray:
        """The cue itself, with the training mean where it is unknown."""
        values = cue.values[query.input]
        return np.where(cue.known.get(query.input, True), values, mean.reshape(values.shape[1:]))

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        dataset, group = self.source_items(items), query.input
        assert dataset is not None
        mean, images = items.training_mean(encoding, group), np.empty(0)
        errors = np.empty((2, 2, len(dataset)))  # of answer and baseline; in units and scaled
        shown, mixed = defaultdict(list), query.is_mixed(group)
        cues = self.cues(query, encoding, dataset)
        for whole, cue in zip(query.chunks({group: dataset}), cues, strict=True):
            values, truth = self.restored(query, cue), whole.with_missing(group)
            trivial, decoded = self.baseline(query, cue, mean), query.decode(group, values)
            if not images.size:
                images = np.empty((len(dataset), *decoded.shape[1:]), decoded.dtype)
            images[cue.rows] = decoded
            answer = comparable(query, group, values) if mixed else decoded
            original, baseline = (comparable(query, group, each) for each in (truth, trivial))
            for own, guess, neurons in zip(
                errors, (answer, baseline), (values, trivial), strict=True
            ):
                own[:, cue.rows] = item_errors(query, group, guess, original)
                if not mixed and encoding.image_shape(group) is None:  # those are scaled already
                    pair = (scaled(query, group, each) for each in (neurons, truth))
                    own[1, cue.rows] = item_errors(query, group, *pair)
            if cue.rows.start < PICTURED_ITEMS:
                given = comparable(query, group, cue.with_missing(group)[:PICTURED_ITEMS])
                for name, rows in {"cue": given, "answer": answer, "original": original}.items():
                    shown[name].append(rows[:PICTURED_ITEMS])

        scored = items.scored if self.uses_test_items else slice(None)
        counts = items.test_counts() if self.uses_test_items else {"items": len(dataset)}
        positions = dataset.source_positions
        pictured = {name: np.concatenate(parts) for name, parts in shown.items()}
        columns = query.column_names(group)
        return Outcome(
            {"images": images, "positions": positions},
            with_baseline(*(self._scores(*own[:, scored]) for own in errors)) | counts,
            lambda pictures, title: pictures.comparison(title, **pictured, columns=columns),
        )

    def _scores(self, errors: np.ndarray, scaled_errors: np.ndarray) -> dict[str, Any]:
        grades = {} if self.uses_test_items else _GRADES
        shares = {grade: float(np.mean(scaled_errors <= bound)) for grade, bound in grades.items()}
        return mean_metric("mse", errors) | shares
