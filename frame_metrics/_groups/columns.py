"""What a frame library does for us with its columns in memory, and keys as integers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from frame_metrics._groups.memory_layout import Chunk
from frame_metrics._typing import Array, Column, TimeKind

# Later times are cut to whole seconds, as a float could round them up into the next period.
EXACT_MICROSECONDS = 2**52

ValueKind = Literal["numbers", "dates", "zoned times", "durations", "text", "objects"]


class TypedValues(NamedTuple):
    """A column in NumPy, the same from every backend. Zoned times are in UTC."""

    kind: ValueKind
    is_known: Array
    # Those of the known rows.
    values: Array


class Backend(Protocol):
    """A module of functions on one library's columns."""

    def column(self, values: Array) -> Column: ...
    def texts(self, labels: Sequence[Hashable], positions: Array) -> Column: ...
    def nullable_integers(self, values: Array) -> Column: ...
    def intervals(self, edges: Sequence[float], bins: Array) -> Column: ...
    def from_integers(self, values: Array, like: Column) -> Column: ...
    def from_times(self, times: Array, like: Column | None, local: bool) -> Column: ...

    def to_list(self, column: Column) -> list[Any]: ...
    def typed(self, column: Column) -> TypedValues: ...
    def is_numeric(self, column: Column) -> bool: ...
    def is_ordered_category(self, column: Column) -> bool: ...
    def holds_durations(self, column: Column) -> bool: ...
    def numbers(self, column: Column) -> Array: ...
    def time_kind(self, argument: str, label: Hashable, column: Column) -> TimeKind: ...
    def times(self, column: Column, local: bool = False) -> Array: ...

    def chunks(self, column: Column) -> list[Chunk] | None: ...
    def integers(self, column: Column) -> Array | None: ...
    def factorize(self, column: Column) -> Codes: ...
    def order_of_texts(self, column: Column, positions_of: Callable[[Chunk], Array]) -> Array: ...
    def compares_quickly(self, column: Column) -> bool: ...
    def differences(self, a: Column, b: Column) -> Array: ...
    def take(self, column: Column, rows: Array) -> Column: ...
    def extended(self, column: Column | None, values: Sequence[Any]) -> Column: ...
    def stack(self, parts: Sequence[Column | int]) -> Column: ...
    def frame(self, columns: dict[Hashable, Column]) -> Any: ...
    def time_frame(self, name: Hashable, times: Column) -> Any: ...


class Labels(NamedTuple):
    """A key's value in each group id."""

    column: Column
    # For each group id, a row of `column`, or -1 for null.
    entries: Array | range
    # The entries are instead the key's own integers, and `column` only shows their type.
    are_integers: bool = False

    def select(self, ids: Array) -> Labels:
        entries = self.entries
        chosen = ids + entries.start if isinstance(entries, range) else entries[ids]
        return Labels(self.column, chosen, self.are_integers)

    def read(self, backend: Backend) -> Column:
        if self.are_integers:
            return backend.from_integers(np.asarray(self.entries), self.column)
        return backend.take(self.column, np.asarray(self.entries))


@dataclass(frozen=True)
class Codes:
    """Keys as ids: integers below `size` that sort as the keys do, with null last.

    A row's group id is `values[row] - offset`, or with a table, the table's entry at that position.
    Some ids may have no rows.
    """

    values: Array
    size: int
    labels: tuple[Labels, ...]
    offset: int = 0
    table: Array | None = None

    def ids(self, rows: slice | Array = slice(None)) -> Array:
        """A new array."""
        positions = self.values[rows]
        if self.offset or self.table is None:
            positions = np.subtract(positions, self.offset, dtype=np.intp, casting="unsafe")
        return positions if self.table is None else self.table.take(positions)

    def spread(self, positions: Array) -> Codes:
        """The codes of a longer column, given each of its rows' position in this one."""
        return Codes(positions, self.size, self.labels, table=self.ids())

    def with_ids(self, ids: Array) -> Codes:
        return Codes(ids, self.size, self.labels)


def microseconds(times: Array) -> Array:
    """Times as floats that compare across units and backends, with NaN for a missing one."""
    if times.dtype.kind not in "mM":
        return times.astype(float)
    ticks = times.astype(f"{times.dtype.kind}8[us]", copy=False).view(np.int64)
    if ticks.max(initial=0) > EXACT_MICROSECONDS:
        ticks = np.where(ticks > EXACT_MICROSECONDS, ticks - ticks % 10**6, ticks)
    floats: Array = ticks * 1.0
    floats[np.isnat(times)] = np.nan
    return floats


def sorted_distinct(values: Array) -> Array:
    """From NumPy 2.3, `unique` hashes, which on many integers takes ten times as long."""
    ordered = np.sort(values)
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]


def ranges(starts: Array, lengths: Array) -> Array:
    """`arange(start, start + length)` for each pair, end to end."""
    offsets: Array = (starts - lengths.cumsum() + lengths).repeat(lengths)
    return offsets + np.arange(len(offsets))
