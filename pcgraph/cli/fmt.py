"""`pcgraph fmt`: lay topology files out in the standard way."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pcgraph.cli import console
from pcgraph.system import files


def fmt(
    paths: Annotated[list[Path], Argument(metavar="FILE...", help=".pct files.")],
    check: Annotated[
        bool, Option("--check", help="Change nothing; exit 1 if a file would change.")
    ] = False,
) -> None:
    """Rewrite topology files with standard spacing, keeping their comments."""
    with console.reporting():
        from pcgraph.language import format_source, read_source

        # Every file is formatted before any is written, so that a mistake changes none.
        texts = {path: read_source(path) for path in paths}
        formatted = {path: format_source(text, str(path)) for path, text in texts.items()}
        changed = [path for path in texts if formatted[path] != texts[path]]
        for path in changed:
            if not check:
                files.write(path, formatted[path].encode())
            console.say(f"{'would format' if check else 'formatted'} {path}")
        if check and changed:
            raise Exit(console.FAILED)
