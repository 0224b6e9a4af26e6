"""Turns each stage of a program into a tape, and plays it."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pcgraph.plan.native.assembler import BYTES, Processor
from pcgraph.plan.native.calls import Calls
from pcgraph.plan.native.elementwise import OPERATIONS
from pcgraph.plan.native.fusion import Pass, fuse, in_phases
from pcgraph.plan.native.memory import Buffer, Memory, aligned
from pcgraph.plan.native.tape import Tape, openmp
from pcgraph.plan.nodes import LEAVES, REDUCTIONS, Node, nodes_in
from pcgraph.plan.program import Stage

_GATHERED_BYTES = 640 << 10


def can_run(stages: list[Stage], processor: Processor) -> bool:
    ops = {node.op for stage in stages for node in stage.nodes}
    known = all(op in OPERATIONS or op in LEAVES or hasattr(Calls, op) for op in ops)
    return known and processor.lanes > 0 and openmp() is not None


def _panel_width(batch: int, threads: int, processor: Processor, gathered: int) -> int:
    """The widest panels that give each thread one, but no narrower than products can use well."""
    width = processor.widest_panel
    while width > processor.lanes and batch <= width // 2:
        width //= 2
    # Sparse products pick among `gathered` rows at random, so all should be in the cache.
    cached = _GATHERED_BYTES < gathered * width * BYTES <= 4 * _GATHERED_BYTES
    if width > 2 * processor.lanes and (cached or batch <= width * threads // 2):
        width //= 2
    return width


@dataclass
class _Recording:
    tape: Tape = field(default_factory=Tape)
    inputs: dict[Hashable, int] = field(default_factory=dict)  # where their addresses go
    columns: dict[Hashable, slice] = field(default_factory=dict)  # of each report in the output
    outputs: list[tuple[int, int]] = field(default_factory=list)  # position, offset in the output
    stride: int = 0


class _Reports(Mapping[Hashable, Tensor]):
    """Columns of one tensor, cut out only when they are asked for."""

    def __init__(self, output: Tensor, batch: int, columns: dict[Hashable, slice]) -> None:
        self._output, self._batch, self._columns = output, batch, columns

    def __getitem__(self, key: Hashable) -> Tensor:
        return self._output[: self._batch, self._columns[key]]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class NativeRunner:
    def __init__(self, stages: list[Stage], batch: int, processor: Processor) -> None:
        self._stages, self._batch, self._processor = stages, batch, processor
        self._threads = torch.get_num_threads()
        gathered = [n.detail.shape[1] for s in stages for n in s.nodes if n.op == "sparse_product"]
        width = _panel_width(batch, self._threads, processor, max(gathered, default=0))
        self._memory = Memory(batch, width)
        needs = [stage.needs for stage in stages]
        self._recordings = [
            self._record(stage, needs[index], set().union(*needs[index + 1 :]))
            for index, stage in enumerate(stages)
        ]

    def run(self, index: int, times: int, inputs: Mapping[Any, Tensor]) -> _Reports:
        recording = self._recordings[index]
        arguments = recording.tape.arguments
        for key, position in recording.inputs.items():
            arguments[position] = inputs[key].data_ptr()
        rows = self._memory.panels * self._memory.width
        output = aligned(rows * recording.stride).view(rows, recording.stride)
        address = output.data_ptr()
        for position, offset in recording.outputs:
            arguments[position] = address + offset
        recording.tape.play(times, self._threads)
        return _Reports(output, self._batch, recording.columns)

    def _record(self, stage: Stage, needs: set[Node], needed_later: set[Node]) -> _Recording:
        memory, recording = self._memory, _Recording()
        calls = Calls(recording.tape, memory, self._processor, self._threads)
        passes = in_phases(fuse(stage.nodes, needed_later.union(stage.results)))
        last_reader = {node: each for each in passes for node in nodes_in(each.inputs)}

        # A variable is the exception among what later stages need: it is about to be replaced.
        replaced = set(stage.assignments)
        kept = (needed_later | needs if stage.repeats else needed_later) - replaced
        kept.update(stage.results)
        for leaf in needs | (needed_later - replaced):
            if leaf.op == "stored" or (leaf.op == "variable" and leaf in needs):
                memory.occupy(leaf, memory.destination(leaf))

        for each in passes:
            dying = [n for n in nodes_in(each.inputs) if last_reader[n] is each and n not in kept]
            self._compute(each, dying, needed_later, calls, recording)
        self._report(stage, calls, recording)
        for leaf, node in stage.assignments.items():
            if memory[node] is not memory.destination(leaf):
                copy = Node("copy", (node,), node.size, node.batched)
                calls.elementwise(Pass([copy], [copy]), [memory.destination(leaf)])
        for node in stage.results:
            if node not in needed_later and node not in needs:
                memory.release(node)
        recording.tape.close()
        return recording

    def _compute(
        self, each: Pass, dying: list[Node], lasting: set[Node], calls: Calls, recording: _Recording
    ) -> None:
        memory, node = self._memory, each.outputs[0]
        # A formula may write over an input of its own shape; nothing else may.
        in_place = each.elementwise and all(out.op not in REDUCTIONS for out in each.outputs)
        early = [n for n in dying if in_place and (n.batched, n.size) == each.extent]
        for dead in early:
            memory.release(dead)
        for output in each.outputs:
            memory.place(output, calls.size(output), lasting=output in lasting)
        if each.elementwise:
            calls.elementwise(each, [memory[output] for output in each.outputs])
        elif node.op == "given":
            recording.inputs[node.detail] = calls.load(memory[node], Buffer(0), node.size)
        elif node.op == "share":
            shares = torch.zeros(memory.panels, memory.width, dtype=torch.float32)
            shares.view(-1)[: self._batch] = 1 / self._batch
            memory.fix(node, shares)
        else:
            getattr(calls, node.op)(node, memory[node], *(memory[arg] for arg in node.args))
        for dead in dying:
            memory.release(dead)

    def _report(self, stage: Stage, calls: Calls, recording: _Recording) -> None:
        columns: dict[Node, slice] = {}
        for key, node in stage.reports.items():
            if node not in columns:
                columns[node] = slice(recording.stride, recording.stride + node.size)
                recording.stride += -(-node.size // 16) * 16  # whole cache lines
            recording.columns[key] = columns[node]
        for node, part in columns.items():
            position = calls.unload(Buffer(0), self._memory[node], node.size, recording.stride)
            recording.outputs.append((position, part.start * BYTES))
