"""A query that every side answers from the same weights, and the one measure of an answer."""

import pickle
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.sides.harness import Figures, score, timed

States = Mapping[str, Any]


def fewest(enough: Callable[[int], bool], most: int) -> int:
    """The fewest steps that are enough, by bisection, or `most` if none below it is."""
    return 1 + bisect_left(range(1, most), True, key=enough)


@dataclass
class Problem:
    """Predictions are `W f(x) + b`, precisions are 1, and free neurons start at zero."""

    sizes: dict[str, int]
    squashed: set[str]  # the groups whose f is tanh; the others' is the identity
    weights: dict[tuple[str, str], np.ndarray]  # by (source, target), as [target, source]
    biases: dict[str, np.ndarray]  # of every group that has an error
    cue: dict[str, np.ndarray]  # the clamped values of a group's first neurons
    truth: tuple[str, np.ndarray] | None = None  # a group, and its classes or its right values

    def save(self, path: str) -> None:
        Path(path).write_bytes(pickle.dumps(self))

    @staticmethod
    def load(path: str) -> Problem:
        return pickle.loads(Path(path).read_bytes())

    def parts(self) -> dict[str, tuple[str, slice]]:
        """The rivals clamp only whole nodes, so a partly clamped group is two parts."""
        parts = {}
        for group, size in self.sizes.items():
            known = self.cue[group].shape[1] if group in self.cue else 0
            if known:
                parts[f"{group}_known"] = group, slice(0, known)
            if known < size:
                parts[group] = group, slice(known, size)
        return parts

    def split(self) -> Problem:
        """The same problem with a group for each part."""
        parts = self.parts().items()
        return Problem(
            {name: span.stop - span.start for name, (_, span) in parts},
            {name for name, (group, _) in parts if group in self.squashed},
            {
                (source, target): self.weights[start, end][rows, columns]
                for source, (start, columns) in parts
                for target, (end, rows) in parts
                if (start, end) in self.weights
            },
            {
                name: self.biases[group][span]
                for name, (group, span) in parts
                if group in self.biases
            },
            {f"{group}_known": values for group, values in self.cue.items()},
        )

    def joined(self, states: States) -> States:
        """The states of the groups, from those of the free parts."""
        return {
            group: np.hstack([each[group] for each in (self.cue, states) if group in each])
            for group in self.sizes
        }

    def energy(self, states: States) -> float:
        """The mean over the samples, in float64."""
        x = {group: np.asarray(values, np.float64) for group, values in states.items()}
        for group, values in self.cue.items():
            if not np.array_equal(x[group][:, : values.shape[1]], values):
                raise ValueError(f"the clamped neurons of '{group}' moved")
        errors = {group: x[group] - bias for group, bias in self.biases.items()}
        for (source, target), weight in self.weights.items():
            errors[target] -= (
                np.tanh(x[source]) if source in self.squashed else x[source]
            ) @ weight.T
        energy = sum(np.square(error).sum(1).mean() for error in errors.values()) / 2
        return float(np.nan_to_num(energy, nan=np.inf))

    def measure(
        self, ask: Callable[[], States], repeats: int, gather: Callable[[States], States] = dict
    ) -> Figures:
        """Time a query and judge its answer, which `gather` turns into the groups' states."""
        answer: dict[str, Any] = {}
        figures = timed(lambda: answer.update(ask()), [()] * (repeats + 1))
        states = gather(answer)
        figures["energy"] = self.energy(states)
        if self.truth:
            values, truth = np.asarray(states[self.truth[0]]), self.truth[1]
            figures |= (
                score(values, truth)
                if truth.ndim == 1
                else {"loss": float(np.mean((values - truth) ** 2))}
            )
        return figures
