"""This module adds up statistics with compiled loops, on every core."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate as running
from itertools import pairwise

import numpy as np

from frame_metrics._engines import numpy_loop
from frame_metrics._engines.compiled.bundles import Bundle, bundles_of
from frame_metrics._engines.compiled.kernel import KeyReader, Shape, kernel_for
from frame_metrics._engines.loop_plan import plan_loop
from frame_metrics._engines.memory import Reader
from frame_metrics._engines.protocol import Given, Values
from frame_metrics._formulas.evaluation import Evaluator
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import Quantile, Statistic
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.columns import Codes
from frame_metrics._groups.grouping import Grouping
from frame_metrics._groups.memory_layout import Chunk, array_chunk
from frame_metrics._groups.threads import in_parts, stop_if_abandoned
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array

# Totals are combined and transposed for this many groups at a time.
_TRANSPOSED_GROUPS = 1 << 12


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


def accumulate(
    read: Reader, grouping: Grouping, statistics: Sequence[Statistic]
) -> dict[Term, Array]:
    """Returns the statistics, and `ROWS`, for each group id. Quantiles are left to NumPy."""
    quantiles = [s for s in statistics if isinstance(s, Quantile)]
    plan = plan_loop(tuple(s for s in statistics if not isinstance(s, Quantile)))
    loop = _Loop(read, grouping, bundles_of(plan))
    # Each thread has totals of its own, so together they are kept to a quarter of the rows.
    most_parts = grouping.rows // (4 * max(grouping.size, 1))
    parts = in_parts(grouping.rows, loop.run, max(most_parts, 1), THRESHOLDS.compiled_part_rows)
    by_position: dict[int, Array] = {}
    for bundle in loop.bundles:
        combined = _combine(bundle, [part.pop(0) for part in parts])
        by_position |= zip(bundle.positions, combined, strict=True)
    totals = (by_position[position] for position in range(len(by_position)))
    kinds = ([next(totals) for _ in kind] for kind in (plan.flags, plan.addends, plan.candidates))
    results = plan.results(*kinds)
    return results | numpy_loop.accumulate(read, grouping, quantiles) if quantiles else results


class _Loop:
    """A loop feeds blocks of rows to each bundle's kernel.

    Columns are read in place where possible, and NumPy computes the other inputs.
    """

    def __init__(self, read: Reader, grouping: Grouping, bundles: Sequence[Bundle]) -> None:
        self._read, self._grouping, self.bundles = read, grouping, bundles
        inputs = dict.fromkeys(term for bundle in bundles for term in bundle.inputs)
        found = {term: _in_place(read, term) for term in inputs}
        self._in_place = {term: Chunks(own) for term, own in found.items() if own is not None}
        self._computed = [term for term in inputs if term not in self._in_place]

    def run(self, part: slice) -> list[Array]:
        """Adds up these rows, and returns for each bundle a row of totals for each group id."""
        size, evaluator = self._grouping.size, Evaluator(self._computed)
        totals = [_empty_totals(bundle, size) for bundle in self.bundles]
        flushed: list[Array] = []
        # What NumPy prepares should stay in the cache, as should what several loops read.
        is_shared = self._computed or len(self.bundles) > 1
        most_rows = THRESHOLDS.shared_block_rows if is_shared else THRESHOLDS.compiled_block_rows
        unflushed = 0
        for block in pieces(part, most_rows, [*self._in_place.values()]):
            if unflushed >= max(THRESHOLDS.longest_sum, 8 * size):
                flushed = self._flush(flushed, totals)
                totals, unflushed = [_empty_totals(bundle, size) for bundle in self.bundles], 0
            self._add(block, evaluator, totals)
            unflushed += block.stop - block.start
        return self._flush(flushed, totals)

    def _flush(self, flushed: list[Array], totals: list[Array]) -> list[Array]:
        """Folds the totals into those already set aside, as a long running sum loses digits."""
        if not flushed:
            return totals
        return [_fold(*own) for own in zip(self.bundles, flushed, totals, strict=True)]

    def _add(self, block: slice, evaluator: Evaluator, totals: Sequence[Array]) -> None:
        rows = block.stop - block.start
        columns = {term: chunks.at(block.start) for term, chunks in self._in_place.items()}
        evaluator.start(partial(self._read, block), rows)
        for term in self._computed:
            columns[term] = _whole(np.array(evaluator.next(), float)), 0
        codes, first, edges = self._key_codes(block)
        steps = [rows, 0] if edges is None else [len(edges) - 1, edges.ctypes.data]
        keys = [_whole(own.values) for own in codes]
        key_readers = tuple(
            KeyReader(k.layout, own.table is not None) for k, own in zip(keys, codes, strict=True)
        )
        key_arguments: list[int] = []
        for key, own in zip(keys, codes, strict=True):
            positions, table = own.size, 0
            if own.table is not None:
                positions, table = len(own.table), own.table.ctypes.data
            key_arguments += [*key.addresses(first), own.offset, positions - 1, table, own.size]
        for bundle, own_totals in zip(self.bundles, totals, strict=True):
            stop_if_abandoned()
            inputs = [columns[term] for term in bundle.inputs]
            shape = Shape(
                bundle.addends,
                bundle.candidates,
                tuple(chunk.layout for chunk, _ in inputs),
                len(bundle.constants),
                key_readers,
                own_totals.nbytes > THRESHOLDS.cached_bytes,
                edges is not None,
            )
            addresses = [address for chunk, row in inputs for address in chunk.addresses(row)]
            arguments = [own_totals.ctypes.data, *steps, *key_arguments, *addresses]
            kernel_for(shape)([*arguments, *bundle.constants])

    def _key_codes(self, block: slice) -> tuple[Sequence[Codes], int, Array | None]:
        """Returns the keys' codes, the block's first position in them, and any runs' edges."""
        grouping = self._grouping
        if grouping.starts is None:
            return grouping.key_codes, block.start, None
        ids, starts = grouping.runs_in(block)
        edges = np.append(starts, block.stop - block.start).astype(np.int64, copy=False)
        return [Codes(ids, grouping.size, ())], 0, edges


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
    return None


def _whole(values: Array) -> Chunk:
    """Returns an array as one chunk."""
    chunk = array_chunk(values)
    assert chunk is not None
    return chunk


def _empty_totals(bundle: Bundle, size: int) -> Array:
    totals = np.zeros((size, len(bundle.positions)))
    totals[:, len(bundle.addends) :] = -np.inf
    return totals


def _fold(bundle: Bundle, totals: Array, more: Array) -> Array:
    """Combines `more` into `totals` in place: sums add up, and maxima take the larger."""
    if not bundle.candidates:
        totals += more
        return totals
    sums = len(bundle.addends)
    totals[:, :sums] += more[:, :sums]
    np.maximum(totals[:, sums:], more[:, sums:], out=totals[:, sums:])
    return totals


def _combine(bundle: Bundle, parts: Sequence[Array]) -> Array:
    """Combines the threads' totals, and transposes them so that each term has a row."""
    first, *others = parts
    combined = np.empty(first.shape[::-1])

    def combine_groups(part: slice) -> None:
        for ids in pieces(part, _TRANSPOSED_GROUPS, []):
            for other in others:
                _fold(bundle, first[ids], other[ids])
            combined[:, ids] = first[ids].T

    in_parts(len(first), combine_groups, len(parts))
    return combined
