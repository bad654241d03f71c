"""This module has `fm.rolling`, and combines each time's statistics into trailing windows.

No sum is subtracted, so an infinite or huge value leaves no trace once it is out of the window.
Times are cut into stretches of about one window. Each window is then the tail of one stretch and
the head of the next, and running totals in both directions give those in linear time.

An entry is one row of the statistics by time, such as one store's sums on one day.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from frame_metrics._checks import check_label
from frame_metrics._formulas.statistics import Count, Moment, Parts
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.bins import Bins
from frame_metrics._groups.calendars import (
    Duration,
    are_monthly,
    calendar_code,
    read_duration,
)
from frame_metrics._groups.columns import Backend, ranges, sorted_distinct
from frame_metrics._groups.group_stats import GroupStats, combine_statistics, combine_stats
from frame_metrics._groups.keys import Key, Keys, WindowKey, windows_in
from frame_metrics._groups.threads import on_pieces
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column, ValueSpec

_ALL, _BACKWARDS = slice(None), slice(None, None, -1)


@dataclass(frozen=True, eq=False)
class Rolling:
    """This is the key that `fm.rolling` returns, before it is resolved against a frame."""

    column: ValueSpec
    window: Duration
    name: Hashable = None


def rolling(column: ValueSpec, window: str, *, name: Hashable = None) -> Rolling:
    """Makes a key for `by` that scores trailing windows, on every engine.

    For each time t that a group has, the result has the score of the group's rows in
    (t - window, t], equal to a separate call on those rows. A group whose own times are monthly
    counts by month, whatever their days. Rows with no time are a group of their own.
    Medians and quantiles cannot be combined across times, and are refused.

    Args:
        column: Dates, datetimes, durations or numbers.
        window: A duration such as `"28d"` or `"3mo"`; for times that are numbers, `"4i"`.
        name: The key's column in the result. Default: the name of `column`.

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
    return Rolling(column, read_duration("rolling", window), check_label("name", name))


def roll_windows(stats: GroupStats, level: Keys, within: Keys) -> GroupStats:
    """Returns statistics by `level`, which has a window key, and by the further keys `within`.

    `stats` has the same keys, but with the window's times in place of the window.
    """
    [window] = windows_in(level)
    is_monthly = _in_monthly_groups(stats, level, window)
    if is_monthly.all() or not is_monthly.any():
        return _roll(stats, level, within, window, bool(is_monthly.any()))
    return combine_stats(
        _roll(stats.take(np.flatnonzero(is_monthly)), level, within, window, by_month=True),
        _roll(stats.take(np.flatnonzero(~is_monthly)), level, within, window, by_month=False),
    )


def _in_monthly_groups(stats: GroupStats, level: Keys, window: WindowKey) -> Array:
    """Tells for each entry whether its group's windows count months, and not days.

    For a window that is not given in months, one False stands for all the entries.
    """
    if not window.length.months:
        return np.zeros(1, bool)
    keys = tuple(key for key in level if key is not window)
    points, by_point = stats.parents((*keys, window.along))
    groups, by_group = points.parents(keys)
    times = stats.backend.times(points.keys[window.along], local=True)
    known = ~np.isnat(times)
    is_monthly = are_monthly(times[known], by_group.group[known], groups.size)
    return by_point.for_each_part(by_group.for_each_part(is_monthly))


