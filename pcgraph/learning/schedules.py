"""Learning-rate schedules: from the fraction of the run that is done to a factor on `lr`."""

import math
from collections.abc import Callable

_WARM_UP, _FIRST = 0.15, 0.04


def _cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


def _one_cycle(done: float) -> float:
    if done < _WARM_UP:
        return _FIRST + (1 - _FIRST) * done / _WARM_UP
    return _cosine((done - _WARM_UP) / (1 - _WARM_UP))


SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": _cosine,
    "one_cycle": _one_cycle,
}
