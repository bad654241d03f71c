"""Exact quantiles of many groups at once.

NumPy sorts integers several times faster than it can `argsort` or `lexsort`. So each row becomes
one integer, its slot followed by the leading bits of its value, and one sort orders every group.
A second sort, of the few rows that tie with a quantile in those bits, settles the other bits.
"""

from collections.abc import Sequence

import numpy as np

from frame_metrics.engines.grouping import blocks
from frame_metrics.source import Array
from frame_metrics.statistics import QUANTILE_TOLERANCE

_SIGN = np.uint64(1 << 63)
_MOST_SLOT_BITS_IN_32 = 14


def quantiles(values: Array, slots: Array, size: int, levels: Sequence[float]) -> list[Array]:
    """For each level, the quantile in each slot. `values` has no NaN."""
    slot_bits = max((size - 1).bit_length(), 1)
    width = 32 if slot_bits <= _MOST_SLOT_BITS_IN_32 else 64
    kept_bits = width - slot_bits
    dropped_bits = 64 - kept_bits
    keys = np.empty(len(values), f"u{width // 8}")
    for block in blocks(len(values)):
        keys[block] = slots[block].astype(keys.dtype) << kept_bits
        keys[block] |= (_sortable(values[block]) >> dropped_bits).astype(keys.dtype, copy=False)
    ordered = np.sort(keys)
    starts = _slot_starts(ordered, size, kept_bits)
    counts = np.diff(starts, append=len(ordered))
    filled = np.flatnonzero(counts)
    starts, counts = starts[filled], counts[filled]

    def quantile(level: float) -> Array:
        slack = QUANTILE_TOLERANCE * counts
        ranks = np.ceil(level * counts - slack) - 1, np.floor(level * counts + slack)
        low, high = (starts + rank.clip(0, counts - 1).astype(np.intp) for rank in ranks)
        floor, span = np.zeros((2, size), keys.dtype)
        floor[filled], span[filled] = ordered[low], ordered[high] - ordered[low]

        # The two ranks are neighbours, so a tied row has the key of one or of the other.
        parts: list[Array] = [np.zeros(0, np.uint64)]
        for block in blocks(len(keys)):
            slot = slots[block].astype(np.intp)
            above = keys[block] - floor.take(slot)
            tied = np.flatnonzero(above <= span.take(slot))
            band = (2 * slot[tied] + (above[tied] > 0)).astype(np.uint64)
            tail = _sortable(values[block][tied]) & ((1 << dropped_bits) - 1)
            parts.append(band << dropped_bits | tail)
        tails = np.concatenate(parts)
        tails.sort()
        offset = _slot_starts(tails, size, dropped_bits + 1)[filled]
        offset -= ordered.searchsorted(ordered[low])

        def value_at(rank: Array) -> Array:
            head = ordered[rank].astype(np.uint64) << dropped_bits
            return _from_sortable(head | tails[rank + offset] & ((1 << dropped_bits) - 1))

        result = np.full(size, np.nan)
        result[filled] = (value_at(low) + value_at(high)) / 2
        return result

    return [quantile(level) for level in levels]


def weighted_quantiles(
    values: Array, weights: Array, slots: Array, size: int, levels: Sequence[float]
) -> list[Array]:
    """As `quantiles`, with positive weights."""
    order = np.argsort(values)
    order = order[np.argsort(slots[order], kind="stable")]
    values, weights, slots = values[order], weights[order], slots[order]
    starts = np.flatnonzero(np.diff(slots.astype(np.intp), prepend=-1))
    counts = np.diff(starts, append=len(slots))
    # Scaling by a power of two is exact, and keeps a heavy group from drowning a light one.
    totals, exponents = np.frexp(np.add.reduceat(weights, starts))
    weights = np.ldexp(weights, -exponents.repeat(counts))
    first = weights[starts]
    weights[starts[1:]] -= totals[:-1]
    running = weights.cumsum()
    running -= (running[starts] - first).repeat(counts)
    totals = running[starts + counts - 1].repeat(counts)

    results = [np.full(size, np.nan) for _ in levels]
    for result, level in zip(results, levels, strict=True):
        low, high = (
            starts + np.add.reduceat(short, starts, dtype=np.intp).clip(max=counts - 1)
            for short in (
                running < (level - QUANTILE_TOLERANCE) * totals,
                running <= (level + QUANTILE_TOLERANCE) * totals,
            )
        )
        result[slots[starts]] = (values[low] + values[high]) / 2
    return results


def _slot_starts(ordered: Array, size: int, shift: int) -> Array:
    return np.asarray(ordered.searchsorted(np.arange(size, dtype=ordered.dtype) << shift))


def _sortable(values: Array) -> Array:
    """Unsigned integers in the same order as the floats."""
    flips = (values.view(np.int64) >> 63).view(np.uint64)
    flips |= _SIGN
    flips ^= values.view(np.uint64)
    return flips


def _from_sortable(bits: Array) -> Array:
    return np.where(bits >= _SIGN, bits ^ _SIGN, ~bits).view(np.float64)
