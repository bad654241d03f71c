"""This module defines what a backend does with columns in memory, and how group ids are held."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from frame_metrics._groups.memory_layout import Chunk
from frame_metrics._typing import Array, Column, TimeKind

# Times beyond this are cut to whole seconds, as a float could round them into the next period.
EXACT_MICROSECONDS = 2**52

type ValueKind = Literal["numbers", "dates", "zoned times", "durations", "text", "objects"]


class TypedValues(NamedTuple):
    """Typed values are a column in NumPy, the same from every backend. Zoned times are in UTC."""

    kind: ValueKind
    is_known: Array
    # The values of the known rows only.
    values: Array


class Backend(Protocol):
    """A backend is a module of functions that build, read and rearrange one library's columns."""

    def column(self, values: Array) -> Column:
        """Returns an array as a column. In polars, NaN becomes null."""

    def texts(self, labels: Sequence[Hashable], positions: Array) -> Column:
        """Returns the label at each position, with null for -1."""

    def nullable_integers(self, values: Array) -> Column:
        """Returns whole floats as integers, with null for NaN."""

    def intervals(self, edges: Sequence[float], bins: Array) -> Column:
        """Returns the range between two edges that each bin number names, with null for NaN."""

    def from_integers(self, values: Array, like: Column) -> Column:
        """Returns the column that has the type of `like` and is stored as these integers."""

    def from_times(self, times: Array, like: Column | None, local: bool) -> Column:
        """Returns times in the zone and unit of `like`. They are given in UTC, unless `local`.

        A local time that the clock showed twice is taken as the first of the two.
        """

    def to_list(self, column: Column) -> list[Any]:
        """Returns the values as Python objects, with None for null."""

    def typed(self, column: Column) -> TypedValues:
        """Returns the values in a form that compares across backends."""

    def is_numeric(self, column: Column) -> bool: ...
    def is_ordered_category(self, column: Column) -> bool: ...
    def holds_durations(self, column: Column) -> bool: ...
    def numbers(self, column: Column) -> Array:
        """Returns the values as float64, with NaN for null."""

    def time_kind(self, argument: str, label: Hashable, column: Column) -> TimeKind:
        """Returns the kind of times in the column, or raises if it holds no times."""

    def times(self, column: Column, local: bool = False) -> Array:
        """Returns times in NumPy: in UTC or, with `local`, as the clock on the wall showed them.

        Numbers stay numbers, and durations become timedelta64.
        """

    def chunks(self, column: Column) -> list[Chunk] | None:
        """Returns where the values lie in memory, or None if they cannot be read in place."""

    def integer_chunks(self, column: Column) -> list[Array] | None:
        """Returns the chunks of integers that a column with no nulls is stored as, or else None."""

    def factorize(self, column: Column) -> Codes:
        """Returns a group id for each row, such that the ids sort as the keys do."""

    def order_of_texts(self, column: Column, positions_of: Callable[[list[Chunk]], Array]) -> Array:
        """Returns the positions that sort a column of distinct texts, with null last.

        `positions_of` finds the texts of some chunks in the column, for a backend that needs that.
        """

    def compares_quickly(self, column: Column) -> bool:
        """Tells whether `differences` can compare the values without making Python calls."""

    def differences(self, a: Column, b: Column) -> Array:
        """Returns the rows at which two columns differ. Two nulls may be said to differ."""

    def take(self, column: Column, rows: Array) -> Column:
        """Returns the values at these rows, with null for -1."""

    def extended(self, column: Column | None, values: Sequence[Any]) -> Column:
        """Returns the column with Python values appended, in its own type if that holds them."""

    def stack(self, parts: Sequence[Column | int]) -> Column:
        """Returns the columns end to end, where an integer stands for that many nulls."""

    def frame(self, columns: dict[Hashable, Column]) -> Any:
        """Returns the library's own frame of these columns."""

    def time_frame(self, name: Hashable, times: Column) -> Any:
        """Returns a frame of these times alone, to which a caller's key can be applied."""


