"""Turns each stage of a program into a tape, and plays it."""

from collections.abc import Hashable, Mapping
from ctypes import c_float
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pcgraph.plan import ops
from pcgraph.plan.fusion import Pass, fuse, in_phases
from pcgraph.plan.nodes import Node, nodes_in
from pcgraph.plan.program import Stage
from pcgraph.plan.runners.native import convolution, elementwise, one_sample, sequences, succession
from pcgraph.plan.runners.native.assembler import BYTES
from pcgraph.plan.runners.native.buffers import Buffers, aligned
from pcgraph.plan.runners.native.calls import FORMS, Calls
from pcgraph.plan.runners.native.tape import Playlist, Tape
from pcgraph.plan.runners.processor import Processor
from pcgraph.plan.runners.reports import Reports
from pcgraph.plan.runners.succession import Succession

_CACHED_PANEL_BYTES = 640 << 10
_FORMS = FORMS | convolution.FORMS | sequences.FORMS


def _panel_width(stages: list[Stage], batch: int, threads: int, processor: Processor) -> int:
    """The widest panels that give each thread one, but no narrower than products can use well."""
    if batch == 1 and all(n.op is not ops.BFLOAT16 for stage in stages for n in stage.nodes):
        return 1
    width = processor.widest_panel
    while width > processor.lanes and batch <= width // 2:
        width //= 2
    # A sparse product reads its source's rows at random, so narrow the panel if it then fits.
    sparse = (n for stage in stages for n in stage.nodes if n.op is ops.SPARSE_PRODUCT)
    source = max((node.detail.shape[1] for node in sparse), default=0) * width * BYTES
    nearly_fits = _CACHED_PANEL_BYTES < source <= 4 * _CACHED_PANEL_BYTES
    if width > 2 * processor.lanes and (nearly_fits or batch <= width * threads // 2):
        width //= 2
    return width


@dataclass
class _Recording:
    tape: Tape = field(default_factory=Tape)
    inputs: list[tuple[int, Hashable]] = field(default_factory=list)  # position on the tape, key
    columns: dict[Hashable, tuple[int, int]] = field(default_factory=dict)  # first, and how many
    outputs: list[tuple[int, int]] = field(default_factory=list)  # position, offset in the output
    stride: int = 0


class _Columns(Reports):
    """Columns of one tensor, cut out only when they are asked for."""

    def __init__(self, output: Tensor, batch: int, recording: _Recording) -> None:
        self._output, self._batch = output, batch
        self._entries, self._stride = recording.columns, recording.stride

    def __getitem__(self, key: Any) -> Tensor:
        first, size = self._entries[key]
        return self._output.as_strided((self._batch, size), (self._stride, 1), first)

    def holds(self, key: Any) -> bool:
        address = self._output.data_ptr() + self._entries[key][0] * BYTES
        return bool(c_float.from_address(address).value)


class NativeRunner:
    def __init__(self, stages: list[Stage], batch: int, processor: Processor) -> None:
        self._batch, self._processor = batch, processor
        self._threads = torch.get_num_threads()
        self._buffers = Buffers(batch, _panel_width(stages, batch, self._threads, processor))
        alone = self._buffers.width == 1
        self._calls = one_sample.OneSample if alone else Calls
        self._forms = _FORMS | one_sample.FORMS if alone else _FORMS
        nodes = [node for stage in stages for node in stage.nodes]
        # PyTorch does the operations on images that panels do not suit. What only such operations
        # read stays in its tensors.
        self._in_torch = convolution.left_to_torch(nodes, self._buffers, self._threads)
        self._in_torch |= sequences.left_to_torch(nodes, self._buffers)
        self._in_panels = {arg for n in nodes if n not in self._in_torch for arg in n.args}
        self._in_panels.update(*(stage.results for stage in stages))
        needs = [stage.needs for stage in stages]
        self._recordings = [
            self._record(stage, needs[index], set().union(*needs[index + 1 :]))
            for index, stage in enumerate(stages)
        ]
        tapes = [recording.tape for recording in self._recordings]
        self.runs_through = not any(tape.python_calls for tape in tapes)
        self._all = Playlist([tape.table for tape in tapes])
        self._repeated = [index for index, stage in enumerate(stages) if stage.repeats]

    @staticmethod
    def can_run(used: set[ops.Op]) -> bool:
        return all(op.kind is ops.Kind.LEAF for op in used.difference(_FORMS, elementwise.FORMS))

    def run(self, index: int, times: int, inputs: Mapping[Any, Tensor]) -> Reports:
        recording = self._recordings[index]
        reports = self._connect([recording], inputs)
        recording.tape.play(times, self._threads)
        return reports

    def run_through(self, steps: int, inputs: Mapping[Any, Tensor]) -> Reports:
        """All stages in one call, if it `runs_through` them without Python."""
        reports = self._connect(self._recordings, inputs)
        for index in self._repeated:
            self._all.times[index] = steps
        self._all.play(self._threads)
        return reports

    def run_many(self, steps: int, runs: Succession) -> int:
        tapes, inputs = [], []
        for index, each in enumerate(self._recordings):
            tapes.append((each.tape, steps if index in self._repeated else 1))
            inputs += [(each.tape, position, runs.inputs[key]) for position, key in each.inputs]
        reports = self._connect(self._recordings, runs.inputs)
        return succession.play(runs, tapes, inputs, reports, self._processor.lanes, self._threads)

    def _connect(self, recordings: list[_Recording], inputs: Mapping[Any, Tensor]) -> Reports:
        """Point the tapes at `inputs`, and the last at new memory for its reports."""
        for recording in recordings:
            words = recording.tape.words
            for position, key in recording.inputs:
                words[position] = inputs[key].data_ptr()
        output = aligned(self._buffers.panels * self._buffers.width * recording.stride)
        address = output.data_ptr()
        for position, offset in recording.outputs:
            words[position] = address + offset
        return _Columns(output, self._batch, recording)

    def _record(self, stage: Stage, needs: set[Node], needed_later: set[Node]) -> _Recording:
        buffers, recording = self._buffers, _Recording()
        calls = self._calls(recording.tape, buffers, self._processor, self._threads)
        passes = in_phases(fuse(stage.nodes, needed_later.union(stage.results)))
        last_reader = {node: each for each in passes for node in nodes_in(each.inputs)}

        # What later stages need must be kept, except the old values that this stage replaces.
        replaced = set(stage.assignments)
        kept = (needed_later | needs if stage.repeats else needed_later) - replaced
        kept.update(stage.results)
        for leaf in needs | (needed_later - replaced):
            if leaf.op is ops.STORED or (leaf.op is ops.VARIABLE and leaf in needs):
                buffers.occupy(leaf, buffers.destination(leaf))

        for each in passes:
            dying = [n for n in nodes_in(each.inputs) if last_reader[n] is each and n not in kept]
            self._compute(each, dying, needed_later, calls, recording)
        self._report(stage, calls, recording)
        for leaf, node in stage.assignments.items():
            if buffers[node] is not buffers.destination(leaf):
                copy = Node(ops.COPY, (node,), node.extent)
                calls.elementwise(Pass([copy], [copy]), [buffers.destination(leaf)])
        for node in stage.results:
            if node not in needed_later and node not in needs:
                buffers.release(node)
        recording.tape.close()
        return recording

    def _compute(
        self, each: Pass, dying: list[Node], later: set[Node], calls: Calls, recording: _Recording
    ) -> None:
        buffers, node = self._buffers, each.outputs[0]
        # A formula may write over an input of its own shape; nothing else may.
        in_place = all(out.op.kind is ops.Kind.ELEMENTWISE for out in each.outputs)
        early = [n for n in dying if in_place and n.extent == each.extent]
        for dead in early:
            buffers.release(dead)
        for output in each.outputs:
            size = convolution.filters_size if output.op is ops.FILTERS else calls.size
            buffers.place(output, size(output), needed_later=output in later)
        if each.elementwise:
            calls.elementwise(each, [buffers[output] for output in each.outputs])
        elif node.op is ops.GIVEN:
            recording.inputs.append((calls.load(buffers[node], node.size), node.detail[0]))
        elif node.op is not ops.SAMPLE_WEIGHT:  # which `place` has filled in
            form = self._forms[node.op]
            if node in self._in_torch:
                form = Calls.call if node in self._in_panels else Calls.call_and_keep
            form(calls, node, buffers[node], *(buffers[arg] for arg in node.args))
        for dead in dying:
            buffers.release(dead)

    def _report(self, stage: Stage, calls: Calls, recording: _Recording) -> None:
        columns: dict[Node, tuple[int, int]] = {}
        for key, node in stage.reports.items():
            if node not in columns:
                columns[node] = recording.stride, node.size
                recording.stride += -(-node.size // 16) * 16  # whole cache lines
            recording.columns[key] = columns[node]
        for node, (first, _) in columns.items():
            position = calls.unload(None, self._buffers[node], node.size, recording.stride)
            recording.outputs.append((position, first * BYTES))
