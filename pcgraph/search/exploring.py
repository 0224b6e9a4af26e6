"""Exploring by property: find a topology that meets it, or one that does not, and shrink it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from random import Random
from statistics import fmean
from time import monotonic
from typing import Any

from pcgraph import language
from pcgraph.data import Encoding
from pcgraph.errors import TopologyError, UsageError
from pcgraph.experiment.splits import training_data
from pcgraph.modes import MODES, obstacle
from pcgraph.search import metrics, proposals
from pcgraph.search.properties import Property, sizes_of
from pcgraph.search.results import Row
from pcgraph.search.scheduler import Out, Scheduler, scheduling
from pcgraph.search.trial_setup import TrialSetup, search_options
from pcgraph.search.trials import Job, Trial
from pcgraph.search.workers import choose_workers
from pcgraph.system import files
from pcgraph.topology import Topology, options
from pcgraph.topology.space import Sketch, Space

FOUND, NEAREST = "found.pct", "nearest.pct"
# The first candidates are random, and later this fraction. The others mutate the nearest misses.
_RANDOM_FIRST, _RANDOM_FRACTION, _NEAR_MISSES = 6, 0.25, 3
# After so many proposals in a row with nothing new to train, the space counts as exhausted.
_USED_UP = 500


@dataclass
class Exploration:
    topology: Topology | None = None
    """The simplest that was found, or None."""
    facts: dict[str, float] = field(default_factory=dict)
    """Its sizes, and its metrics on the first seed; without a find, those of the nearest miss."""
    by_seed: dict[int, dict[str, float]] = field(default_factory=dict)
    """The same for each seed that it was trained from."""
    held: int = 0
    """On how many of those seeds it was what is sought."""
    nearest: Topology | None = None
    """The nearest miss, if none was found."""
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
    """The file of the find or of the nearest miss, under the command that repeats its trial."""
    folder: Path | None = None

    @property
    def tally(self) -> str:
        failures = Counter(trial.status for trial in self.trials if trial.status != "done")
        among = "".join(f", {count} {status}" for status, count in failures.items())
        candidates = len({trial.topology for trial in self.trials})
        further = f", in {len(self.trials)} trials" if len(self.trials) > candidates else ""
        return f"{candidates} trained{further}{among}"

    @property
    def confirmation(self) -> str:
        """Such as "held on 5 of 5 seeds"; empty if its size alone decided."""
        count = len(self.by_seed)
        return f"held on {self.held} of {count} seed{'s' * (count > 1)}" if count else ""


def explore(
    goal: str | Callable[[Any], object],
    *,
    counterexample: bool = False,
    budget: float = 300,
    trials: int | None = None,
    seeds: int = 5,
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
    answered `mode`. A find must hold on each of so many `seeds`. The other keywords are those of
    `run`, with `validation_data` and `validation_items`.
    """
    deadline = monotonic() + options.number(above=0)(budget, "--budget")
    options.count(seeds, "--seeds")
    if trials is not None:
        options.count(trials, "--trials")
    if resume and not isinstance(goal, str):
        raise UsageError("only a property that is given as text can be resumed")
    aim = Property(goal)
    asked = search_options(keywords, metrics.modes_of(aim.metrics))
    for name in (name for name in asked.asked_modes if name in MODES and MODES[name].in_time):
        raise UsageError(
            f"explore's candidates have no delays, so none can answer {name}; "
            "vary a file that has some, as in `pcgraph sweep temporal --over width=8,32`"
        )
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
            scheduler, encoding, space, aim, not counterexample, seeds, deadline, trials or inf
        )
        for state in explorer.search():
            state.trials = list(scheduler.trials.values())
            state.seconds = monotonic() - deadline + budget
            if on_progress is not None:
                on_progress(state)
    return state


