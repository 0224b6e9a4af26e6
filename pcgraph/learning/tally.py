"""Keeps an epoch's energy and accuracy up to date."""

import numpy as np
import torch

from pcgraph.data.encoding import Arrays, Encoding
from pcgraph.distributed import Peers
from pcgraph.learning.history import Epoch
from pcgraph.model.circuit import Circuit
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.solvers.result import Result


class Tally:
    def __init__(
        self, net: Circuit, encoding: Encoding | None, epoch: Epoch, peers: Peers | None
    ) -> None:
        self._net, self._epoch, self._peers = net, epoch, peers
        self._label = encoding.label if encoding and encoding.classes else None
        if all(edge.target != self._label for edge in net.topology.edges):
            self._label = None  # nothing predicts it, so there is no guess
        self._sums = torch.zeros(4, dtype=torch.float64, device="cpu")

    def reads(self) -> dict[object, int]:
        """The reports of a result that `add` needs, and their sizes."""
        groups, label = self._net.topology.groups, self._label
        return {"energy": 1} | ({("guess", label): groups[label].size} if label else {})

    @in_plain_torch
    def add(self, result: Result, values: Arrays, known: Arrays, shown: Arrays) -> None:
        """An item counts for the accuracy if it has a label, and none of its input was hidden."""
        count = len(next(iter(values.values())))
        rows = self._peers.rows(count) if self._peers else slice(0, count)
        own = rows.stop - rows.start
        right = np.zeros(0, bool)
        if self._label is not None:
            guesses = result.first_guess(self._label).flatten(1).argmax(dim=1).numpy(force=True)
            truth = self._net.as_tensor(values[self._label], self._label).reshape(count, -1)
            right = guesses[:own] == truth[rows].argmax(dim=1).numpy(force=True)
            masks = [mask for group, mask in shown.items() if group != self._label]
            masks += [known[self._label]] if self._label in known else []
            counts = np.ones(count, bool)
            for mask in masks:
                counts &= mask.reshape(count, -1).all(axis=1)
            if self._label in shown:
                counts &= ~shown[self._label][:, 0]
            right = right[counts[rows]]
        energy = float(result.energy[:own].sum(dtype=torch.float64))
        sums = self._sums.new_tensor([energy, own, int(right.sum()), len(right)])
        self._sums = self._sums + (self._peers.total(sums) if self._peers else sums)
        energy, items, hits, labelled = self._sums.tolist()
        self._epoch.energy = energy / items
        self._epoch.accuracy = hits / labelled if labelled else None
