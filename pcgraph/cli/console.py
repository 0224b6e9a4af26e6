"""Talking to the user: results on standard output, all else on standard error."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pcgraph.errors import PCGraphError, UsageError

FAILED, MISTAKE, INTERRUPTED = 1, 2, 130
_UNWRAPPED = 200


def _console(stderr: bool) -> Console:
    """Markup is off, so that a name such as `a[red]` is shown as it was written."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED
    return console


results, messages = _console(stderr=False), _console(stderr=True)


def say(text: str, heading: str = "", style: str = "") -> None:
    """Lines are left unwrapped, so that a caret stays under its column."""
    messages.print(Text.assemble((heading and f"{heading}: ", style), text), soft_wrap=True)


def show(text: str) -> None:
    results.print(text, soft_wrap=True)


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[str] = ()
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(
            heading, justify="right" if heading in numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*row)
    results.print(table)
    results.line()


def keeping_results_clean() -> AbstractContextManager[object]:
    """Send what libraries print, such as Ray on a dead worker, to standard error."""
    return redirect_stdout(sys.stderr)


class _Notices(logging.Handler):
    """Shows each of the package's log messages once."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if text not in self._shown:
            self._shown.add(text)
            say(text, "warning" if record.levelno >= logging.WARNING else "note", "yellow")


@contextmanager
def reporting() -> Iterator[None]:
    """Show the log, and turn whatever goes wrong into a message and an exit code."""
    log, notices = logging.getLogger("pcgraph"), _Notices()
    level = log.level
    log.addHandler(notices)
    log.setLevel(logging.INFO)
    try:
        yield
    except typer.Exit, BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("PCGRAPH_TRACEBACK"):
            raise
        raise typer.Exit(_report(error)) from None
    finally:
        log.removeHandler(notices)
        log.setLevel(level)


def _report(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        say("interrupted")
    elif isinstance(error, PCGraphError):
        say(str(error), "error", "bold red")
    else:
        say(f"{type(error).__name__}: {error}", "error", "bold red")
        say("Set PCGRAPH_TRACEBACK=1 to see where this happened.")
    for note in getattr(error, "__notes__", ()):
        say(note)
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    return MISTAKE if isinstance(error, UsageError) else FAILED