@dataclass
class _Explorer:
    """Proposes candidates until one meets the goal, and then tries those simpler than the best.

    A candidate gets its further seeds once the first has held, and is dropped when one fails.
    """

    scheduler: Scheduler
    encoding: Encoding
    space: Space
    goal: Property
    wanted: bool
    """The truth value that is sought: False for a counterexample."""
    seeds: int
    deadline: float
    trials_left: float

    def __post_init__(self) -> None:
        self._setup = self.scheduler.workers.setup
        self._state = Exploration(seed=self._setup.asked.seed or 0, folder=self.scheduler.path)
        self._random = Random(self._state.seed)
        self._best: Sketch | None = None
        self._seen: set[Sketch] = set()
        self._undecided: dict[Sketch, list[Job]] = {}
        self._misses: dict[str, tuple[float, Sketch]] = {}
        """By the key of the first job. Several sketches can stand for one topology."""
        self._by_size: tuple[float, list[Job]] = (inf, [])
        """The nearest of the misses that needed no training."""

    def search(self) -> Iterator[Exploration]:
        yield self._state
        for _ in self.scheduler.run(self._next_job, self.deadline):
            for sketch in list(self._undecided):
                self._judge(sketch)
            yield self._state
        self._state.minimal = bool(self._best and not self._simpler() and not self._undecided)
        if not self._state.pct and self._by_size[1]:
            self._report(self._by_size[1], found=False)
        yield self._state

    def _simpler(self) -> Sketch | None:
        simpler = self.space.simpler(self._best) if self._best else ()
        return next((sketch for sketch in simpler if sketch not in self._seen), None)

    def _next_job(self) -> Job | None:
        in_vain = 0
        while monotonic() < self.deadline:
            for first, *further in self._undecided.values():
                due = further if first.key in self.scheduler.trials else [first]
                if job := next(filter(self.scheduler.is_new, due), None):
                    self.trials_left -= job is first
                    return job
            self._state.exhausted = self._best is None and in_vain >= _USED_UP
            if self._state.exhausted or not self.trials_left:
                break
            if not (sketch := self._simpler() if self._best else self._propose()):
                break
            misses = len(self._misses)
            if sketch not in self._seen and (jobs := self._jobs(sketch)):
                self._undecided[sketch] = jobs
                self._judge(sketch)
            self._seen.add(sketch)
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

    def _jobs(self, sketch: Sketch) -> list[Job]:
        """One for each seed; none if it cannot take the settings or answer the modes."""
        topology, asked = self.space.topology(sketch), self._setup.asked
        try:
            if asked.params:
                topology = language.parse(topology.to_pct(), params=asked.params)
        except TopologyError:
            return []  # --set names an error that this candidate lacks
        if any(obstacle(topology, mode, self.encoding) for mode in asked.asked_modes):
            return []
        seeds = range(self._state.seed, self._state.seed + self.seeds)
        return [Job(topology, seed, check=self.goal.function) for seed in seeds]

    def _judge(self, sketch: Sketch) -> None:
        """By the trials so far, make it the best, or a miss, or leave it undecided."""
        jobs = self._undecided[sketch]
        ended, sizes = Row.of(jobs, self.scheduler.trials).trials, sizes_of(jobs[0].topology)
        facts = [_facts(trial, sizes, self.goal) for trial in ended] or [sizes]
        distance = fmean(self.goal.distance(each, self.wanted) for each in facts)
        failed = bool(ended and distance)
        decided = failed or len(ended) == len(jobs) or self.goal.truth(sizes) is not None
        outdone = self._best is not None and self._best.complexity <= sketch.complexity
        if decided or outdone:
            del self._undecided[sketch]
        if decided and not distance and not outdone:
            self._best = sketch
            self._report(jobs, found=True)
        elif self._best is None and ended:
            self._misses[jobs[0].key] = distance, sketch
            nearest = min(self._misses.values(), key=lambda miss: miss[0])[1]
            self._report(self._jobs(nearest), found=False)
        elif decided and distance < self._by_size[0]:
            self._by_size = distance, jobs

    def _report(self, jobs: list[Job], found: bool) -> None:
        """The file is written at once, so that an interrupted search leaves its best."""
        state, ended, topology = (
            self._state,
            Row.of(jobs, self.scheduler.trials).trials,
            jobs[0].topology,
        )
        sizes = sizes_of(topology)
        state.by_seed = {trial.seed: _facts(trial, sizes, self.goal) for trial in ended}
        state.held = sum(self.goal.truth(each) == self.wanted for each in state.by_seed.values())
        state.facts = state.by_seed.get(state.seed, sizes)
        state.baseline = ended[0].baseline if ended else {}
        state.topology, state.nearest = (topology, None) if found else (None, topology)
        state.exhausted &= not found
        kind = "Meets" if self.wanted else "A counterexample to"
        remarks = [f"{kind if found else 'The nearest miss of'}: {self.goal.text}"]
        if len(ended) > 1:
            remarks.append(f"It {state.confirmation}{_ranges([*state.by_seed.values()])}")
        remarks.append(f"This command gave {summary(state.facts, {})}:")
        name = FOUND if found else NEAREST
        state.pct = self._setup.as_file(topology, name, remarks)
        if state.folder is not None:
            files.write(state.folder / name, state.pct.encode())
            if found:
                (state.folder / NEAREST).unlink(missing_ok=True)


def _facts(trial: Trial, sizes: dict[str, float], goal: Property) -> dict[str, float]:
    facts = sizes | ({} if trial.holds is None else {"holds": trial.holds})
    if trial.status in ("done", "diverged"):
        metrics.require_metrics(trial, goal.metrics)
        facts |= metrics.worth_showing(trial, goal.metrics)
        facts["diverged"] = trial.status == "diverged"
    return facts


def _ranges(by_seed: list[dict[str, float]]) -> str:
    values = {name: [own[name] for own in by_seed if name in own] for name in by_seed[0]}
    spans = (
        f"{name} {min(own):.4g} to {max(own):.4g}" for name, own in values.items() if "." in name
    )
    return "".join(f", {span}" for span in spans)


def summary(facts: Mapping[str, float], baseline: Mapping[str, float]) -> str:
    beside = {name: f" (baseline {value:.4g})" for name, value in baseline.items()}
    scores = [f"{name} {x:.4g}{beside.get(name, '')}" for name, x in facts.items() if "." in name]
    divergence = ["a divergence"] * bool(facts.get("diverged"))
    return ", ".join([f"{facts['parameters']:,} parameters", *scores, *divergence])
