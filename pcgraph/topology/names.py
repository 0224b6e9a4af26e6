"""The names of neurons, and how a group's `names=` picks its neurons from a mask's."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from pcgraph.errors import TopologyError, unknown

Names = tuple[str, ...]


def name_text(name: object) -> str:
    """Without stray spaces, and on one line as a .pct string must be."""
    return unicodedata.normalize("NFC", " ".join(str(name).split()))


def escaped(name: str) -> str:
    """In `names=`, one star stands for any text and two for a star."""
    return name.replace("*", "**")


def is_wildcard(item: str) -> bool:
    return "*" in item.replace("**", "")


def select(items: Sequence[str], available: Sequence[str], taken: Collection[str]) -> Names:
    """The neurons that `names=items` stands for. A wildcard skips those that are `taken`."""
    chosen = []
    for item in items:
        if not is_wildcard(item):
            chosen.append(item.replace("**", "*"))
            continue
        if not available:
            raise TopologyError(
                f"'{item}' needs a mask with named neurons on an edge of this group"
            )
        matching = [name for name in available if _matches(item, name)]
        if not matching:
            raise TopologyError(f"'{item}' matches no neuron; the mask has {listed(available)}")
        if all(name in taken for name in matching):
            raise TopologyError(f"every neuron that '{item}' matches is in a group declared above")
        chosen += [name for name in matching if name not in taken]
    return tuple(dict.fromkeys(chosen))


def _matches(wildcard: str, name: str) -> bool:
    # Names hold no line break, so it can stand in for a literal star.
    first, *middle, last = wildcard.replace("**", "\n").split("*")
    steps = "".join(f"(?>.*?{re.escape(part)})" for part in middle)  # atomic: no backtracking
    expression = f"{re.escape(first)}{steps}.*{re.escape(last)}"
    return bool(re.fullmatch(expression, name.replace("*", "\n"), re.DOTALL))


def check_known(names: Iterable[str], known: Collection[str]) -> None:
    """With no `known` names to match, a group's names are only labels."""
    for name in names if known else ():
        if name not in known:
            raise TopologyError(f"{unknown('neuron', name, known)} (the mask does not name it)")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 4:,} more" if len(names) > 4 else ""
    return ", ".join(map(repr, names[:4])) + more
