"""What a network can be asked: one relaxation, or a task in the data's units."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from pcgraph import defaults, modes
from pcgraph.data import Encoding, as_dataset
from pcgraph.data.arrays import as_array, is_frame
from pcgraph.data.filling import filled_frame
from pcgraph.data.text import Text, as_text
from pcgraph.errors import DataError, UsageError
from pcgraph.language.lesions import cuts_of
from pcgraph.model.circuit import Circuit
from pcgraph.modes import text
from pcgraph.modes.classify import read_classes, read_label
from pcgraph.modes.complete import Complete
from pcgraph.modes.denoise import Denoise
from pcgraph.modes.encode import encoded
from pcgraph.modes.forecast import continued
from pcgraph.modes.generate import generated
from pcgraph.modes.impute import imputed
from pcgraph.modes.items import Items
from pcgraph.modes.own_units import OwnUnits
from pcgraph.modes.probabilities import best_sharpness, sharpened
from pcgraph.modes.query import TASK_KEYS, Query, QuerySettings
from pcgraph.modes.surprise import energies
from pcgraph.solvers.inference import infer
from pcgraph.solvers.past import Past
from pcgraph.solvers.result import Result
from pcgraph.topology import Topology


class Tasks(Circuit):
    """The queries of a `Network`. Each task is a thin call into its mode.

    With an `encoding`, which `Trainer.fit` sets, the tasks take the data as it was written and
    give classes by name, images in 0 to 1 and numbers in their units. Without one, values are the
    neurons' own and classes are indices. A task's keywords override the file's `mode` line;
    `batch` is the number of items answered at once, and changes no answer.
    """

    encoding: Encoding | None = None
    sharpness = 1.0
    """The power to which the classes' probabilities are raised. `calibrate` sets it."""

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

        Takes `known`, `start`, `solver`, `steps`, `step_size`, `tolerance`, `precision`, `read`,
        `trace` and `record`.
        """
        return infer(self, given, **defaults.infer_settings(self.topology, settings))

    def forward(self, x: Any, *, known: Any = None, **settings: Any) -> torch.Tensor:
        """A score for each class, or else the label in its units. Autograd does not follow it."""
        if self._reads_text:
            return self.probabilities(x, known=known, **settings)
        has_classes = bool(self.encoding and self.encoding.classes)
        query = self.query("classify" if has_classes else "predict", **settings)
        scores = read_label(query, x, known)
        answer = scores if has_classes else query.units.decode(query.label, scores)
        return _like(x, answer).to(self.dtype)

    def classify(self, x: Any, *, known: Any = None, **settings: Any) -> Any:
        """The class of each item: a tensor, or a NumPy array if the classes are words."""
        query = self.query("classify", **settings)
        scores = read_label(query, x, known)
        if self.encoding is None:
            return _like(x, scores.reshape(len(scores), -1).argmax(axis=1))
        return _like(x, self.encoding.decode(query.label, scores))

    def probabilities(self, x: Any, *, known: Any = None, **settings: Any) -> Any:
        """`[items, classes]`, in the order of `encoding.classes`.

        Of a text: `[characters, vocabulary]`, for what follows each character.
        """
        if self._reads_text:
            parts = text.following(*self._on_text(x, known, settings))
            return torch.from_numpy(np.concatenate([*parts])).to(self.dtype)
        found = read_classes(self.query("classify", **settings), x, known)[1]
        return _like(x, sharpened(found, self.sharpness)).to(self.dtype)

    def calibrate(self, data: Any, labels: Any = None) -> float:
        """Fit and return `sharpness`, best on items that were not trained on."""
        if self.encoding is None or not self.encoding.classes:
            raise UsageError("calibrate needs a network that was fitted to classes")
        items = as_dataset(data if labels is None else (data, labels))
        truth = self.encoding.class_numbers(items)
        if not (usable := truth >= 0).any():
            raise DataError("none of the items has a class that the network knows")
        found = read_classes(self.query("classify"), items)[1]
        self.sharpness = best_sharpness(found[usable], truth[usable])
        return self.sharpness

    def predict(self, x: Any, *, known: Any = None, **settings: Any) -> Any:
        """The label of each item in the units of the training labels.

        Of a text: the likeliest character after each.
        """
        if self._reads_text:
            return text.likeliest(*self._on_text(x, known, settings))
        query = self.query("predict", **settings)
        return _like(x, query.units.decode(query.label, read_label(query, x, known)))

    def perplexity(self, x: Any, **settings: Any) -> float:
        """Of a character of a text, which is a string or a Path. The whole text is scored."""
        if not self._reads_text:
            raise UsageError("the network was not trained on a text, so it has no perplexity")
        query, whole = self._on_text(x, None, settings)
        metrics = text.scored_text(query, Items(None, whole)).metrics
        if not metrics["items"]:
            raise DataError("the text has no character to score after its first")
        return float(metrics["perplexity"])

    def generate(self, labels: Any, **settings: Any) -> Any:
        """The input that the network predicts from each label, or `samples` draws for each.

        After training on a text: the prompt, with `length` more characters. A list of prompts,
        or `samples`, gives a list.
        """
        query = self.query("generate", **settings)
        if self._reads_text:
            alone = not isinstance(labels, list | tuple)
            texts = text.continued(query, [labels] if alone else labels)
            return texts[0] if alone and query.task["samples"] is None else texts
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

    def encode(self, x: Any, *, known: Any = None, **settings: Any) -> dict[str, torch.Tensor]:
        """Each free group's relaxed values, under its name."""
        codes = encoded(self.query("encode", **settings), x, known)
        return {name: _like(x, values) for name, values in codes.items()}

    def surprise(self, x: Any, *, known: Any = None, **settings: Any) -> Any:
        """The energy of each item, which is high for what is unlike the training data."""
        return _like(x, energies(self.query("surprise", **settings), x, known))

    def impute(self, frame: Any, **settings: Any) -> Any:
        """A copy of a data frame or an array, with guesses in place of its missing values."""
        query, encoding = self.query("impute", **settings), self.encoding
        if is_frame(frame):
            if encoding is None or not query.column_sizes(query.input):
                raise UsageError("the network was not fitted to a table, so impute takes an array")
            return filled_frame(frame, imputed(query, encoding, as_dataset(frame)))
        given = as_array(frame, "the items")
        if given.dtype.kind not in "biuf" or query.is_mixed(query.input):
            raise UsageError("a table with words or dates must be given as a data frame")
        cues = query.chunks({query.input: given})
        parts = [query.decode(query.input, Complete().restored(query, cue)) for cue in cues]
        guesses = np.concatenate(parts)
        if encoding and encoding.image_shape(query.input):
            return _like(frame, guesses)  # like all images, in 0 to 1
        return _like(frame, np.where(np.isnan(given), guesses.reshape(given.shape), given))

    def forecast(self, history: Any, horizon: int | None = None, **settings: Any) -> Any:
        """The frames after a series, `[horizon, ...]`; of several, `[sequence, horizon, ...]`."""
        query = self.query("forecast", horizon=horizon, **settings)
        return _like(history, continued(query, history))

    def query(self, mode: str, **settings: Any) -> Query:
        """The mode with its settings resolved. Refuses one that the network cannot answer."""
        key = mode, self.encoding
        resolved = None if settings else self._plain_settings.get(key)
        if resolved is None:
            resolved = self._resolve(mode, **settings)
            if not settings:
                self._plain_settings[key] = resolved
        units = self.encoding or OwnUnits(self.topology)
        past = partial(Past, self)
        return Query(self.topology, units, resolved, self.infer, self.seed, past, self.sharpness)

    @property
    def _reads_text(self) -> bool:
        return bool(self.encoding and self.encoding.text)

    def _on_text(self, x: Any, known: Any, settings: Mapping[str, Any]) -> tuple[Query, Text]:
        if known is not None:
            raise UsageError("'known' has no effect on a text")
        return self.query("predict", **settings), as_text(x)

    def _resolve(
        self,
        name: str,
        batch: int | None = None,
        watch: Any = None,
        record: Any = None,
        **given: Any,
    ) -> QuerySettings:
        modes.require(self.topology, name, self.encoding)
        if name == "generate" and self.encoding and self.encoding.text:
            task = text.sampling(self.topology, self.encoding.text[1], self.seed, given)
            others = {key: value for key, value in given.items() if key not in task}
            relaxing = self._resolve("predict", batch, watch, record, **others)
            return replace(relaxing, task={**relaxing.task, **task})
        for key in given.keys() & {"prompt", "length"}:
            raise UsageError(f"'{key}' is only for generate, after training on a text")
        mode = modes.mode_of(self.topology, name)
        settings, if_missing = defaults.mode_settings(self.topology, name, **given), {}
        for key in (given.keys() & TASK_KEYS).difference(mode.options):
            raise UsageError(f"'{key}' has no effect in the mode {name}")
        if mode.infers_missing_values:
            if_missing = defaults.mode_settings(self.topology, name, missing=True, **given)
        if record and watch is None:
            raise UsageError("a task returns no Result to hold a recording; give record= to infer")
        if record:
            settings = settings | {"record": record}
        return QuerySettings.of(self.topology, settings, if_missing, batch, watch)

    @cached_property
    def _plain_settings(self) -> dict[tuple[str, Encoding | None], QuerySettings]:
        """Each mode's settings without keywords. Resolving them takes longer than a small query."""
        return {}


def _like(given: Any, answer: np.ndarray) -> Any:
    """A tensor on the device of what was given; words stay a NumPy array."""
    if answer.dtype.kind not in "biuf":
        return answer
    tensor = torch.from_numpy(answer)
    return tensor.to(given.device) if isinstance(given, torch.Tensor) else tensor
