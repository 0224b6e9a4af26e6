"""Exploring by property: find a topology that meets it, or one that does not, and shrink it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from random import Random
from time import monotonic
from typing import Any

from pcgraph import language
from pcgraph.data import Encoding
from pcgraph.errors import TopologyError, UsageError
from pcgraph.experiment.splits import training_data
from pcgraph.modes import MODES, obstacle
from pcgraph.search import metrics, proposals
from pcgraph.search.properties import Property, sizes_of
from pcgraph.search.scheduler import Out, Scheduler, scheduling
from pcgraph.search.trial_setup import TrialSetup, search_options
from pcgraph.search.trials import Job, Trial
from pcgraph.search.workers import choose_workers
from pcgraph.system import files
from pcgraph.topology import Topology, options
from pcgraph.topology.space import Sketch, Space

FOUND = "found.pct"
# The first candidates are random, and later this fraction. The others mutate the nearest misses.
_RANDOM_FIRST, _RANDOM_FRACTION, _NEAR_MISSES = 6, 0.25, 3
# After so many proposals in a row with nothing new to train, the space counts as exhausted.
_USED_UP = 500


@dataclass
class Exploration:
    topology: Topology | None = None
    """The simplest that was found, or None."""
    facts: dict[str, float] = field(default_factory=dict)
    """Its sizes and metrics; until one is found, those of the nearest miss."""
    baseline: dict[str, float] = field(default_factory=dict)
    """The same metrics of the trivial answer."""
    seed: int = 0
    minimal: bool = False
    """Whether shrinking came to its end: no topology one step simpler would do."""
    exhausted: bool = False
    """Whether the search ended because no new candidate came up."""
    trials: list[Trial] = field(default_factory=list)
    seconds: float = 0.0
    pct: str = ""
    """The file, under the command that repeats its trial."""
    folder: Path | None = None

    @property
    def tally(self) -> str:
        failures = Counter(trial.status for trial in self.trials if trial.status != "done")
        among = "".join(f", {count} {status}" for status, count in failures.items())
        return f"{len(self.trials)} trained{among}"


def explore(
    goal: str | Callable[[Any], object],
    *,
    counterexample: bool = False,
    budget: float = 300,
    trials: int | None = None,
    features: Collection[str] | None = None,
    min_hidden: int = 0,
    max_hidden: int = 3,
    min_size: int = 4,
    max_size: int = 256,
    activations: Sequence[str] = ("relu", "leaky_relu", "tanh", "gelu"),
    out: Out = None,
    resume: bool = False,
    workers: int | None = None,
    threads: int = 1,
    ray: str | None = None,
    on_progress: Callable[[Exploration], object] | None = None,
    **keywords: Any,
) -> Exploration:
    """Do what `pcgraph explore` does, for `budget` seconds at most. Only `out` makes it write.

    `goal` is a property's text, or any function of the finished `Run` of a candidate, which has
    answered `mode`. The other keywords are those of `run`, with `validation_data` and
    `validation_items`.
    """
    deadline = monotonic() + options.number(above=0)(budget, "--budget")
    if trials is not None:
        options.count(trials, "--trials")
    if resume and not isinstance(goal, str):
        raise UsageError("only a property that is given as text can be resumed")
    aim = Property(goal)
    asked = search_options(keywords, metrics.modes_of(aim.metrics))
    space = Space(
        features=features,
        min_hidden=min_hidden,
        max_hidden=max_hidden,
        min_size=min_size,
        max_size=max_size,
        activations=activations,
    )
    setup = TrialSetup(asked, threads, *training_data(asked, labelled=True))
    # The data, the modes and the settings are checked on a net that can answer every mode.
    needs_label = any(MODES[name].needs_label for name in asked.asked_modes if name in MODES)
    labelled = needs_label or setup.train.label is not None
    text = "sensory x{}\nneurons h1[1]\nbidirectional x -> h1{}"
    probe = language.parse(text.format(", y" * labelled, " -> y" * labelled), params=asked.params)
    encoding = Encoding.fit(setup.train, probe.groups.values(), asked.target)
    setup.settle_modes(probe, encoding)
    space = replace(space, x=encoding.shapes["x"], y=encoding.shapes.get("y"), labelled=labelled)

    identity = {"kind of search": "explore"}
    with scheduling(choose_workers(setup, workers, ray), identity, out, resume) as scheduler:
        explorer = _Explorer(
            scheduler, encoding, space, aim, not counterexample, deadline, trials or inf
        )
        for state in explorer.search():
            state.trials = list(scheduler.trials.values())
            state.seconds = monotonic() - deadline + budget
            if on_progress is not None:
                on_progress(state)
    return state


@dataclass
class _Explorer:
    """Proposes candidates until one meets the goal, and then tries those simpler than the best."""

    scheduler: Scheduler
    encoding: Encoding
    space: Space
    goal: Property
    wanted: bool
    """The truth value that is sought: False for a counterexample."""
    deadline: float
    trials_left: float

    def __post_init__(self) -> None:
        self._setup = self.scheduler.workers.setup
        self._state = Exploration(seed=self._setup.asked.seed or 0, folder=self.scheduler.path)
        self._random = Random(self._state.seed)
        self._best: Sketch | None = None
        self._seen: set[Sketch] = set()
        self._waiting: dict[str, list[tuple[Sketch, Job]]] = {}
        """By the key of a running job. Several sketches can stand for one topology."""
        self._misses: dict[str, tuple[float, Sketch]] = {}

    def search(self) -> Iterator[Exploration]:
        yield self._state
        for trial in self.scheduler.run(self._next_job, self.deadline):
            for sketch, job in self._waiting.pop(trial.key):
                self._judge(sketch, job, trial)
            yield self._state
        self._state.minimal = bool(self._best and not self._simpler() and not self._waiting)
        yield self._state

    def _simpler(self) -> Sketch | None:
        simpler = self.space.simpler(self._best) if self._best else ()
        return next((sketch for sketch in simpler if sketch not in self._seen), None)

    def _next_job(self) -> Job | None:
        in_vain = 0
        while monotonic() < self.deadline and self.trials_left:
            self._state.exhausted = self._best is None and in_vain >= _USED_UP
            if self._state.exhausted or not (
                sketch := self._simpler() if self._best else self._propose()
            ):
                break
            misses = len(self._misses)
            if job := self._job_for(sketch):
                self.trials_left -= 1
                return job
            # A resumed search meets its earlier trials again, and those count as progress.
            in_vain = in_vain + 1 if len(self._misses) == misses else 0
        return None

    def _propose(self) -> Sketch:
        # A function does not say how near a miss was, so it gets only random candidates.
        guided = not self.goal.function and len(self._misses) >= _RANDOM_FIRST
        if not guided or self._random.random() < _RANDOM_FRACTION:
            return proposals.random_sketch(self.space, self._random)
        nearest = sorted(self._misses.values(), key=lambda miss: miss[0])[:_NEAR_MISSES]
        _, sketch = min(self._random.choices(nearest, k=2), key=lambda miss: miss[0])
        return proposals.mutated(self.space, sketch, self._random)

    def _job_for(self, sketch: Sketch) -> Job | None:
        """None if `sketch` is unfit, can be judged without training, or is in training now."""
        if sketch in self._seen:
            return None
        self._seen.add(sketch)
        topology, asked = self.space.topology(sketch), self._setup.asked
        try:
            if asked.params:
                topology = language.parse(topology.to_pct(), params=asked.params)
        except TopologyError:
            return None  # --set names an error that this candidate lacks
        if any(obstacle(topology, mode, self.encoding) for mode in asked.asked_modes):
            return None
        job = Job(topology, self._state.seed, check=self.goal.function)
        trial = self.scheduler.trials.get(job.key)
        if self._judge(sketch, job, trial) is not None or trial is not None:
            return None
        self._waiting.setdefault(job.key, []).append((sketch, job))
        return job if self.scheduler.is_new(job) else None

    def _judge(self, sketch: Sketch, job: Job, trial: Trial | None) -> bool | None:
        """The goal's truth value, if it is known. Records the sketch as the best or as a miss."""
        facts, baseline = sizes_of(job.topology), trial.baseline if trial else {}
        if trial is not None and trial.status in ("done", "diverged"):
            metrics.require_metrics(trial, self.goal.metrics)
            facts |= metrics.worth_showing(trial, self.goal.metrics)
            facts["diverged"] = trial.status == "diverged"
        truth = self.goal.truth({**facts, "holds": trial and trial.holds})
        if truth == self.wanted:
            if self._best is None or sketch.complexity < self._best.complexity:
                self._best, self._state.facts, self._state.baseline = sketch, facts, baseline
                self._adopt(job.topology)
        elif trial is not None and self._best is None:
            distance = self.goal.distance(facts, self.wanted)
            if all(distance < other for other, _ in self._misses.values()):
                self._state.facts, self._state.baseline = facts, baseline
            self._misses.setdefault(job.key, (distance, sketch))
        return truth

    def _adopt(self, topology: Topology) -> None:
        """The file is written at once, so that an interrupted search leaves its best."""
        state = self._state
        remarks = [
            f"{'Meets' if self.wanted else 'A counterexample to'}: {self.goal.text}",
            f"This command gave {summary(state.facts, {})}:",
        ]
        state.topology, state.exhausted = topology, False
        state.pct = self._setup.as_file(topology, FOUND, remarks)
        if state.folder is not None:
            files.write(state.folder / FOUND, state.pct.encode())


def summary(facts: Mapping[str, float], baseline: Mapping[str, float]) -> str:
    beside = {name: f" (baseline {value:.4g})" for name, value in baseline.items()}
    scores = [f"{name} {x:.4g}{beside.get(name, '')}" for name, x in facts.items() if "." in name]
    divergence = ["a divergence"] * bool(facts.get("diverged"))
    return ", ".join([f"{facts['parameters']:,} parameters", *scores, *divergence])
