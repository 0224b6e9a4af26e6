"""A sweep: one topology file over a grid of params and settings, or by Optuna's choice."""

import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import chain
from math import prod
from typing import Any

from pcgraph import defaults, language
from pcgraph.data import Encoding
from pcgraph.data.statistics import Statistics
from pcgraph.errors import PCGraphError, TopologyError, UsageError
from pcgraph.experiment.splits import data_for
from pcgraph.modes import mode_of
from pcgraph.search import metrics
from pcgraph.search.axes import Axes, Range, Value, described, grid, listed, read_axes
from pcgraph.search.results import Row, Sweep, note_decided
from pcgraph.search.scheduler import Out, scheduling
from pcgraph.search.trial_setup import TrialSetup, search_options
from pcgraph.search.trials import Job, Trial
from pcgraph.search.tuning import Tuner
from pcgraph.search.workers import choose_workers, import_extra
from pcgraph.system import files
from pcgraph.system.paths import is_saved_model
from pcgraph.topology import Topology, options, storage

MOST_TRIALS = 20_000
_BEST = "best.pct"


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
    on_trial: Callable[[Trial | None, int, int], object] | None = None,
    **keywords: Any,
) -> Sweep:
    """Do what `pcgraph sweep` does. Only `out` makes it write.

    `over` gives each param or setting a list of values, or a range such as "1e-4..1e-2". With
    `trials`, Optuna chooses that many points. `on_trial` is called with each trial that ends (at
    the start, None), the number that have ended and the most there will be. The other keywords are
    those of `run`, with `validation_data` and `validation_items`.
    """
    names = score.split(",") if isinstance(score, str) else score or ()
    scores = list(dict.fromkeys(filter(None, map(str.strip, names))))
    axes, asked = read_axes(over or {}), search_options(keywords, metrics.modes_of(scores))
    total, seed = _count_trials(axes, asked.params, seeds, trials), asked.seed or 0
    if not isinstance(source, Topology) and is_saved_model(source):
        raise UsageError("a sweep trains a topology file, not a saved model")
    topology_at, corner = partial(_topology, source, asked.params), next(grid(axes))
    bare = topology_at(corner)
    setup = TrialSetup(asked, threads, *data_for(asked, bare))
    encoding = Encoding.fit(setup.train, bare.groups.values(), asked.target)
    setup.settle_modes(topology_at(corner, encoding.shapes), encoding)
    modes, has_classes = setup.asked.asked_modes, encoding.classes is not None
    scores = scores or ["predict.perplexity"] * bool(encoding.text)
    scores = scores or [f"{name}.{mode_of(bare, name).main_metric(has_classes)}" for name in modes]

    statistics = Statistics.of(setup.train, encoding)
    resolved = partial(defaults.resolve, fit=True, data=statistics)

    def jobs_at(settings: dict[str, Value]) -> list[Job]:
        topology = topology_at(settings, encoding.shapes)
        return [Job(topology, seed + offset, settings) for offset in range(seeds)]

    # Every value is tried on the file before anything is trained.
    one_by_one = ({**corner, key: value} for key, axis in axes.items() for value in listed(axis))
    points: Collection[list[Job]] = [*map(jobs_at, one_by_one if trials else grid(axes))]
    need = max(storage.memory_needed(resolved(jobs[0].topology), asked.backend) for jobs in points)
    identity = {"ranges or score": [repr(axes), scores[0]] if trials else None}
    with scheduling(choose_workers(setup, workers, ray, need), identity, out, resume) as scheduler:
        for earlier in scheduler.trials.values():
            metrics.require_metrics(earlier, scores)
        if trials:
            tuner = Tuner(scheduler, axes, jobs_at, trials, scores[0], seed, prune)
            points, next_job = tuner.points.values(), tuner.next_job
        else:
            next_job = partial(next, filter(scheduler.is_new, chain(*points)), None)
        report = on_trial or (lambda *_: None)
        report(None, len(scheduler.trials), total)
        for trial in scheduler.run(next_job):
            metrics.require_metrics(trial, scores)
            report(trial, len(scheduler.trials), total)
        rows = [Row.of(jobs, scheduler.trials) for jobs in points]
        note_decided(rows, [resolved(jobs[0].topology) for jobs in points])
        result = Sweep(axes, scores, rows, folder=scheduler.path)
        _conclude(result, setup, topology_at)
    return result


def _topology(
    source: str | os.PathLike[str] | Topology,
    params: Mapping[str, Any],
    settings: Mapping[str, Value],
    shapes: Mapping[str, tuple[int, ...]] | None = None,
) -> Topology:
    try:
        if isinstance(source, Topology):
            text = defaults.unresolved(source).to_pct()
            return language.parse(text, params={**params, **settings}, shapes=shapes, limited=False)
        return language.load(source, params={**params, **settings}, shapes=shapes)
    except TopologyError as error:
        if settings:
            error.add_note(f"This is at {described(settings)}.")
        raise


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
        import_extra("optuna")
        points = options.count(trials, "--trials")
    total: int = points * options.count(seeds, "--seeds")
    if total > MOST_TRIALS:
        raise UsageError(
            f"this sweep has {total:,} trials, above the limit of {MOST_TRIALS:,}; "
            "give fewer values, or let --trials choose among them"
        )
    return total


def _conclude(result: Sweep, setup: TrialSetup, topology_at: Callable[..., Topology]) -> None:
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
    result.best_pct = setup.as_file(topology_at(best.settings), _BEST, remarks)
    if result.folder is None:
        return
    from pcgraph.search import charts

    files.write(result.folder / _BEST, result.best_pct.encode())
    if result.axes:
        for name, draw in (("sweep", charts.sweep_scores), ("front", charts.sweep_front)):
            picture = draw(result)
            for suffix in setup.asked.pictures:
                picture.save(result.folder / f"{name}.{suffix}")
