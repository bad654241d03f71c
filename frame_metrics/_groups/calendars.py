"""This module says what a time means: durations, calendar periods, and the steps between rows.

Bins, windows, histories and `explain_change` all ask here, so that they agree. The little that is
inferred from data, such as whether a series is monthly, is inferred for each series on its own.
"""

import datetime as dt
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np

from frame_metrics._checks import check_number
from frame_metrics._formulas.evaluation import Evaluator
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import NAN, Term, apply, column, node, where
from frame_metrics._typing import Array, TimeKind

# What bins and windows can run along.
type Axis = TimeKind | Literal["durations"]

HOUR = 3600e6
DAY = 24 * HOUR
WEEK = 7 * DAY
MEAN_MONTH = 30.436875 * DAY
# Last business days and 4-4-5 calendars stray this far from a whole number of mean months.
_MONTH_SLACK = 6 * DAY
# Each unit's length in microseconds. "i" is a step of 1, for times that are numbers.
_LENGTHS = {"ms": 1e3, "s": 1e6, "m": 60e6, "h": HOUR, "d": DAY, "w": WEEK, "i": 1.0}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_CLOCK_UNITS = ("ms", "s", "m", "h", "d", "w", "mo", "q", "y")
# 1970 began on a Thursday, and weeks begin on Mondays.
_FIRST_MONDAY = 4 * DAY
# Every zone's offset from UTC is a multiple of this.
_QUARTER_HOUR = HOUR / 4
# Times that follow no rule of the calendar are monthly once this many gaps agree.
_GAPS_TO_TRUST = 3


@dataclass(frozen=True)
class Duration:
    """A duration is a count of one unit, as in "28d" or "3mo"."""

    count: int
    unit: str

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"

    @property
    def months(self) -> int:
        """Returns the length in months, or 0 for a duration of fixed length."""
        return self.count * _MONTHS.get(self.unit, 0)

    @property
    def length(self) -> float:
        """Returns the length in microseconds, with mean months. For "i", it is the count."""
        return self.months * MEAN_MONTH if self.months else self.count * _LENGTHS[self.unit]

    @property
    def is_local(self) -> bool:
        """Tells whether it follows the wall clock across daylight saving, as days and longer do."""
        return self.unit in ("d", "w", *_MONTHS)

    def before(self, times: Array) -> Array:
        """Returns the times, which are datetime64 or numbers, moved this much earlier."""
        if self.months:
            return add_months(times, -self.months)
        if self.unit == "i":
            return times - float(self.count)
        return np.asarray(times - np.timedelta64(int(self.length), "us"))

    def check_suits(self, argument: str, kind: Axis) -> None:
        """Raises if the duration cannot measure this kind of times."""
        if (self.unit == "i") != (kind == "numbers"):
            raise ValueError(
                f"{argument}: '{self}' does not suit times that are {kind}. {_forms(kind)}"
            )
        if self.months and kind == "durations":
            raise ValueError(f"{argument}: durations have no months. Write '{self}' in days.")


class Point(NamedTuple):
    """A point is a time that the caller wrote: a number, or microseconds on the local clock."""

    axis: Axis
    value: float

    def check_suits(self, argument: str, kind: Axis) -> None:
        """Raises if the point cannot be compared with this kind of times."""
        if self.axis != ("dates" if kind == "zoned times" else kind):
            raise TypeError(
                f"{argument}: the column holds {kind}, and was given {self.axis} to compare them "
                "with. Pass times of the column's own kind."
            )


def read_point(argument: str, given: object) -> Point:
    """Reads a number, a date or a duration that the caller wrote. A datetime loses its zone."""
    if isinstance(given, dt.timedelta | np.timedelta64):
        return Point("durations", float(np.timedelta64(given, "us").astype(np.int64)))
    if isinstance(given, Real):
        return Point("numbers", check_number(argument, given, -math.inf))
    if isinstance(given, dt.datetime):
        given = given.replace(tzinfo=None)
    elif isinstance(given, str):  # A point is on the local clock, whatever zone it is written in.
        given = re.sub(r"(:\d\d[\d.]*)(Z|[+-][\d:]+)$", r"\1", given)
    if isinstance(given, str | dt.date | np.datetime64) and re.match(r"\d{4}-", str(given)):
        with suppress(ValueError):
            return Point("dates", float(np.array(given, "M8[us]").astype(np.int64)))
    raise ValueError(f"{argument}: {given!r} is not a time. Write a date as in '2024-01-28'.")


