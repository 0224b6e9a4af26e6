"""A .pct text, and how a mistake is shown against it."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property

from lark import Token

from pcgraph.errors import TopologyError
from pcgraph.language.scopes import copies_around
from pcgraph.topology import limits
from pcgraph.topology.mistakes import Mistake

_CONTEXT = 70  # characters shown on each side of a mistake


class Override(str):
    """A name that came from `--set` or `params=`, and so has no place in the file."""

    key: str


class Source:
    def __init__(self, text: str, name: str, limited: bool = True) -> None:
        if not isinstance(text, str):
            raise TopologyError(
                f"expected .pct text, not {type(text).__name__}; load() opens files"
            )
        if limited:
            check_length(len(text), name)
        self.name, self.limited = name, limited
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def place(self, where: object) -> str:
        place = f"{self.name}, line {_position(where)[0]}".removeprefix("<text>, ")
        copy = next(copies_around(where), None)
        return f"{place}, in {copy.name} of line {copy.use.line}" if copy else place

    def error(self, mistakes: Sequence[Mistake]) -> TopologyError:
        """One error that shows all the mistakes, in the order of the file."""
        ordered = sorted(mistakes, key=lambda mistake: _position(mistake.where))
        shown = [self._shown(*mistake) for mistake in ordered]
        if len(shown) >= limits.MISTAKES_SHOWN:
            shown.append(f"stopped after {len(shown)} mistakes")
        return TopologyError("\n".join(shown))

    def _shown(self, where: object, cause: str) -> str:
        if isinstance(where, Override):
            return f"{self.name}: --set {where.key}: {_printable(cause)}"
        line, column = _position(where)
        if not line:
            return f"{self.name}: {_printable(cause)}"
        text = self.lines[line - 1]
        before, after = text[: column - 1], text[column - 1 :]
        before = _printable(before if len(before) <= _CONTEXT else f"...{before[-_CONTEXT:]}")
        after = _printable(after if len(after) <= _CONTEXT else f"{after[:_CONTEXT]}...")
        carets = "^" * max(1, _width(after[: len(str(getattr(where, "original", where)))]))
        uses = "".join(
            f"\n    in '{_printable(copy.name)}', which line {copy.use.line} makes from the block "
            f"'{_printable(copy.block)}'"
            for copy in copies_around(where)
        )
        return (
            f"{self.name}:{line}:{column}: {_printable(cause)}\n"
            f"    {before}{after}\n    {' ' * _width(before)}{carets}{uses}"
        )


def check_length(length: int, name: str) -> None:
    if length > limits.FILE_BYTES:
        raise TopologyError(f"{name}: a .pct file is at most {limits.FILE_BYTES // 2**20} MB")


def _position(where: object) -> tuple[int, int]:
    return (where.line or 0, where.column or 0) if isinstance(where, Token) else (0, 0)


def _printable(text: str) -> str:
    """Tabs would shift the caret, and other control characters would drive the terminal."""
    text = text if len(text) <= 600 else f"{text[:300]}...{text[-300:]}"
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def _width(text: str) -> int:
    """The number of terminal columns that the text takes."""
    marks = sum(unicodedata.category(c) in ("Mn", "Me") for c in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(c) in "WF" for c in text)
