"""A run: train a topology or open a saved model, then answer each mode."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pcgraph import defaults, language
from pcgraph.data import Dataset, Encoding
from pcgraph.distributed import Peers
from pcgraph.errors import UsageError
from pcgraph.experiment import sourcing, splits
from pcgraph.experiment.choice import choose_modes, mode_keywords
from pcgraph.experiment.folder import RunFolder
from pcgraph.experiment.options import RunOptions, flag
from pcgraph.learning.history import Callback, Epoch
from pcgraph.modes import answering
from pcgraph.modes.needs import OF_TRAINED_ITEMS
from pcgraph.modes.outcome import Items, Outcome
from pcgraph.network import Network
from pcgraph.system.paths import is_saved_model
from pcgraph.topology import Topology
from pcgraph.trainer import OnEpoch, Trainer

_log = logging.getLogger("pcgraph")
_OF_TRAINING = ("epochs", "eval_every", "target", "trace", "validate")

Source = str | os.PathLike[str] | Topology
OnMode = Callable[[str], object]


class Run:
    """Making a Run finds the mistakes in what was asked; `train` and `answers` do the work."""

    def __init__(self, source: Source, options: RunOptions, peers: Peers | None = None) -> None:
        self.source, self.options, self.peers = source, options, peers
        self.history: list[Epoch] = []
        self.outcomes: dict[str, Outcome] = {}
        self.trainer: Trainer | None = None
        self._settled = False
        if not isinstance(source, Topology) and is_saved_model(source):
            self.net, self.modes, self.items = self._open(Path(source))
        else:
            self.net, self.modes, self.items = self._build()
            self.trainer = Trainer(self.net, peers=peers)
        self.items.test = splits.first(self.items.test, options.test_items, "--test-items")
        self._keywords = mode_keywords(self.net.topology, self.modes, options)
        self._rehearse()

    @property
    def leads(self) -> bool:
        """False in the processes that only help to train."""
        return self.peers is None or self.peers.leads

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return {mode: outcome.metrics for mode, outcome in self.outcomes.items()}

    def answer(self, mode: str, **keywords: Any) -> Outcome:
        return answering.answer(self.net, mode, self.items, **self._keywords[mode] | keywords)

    def train(self, callbacks: Iterable[Callback | OnEpoch] = (), **saving: Any) -> None:
        """Fit the network, unless it is a saved one. Takes `checkpoint` and `resume`."""
        if self._settle_training(True) and self.trainer is not None:
            hooks, settings = [self._evaluate, *callbacks], self.trainer.settings
            # Where all of the training is one batch, its steps are the only curve there is.
            trace = self.options.trace or (settings.batch, settings.epochs) == ("full", 1)
            self.history = self.trainer.fit(
                self.items.trained, callbacks=hooks, trace=trace, **saving
            )

    def answers(self, on_mode: OnMode | None = None) -> Iterator[tuple[str, Outcome]]:
        """Answer one mode after another, and keep each in `outcomes`."""
        self._settle_training(False)
        for mode in self.modes:
            if on_mode is not None:
                on_mode(mode)
            self.outcomes[mode] = self.answer(mode)
            yield mode, self.outcomes[mode]

    def _settle_training(self, trains: bool) -> bool:
        """The other processes wait for the leader's word, as a resumed run may be past training."""
        if self.peers is None or self._settled:
            return trains
        self._settled = True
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
            return language.parse(self.source.to_pct(), params=params, shapes=shapes)
        return self.source

    def _build(self) -> tuple[Network, list[str], Items]:
        options, topology = self.options, self._topology()
        asked = options.asked_modes
        train, test = splits.training_data(options, labelled=topology.label is not None)
        encoding = Encoding.fit(train, topology.groups.values(), options.target)
        topology = self._topology(encoding.shapes)
        modes = choose_modes(topology, asked, encoding)
        for line in (*topology.notes, *defaults.advice(topology)):
            _log.warning("%s", line)

        net = Network(topology, **options.engine)
        trained = splits.first(train, options.items, "--items") or train
        net.encoding, net.trained_on = encoding, sourcing.record(trained, test, options)
        return net, modes, Items(trained, test)

    def _open(self, path: Path) -> tuple[Network, list[str], Items]:
        options = self.options
        for name in _OF_TRAINING:
            if getattr(options, name) not in (None, False):
                raise UsageError(f"{flag(name)} has no effect: a saved model is not trained again")
        net = Network.load(path, params=options.params, **options.engine)
        asked = options.asked_modes
        of_trained = {"all", "generate", *OF_TRAINED_ITEMS}
        needs_trained = bool(of_trained & set(asked)) if asked else net.topology.label is None
        items = sourcing.saved_items(net.trained_on, options, needs_trained)
        items.trained = splits.first(items.trained, options.items, "--items")
        net.encoding = net.encoding or _encoding_of_pixels(net.topology, items.need_test())
        modes = choose_modes(net.topology, asked, net.encoding)
        if items.trained is None and "all" in asked:
            for mode in (mode for mode in OF_TRAINED_ITEMS if mode in modes):
                _log.warning("skipping %s: %s", mode, items.absence)
                modes.remove(mode)
        return net, modes, items

    def _rehearse(self) -> None:
        """Meet now what would otherwise fail only after the training."""
        assert self.net.encoding is not None
        for mode in self.modes:
            clamp = self.net.query(mode, **self._keywords[mode]).task["clamp"]
            if mode in OF_TRAINED_ITEMS:
                self.items.need_trained()
            elif mode != "generate":
                self.net.encoding.encode(self.items.need_test(), slice(1), clamp)
            elif examples := self.items.trained or self.items.test:
                self.net.encoding.encode(examples, slice(1))


def _encoding_of_pixels(topology: Topology, items: Dataset) -> Encoding:
    """For a model that was trained step by step. Only images have a scale that needs no record."""
    encoding = Encoding.fit(items, topology.groups.values())
    if encoding.image_shape(encoding.input or "") is None:
        raise UsageError(
            "the model holds no scaling, since it was not trained by `run` or Trainer.fit; "
            "query it from Python, in the neurons' own units"
        )
    _log.warning("the model holds no scaling; pixels are taken as 0 to 1, and classes in order")
    return encoding


def run(
    source: Source,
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
            folder.record(job, callbacks)
    return job