class Calendar(ABC):
    """A calendar divides time into numbered periods, which are closed on the left."""

    @abstractmethod
    def check_suits(self, argument: str, kind: Axis) -> None:
        """Raises if the calendar cannot divide this kind of times."""

    @abstractmethod
    def term(self, times: Term) -> Term:
        """Returns the number of the period that each local time lies in."""

    @abstractmethod
    def starts(self, periods: Array) -> Array:
        """Returns each period's start, as a number or as a datetime64 on the local clock."""

    def periods_of(self, times: Array) -> Array:
        """Computes `term` for times that are numbers or microseconds."""
        evaluator = Evaluator([self.term(column(0))])
        evaluator.start(lambda _: times, len(times))
        return np.array(evaluator.next())

    def goes_on(self, times: Array, time: float, direction: int) -> bool:
        """Tells whether a further row is due in the period of `time`: after it, or with -1, before.

        `times` are a table's local times, which show its step and the days that it is closed.
        """
        step, own = step_of(times := np.unique(times)), np.array([time])
        due = own + direction * step
        if times.dtype.kind == "M" and len(times):
            ticks = times.astype("M8[us]").view(np.int64)
            if step < DAY and _closes_its_day(ticks, time, direction):
                step = DAY
            has_week = np.ptp(ticks) >= WEEK
            closed = [np.array(has_week and day not in weekday_of(ticks)) for day in (5, 6)]
            due = next_step(own, np.array([step]), closed, direction)
        return len(set(self.periods_of(np.append(own, due)))) == 1


@dataclass(frozen=True)
class ListedCalendar(Calendar):
    """A listed calendar has periods that start at given times, such as those of a 4-4-5 year.

    The last period has no end, and a time before the first is in none.
    """

    edges: tuple[Point, ...]

    def check_suits(self, argument: str, kind: Axis) -> None:
        for edge in self.edges:
            edge.check_suits(argument, kind)

    def term(self, times: Term) -> Term:
        # Times are whole microseconds, and BIN is closed on the right.
        passed = node(Op.BIN, times, value=tuple(edge.value - 0.5 for edge in self.edges))
        return where(passed > 0, passed - 1, NAN)

    def starts(self, periods: Array) -> Array:
        starts = np.array([*(edge.value for edge in self.edges), np.nan])
        return np.asarray(starts[np.nan_to_num(periods, nan=-1).astype(np.intp)], "M8[us]")


