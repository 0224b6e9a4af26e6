"""The results of a sweep: a row for each point, with the mean and spread over its seeds."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev

from pcgraph.data.predictions import as_cell
from pcgraph.search.axes import Axes, Value
from pcgraph.search.metrics import higher_is_better
from pcgraph.search.trials import Trial


@dataclass(eq=False)
class Row:
    settings: dict[str, Value]
    trials: list[Trial]
    """One a seed."""

    @property
    def parameters(self) -> int:
        return self.trials[0].parameters

    @property
    def failure(self) -> str:
        """Such as "diverged 1/3"; empty if every seed ended well."""
        counts = Counter(trial.status for trial in self.trials if trial.status != "done")
        share = f" {{}}/{len(self.trials)}" if len(self.trials) > 1 else ""
        return ", ".join(status + share.format(count) for status, count in counts.items())

    def mean(self, metric: str) -> float | None:
        """None unless every seed ended well: the mean of the lucky ones would flatter."""
        return None if self.failure else fmean(self._values(metric))

    def spread(self, metric: str) -> float | None:
        """The sample standard deviation, of two seeds or more."""
        return None if self.failure or len(self.trials) < 2 else stdev(self._values(metric))

    def _values(self, metric: str) -> list[float]:
        return [trial.metrics[metric] for trial in self.trials]


@dataclass
class Sweep:
    axes: Axes
    scores: list[str]
    """The first decides which row is best."""
    rows: list[Row]
    best_pct: str = ""
    folder: Path | None = None

    @cached_property
    def ranked(self) -> list[Row]:
        """The rows with a score, best first; of equals, the smallest first."""
        score = self.scores[0]
        sign = -1 if higher_is_better(score) else 1
        scored = [row for row in self.rows if not row.failure]
        return sorted(scored, key=lambda row: (sign * (row.mean(score) or 0), row.parameters))

    @property
    def best(self) -> Row:
        return self.ranked[0]

    @cached_property
    def front(self) -> list[Row]:
        """The rows that no other matches in both score and size, smallest first."""
        front: list[Row] = []
        for row in self.ranked:
            if not front or row.parameters < front[-1].parameters:
                front.append(row)
        return front[::-1]

    def to_csv(self) -> str:
        measured = self.best.trials[0].metrics if self.ranked else {}
        metrics = list(dict.fromkeys([*self.scores, *measured]))
        figures = [f"{metric}{end}" for metric in metrics for end in ("", ".std")]
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow([*self.axes, "parameters", *figures, "seeds", "seconds", "front", "status"])
        for row in self.rows:
            cells = [
                *row.settings.values(),
                row.parameters,
                *(figure(metric) for metric in metrics for figure in (row.mean, row.spread)),
                len(row.trials),
                round(fmean(trial.seconds for trial in row.trials), 3),
                int(row in self.front),
                row.failure or "done",
            ]
            writer.writerow(map(as_cell, cells))
        return text.getvalue()
