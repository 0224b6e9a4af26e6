"""The folder of a run: claiming one, resuming in it, and what is written there."""

import json
import logging
import re
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pcgraph import files
from pcgraph.data import write_predictions
from pcgraph.errors import PCGraphError, UsageError
from pcgraph.experiment.log import RunLog
from pcgraph.history import Callback
from pcgraph.saving import container
from pcgraph.saving.checkpoints import require_same_run
from pcgraph.tasks import Outcome
from pcgraph.trainer import OnEpoch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pcgraph.experiment.runner import OnMode, Run

_log = logging.getLogger("pcgraph")
_LOG = "log.jsonl"
_RUNS = Path("runs")


class _Taken(UsageError):
    pass


class RunFolder:
    """A folder belongs to the run that created its log, so that no run overwrites another."""

    def __init__(self, path: Path, resumed: bool) -> None:
        self.path, self.resumed = path, resumed
        self.model = path / "model.safetensors"
        self.checkpoint = path / "checkpoint.safetensors"
        self.metrics = path / "metrics.json"
        self.log = RunLog(path / _LOG)

    @classmethod
    def claim(cls, path: Path, resume: bool = False) -> "RunFolder":
        """Take a new or empty folder or, with `resume`, that of an earlier run."""
        folder = cls(path, resumed=resume and (path / _LOG).is_file())
        try:
            if folder.resumed:
                folder.log.mend()
                for leftover in path.glob(f".*{files.PARTIAL}"):
                    leftover.unlink()
                return folder
            if path.is_file():
                raise UsageError(f"{path} is a file; the run needs a folder")
            path.mkdir(parents=True, exist_ok=True)
            if any(not entry.name.startswith(".") for entry in path.iterdir()):
                raise FileExistsError
            folder.log.path.touch(exist_ok=False)
        except FileExistsError:
            other = ", or add --resume to go on with its run" if folder.checkpoint.exists() else ""
            raise _Taken(
                f"{path} is not empty, and a run never overwrites; choose another folder{other}"
            ) from None
        except OSError as error:
            raise UsageError(f"cannot write to {path}: {error.strerror}") from None
        return folder

    @classmethod
    def under_runs(cls, name: str, resume: bool = False) -> "RunFolder":
        """A new folder named by `name` and the time or, with `resume`, the latest such."""
        if resume:
            pattern = re.compile(rf"{re.escape(name)}-\d{{8}}-\d{{6}}(-\d+)?")
            own = [
                log.parent for log in _RUNS.glob(f"*/{_LOG}") if pattern.fullmatch(log.parent.name)
            ]
            if own:
                return cls.claim(max(own), resume=True)
        stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
        for number in count(1):
            with suppress(_Taken):
                return cls.claim(_RUNS / (stem if number == 1 else f"{stem}-{number}"))
        raise AssertionError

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
