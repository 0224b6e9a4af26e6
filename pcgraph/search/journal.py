"""The folder of a search, whose log holds each trial from the moment that it ends."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from typing import Any

from filelock import FileLock, Timeout

from pcgraph.errors import UsageError
from pcgraph.experiment.claiming import Folder
from pcgraph.search.trials import Trial


class Journal(Folder):
    LOG = "trials.jsonl"

    @contextmanager
    def opened(self, identity: Mapping[str, Any]) -> Iterator[list[Trial]]:
        """The trials that need no repeating. `identity` must be what it was when they ran."""
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise UsageError(f"a search is still running in {self.path}") from None
        try:
            earlier = self._read(json.loads(json.dumps(identity)))
            self.log.write("resume" if self.resumed else "start", identity=identity)
            yield [trial for trial in earlier if trial.status not in ("crashed", "refused")]
        finally:
            lock.release()

    def add(self, trial: Trial) -> None:
        self.log.write("trial", **asdict(trial))

    def _read(self, identity: Mapping[str, Any]) -> list[Trial]:
        trials, begun_as = [], identity
        for number, line in enumerate(self.log.path.read_bytes().splitlines(), 1):
            try:
                entry = json.loads(line.strip() or '{"event": "nothing"}')
                begun_as = entry.get("identity", begun_as)
                if entry["event"] == "trial":
                    trials.append(Trial(**{each.name: entry[each.name] for each in fields(Trial)}))
            except (ValueError, KeyError, AttributeError):
                raise UsageError(
                    f"line {number} of {self.log.path} is damaged; delete that line to go on"
                ) from None
        for key in identity if trials else ():
            if begun_as.get(key) != identity[key]:
                raise UsageError(
                    f"cannot resume in {self.path}: its trials were made with other {key}; "
                    "repeat the command as it was, or choose another folder"
                )
        return trials
