"""Training over epochs: shuffling, progress, callbacks and checkpoints."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

import numpy as np
import torch

from pcgraph import defaults
from pcgraph.data import Dataset, Encoding, Series, Stream, Text, as_series, as_source
from pcgraph.data.provenance import TrainedItems
from pcgraph.data.statistics import Statistics
from pcgraph.data.text import as_text
from pcgraph.distributed import Peers
from pcgraph.errors import DivergenceError, UsageError
from pcgraph.learning.augmentation import augmented, image_grids
from pcgraph.learning.batching import Batches, Windows
from pcgraph.learning.checkpoints import Checkpoint, Checkpoints
from pcgraph.learning.hiding import hide
from pcgraph.learning.history import Callback, Epoch, EpochFunction
from pcgraph.learning.lanes import Lanes
from pcgraph.learning.leaps import Leaps
from pcgraph.learning.learner import Learner
from pcgraph.learning.settings import TrainSettings
from pcgraph.learning.tally import Tally
from pcgraph.learning.torch_optimizer import take_torch_optimizer
from pcgraph.model.clamps import read_clamps
from pcgraph.model.initial import generator
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.modes.next_character import RunningScore
from pcgraph.network import Network
from pcgraph.solvers.past import Past
from pcgraph.solvers.recording import Record, recorded_names
from pcgraph.solvers.result import Result
from pcgraph.streaming import FrameStream, Learning
from pcgraph.topology import Topology

# An energy costs a pass over all edges, so a long epoch measures only so many of its batches.
_MEASURED_BATCHES = 16
_CALIBRATED_ITEMS = 500

OnEpoch = Callable[["Trainer", Epoch], object]


class Trainer(Learner):
    """Trains `net` by the file's `train` line, which the keywords override.

    `optimizer` may also be a torch optimizer, with a `scheduler` and its `scheduler_every`.
    With `peers`, every process makes the same calls with the same data, and all get one result.
    """

    def __init__(self, net: Network, *, peers: Peers | None = None, **settings: Any) -> None:
        if not isinstance(net, Network):
            raise UsageError(f"a trainer needs a Network, not a {type(net).__name__}")
        torch_optimizer = take_torch_optimizer(net, settings)
        self.net, self.peers, self._keywords = net, peers, settings
        self._shown: dict[str, np.ndarray] = {}  # of the last batch
        resolved = self._resolved()
        super().__init__(net, TrainSettings(**resolved.train), torch_optimizer)
        own, delays = net.topology.train, net.topology.delays
        shared = ("solver", "steps", "step_size") if delays else ("settle", "order", "guess_weight")
        if (self.settings.settle or delays) and any(
            own.get(key) != resolved.train.get(key) for key in shared
        ):
            net.adopt(resolved)  # its queries must settle in the same way
        if peers is not None and delays:
            raise UsageError("a network with a delay trains in one process, which holds its past")
        if peers is not None:
            self.all_reduce = peers.average
        self.history: list[Epoch] = []
        """The epochs of every fit so far."""
        self._stopping = self._in_epoch = False

    def fit(
        self,
        data: Any,
        labels: Any = None,
        *,
        epochs: int | None = None,
        target: Literal["classes", "numbers"] | None = None,
        callbacks: Iterable[Callback | OnEpoch] = (),
        trace: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> list[Epoch]:
        """Train on arrays, a mapping, a data frame, a Dataset or a DataLoader; return the epochs.

        The first fit sets the network's `encoding`, and later ones keep it. `trace` records the
        middle batch of each epoch. With `resume`, a fit goes on from `checkpoint` if that exists,
        and ends with the very weights of an unbroken one. A network with a delay takes a series.
        """
        if resume and checkpoint is None:
            raise UsageError("resume needs the checkpoint's path, as checkpoint=")
        source = self._source(data if labels is None else (data, labels))
        hooks = [hook if isinstance(hook, Callback) else EpochFunction(hook) for hook in callbacks]
        earlier = len(self.history)
        self._stopping, self._learning_at_first = False, self._learning()

        with self._adopting(source, target) as encoding:
            self.prepare(source, epochs)
            batches = Batches(source, encoding, self.settings.batch, self.net.like)
            if isinstance(source, Series) and self.net.topology.delays:
                batches = Lanes(source, encoding, self.settings.batch, self.net)
            if isinstance(source, Text):
                batches = Windows(source, encoding, self.settings.batch)
            epochs = self.settings.epochs or 0
            self.begin(epochs * batches.count)
            checkpoints = None
            if checkpoint is not None and (self.peers is None or self.peers.leads):
                checkpoints = Checkpoints(Path(checkpoint), self._description(earlier + epochs))
                if checkpoints.path.exists() and not resume:
                    raise UsageError(f"{checkpoint} exists; pass resume=True to go on from it")
                if checkpoints.path.exists():
                    self._restore(checkpoints.read(), batches)
            if self.peers is not None:
                self._line_up(self.peers, batches, earlier + epochs)

        for hook in hooks:
            hook.on_start(self, earlier + epochs, batches.count)
        while len(self.history) < earlier + epochs and not self._stopping:
            try:
                self._in_epoch = True
                self.history.append(self._epoch(batches, hooks, trace))
            finally:
                self._in_epoch = False
            if self._torch_optimizer:
                self._torch_optimizer.schedule(["epoch"], self.history[-1].energy)
            for hook in hooks:
                hook.on_epoch(self, self.history[-1])
            if self.peers is not None:
                self._stopping = self.peers.from_leader(self._stopping)
            ending = self._stopping or len(self.history) == earlier + epochs
            if checkpoints and (ending or checkpoints.due()):
                checkpoints.write(self._snapshot(batches))
        self._calibrate(source)
        return self.history[earlier:]

    def _calibrate(self, source: Dataset | Stream) -> None:
        """A label's prediction has the scale of a probability, but the classes' energies do not."""
        net = self.net
        net.sharpness, line = 1.0, net.topology.modes.get("classify", {})
        if line.get("try_classes") and isinstance(source, Dataset):
            rows = generator(net.seed, "calibration").permutation(len(source))[:_CALIBRATED_ITEMS]
            with suppress(UsageError, DivergenceError):  # the first query will report it
                net.calibrate(source.take(rows))

    def _source(self, data: Any) -> Dataset | Stream:
        topology = self.net.topology
        embeds = any(edge.connect == "embedding" for edge in topology.edges)
        if embeds and isinstance(data, str | os.PathLike):
            data = as_text(data)
        if not topology.delays:
            return as_source(data)
        return as_series(
            data, shape=topology.groups[topology.input].shape if topology.input else None
        )

    def stream(self, *, resume: str | os.PathLike[str] | None = None) -> FrameStream:
        """As `Network.stream`, but the network learns from each frame once that has settled."""
        return FrameStream(self.net, self.net.description, Learning(self, self.step), resume)

    @in_plain_torch
    def step(
        self,
        given: Mapping[str, Any],
        *,
        known: Mapping[str, Any] | None = None,
        trace: bool = False,
        record: Record = False,
        read: Iterable[str] | None = None,
        past: Past | None = None,
    ) -> Result:
        """Learn from one batch, with `given` clamped, wholly or where `known`.

        The result keeps the values and errors of the groups in `read`, or of all. With `peers`,
        it is of this process's part of the batch. `past` is for a stream or a fit to pass.
        """
        result = self._take(self._learn, given, known, trace, record, read, past)
        if self._torch_optimizer:  # outside a fit, a step is an epoch of one batch
            self._torch_optimizer.schedule(["batch"] if self._in_epoch else ["batch", "epoch"])
        return result

    @in_plain_torch
    def gradients(
        self,
        given: Mapping[str, Any],
        *,
        known: Mapping[str, Any] | None = None,
        trace: bool = False,
        record: Record = False,
        read: Iterable[str] | None = None,
    ) -> Result:
        """Relax as the next `step` would, set each parameter's `.grad`, and change nothing else."""
        return self._take(self._gradients, given, known, trace, record, read)

    def _take(
        self,
        use: Callable[..., Result],
        given: Any,
        known: Any,
        trace: bool,
        record: Record,
        read: Iterable[str] | None,
        past: Past | None = None,
    ) -> Result:
        """Check a batch, move and hide its inputs, and `use` it."""
        net, topology = self.net, self.net.topology
        names = recorded_names(topology, record)
        if read is not None:
            read = tuple(
                topology.group(n).name for n in ([read] if isinstance(read, str) else read)
            )
        clamps, inputs = read_clamps(net, given, known, None)
        if past is not None:
            clamps = past.supply(clamps, inputs)
        elif topology.delays:
            raise UsageError(
                "this network has a delay, so a frame needs its past; "
                "train it by fit, or frame by frame through trainer.stream()"
            )
        if grids := image_grids(topology, net.encoding, self.settings):
            random = generator(net.seed, "moves", self._batches)
            inputs |= augmented(inputs, grids, self.settings, random)
        if self.settings.hide:
            random, share = generator(net.seed, "hide", self._batches), self.settings.hide
            clamps, self._shown = hide(net, net.encoding, clamps, inputs, share, random)
        rows = self.peers.deal(clamps.batch) if self.peers else None
        return use(clamps, inputs, trace, rows, record=names, read=read)

    @in_plain_torch
    def prepare(self, source: Dataset | Stream, epochs: int | None = None) -> None:
        """Decide the defaults for a fit to `source`, and write them into `net.topology`."""
        if self.net.encoding is None:
            raise UsageError("prepare needs the network's encoding; set it from Encoding.fit first")
        data = Statistics.of(source, self.net.encoding)
        resolved = self._resolved(epochs, fit=True, data=data)
        settings = TrainSettings(**resolved.train)
        image_grids(resolved, self.net.encoding, settings)  # a refusal must come before any change
        if settings != self.settings:
            self._configure(settings)
        self.net.adopt(resolved)
        if not self.net.fill.any():  # like the encoding, they stay as the first fit set them
            for group, fill in self.net.fills().items():
                fill.copy_(self.net.as_tensor(data.medians[group], group))

    def _resolved(self, epochs: int | None = None, **context: Any) -> Topology:
        keywords = self._keywords | ({} if epochs is None else {"epochs": epochs})
        written = defaults.unresolved(self.net.topology)
        return defaults.resolve(written, keywords, pattern_of=self.net.pattern, **context)

    def stop(self) -> None:
        """From a callback: end the fit after this epoch. Among `peers`, the leader decides."""
        self._stopping = True

    def _line_up(self, peers: Peers, batches: Batches, last_epoch: int) -> None:
        """Begin where the leader is, with its weights, its optimizer and its random state."""
        own = self._description(last_epoch)
        own["trained_on"] = own["trained_on"] and own["trained_on"]["fingerprint"]
        own["requires_grad"] = self._learning()
        if differing := peers.differences(own):
            raise UsageError(
                f"the processes of this run differ in {', '.join(differing)}; "
                "give each the same command, topology and data"
            )
        snapshot = peers.from_leader(self._snapshot(batches) if peers.leads else None)
        if snapshot is not None and not peers.leads:
            self._restore(snapshot, batches)

    @contextmanager
    def _adopting(self, source: Dataset | Stream, target: Any) -> Iterator[Encoding]:
        """Tell the network its encoding and its items, and take that back if the block fails."""
        net = self.net
        before, topology, fill = (net.encoding, net.trained_on), net.topology, net.fill.clone()
        try:
            groups = net.topology.groups.values()
            net.encoding = net.encoding or Encoding.fit(source, groups, target)
            if isinstance(source, Dataset):
                net.trained_on = TrainedItems.of(source, net.encoding, net.trained_on)
            else:
                net.trained_on = None
            yield net.encoding
        except BaseException:
            net.encoding, net.trained_on, net.fill = *before, fill
            net.adopt(topology)
            raise

    def _epoch(self, batches: Batches, hooks: list[Callback], trace: bool) -> Epoch:
        began = perf_counter()
        epoch = Epoch(len(self.history) + 1)
        tally = Tally(self.net, self.net.encoding, epoch, self.peers)
        stride, past = -(-batches.count // _MEASURED_BATCHES), batches.past
        read = past.groups if past else ()
        score = RunningScore(self.net.query("predict")) if isinstance(batches, Windows) else None
        leaps, index, middle = self._leaps(batches, hooks), 0, batches.count // 2
        for values, known in batches.epoch(self.net.seed, epoch.number):
            traced = trace and index == middle
            if score and index % stride == 0:  # which also refuses a network that peeks
                epoch.perplexity = score.add(values)
            result = self.step(values, known=known or None, trace=traced, read=read, past=past)
            if past:
                past.add(result)
            epoch.items += len(next(iter(values.values())))
            if index % stride == 0:
                tally.add(result, values, known, self._shown)
            if traced:
                epoch.trace = {name: curve.tolist() for name, curve in result.trace.items()}
                epoch.update_sizes = dict(result.update_sizes)
            index += 1
            if leaps and past:
                most = (middle if trace and index <= middle else batches.count) - index
                done = leaps.take(most, tally, -index % stride, stride)
                index, epoch.items = index + done, epoch.items + done * past.batch
            epoch.seconds = perf_counter() - began
            for hook in hooks:
                hook.on_batch(self, epoch)
        if not epoch.items:
            raise UsageError(f"the data gave no items in epoch {epoch.number}; can it be reread?")
        return epoch

    def _leaps(self, batches: Batches, hooks: list[Callback]) -> Leaps | None:
        """None if the caller's own code is to see each batch."""
        watched = type(self).step is not Trainer.step or any(
            hook.every_batch and type(hook).on_batch is not Callback.on_batch for hook in hooks
        )
        if watched or not isinstance(batches, Lanes) or not self.net.like.is_cpu:
            return None
        return Leaps(self.net, batches, self.settings.steps, self._learn_many)

    def _description(self, last_epoch: int) -> dict[str, Any]:
        """All that decides the weights, and must not change when a fit is resumed."""
        settings = {key: str(value) for key, value in asdict(self.settings).items()}
        engine = {"backend": self.net.backend, "products": self.net.products}
        settings |= self._torch_optimizer.description() if self._torch_optimizer else {}
        return settings | {"epochs": last_epoch} | engine | self.net.description()

    def _learning(self) -> list[bool]:
        return [weight.requires_grad for weight in self.net.parameters()]

    def _snapshot(self, batches: Batches) -> Checkpoint:
        random = {name: each.get_state() for name, each in batches.generators().items()}
        past = batches.past.state() if batches.past else {}
        flags = {"requires_grad": torch.tensor([self._learning_at_first, self._learning()]).byte()}
        return Checkpoint(self.net.tensors(), self.state() | random | past | flags, self.history)

    def _restore(self, checkpoint: Checkpoint, batches: Batches) -> None:
        for name, each in batches.generators().items():
            each.set_state(checkpoint.state.pop(name, each.get_state()))
        self.net.restore(checkpoint.weights)
        if (flags := checkpoint.state.pop("requires_grad", None)) is not None:
            self._learning_at_first, latest = flags.bool().tolist()
            each_weight = zip(self.net.parameters(), self._learning_at_first, latest, strict=True)
            for weight, first, last in each_weight:
                if first != last:  # a callback froze or thawed it, and will not do so again
                    weight.requires_grad_(last)
        past = batches.past
        self.load_state(past.load_state(checkpoint.state) if past else checkpoint.state)
        self.history = checkpoint.history
