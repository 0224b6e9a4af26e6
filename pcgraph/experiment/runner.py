"""A run: train a topology or open a saved model, then answer each mode."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph import defaults, language
from pcgraph.data import Dataset, Encoding
from pcgraph.distributed import Peers
from pcgraph.errors import PCGraphError, UsageError
from pcgraph.experiment import provenance, splits
from pcgraph.experiment.options import RunOptions, flag, mode_keywords
from pcgraph.experiment.run_folder import RunFolder
from pcgraph.experiment.series_items import saved_series
from pcgraph.language.lesions import cuts_of
from pcgraph.learning.checkpoints import require_same_run
from pcgraph.learning.history import Callback, Epoch
from pcgraph.model import container
from pcgraph.modes import choose_modes, mode_of
from pcgraph.modes.items import Items
from pcgraph.modes.outcome import Outcome
from pcgraph.network import Network
from pcgraph.system.files import WriteError
from pcgraph.system.paths import is_saved_model
from pcgraph.topology import Topology
from pcgraph.trainer import OnEpoch, Trainer

_log = logging.getLogger("pcgraph")
_OF_TRAINING = ("epochs", "eval_every", "target", "trace", "validate")

Model = str | os.PathLike[str] | Topology
OnMode = Callable[[str], object]


class Run:
    """The constructor reads the data and checks the options; `train` and `answers` do the work."""

    def __init__(self, source: Model, options: RunOptions, peers: Peers | None = None) -> None:
        if peers is not None and options.device == "auto":
            options = replace(options, device="cpu")  # the check says nothing of several cards
        self.source, self.options, self.peers = source, options, peers
        self.history: list[Epoch] = []
        self.outcomes: dict[str, Outcome] = {}
        self.trainer: Trainer | None = None
        self._agreed = False
        if not isinstance(source, Topology) and is_saved_model(source):
            self.net, self.modes, self.items = self._open(Path(source))
        else:
            self.net, self.modes, self.items = self._build()
            self.trainer = Trainer(self.net, peers=peers)
            self.trainer.prepare(self.items.need_trained())
            for line in (*self.net.topology.notes, *defaults.advice(self.net.topology)):
                _log.warning("%s", line)
        origin = options.data if options.test_data is None else options.test_data
        self.items.origin = origin if isinstance(origin, Dataset) else None
        self._take_samples()
        self._keywords = mode_keywords(self.net.topology, self.modes, options)
        self._check_modes()

    @property
    def leads(self) -> bool:
        """False in the processes that only help to train."""
        return self.peers is None or self.peers.leads

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return {mode: outcome.metrics for mode, outcome in self.outcomes.items()}

    @property
    def columns(self) -> list[tuple[str, str]]:
        """What became of each column of a table."""
        return self.net.encoding.describe() if self.net.encoding else []

    def answer(self, name: str, **keywords: Any) -> Outcome:
        """Answer one of the run's modes. The keywords override the file's `mode` line."""
        assert self.net.encoding is not None
        mode = mode_of(self.net.topology, name)
        query = self.net.query(name, **self._keywords[name] | keywords)
        with self.net.lesion(*self.options.lesion):
            outcome = mode.answer(query, self.net.encoding, self.items)
        for group in mode.read_groups(query):
            neurons = self.net.topology.group(group).names
            for key, names in {"names": neurons, "columns": query.column_names(group)}.items():
                if names:
                    outcome.arrays[f"{group}.{key}"] = np.array(names)
        return outcome

    def train(self, callbacks: Iterable[Callback | OnEpoch] = (), **saving: Any) -> None:
        """Fit the network, unless it is a saved one. Takes `checkpoint` and `resume`."""
        if self._agree_to_train(True) and self.trainer is not None:
            hooks, settings = [self._evaluate, *callbacks], self.trainer.settings
            # Where all of the training is one batch, its steps are the only curve there is.
            trace = self.options.trace or (settings.batch, settings.epochs) == ("full", 1)
            self.history = self.trainer.fit(
                self.items.trained, callbacks=hooks, trace=trace, **saving
            )

    def answers(self, on_mode: OnMode | None = None) -> Iterator[tuple[str, Outcome]]:
        """Answer one mode after another, and keep each in `outcomes`."""
        self._agree_to_train(False)
        for mode in self.modes:
            if on_mode is not None:
                on_mode(mode)
            self.outcomes[mode] = self.answer(mode)
            yield mode, self.outcomes[mode]

    def record_in(
        self,
        folder: RunFolder,
        callbacks: Iterable[Callback | OnEpoch],
        on_mode: OnMode | None = None,
    ) -> None:
        """Train and answer, writing each result as soon as there is one."""
        if folder.model.exists():
            tensors, saved = container.read(folder.model)
            require_same_run(folder.model, saved, self.net.description())
            self.net.restore(tensors)
        if folder.metrics.exists():
            _log.info("%s had finished, and stays as it is", folder.path)
            self.outcomes = dict(self.answers(on_mode))
            return
        _log.addHandler(folder.log)
        folder.formats = self.options.pictures
        try:
            folder.log.write("resume" if folder.resumed else "start", **self._summary())
            if not folder.checkpoint.exists():  # or a resume that is refused would replace it
                folder.write_topology(self.net.topology)
            if not folder.model.exists():
                hooks = [folder.log, *callbacks]
                self.train(hooks, checkpoint=folder.checkpoint, resume=folder.resumed)
                folder.write_curves(self.history)
                self.net.save(folder.model)
            folder.checkpoint.unlink(missing_ok=True)
            for mode, outcome in self.answers(on_mode):
                folder.write_outcome(mode, outcome, self.items)
            folder.write_metrics(self.metrics)
            folder.log.write("end")
        except (PCGraphError, KeyboardInterrupt) as error:
            with suppress(WriteError):
                folder.log.write("stop", cause=str(error) or "interrupted")
            raise
        finally:
            _log.removeHandler(folder.log)

    def _summary(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "modes": self.modes,
            "options": {key: own for key, own in vars(self.options).items() if own is not None},
            "train": self.trainer and self.net.topology.train,
            "columns": dict(self.columns),
        }

    def _agree_to_train(self, trains: bool) -> bool:
        """The leader tells the other processes, once, since a resumed run may be past training."""
        if self.peers is None or self._agreed:
            return trains
        self._agreed = True
        return self.peers.from_leader(trains)

    def _evaluate(self, trainer: Trainer, epoch: Epoch) -> None:
        if self.leads and self.options.eval_every and epoch.number % self.options.eval_every == 0:
            epoch.test = self.answer(self.modes[0]).headline

    def _topology(self, shapes: dict[str, tuple[int, ...]] | None = None) -> Topology:
        params = dict(self.options.params)
        if self.options.epochs is not None:
            params["train.epochs"] = self.options.epochs
        if not isinstance(self.source, Topology):
            return language.load(self.source, params=params, shapes=shapes)
        if params or any(group.shape is None for group in self.source.groups.values()):
            return language.parse(
                defaults.unresolved(self.source).to_pct(),
                params=params,
                shapes=shapes,
                limited=False,
            )
        return self.source

    def _build(self) -> tuple[Network, list[str], Items]:
        options, topology = self.options, self._topology()
        train, test = splits.data_for(options, topology)
        encoding = Encoding.fit(train, topology.groups.values(), options.target)
        topology = self._topology(encoding.shapes)
        modes = choose_modes(topology, options.asked_modes, encoding)
        net, items = Network(topology, **options.engine), Items(train, test)
        net.encoding, net.trained_on = encoding, provenance.record_of(items, encoding, options)
        return net, modes, items

    def _open(self, path: Path) -> tuple[Network, list[str], Items]:
        options, asked = self.options, self.options.asked_modes
        for name in _OF_TRAINING:
            if getattr(options, name) not in (None, False):
                raise UsageError(f"{flag(name)} has no effect: a saved model is not trained again")
        net = Network.load(path, params=options.params, **options.engine)
        if net.encoding is None:
            items = provenance.saved_items(None, None, options, with_trained=False)
            net.encoding = _encoding_of_pixels(net.topology, items.need_test())
        names = choose_modes(net.topology, asked, net.encoding)
        if net.topology.delays:
            return net, names, saved_series(net.trained_on, net.encoding, options, net.topology)
        modes = {name: mode_of(net.topology, name) for name in names}
        with_trained = any(mode.uses_trained_items for mode in modes.values())
        items = provenance.saved_items(net.trained_on, net.encoding, options, with_trained)
        for name, mode in modes.items() if items.trained is None and "all" in asked else ():
            if not mode.uses_test_items:
                _log.warning("skipping %s: %s", name, items.absence)
                names.remove(name)
        return net, names, items

    def _take_samples(self) -> None:
        """Apply `test_items` and, for a saved model, `items`; by default with its training seed."""
        items, options, record = self.items, self.options, self.net.trained_on
        seed = (record.seed if record else 0) if options.seed is None else options.seed
        if items.trained is not None and self.trainer is None:
            rows = splits.chosen_rows(items.trained, options, "items", seed)
            items.trained = items.trained if rows is None else items.trained.take(rows)
        if items.test is not None:
            rows = splits.chosen_rows(items.test, options, "test_items", seed)
            if rows is not None:
                items.test = items.test.take(rows)
                items.held_out = None if items.held_out is None else items.held_out[rows]

    def _check_modes(self) -> None:
        """Raise now the errors that would otherwise come only after the training."""
        assert self.net.encoding is not None
        for part in self.options.lesion:
            cuts_of(self.net.topology, part)
        for name in self.modes:
            clamp = self.net.query(name, **self._keywords[name]).task["clamp"]
            mode = mode_of(self.net.topology, name)
            if (dataset := mode.source_items(self.items)) is not self.items.trained and dataset:
                self.net.encoding.encode(dataset, slice(1), clamp)


def _encoding_of_pixels(topology: Topology, items: Dataset) -> Encoding:
    """For a model that was trained step by step. Only for images can the scaling be assumed."""
    encoding = Encoding.fit(items, topology.groups.values())
    if encoding.image_shape(encoding.input or "") is None:
        raise UsageError(
            "the model holds no scaling, since it was not trained by `run` or Trainer.fit; "
            "query it from Python, in the neurons' own units"
        )
    _log.warning("the model holds no scaling; pixels are taken as 0 to 1, and classes in order")
    return encoding


def run(
    source: Model,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    callbacks: Iterable[Callback | OnEpoch] = (),
    peers: Peers | None = None,
    **options: Any,
) -> Run:
    """Do what `pcgraph run` does, with the keywords of RunOptions. Only `out` makes it write."""
    if resume and out is None:
        raise UsageError("resume needs the folder of the run, as out=")
    job = Run(source, RunOptions.of(options), peers)
    if not job.leads:
        job.train(callbacks)
    elif out is None:
        job.train(callbacks)
        job.outcomes = dict(job.answers())
    else:
        with RunFolder.claim(Path(out), resume) as folder:
            job.record_in(folder, callbacks)
    return job
