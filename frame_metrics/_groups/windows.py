"""`fm.rolling`: statistics over trailing windows, merged from those of each time.

Nothing is subtracted, so an infinite or huge value leaves no trace once it is out of the window.
Times are cut into stretches of about one window. Each window is then the tail of one stretch and
the head of the next, and running merges in both directions give those in linear time.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from frame_metrics._formulas.statistics import Parts
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.bins import Bins
from frame_metrics._groups.cells import Cells, merge_statistics
from frame_metrics._groups.columns import Host, microseconds, ranges
from frame_metrics._groups.durations import Duration, calendar_code, read_duration, whole_months
from frame_metrics._groups.keys import Key, Keys
from frame_metrics._typing import Array, Column, ValueSpec

_BACKWARDS = slice(None, None, -1)


@dataclass(frozen=True, eq=False)
class Rolling:
    """A key that `fm.rolling` makes."""

    column: ValueSpec
    window: Duration


def rolling(column: ValueSpec, window: str) -> Rolling:
    """A key for `by` that scores trailing windows, on every engine.

    For each time t that a group has, the result has the score of the group's rows in
    (t - window, t], equal to a separate call on those rows. Monthly times count by month, whatever
    their days. The key keeps its column's name. Rows with no time are a group of their own.
    Medians and quantiles do not merge, and are refused.

    Args:
        column: Dates, datetimes or numbers.
        window: A duration such as `"28d"` or `"3mo"`; for times that are numbers, `"4i"`.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"week": [1, 2, 3], "y": 10, "p": [11, 13, 19]})
        >>> df.metrics.regr_eval("y", "p", by=rolling("week", "2i"), metrics="mae")
           week  n  n_missing  n_zero  mae
        0     1  1          0       0  1.0
        1     2  2          0       0  2.0
        2     3  2          0       0  6.0
    """
    if not isinstance(window, str):
        raise TypeError(
            f"rolling: window takes a duration such as '28d', or '4i' for times that are numbers, "
            f"not {window!r}."
        )
    if isinstance(column, Bins | Rolling):
        raise TypeError(
            "rolling: a window runs along times, not along bins. Pass the times, or assign each "
            "row its period's start and pass that column."
        )
    return Rolling(column, read_duration("rolling", window))


def roll_windows(cells: Cells, level: Keys, within: Keys) -> Cells:
    """Cells by `level`, which has a window, and `within`, from cells by the window's times."""
    [window] = (key for key in level if key.along is not None)
    assert window.along is not None
    groups = tuple(key for key in level if key is not window)
    parts = tuple(key for key in within if key not in level)
    times, by_time = cells.parents((window.along,))
    [distinct_times] = times.keys.values()
    first = _first_in_window(cells.host, distinct_times, window.spec.window)

    # Each part of a group is a series in time, and a cell's place is its series and then its time.
    place = cells.parents((*groups, *parts))[1].group * times.size + by_time.group
    order = place.argsort(kind="stable")
    place, time = place[order], by_time.group[order]
    if parts:
        group = cells.parents(groups)[1].group[order]
        newest, end = _windows_of_parts(place, group, time, first)
    else:
        newest, end = np.arange(cells.size), time
    oldest = place.searchsorted((place - time)[newest] + first[end])

    stretch = _stretches(first)
    opens = np.diff(place - time + stretch[time], prepend=-1) != 0
    ordered = {term: values[order] for term, values in cells.statistics.items()}
    heads = _running(ordered, opens)
    tails = _take(_running(_take(ordered, _BACKWARDS), np.roll(opens, -1)[::-1]), _BACKWARDS)
    has_head = stretch[time[newest]] == stretch[end]
    has_tail = stretch[time[oldest]] < stretch[end]
    tails, heads = _take(tails, oldest), _take(heads, newest)
    merged = _merge_pairs(tails, heads, ~has_tail)
    if not has_head.all():
        merged = {term: np.where(has_head, merged[term], tails[term]) for term in merged}

    def labels(key: Key) -> Column:
        if key is window:
            return cells.host.take(distinct_times, end)
        return cells.host.take(cells.keys[key], order[newest])

    windows = Cells(cells.host, {key: labels(key) for key in (*level, *parts)}, len(end), merged)
    return windows if level[-1] is window and not parts else windows.in_key_order()


