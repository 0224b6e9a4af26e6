"""Exploring by property: find a topology that meets it, or one that does not, and shrink it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from time import monotonic
from typing import TYPE_CHECKING, Any

from pcgraph import language
from pcgraph.data import Encoding
from pcgraph.errors import TopologyError, UsageError
from pcgraph.experiment.choice import choose_modes, mode_keywords
from pcgraph.modes.needs import obstacle
from pcgraph.search import guessing, metrics
from pcgraph.search.bench import Bench, search_options
from pcgraph.search.lab import Lab, Out, open_lab
from pcgraph.search.properties import Property, sizes_of
from pcgraph.search.trials import Job, Trial
from pcgraph.system import files
from pcgraph.topology import Topology, options
from pcgraph.topology.sketches import Sketch, Space

if TYPE_CHECKING:
    from pcgraph.experiment.runner import Run

FOUND = "found.pct"
_ACTIVATIONS = ("relu", "leaky_relu", "tanh", "gelu")
_OF_A_LABEL = {"classify", "predict", "generate"}
# So many candidates are drawn afresh before near misses are varied, and then this share of them.
_FRESH_FIRST, _FRESH_SHARE = 6, 0.25
_NEAR_MISSES = 3
# After so many draws in a row with nothing new to train, the space counts as used up.
_USED_UP = 500

Check = Callable[["Run"], object]


@dataclass
class Exploration:
    topology: Topology | None = None
    """The simplest that was found, or None."""
    facts: dict[str, float] = field(default_factory=dict)
    """Its sizes and metrics; until one is found, those of the nearest miss."""
    seed: int = 0
    minimal: bool = False
    """Whether shrinking came to its end: no topology one step simpler would do."""
    exhausted: bool = False
    """Whether the search ended because it could think of no new candidate."""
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


OnProgress = Callable[[Exploration], object]


def explore(
    goal: str | Check,
    *,
    counterexample: bool = False,
    budget: float = 300,
    trials: int | None = None,
    features: Collection[str] | None = None,
    min_hidden: int = 0,
    max_hidden: int = 3,
    min_size: int = 4,
    max_size: int = 256,
    activations: Sequence[str] = _ACTIVATIONS,
    out: Out = None,
    resume: bool = False,
    workers: int | None = None,
    threads: int = 1,
    ray: str | None = None,
    on_progress: OnProgress | None = None,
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
    aim = Property(goal) if isinstance(goal, str) else goal
    named = aim.metrics if isinstance(aim, Property) else []
    asked = search_options(keywords)
    asked = replace(asked, mode=[*metrics.modes_of(named), *asked.asked_modes])
    space = Space(
        features=features,
        min_hidden=min_hidden,
        max_hidden=max_hidden,
        min_size=min_size,
        max_size=max_size,
        activations=activations,
    )
    bench, encoding = _fitted(Bench.of(asked, labelled=True, threads=threads))
    shapes = encoding.shapes
    space = replace(space, x=shapes["x"], y=shapes.get("y"), labelled="y" in shapes)

    identity = {"kind of search": "explore"}
    with open_lab(bench, identity, out=out, resume=resume, workers=workers, ray=ray) as lab:
        explorer = _Explorer(lab, bench, encoding, space, aim, not counterexample, deadline, trials)
        for state in explorer.search():
            state.seconds = monotonic() - deadline + budget
            if on_progress is not None:
                on_progress(state)
    return explorer.state


def _fitted(bench: Bench) -> tuple[Bench, Encoding]:
    """Try the data, the modes and the settings on a net that can answer anything."""
    asked = bench.asked
    labelled = bench.train.label is not None or _OF_A_LABEL.intersection(asked.asked_modes)
    text = "neurons h1[1]\nbidirectional x -> h1"
    probe = f"sensory x, y\n{text} -> y" if labelled else f"sensory x\n{text}"
    topology = language.parse(probe, params=asked.params)
    encoding = Encoding.fit(bench.train, topology.groups.values(), asked.target)
    modes = choose_modes(topology, asked.asked_modes, encoding)
    mode_keywords(topology, modes, asked)
    return bench.answering(modes), encoding


class _Explorer:
    """Guesses until a candidate will do; from then on, tries what is simpler than the best."""

    def __init__(
        self,
        lab: Lab,
        bench: Bench,
        encoding: Encoding,
        space: Space,
        goal: Property | Check,
        wanted: bool,
        deadline: float,
        most_trials: int | None,
    ) -> None:
        self._lab, self._bench, self._encoding, self._space = lab, bench, encoding, space
        self._goal, self._wanted = goal, wanted
        self._deadline, self._trials_left = deadline, most_trials or float("inf")
        self._random = Random(bench.seed)
        self.state = Exploration(seed=bench.seed, folder=lab.folder)
        self._best: Sketch | None = None
        self._seen: set[Sketch] = set()
        self._waiting: dict[str, list[tuple[Sketch, Job]]] = {}
        self._misses: dict[str, tuple[float, Sketch]] = {}

    def search(self) -> Iterator[Exploration]:
        yield self.state
        for trial in self._lab.work(self._next_job, self._time_left):
            for sketch, job in self._waiting.pop(trial.key):
                self._judge(sketch, job, trial)
            self.state.trials = list(self._lab.trials.values())
            yield self.state
        self.state.trials = list(self._lab.trials.values())
        untried = self._best and next(self._simpler(self._best), None)
        self.state.minimal = bool(self._best and not untried and not self._waiting)
        yield self.state

    def _time_left(self) -> float:
        return max(0, self._deadline - monotonic())

    def _simpler(self, best: Sketch) -> Iterator[Sketch]:
        return (sketch for sketch in self._space.simpler(best) if sketch not in self._seen)

    def _next_job(self) -> Job | None:
        draws = 0
        while self._time_left() and self._trials_left:
            if self._best is not None:
                sketch = next(self._simpler(self._best), None)
            else:
                draws += 1
                sketch = self._guess() if draws <= _USED_UP else None
                self.state.exhausted = sketch is None
            if sketch is None:
                return None
            known = len(self._misses)
            if job := self._consider(sketch):
                self._trials_left -= 1
                return job
            draws *= len(self._misses) == known  # a resumed search passes its old trials again
        return None

    def _guess(self) -> Sketch:
        guided = isinstance(self._goal, Property)  # a function does not say how near a miss was
        if not guided or len(self._misses) < _FRESH_FIRST or self._random.random() < _FRESH_SHARE:
            return guessing.fresh(self._space, self._random)
        nearest = sorted(self._misses.values(), key=lambda miss: miss[0])[:_NEAR_MISSES]
        _, sketch = min(self._random.choices(nearest, k=2), key=lambda miss: miss[0])
        return guessing.varied(self._space, sketch, self._random)

    def _consider(self, sketch: Sketch) -> Job | None:
        """The job that would tell whether `sketch` will do, unless that is known without one."""
        if sketch in self._seen:
            return None
        self._seen.add(sketch)
        topology, asked = self._space.topology(sketch), self._bench.asked
        try:
            if asked.params:
                topology = language.parse(topology.to_pct(), params=asked.params)
        except TopologyError:
            return None  # a setting names an error that this one lacks
        if any(obstacle(topology, mode, self._encoding) for mode in asked.asked_modes):
            return None
        check = None if isinstance(self._goal, Property) else self._goal
        job = Job(topology, self._bench.seed, check=check)
        trial = self._lab.trials.get(job.key)
        if self._judge(sketch, job, trial) is not None or trial is not None:
            return None
        self._waiting.setdefault(job.key, []).append((sketch, job))
        return None if self._lab.knows(job) else job

    def _judge(self, sketch: Sketch, job: Job, trial: Trial | None) -> bool | None:
        facts, verdict = sizes_of(job.topology), trial.holds if trial else None
        named = self._goal.metrics if isinstance(self._goal, Property) else ()
        if trial is not None and trial.status in ("done", "diverged"):
            facts |= metrics.worth_showing(trial, named) | {"diverged": trial.status == "diverged"}
        distance = 1.0
        if isinstance(self._goal, Property):
            if trial is not None:
                metrics.require_metrics(trial, named)
            verdict, distance = self._goal.verdict(facts), self._goal.distance(facts, self._wanted)
        if verdict == self._wanted:
            if self._best is None or sketch.complexity < self._best.complexity:
                self._adopt(sketch, job.topology, facts)
        elif trial is not None and self._best is None:
            if all(distance < other for other, _ in self._misses.values()):
                self.state.facts = facts
            self._misses.setdefault(job.key, (distance, sketch))
        return verdict

    def _adopt(self, sketch: Sketch, topology: Topology, facts: dict[str, float]) -> None:
        """The file is written at once, so that an interrupted search leaves its best."""
        self._best, self.state.topology, self.state.facts = sketch, topology, facts
        self.state.exhausted = False
        goal = self._goal.text if isinstance(self._goal, Property) else "a property"
        remarks = [
            f"{'Meets' if self._wanted else 'A counterexample to'}: {goal}",
            f"This command gave {summary(facts)}:",
        ]
        self.state.pct = self._bench.as_file(topology, FOUND, self._bench.seed, remarks)
        if self.state.folder is not None:
            files.write(self.state.folder / FOUND, self.state.pct.encode())


def summary(facts: dict[str, float]) -> str:
    measured = [f"{name} {value:.4g}" for name, value in facts.items() if "." in name]
    divergence = ["a divergence"] * bool(facts.get("diverged"))
    return ", ".join([f"{facts['parameters']:,} parameters", *measured, *divergence])