def _roll(
    stats: GroupStats, level: Keys, within: Keys, window: WindowKey, by_month: bool
) -> GroupStats:
    """Does the work of `roll_windows` for groups that all count months, or that all do not."""
    groups = tuple(key for key in level if key is not window)
    parts = tuple(key for key in within if key not in level)
    times, by_time = stats.parents((window.along,))
    [distinct_times] = times.keys.values()
    first = _first_in_window(stats.backend, distinct_times, window.length, by_month)

    # Each part of a group is a series in time. An entry's place sorts it by series, then by time.
    place = stats.parents((*groups, *parts))[1].group * times.size
    place += by_time.group
    order = _ALL if (place[1:] > place[:-1]).all() else place.argsort()
    place, time = place[order], by_time.group[order]
    statistics, stretch = _take(stats.statistics, order), _stretches(first)
    newest: slice | Array = _ALL
    end = time
    if parts:
        newest, end = _windows_of_parts(place, stats.parents(groups)[1].group[order], time, first)

    # Whole series are combined a few at a time, which keeps their many steps in the cache.
    origins = place[:: THRESHOLDS.window_entries] - time[:: THRESHOLDS.window_entries]
    edges = np.append(sorted_distinct(place.searchsorted(origins)), len(place))
    window_edges = edges if isinstance(newest, slice) else newest.searchsorted(edges)
    combined = dict(zip(statistics, np.empty((len(statistics), len(end))), strict=True))

    def combine_series(i: int) -> None:
        entries, own = slice(*edges[i : i + 2]), slice(*window_edges[i : i + 2])
        series = _Series(_take(statistics, entries), place[entries], time[entries])
        last = newest if isinstance(newest, slice) else newest[own] - entries.start
        for term, values in _windows(series, last, end[own], first, stretch).items():
            combined[term][own] = values

    on_pieces(edges, combine_series)

    def labels(key: Key) -> Column:
        if key is window:
            return stats.backend.take(distinct_times, end)
        if order is _ALL and newest is _ALL:
            return stats.keys[key]
        return stats.backend.take(stats.keys[key], np.arange(stats.size)[order][newest])

    windows = GroupStats(
        stats.backend, {key: labels(key) for key in (*level, *parts)}, len(end), combined
    )
    return windows if level[-1] is window and not parts else windows.in_key_order()


class _Series(NamedTuple):
    """These are the entries of some series, sorted by their places. `time` is a time's position."""

    statistics: Parts
    place: Array
    time: Array


def _windows(
    series: _Series, newest: slice | Array, end: Array, first: Array, stretch: Array
) -> dict[Term, Array]:
    """Returns the statistics of the windows that have these newest entries and these last times.

    For each time, `first` has the first time of its window, and `stretch` has its stretch.
    """
    statistics, place, time = series
    place = place - (place[0] - time[0])
    origin = place - time
    oldest = _count_below(place, origin[newest] + first.take(end), origin[-1] + len(first))

    # Counts are whole numbers, so subtracting them leaves no trace.
    counts = {term: statistics[term] for term in statistics if isinstance(term, Count)}
    if not _has_moments(statistics):
        statistics = {term: values for term, values in statistics.items() if term not in counts}
    entry_stretch = stretch.take(time)
    end_stretch = entry_stretch if newest is _ALL else stretch.take(end)
    origin += entry_stretch
    heads, tails = _both_ways(statistics, np.append(True, origin[1:] != origin[:-1]))
    tails, heads = _take(tails, oldest), _take(heads, newest)
    combined = _combine_pairs(tails, heads, entry_stretch.take(oldest) == end_stretch)
    if (lacks_head := entry_stretch[newest] != end_stretch).any():
        combined = {term: np.where(lacks_head, tails[term], combined[term]) for term in combined}
    for term in counts.keys() - combined.keys():
        running = np.zeros(len(place) + 1)
        if counts[term].any():
            counts[term].cumsum(out=running[1:])
        combined[term] = running[1:][newest] - running.take(oldest)
    return combined


def _first_in_window(backend: Backend, column: Column, window: Duration, by_month: bool) -> Array:
    """Returns, for each distinct time in order, the position of the first time in its window."""
    times = backend.times(column)
    known = times[~np.isnan(times)]
    if window.unit == "i" and calendar_code(known):
        raise ValueError(
            f"rolling: times such as {known[0]:.0f} look like a year followed by its period, so a "
            "window would start afresh with each year. Convert them to dates."
        )
    if window.is_local and times.dtype.kind == "M":
        local = backend.times(column, local=True)
        earlier = window.before(local)
        if by_month:
            # Monthly times may fall on any day, so a window starts halfway between two of them.
            earlier = earlier + np.timedelta64(15, "D")
        starts = backend.times(backend.from_times(earlier, column, local=True))
    else:
        starts = window.before(times)
    if times.dtype.kind == "f":
        starts = starts + 1e-9 * window.length  # 0.3 - 0.1 is a little under 0.2.
    first = np.arange(len(times))
    first[: len(known)] = known.searchsorted(starts[: len(known)], "right")
    return np.maximum.accumulate(first)


