"""Codes texts and scattered numbers through a hash table. The host sorts only the distinct keys."""

from collections.abc import Sequence

import numpy as np

from frame_metrics._engines.compiled.hashing import DESCRIBED, WORDS, numberer
from frame_metrics._engines.compiled.loop import Chunks, pieces
from frame_metrics._groups.columns import Codes, Host
from frame_metrics._groups.memory_layout import Chunk
from frame_metrics._groups.threads import in_parts, usable_cores
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column

# A key's number has 32 bits.
_MOST_ROWS = 2**31 - 1
# Each thread has a table of its own, so where keys hardly repeat, few threads are used.
_MOST_LARGE_TABLES = 2


def code(host: Host, column: Column) -> Codes:
    chunks = host.chunks(column) if THRESHOLDS.compiled_rows <= len(column) <= _MOST_ROWS else None
    if not chunks or not len(column) or _are_close_integers(host, column, chunks):
        return host.code(column)
    numbers, examples, parts = _number(Chunks(chunks), len(column))
    distinct = host.take(column, examples)
    if parts == 1:
        return host.code_distinct(distinct).spread(numbers)
    # The threads have found many of the same keys.
    positions, fewer, _ = _number(Chunks(host.chunks(distinct) or []), len(examples), most_parts=1)
    return host.code_distinct(host.take(distinct, fewer)).spread(positions).spread(numbers)


def _are_close_integers(host: Host, column: Column, chunks: Sequence[Chunk]) -> bool:
    """Judged by the first rows. Such keys are their own slots."""
    if any(chunk.layout.kind not in ("i", "u") or chunk.layout.nulls != "none" for chunk in chunks):
        return False
    first = host.integers(column[: THRESHOLDS.probe_rows])
    return first is not None and int(first.max()) - int(first.min()) <= 2 * len(column)


def _number(keys: Chunks, rows: int, most_parts: int | None = None) -> tuple[Array, Array, int]:
    """Each row's position among some example rows, those rows, and how many parts they are of."""
    numbers = np.empty(rows, np.int32)

    def number_part(part: slice) -> tuple[slice, Array]:
        table = _Table()
        for block in pieces(part, THRESHOLDS.compiled_block_rows, [keys]):
            table.number(*keys.at(block.start), numbers[block], block.start)
        return part, table.examples[: table.count[0]]

    if (
        most_parts is None
        and rows >= 3 * THRESHOLDS.compiled_part_rows
        and usable_cores() > _MOST_LARGE_TABLES
    ):
        probed = THRESHOLDS.compiled_part_rows
        most_parts = (
            _MOST_LARGE_TABLES if 2 * len(number_part(slice(0, probed))[1]) > probed else None
        )
    found = in_parts(rows, number_part, most_parts or rows, THRESHOLDS.compiled_part_rows)
    earlier = 0
    for part, examples in found:
        if earlier:
            numbers[part] += earlier
        earlier += len(examples)
    return numbers, np.concatenate([examples for _, examples in found]), len(found)


class _Table:
    """Open addressing with linear probing. It grows whenever it is full."""

    def __init__(self) -> None:
        self.count = np.zeros(1, np.int64)
        self.examples = np.zeros(0, np.int64)
        self._allocate(THRESHOLDS.first_table_bits)

    def _allocate(self, bits: int) -> None:
        self._bits, self._entries = bits, np.zeros((1 << bits, WORDS), np.int64)
        # A collision costs a mispredicted branch, but in a large table a cache miss costs more.
        self._full = max(
            len(self._entries) // (2 if self._entries.nbytes > 8 * THRESHOLDS.cached_bytes else 8),
            1,
        )
        self.examples = np.empty(self._full, np.int64)

    def number(self, chunk: Chunk, start: int, numbers: Array, first_row: int) -> None:
        """Fills `numbers` for the chunk's rows from `start`, the first of which is `first_row`."""
        done = 0
        while True:
            table = [own.ctypes.data for own in (self._entries, self.count, self.examples)]
            rows = [len(numbers) - done, first_row + done, numbers[done:].ctypes.data]
            limits = [64 - self._bits, self._full]
            done += numberer(chunk.layout)([*rows, *chunk.addresses(start + done), *table, *limits])
            if done == len(numbers):
                return
            self._grow()

    def _grow(self) -> None:
        """Entering the keys again in the order of their numbers gives them the same numbers."""
        entries, examples = self._entries, self.examples
        used = np.flatnonzero(entries[:, 2])
        order = np.empty(len(used), np.intp)
        order[(entries[used, 2] >> 32) - 1] = used
        descriptions = entries.take(order, axis=0)
        descriptions[:, 2] &= 2**32 - 1
        del entries
        self._allocate(self._bits + 2)
        self.count[0] = 0
        described = Chunk(DESCRIBED, len(descriptions), descriptions.ctypes.data, descriptions)
        self.number(described, 0, np.empty(described.rows, np.int32), 0)
        self.examples[: len(examples)] = examples
