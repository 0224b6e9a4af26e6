"""A sweep: one topology file over a grid of params and settings, or by Optuna's choice."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from pcgraph import defaults, language
from pcgraph.data import Encoding
from pcgraph.errors import PCGraphError, TopologyError, UsageError
from pcgraph.experiment.choice import choose_modes, mode_keywords
from pcgraph.search import metrics
from pcgraph.search.axes import Axes, Range, Value, described, grid, listed, read_axes
from pcgraph.search.bench import Bench, search_options
from pcgraph.search.lab import Out, open_lab
from pcgraph.search.standings import Row, Sweep
from pcgraph.search.trials import Job, Trial
from pcgraph.search.tuning import Tuner
from pcgraph.search.workers import extra
from pcgraph.system import files
from pcgraph.system.paths import is_saved_model
from pcgraph.topology import Topology, options

MOST_TRIALS = 20_000
_BEST = "best.pct"

OnTrial = Callable[[Trial | None, int, int], object]


@dataclass
class _Family:
    """The topologies that a file gives."""

    source: str | os.PathLike[str] | Topology
    params: Mapping[str, Any]
    seeds: range
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def topology(self, settings: Mapping[str, Value]) -> Topology:
        given: dict[str, Any] = {"params": {**self.params, **settings}, "shapes": self.shapes}
        try:
            if isinstance(self.source, Topology):
                return language.parse(self.source.to_pct(), **given)
            return language.load(self.source, **given)
        except TopologyError as error:
            if settings:
                error.add_note(f"This is at {described(settings)}.")
            raise

    def jobs(self, settings: dict[str, Value]) -> list[Job]:
        topology = self.topology(settings)
        return [Job(topology, seed, settings) for seed in self.seeds]


def sweep(
    source: str | os.PathLike[str] | Topology,
    over: Mapping[str, Any] | None = None,
    *,
    score: str | Sequence[str] | None = None,
    seeds: int = 1,
    trials: int | None = None,
    prune: bool = True,
    out: Out = None,
    resume: bool = False,
    workers: int | None = None,
    threads: int = 1,
    ray: str | None = None,
    on_trial: OnTrial | None = None,
    **keywords: Any,
) -> Sweep:
    """Do what `pcgraph sweep` does. Only `out` makes it write.

    `over` gives each param or setting a list of values, or a range such as "1e-4..1e-2". With
    `trials`, Optuna chooses that many points. `on_trial` is called with each trial that ends (at
    the start, None), the number that have ended and the most there will be. The other keywords are
    those of `run`, with `validation_data` and `validation_items`.
    """
    axes, asked = read_axes(over or {}), search_options(keywords)
    total = _count_trials(axes, asked.params, seeds, trials)
    if not isinstance(source, Topology) and is_saved_model(source):
        raise UsageError("a sweep trains a topology file, not a saved model")
    first_seed = asked.seed or 0
    family = _Family(source, asked.params, range(first_seed, first_seed + seeds))
    names = score.split(",") if isinstance(score, str) else score or ()
    scores = list(dict.fromkeys(filter(None, map(str.strip, names))))
    asked = replace(asked, mode=[*metrics.modes_of(scores), *asked.asked_modes])

    corner = next(grid(axes))
    bare = family.topology(corner)
    bench = Bench.of(asked, bare.label is not None, threads)
    encoding = Encoding.fit(bench.train, bare.groups.values(), asked.target)
    sized = replace(family, shapes=encoding.shapes)
    modes = choose_modes(sized.topology(corner), asked.asked_modes, encoding)
    mode_keywords(bare, modes, asked)
    bench = bench.answering(modes)
    scores = scores or [metrics.usual_score(mode, encoding.classes is not None) for mode in modes]

    # Every value is tried on the file before anything is trained.
    alone = ({**corner, key: value} for key, axis in axes.items() for value in listed(axis))
    points = [sized.jobs(settings) for settings in (alone if trials else grid(axes))]
    need = max(defaults.memory_needed(jobs[0].topology, asked.backend) for jobs in points)
    identity = {"ranges or score": [repr(axes), scores[0]] if trials else None}
    with open_lab(
        bench, identity, out=out, resume=resume, workers=workers, ray=ray, bytes_each=need
    ) as lab:
        for earlier in lab.trials.values():
            metrics.require_metrics(earlier, scores)
        if trials:
            tuner = Tuner(
                lab, axes, sized.jobs, count=trials, score=scores[0], seed=first_seed, prune=prune
            )
            points, next_job = tuner.points, tuner.next_job
        else:
            waiting = (job for jobs in points for job in jobs if not lab.knows(job))
            next_job = partial(next, waiting, None)
        report = on_trial or (lambda *_: None)
        report(None, len(lab.trials), total)
        for trial in lab.work(next_job, lambda: None):
            metrics.require_metrics(trial, scores)
            report(trial, len(lab.trials), total)
        rows = [
            Row(dict(jobs[0].settings), [lab.trials[j.key] for j in jobs if j.key in lab.trials])
            for jobs in points
        ]
        result = Sweep(axes, scores, rows, folder=lab.folder)
        _conclude(result, bench, family)
    return result


def _count_trials(axes: Axes, params: Mapping[str, Any], seeds: int, trials: int | None) -> int:
    for key, axis in axes.items():
        if key in params:
            raise UsageError(f"'{key}' is both set and swept over")
        if isinstance(axis, Range) and trials is None:
            raise UsageError(f"'{key}' has a range, so say how many points to try with --trials")
    points = prod(len(listed(axis)) for axis in axes.values())
    if trials is not None:
        if not axes:
            raise UsageError("--trials needs something to search --over")
        extra("optuna")
        points = options.count(trials, "--trials")
    total: int = points * options.count(seeds, "--seeds")
    if total > MOST_TRIALS:
        raise UsageError(
            f"this sweep has {total:,} trials, above the limit of {MOST_TRIALS:,}; "
            "give fewer values, or let --trials choose among them"
        )
    return total


def _conclude(result: Sweep, bench: Bench, family: _Family) -> None:
    if result.folder is not None:
        files.write(result.folder / "results.csv", result.to_csv().encode())
    if not result.ranked:
        failed = next(t for row in result.rows for t in row.trials if t.status != "done")
        kind = UsageError if failed.status == "refused" else PCGraphError
        raise kind(f"no point of the sweep has a score; the first {failed.status}: {failed.cause}")
    best, score = result.best, result.scores[0]
    for line in best.trials[0].warnings:
        logging.getLogger("pcgraph").warning("at the best point: %s", line)
    remarks = [
        f"The best of a sweep: {described(best.settings) or 'the file as it is'}",
        f"This command gave {score} {best.trials[0].metrics[score]:.4g}:",
    ]
    result.best_pct = bench.as_file(family.topology(best.settings), _BEST, bench.seed, remarks)
    if result.folder is not None:
        _write(result, result.folder)


def _write(result: Sweep, folder: Path) -> None:
    from pcgraph.pictures import png
    from pcgraph.search import charts

    files.write(folder / _BEST, result.best_pct.encode())
    if result.axes:
        files.write(folder / "sweep.png", png(charts.sweep_scores(result)))
        files.write(folder / "front.png", png(charts.sweep_front(result)))
