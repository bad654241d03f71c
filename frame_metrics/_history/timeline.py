"""This module reads a history's values in order of series and time, and measures their gaps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from frame_metrics._groups.columns import Backend, microseconds
from frame_metrics._groups.threads import on_pieces
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column, TimeKind


class Gaps(NamedTuple):
    """Gaps are the distinct lengths of time from one row of a series to the next, ascending."""

    lengths: Array
    # For each length, the position of a row that such a gap follows.
    examples: Array


@dataclass(frozen=True, eq=False)
class Timeline:
    """A timeline is a history's values and times, in order of series and time.

    Series `i` has the positions from `starts[i]` up to `starts[i + 1]`. The backend's columns are
    read in chunks, through `order` if their rows are not in order.
    """

    backend: Backend
    values: Column
    times: Column | None
    starts: Array = field(default_factory=lambda: np.zeros(1, np.intp))
    order: Array | None = None
    # For sums, the relative error that rounding may have left in a value.
    noise: float = 0.0
    # For sums over periods, the time from which each is complete.
    known_at: Array | None = None

    def ordered(self, starts: Array, order: Array | None = None) -> Timeline:
        """Returns a timeline of the same columns, with these series and this order of rows."""
        return Timeline(self.backend, self.values, self.times, starts, order)

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def kind(self) -> TimeKind:
        return (
            "numbers" if self.times is None else self.backend.time_kind("History", "", self.times)
        )

    def chunks(self) -> Iterator[tuple[slice, Array]]:
        """Yields chunks of whole series: their slice, and where each series starts in it."""
        wanted = np.arange(0, self.size, THRESHOLDS.history_rows)
        edges = np.unique(np.append(self.starts.searchsorted(wanted), len(self.starts) - 1))
        for first, last in pairwise(edges):
            start = self.starts[first]
            yield slice(start, self.starts[last]), self.starts[first:last] - start

    def on_chunks[T](self, work: Callable[[slice, Array], T]) -> list[T]:
        """Returns the result of `work` for each chunk, using threads if the rows are many."""
        chunks = list(self.chunks())
        edges = np.array([*(chunk.start for chunk, _ in chunks), self.size])
        return on_pieces(edges, lambda i: work(*chunks[i]))

    def read(self, column: Column, at: slice | Array) -> Column:
        if self.order is not None:
            at = self.order[at]
        return column[at] if isinstance(at, slice) else self.backend.take(column, at)

    def values_at(self, at: slice | Array) -> Array:
        return self.backend.numbers(self.read(self.values, at))

    def times_at(self, at: slice | Array, local: bool = False) -> Array:
        """Returns the times at these positions, as numbers or datetime64."""
        return self.backend.times(self.read(self.times, at), local)

    @cached_property
    def last_times(self) -> Array:
        """The time of each series' last row."""
        return microseconds(self.times_at(self.starts[1:] - 1))

    def is_rising(self) -> bool:
        """Tells whether each series' times rise strictly, with none missing."""
        has_null = np.isnan(self.times_at(self.starts[:-1])).any()
        return not has_null and bool((self.gaps.lengths > 0).all())

    @cached_property
    def gaps(self) -> Gaps:
        return self._find_gaps(local=False)

    @cached_property
    def local_gaps(self) -> Gaps:
        return self._find_gaps(local=True) if self.kind == "zoned times" else self.gaps

    def _find_gaps(self, local: bool) -> Gaps:
        def gaps_in(chunk: slice, starts: Array) -> Gaps:
            times = self.times_at(chunk, local)
            ticks = times.view(np.int64) if times.dtype.kind == "M" else times
            steps = np.diff(ticks)
            # Most steps repeat the one before, so few are left to sort.
            is_new = np.ones(len(ticks) + 1, bool)
            np.not_equal(steps[1:], steps[:-1], out=is_new[1 : len(steps)])
            is_new[starts] = True
            is_new[np.append(starts[1:], len(ticks)) - 1] = False
            rows = np.flatnonzero(is_new[: len(steps)])
            found = lengths_between(times[rows], times[rows + 1])
            distinct, first = np.unique(found, return_index=True)
            return Gaps(distinct, chunk.start + rows[first])

        none = Gaps(np.zeros(0), np.zeros(0, np.intp))
        lengths, examples = zip(none, *self.on_chunks(gaps_in), strict=True)
        distinct, first = np.unique(np.concatenate(lengths), return_index=True)
        return Gaps(distinct, np.concatenate(examples)[first])

    def ends_at(self, series: Array, cutoffs: Array, by_label: bool = False) -> Array:
        """Returns the position after each series' last value that was known at its cutoff.

        With `by_label`, a sum counts from the time that labels its period.
        """
        low, high = self.starts[series], self.starts[series + 1]
        while len(unsettled := np.flatnonzero(low < high)):
            middle = (low[unsettled] + high[unsettled]) // 2
            known_at = (
                self.times_at(middle)
                if by_label or self.known_at is None
                else self.known_at[middle]
            )
            seen = microseconds(known_at) <= cutoffs[unsettled]
            low[unsettled[seen]], high[unsettled[~seen]] = middle[seen] + 1, middle[~seen]
        return low


def lengths_between(earlier: Array, later: Array) -> Array:
    """Returns `later - earlier` as floats, in microseconds for dates. A missing time gives NaN."""
    if earlier.dtype.kind == "M":
        return np.asarray((later - earlier) / np.timedelta64(1, "us"))
    if earlier.dtype.kind == "f":
        return np.asarray(later.astype(float) - earlier)
    return np.subtract(later, earlier, dtype=np.int64, casting="unsafe").astype(float)
