"""What a user may say about a table's columns, to overrule the guesses of `columns.py`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile

from pcgraph.data.dataset import NoSuchLabelError, find_name
from pcgraph.data.dates import ORDERS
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
    time: Sequence[str] = ()
    sequence: Sequence[str] = ()
    dates: str | None = None
    """One of `dates.ORDERS`. Only a series has these last three."""

    def __post_init__(self) -> None:
        if self.dates is not None:
            given, self.dates = self.dates, re.sub("[-_]", " ", self.dates.lower())
            if self.dates not in ORDERS:
                spelt = [order.replace(" ", "-") for order in ORDERS]
                raise DataError(unknown("order of dates", given, spelt))
        for option in (*_OPTIONS, "time", "sequence"):
            names = getattr(self, option)
            names = () if names is None else [names] if isinstance(names, str) else names
            setattr(self, option, tuple(map(str, names)))

    def among(self, columns: list[str], source: str) -> tuple[dict[str, str], str | None]:
        """The option that names each of `columns`, if any does, and the label's column."""
        chosen: dict[str, str] = {}
        for option in _OPTIONS:
            for column in self.columns_of(option, columns, source):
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

    def columns_of(self, option: str, columns: list[str], source: str) -> list[str]:
        """Those of `columns` that an option names."""
        found = []
        for name in getattr(self, option):
            if (column := _find_column(name, columns)) is None:
                raise DataError(f"{source}: {option}: {unknown('column', name, columns)}")
            found.append(column)
        return found

    @property
    def name_columns(self) -> bool:
        return bool(self.ignore or self.words or self.numbers or self.time or self.sequence)

    def refuse_for(self, source: str) -> None:
        if self.name_columns or self.dates:
            of_series = self.time or self.sequence or self.dates
            options = "time, sequence and dates" if of_series else "ignore, words and numbers"
            raise DataError(
                f"{options} name columns of a table file or a data frame, which {source} is not"
            )


def how_to_say(name: str, column: str) -> str:
    """The option that overrules a guess, for a message."""
    return f"--{name} {column if column.isidentifier() else repr(column)} ({name}= in Python)"


def _find_column(name: str, columns: list[str]) -> str | None:
    places = {str(number): column for number, column in enumerate(columns, 1)}
    named = list(dropwhile(UNNAMED.fullmatch, columns))
    places |= dict(zip(("first", "last"), named[:1] + named[-1:], strict=False))
    return find_name(name, columns) or places.get(name)
