"""Codes integer keys in NumPy, faster than either host's hash table."""

from collections.abc import Callable

import numpy as np

from frame_metrics.engines.blocks import blocks, in_parts
from frame_metrics.engines.grouping import Coded, code_by_rank
from frame_metrics.source import Array, Column

SAMPLE_ROWS = 1 << 16
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def code_integers(values: Array, as_column: Callable[[Array], Column]) -> Coded | None:
    """None if there are so many distinct values, so far apart, that the host should hash them."""
    if not len(values) or values.dtype.kind not in "biu":
        return None
    widest = max(2 * len(values), 1024)
    low, high = _range(values[:1024])
    if high - low <= widest and len(values) > 1024:
        lows, highs = zip(*in_parts(len(values), lambda part: _range(values[part])), strict=True)
        low, high = min(lows), max(highs)
    if high - low > widest or high >= 2**63:
        return _hash(values, as_column)
    if 0 <= low <= high // 8:
        low = 0  # A few idle slots cost less than a subtraction per row.

    def slots(block: slice) -> Array:
        part = values[block].astype(np.intp, copy=False)
        return part - low if low else part

    return Coded(high - low + 1, slots, lambda used: [as_column((used + low).astype(values.dtype))])


def _range(values: Array) -> tuple[int, int]:
    # By blocks, so that the maximum finds each in the cache.
    ends = [(values[block].min(), values[block].max()) for block in blocks(len(values))]
    return int(min(low for low, _ in ends)), int(max(high for _, high in ends))


def _distinct(values: Array) -> Array:
    ordered = np.sort(values)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])])


def _hash(values: Array, as_column: Callable[[Array], Column]) -> Coded | None:
    """A table with one sampled value per bucket codes most rows, and a search the others."""
    sample = values[:: max(len(values) // SAMPLE_ROWS, 1)]
    known = _distinct(sample)
    if len(known) > SAMPLE_ROWS // 2:
        return None
    bits = len(known).bit_length() + 5

    def bucket(part: Array) -> Array:
        mixed = np.multiply(part, _GOLDEN_RATIO, dtype=np.uint64, casting="unsafe")
        mixed >>= 64 - bits
        return np.asarray(mixed.view(np.int64))

    table = np.zeros(1 << bits, np.uint16)
    table[bucket(known)] = np.arange(len(known))
    codes = np.empty(len(values), np.uint32)

    def code_part(part: slice) -> Array:
        misses = []
        for block in blocks(part.stop, part.start):
            found = codes[block] = table.take(bucket(values[block])).astype(np.intp)
            misses.append(block.start + np.flatnonzero(known.take(found) != values[block]))
        return np.concatenate(misses)

    misses = np.concatenate(in_parts(len(values), code_part))
    others, positions = np.unique(values[misses], return_inverse=True)
    codes[misses] = len(known) + positions
    coded = np.concatenate([known, others])
    distinct = _distinct(coded)
    return code_by_rank(codes, distinct.searchsorted(coded), lambda used: as_column(distinct[used]))
