"""The network as its user meets it: tasks in the data's units, saving and loading."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcgraph import defaults, modes
from pcgraph.data import Encoding
from pcgraph.data.provenance import TrainedItems
from pcgraph.defaults import format1
from pcgraph.errors import ModelFileError, UsageError
from pcgraph.language import parse
from pcgraph.language.lesions import cuts_of
from pcgraph.model import container
from pcgraph.model.circuit import Circuit
from pcgraph.modes.classify import read_label
from pcgraph.modes.complete import Complete
from pcgraph.modes.denoise import Denoise
from pcgraph.modes.generate import generated
from pcgraph.modes.own_units import OwnUnits
from pcgraph.modes.query import TASK_KEYS, Query, QuerySettings
from pcgraph.solvers.inference import infer
from pcgraph.solvers.result import Result
from pcgraph.topology import Decision, Topology
from pcgraph.topology.options import number

_log = logging.getLogger("pcgraph")
_DTYPES = {"float32": torch.float32, "float64": torch.float64}
_MOST_PRINTED = 1_000_000  # connections of masks from memory that a saved text repeats
_seed = number(0, whole=True)


class Network(Circuit):
    """The weights of a topology, and the tasks that they answer.

    With an `encoding`, which `Trainer.fit` sets, the tasks take the data as it was written and
    give classes by name, images in 0 to 1 and numbers in their units. Without one, values are the
    neurons' own and classes are indices. A task's keywords override the file's `mode` line;
    `batch` is the number of items answered at once, and changes no answer.
    """

    encoding: Encoding | None = None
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

    def adopt(self, topology: Topology) -> None:
        super().adopt(topology)
        self._plain_settings.clear()

    @contextmanager
    def lesion(self, *parts: str) -> Iterator[None]:
        """Silence edges, written as after `prune`, or all edges of a group or of a slice of one."""
        before = self.cuts
        self.cuts += tuple(cut for part in parts for cut in cuts_of(self.topology, part))
        try:
            yield
        finally:
            self.cuts = before

    def infer(self, given: Mapping[str, Any], **settings: Any) -> Result:
        """Clamp `given`, in the neurons' own units, and relax the rest.

        Takes `known`, `start`, `solver`, `steps`, `step_size`, `tolerance`, `precision`, `read`
        and `trace`.
        """
        return infer(self, given, **defaults.infer_settings(self.topology, settings))

    def classify(self, x: Any, *, known: Any = None, **settings: Any) -> Any:
        """The class of each item: a tensor, or a NumPy array if the classes are words."""
        query = self.query("classify", **settings)
        scores = read_label(query, x, known)
        if self.encoding is None:
            return _like(x, scores.reshape(len(scores), -1).argmax(axis=1))
        return _like(x, self.encoding.decode(query.label, scores))

    def predict(self, x: Any, *, known: Any = None, **settings: Any) -> Any:
        """The label of each item in the units of the training labels."""
        query = self.query("predict", **settings)
        return _like(x, query.units.decode(query.label, read_label(query, x, known)))

    def generate(self, labels: Any, **settings: Any) -> Any:
        """The input that the network predicts from each label, or `samples` draws for each."""
        query = self.query("generate", **settings)
        return _like(labels, query.decode(query.input, generated(query, labels)))

    def complete(self, x: Any, known: Any = None, labels: Any = None, **settings: Any) -> Any:
        """Fill in what is NaN or not `known`, or what the keywords `keep` and `part` hide."""
        query = self.query("complete", **settings)
        if labels is not None and not query.label:
            raise UsageError("labels were given, but the network has no sensory group for them")
        items = query.inputs(x) | ({} if labels is None else {query.label: labels})
        cues = (query.cues if settings.keys() & {"keep", "part"} else query.chunks)(items, known)
        parts = [query.decode(query.input, Complete().restored(query, cue)) for cue in cues]
        return _like(x, np.concatenate(parts))

    def denoise(self, x: Any, **settings: Any) -> Any:
        """Let noisy items settle with nothing clamped. The keyword `noise` first adds some."""
        query = self.query("denoise", **settings)
        cues = query.chunks({query.input: x})
        if "noise" in settings:
            cues = query.noisy(cues)
        parts = [query.decode(query.input, Denoise().restored(query, cue)) for cue in cues]
        return _like(x, np.concatenate(parts))

    def query(self, mode: str, **settings: Any) -> Query:
        """The mode with its settings resolved. Refuses one that the network cannot answer."""
        key = mode, self.encoding
        resolved = None if settings else self._plain_settings.get(key)
        if resolved is None:
            resolved = self._resolve(mode, **settings)
            if not settings:
                self._plain_settings[key] = resolved
        units = self.encoding or OwnUnits(self.topology)
        return Query(self.topology, units, resolved, self.infer, self.seed)

    def _resolve(
        self, name: str, batch: int | None = None, watch: Any = None, **given: Any
    ) -> QuerySettings:
        modes.require(self.topology, name, self.encoding)
        mode = modes.mode_of(self.topology, name)
        settings, if_missing = defaults.mode_settings(self.topology, name, **given), {}
        for key in (given.keys() & TASK_KEYS).difference(mode.options):
            raise UsageError(f"'{key}' has no effect in the mode {name}")
        if mode.infers_missing_values:
            if_missing = defaults.mode_settings(self.topology, name, missing=True, **given)
        return QuerySettings.of(self.topology, settings, if_missing, batch, watch)

    @cached_property
    def _plain_settings(self) -> dict[tuple[str, Encoding | None], QuerySettings]:
        """Each mode's settings without keywords. Resolving them takes longer than a small query."""
        return {}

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
            ]
        )
        return torch.frombuffer(bytearray(text, "ascii"), dtype=torch.uint8)

    def set_extra_state(self, state: torch.Tensor) -> None:
        saved, trained_on, text = json.loads(state.to("cpu", torch.uint8).numpy().tobytes())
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

    def restore(self, tensors: Mapping[str, torch.Tensor]) -> None:
        """Take back the weights that `tensors()` gave: all of them or, if any is unfit, none."""
        for name, own in self.tensors().items():
            if not own.is_floating_point() and not own.equal(tensors.get(name, own[:0])):
                raise ModelFileError(f"the saved '{name}' is not this network's")
        saved = Circuit(
            self.topology, seed=self.seed, dtype=self.dtype, backend=self.backend, stored=tensors
        )
        for edge, predictor in self.predictors.items():
            predictor.set_values(saved.predictors[edge].values())
        for own, value in zip(self.vectors().values(), saved.vectors().values(), strict=True):
            own.copy_(value)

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
    ) -> "Network":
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


def _like(given: Any, answer: np.ndarray) -> Any:
    """A tensor on the device of what was given; words stay a NumPy array."""
    if answer.dtype.kind not in "biuf":
        return answer
    tensor = torch.from_numpy(answer)
    return tensor.to(given.device) if isinstance(given, torch.Tensor) else tensor
