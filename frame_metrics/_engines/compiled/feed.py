"""This module feeds blocks of rows to compiled loops, in place where it can."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate as running
from itertools import pairwise

import numpy as np

from frame_metrics._engines.compiled.bundles import Bundle
from frame_metrics._engines.compiled.kernel import (
    BY_GROUP,
    Action,
    KeyArguments,
    KeyReader,
    Shape,
    kernel_for,
)
from frame_metrics._engines.memory import Reader
from frame_metrics._engines.protocol import Given, Lookup, Values
from frame_metrics._formulas.evaluation import Evaluator
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.columns import Codes, OutOfRangeError
from frame_metrics._groups.grouping import Grouping
from frame_metrics._groups.memory_layout import Chunk, array_chunk
from frame_metrics._groups.threads import in_parts, stop_if_abandoned
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array

type _Run = Callable[[Bundle, Action, Sequence[int]], None]


class Chunks:
    """The chunks of a column let a loop read it in place."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self._chunks, self.starts = chunks, [0, *running(chunk.rows for chunk in chunks)]

    def at(self, row: int) -> tuple[Chunk, int]:
        """Returns the chunk that has this row, and the row's position in it."""
        i = bisect_right(self.starts, row) - 1
        return self._chunks[i], row - self.starts[i]


def pieces(part: slice, most_rows: int, columns: Sequence[Chunks]) -> Iterator[slice]:
    """Yields blocks of at most `most_rows` rows, each within one chunk of every column."""
    edges = {part.stop, *range(part.start, part.stop, most_rows)}
    edges.update(e for column in columns for e in column.starts if part.start < e < part.stop)
    for start, stop in pairwise(sorted(edges)):
        stop_if_abandoned()
        yield slice(start, stop)


class Feed:
    """A feed gives blocks of rows to each bundle's kernel.

    Columns are read in place where possible, and NumPy computes the other inputs.
    """

    def __init__(self, read: Reader, grouping: Grouping, bundles: Sequence[Bundle]) -> None:
        self._read, self.grouping, self.bundles = read, grouping, bundles
        inputs = dict.fromkeys(*bundle.inputs for bundle in bundles)
        found = {term: _in_place(read, term) for term in inputs}
        self._in_place = {term: Chunks(own) for term, own in found.items() if own is not None}
        self._computed = [term for term in inputs if term not in self._in_place]

    def in_parts[T](self, work: Callable[[slice], T]) -> list[T]:
        """Runs `work` on parts of the rows, which are the same for every feed of one grouping."""
        rows, size = self.grouping.rows, max(self.grouping.size, 1)
        # Each thread has totals of its own, so together they are kept to a quarter of the rows.
        return in_parts(rows, work, max(rows // (4 * size), 1), THRESHOLDS.compiled_part_rows)

    def blocks(self, part: slice) -> Iterator[tuple[slice, _Run]]:
        """Yields each block of these rows, with the function that runs a bundle's loop on it."""
        evaluator = Evaluator(self._computed)
        # What NumPy prepares should stay in the cache, as should what several loops read.
        most_rows = THRESHOLDS.compiled_block_rows
        if self._computed or len(self.bundles) > 1:
            most_rows = THRESHOLDS.shared_block_rows * (1 if self._computed else 4)
        for block in pieces(part, most_rows, [*self._in_place.values()]):
            yield block, self._runner(block, evaluator)

    def _runner(self, block: slice, evaluator: Evaluator) -> _Run:
        rows = block.stop - block.start
        columns = {term: chunks.at(block.start) for term, chunks in self._in_place.items()}
        evaluator.start(partial(self._read, block), rows)
        for term in self._computed:
            columns[term] = _whole(np.array(evaluator.next(), float)), 0
        codes, at, edges = self._key_codes(block)
        keys = [(own, _whole(own.values[at])) for own in codes]
        readers = tuple(KeyReader(key.layout, c.table is not None, c.step > 1) for c, key in keys)

        def run(bundle: Bundle, action: Action, own_arguments: Sequence[int]) -> None:
            stop_if_abandoned()
            inputs = [columns[term] for term in bundle.inputs]
            totals_bytes = 8 * len(bundle.addends + bundle.candidates) * self.grouping.size
            shape = Shape(
                action,
                bundle.addends,
                bundle.candidates,
                tuple(chunk.layout for chunk, _ in inputs),
                len(bundle.constants),
                readers,
                totals_bytes > THRESHOLDS.cached_bytes,
                edges is not None,
            )
            arguments = [rows, 0] if edges is None else [len(edges) - 1, edges.ctypes.data]
            for own, key in keys:
                arguments += [*key.addresses(0), *KeyArguments.of(own)]
            arguments += [*chunk.addresses(row) for chunk, row in inputs]
            if not kernel_for(shape)([*arguments, *bundle.constants, *own_arguments]):
                raise OutOfRangeError

        return run

    def _key_codes(self, block: slice) -> tuple[Sequence[Codes], slice, Array | None]:
        """Returns the keys' codes, the block's place in them, and any runs' edges."""
        grouping = self.grouping
        if grouping.starts is None:
            return grouping.key_codes, block, None
        ids, starts = grouping.runs_in(block)
        edges = np.append(starts, block.stop - block.start).astype(np.int64, copy=False)
        return [Codes(ids, grouping.size, ())], slice(None), edges


def _in_place(read: Reader, term: Term) -> list[Chunk] | None:
    """Returns the chunks in which a loop can read a term, or None if NumPy must compute it."""
    if term.op is not Op.COLUMN:
        return None
    match read.query.inputs[int(term.value)]:
        case Values(field, None):
            chunks = read.store.backend.chunks(read.store.read(field))
            return None if chunks is None or any(c.layout.is_text for c in chunks) else chunks
        case Given(values):
            return [_whole(values)]
        case Lookup(stats) as lookup if tuple(stats.keys) == read.query.keys:
            _, by_id = read.by_id(lookup)
            return [Chunk(BY_GROUP, read.store.size, by_id.ctypes.data, by_id)]
    return None


def _whole(values: Array) -> Chunk:
    """Returns an array as one chunk."""
    chunk = array_chunk(values)
    assert chunk is not None
    return chunk
