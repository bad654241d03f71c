"""A history in order of series and time, and the naive errors in it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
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
        self._noise = 0.0
        self._latest: Array | None = None
        self._baselines: dict[Hashable, dict[str, Array]] = {}
        self.kind: TimeKind = "numbers"
        if time is not None:
            self._times = rows.key_column(time)
            self.kind = rows.host.time_kind("History time", time.name, self._times)
        grouping = rows.grouping(series)
        if (runs := grouping.starts) is not None and rows.rows:
            slots = grouping.coded.slots(slice(0, len(runs)))
            self.starts = np.append(runs, rows.rows)
            if np.bincount(slots).max() == 1 and (time is None or self._times_rise()):
                labels = dict(zip(series, grouping.coded.labels(slots), strict=True))
                self.series = Cells(rows.host, labels, len(runs))
                return
        self.series = rows.reduce(series, [])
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
        total = where(stat.count(TRUE, known) > 0, stat.clean_sum(value, known), NAN)
        latest = stat.max_of(source.time("History time", keys[-1].name)[0], TRUE)
        cells = source.reduce(keys, stat.statistics_in([total, latest]))
        sums = MemoryRows(cells.host, cells.size, cells.keys)
        timeline = cls(sums, keys[:-1], keys[-1], cells.host.column(cells[total]))
        # A month's sum may be labelled with its first day, but is known only after its last row.
        timeline._noise, timeline._latest = stat.SUM_NOISE, cells[latest]
        return timeline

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
            times = self.times(middle) if self._latest is None else self._latest[middle]
            seen = times <= cutoffs[unsettled]
            low[unsettled[seen]], high[unsettled[~seen]] = middle[seen] + 1, middle[~seen]
        return low

    def baseline(
        self, name: str, series: Array, ends: Array, season: int | Duration | None, skip_zeros: bool
    ) -> Array:
        """One of the history terms in `ops`, for series up to end positions; NaN if unusable."""
        edges = np.union1d(self.starts, ends)
        known = self._baselines.setdefault(edges.tobytes(), {})
        if name not in known:
            if name == "history_mean":
                known[name] = self._means(edges, skip_zeros)
            else:
                assert season is not None
                known["naive_mae"], known["naive_mse"] = self._scales(edges, season, skip_zeros)
        stretch = np.where(ends > self.starts[series], edges.searchsorted(ends), 0)
        return np.asarray(np.append(np.nan, known[name])[stretch])

    def _running_sums(
        self,
        edges: Array,
        skip_zeros: bool,
        add_up: Callable[[Array, slice, Array, Array], list[Array]],
    ) -> Array:
        """Sums over each stretch between edges, accumulated from the start of its series."""
        parts = []
        for chunk, starts in self._chunks():
            values = self._host.numbers(self._read(self._values, chunk))
            if skip_zeros:
                values = values.copy()
                values[_ranges(starts, _first(np.abs(values) > 0, starts) - starts)] = np.nan
            first, last = edges.searchsorted((chunk.start, chunk.stop))
            parts.append(add_up(values, chunk, starts, edges[first:last] - chunk.start))
        sums: Array = np.concatenate(parts, axis=1)
        # Summing by doubling keeps one series' magnitude out of another's rounding.
        owner, reach = self.starts.searchsorted(edges[:-1], "right"), 1
        while len(same := np.flatnonzero(owner[reach:] == owner[:-reach])):
            sums[:, same + reach] += sums[:, same]
            reach *= 2
        return sums

    def _means(self, edges: Array, skip_zeros: bool) -> Array:
        def add_up(values: Array, _: slice, starts: Array, cuts: Array) -> list[Array]:
            # Around the series' first value, a constant's mean is exactly that constant.
            origins = values.take(_first(~np.isnan(values), starts), mode="clip")
            shifted = values - origins.repeat(np.diff(starts, append=len(values)))
            opening = np.zeros(len(cuts))
            opening[cuts.searchsorted(starts)] = origins
            return [opening, _count_known(shifted, cuts), np.add.reduceat(shifted, cuts)]

        origin, count, total = self._running_sums(edges, skip_zeros, add_up)
        return np.where(np.isfinite(total), origin + total / count, np.nan)

    def _scales(self, edges: Array, season: int | Duration, skip_zeros: bool) -> Array:
        def add_up(values: Array, chunk: slice, starts: Array, cuts: Array) -> list[Array]:
            misses = self._naive_errors(values, chunk, starts, season)
            np.abs(misses, out=misses)
            if self._noise:
                misses[misses < self._noise * np.abs(values)] = 0
            pairs = _count_known(misses, cuts)
            absolute = np.add.reduceat(misses, cuts)
            return [pairs, absolute, np.add.reduceat(np.square(misses, out=misses), cuts)]

        if isinstance(season, int) and season > 1:
            self._check_grid()
        sums = self._running_sums(edges, skip_zeros, add_up)
        return np.where((sums[2] > 0) & np.isfinite(sums[2]), sums[1:] / sums[0], np.nan)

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


def _first(holds: Array, starts: Array) -> Array:
    """Each series' first position where something holds, or else its end."""
    found = np.append(np.flatnonzero(holds), len(holds))
    return np.asarray(
        np.minimum(found[found.searchsorted(starts)], np.append(starts[1:], len(holds)))
    )


def _count_known(values: Array, cuts: Array) -> Array:
    """The values that are not NaN, from each cut to the next. The others are set to 0."""
    gaps = np.flatnonzero(np.isnan(values))
    values[gaps] = 0
    edges = np.append(cuts, len(values))
    return np.asarray(np.diff(edges - gaps.searchsorted(edges)), float)
