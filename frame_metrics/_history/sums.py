"""The history of a sum: that of the series that are in it, added up by period."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from frame_metrics._engines.memory import Store
from frame_metrics._engines.protocol import Given
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.terms import NAN, TRUE, column, isnan, where
from frame_metrics._groups.cells import Cells, merge_cells
from frame_metrics._groups.columns import microseconds, ranges
from frame_metrics._groups.keys import Key
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._history.timeline import Timeline
from frame_metrics._history.training import Training
from frame_metrics._hosts.cutting import cut_keys
from frame_metrics._typing import Array, Column, KeySpec

MOST_SUMMED_VALUES = 5_000_000_000
_SET, _PERIOD = Key("set"), Key("period")
_VALUE, _TIME = column(0), column(1)
_TOTAL = where(stat.count(TRUE, ~isnan(_VALUE)) > 0, stat.clean_sum(_VALUE, ~isnan(_VALUE)), NAN)
_LATEST = stat.max_of(_TIME, TRUE)


class Periods(NamedTuple):
    # For each row of the training frame, its period's position among `labels`.
    of_rows: Array
    labels: Column
    # The history may begin or end within a period, whose sum would then pass for a steep change.
    is_partial: Array


def read_periods(training: Training, spec: KeySpec) -> Periods:
    """The training frame's times, grouped as the scored frame's are."""
    frame = training.open()
    [key] = frame.keys("History, summed as sum_to asks", [spec])
    field = frame.field("History time", training.time)
    time = frame.time("History time", field, "local")
    rows = cut_keys(frame, frame.load())
    assert rows.store is not None
    grouping = rows.grouping((key,)).by_row()
    latest, earliest = stat.max_of(time, TRUE), stat.max_of(-time, TRUE)
    cells = rows.reduce((key,), [latest, earliest])
    used = rows.store.slots_with_rows(rows.query((key,)))
    ranks = np.zeros(grouping.size, np.min_scalar_type(len(used)))
    ranks[used] = np.arange(len(used))
    is_partial = _partial(-cells[earliest], cells[latest], frame.holds_dates(field))
    return Periods(ranks[grouping.slots()], rows.labels(key, cells.keys[key]), is_partial)


def _partial(firsts: Array, lasts: Array, are_dates: bool) -> Array:
    """Which periods, given their first and last times, are at an end and shorter than others."""
    spans = lasts - firsts
    is_partial = spans < spans.max() * (1 - 1e-9)
    is_partial[1:-1] = False
    if are_dates and is_partial.any():
        # February is short and yet whole, as is a month that begins on a closed day.
        step = (firsts[1:] - lasts[:-1]).max()
        before, first, last, after = (
            times.astype("M8[us]").astype("M8[M]")
            for times in (firsts - step, firsts, lasts, lasts + step)
        )
        is_partial &= (before == first) | (after == last) | (last - first < (last - first).max())
    return np.asarray(is_partial)


class SeriesSets:
    """Numbers the distinct sets of series that sums are made of."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}

    def number(self, owner: Array, series: Array, sums: int) -> Array:
        """Each sum's set, or -1 if it has no series. `owner` has the sum that each series is in."""
        members = series[np.lexsort((series, owner))].astype(np.int64).tobytes()
        edges = 8 * np.append(0, np.bincount(owner, minlength=sums).cumsum())
        numbers = self._numbers
        sets = (members[start:stop] for start, stop in pairwise(edges.tolist()))
        return np.array([numbers.setdefault(s, len(numbers)) if s else -1 for s in sets], np.intp)

    def members(self) -> list[Array]:
        return [np.frombuffer(members, np.int64) for members in self._numbers]


def sum_series(timeline: Timeline, sets: Sequence[Array], periods: Periods) -> Timeline:
    """A series for each set, of its members' known values."""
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
        parts.append(_sum_part(timeline, at, owner[part].repeat(lengths[part]), period))
    cells, host = merge_cells(*parts), timeline.host
    of_set, period = (host.numbers(cells.keys[key]).astype(np.intp) for key in (_SET, _PERIOD))
    return Timeline(
        host,
        host.column(np.where(periods.is_partial[period], np.nan, cells[_TOTAL])),
        host.take(periods.labels, period),
        of_set.searchsorted(np.arange(len(sets) + 1)),
        noise=stat.SUM_NOISE,
        # A month's sum may be labelled with its first day, but is known only after its last row.
        known_at=cells[_LATEST],
    )


def _sum_part(timeline: Timeline, at: Array, of_set: Array, period: Array) -> Cells:
    host = timeline.host
    keys = {_SET: host.column(of_set), _PERIOD: host.column(period.astype(np.int32))}
    inputs = Given(timeline.values_at(at)), Given(microseconds(timeline.times_at(at)))
    rows = Rows(host, inputs, Store(host, len(at), key_columns=keys))
    return rows.reduce(tuple(keys), stat.statistics_in([_TOTAL, _LATEST]))
