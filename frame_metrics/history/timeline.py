"""A history in order of series and time, and the naive errors in it."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from frame_metrics import statistics as stat
from frame_metrics.cells import Cells
from frame_metrics.engines.blocks import blocks
from frame_metrics.engines.grouping import number_groups
from frame_metrics.engines.in_memory import FrameSource, MemoryRows, microseconds
from frame_metrics.history.seasons import Duration, find_hole
from frame_metrics.source import Array, Column, Key, Keys, TimeKind
from frame_metrics.terms import NAN, TRUE, isnan, where

_CHUNK_ROWS = 1 << 16


class Timeline:
    """Series `i` of `series` has the positions from `starts[i]` up to `starts[i + 1]`.

    The frame's columns are read in chunks, through `_order` if its rows are not in order.
    """

    def __init__(self, rows: MemoryRows, series: Keys, time: Key | None, values: Column) -> None:
        self._host, self._values, self._time = rows.host, values, time
        self._order: Array | None = None
        self._baselines: dict[Hashable, dict[str, Array]] = {}
        self.kind: TimeKind = "numbers"
        if time is not None:
            self._times = rows.key_column(time)
            self.kind = rows.host.time_kind("History time", time.name, self._times)
        self.series = rows.reduce(series, [])
        runs = rows.grouping(series).starts
        if runs is not None and len(runs) == self.series.size and rows.rows:
            heads = {key: rows.host.take(rows.key_column(key), runs) for key in series}
            in_place = Cells(rows.host, heads, len(runs))
            self.starts = np.append(runs, rows.rows)
            if time is None or self._times_rise():
                self.series = in_place
                return
        self.starts = np.append(0, self.series[stat.ROWS].cumsum()).astype(np.intp)
        self._order = self._sort(rows, series)

    @classmethod
    def of_rows(
        cls, source: FrameSource, actual: Hashable, series: list[Hashable], time: Hashable | None
    ) -> "Timeline":
        source.number("History", actual)
        time_key = None if time is None else source.keys("History time", time)[0]
        keys = source.keys("History series", series)
        return cls(source, keys, time_key, source.number_column(actual))

    @classmethod
    def of_sums(cls, source: FrameSource, actual: Hashable, specs: Sequence[Any]) -> "Timeline":
        keys = tuple(source.keys("History, summed as sum_to asks", spec)[0] for spec in specs)
        value = source.number("History", actual)
        known = ~isnan(value)
        total = where(stat.count(TRUE, known) > 0, stat.sum_of(value, known), NAN)
        cells = source.reduce(keys, stat.statistics_in([total]))
        sums = MemoryRows(cells.host, cells.size, cells.keys)
        return cls(sums, keys[:-1], keys[-1], cells.host.column(cells[total]))

    def _chunks(self) -> Iterator[tuple[slice, Array]]:
        """Whole series at a time: their positions, and where each starts among those."""
        wanted = np.arange(0, self.starts[-1], _CHUNK_ROWS)
        edges = np.unique(np.append(self.starts.searchsorted(wanted), len(self.starts) - 1))
        for first, last in pairwise(edges):
            start = self.starts[first]
            yield slice(start, self.starts[last]), self.starts[first:last] - start

    def _read(self, column: Column, at: slice | Array) -> Column:
        if self._order is not None:
            at = self._order[at]
        return column[at] if isinstance(at, slice) else self._host.take(column, at)

    def times(self, at: slice | Array, local: bool = False) -> Array:
        return microseconds(self._host.times(self._read(self._times, at), local))

    def _times_rise(self) -> bool:
        for chunk, starts in self._chunks():
            times = self._host.times(self._times[chunk])
            rising = times[1:] > times[:-1]
            rising[starts[1:] - 1] = True
            if not rising.all() or np.isnan(times[starts]).any():
                return False
        return True

    def _sort(self, rows: MemoryRows, series: Keys) -> Array:
        if self._time is None:
            slots = number_groups(rows.host, [rows.key_column(k) for k in series], rows.rows)[0]
            return slots.argsort(kind="stable")
        # Slots sort as their keys do, so putting each row in its slot sorts the rows.
        keys = (*series, self._time)
        coded = rows.grouping(keys).by_row()
        order = np.full(coded.size, -1, np.min_scalar_type(-rows.rows - 1))
        for block in blocks(rows.rows):
            if np.isnan(self._host.times(self._times[block])).any():
                raise ValueError(
                    f"History time: column {self._time.name!r} has missing values, so those rows "
                    "have no place in their series. Fill the times or drop the rows."
                )
            order[coded.slots(block)] = np.arange(block.start, block.stop)
        order = order[order >= 0]
        if len(order) < rows.rows:
            cells = rows.reduce(keys, [])
            raise ValueError(
                f"History has duplicate times in a series, such as "
                f"{cells.describe(int(cells[stat.ROWS].argmax()))}. Pass every column that tells "
                "series apart as series=, or sum the duplicates."
            )
        return order

    def ends_at(self, series: Array, cutoffs: Array) -> Array:
        """The position after each series' last time at or before its cutoff."""
        low, high = self.starts[series], self.starts[series + 1]
        while len(unsettled := np.flatnonzero(low < high)):
            middle = (low[unsettled] + high[unsettled]) // 2
            seen = self.times(middle) <= cutoffs[unsettled]
            low[unsettled[seen]], high[unsettled[~seen]] = middle[seen] + 1, middle[~seen]
        return low

    def baselines(
        self, series: Array, ends: Array, season: int | Duration | None, skip_zeros: bool
    ) -> dict[str, Array]:
        """What each series gives up to an end position, by the names in `ops`; NaN for nothing."""
        edges = np.union1d(self.starts, ends)
        name = edges.tobytes(), season
        if name not in self._baselines:
            self._baselines[name] = self._running_baselines(edges, season, skip_zeros)
        stretch = np.where(ends > self.starts[series], edges.searchsorted(ends), 0)
        return {name: np.append(np.nan, v)[stretch] for name, v in self._baselines[name].items()}

    def _running_baselines(
        self, edges: Array, season: int | Duration | None, skip_zeros: bool
    ) -> dict[str, Array]:
        """From the start of its series to the end of each stretch between edges."""
        if isinstance(season, int) and season > 1:
            self._check_grid()
        sums = np.zeros((5, len(edges) - 1))
        for chunk, starts in self._chunks():
            values = self._host.numbers(self._read(self._values, chunk))
            if skip_zeros:
                values = _without_leading_zeros(values, starts)
            first, last = edges.searchsorted((chunk.start, chunk.stop))
            cuts = edges[first:last] - chunk.start
            sums[:2, first:last] = _sum_known(values, cuts)
            if season is not None:
                misses = self._naive_errors(values, chunk, starts, season)
                sums[2:4, first:last] = _sum_known(np.abs(misses, out=misses), cuts)
                sums[4, first:last] = _sum_known(np.square(misses, out=misses), cuts)[0]
        # Summing by doubling keeps one series' magnitude out of another's rounding.
        owner, reach = self.starts.searchsorted(edges[:-1], "right"), 1
        while len(same := np.flatnonzero(owner[reach:] == owner[:-reach])):
            sums[:, same + reach] += sums[:, same]
            reach *= 2
        total, known, absolute, pairs, squared = sums
        usable = (squared > 0) & np.isfinite(squared)
        return {
            "history_mean": np.where(np.isfinite(total), total / known, np.nan),
            "naive_mae": np.where(usable, absolute / pairs, np.nan),
            "naive_mse": np.where(usable, squared / pairs, np.nan),
        }

    def _naive_errors(
        self, values: Array, chunk: slice, starts: Array, season: int | Duration
    ) -> Array:
        lengths = np.diff(starts, append=len(values))
        if isinstance(season, Duration):
            partners = season.partners(starts.repeat(lengths), self.times(chunk, season.is_local))
            return np.where(partners >= 0, values - values[partners], np.nan)
        misses = np.empty(len(values))
        np.subtract(values[season:], values[:-season], out=misses[season:])
        misses[_ranges(starts, lengths.clip(max=season))] = np.nan
        return misses

    def _check_grid(self) -> None:
        example: dict[float, int] = {}
        for chunk, starts in self._chunks():
            times = self._host.times(self._read(self._times, chunk))
            steps = np.diff(times)
            steps[starts[1:] - 1] = 0
            # Most steps repeat the one before, so few are left to sort.
            rows = np.flatnonzero(np.append(len(steps) > 0, steps[1:] != steps[:-1]))
            rows = rows[np.unique(steps[rows], return_index=True)[1]]
            sizes = microseconds(times[rows + 1]) - microseconds(times[rows])
            inside = steps[rows].astype(bool)
            example |= zip(
                sizes[inside].tolist(), (chunk.start + rows[inside]).tolist(), strict=True
            )
        distinct = sorted(example)
        hole = find_hole(np.array(distinct), self.kind)
        if hole is not None:
            row = example[distinct[hole]]
            before, after = self._host.to_list(self._read(self._times, slice(row, row + 2)))
            series = self.series.describe(int(self.starts.searchsorted(row, "right")) - 1)
            form = "'12i'" if self.kind == "numbers" else "'7d' or '1y'"
            raise ValueError(
                f"History has a hole in time from {before} to {after}{series and ' in '}{series}, "
                "so counting rows would pair the wrong seasons. Add the missing rows, or give "
                f"season as a duration such as {form}, which pairs rows by their times."
            )


def _ranges(starts: Array, lengths: Array) -> Array:
    """`arange(start, start + length)` for each pair, end to end."""
    offsets: Array = (starts - lengths.cumsum() + lengths).repeat(lengths)
    return offsets + np.arange(len(offsets))


def _without_leading_zeros(values: Array, starts: Array) -> Array:
    sold = np.append(np.flatnonzero(np.abs(values) > 0), len(values))
    first = np.minimum(sold[sold.searchsorted(starts)], np.append(starts[1:], len(values)))
    values = values.copy()
    values[_ranges(starts, first - starts)] = np.nan
    return values


def _sum_known(values: Array, cuts: Array) -> tuple[Array, Array]:
    """The sum and count of the values that are not NaN, from each cut to the next."""
    gaps = np.flatnonzero(np.isnan(values))
    if len(gaps):
        values = values.copy()
        values[gaps] = 0
    edges = np.append(cuts, len(values))
    return np.add.reduceat(values, cuts), np.diff(edges - gaps.searchsorted(edges))
