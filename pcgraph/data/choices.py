"""What a user may say about a table's columns, to overrule the guesses of `columns.py`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile

from pcgraph.data.dataset import NoSuchLabelError, find_name
from pcgraph.errors import DataError, unknown

UNNAMED = re.compile(r"|Unnamed: [\d.]+|\.\.\.\d+")  # as pandas and R call such columns
_OPTIONS = ("ignore", "words", "numbers")


@dataclass
class Choices:
    """What the user said about the columns. Each is a name, a number from 1, "first" or "last"."""

    label: str | None = None
    ignore: Sequence[str] = ()
    words: Sequence[str] = ()
    numbers: Sequence[str] = ()

    def __post_init__(self) -> None:
        for option in _OPTIONS:
            names = getattr(self, option)
            names = () if names is None else [names] if isinstance(names, str) else names
            setattr(self, option, tuple(map(str, names)))

    def among(self, columns: list[str], source: str) -> tuple[dict[str, str], str | None]:
        """The option that names each of `columns`, if any does, and the label's column."""
        chosen: dict[str, str] = {}
        for option in _OPTIONS:
            for name in getattr(self, option):
                column = _find_column(name, columns)
                if column is None:
                    raise DataError(f"{source}: {option}: {unknown('column', name, columns)}")
                if chosen.setdefault(column, option) != option:
                    raise DataError(f"{source}: both {chosen[column]} and {option} name '{column}'")
        if self.label is None:
            return chosen, None
        label = _find_column(str(self.label), columns)
        if label is None:
            raise NoSuchLabelError(f"{source}: {unknown('label column', str(self.label), columns)}")
        if chosen.get(label) == "ignore":
            raise DataError(f"{source}: '{label}' is the label, so it cannot be ignored")
        return chosen, label

    @property
    def name_columns(self) -> bool:
        return bool(self.ignore or self.words or self.numbers)

    def refuse_for(self, source: str) -> None:
        if self.name_columns:
            raise DataError(
                f"ignore, words and numbers name columns of a table file or a data frame, "
                f"which {source} is not"
            )


def how_to_say(name: str, column: str) -> str:
    """The option that overrules a guess, for a message."""
    return f"--{name} {column if column.isidentifier() else repr(column)} ({name}= in Python)"


def _find_column(name: str, columns: list[str]) -> str | None:
    places = {str(number): column for number, column in enumerate(columns, 1)}
    named = list(dropwhile(UNNAMED.fullmatch, columns))
    places |= dict(zip(("first", "last"), named[:1] + named[-1:], strict=False))
    return find_name(name, columns) or places.get(name)
