"""The folder of a run: what is written there, and resuming from it."""

import json
import logging
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pcgraph.data import write_predictions
from pcgraph.errors import PCGraphError
from pcgraph.experiment.claiming import Folder
from pcgraph.learning.checkpoints import require_same_run
from pcgraph.learning.history import Callback
from pcgraph.model import container
from pcgraph.modes.outcome import Outcome
from pcgraph.system import files
from pcgraph.trainer import OnEpoch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pcgraph.experiment.runner import OnMode, Run

_log = logging.getLogger("pcgraph")


class RunFolder(Folder):
    LOG = "log.jsonl"

    def __init__(self, path: Path, resumed: bool) -> None:
        super().__init__(path, resumed)
        self.model = path / "model.safetensors"
        self.checkpoint = path / "checkpoint.safetensors"
        self.metrics = path / "metrics.json"

    def can_resume(self) -> bool:
        return self.checkpoint.exists()

    def record(
        self, run: "Run", callbacks: Iterable[Callback | OnEpoch], on_mode: "OnMode | None" = None
    ) -> None:
        """Carry out `run`, writing each result as soon as there is one."""
        if self.model.exists():
            tensors, saved = container.read(self.model)
            require_same_run(self.model, saved, run.net.description())
            run.net.restore(tensors)
        if self.metrics.exists():
            _log.info("%s had finished, and stays as it is", self.path)
            run.outcomes = dict(run.answers(on_mode))
            return
        _log.addHandler(self.log)
        try:
            self._write_start(run)
            if not self.model.exists():
                run.train([self.log, *callbacks], checkpoint=self.checkpoint, resume=self.resumed)
                self._write_curves(run)
                run.net.save(self.model)
            self.checkpoint.unlink(missing_ok=True)
            for mode, outcome in run.answers(on_mode):
                self._write_outcome(run, mode, outcome)
            files.write(self.metrics, f"{json.dumps(run.metrics, indent=2)}\n".encode())
            self.log.write("end")
        except (PCGraphError, KeyboardInterrupt) as error:
            with suppress(files.WriteError):
                self.log.write("stop", cause=str(error) or "interrupted")
            raise
        finally:
            _log.removeHandler(self.log)

    def _write_start(self, run: "Run") -> None:
        self.log.write(
            "resume" if self.resumed else "start",
            source=run.source,
            modes=run.modes,
            options={name: value for name, value in vars(run.options).items() if value is not None},
            train=run.trainer and asdict(run.trainer.settings),
        )

    def _write_curves(self, run: "Run") -> None:
        if not run.history:
            return
        from pcgraph import pictures

        # No mode can have a hyphen in its name, so these never take a mode's place.
        if len(run.history) > 1 or not run.history[-1].trace:
            self._write_picture("energy-curves", pictures.training_curves(run.history))
        if run.history[-1].trace:
            self._write_picture("energy-trace", pictures.energy_trace(run.history[-1].trace))
            self._write_picture("update-sizes", pictures.update_sizes(run.history))

    def _write_outcome(self, run: "Run", mode: str, outcome: Outcome) -> None:
        self.log.write("mode", mode=mode, metrics=outcome.metrics)
        _write_arrays(self.path / f"{mode}.npz", outcome.arrays)
        if mode in ("classify", "predict"):
            with files.replacing(self.path / "predictions.csv") as partial:
                write_predictions(partial, run.items.need_test(), outcome.arrays["predicted"])
        self._write_picture(mode, outcome.picture(mode))

    def _write_picture(self, name: str, figure: "Figure") -> None:
        from pcgraph import pictures

        files.write(self.path / f"{name}.png", pictures.png(figure))


def _write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As `np.savez`, which would take a group named `file` for its own argument."""
    with files.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
