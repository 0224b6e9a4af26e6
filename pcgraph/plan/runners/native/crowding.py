"""Uses fewer threads while other programs hold the cores.

Threads wait for each other many times a step. If one of them has no core, each wait lasts for a
time slice of the system, and two threads are twenty times slower than one. A tape's tasks do not
depend on how many threads play them, so neither do its results.
"""

import threading
from pathlib import Path
from time import monotonic

_SECONDS_BETWEEN_LOOKS, _LONGEST_PAUSE = 0.05, 2.0
_CROWDED = 0.3  # the fraction of its time that a thread may wait for a core


def _seconds_run_and_waited() -> tuple[float, float]:
    """Of the calling thread. A system that does not tell counts as never crowded."""
    try:
        run, waited, _ = Path("/proc/thread-self/schedstat").read_bytes().split()
    except OSError:
        return 0.0, 0.0
    return int(run) / 1e9, int(waited) / 1e9


class Crowding(threading.local):
    def __init__(self) -> None:
        self._halvings, self._before = 0, (0.0, 0.0)
        self._next_look = self._next_rise = 0.0

    def threads(self, wanted: int) -> int:
        if wanted > 1 and (now := monotonic()) >= self._next_look:
            self._next_look, totals = now + _SECONDS_BETWEEN_LOOKS, _seconds_run_and_waited()
            run, waited = (new - old for new, old in zip(totals, self._before, strict=True))
            if run + waited >= _SECONDS_BETWEEN_LOOKS / 2:  # less is too little to judge by
                self._before = totals
                self._adapt(wanted, now, run, waited)
        return max(wanted >> self._halvings, 1)

    def _adapt(self, wanted: int, now: float, run: float, waited: float) -> None:
        if waited <= _CROWDED * (run + waited):
            if self._halvings and now >= self._next_rise:
                self._halvings -= 1
        elif wanted >> self._halvings > 1:
            # Trying more threads again may cost as much as this did, so do it rarely.
            self._halvings += 1
            self._next_rise = now + min(20 * waited, _LONGEST_PAUSE)


crowding = Crowding()
