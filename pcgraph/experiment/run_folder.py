"""The folder of a run, and the files that are written there."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pcgraph.data import write_predictions
from pcgraph.experiment.folder import Folder
from pcgraph.learning.history import Epoch
from pcgraph.modes.items import Items
from pcgraph.modes.outcome import Outcome
from pcgraph.system import files
from pcgraph.system.formats import write_npz
from pcgraph.topology import Topology


class RunFolder(Folder):
    LOG = "log.jsonl"
    formats: Sequence[str] = ("png",)  # of the pictures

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
        with files.replacing(self.path / f"{mode}.npz") as partial:
            write_npz(partial, outcome.arrays)
        if outcome.predictions is not None:
            with files.replacing(self.path / "predictions.csv") as partial:
                write_predictions(partial, items.need_test(), outcome.predictions)
        if outcome.write_table is not None:
            with files.replacing(self.path / f"{mode}.csv") as partial:
                outcome.write_table(partial)
        if outcome.texts:
            files.write(self.path / f"{mode}.txt", ("\n\n".join(outcome.texts) + "\n").encode())
        if outcome.draw is not None:
            self._write_picture(mode, outcome.picture(mode))

    def write_metrics(self, metrics: Mapping[str, Any]) -> None:
        files.write(self.metrics, f"{json.dumps(metrics, indent=2)}\n".encode())

    def _write_picture(self, name: str, picture: Any) -> None:
        for suffix in self.formats:
            picture.save(self.path / f"{name}.{suffix}")
