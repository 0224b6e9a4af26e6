"""The network as its user meets it: making, saving and loading one."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcgraph import defaults
from pcgraph.data import Encoding
from pcgraph.data.provenance import TrainedItems
from pcgraph.defaults import format1
from pcgraph.errors import ModelFileError, UsageError
from pcgraph.language import parse
from pcgraph.model import container
from pcgraph.streaming import FrameStream
from pcgraph.tasks import Tasks
from pcgraph.topology import Decision, Topology
from pcgraph.topology.options import number

_log = logging.getLogger("pcgraph")
_DTYPES = {"float32": torch.float32, "float64": torch.float64}
_MOST_PRINTED = 1_000_000  # connections of masks from memory that a saved text repeats
_seed = number(0, whole=True)


class Network(Tasks):
    """The weights of a topology, the `Tasks` that they answer, and their file."""

    trained_on: TrainedItems | None = None

    def __init__(self, topology: Topology, **options: Any) -> None:
        """The options are `seed`, `dtype`, `device`, `backend` and `products`."""
        if not isinstance(topology, Topology):
            raise UsageError("a network needs a Topology, from pcgraph.parse or pcgraph.load")
        for name in (name for name, group in topology.groups.items() if group.shape is None):
            raise UsageError(
                f"'{name}' has no shape: declare one, as in `sensory {name}[28, 28]`, "
                f"or pass shapes={{'{name}': (28, 28)}} to parse or load"
            )
        super().__init__(topology if "stored" in options else defaults.resolve(topology), **options)

    def stream(self, *, resume: str | os.PathLike[str] | None = None) -> FrameStream:
        """Answer frame by frame, carrying the past. `resume` is a file from `FrameStream.save`."""
        return FrameStream(self, self.description, resume=resume)

    def description(self) -> dict[str, Any]:
        """What a saved model holds besides its tensors."""
        listed = sum(
            p.count for edge, p in self.predictors.items() if edge.mask and edge.mask.embedded
        )
        return {
            "topology": self.topology.to_pct(masks=listed <= _MOST_PRINTED),
            "decisions": json.loads(json.dumps([vars(each) for each in self.topology.decisions])),
            "seed": self.seed,
            "dtype": str(self.dtype).removeprefix("torch."),
            "encoding": self.encoding and self.encoding.to_json(),
            "trained_on": self.trained_on and asdict(self.trained_on),
        }

    def get_extra_state(self) -> torch.Tensor:
        """What training decided, as bytes of JSON, so that a state dict is all tensors."""
        trained_on = self.trained_on and asdict(self.trained_on)
        text = json.dumps(
            [
                self.encoding and self.encoding.to_json(),
                trained_on,
                self.topology.to_pct(masks=False),
                self.sharpness,
            ]
        )
        return torch.frombuffer(bytearray(text, "ascii"), dtype=torch.uint8)

    def set_extra_state(self, state: torch.Tensor) -> None:
        saved, trained_on, text, *rest = json.loads(state.to("cpu", torch.uint8).numpy().tobytes())
        self.sharpness = rest[0] if rest else 1.0
        trained = parse(text, limited=False)
        if trained.errors.keys() == self.topology.errors.keys():
            self.adopt(defaults.inherited(self.topology, trained))
        encoding = saved and Encoding.from_json(saved)
        if name := _misfit(encoding, self.topology):
            _log.warning("the state dict's encoding does not fit '%s', and is left out", name)
        else:
            self.encoding, self.trained_on = encoding, trained_on and TrainedItems(**trained_on)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *more: Any) -> None:
        """A state dict of weights alone leaves the encoding as it is."""
        key = f"{prefix}_extra_state"
        state.setdefault(f"{prefix}fill", self.fill)
        if key not in state:
            state[key] = self.get_extra_state()
            if self.encoding is None:
                _log.warning("the state dict holds no encoding, so values are the neurons' own")
        super()._load_from_state_dict(state, prefix, *more)

    def tensors(self) -> dict[str, torch.Tensor]:
        own = {"sharpness": torch.from_numpy(np.array([self.sharpness], float))}
        return super().tensors() | (own if self.sharpness != 1 else {})

    def take(self, stored: Mapping[str, torch.Tensor]) -> None:
        sharpness = stored.get("sharpness", np.ones(1))
        if sharpness.shape != (1,) or not 0 < sharpness.item() < np.inf:
            raise ModelFileError("its 'sharpness' is not one positive number")
        super().take(stored)
        self.sharpness = sharpness.item()

    def restore(self, tensors: Mapping[str, torch.Tensor]) -> None:
        """Take back the weights that `tensors()` gave: all of them or, if any is unfit, none."""
        for name, own in self.tensors().items():
            if name.startswith("mask/") and not own.equal(tensors.get(name, own[:0])):
                raise ModelFileError(f"the saved '{name}' is not this network's")
        self.take(tensors)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. If that fails, a file that was at `path` stays as it was."""
        container.write(Path(path), self.tensors(), self.description())

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        params: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Network:
        """Open a saved model, or a checkpoint as one. Runs no code and reads no other file.

        `params` changes `train.*` and `mode.*` settings. The options are `device`, `backend`
        and `products`.
        """
        path = Path(path)
        tensors, saved = container.read(path)
        with container.interpreting(path):
            topology = _saved_topology(saved)
            stated = {"seed": _seed(saved["seed"], "its seed"), "dtype": _DTYPES[saved["dtype"]]}
            encoding = saved["encoding"] and Encoding.from_json(saved["encoding"])
            trained_on = saved["trained_on"] and TrainedItems(**saved["trained_on"])
            if name := _misfit(encoding, topology):
                raise ModelFileError(f"its scaling does not fit the group '{name}'")
        if params:
            for key in (key for key in params if not key.startswith(("train.", "mode."))):
                raise UsageError(f"a saved model takes only train.* and mode.*, not '{key}'")
            topology = _saved_topology(saved, params)
        try:
            net = cls(topology, stored=container.weights(tensors), **(stated | options))
        except ModelFileError as error:
            raise container.inconsistent(path, error) from error
        net.encoding, net.trained_on = encoding, trained_on
        return net


def _saved_topology(saved: Mapping[str, Any], params: Mapping[str, Any] | None = None) -> Topology:
    topology = parse(saved["topology"], params=params, limited=False)
    if saved["format_version"] == 1:
        return format1.migrated(topology)
    decisions = []
    for each in saved["decisions"]:  # what `params` sets was not left open
        kind, option, changed = each["kind"], each["option"], params or {}
        owners = tuple(name for name in each["owners"] if f"mode.{name}.{option}" not in changed)
        if (owners or not each["owners"]) and f"{kind}.{option}" not in changed:
            decisions.append(Decision(**each | {"owners": owners}))
    return replace(topology, decisions=tuple(decisions))


def _misfit(encoding: Encoding | None, topology: Topology) -> str | None:
    """The first group of `encoding` that `topology` lacks, or has in another size."""
    sizes = {name: group.size for name, group in topology.groups.items()}
    shapes = encoding.shapes if encoding else {}
    return next((name for name in shapes if np.prod(shapes[name]) != sizes.get(name)), None)
