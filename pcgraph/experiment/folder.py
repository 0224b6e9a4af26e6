"""The folder of a run or a search: a new one, or an earlier one to resume in."""

import logging
import re
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import ClassVar, Self

from filelock import FileLock, Timeout

from pcgraph.errors import UsageError
from pcgraph.experiment.log import RunLog
from pcgraph.system import files

_RUNS = Path("runs")


class _Taken(UsageError):
    pass


class Folder:
    """A folder belongs to the run that created its log, so that no run overwrites another.

    A claimed folder is locked until `close`, the end of a `with` block or the end of the process.
    """

    LOG: ClassVar[str]
    LOCK = ".run.lock"

    def __init__(self, path: Path, resumed: bool) -> None:
        self.path, self.resumed = path, resumed
        self.log = RunLog(path / self.LOG)
        self._lock = FileLock(path / self.LOCK, blocking=False, thread_local=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._lock.release()

    def can_resume(self) -> bool:
        return self.log.path.exists()

    @classmethod
    def chosen(cls, path: Path | None, name: str, resume: bool) -> Self:
        """The folder at `path` or, without one, under runs/."""
        folder = cls.under_runs(name, resume) if path is None else cls.claim(path, resume)
        if resume and not folder.resumed:
            logging.getLogger("pcgraph").info(
                "there is no run to resume, so this one starts afresh"
            )
        return folder

    @classmethod
    def claim(cls, path: Path, resume: bool = False) -> Self:
        """Take a new or empty folder or, with `resume`, that of an earlier run."""
        folder = cls(path, resumed=resume and (path / cls.LOG).is_file())
        try:
            if folder.resumed:
                folder._lock.acquire()
                folder.log.drop_partial_line()
                for leftover in path.glob(f".*{files.PARTIAL}"):
                    leftover.unlink()
                return folder
            if path.is_file():
                raise UsageError(f"{path} is a file; the run needs a folder")
            path.mkdir(parents=True, exist_ok=True)
            if any(not entry.name.startswith(".") for entry in path.iterdir()):
                raise FileExistsError
            folder.log.path.touch(exist_ok=False)
            folder._lock.acquire()
        except Timeout:
            raise _Taken(f"a run or a search is still running in {path}") from None
        except FileExistsError:
            other = ", or add --resume to go on with its run" if folder.can_resume() else ""
            raise _Taken(
                f"{path} is not empty, and a run never overwrites; choose another folder{other}"
            ) from None
        except OSError as error:
            raise UsageError(f"cannot write to {path}: {error.strerror}") from None
        return folder

    @classmethod
    def under_runs(cls, name: str, resume: bool = False) -> Self:
        """A new folder named by `name` and the time or, with `resume`, the latest such."""
        if resume:
            pattern = re.compile(rf"{re.escape(name)}-\d{{8}}-\d{{6}}(-\d+)?")
            own = [
                log.parent
                for log in _RUNS.glob(f"*/{cls.LOG}")
                if pattern.fullmatch(log.parent.name)
            ]
            if own:
                return cls.claim(max(own), resume=True)
        stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
        for number in count(1):
            with suppress(_Taken):
                return cls.claim(_RUNS / (stem if number == 1 else f"{stem}-{number}"))
        raise AssertionError
