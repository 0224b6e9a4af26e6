"""Collect every mistake in a description, so that one pass reports them all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pcgraph.errors import TopologyError
from pcgraph.topology import limits
from pcgraph.topology.options import OPTIONS, Kind, check_into


class Mistake(NamedTuple):
    """`where` is whatever the front end passed in: from the parser, a token with its position."""

    where: object
    cause: str


class Option(NamedTuple):
    key: str
    value: Any
    where: object = None  # of the value


class TooManyMistakes(TopologyError):
    """Ends the pass once as many mistakes are known as will be shown."""


class Mistakes(list[Mistake]):
    def add(self, where: object, cause: str) -> None:
        if not any(_repeats(earlier, where, cause) for earlier in self):
            self.append(Mistake(where, cause))
        if len(self) >= limits.MISTAKES_SHOWN:
            raise TooManyMistakes("\n".join(mistake.cause for mistake in self))

    @contextmanager
    def at(self, where: object) -> Iterator[None]:
        """Record an error raised in the block, and carry on after it."""
        try:
            yield
        except TooManyMistakes:
            raise
        except TopologyError as error:
            self.add(where, str(error))

    def checked(self, kind: Kind, options: Sequence[Option]) -> dict[str, Any]:
        """The valid options in canonical form. The others are recorded."""
        result: dict[str, Any] = {}
        self.check_once(options)
        for key, value, where in options:
            known = key.partition(".")[0] in OPTIONS[kind]
            with self.at(where if known else key):
                check_into(result, kind, key, value)
        return result

    def check_once(self, options: Sequence[Option]) -> None:
        seen = set()
        for key, _, _ in options:
            if key in seen:
                self.add(key, f"the option '{key}' is given twice")
            seen.add(key)


def _repeats(earlier: Mistake, where: object, cause: str) -> bool:
    """The words of a block's copies share an `original`, and one copy's mistake stands for all."""
    if earlier.where is where:
        return earlier.cause == cause
    return getattr(earlier.where, "original", 0) is getattr(where, "original", None)


def option_at(options: Sequence[Option], key: str, default: object = None) -> object:
    """The option's name as it was written, which carries its place in the file."""
    return next((option.key for option in options if option.key == key), default)
