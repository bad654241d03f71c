"""This module matches the times of `align`'s two tables, and finds when actuals are complete."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from frame_metrics._backends.literals import as_text, time_span
from frame_metrics._calls.align.tables import Table
from frame_metrics._checks import check_number
from frame_metrics._groups.calendars import (
    DAY,
    WEEK,
    Duration,
    RegularCalendar,
    of_length,
    step_of,
    whole_months,
)
from frame_metrics._groups.columns import microseconds
from frame_metrics._typing import Array, Column, TimeKind


@dataclass(frozen=True)
class Times:
    """Times are one column's distinct values in order, with each row's position among them."""

    table: Table
    label: Hashable
    kind: TimeKind
    values: Column
    ids: Array

    @classmethod
    def read(cls, table: Table, argument: str, label: Hashable) -> Times:
        values, ids = table.known_values(argument, label)
        try:
            kind = table.backend.time_kind(argument, label, values)
        except TypeError:
            shown = f", as in {table.describe(0, [label])}" if len(ids) else ""
            raise TypeError(
                f"{argument}: {label!r} holds no dates or numbers in the {table.name}{shown}. If "
                f"it is text, convert it with pd.to_datetime(df[{label!r}], format=...) or "
                f"pl.col({label!r}).str.to_date(...)."
            ) from None
        return cls(table, label, kind, values, ids)

    def array(self, local: bool = False) -> Array:
        return self.table.backend.times(self.values, local)

    def example(self, position: int = 0) -> str:
        return as_text(self.table.backend, self.values[position : position + 1])


class TimeAxis:
    """The time axis places every time as a number: its period's, or with no calendar, its own.

    Periods follow the clock of the forecasts' times.
    """

    def __init__(self, times: Times, calendar: RegularCalendar | None) -> None:
        self._times, self._calendar, self._backend = times, calendar, times.table.backend
        if calendar is not None:
            calendar.check_suits("every", times.kind)
        # The clock can show a short period twice, so those are counted at one offset from UTC.
        self._offset = None
        if calendar and calendar.splits_repeated_hour and times.kind == "zoned times":
            self._offset = microseconds(times.array(True)[:1] - times.array()[:1]).sum()

    def places(self, argument: str, times: Times) -> Array:
        own = self._times
        is_mixed = self._calendar is not None and "numbers" not in (own.kind, times.kind)
        if times.kind != own.kind and not is_mixed:
            raise TypeError(
                f"{argument}: {times.label!r} holds {times.kind} in the {times.table.name}, such "
                f"as {times.example()}, but the forecasts' times are {own.kind}, such as "
                f"{own.example()}. Convert one to match the other."
            )
        if self._calendar is None:
            return microseconds(times.array())
        return self._calendar.periods_of(microseconds(self._on_clock(times)))

    def _on_clock(self, times: Times) -> Array:
        if self._offset is not None and times.kind == "zoned times":
            return np.asarray(times.array() + np.timedelta64(int(self._offset), "us"))
        if times.kind == self._times.kind == "zoned times":
            moved = self._backend.from_times(times.array(), self._times.values, local=False)
            return self._backend.times(moved, local=True)
        return times.array(local=True)

    def labels(self, places: Array) -> Column:
        """Returns the time that the result shows for each of the forecasts' distinct places."""
        if self._calendar is None:
            return self._times.values
        starts, like = self._calendar.starts(places), self._times.values
        if self._times.kind == "numbers":
            return self._backend.column(starts.astype(np.int64))
        if self._offset is None:
            return self._backend.from_times(starts, like, local=True)
        return self._backend.from_times(
            starts - np.timedelta64(int(self._offset), "us"), like, False
        )

    def lags(self, places: Array, origins: Array, are_whole: bool) -> Column:
        """Returns the periods from each origin to its time, or with no calendar, the time."""
        lags = places - origins
        if self._calendar is None and self._times.kind != "numbers":
            return self._backend.from_times(lags.astype("m8[us]"), None, local=False)
        return self._backend.column(lags.astype(np.int64) if are_whole or self._calendar else lags)

    def complete_span(self, actuals: Times | None, through: Any) -> tuple[float, float]:
        """Returns the first and the last place at which the actuals are complete."""
        first, last = -np.inf, np.inf
        if actuals is not None and len(actuals.values):
            first, last = self._covered(actuals)
        elif actuals is not None and through is None:
            last = -np.inf
        if through is None:
            return first, last
        if self._times.kind == "numbers":
            start = end = check_number("through", through, -np.inf)
        else:
            start, end = time_span("through", through)
        if self._calendar is None:
            return first, self._instant(end)
        if self._offset is not None:
            start, end = (self._instant(own) + self._offset for own in (start, end))
        period = self._calendar.periods_of(np.array([end]))
        if actuals is None or not self._is_finer(actuals):
            return first, period[0]
        # A period's own label names all of it, if the actuals have rows to its end.
        if period[0] <= last and start == microseconds(self._calendar.starts(period))[0]:
            return first, period[0]
        if self._times.kind != "numbers" and end + 1 == self._end_of(period):
            return first, period[0]
        return first, period[0] - self._goes_on(actuals, start, 1)

    def _end_of(self, period: Array) -> float:
        assert self._calendar is not None
        return float(microseconds(self._calendar.starts(period + 1))[0])

    def _instant(self, local: float) -> float:
        if self._times.kind != "zoned times":
            return local
        zoned = self._backend.from_times(np.array([local], "M8[us]"), self._times.values, True)
        return float(microseconds(self._backend.times(zoned))[0])

    def _covered(self, actuals: Times) -> tuple[float, float]:
        places = self.places("time", actuals)
        if self._calendar is None or not self._is_finer(actuals):
            return places.min(), places.max()
        times = microseconds(self._on_clock(actuals))
        return (
            places.min() + self._goes_on(actuals, times.min(), -1),
            places.max() - self._goes_on(actuals, times.max(), 1),
        )

    def _is_finer(self, actuals: Times) -> bool:
        """Tells whether a row of the actuals stands for less than a period."""
        assert self._calendar is not None
        times, places = self._on_clock(actuals), self.places("time", actuals)
        if not len(times) or len(np.unique(places)) < len(places):
            return True
        if (microseconds(self._calendar.starts(places)) == microseconds(times)).all():
            return False
        return self._step(actuals) < 0.9 * self._calendar.every.length

    def _step(self, times: Times) -> float:
        return step_of(np.unique(self._on_clock(times)))

    def _goes_on(self, actuals: Times, time: float, direction: int) -> bool:
        assert self._calendar is not None
        return self._calendar.goes_on(self._on_clock(actuals), time, direction)

    def check_grain(self, actuals: Times) -> None:
        """Refuses tables whose rows plainly stand for different lengths of time."""
        own = self._times
        if own.kind == "numbers" or len(actuals.values) < 2:
            return
        theirs = self._step(actuals)
        if self._calendar is not None:
            if len(actuals.values) > 3 and theirs > max(1.1 * self._calendar.every.length, DAY):
                raise ValueError(
                    f"every: the actuals come every '{_duration(theirs)}', which is longer than "
                    f"'{self._calendar.every}'. Add the forecasts up, and pass that as every."
                )
            return
        ours, others = (self.places("time", times) for times in (own, actuals))
        step, inside = self._step(own), ours[(others[0] <= ours) & (ours <= others[-1])]
        if step >= WEEK and theirs < step:
            raise ValueError(
                f"time: the forecasts come every '{_duration(step)}', as in {own.example()}, and "
                f"the actuals more often, so most sales would be lost. To add the actuals up, pass "
                f"every='{_duration(step)}'. If a forecast is for that one time, pass "
                f"every='{_duration(theirs)}'."
            )
        if len(inside) and not np.isin(inside, others).any() and min(step, theirs) > DAY:
            raise ValueError(
                f"time: no time is in both tables. The forecasts have {own.example()}, and the "
                f"actuals have {actuals.example()}. Pass every='{_duration(step)}' to match them "
                "by period."
            )


def _duration(step: float) -> Duration | None:
    [months] = whole_months(np.array([step]))
    return Duration(int(months), "mo") if months else of_length(step, "dates")
