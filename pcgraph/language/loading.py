"""Compile a text, a file, or a shipped topology by its name."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pcgraph.errors import TopologyError, unknown
from pcgraph.language.compiler import compile_source
from pcgraph.language.source import Source, check_length
from pcgraph.system.resources import TOPOLOGIES
from pcgraph.topology import Topology


def parse(
    text: str,
    *,
    params: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Any] | None = None,
    limited: bool = True,
) -> Topology:
    """Compile .pct text. A TopologyError lists every mistake in it.

    `params` overrides params and settings: {"width": 64, "train.lr": 1e-3}. A string there is
    read as a .pct value. `shapes` fills the sensory groups that are declared without one.
    Mask files are not opened until their connections are needed. `limited=False` lifts the
    limits on the text's length, which the printed text of a very large topology may pass.
    """
    return compile_source(Source(text, "<text>", limited), params or {}, shapes or {}, None)


def load(
    path: str | os.PathLike[str],
    *,
    params: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Any] | None = None,
) -> Topology:
    """As `parse`, from a file or a shipped name. Mask paths are relative to the file."""
    file = locate(path)
    source = Source(read_source(file), str(file))
    return compile_source(source, params or {}, shapes or {}, file.absolute().parent)


def shipped() -> dict[str, Path]:
    """The topologies that come with the package, by name."""
    return {path.stem: path for path in sorted(TOPOLOGIES.glob("*.pct"))}


def locate(path: str | os.PathLike[str]) -> Path:
    """The file itself if there is one, or else the shipped topology of that name."""
    file, known = Path(path), shipped()
    if os.path.isfile(file):  # noqa: PTH113 - unlike Path.is_file, it never raises
        return file
    if file.parent != Path():
        nearest = f"; the shipped one is called '{file.stem}'" * (file.stem in known)
        raise TopologyError(f"there is no such file as {file}{nearest}")
    name = file.name.removesuffix(".pct")
    if name not in known:
        raise TopologyError(f"there is no such file as {file}: {unknown('topology', name, known)}")
    return known[name]


def read_source(file: Path) -> str:
    try:
        check_length(file.stat().st_size, str(file))
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise TopologyError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise TopologyError(f"cannot read {file}: {error.strerror}") from None
