"""The folder of a run, and the files that are written there."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph.data import write_predictions
from pcgraph.experiment.folder import Folder
from pcgraph.learning.history import Epoch
from pcgraph.modes.items import Items
from pcgraph.modes.outcome import Outcome
from pcgraph.system import files
from pcgraph.topology import Topology


class RunFolder(Folder):
    LOG = "log.jsonl"

    def __init__(self, path: Path, resumed: bool) -> None:
        super().__init__(path, resumed)
        self.model = path / "model.safetensors"
        self.checkpoint = path / "checkpoint.safetensors"
        self.metrics = path / "metrics.json"

    def can_resume(self) -> bool:
        return self.checkpoint.exists()

    def write_topology(self, topology: Topology) -> None:
        files.write(self.path / "resolved.pct", topology.to_pct(reasons=True).encode())

    def write_curves(self, history: Sequence[Epoch]) -> None:
        if not history:
            return
        from pcgraph import pictures

        # No mode can have a hyphen in its name, so these never take a mode's place.
        if len(history) > 1 or not history[-1].trace:
            self._write_picture("energy-curves", pictures.training_curves(history))
        if history[-1].trace:
            self._write_picture("energy-trace", pictures.energy_trace(history[-1].trace))
            self._write_picture("update-sizes", pictures.update_sizes(history))

    def write_outcome(self, mode: str, outcome: Outcome, items: Items) -> None:
        self.log.write("mode", mode=mode, metrics=outcome.metrics)
        _write_arrays(self.path / f"{mode}.npz", outcome.arrays)
        if outcome.predictions is not None:
            with files.replacing(self.path / "predictions.csv") as partial:
                write_predictions(partial, items.need_test(), outcome.predictions)
        self._write_picture(mode, outcome.picture(mode))

    def write_metrics(self, metrics: Mapping[str, Any]) -> None:
        files.write(self.metrics, f"{json.dumps(metrics, indent=2)}\n".encode())

    def _write_picture(self, name: str, figure: Any) -> None:
        from pcgraph import pictures

        files.write(self.path / f"{name}.png", pictures.png(figure))


def _write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As `np.savez`, which would take a group named `file` for its own argument."""
    with files.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in arrays.items():
            plain = array.astype(str) if array.dtype == object else array  # or it would be a pickle
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, plain, allow_pickle=False)
