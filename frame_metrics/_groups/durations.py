"""Lengths of time such as "7d" and "1mo", for seasons, calendar bins and windows."""

import re
from dataclasses import dataclass

import numpy as np

from frame_metrics._typing import Array, TimeKind

DAY = 86_400e6
MEAN_MONTH = 30.436875 * DAY
# In microseconds, but for "i", which is for times that are numbers.
_LENGTHS = {"ms": 1e3, "s": 1e6, "m": 60e6, "h": 3600e6, "d": DAY, "w": 7 * DAY, "i": 1.0}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_CLOCK_UNITS = ("ms", "s", "m", "h", "d", "w", "mo", "q", "y")


@dataclass(frozen=True)
class Duration:
    count: int
    unit: str

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"

    @property
    def months(self) -> int:
        """0 for a duration of fixed length."""
        return self.count * _MONTHS.get(self.unit, 0)

    @property
    def length(self) -> float:
        """For months, the mean length."""
        return self.months * MEAN_MONTH if self.months else self.count * _LENGTHS[self.unit]

    @property
    def is_local(self) -> bool:
        """Days and longer follow the clock on the wall, across changes to daylight saving."""
        return self.unit in ("d", "w", *_MONTHS)

    def before(self, times: Array) -> Array:
        """The times, as datetime64 or numbers, this much earlier."""
        if self.months:
            return add_months(times, -self.months)
        if self.unit == "i":
            return times - float(self.count)
        return np.asarray(times - np.timedelta64(int(self.length), "us"))

    def check_suits(self, argument: str, kind: TimeKind) -> None:
        if (self.unit == "i") != (kind == "numbers"):
            raise ValueError(
                f"{argument}: '{self}' does not suit times that are {kind}. {_forms(kind)}"
            )


def read_duration(argument: str, text: str) -> Duration:
    parsed = re.fullmatch(r"([1-9]\d{0,8})([a-z]+)", text)
    if not parsed or parsed[2] not in (*_LENGTHS, *_MONTHS):
        raise ValueError(
            f"{argument}: {text!r} is not a duration. {_forms('dates')} {_forms('numbers')}"
        )
    return Duration(int(parsed[1]), parsed[2])


def _forms(kind: TimeKind) -> str:
    if kind == "numbers":
        return "For numbers, write a count and i, such as '12i'."
    return f"For dates, write a count and one of {', '.join(_CLOCK_UNITS)}, such as '7d'."


def of_length(length: float, kind: TimeKind) -> Duration | None:
    """The duration of this length in the largest unit that has one, if any does."""
    for unit in ("i",) if kind == "numbers" else ("w", "d", "h", "m", "s", "ms"):
        count = length / _LENGTHS[unit]
        if round(count) and abs(count - round(count)) < 1e-9:
            return Duration(round(count), unit)
    return None


def period_for(span: float, most: int) -> Duration:
    """The shortest calendar period of which a span of microseconds has fewer than `most`."""
    periods = [Duration(1, unit) for unit in _CLOCK_UNITS]
    years = Duration(int(span / (most * periods[-1].length)) + 1, "y")
    return next((period for period in periods if span < most * period.length), years)


def add_months(times: Array, months: Array | int, keep_month_ends: bool = False) -> Array:
    """The same day of another month, or that month's last if it is too short."""
    days, month = times.astype("M8[D]"), times.astype("M8[M]")
    target = month + months
    last_day = (target + 1).astype("M8[D]") - 1
    moved = np.minimum(target.astype("M8[D]") + (days - month.astype("M8[D]")), last_day)
    if keep_month_ends:
        moved = np.where((days + 1).astype("M8[M]") > month, last_day, moved)
    return np.asarray(moved + (times - days))
