"""A stage that Inductor compiles, or that a GPU replays as one CUDA graph, or both."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pcgraph.plan.nodes import stored_leaf
from pcgraph.plan.runners.pytorch.round_trips import RoundTrips
from pcgraph.plan.runners.pytorch.source import Source

Tensors = Sequence[Tensor]


class Replay:
    """Stands in for `source.function`. If compiling or capturing fails, it tells `on_failure`.

    The first step runs plainly, and shows whether the stage needs the host, which a graph cannot
    reach. The second is compiled. Both warm the libraries up, so that the third can be captured.
    """

    def __init__(self, source: Source, on_failure: Callable[[Exception], None]) -> None:
        self._source, self._on_failure = source, on_failure
        self._function, self._captures = source.function, source.target.like.is_cuda
        if source.target.compiles:
            self._function = torch.compile(source.function, dynamic=False)
        reads = {node: place for place, node in enumerate(source.reads)}
        # Which output is which argument of the next step.
        self._carried = {n: reads[node] for n, node in enumerate(source.kept) if node in reads}
        self._copied = [place for node, place in reads.items() if not stored_leaf(node)]
        self._steps = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, times: int, *reads: Tensor) -> Tensors:
        arguments = list(reads)
        for done in range(times):
            if self._captures and self._steps == 2:
                self._capture(arguments)
            if self._graph is not None:
                return self._replay(self._graph, times - done, arguments)
            outputs = self._step(arguments)
            for output, place in self._carried.items():
                arguments[place] = outputs[output]
        return outputs

    def _step(self, arguments: Tensors) -> Tensors:
        self._steps += 1
        if self._steps == 1:
            with RoundTrips() as trips:
                outputs = self._source.function(1, *arguments)
            self._captures &= not trips.found
            return outputs
        if self._function is not self._source.function:
            try:
                return self._function(1, *arguments)
            except Exception as problem:  # nothing is lost: a stage writes only in its last lines
                self._function = self._source.function
                self._on_failure(problem)
        return self._source.function(1, *arguments)

    def _capture(self, arguments: Tensors) -> None:
        """A graph knows tensors by their addresses, so it gets its own. Capturing runs nothing."""
        self._captures = False
        self._arguments = [x.clone() if n in self._copied else x for n, x in enumerate(arguments)]
        try:
            with torch.cuda.device(self._source.target.like.device):
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
                    self._outputs = self._function(1, *self._arguments)
                    for output, place in self._carried.items():
                        self._arguments[place].copy_(self._outputs[output])
            self._graph = graph
        except Exception as problem:
            self._on_failure(problem)

    def _replay(self, graph: torch.cuda.CUDAGraph, times: int, arguments: Tensors) -> Tensors:
        for place in self._copied:
            self._arguments[place].copy_(arguments[place])
        for _ in range(times):
            graph.replay()
        kept = len(self._source.kept)  # the reports go to the caller, and must outlast the next run
        return [*self._outputs[:kept], *(report.clone() for report in self._outputs[kept:])]
