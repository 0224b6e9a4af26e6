"""The results of a sweep: a row for each point, with the mean and deviation over its seeds."""

import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from pcgraph.defaults.resolution import MAIN_OPTIONS
from pcgraph.search.axes import Axes, Range, Value
from pcgraph.search.metrics import sign
from pcgraph.search.trials import Job, Trial
from pcgraph.system.formats import as_cell
from pcgraph.topology import Topology

_TOO_DETAILED = ("cue", "order", "least_step_size")


@dataclass(eq=False)
class Row:
    settings: dict[str, Value]
    trials: list[Trial]
    """One for each seed."""
    decided: dict[str, Any] = field(default_factory=dict)
    """The defaults that follow from a setting, or differ between the points of the sweep."""

    @classmethod
    def of(cls, jobs: list[Job], ended: Mapping[str, Trial]) -> Row:
        return cls(dict(jobs[0].settings), [ended[job.key] for job in jobs if job.key in ended])

    @property
    def columns(self) -> dict[str, Value]:
        """What describes the point, in the printed table and in results.csv."""
        return {**self.settings, **self.decided, "parameters": self.parameters}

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
        """None unless every seed ended well: leaving out the failures would bias the mean."""
        return None if self.failure else fmean(self.values(metric))

    def spread(self, metric: str) -> float | None:
        """The sample standard deviation, of two seeds or more."""
        return None if self.failure or len(self.trials) < 2 else stdev(self.values(metric))

    def values(self, metric: str) -> list[float]:
        """One for each seed."""
        return [trial.metrics[metric] for trial in self.trials]


def note_decided(rows: Sequence[Row], resolved: Sequence[Topology]) -> None:
    """Give each row the defaults that follow from a setting, or differ between the points."""
    decided = [_defaults(topology) for topology in resolved]
    following = {f"train.{d.option}" for each in resolved for d in each.decisions if d.follows}
    for name in dict.fromkeys(name for own in decided for name in own):
        values = [own.get(name, "") for own in decided]
        # Only some points may have a group or an option. That matters only for a main option.
        present = {*values} if name.removeprefix("train.") in MAIN_OPTIONS else {*values} - {""}
        if name in following or len(present) > 1:
            for row, value in zip(rows, values, strict=True):
                row.decided[name] = value


def _defaults(topology: Topology) -> dict[str, Value]:
    """The decided options of `train`, and the precisions of the sensory groups."""
    options = (d.option for d in topology.decisions if d.kind == "train")
    found = {f"train.{o}": topology.train[o] for o in options if o not in _TOO_DETAILED}
    labels = {label for d in topology.decisions if d.option == "precision" for label in d.owners}
    for error in topology.errors.values():
        if error.label in labels and topology.groups[error.group].sensory:
            found[f"precision of {error.label}"] = error.precision
    return found


@dataclass
class Sweep:
    axes: Axes
    scores: list[str]
    """The first decides which row is best."""
    rows: list[Row]
    best_pct: str = ""
    folder: Path | None = None

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(axis, Range) for axis in self.axes.values())

    @cached_property
    def ranked(self) -> list[Row]:
        """The rows with a score, best first; of equals, the smallest first."""
        score, scored = self.scores[0], [row for row in self.rows if not row.failure]
        return sorted(
            scored, key=lambda row: (sign(score) * (row.mean(score) or 0), row.parameters)
        )

    @property
    def best(self) -> Row:
        return self.ranked[0]

    @property
    def baseline(self) -> dict[str, float]:
        """Each metric of the trivial answer, such as the commonest class, on the same items."""
        trials = self.best.trials if self.ranked else []
        names = trials[0].baseline if trials else ()
        return {name: fmean(trial.baseline[name] for trial in trials) for name in names}

    @cached_property
    def front(self) -> list[Row]:
        """The Pareto front: rows that no other matches in both score and size, smallest first."""
        front: list[Row] = []
        for row in self.ranked:
            if not front or row.parameters < front[-1].parameters:
                front.append(row)
        return front[::-1]

    def to_csv(self) -> str:
        metrics = [*self.scores, *(self.best.trials[0].metrics if self.ranked else ())]
        baseline = {f"{name}.baseline": value for name, value in self.baseline.items()}
        records = []
        for row in self.rows:
            record: dict[str, object] = {**row.columns}
            for metric in metrics:
                record |= {metric: row.mean(metric), f"{metric}.std": row.spread(metric)}
            record |= {
                "seeds": len(row.trials),
                "seconds": round(fmean(trial.seconds for trial in row.trials), 3),
                "front": int(row in self.front),
                "status": row.failure or "done",
            }
            records.append(record | baseline)
        text = io.StringIO()
        csv.writer(text).writerows([*records[:1], *(map(as_cell, r.values()) for r in records)])
        return text.getvalue()
