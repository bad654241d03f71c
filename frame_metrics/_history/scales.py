"""This module computes the history terms of `ops` for each series, up to any of its rows."""

from collections.abc import Callable

import numpy as np

from frame_metrics._formulas.ops import history_mean, naive_mae, naive_mse
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.calendars import Duration
from frame_metrics._groups.columns import ranges, sorted_distinct
from frame_metrics._history.seasons import pair
from frame_metrics._history.timeline import Timeline
from frame_metrics._typing import Array, Holes

# Takes a chunk's values, the chunk, where its series start, and the cuts that split it into
# stretches. Returns sums over each stretch.
type _AddUp = Callable[[Array, slice, Array, Array], list[Array]]


class Scales:
    """Scales are a timeline's mean and naive errors, taken from each series' start to any end."""

    def __init__(
        self, timeline: Timeline, season: int | Duration | None, holes: Holes, skip_zeros: bool
    ) -> None:
        self.timeline, self._season, self._skip_zeros = timeline, season, skip_zeros
        self._holes: Holes = holes
        # The edges that were last asked for, and each term's value at them.
        self._last: tuple[bytes, dict[Term, Array]] = b"", {}

    def at(self, term: Term, series: Array, ends: Array) -> Array:
        """Returns the term for each series, from its rows before `ends`. An unusable one is NaN."""
        starts = self.timeline.starts
        edges = sorted_distinct(np.append(starts, ends))
        asked, known = self._last
        if asked != edges.tobytes():
            self._last = _, known = edges.tobytes(), {}
        if term not in known:
            if term is history_mean:
                known[term] = self._means(edges)
            else:
                known[naive_mae], known[naive_mse] = self._scales(edges)
        stretch = np.where(ends > starts[series], edges.searchsorted(ends), 0)
        return np.asarray(np.append(np.nan, known[term])[stretch])

    def _running_sums(self, edges: Array, add_up: _AddUp) -> Array:
        """Returns the sums from the start of a series to the end of each stretch between edges."""

        def sums_in(chunk: slice, starts: Array) -> list[Array]:
            values = self.timeline.values_at(chunk)
            if self._skip_zeros:
                values = values.copy()
                values[ranges(starts, _first(np.abs(values) > 0, starts) - starts)] = np.nan
            first, last = edges.searchsorted((chunk.start, chunk.stop))
            return add_up(values, chunk, starts, edges[first:last] - chunk.start)

        sums: Array = np.concatenate(self.timeline.on_chunks(sums_in), axis=1)
        # Summing by doubling keeps one series' magnitude out of another's rounding.
        owner, reach = self.timeline.starts.searchsorted(edges[:-1], "right"), 1
        while len(same := np.flatnonzero(owner[reach:] == owner[:-reach])):
            sums[:, same + reach] += sums[:, same]
            reach *= 2
        return sums

    def _means(self, edges: Array) -> Array:
        """Returns the mean of a series so far, at the end of each stretch between edges."""

        def add_up(values: Array, _: slice, starts: Array, cuts: Array) -> list[Array]:
            # Around the series' first value, a constant's mean is exactly that constant.
            origins = values.take(_first(~np.isnan(values), starts), mode="clip")
            shifted = values - origins.repeat(np.diff(starts, append=len(values)))
            opening = np.zeros(len(cuts))
            opening[cuts.searchsorted(starts)] = origins
            return [opening, _count_known(shifted, cuts), np.add.reduceat(shifted, cuts)]

        origin, count, total = self._running_sums(edges, add_up)
        return np.asarray(np.where(np.isfinite(total), origin + total / count, np.nan))

    def _scales(self, edges: Array) -> Array:
        """Returns the naive forecast's MAE and MSE so far, at the end of each stretch."""
        assert self._season is not None
        partners, noise = pair(self.timeline, self._season, self._holes), self.timeline.noise

        def add_up(values: Array, chunk: slice, starts: Array, cuts: Array) -> list[Array]:
            misses = _naive_errors(values, chunk, starts, partners)
            np.abs(misses, out=misses)
            if noise:
                misses[misses < noise * np.abs(values)] = 0
            pairs = _count_known(misses, cuts)
            absolute = np.add.reduceat(misses, cuts)
            return [pairs, absolute, np.add.reduceat(np.square(misses, out=misses), cuts)]

        sums = self._running_sums(edges, add_up)
        return np.asarray(
            np.where((sums[2] > 0) & np.isfinite(sums[2]), sums[1:] / sums[0], np.nan)
        )


def _naive_errors(values: Array, chunk: slice, starts: Array, partners: int | Array) -> Array:
    """Returns each value less the one a season before it, or NaN if there is none."""
    if not isinstance(partners, int):
        own = partners[chunk] - chunk.start
        return np.asarray(np.where(own >= 0, values - values[own.clip(0)], np.nan))
    misses = np.empty(len(values))
    np.subtract(values[partners:], values[:-partners], out=misses[partners:])
    misses[ranges(starts, np.diff(starts, append=len(values)).clip(max=partners))] = np.nan
    return misses


def _first(holds: Array, starts: Array) -> Array:
    """Returns each series' first position where `holds` is true, or else the series' end."""
    found = np.append(np.flatnonzero(holds), len(holds))
    return np.asarray(
        np.minimum(found[found.searchsorted(starts)], np.append(starts[1:], len(holds)))
    )


def _count_known(values: Array, cuts: Array) -> Array:
    """Counts the values that are not NaN from each cut to the next, and sets the NaNs to 0."""
    gaps = np.flatnonzero(np.isnan(values))
    values[gaps] = 0
    edges = np.append(cuts, len(values))
    return np.asarray(np.diff(edges - gaps.searchsorted(edges)), float)
