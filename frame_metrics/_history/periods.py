"""This module puts a history's times in the periods of `sum_to`, and finds the partial ones.

The sum of a period that is only partly covered would pass for a steep change. Each period is judged
by the rows of its own sum, and its end by no later row.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from frame_metrics._backends.binning import add_bin_keys
from frame_metrics._backends.opening import open_local
from frame_metrics._checks import is_label
from frame_metrics._groups.calendars import DAY, next_step, weekday_of
from frame_metrics._groups.columns import Backend, microseconds
from frame_metrics._history.timeline import Timeline
from frame_metrics._typing import Array, Column, KeySpec


class Extent(NamedTuple):
    """An extent says which times a period has rows at.

    Extents merge by their largest values, so a field whose smallest value counts is negated. Times
    are on the local clock, except in the fields named for UTC.
    """

    last_utc: Array
    minus_first_utc: Array
    last: Array
    minus_first: Array
    # The shortest time since the row before, in any one series.
    minus_step: Array
    has_saturday: Array
    has_sunday: Array
    # The latest and the earliest time of day.
    closing_time: Array
    minus_opening_time: Array


def extent_of(timeline: Timeline, at: Array, period: Array) -> tuple[Array, Extent]:
    """Splits the rows `at` into runs of one series and period. Returns their starts and extents."""
    utc = microseconds(timeline.times_at(at))
    local = microseconds(timeline.times_at(at, True)) if timeline.kind == "zoned times" else utc
    opens_series = timeline.starts[timeline.starts.searchsorted(at)] == at
    starts = np.flatnonzero(opens_series | np.append(True, period[1:] != period[:-1]))
    steps = np.diff(local, prepend=0)
    steps[opens_series | (steps <= 0)] = np.inf
    weekday, hour = weekday_of(local), local % DAY
    fields = utc, -utc, local, -local, -steps, weekday == 5, weekday == 6, hour, -hour
    return starts, Extent(*(np.maximum.reduceat(own, starts).astype(float) for own in fields))


class Periods:
    """Periods are a timeline's times, grouped by the same key as the scored frame's are."""

    def __init__(self, timeline: Timeline, time: Hashable, spec: KeySpec) -> None:
        self._timeline, self._time, self._spec = timeline, time, spec
        self.are_single_times = is_label(spec) and spec == time
        # For each row of the timeline's columns, its period's position among the labels.
        self.of_rows, self.labels = _group(timeline.backend, time, timeline.times, spec)

    def completeness(self, extent: Extent, series: Array) -> tuple[Array, Array]:
        """Returns which sums lack their period's start, and the time from which each is complete.

        The sums are in order of `series` and time. One whose rows stop short of its period's end is
        known to be complete only when the next row comes, if one does.
        """
        is_first = np.append(True, series[1:] != series[:-1])
        is_last = np.roll(is_first, -1)
        so_far = Extent(*(_running_max(own, is_first) for own in extent))
        ends_whole = self._leaves_period(extent.last, -extent.minus_step, so_far, 1)
        next_row = np.where(is_last, np.inf, -np.roll(extent.minus_first_utc, -1))

        # A first period shows little of the series' habits, so the second is asked too.
        firsts = np.flatnonzero(is_first)
        seen = Extent(*(own[firsts + ~is_last[firsts]] for own in so_far))
        starts_late = np.zeros(len(series), bool)
        starts_late[firsts] = ~self._leaves_period(-seen.minus_first, -seen.minus_step, seen, -1)
        return starts_late, np.where(ends_whole, extent.last_utc, next_row)

    def _leaves_period(self, times: Array, steps: Array, seen: Extent, direction: int) -> Array:
        """Tells whether the row that is due after each time, or before it, is in another period."""
        timeline, has_step = self._timeline, np.isfinite(steps)
        steps = np.where(has_step, steps, 0)
        if timeline.kind == "numbers":
            probes = timeline.backend.column(np.append(times, times + direction * steps))
        else:
            span = seen.last + seen.minus_first
            edge = seen.closing_time if direction > 0 else -seen.minus_opening_time
            closes = (span >= DAY) & (times % DAY == edge)
            steps = np.where(closes, np.maximum(steps, DAY), steps)
            closed = [
                (span >= 7 * DAY) & (has == 0) for has in (seen.has_saturday, seen.has_sunday)
            ]
            both = np.append(times, next_step(times, steps, closed, direction)).astype("M8[us]")
            probes = timeline.backend.from_times(both, timeline.times, local=True)
        own, neighbour = _group(timeline.backend, self._time, probes, self._spec)[0].reshape(2, -1)
        return np.asarray(has_step & (own != neighbour))


def _group(backend: Backend, time: Hashable, times: Column, spec: KeySpec) -> tuple[Array, Column]:
    """Returns each time's period under the key `spec`, and the periods' labels."""
    frame = open_local(backend.time_frame(time, times), "History")
    [key] = frame.keys("History, summed as sum_to asks", [spec])
    rows = add_bin_keys(frame, frame.load())
    groups, ids = rows.group_ids((key,))
    return ids, rows.labels(key, groups.keys[key])


def _running_max(values: Array, restarts: Array) -> Array:
    """Returns the largest value so far, starting afresh wherever `restarts` holds."""
    # Complex numbers are ordered by their real part first.
    pairs = restarts.cumsum().astype(complex)
    pairs.imag = values
    return np.asarray(np.maximum.accumulate(pairs).imag)