def _first_in_window(host: Host, column: Column, window: Duration) -> Array:
    """For each distinct time in order, the position of the earliest that its window holds."""
    times = host.times(column)
    known = times[~np.isnan(times)]
    if window.unit == "i" and calendar_code(known):
        raise ValueError(
            f"rolling: times such as {known[0]:.0f} look like a year followed by its period, so a "
            "window would start afresh with each year. Convert them to dates."
        )
    if window.is_local:
        local = host.times(column, local=True)
        earlier = window.before(local)
        if window.months and whole_months(np.diff(microseconds(local[: len(known)]))) is not None:
            # Monthly times may fall on any day, and 30 April less a month is short of 31 March.
            earlier = (earlier.astype("M8[M]") + 1).astype("M8[us]") - np.timedelta64(1, "ms")
        starts = host.times(host.from_times(earlier, column, local=True))
    else:
        starts = window.before(times)
    if times.dtype.kind == "f":
        starts = starts + 1e-9 * window.length  # 0.3 - 0.1 is a little under 0.2.
    first = np.arange(len(times))
    first[: len(known)] = known.searchsorted(starts[: len(known)], "right")
    return np.maximum.accumulate(first)


def _windows_of_parts(place: Array, group: Array, time: Array, first: Array) -> tuple[Array, Array]:
    """Each window of a group that holds some of a part: the part's newest cell, and the end.

    A cell is the newest from its own time until it leaves the window or the next cell comes.
    """
    size = len(first)
    until = first.searchsorted(time, "right")
    has_next = np.flatnonzero(np.diff(place - time) == 0)
    until[has_next] = np.minimum(until[has_next], time[has_next + 1])
    ends = np.unique(group * size + time)
    start, stop = (ends.searchsorted(group * size + t) for t in (time, until))
    return np.arange(len(place)).repeat(stop - start), ends[ranges(start, stop - start)] % size


def _stretches(first: Array) -> Array:
    """Each time's stretch. Its window starts in the stretch before, or at its own one's start."""
    beyond = first.searchsorted(np.arange(len(first)), "right")
    opens, start = np.zeros(len(first), np.intp), 0
    while start < len(first):
        opens[start] = 1
        start = beyond[start]
    return np.asarray(opens.cumsum() - 1)


def _take(parts: Parts, positions: slice | Array) -> dict[Term, Array]:
    return {term: values[positions] for term, values in parts.items()}


class _Pairs:
    """The `Merger` for parts in two rows."""

    def add(self, parts: Array) -> Array:
        return np.asarray(parts[0] + parts[1])

    def largest(self, parts: Array) -> Array:
        return np.asarray(np.maximum(parts[0], parts[1]))

    def for_each_part(self, wholes: Array) -> Array:
        return wholes


def _merge_pairs(earlier: Parts, later: Parts, is_alone: Array) -> dict[Term, Array]:
    """Each earlier part merged with its later one, unless that is to stand alone."""
    merged = merge_statistics({t: np.stack([earlier[t], later[t]]) for t in later}, _Pairs())
    alone = np.flatnonzero(is_alone)
    for term, values in merged.items():
        values[alone] = later[term][alone]
    return merged


def _running(parts: Parts, opens: Array) -> dict[Term, Array]:
    """Each part merged with those before it, back to the last that `opens` a stretch."""
    size = len(opens)
    if opens.all():
        return dict(parts)
    even, odd, later_even = slice(0, size - 1, 2), slice(1, None, 2), slice(2, None, 2)
    pairs = _merge_pairs(_take(parts, even), _take(parts, odd), opens[odd])
    up_to_odd = _running(pairs, opens[even] | opens[odd])
    up_to_even = _merge_pairs(
        _take(up_to_odd, slice(0, (size - 1) // 2)), _take(parts, later_even), opens[later_even]
    )
    running = {term: np.empty(size) for term in parts}
    for term, values in running.items():
        values[0], values[odd], values[later_even] = (
            parts[term][0],
            up_to_odd[term],
            up_to_even[term],
        )
    return running
