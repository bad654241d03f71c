"""Codes integer keys in NumPy. Those that lie close together are their own slots."""

from collections.abc import Callable

import numpy as np

from frame_metrics.engines.blocks import blocks, in_parts
from frame_metrics.engines.grouping import Coded
from frame_metrics.engines.sampling import KeyKind, code_by_sample
from frame_metrics.source import Array, Column

_INTEGERS = KeyKind(np.asarray, np.take, lambda a, b: np.flatnonzero(a != b))
_FIRST_ROWS = 1 << 10
# Finding the range of fewer takes less time than starting a thread.
_FEWEST_THREADED_ROWS = 1 << 22


def code_integers(
    column: Column, as_array: Callable[[Column], Array], as_column: Callable[[Array], Column]
) -> Coded:
    """For a column without nulls. It is read by blocks, as one in chunks is slow to join."""
    rows, first = len(column), as_array(column[:_FIRST_ROWS])
    low, high = (int(first.min()), int(first.max())) if rows else (0, 0)
    widest = max(2 * rows, _FIRST_ROWS)

    def ends_in(part: slice) -> list[int]:
        arrays = (as_array(column[block]) for block in blocks(part.stop, part.start))
        return [int(end) for values in arrays for end in (values.min(), values.max())]

    if high - low <= widest and rows > _FIRST_ROWS:
        parts = in_parts(rows, ends_in, split=rows >= _FEWEST_THREADED_ROWS)
        ends = [end for part in parts for end in part]
        low, high = min(ends), max(ends)
    if high - low > widest or high >= 2**63:
        return _code_sparse(as_array(column), as_column)

    def slots(block: slice) -> Array:
        return np.asarray(
            np.subtract(as_array(column[block]), low, dtype=np.intp, casting="unsafe")
        )

    return Coded(high - low + 1, slots, lambda used: [as_column((used + low).astype(first.dtype))])


def _code_sparse(values: Array, as_column: Callable[[Array], Column]) -> Coded:
    if coded := code_by_sample(values, _INTEGERS, lambda fewer: _code_sparse(fewer, as_column)):
        return coded
    distinct, slots = np.unique(values, return_inverse=True)
    return Coded(len(distinct), slots.__getitem__, lambda used: [as_column(distinct[used])])
