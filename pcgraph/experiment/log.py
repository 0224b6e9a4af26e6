"""The JSON Lines log of a run."""

import json
import logging
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcgraph.learning.history import Callback, Epoch
from pcgraph.system.files import WriteError

if TYPE_CHECKING:
    from pcgraph.trainer import Trainer


class RunLog(Callback, logging.Handler):
    """One object a line, each with its `event` and `time`. Takes epochs and warnings."""

    def __init__(self, path: Path) -> None:
        super().__init__(logging.WARNING)
        self.path = path

    def write(self, event: str, **details: Any) -> None:
        time = datetime.now().astimezone().isoformat(timespec="milliseconds")
        line = json.dumps({"event": event, "time": time, **details}, default=str)
        try:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(line + "\n")
        except OSError as error:
            raise WriteError(self.path, error) from error

    def drop_partial_line(self) -> None:
        """A killed run or a full disk may have left half a line."""
        with self.path.open("rb+") as file:
            file.truncate(file.read().rfind(b"\n") + 1)

    def on_epoch(self, trainer: Trainer, epoch: Epoch) -> None:
        figures = {name: value for name, value in asdict(epoch).items() if value not in (None, {})}
        self.write("epoch", epoch=figures.pop("number"), **figures)

    def emit(self, record: logging.LogRecord) -> None:
        self.write("warning", message=record.getMessage())
