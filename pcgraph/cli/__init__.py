"""The `pcgraph` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from pcgraph.cli import check, draw, explore, fmt, run, sweep

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(run.run)
app.command()(sweep.sweep)
app.command()(explore.explore)
app.command()(check.check)
app.command()(draw.draw)
app.command()(fmt.fmt)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pcgraph {version('pcgraph')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Predictive-coding networks of any shape, from a small text file."""


def _exit_quickly() -> None:
    """Or Python spends 0.3 s taking torch apart. Triton would list all that is left as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    atexit.register(_exit_quickly)
    if sys.platform == "win32" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe would get a code page, which lacks names
    app(arguments, prog_name="pcgraph")
