"""This module builds the history of a sum, by adding up its series' histories in each period."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from frame_metrics._engines.memory import Store
from frame_metrics._engines.protocol import Given
from frame_metrics._engines.rows import MemoryRows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.terms import NAN, TRUE, Term, column, isnan, where
from frame_metrics._groups.columns import ranges
from frame_metrics._groups.group_stats import GroupStats, combine_stats
from frame_metrics._groups.keys import Key
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._history.periods import Extent, Periods, extent_of
from frame_metrics._history.timeline import Timeline
from frame_metrics._typing import Array

MOST_SUMMED_VALUES = 5_000_000_000
_SET, _PERIOD = Key("set"), Key("period")
_VALUE = column(0)
_TOTAL = where(stat.count(TRUE, ~isnan(_VALUE)) > 0, stat.clean_sum(_VALUE, ~isnan(_VALUE)), NAN)
_EXTENT = [stat.max_of(column(i), TRUE) for i in range(len(Extent._fields))]


class SeriesSets:
    """This class numbers the distinct sets of series in sums, so equal sets share a history."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}

    def number(self, owner: Array, series: Array, sums: int) -> Array:
        """Returns the number of each sum's set, or -1 for a sum that has no series.

        `owner` has the sum that each entry of `series` is in.
        """
        members = series[np.lexsort((series, owner))].astype(np.int64).tobytes()
        edges = 8 * np.append(0, np.bincount(owner, minlength=sums).cumsum())
        numbers = self._numbers
        sets = (members[start:stop] for start, stop in pairwise(edges.tolist()))
        return np.array([numbers.setdefault(s, len(numbers)) if s else -1 for s in sets], np.intp)

    def members(self) -> list[Array]:
        """Returns the series in each set, in order of the sets' numbers."""
        return [np.frombuffer(members, np.int64) for members in self._numbers]


def sum_series(timeline: Timeline, sets: Sequence[Array], periods: Periods) -> Timeline:
    """Returns a series for each set, which adds up its members' known values in each period."""
    series = np.concatenate(sets)
    owner = np.arange(len(sets)).repeat([len(members) for members in sets])
    lengths = np.diff(timeline.starts)[series]
    running = lengths.cumsum()
    if running[-1] > MOST_SUMMED_VALUES:
        raise ValueError(
            f"sum_to: the sums are made of {len(sets):,} different sets of series, whose histories "
            f"have {running[-1]:,} values; the limit is {MOST_SUMMED_VALUES:,}. Give every series "
            "a row at every time, so that the sums share their series."
        )
    wanted = np.arange(0, running[-1], THRESHOLDS.summed_history_rows)
    edges = np.unique(np.append(running.searchsorted(wanted, "right"), len(series)))
    parts = []
    for part in (slice(start, stop) for start, stop in pairwise(edges)):
        at = ranges(timeline.starts[series[part]], lengths[part])
        period = periods.of_rows[at if timeline.order is None else timeline.order[at]]
        of_set = owner[part].repeat(lengths[part])
        parts.append(_sum_part(timeline, at, of_set, period, periods.are_single_times))
    stats, backend = combine_stats(*parts), timeline.backend
    of_set, period = (backend.numbers(stats.keys[key]).astype(np.intp) for key in (_SET, _PERIOD))
    values, known_at = stats[_TOTAL], None
    if not periods.are_single_times:
        extent = Extent(*(stats[statistic] for statistic in _EXTENT))
        starts_late, known_at = periods.completeness(extent, of_set)
        values = np.where(starts_late, np.nan, values)
    return Timeline(
        backend,
        backend.column(values),
        backend.take(periods.labels, period),
        of_set.searchsorted(np.arange(len(sets) + 1)),
        noise=stat.SUM_NOISE,
        known_at=known_at,
    )


def _sum_part(
    timeline: Timeline, at: Array, of_set: Array, period: Array, are_single_times: bool
) -> GroupStats:
    """Returns the total of the rows `at` by set and period, with each longer period's extent."""
    backend = timeline.backend

    def reduce(
        rows: Array | slice, inputs: Sequence[Array], formulas: Sequence[Term]
    ) -> GroupStats:
        keys = {
            _SET: backend.column(of_set[rows]),
            _PERIOD: backend.column(period[rows].astype(np.int32)),
        }
        store = Store(backend, len(inputs[0]), key_columns=keys)
        given = [Given(values) for values in inputs]
        return MemoryRows(store, given).reduce(tuple(keys), stat.statistics_in(formulas))

    stats = reduce(slice(None), [timeline.values_at(at)], [_TOTAL])
    if not are_single_times:
        starts, extent = extent_of(timeline, at, period)
        stats.absorb(reduce(starts, extent, _EXTENT))
    return stats