def _windows_of_parts(place: Array, group: Array, time: Array, first: Array) -> tuple[Array, Array]:
    """Returns each part's newest entry in each window that holds any, and the window's last time.

    A part is a piece of a group, such as a cluster. It needs a window at each of its group's times.
    An entry is the newest from its own time until it leaves the window or the next entry comes.
    """
    size = len(first)
    until = first.searchsorted(time, "right")
    has_next = np.flatnonzero(np.diff(place - time) == 0)
    until[has_next] = np.minimum(until[has_next], time[has_next + 1])
    ends = sorted_distinct(group * size + time)
    start, stop = (ends.searchsorted(group * size + t) for t in (time, until))
    return np.arange(len(place)).repeat(stop - start), ends[ranges(start, stop - start)] % size


def _count_below(rising: Array, limits: Array, size: int) -> Array:
    """Returns how many of the `rising` integers, distinct and under `size`, lie below each limit.

    Where `size` is small, a table of the answers is faster than `searchsorted`.
    """
    if size > 4 * len(rising):
        return rising.searchsorted(limits)
    below = np.zeros(size + 1, np.intp)
    below[1:][rising] = 1
    return np.asarray(below.cumsum(out=below)[limits])


def _stretches(first: Array) -> Array:
    """Returns the number of each time's stretch.

    A time's window starts in the stretch before, or at the very start of the time's own stretch.
    """
    beyond = first.searchsorted(np.arange(len(first)), "right")
    opens, start = np.zeros(len(first), np.intp), 0
    while start < len(first):
        opens[start] = 1
        start = int(beyond[start])
    return np.asarray(opens.cumsum() - 1)


def _take(parts: Parts, positions: slice | Array) -> dict[Term, Array]:
    return {term: values[positions] for term, values in parts.items()}


class _Pairs:
    """This `Combiner` combines two arrays of statistics, element by element."""

    def add(self, parts: Array) -> Array:
        return np.asarray(parts[0] + parts[1])

    def largest(self, parts: Array) -> Array:
        return np.asarray(np.maximum(parts[0], parts[1]))

    def for_each_part(self, wholes: Array) -> Array:
        return wholes


def _combine_pairs(earlier: Parts, later: Parts, is_alone: Array) -> dict[Term, Array]:
    """Combines each earlier entry with its later one, but keeps just the later where `is_alone`."""
    pair: Any = np.stack if _has_moments(later) else tuple  # Only moments do arithmetic on pairs.
    combined = combine_statistics({t: pair([earlier[t], later[t]]) for t in later}, _Pairs())
    alone = np.flatnonzero(is_alone)
    for term, values in combined.items():
        values[alone] = later[term][alone]
    return combined


def _has_moments(parts: Parts) -> bool:
    return any(isinstance(term, Moment) for term in parts)


def _both_ways(parts: Parts, opens: Array) -> tuple[Parts, Parts]:
    """Combines each entry back to its stretch's start (the heads), and on to its end (tails)."""
    tails = _running(_take(parts, _BACKWARDS), np.append(True, opens[:0:-1]))
    return _running(parts, opens), _take(tails, _BACKWARDS)


def _running(parts: Parts, opens: Array) -> dict[Term, Array]:
    """Returns each entry combined with those before it, back to the one that `opens` its stretch.

    Neighbours are combined in pairs and the pairs by recursion, so that every step is on arrays.
    """
    size = len(opens)
    if opens.all():
        return dict(parts)
    even, odd, later_even = slice(0, size - 1, 2), slice(1, None, 2), slice(2, None, 2)
    pairs = _combine_pairs(_take(parts, even), _take(parts, odd), opens[odd])
    up_to_odd = _running(pairs, opens[even] | opens[odd])
    up_to_even = _combine_pairs(
        _take(up_to_odd, slice(0, (size - 1) // 2)), _take(parts, later_even), opens[later_even]
    )
    running = {term: np.empty(size) for term in parts}
    for term, values in running.items():
        values[0] = parts[term][0]
        values[odd] = up_to_odd[term]
        values[later_even] = up_to_even[term]
    return running