@dataclass(frozen=True)
class RegularCalendar(Calendar):
    """A regular calendar has periods of one duration, counted from `start` or else from 1970."""

    every: Duration
    start: Point | None = None

    def __post_init__(self) -> None:
        if self.every.months and self._origin[1] >= 28 * DAY:
            raise ValueError(
                "start: not every month has that day. Pass the periods' edges instead."
            )

    @cached_property
    def _origin(self) -> tuple[int, float]:
        """Returns the start of period 0, as whole months from 1970 and the time after them.

        The months are 0 unless the periods are made of months.
        """
        if self.start is None:
            return 0, _FIRST_MONDAY if self.every.unit == "w" else 0
        if not self.every.months:
            return 0, self.start.value
        month = np.datetime64(int(self.start.value), "us").astype("M8[M]")
        return int(month.astype(int)), self.start.value - int(month.astype("M8[us]").astype(int))

    @property
    def splits_repeated_hour(self) -> bool:
        """Tells whether periods are an hour or less, and so repeat when the clocks go back."""
        return self.every.unit != "i" and self.every.length <= HOUR

    def check_suits(self, argument: str, kind: Axis) -> None:
        self.every.check_suits(argument, kind)
        if self.start is not None:
            self.start.check_suits(argument, kind)

    def term(self, times: Term) -> Term:
        month, offset = self._origin
        if not self.every.months:
            return apply(Op.FLOOR, (times - offset) / self.every.length)
        months = node(Op.MONTH, apply(Op.FLOOR, (times - offset) / DAY)) - month
        return months if self.every.months == 1 else apply(Op.FLOOR, months / self.every.months)

    def starts(self, periods: Array) -> Array:
        month, offset = self._origin
        if self.every.months:
            months = (periods * self.every.months + month).astype("M8[M]")
            return np.asarray(months + np.timedelta64(int(offset), "us"))
        starts = periods * self.every.length + offset
        return np.asarray(starts, float if self.every.unit == "i" else "M8[us]")

    def zoned_term(self, local: Term, utc: Term) -> Term:
        """Numbers each period by the instant that it starts at, which no two periods share."""
        shift = self.term(local) * self.every.length - (local - utc)
        return apply(Op.FLOOR, shift / self._tick)

    def zoned_starts(self, periods: Array) -> Array:
        """Returns the start, in UTC, of each period that `zoned_term` numbered."""
        return np.asarray(periods * self._tick + self._origin[1]).astype("M8[us]")

    @property
    def _tick(self) -> int:
        """Returns the unit that `zoned_term` counts in, a divisor of periods and offsets."""
        return math.gcd(int(self.every.length), int(_QUARTER_HOUR))


def read_duration(argument: str, text: str) -> Duration:
    parsed = re.fullmatch(r"([1-9]\d{0,8})([a-z]+)", text)
    if not parsed or parsed[2] not in (*_LENGTHS, *_MONTHS):
        raise ValueError(
            f"{argument}: {text!r} is not a duration. {_forms('dates')} {_forms('numbers')}"
        )
    return Duration(int(parsed[1]), parsed[2])


def _forms(kind: Axis) -> str:
    """Returns the advice on how to write a duration for this kind of times."""
    if kind == "numbers":
        return "For numbers, write a count and i, such as '12i'."
    return f"For dates, write a count and one of {', '.join(_CLOCK_UNITS)}, such as '7d'."


def of_length(length: float, kind: TimeKind) -> Duration | None:
    """Returns this length as a whole count of the largest unit that fits, or None if none does."""
    for unit in ("i",) if kind == "numbers" else ("w", "d", "h", "m", "s", "ms"):
        count = length / _LENGTHS[unit]
        if round(count) and abs(count - round(count)) < 1e-9:
            return Duration(round(count), unit)
    return None


def period_for(span: float, most: int) -> Duration:
    """Returns the shortest calendar period of which `span` microseconds hold under `most`."""
    periods = [Duration(1, unit) for unit in _CLOCK_UNITS]
    years = Duration(int(span / (most * periods[-1].length)) + 1, "y")
    return next((period for period in periods if span < most * period.length), years)


def whole_months(lengths: Array) -> Array:
    """Returns how many months each length is, or 0 where it is not about a whole number."""
    months = np.round(lengths / MEAN_MONTH)
    are_whole = np.abs(lengths - months * MEAN_MONTH) <= _MONTH_SLACK
    return np.asarray(np.where(are_whole & (months > 0), months, 0).astype(np.int64))


