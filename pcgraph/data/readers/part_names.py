"""Which folders, files or arrays are named as the training, test or validation part of a source."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pcgraph.data.dataset import listed
from pcgraph.errors import DataError

# "tr", "te" and "va" count only beside x or y, as in Xtr and y_te.
_SHORT = r"(?:(?<=^[xy])|(?<=^[xy]_)){}$"
_WORD = re.compile(
    rf"(?P<train>train(?:[-_]?val|ing)?|trn|{_SHORT.format('tr')})"
    rf"|(?P<test>test(?:ing)?|tst|t10k|h[eo]ld[-_ ]?out|{_SHORT.format('te')})"
    rf"|(?P<validation>val(?:id(?:ation|ate)?)?|dev(?:elopment)?|eval(?:uation)?"
    rf"|{_SHORT.format('va')})",
    re.IGNORECASE,
)
_FILLER = re.compile(
    r"([\W\d_]|[xy]|set|data|split|(image|img|input|feature|label|target|sample)s?)*", re.IGNORECASE
)


class PartName(NamedTuple):
    part: str
    """"train", "test" or "validation"."""
    rest: str
    """The name without that word: "seg" of seg_train, "x" of x_val."""

    @property
    def plain(self) -> bool:
        """Whether the name says nothing but its part, as train_set does and test_tube does not."""
        return _FILLER.fullmatch(self.rest) is not None


def part_names(names: Iterable[str]) -> dict[str, PartName]:
    """The names that have a part's word in them. "valley" and "latest" are not among them."""
    found, separate = {}, set()
    for name in names:
        # Of several words, as in eval_test or latest_train, the last that stands alone counts.
        if matches := sorted(_WORD.finditer(name), key=_stands_alone):
            match = matches[-1]
            ends = name[: match.start()], name[match.end() :]
            rest = "_".join(filter(None, (end.strip("_-. ") for end in ends)))
            found[name] = PartName(str(match.lastgroup), rest)
            separate |= {name} if _stands_alone(match) else set()
    return {
        name: own
        for name, own in found.items()
        if name in separate or own.plain or has_counterpart(own, found.values())
    }


def has_counterpart(name: PartName, others: Iterable[PartName]) -> bool:
    """Whether another part is named in the same way, as seg_test is beside seg_train."""
    return any(o.part != name.part and o.rest.lower() == name.rest.lower() for o in others)


def choose_parts(names: Mapping[str, Collection[str]], source: str) -> dict[str, str]:
    """The parts among `names` that serve as "train" and "test". All others are reported as unused.

    Validation items stand in for missing test items.
    """
    held_out = next((part for part in ("test", "validation") if names.get(part)), None)
    chosen = {"train": "train" if names.get("train") else None, "test": held_out}
    used = {role: part for role, part in chosen.items() if part}
    unused = [name for part in names if part not in used.values() for name in names[part]]
    if unused:
        logging.getLogger("pcgraph").warning(
            "%s: left out %s; only one training part and one test part are read",
            source,
            listed(unused),
        )
    return used


def only_one(names: Collection[str], part: str, source: str) -> str:
    first, *others = names
    if others:
        raise DataError(
            f"{source} holds more than one data set: each of {listed(names)} is named as the "
            f"{part} part; keep one of them there"
        )
    return first


def _stands_alone(word: re.Match[str]) -> bool:
    """Whether the word is set off by other signs than letters, or by capitals as in segTrain."""
    name = word.string
    pairs = (name[max(at - 1, 0) : at + 1] for at in word.span())
    return not any(
        len(pair) == 2 and pair.isalpha() and not (pair[0].islower() and pair[1].isupper())
        for pair in pairs
    )
