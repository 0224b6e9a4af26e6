"""Writes a stage as one Python function, in which results take over memory that is done with."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from pcgraph.plan.nodes import Node, stored_leaf
from pcgraph.plan.program import Stage
from pcgraph.plan.runners.pytorch.calls import Call, Memory, Target, copy
from pcgraph.plan.runners.pytorch.lowering import Lowering
from pcgraph.plan.runners.pytorch.places import Places


class Source:
    """`function(times, *reads)` updates stored tensors, and gives the `kept`, then the reports.

    It writes to no other argument, and its outputs are new. `exports` are kept for later stages.
    For a compiler, it takes one step whatever `times` is, and writes only in its last lines.
    """

    def __init__(self, stage: Stage, exports: list[Node], target: Target) -> None:
        lowering = Lowering(stage, [*stage.results, *exports], target)

        def own(node: Node) -> Call:
            call = lowering.array(node)
            return lowering.copy_of(call, call.extent) if call.memory is Memory.SHARED else call

        assigned = {k: own(v) for k, v in stage.assignments.items() if v not in lowering.in_place}
        variables = {leaf: call for leaf, call in assigned.items() if not stored_leaf(leaf)}
        updates = {lowering.array(k): v for k, v in assigned.items() if k not in variables}
        kept = {node: own(node) for node in exports} | variables
        reports = {node: own(node) for node in dict.fromkeys(stage.reports.values())}
        outputs = [*kept.values(), *(reports[node] for node in stage.reports.values())]
        self.reads, self.kept, self.target = list(lowering.reads), list(kept), target

        calls = _needed(lowering.calls, [*outputs, *updates.values()])
        # What does not change from step to step is computed before the loop.
        before = [call for call in calls if stage.repeats and not call.varying]
        calls = [call for call in calls if call.varying or not stage.repeats]
        places = Places(calls, outputs, updates, lowering.reads, target)
        self._names = {call: f"read{n}" for n, call in enumerate(lowering.reads.values())}
        self._globals: dict[str, Any] = {}
        lines, body = [self._line(call, None) for call in before], []
        for call in calls:
            body.append(self._line(call, None if target.compiles else places.choose(call)))
            if done := places.release(call):
                body.append(f"del {self._list(done)}")
        body += [f"{self._name(k)}.copy_({self._name(v)})" for k, v in places.misplaced()]
        if carried := {lowering.reads[k]: v for k, v in variables.items() if k in lowering.reads}:
            body.append(f"{self._list(carried)} = {self._list(carried.values())}")
        if stage.repeats and not target.compiles:
            body = ["for _ in range(times):", *(f"    {line}" for line in body or ["pass"])]
        header = f"def stage(times, {self._list(lowering.reads.values())[1:-1]}):"
        self.text = "\n    ".join([header, *lines, *body, f"return {self._list(outputs)}"])
        exec(compile(self.text, "<pcgraph stage>", "exec"), self._globals)
        self.function: Callable[..., list[Any]] = self._globals.pop("stage")

    def _line(self, call: Call, out: Call | None) -> str:
        keywords = {**call.keywords, "out": out} if out else call.keywords
        value = self._expression(call.function, *call.args, **keywords)
        if call.unless:
            flag, otherwise = call.unless
            copied = self._expression(copy, otherwise, self.target.shape(call.extent), out)
            skipped = self._name(otherwise) if out is otherwise else copied
            value += f" if {self._name(flag)} else {skipped}"
        self._names[call] = f"v{len(self._names)}"
        return f"{self._names[call]} = {value}"

    def _expression(self, function: Any, *args: Any, **keywords: Any) -> str:
        named = (f"{key}={self._name(value)}" for key, value in keywords.items())
        return f"{self._name(function)}({', '.join([*map(self._name, args), *named])})"

    def _name(self, thing: Any) -> str:
        if isinstance(thing, Call):
            return self._names.get(thing) or self._name(thing.args[0])  # a constant has no line
        if thing is None or (type(thing) in (int, float) and math.isfinite(thing)):
            return repr(thing)
        name = f"{getattr(thing, '__name__', 'fixed').strip('<>')}_{id(thing):x}"
        self._globals[name] = thing
        return name

    def _list(self, calls: Iterable[Call]) -> str:
        return f"[{', '.join(map(self._name, calls))}]"


def _needed(calls: list[Call], results: list[Call]) -> list[Call]:
    needed = set(results)
    for call in reversed(calls):
        if call in needed:
            needed.update(call.operands)
    return [call for call in calls if call in needed]
