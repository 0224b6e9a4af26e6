"""One mode of one network with its settings: encoding items, relaxing, and decoding answers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcgraph.data import Dataset, Encoding, as_dataset
from pcgraph.modes.chunks import Chunk, Units, chunks, has_fields
from pcgraph.modes.known import Known, Part
from pcgraph.topology import Topology, options

TASK_KEYS = (
    "clamp",
    "read",
    "keep",
    "part",
    "noise",
    "rounds",
    "samples",
    "try_classes",
    "horizon",
)
"""The settings that make the cue and the answer. All others go to the solver."""
_MOST_ITEMS = 1000
_MOST_VALUES = 8_000_000


@dataclass(frozen=True)
class QuerySettings:
    task: Mapping[str, Any]
    solver: Mapping[str, Any]
    """The keywords of `infer`."""
    solver_if_missing: Mapping[str, Any]
    """What replaces some of them for an item whose input is partly unknown."""
    batch: int
    """The number of items in a chunk."""
    watch: Callable[[Any], object] | None
    """Is called with the Result of each relaxation."""

    @classmethod
    def of(
        cls,
        topology: Topology,
        settings: Mapping[str, Any],
        if_missing: Mapping[str, Any],
        batch: int | None,
        watch: Callable[[Any], object] | None,
    ) -> QuerySettings:
        if batch is None:
            neurons = sum(group.size for group in topology.groups.values())
            batch = min(_MOST_ITEMS, max(1, _MOST_VALUES // neurons))
        return cls(
            {key: settings.get(key) for key in TASK_KEYS},
            {key: value for key, value in settings.items() if key not in TASK_KEYS},
            {key: value for key, value in if_missing.items() if value != settings.get(key)},
            options.count(batch, "batch"),
            watch,
        )


class Query:
    """Items go in as the user wrote them; chunks and answers are in the neurons' own units.

    `infer` is the network's method of that name, and `seed` draws the masks and noise of cues.
    `past` makes the empty past with which a sequence begins, and `sharpness` is the network's.
    """

    def __init__(
        self,
        topology: Topology,
        units: Units,
        settings: QuerySettings,
        infer: Callable[..., Any],
        seed: int,
        past: Callable[[], Any],
        sharpness: float,
    ) -> None:
        self.topology, self.units, self._settings = topology, units, settings
        self.input, self.label = units.input or "", units.label or ""
        self.task, self.batch = settings.task, settings.batch
        self._infer, self.seed, self.past = infer, seed, past
        self.sharpness = sharpness

    def inputs(self, items: Any) -> dict[str, Any]:
        """An array is the input's. Named fields feed `clamp`, or all groups but the label."""
        if not has_fields(items):
            return {self.input: items}
        groups = self.task["clamp"] or [n for n, g in self.topology.groups.items() if g.sensory]
        dataset = as_dataset(items)
        return {group: dataset for group in (self.input, *groups) if group != self.label}

    def chunks(self, items: Mapping[str, Any], known: Any = None) -> Iterator[Chunk]:
        """The items of each group. `known` is a mask of the inputs."""
        mask = None if known is None else Known(known, *self._input_layout())
        return chunks(self.units, items, self.batch, mask)

    def cues(self, items: Mapping[str, Any], known: Any = None) -> Iterator[Chunk]:
        """As `chunks`, but without `known` the settings `keep` and `part` say what is shown."""
        keep = self.task["keep"]
        if known is not None or keep in (None, 1) or self.input not in items:
            return self.chunks(items, known)
        part = Part(*self._input_layout(), keep, self.task["part"] or "top", self.seed)
        return chunks(self.units, items, self.batch, part)

    def noisy(self, cues: Iterable[Chunk]) -> Iterator[Chunk]:
        """Add Gaussian noise to the inputs. Its deviation is `noise` times their range."""
        low, high = self.topology.group(self.input).range
        deviation, random = (
            self.task["noise"] * (high - low),
            np.random.default_rng([self.seed, 2]),
        )
        for cue in cues:
            values = cue.values[self.input]
            noise = deviation * random.standard_normal(values.shape, np.float32)
            cue.values[self.input] = values + noise
            yield cue

    def truth(self, group: str, dataset: Dataset) -> np.ndarray:
        """The data's own values for `group`, with NaN where they are missing."""
        return np.concatenate([each.with_missing(group) for each in self.chunks({group: dataset})])

    def relax(self, given: Mapping[str, Any], **keywords: Any) -> Any:
        """The result has an energy only if it is watched, or if `diagnostics` asks for one."""
        keywords.setdefault("diagnostics", self._settings.watch is not None)
        result = self._infer(given, **{**self._settings.solver, **keywords})
        if self._settings.watch is not None:
            self._settings.watch(result)
        return result

    def read(self, cue: Chunk, groups: Sequence[str]) -> dict[str, np.ndarray]:
        """Clamp the cue and relax; read a sensory group's prediction, or a latent one's values."""
        known, position, read = cue.known or None, cue.rows.start, tuple(groups)

        def relaxed(**keywords: Any) -> dict[str, np.ndarray]:
            result = self.relax(cue.values, known=known, read=read, position=position, **keywords)
            return {
                group: prediction(result, group)
                if self.topology.group(group).sensory
                else result.values[group].numpy(force=True)
                for group in groups
            }

        if not self._settings.solver_if_missing or self.input not in cue.known:
            return relaxed()
        # Whole items keep their own settings, so that no answer depends on the rest of its chunk.
        whole = cue.known[self.input].reshape(len(cue.values[self.input]), -1).all(axis=1)
        answers = relaxed(**self._settings.solver_if_missing)
        for group, answer in relaxed().items() if whole.any() else ():
            answers[group][whole] = answer[whole]
        return answers

    def answers(self, cues: Iterable[Chunk], group: str) -> np.ndarray:
        return np.concatenate([self.read(cue, [group])[group] for cue in cues])

    def decode(self, group: str, values: np.ndarray) -> np.ndarray:
        """In the data's units or columns. Latent groups have none, and classes stay scores."""
        encoding = self._encoding_of(group)
        if encoding is None:
            return values.reshape(len(values), *self.topology.group(group).known_shape)
        return (encoding.decode_columns if self.is_mixed(group) else encoding.decode)(group, values)

    def column_sizes(self, group: str) -> Sequence[int]:
        """How many neurons each column takes; empty if the group holds no table."""
        encoding = self._encoding_of(group)
        return (encoding and encoding.column_sizes(group)) or ()

    def column_names(self, group: str) -> Sequence[str]:
        encoding = self._encoding_of(group)
        return encoding.codecs[group].fields if encoding and self.column_sizes(group) else ()

    def is_mixed(self, group: str) -> bool:
        """Whether the group holds a table with words, booleans or dates."""
        encoding, sizes = self._encoding_of(group), self.column_sizes(group)
        if encoding is None or not sizes:
            return False
        return bool(encoding.decode_columns(group, np.zeros((1, sum(sizes)))).dtype == object)

    def _encoding_of(self, group: str) -> Encoding | None:
        """The encoding, if it has units for `group`."""
        if not isinstance(self.units, Encoding) or group not in self.units.codecs:
            return None
        return None if group == self.label and self.units.classes else self.units

    def _input_layout(self) -> tuple[Any, Any, Sequence[int]]:
        group = self.input
        return self.topology.group(group), self.units.image_shape(group), self.column_sizes(group)


def prediction(result: Any, group: str) -> np.ndarray:
    return result.prediction(group).numpy(force=True)
