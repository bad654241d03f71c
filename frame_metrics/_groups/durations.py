"""Lengths of time such as "7d" and "1mo", for seasons, calendar bins and windows."""

import re
from dataclasses import dataclass

import numpy as np

from frame_metrics._typing import Array, TimeKind

DAY = 86_400e6
MEAN_MONTH = 30.436875 * DAY
# Last business days and 4-4-5 calendars stray this far from a whole number of mean months.
_MONTH_SLACK = 6 * DAY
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


def whole_months(lengths: Array) -> Array | None:
    """How many months each of these lengths is, if each is about a whole number of them."""
    months = np.round(lengths / MEAN_MONTH)
    are_whole = (months >= 1) & (np.abs(lengths - months * MEAN_MONTH) <= _MONTH_SLACK)
    return months.astype(np.int64) if are_whole.all() else None


def calendar_code(numbers: Array) -> int | None:
    """If these rising numbers are codes such as 202252 that jump, what a year adds to them."""
    if not len(numbers) or not 19_000 < numbers[0] < numbers[-1] < 22_000_000:
        return None
    numbers = numbers.astype(float)
    for year, block, periods in ((10, 10, 4), (100, 100, 53), (10_000, 100, 31)):
        is_code = (numbers // year >= 1900) & (numbers // year < 2200) & (numbers % 1 == 0)
        is_code &= (numbers % block >= 1) & (numbers % block <= periods)
        if is_code.all() and numbers[0] // block < numbers[-1] // block:
            return year
    return None


def add_months(times: Array, months: Array | int, keep_month_ends: bool = False) -> Array:
    """The same day of another month, or that month's last if it is too short."""
    days, month = times.astype("M8[D]"), times.astype("M8[M]")
    target = month + months
    last_day = (target + 1).astype("M8[D]") - 1
    moved = np.minimum(target.astype("M8[D]") + (days - month.astype("M8[D]")), last_day)
    if keep_month_ends:
        moved = np.where((days + 1).astype("M8[M]") > month, last_day, moved)
    return np.asarray(moved + (times - days))
