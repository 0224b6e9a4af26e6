"""The exceptions that pcgraph raises, and the hint that goes with a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches


class PCGraphError(Exception):
    """The base of every error that pcgraph raises on purpose."""


class UsageError(PCGraphError):
    """A mistake that the caller can mend: a name, a setting, a shape or a file."""


class TopologyError(UsageError):
    """A mistake in the description of a network."""


class DataError(UsageError):
    """Data that cannot be read, or that does not fit the network."""


class ModelFileError(UsageError):
    """A saved model that cannot be opened."""


class DivergenceError(PCGraphError):
    """A value stopped being finite. The weights are those from before it did."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """Say that `name` is no `kind`, with the nearest choice or else a list of them."""
    known = {choice.casefold(): choice for choice in choices}
    message = f"unknown {kind} '{name}'"
    if nearest := get_close_matches(name.casefold(), known, n=1):
        return f"{message}; did you mean '{known[nearest[0]]}'?"
    if 0 < len(known) <= 16:
        return f"{message}; choose from {', '.join(known.values())}"
    return message
