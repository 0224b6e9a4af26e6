"""What a sweep varies: for each param or setting, a list of values or a range."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import isfinite
from typing import Any

import numpy as np

from pcgraph.errors import UsageError
from pcgraph.topology.printing import value_text

Value = int | float | bool | str
# A value runs to the next comma that is outside brackets and quotes.
_ITEM = re.compile(r"""(?:\[[^\]]*\]|"[^"]*"|'[^']*'|[^,])+""")
_LOGARITHMIC_FROM = 10


@dataclass(frozen=True)
class Range:
    """Of integers if both ends are. Logarithmic if they are positive and a factor of 10 apart."""

    low: float
    high: float

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def log(self) -> bool:
        return self.low > 0 and self.high >= _LOGARITHMIC_FROM * self.low


Axes = dict[str, list[Value] | Range]


def read_axes(over: Mapping[str, Any]) -> Axes:
    """Each axis is a list of values, or text: "64,128,256" or "1e-4..1e-2"."""
    return {key: _axis(key, given) for key, given in over.items()}


def grid(axes: Axes) -> Iterator[dict[str, Value]]:
    """Each combination of the values. A range gives its two ends."""
    for values in product(*map(listed, axes.values())):
        yield dict(zip(axes, values, strict=True))


def listed(axis: list[Value] | Range) -> list[Value]:
    return [axis.low, axis.high] if isinstance(axis, Range) else axis


def shown(value: Value) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def described(settings: Mapping[str, Value]) -> str:
    return " ".join(f"{key}={shown(value)}" for key, value in settings.items())


def _axis(key: str, given: Any) -> list[Value] | Range:
    if isinstance(given, str) and ".." in given and not {*given} & {*"\"'"}:
        low, high = (_value(end) for end in given.split("..", 1))
        if isinstance(low, str) or isinstance(high, str) or low >= high:
            raise UsageError(f"the range of '{key}' must be LOW..HIGH, two numbers, not '{given}'")
        return Range(low, high)
    if isinstance(given, str):
        given = filter(str.strip, _ITEM.findall(given))
    if not isinstance(given, Iterable) or not (values := list(dict.fromkeys(map(_value, given)))):
        raise UsageError(f"'{key}' needs values to be swept over, as in {key}=1,2,4")
    return values


def _value(given: Any) -> Value:
    """A number, or .pct text."""
    if not isinstance(given, str):
        plain = given.item() if isinstance(given, np.generic) else given
        return plain if isinstance(plain, int | float) else value_text(plain)
    with suppress(ValueError):
        return int(given)
    with suppress(ValueError):
        if isfinite(float(given)):
            return float(given)
    return given.strip()