def are_monthly(times: Array, series: Array, size: int) -> Array:
    """Tells for each of `size` series whether its times stand for months, whatever their days.

    The local times must be in order of series and time. Two sales can be a month apart by chance,
    so a series must also keep to one place in the month, or show the same gap several times.
    """
    follows = series[1:] == series[:-1]
    gaps, owner = (np.diff(times) / np.timedelta64(1, "us"))[follows], series[1:][follows]
    months = whole_months(gaps)

    def on_all(holds: Array, owners: Array = series) -> Array:
        return np.asarray(np.bincount(owners, ~holds, size) == 0)

    is_possible = on_all(months > 0, owner)
    if not is_possible[owner].any():
        return is_possible
    days, month = times.astype("M8[D]"), times.astype("M8[M]")
    first, last = month.astype("M8[D]"), _last_day(month)
    places = last, np.busday_offset(last, 0, "backward"), np.busday_offset(first, 0, "forward")
    keeps_place = np.any([on_all(days == place) for place in places], axis=0)
    keeps_day = on_all((np.diff(days - first) == np.timedelta64(0, "D"))[follows], owner)
    shortest = np.full(size, np.iinfo(np.int64).max)
    np.minimum.at(shortest, owner, months)
    is_regular = np.bincount(owner, months == shortest[owner], size) >= _GAPS_TO_TRUST
    is_four_weekly = on_all(gaps % (4 * WEEK) == 0, owner)
    return np.asarray(is_possible & (keeps_place | keeps_day | (is_regular & ~is_four_weekly)))


def next_step(times: Array, steps: Array, closed: Sequence[Array], direction: int) -> Array:
    """Returns the time at which the next row would be due or, with `direction` -1, the one before.

    Times and steps are in microseconds. `closed` says where Saturdays, and where Sundays, have no
    rows, so that a month of business days can end on Friday the 29th.
    """
    months = whole_months(steps)
    by_month = add_months(times.astype("M8[us]"), direction * months, keep_month_ends=True)
    moved = np.where(months > 0, by_month.view(np.int64), times + direction * steps)
    for is_closed, weekday in list(zip(closed, (5, 6), strict=True))[::direction]:
        moved = moved + direction * DAY * (is_closed & (weekday_of(moved) == weekday))
    return np.asarray(moved)


def weekday_of(times: Array) -> Array:
    """Returns the day of the week of times in microseconds. Monday is 0."""
    return np.asarray((times - _FIRST_MONDAY) // DAY % 7)


def _closes_its_day(times: Array, time: float, direction: int) -> bool:
    """Tells whether another day's rows end no later in the day, or with -1, start no earlier."""
    days, hours = np.divmod(times[::direction], DAY)
    ends = hours[(days != np.roll(days, -1)) & (days != time // DAY)]
    return bool((direction * (time % DAY - ends) >= 0).any())


def step_of(times: Array) -> float:
    """Returns how long a row of a table lasts, given the table's distinct local times in order.

    A table of sales skips times, so the step is a day unless the times show weeks or months.
    """
    if times.dtype.kind != "M":
        return float(np.diff(times.astype(float)).min(initial=1))
    gaps = np.diff(times).astype("m8[us]").astype(np.int64)
    if not len(gaps):
        return DAY
    if are_monthly(times, np.zeros(len(times), np.intp), 1)[0]:
        return float(np.gcd.reduce(whole_months(gaps)) * MEAN_MONTH)
    step = float(np.gcd.reduce(gaps))
    return WEEK if step % WEEK == 0 else min(step, DAY)


def sort_in_time(texts: Sequence[str]) -> bool:
    """Tells whether texts are in time's order once sorted, as "2024-03" and "2024Q1" are."""
    has_one_form = len({re.sub(r"\d", "0", text) for text in texts}) <= 1
    starts = [re.match(r"\D*(19|20|21)\d\d", text) for text in texts]
    return has_one_form and all(starts)


def calendar_code(numbers: Array) -> int | None:
    """Returns what a year adds to rising numbers that spell dates, such as 100 for 202252.

    Returns None for other numbers, and for such numbers that never jump to a new year or month.
    """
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
    """Moves each time to the same day of another month, or to that month's end if it is too short.

    With `keep_month_ends`, the last day of a month always moves to a last day.
    """
    days, month = times.astype("M8[D]"), times.astype("M8[M]")
    target = month + np.asarray(months).astype("m8[M]")
    last_day = _last_day(target)
    moved = np.minimum(target.astype("M8[D]") + (days - month.astype("M8[D]")), last_day)
    if keep_month_ends:
        moved = np.where(days == _last_day(month), last_day, moved)
    return np.asarray(moved + (times - days))


def _last_day(months: Array) -> Array:
    return np.asarray((months + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D"))
