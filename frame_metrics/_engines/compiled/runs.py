"""This module finds the runs of equal keys in a column with a compiled loop, on every core."""

from typing import Any

import numpy as np

from frame_metrics._engines.compiled.descriptions import (
    NO_KEY,
    WORDS,
    describe,
    differs_from,
    end_of_texts,
    write_words,
)
from frame_metrics._engines.compiled.feed import Chunks, pieces
from frame_metrics._engines.compiled.jit import Builder, Compiled, integer
from frame_metrics._groups import grouping
from frame_metrics._groups.columns import Backend
from frame_metrics._groups.memory_layout import BufferLayout
from frame_metrics._groups.threads import in_parts
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column


def find_runs(backend: Backend, column: Column) -> Array | None:
    """Returns where each run of equal keys starts, or None if the runs are short."""
    if not (chunks := backend.chunks(column)):
        return grouping.find_runs(backend, column)
    keys, rows = Chunks(chunks), len(column)

    def starts_in(part: slice) -> Array | None:
        # A later part begins a row early, to learn whether its own first row starts a run.
        early = min(part.start, 1)
        starts = np.empty((part.stop - part.start) // THRESHOLDS.shortest_run + 2, np.int64)
        previous, found = np.full(WORDS, NO_KEY, np.int64), 0
        for block in pieces(slice(part.start - early, part.stop), rows, [keys]):
            chunk, row = keys.at(block.start)
            own = block.stop - block.start, block.start, found, len(starts)
            addresses = starts.ctypes.data, previous.ctypes.data, *chunk.addresses(row)
            if (found := _run_finder(chunk.layout)([*own, *addresses])) < 0:
                return None
        return starts[early:found]

    parts = in_parts(rows, starts_in, rows, THRESHOLDS.compiled_part_rows)
    return grouping.joined_runs(parts)


@Compiled
def _run_finder(layout: BufferLayout) -> Builder:
    """Writes the loop that lists each row whose key differs from the one before.

    The loop takes the number of rows, the first row's position, how many rows are listed and how
    many can be, the addresses of the list and of the previous key's description, and the column.
    It returns how many are listed, or -1 if the list is full.
    """
    b = Builder()
    rows, first_row, listed, room, starts, previous = (b.argument() for _ in range(6))
    keys, count = b.column(layout), b.variable(listed)
    end = end_of_texts(b, keys, rows)

    def list_if_new(words: list[Any]) -> None:
        with b.if_then(differs_from(b, words, previous), likely=False):
            with b.if_then(b.icmp_unsigned("==", b.load(count), room)):
                b.ret(integer(-1))
            b.write(b.add(first_row, row), starts, b.load(count), 8)
            b.store(b.add(b.load(count), integer(1)), count)
            write_words(b, words, previous)

    with b.count(integer(0), rows) as row:
        describe(b, keys, row, end, list_if_new)
    b.ret(b.load(count))
    return b
