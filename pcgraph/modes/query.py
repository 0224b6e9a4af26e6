"""One mode of one network, with its settings resolved."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pcgraph import defaults
from pcgraph.data import as_dataset
from pcgraph.errors import UsageError
from pcgraph.model.circuit import Circuit
from pcgraph.modes.chunks import Chunk, Units, chunks, has_fields
from pcgraph.modes.cues import adding_noise, repeating
from pcgraph.modes.known import Known, Part
from pcgraph.solvers.inference import infer
from pcgraph.solvers.result import Result
from pcgraph.topology import Topology, options

_TASK_KEYS = ("clamp", "read", "keep", "part", "noise", "rounds", "samples")
_TAKEN = {
    **dict.fromkeys(("classify", "predict", "recall", "complete"), ("clamp", "keep", "part")),
    "generate": ("samples",),
    "denoise": ("noise", "rounds"),
}
_MOST_ITEMS = 1000
_MOST_VALUES = 8_000_000


@dataclass(frozen=True)
class Settings:
    task: Mapping[str, Any]
    solving: Mapping[str, Any]
    """The keywords of `infer`."""
    with_gaps: Mapping[str, Any]
    """What replaces some of them for an item whose input is partly unknown."""
    batch: int
    """The number of items in a chunk."""
    watch: Callable[[Result], object] | None = None
    """Is shown each relaxation."""

    @classmethod
    def of(
        cls,
        topology: Topology,
        mode: str,
        batch: int | None = None,
        watch: Callable[[Result], object] | None = None,
        **keywords: Any,
    ) -> "Settings":
        settings = defaults.mode_settings(topology, mode, **keywords)
        for key in (keywords.keys() & _TASK_KEYS).difference(_TAKEN.get(mode, _TASK_KEYS)):
            raise UsageError(f"'{key}' has no effect in the mode {mode}")
        if mode == "generate" and settings.get("samples", 1) > 1:
            if settings.setdefault("solver", "langevin") != "langevin":
                raise UsageError(f"all samples would be alike under solver={settings['solver']}")
            if settings.get("steps") == 0:  # a sweep has no noise
                del settings["steps"]
        with_gaps = {}
        if mode in ("classify", "predict"):
            gapped = defaults.mode_settings(topology, mode, gaps=True, **keywords)
            with_gaps = {key: value for key, value in gapped.items() if value != settings.get(key)}
        if batch is None:
            neurons = sum(group.size for group in topology.groups.values())
            batch = min(_MOST_ITEMS, max(1, _MOST_VALUES // neurons))
        return cls(
            {key: settings.get(key) for key in _TASK_KEYS},
            {key: value for key, value in settings.items() if key not in _TASK_KEYS},
            with_gaps,
            options.count(batch, "batch"),
            watch,
        )


class Query:
    """Items go in as the user wrote them; chunks and answers are in the neurons' own units."""

    def __init__(self, circuit: Circuit, units: Units, settings: Settings) -> None:
        self.circuit, self.units, self.topology = circuit, units, circuit.topology
        self.input, self.label = units.input or "", units.label or ""
        self.task, self._solving, self._batch = settings.task, settings.solving, settings.batch
        self._with_gaps, self._watch = settings.with_gaps, settings.watch

    def inputs(self, items: Any) -> dict[str, Any]:
        """An array is the input's. Named fields feed `clamp`, or all groups but the label."""
        if not has_fields(items):
            return {self.input: items}
        groups = self.task["clamp"] or [n for n, g in self.topology.groups.items() if g.sensory]
        dataset = as_dataset(items)
        return {group: dataset for group in (self.input, *groups) if group != self.label}

    def chunks(self, items: Mapping[str, Any], known: Any = None) -> Iterator[Chunk]:
        """The items of each group. `known` is a mask of the inputs."""
        if known is not None:
            group = self.topology.group(self.input)
            known = Known(known, group, self.units.image_shape(self.input))
        return chunks(self.units, items, self._batch, known)

    def cues(self, items: Mapping[str, Any], known: Any = None) -> Iterator[Chunk]:
        """As `chunks`, but without `known` the settings `keep` and `part` say what is shown."""
        keep = self.task["keep"]
        if known is not None or keep in (None, 1) or self.input not in items:
            return self.chunks(items, known)
        group, layout = self.topology.group(self.input), self.units.image_shape(self.input)
        part = Part(group, layout, keep, self.task["part"] or "top", self.circuit.seed)
        return chunks(self.units, items, self._batch, part)

    def noisy(self, feed: Iterator[Chunk]) -> Iterator[Chunk]:
        """Add `noise` to the inputs, as a share of their range."""
        low, high = self.topology.group(self.input).range
        deviation = self.task["noise"] * (high - low)
        return adding_noise(feed, self.input, deviation, self.circuit.seed)

    def read(self, chunk: Chunk, groups: Sequence[str]) -> dict[str, np.ndarray]:
        """Clamp the chunk, relax, and read the prediction of each of `groups`."""
        known, position = chunk.known or None, chunk.rows.start

        def relaxed(**keywords: Any) -> dict[str, np.ndarray]:
            result = self._infer(
                chunk.values, known=known, read=groups, position=position, **keywords
            )
            return {group: _prediction(result, group) for group in groups}

        if not self._with_gaps or self.input not in chunk.known:
            return relaxed()
        # Item by item, so that an answer does not depend on the gaps of others in its chunk.
        whole = chunk.known[self.input].reshape(len(chunk.values[self.input]), -1).all(axis=1)
        answers = relaxed(**self._with_gaps)
        for group, answer in relaxed().items() if whole.any() else ():
            answers[group][whole] = answer[whole]
        return answers

    def answers(self, feed: Iterable[Chunk], group: str) -> np.ndarray:
        return np.concatenate([self.read(chunk, [group])[group] for chunk in feed])

    def generated(self, labels: Any) -> np.ndarray:
        """The input that each label predicts, `samples` times over."""
        feed = repeating(self.chunks({self.label: labels}), self.task["samples"] or 1, self._batch)
        return self.answers(feed, self.input)

    def filled(self, chunk: Chunk) -> np.ndarray:
        """The inputs, with the network's prediction where they are unknown."""
        values = chunk.values[self.input]
        if self.input not in chunk.known:
            return values
        guess = self.read(chunk, [self.input])[self.input]
        return np.where(chunk.known[self.input], values, guess.reshape(values.shape))

    def cleaned(self, chunk: Chunk) -> np.ndarray:
        """Clamp nothing: start each round from the inputs that the round before predicted."""
        values = np.nan_to_num(chunk.with_gaps(self.input))
        for number in range(self.task["rounds"]):
            position = chunk.rows.start + (number << 40)  # each round has noise of its own
            result = self._infer(
                {}, read=[self.input], start={self.input: values}, position=position
            )
            values = _prediction(result, self.input)
        return values

    def _infer(self, given: Mapping[str, Any], **keywords: Any) -> Result:
        result = infer(self.circuit, given, **{**self._solving, **keywords})
        if self._watch is not None:
            self._watch(result)
        return result


def _prediction(result: Result, group: str) -> np.ndarray:
    values = result.prediction(group)
    return (values if values.dtype == torch.float64 else values.float()).numpy(force=True)
