"""This module factorizes texts and scattered numbers through a compiled hash table."""

from collections.abc import Sequence

import numpy as np

from frame_metrics._engines.compiled.feed import Chunks, pieces
from frame_metrics._engines.compiled.hashing import DESCRIBED, WORDS, numberer
from frame_metrics._groups.columns import Backend, Codes, Labels
from frame_metrics._groups.memory_layout import Chunk
from frame_metrics._groups.threads import in_parts, usable_cores
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column

# A key's number has 32 bits.
_MOST_ROWS = 2**31 - 1
# Each thread has a table of its own, so where keys hardly repeat, few threads are used.
_MOST_LARGE_TABLES = 2


def factorize(backend: Backend, column: Column) -> Codes:
    """Factorizes a column through the hash table, or by its backend if the table is no help."""
    chunks = (
        backend.chunks(column) if THRESHOLDS.compiled_rows <= len(column) <= _MOST_ROWS else None
    )
    if not chunks or not len(column) or _are_close_integers(backend, column, chunks):
        return backend.factorize(column)
    table, numbers, positions = _number(Chunks(chunks), len(column))
    distinct = backend.take(column, table.examples[: table.count[0]])
    if not chunks[0].layout.is_text:
        return backend.factorize(distinct).spread(positions).spread(numbers)
    order = backend.order_of_texts(distinct, table.numbers_of)
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order))
    return Codes(numbers, len(order), (Labels(distinct, order),), table=ranks[positions])


def _are_close_integers(backend: Backend, column: Column, chunks: Sequence[Chunk]) -> bool:
    """Tells from the first rows whether keys are integers close enough to serve as group ids."""
    if any(chunk.layout.kind not in ("i", "u") or chunk.layout.nulls != "none" for chunk in chunks):
        return False
    first = backend.integers(column[: THRESHOLDS.probe_rows])
    return first is not None and int(first.max()) - int(first.min()) <= 2 * len(column)


def _number(keys: Chunks, rows: int) -> tuple["_Table", Array, Array]:
    """Returns a table of all the keys, a number for each row, and a map to the table's numbers.

    The map is needed because each thread numbers its rows in a table of its own.
    """
    numbers = np.empty(rows, np.int32)

    def number_part(part: slice) -> tuple[slice, _Table]:
        table = _Table()
        for block in pieces(part, THRESHOLDS.compiled_block_rows, [keys]):
            table.number(*keys.at(block.start), numbers[block], block.start)
        return part, table

    most_parts, probed = rows, THRESHOLDS.compiled_part_rows
    is_probed = rows >= 3 * probed and usable_cores() > _MOST_LARGE_TABLES
    if is_probed and 2 * number_part(slice(0, probed))[1].count[0] > probed:
        most_parts = _MOST_LARGE_TABLES
    (_, table), *others = in_parts(rows, number_part, most_parts, THRESHOLDS.compiled_part_rows)
    positions = [np.arange(table.count[0])]
    for part, other in others:
        numbers[part] += sum(map(len, positions))
        positions.append(table.absorb(other))
    return table, numbers, np.concatenate(positions)


class _Table:
    """A table numbers keys in order of appearance. It probes linearly, and grows when full."""

    def __init__(self) -> None:
        self.count = np.zeros(1, np.int64)
        # The first row that has each key, by the key's number.
        self.examples = np.zeros(0, np.int64)
        self._allocate(THRESHOLDS.first_table_bits)

    def _allocate(self, bits: int) -> None:
        self._bits, self._entries = bits, np.zeros((1 << bits, WORDS), np.int64)
        # A collision costs a mispredicted branch, but in a large table a cache miss costs more.
        is_large = self._entries.nbytes > 8 * THRESHOLDS.cached_bytes
        self._full = max(len(self._entries) // (2 if is_large else 8), 1)
        self.examples = np.empty(self._full, np.int64)

    def number(self, chunk: Chunk, start: int, numbers: Array, first_row: int) -> None:
        """Fills `numbers` for the chunk's rows from `start`, which is the column's `first_row`."""
        done = 0
        while True:
            table = [own.ctypes.data for own in (self._entries, self.count, self.examples)]
            rows = [len(numbers) - done, first_row + done, numbers[done:].ctypes.data]
            limits = [64 - self._bits, self._full]
            loop = numberer((chunk.layout, self._entries.nbytes > THRESHOLDS.cached_bytes))
            done += loop([*rows, *chunk.addresses(start + done), *table, *limits])
            if done == len(numbers):
                return
            self._grow()

    def numbers_of(self, chunk: Chunk) -> Array:
        numbers = np.empty(chunk.rows, np.int32)
        self.number(chunk, 0, numbers, 0)
        return numbers

    def absorb(self, other: "_Table") -> Array:
        """Enters another table's keys, and returns their numbers in this one."""
        known = self.count[0]
        numbers = self.numbers_of(other._keys())
        added = self.examples[known : self.count[0]]
        added[:] = other.examples[added]
        return numbers

    def _keys(self) -> Chunk:
        """Returns the descriptions of the table's keys, in the order of their numbers."""
        entries = self._entries
        used = np.flatnonzero(entries[:, 2] != 0)
        order = np.empty(len(used), np.intp)
        order[(entries[used, 2] >> 32) - 1] = used
        descriptions = entries.take(order, axis=0)
        descriptions[:, 2] &= 2**32 - 1
        return Chunk(DESCRIBED, len(descriptions), descriptions.ctypes.data, descriptions)

    def _grow(self) -> None:
        """Makes the table four times as large. Keys are entered in order, to keep their numbers."""
        keys, examples = self._keys(), self.examples
        self._allocate(self._bits + 2)
        self.count[0] = 0
        self.numbers_of(keys)
        self.examples[: len(examples)] = examples
