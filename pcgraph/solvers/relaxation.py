"""What queries and training share: running the stages, reporting, and naming a failure."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pcgraph.model.clamps import Inputs
from pcgraph.model.energy import E, eps, readout
from pcgraph.model.state import State
from pcgraph.plan.nodes import Node, Value, broadcast, if_less, sum_neurons
from pcgraph.plan.program import Loop, assemble
from pcgraph.plan.runners import Runner
from pcgraph.plan.runners.reports import Reports
from pcgraph.plan.runners.succession import Succession
from pcgraph.solvers.recording import Recording, quantities
from pcgraph.solvers.retirement import Retirement, can_retire
from pcgraph.solvers.starts import Start

# An energy beyond this counts as not finite: the next square would overflow float32.
_LARGEST = 1e30
_STEPS_BETWEEN_CHECKS = 5
# Control comes back to Python this often, so that Ctrl-C is heard.
_LONGEST_RUN = 100


def squares(state: State, groups: Iterable[str]) -> Value:
    """Each sample's sum of squared values in `groups`."""
    sizes, values = state.graph.sizes, state.x
    return sum((sum_neurons(values[name] * values[name], sizes[name]) for name in groups), 0.0)


def is_finite(state: State, groups: Iterable[str], energy: Value | None = None) -> Value:
    """1 if the whole batch's energy and its values in `groups` are finite, else 0."""
    total = (E(state) if energy is None else energy) + squares(state, groups)
    return if_less(state.graph.batch_mean(total), _LARGEST, 1.0, 0.0)


def result_reports(
    start: Start, end: State, values: Iterable[str], read: Iterable[str], errors: Iterable[str]
) -> dict[Any, Value]:
    """The reports that a `Result` is made of: these groups' values, predictions and errors."""
    graph = end.graph
    reports: dict[Any, Value] = {"energy": E(end)}
    for name in values:
        if name not in start.clamps.whole:
            reports["value", name] = broadcast(end.x[name], graph.sizes[name])
    for name in read:
        if graph.terms_of[name]:
            reports["prediction", name] = broadcast(readout(end, name), graph.sizes[name])
    # The energy has computed these already. One that is known to be 0 stays a single number.
    return reports | {("error", t.label): eps(end, t) for n in errors for t in graph.terms_of[n]}


class Relaxed(NamedTuple):
    reports: Reports
    left: int  # the number of steps that were left out
    trace: dict[str, Tensor]
    recording: dict[str, Tensor]


class Relaxation:
    """The stages of a relaxation, ready to run.

    `end` is a function of the loop's carry, so it gives each step's energies for `trace`, and its
    values and errors for the names in `record`.
    `updates` are new values of stored tensors. `stop` ends the loop once it is 1 for all samples.
    A `path` of states is traced in place of the loop's steps.
    """

    def __init__(
        self,
        end: State,
        batch: int,
        reports: Mapping[Any, Value],
        loop: Loop | None,
        *,
        updates: Mapping[Node, Value] | None = None,
        stop: Value | None = None,
        trace: bool = False,
        record: Sequence[str] = (),
        path: Sequence[State] = (),
    ) -> None:
        terms = end.graph.terms if trace else []
        self._labels, self._path = [term.label for term in terms], range(len(path) or 1)
        watched: dict[Any, Value] = {}
        for number, state in enumerate(path or [end]):
            watched |= {(term.label, number): E(state, [term]) for term in terms}
            watched |= {("recorded", n, number): x for n, x in quantities(state, record).items()}
        self._traces_loop = bool(watched) and not path
        step_reports = {**watched} if self._traces_loop else {}
        step_reports |= {} if stop is None else {"stop": stop}
        self._remaining = loop.remaining if loop else 0
        self._stride = _LONGEST_RUN if stop is None else _STEPS_BETWEEN_CHECKS
        stages = assemble({**reports, **watched}, updates, loop, step_reports)
        like, self._retirement = end.graph.circuit.like, None
        self._recording = partial(Recording, end.graph.topology, record, batch=batch, like=like)
        if loop and loop.remaining and stop and not watched and can_retire(stages[1], batch, like):
            self._retirement = Retirement(stages, loop, stop, batch, like)
            stages = self._retirement.stages
        self._runner, self._finish = Runner(stages, batch, like), len(stages) - 1
        self._at_once = not watched and stop is None and self._remaining <= _LONGEST_RUN

    def run(
        self, inputs: Inputs, steps: int | None = None, each_step: Callable[[], None] | None = None
    ) -> Relaxed:
        """`steps` shortens the loop. `each_step` is called after each of the loop's steps."""
        history, left = [], self._remaining if steps is None else min(steps, self._remaining)
        if self._at_once and not each_step:
            return Relaxed(self._runner.run_through(left, inputs), 0, {}, {})
        recording = self._recording(left * self._traces_loop + len(self._path))

        def keep(number: int) -> None:
            history.append([reports[label, number].mean() for label in self._labels])
            recording.add(reports, number)

        reports = self._runner.run(0, 1, inputs)
        if self._retirement:
            left = self._retirement.run(self._runner, inputs, left)
        while left > 0 and not self._retirement:
            times = 1 if self._traces_loop or each_step else min(left, self._stride)
            reports, left = self._runner.run(1, times, inputs), left - times
            if self._traces_loop:
                keep(0)
            if each_step:
                each_step()
            if "stop" in reports and reports["stop"].all():
                break
        if self._remaining:
            reports = self._runner.run(self._finish, 1, inputs)
        for number in self._path:
            keep(number)
        trace = dict(zip(self._labels, map(torch.stack, zip(*history, strict=True)), strict=True))
        return Relaxed(reports, left, trace, recording.finished())

    def run_many(self, succession: Succession) -> int:
        """How many of the runs it could do in one call."""
        return self._runner.run_many(self._remaining, succession) if self._at_once else 0


def where_it_diverged(trace: Mapping[str, Tensor]) -> str:
    """The error that overflowed first in a traced run or, if none did, that ended highest."""
    if not trace:
        return "the values stopped being finite at step 0"
    energies = torch.stack(list(trace.values()), dim=1).nan_to_num(nan=torch.inf)
    steps = (energies.amax(1) >= _LARGEST / len(trace)).nonzero()
    step = int(steps[0]) if len(steps) else len(energies) - 1
    group, error = list(trace)[int(energies[step].argmax())].rsplit(":", 1)
    return f"the {error} error of group '{group}' stopped being finite at step {step}"
