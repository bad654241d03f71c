"""This module factorizes texts and scattered numbers through a compiled hash table."""

import numpy as np

from frame_metrics._engines.compiled.descriptions import DESCRIBED, NO_KEY, WORDS
from frame_metrics._engines.compiled.feed import Chunks, pieces
from frame_metrics._engines.compiled.hashing import FIRST, TableArguments, numberer
from frame_metrics._engines.compiled.jit import aligned_zeros
from frame_metrics._groups.columns import Backend, Codes, Labels
from frame_metrics._groups.integers import guess_integers
from frame_metrics._groups.memory_layout import Chunk
from frame_metrics._groups.threads import in_parts
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column

# A key's number has 32 bits.
_MOST_ROWS = 2**31 - 1 - FIRST


def factorize(backend: Backend, column: Column, may_guess: bool = False) -> Codes:
    """Factorizes a column through the hash table, or by its backend if the table is no help.

    With `may_guess`, integers are their own ids wherever a sample shows that they can be.
    """
    if not max(THRESHOLDS.compiled_rows, 1) <= len(column) <= _MOST_ROWS:
        return backend.factorize(column)
    integers = backend.integer_chunks(column)
    guessed = guess_integers(integers, column) if integers else None
    if guessed and may_guess:
        return guessed
    if (guessed and guessed.step == 1) or not (chunks := backend.chunks(column)):
        return backend.factorize(column)
    table = _Table()
    numbers = table.number(chunks)
    examples = table.examples[: table.count]
    if not chunks[0].layout.is_text:
        # Threads enter keys in any order, so they are sorted, with 0.0 ahead of -0.0.
        order = table.keys[FIRST:][: table.count, 1].view(np.uint64).argsort()
        codes = backend.factorize(backend.take(column, examples[order]))
        return Codes(numbers, codes.size, codes.labels, table=codes.ids(_inverse(order)))
    distinct = backend.take(column, examples)
    order = backend.order_of_texts(distinct, table.number)
    return Codes(numbers, len(order), (Labels(distinct, order),), table=_inverse(order))


def _inverse(order: Array) -> Array:
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order))
    return ranks


class _Table:
    """A table numbers keys as threads come upon them, and grows when it is full."""

    def __init__(self) -> None:
        self._allocate(THRESHOLDS.first_table_bits)

    def _allocate(self, bits: int) -> None:
        self._slots, self._counter = np.zeros(1 << bits, np.uint32), np.zeros(1, np.int64)
        # A collision costs a mispredicted branch, but in a large table a cache miss costs more.
        self._is_large = self._slots.nbytes > 4 * THRESHOLDS.cached_bytes
        full = max(len(self._slots) // (4 if self._is_large else 16), 1)
        self.keys = aligned_zeros(FIRST + full, WORDS).view(np.int64)
        self.keys[:FIRST, 0] = NO_KEY
        # A row that has each key, by the key's number.
        self.examples = np.empty(full, np.int64)
        arrays = self._slots, self.keys, self._counter, self.examples
        self._arguments = TableArguments._make([*(a.ctypes.data for a in arrays), 64 - bits, full])

    @property
    def count(self) -> int:
        return min(int(self._counter[0]), len(self.examples))

    def number(self, chunks: list[Chunk]) -> Array:
        """Returns the number of each row's key. All threads stop while the table grows."""
        column = Chunks(chunks)
        numbers = np.empty(column.starts[-1], np.int32)
        reached: dict[int, int] = {}

        def number_part(part: slice) -> bool:
            left = slice(reached.get(part.start, part.start), part.stop)
            for block in pieces(left, THRESHOLDS.compiled_block_rows, [column]):
                done = self._number(*column.at(block.start), numbers[block], block.start)
                reached[part.start] = block.start + done
                if self._counter[0] > len(self.examples):
                    return False
            return True

        rows = len(numbers)
        while not all(in_parts(rows, number_part, rows, THRESHOLDS.compiled_part_rows)):
            self._grow()
        return numbers

    def _number(self, chunk: Chunk, start: int, numbers: Array, first_row: int) -> int:
        """Fills `numbers` for the chunk's rows from `start`, which is the column's `first_row`.

        Returns how many it filled, which is fewer if the table is full.
        """
        loop = numberer((chunk.layout, self._is_large))
        rows = len(numbers), first_row, numbers.ctypes.data
        return loop([*rows, *chunk.addresses(start), *self._arguments])

    def _grow(self) -> None:
        """Makes the table four times as large. Keys are entered in order, to keep their numbers."""
        keys, examples = self.keys[FIRST:], self.examples
        self._allocate(len(self._slots).bit_length() + 1)
        described = Chunk(DESCRIBED, len(keys), keys.ctypes.data, keys)
        self._number(described, 0, np.empty(len(keys), np.int32), 0)
        self.examples[: len(examples)] = examples
