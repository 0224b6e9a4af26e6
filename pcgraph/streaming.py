"""A network that runs through time: one frame after another, in constant memory."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from pcgraph import defaults
from pcgraph.data import as_dataset
from pcgraph.data.arrays import as_array
from pcgraph.errors import ModelFileError, UsageError
from pcgraph.learning.learner import Learner
from pcgraph.model import container
from pcgraph.modes.chunks import has_fields
from pcgraph.modes.forecast import decoded, forecast_group, run_on
from pcgraph.modes.own_units import OwnUnits
from pcgraph.solvers.past import Past
from pcgraph.solvers.result import Result
from pcgraph.tasks import Tasks

FilePath = str | os.PathLike[str]


class Learning(NamedTuple):
    learner: Learner
    step: Callable[..., Result]


class FrameStream:
    """Carries the past of sequences that run side by side; the first frame decides how many.

    `Network.stream` makes one that only answers, and `Trainer.stream` one that also learns.
    """

    def __init__(
        self,
        net: Tasks,
        describe: Callable[[], dict[str, Any]],
        learning: Learning | None = None,
        resume: FilePath | None = None,
    ) -> None:
        self.net, self._describe, self._learning = net, describe, learning
        self._past = Past(net)
        if resume is not None:
            self._resume(Path(resume))

    @property
    def frames(self) -> int:
        """How many frames it has taken."""
        return self._past.frames

    def reset(self) -> None:
        """Forget the past, so that the next frame is a first one. What was learned stays."""
        self._past = Past(self.net)

    def step(self, given: Mapping[str, Any], known: Any = None, **settings: Any) -> Result:
        """Settle the next frame with `given` clamped, in the neurons' own units, and move on.

        The settings are those of `infer` or, if the stream learns, those of `Trainer.step`.
        """
        if (read := settings.get("read")) is not None:
            settings["read"] = (*([read] if isinstance(read, str) else read), *self._past.groups)
        if self._learning and _shows_anything(given, known):
            result = self._learning.step(given, known=known, past=self._past, **settings)
        else:
            result = self._infer(given, known, settings)
        self._past.add(result)
        return result

    def peek(self, **settings: Any) -> Result:
        """The next frame as the past alone predicts it. The stream does not move on."""
        return self._infer({}, None, settings)

    def _infer(self, given: Any, known: Any, settings: dict[str, Any]) -> Result:
        usual = defaults.stream_settings(self.net.topology)
        return self.net.infer(given, known=known, past=self._past, **usual | settings)

    def observe(self, frame: Any, **settings: Any) -> Result:
        """`step`, for a frame in the data's units with NaN for what is unknown.

        It is one frame, one for each sequence, or rows of a table with the training's columns.
        """
        units = self.net.encoding or OwnUnits(self.net.topology)
        if isinstance(frame, Mapping):
            frame = {column: np.atleast_1d(values) for column, values in frame.items()}
        if has_fields(frame):
            return self.step(*units.encode(as_dataset(frame), slice(None), None), **settings)  # type: ignore[arg-type]
        group, array = self.net.topology.group(units.input or ""), as_array(frame, "the frame")
        if group.size == 1:
            array = array.reshape(-1, 1)
        elif array.size == group.size and len(array) > 1:
            array = array[None]
        values, mask = units.encode_group(group.name, array)
        known = None if mask is None else {group.name: mask}
        return self.step({group.name: values}, known, **settings)

    def forecast(self, horizon: int | None = None, **settings: Any) -> Any:
        """The next frames in the data's units, `[sequence, horizon, ...]`. It does not move on."""
        if not self.frames:
            raise UsageError("the stream has taken no frame yet, so there is nothing to go on from")
        query = self.net.query("forecast", horizon=horizon, **settings)
        frames = decoded(query, forecast_group(query), run_on(query, self._past.branch()), axes=2)
        return torch.from_numpy(frames) if frames.dtype.kind in "biuf" else frames

    def save(self, path: FilePath) -> None:
        """Write the model with the past and, if the stream learns, the state of its optimizer."""
        state = self._past.state() | (self._learning.learner.state() if self._learning else {})
        named = {container.TRAINING + name: tensor for name, tensor in state.items()}
        container.write(Path(path), self.net.tensors() | named, self._describe() | {"stream": True})

    def _resume(self, path: Path) -> None:
        tensors, saved = container.read(path)
        if "stream" not in saved:
            raise ModelFileError(f"{path} holds a model, but no stream; stream.save writes one")
        weights, own = container.weights(tensors), self.net.tensors()
        if weights.keys() != own.keys() or not all(
            np.array_equal(weights[name], own[name]) for name in own
        ):
            raise ModelFileError(
                f"the stream in {path} ran with other weights than this network's; "
                "open the network with Network.load, from that same file"
            )
        with container.interpreting(path):
            state = self._past.load_state(container.training_state(tensors))
        if self._learning and state:
            self._learning.learner.load_state(state)


def _shows_anything(given: Any, known: Any) -> bool:
    """Without data, momentum and decay would still move the weights."""
    if not isinstance(given, Mapping) or not isinstance(known, Mapping):
        return not isinstance(given, Mapping) or bool(given)
    return any(name not in known or bool(torch.as_tensor(known[name]).any()) for name in given)
