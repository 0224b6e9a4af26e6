"""The regular step of a series' times: a number, a duration, business days or calendar months."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

_SECOND, _DAY = np.timedelta64(1_000_000, "us"), np.timedelta64(1, "D")
_DURATIONS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_MONDAY_TO_FRIDAY = "1111100"
# A time may be off by this share of a step, as a logger's is, and by more after a gap.
_JITTER, _DRIFT = 0.25, 0.05


@dataclass(frozen=True)
class Spacing:
    step: float = 1
    unit: str = ""
    """Or "second", "business day" or "month". Times without a unit are plain numbers."""
    weekdays: str = _MONDAY_TO_FRIDAY
    """The business days, as NumPy's weekmask."""
    month_ends: bool = False

    def __str__(self) -> str:
        count, unit = self.step, self.unit
        if unit == "second":
            unit = next((name for name, each in _DURATIONS.items() if count % each == 0), unit)
            count /= _DURATIONS[unit]
        elif unit == "month" and count % 12 == 0:
            count, unit = count / 12, "year"
        return f"{count:g} {unit}{'s' if unit and count != 1 else ''}".strip()

    def after(self, times: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """The times so many `frames` later."""
        steps = frames * self.step
        if self.unit in ("", "second"):
            return times + (np.rint(steps * 1e6).astype("m8[us]") if self.unit else steps)
        days, months = times.astype("M8[D]"), times.astype("M8[M]")
        if self.unit == "month":
            month = months + steps.astype("m8[M]")
            last = _last_days(month)
            later = last if self.month_ends else np.minimum(month + (days - months), last)
        else:
            later = np.busday_offset(days, steps.astype(int), weekmask=self.weekdays)
        return later + (times - days)


def find_spacing(times: np.ndarray, follows: np.ndarray) -> tuple[Spacing, np.ndarray]:
    """The spacing that leaves the fewest frames missing, and the frames from each time to the next.

    `times` rise, and are compared only where `follows` says that the next is of the same sequence.
    A step that fits no whole number of frames is given as 0.
    """
    if not follows.any():
        return Spacing(86_400, "second") if times.dtype.kind == "M" else Spacing(), follows[follows]
    fits = [_fit(spacing, steps) for spacing, steps in _readings(times, follows)]
    return min(fits, key=lambda fit: (np.sum(fit[1] == 0), fit[1].sum()))


def _readings(times: np.ndarray, follows: np.ndarray) -> Iterator[tuple[Spacing, np.ndarray]]:
    """The steps between the times in each unit that they may be counted in."""

    def steps(values: np.ndarray) -> np.ndarray:
        return np.diff(values)[follows]

    if times.dtype.kind != "M":
        yield Spacing(), steps(times)
        return
    days = times.astype("M8[D]")
    by_day = steps(days) / _DAY
    if np.median(by_day) >= 28 and np.any(by_day % 28):
        months = times.astype("M8[M]")
        from_start, to_end = (days - months) / _DAY, (_last_days(months) - days) / _DAY
        # The last working day of a month, or its first Monday, moves by less than a week.
        if np.minimum(abs(steps(from_start)), abs(steps(to_end))).max() < 7:
            ends = not to_end.any() or (to_end.max() < 7 and np.ptp(from_start) > 0)
            yield Spacing(unit="month", month_ends=bool(ends)), steps(months).astype(float)
    yield Spacing(unit="second"), steps(times) / _SECOND
    if by_day.all():
        yield Spacing(unit="second"), by_day * _DURATIONS["day"]
        weekdays = _MONDAY_TO_FRIDAY
        if np.ptp(days) >= 28 * _DAY:  # long enough to show another working week
            used = np.bincount((days.astype(int) + 3) % 7, minlength=7)  # day 0 was a Thursday
            weekdays = "".join("1" if count else "0" for count in used)
        if np.is_busday(days, weekdays).all():
            counted = np.busday_count(days[:-1], days[1:], weekdays)[follows]
            yield Spacing(unit="business day", weekdays=weekdays), counted.astype(float)


def _fit(spacing: Spacing, steps: np.ndarray) -> tuple[Spacing, np.ndarray]:
    short = np.quantile(steps, 0.1, method="lower") or 1  # gaps make the others longer
    single = steps[steps < 1.75 * short]
    step = np.median(single)
    if spacing.unit in ("", "second") and np.mean(single == step) < 0.9:
        step = single.mean()  # as for thirtieths of a second that are written as 0.033 and 0.034
        rounded = (round(step / each) * each for each in _DURATIONS.values() if spacing.unit)
        step = next((near for near in rounded if abs(near - step) < step / 100), step)
    step = float(f"{step or 1:.10g}" if spacing.unit in ("", "second") else max(round(step), 1))
    frames = np.rint(steps / step)
    frames[abs(steps / step - frames) > _JITTER + _DRIFT * frames] = 0
    return replace(spacing, step=step), frames


def _last_days(months: np.ndarray) -> np.ndarray:
    return (months + np.timedelta64(1, "M")).astype("M8[D]") - _DAY
