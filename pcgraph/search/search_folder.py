"""The folder of a search, whose log holds each trial from the moment that it ends."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from pcgraph.errors import UsageError
from pcgraph.experiment.folder import Folder
from pcgraph.search.trials import Trial


class SearchFolder(Folder):
    LOG = "trials.jsonl"

    def begin(self, identity: Mapping[str, Any]) -> list[Trial]:
        """The earlier trials that need no repeating. `identity` must be as it was when they ran."""
        identity = json.loads(json.dumps(identity))
        trials, earlier = [], identity
        for number, line in enumerate(self.log.path.read_bytes().splitlines(), 1):
            try:
                entry = json.loads(line.strip() or "{}")
                earlier = entry.get("identity", earlier)
                if entry.get("event") == "trial" and earlier.keys() == identity.keys():
                    trials.append(Trial(**{each.name: entry[each.name] for each in fields(Trial)}))
                elif entry.get("event") == "trial":
                    self._refuse("by another command or another version of pcgraph")
            except ValueError, KeyError, AttributeError:
                raise UsageError(
                    f"line {number} of {self.log.path} is damaged; delete that line to go on"
                ) from None
        for key in identity if trials else ():
            if earlier.get(key) != identity[key]:
                self._refuse(f"with other {key}")
        self.log.write("resume" if self.resumed else "start", identity=identity)
        return [trial for trial in trials if trial.status not in ("crashed", "refused")]

    def _refuse(self, how: str) -> None:
        raise UsageError(
            f"cannot resume in {self.path}: its trials were made {how}; "
            "repeat the command as it was, or choose another folder"
        )