class Labels(NamedTuple):
    """Labels give the value that a key has for each group id."""

    column: Column
    # For each group id, a row of `column`, or -1 for null.
    entries: Array | range
    # If true, the entries are the key's own integers, and `column` only shows their type.
    are_integers: bool = False

    def select(self, ids: Array) -> Labels:
        """Returns the labels of these group ids only."""
        entries = self.entries
        chosen = ids * entries.step + entries.start if isinstance(entries, range) else entries[ids]
        return Labels(self.column, chosen, self.are_integers)

    def read(self, backend: Backend) -> Column:
        """Returns the labels as a column."""
        if self.are_integers:
            return backend.from_integers(np.asarray(self.entries), self.column)
        return backend.take(self.column, np.asarray(self.entries))


class ChunkedArray:
    """A chunked array reads several arrays as one, and copies only rows that lie in two or more."""

    def __init__(self, chunks: Sequence[Array]) -> None:
        self._chunks, self._starts = chunks, [0, *accumulate(map(len, chunks))]

    def __getitem__(self, rows: slice | Array) -> Array:
        if not isinstance(rows, slice):
            return np.asarray(self[:][rows])
        start, stop, _ = rows.indices(self._starts[-1])
        first = min(bisect_right(self._starts, start), len(self._chunks)) - 1
        met = range(first, max(bisect_left(self._starts, stop), first + 1))
        parts = [
            self._chunks[i][max(start - self._starts[i], 0) : stop - self._starts[i]] for i in met
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class OutOfRangeError(RuntimeError):
    """A key lies outside the range that was guessed for it, or its column has changed meanwhile."""


@dataclass(frozen=True)
class Codes:
    """Codes give each row a group id: an integer below `size`. Ids sort as keys do, null last.

    A row's group id is `(values[row] - offset) / step`, or with a table, the table's entry at that
    position. Some ids may have no rows.
    """

    values: Array | ChunkedArray
    size: int
    labels: tuple[Labels, ...]
    offset: int = 0
    table: Array | None = None
    # Whether the ids' range comes from a sample, so that whoever reads an id must check it.
    is_guess: bool = False
    # A guess may also be that all values lie a multiple of this above the offset.
    step: int = 1

    def ids(self, rows: slice | Array = slice(None)) -> Array:
        """Returns the group ids of these rows, in a new array."""
        positions = self.values[rows]
        if self.offset or self.table is None:
            positions = np.subtract(positions, self.offset, dtype=np.intp, casting="unsafe")
        if self.step > 1:
            steps = positions // self.step
            positions = np.where(steps * self.step == positions, steps, -1)
        if self.is_guess and positions.view(np.uintp).max(initial=0) >= self.size:
            raise OutOfRangeError
        return positions if self.table is None else self.table.take(positions)

    def spread(self, positions: Array) -> Codes:
        """Returns the codes of a longer column, given each of its rows' position in this one."""
        return Codes(positions, self.size, self.labels, table=self.ids())

    def with_ids(self, ids: Array) -> Codes:
        """Returns codes with the same labels, for rows that have these group ids."""
        return Codes(ids, self.size, self.labels)


def microseconds(times: Array) -> Array:
    """Returns times as floats that compare across units and backends, with NaN for null."""
    if times.dtype.kind not in "mM":
        return times.astype(float)
    ticks = times.astype(f"{times.dtype.kind}8[us]", copy=False).view(np.int64)
    if ticks.max(initial=0) > EXACT_MICROSECONDS:
        ticks = np.where(ticks > EXACT_MICROSECONDS, ticks - ticks % 10**6, ticks)
    floats: Array = ticks * 1.0
    floats[np.isnat(times)] = np.nan
    return floats


def sorted_distinct(values: Array) -> Array:
    """Returns the distinct values in order.

    NumPy's `unique` hashes them, which on many integers takes ten times as long.
    """
    ordered = np.sort(values)
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]


def ranges(starts: Array, lengths: Array) -> Array:
    """Returns `arange(start, start + length)` for each start and length, end to end."""
    offsets: Array = (starts - lengths.cumsum() + lengths).repeat(lengths)
    return offsets + np.arange(len(offsets))
