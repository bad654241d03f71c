"""This module sorts rows within their groups, for ranks and weighted quantiles.

NumPy sorts integers several times faster than it can `argsort` or `lexsort`. So each row becomes
one integer: its group id, the leading bits of its value, and its position.
"""

import numpy as np

from frame_metrics._formulas.statistics import QUANTILE_PARTS
from frame_metrics._groups.columns import sorted_distinct
from frame_metrics._groups.grouping import Grouping
from frame_metrics._groups.threads import blocks
from frame_metrics._typing import Array

_SIGN = np.uint64(1 << 63)


def mid_ranks(grouping: Grouping, values: Array, weights: Array | None = None) -> Array:
    """Returns the weight below each row in its group, with half of the weight that ties with it.

    A NaN counts for nothing, and its own rank has no meaning.
    """
    if not len(values):
        return values
    ids = np.empty(len(values), np.min_scalar_type(grouping.size))
    for block in blocks(len(ids)):
        ids[block] = grouping.row_ids(block)
    # Rows outside the scope go to a group of their own, after the others.
    outside = np.flatnonzero(np.isnan(values))
    ids[outside], values[outside] = grouping.size, 0
    order, is_first, starts = sort_in_groups(ids, values, grouping.size + 1)
    counts = np.diff(starts, append=len(order))
    if weights is None and is_first.all():
        ranks = (0.5 - starts).repeat(counts)
        ranks += np.arange(len(order), dtype=float)
    else:
        firsts = np.flatnonzero(is_first)
        ties = np.diff(firsts, append=len(order))
        if weights is None:
            origins = starts.repeat(np.diff(firsts.searchsorted(starts), append=len(firsts)))
            ranks = (firsts - origins + ties / 2).repeat(ties)
        else:
            running, parts, totals = running_parts(weights[order], starts, counts)
            middle = running[firsts + ties - 1] / 2 + (running[firsts] - parts[firsts]) / 2
            ranks = (middle * (totals[firsts] / QUANTILE_PARTS)).repeat(ties)
    values[order] = ranks
    return values


def sort_in_groups(ids: Array, values: Array, size: int) -> tuple[Array, Array, Array]:
    """Sorts the rows by id, and then by value.

    Returns:
        The rows in order, whether each differs from the one before, and where each id starts.
    """
    id_bits, row_bits = max((size - 1).bit_length(), 1), len(values).bit_length()
    keys, used_bits = np.empty(len(values), np.uint64), 0
    for block in blocks(len(keys)):
        floats = values[block] + 0.0  # This turns -0.0 into 0.0.
        used_bits |= int(np.bitwise_or.reduce(floats.view(np.uint64)))
        own = sortable(floats) >> (id_bits + row_bits) << row_bits
        own |= ids[block].astype(np.uint64) << (64 - id_bits)
        np.bitwise_or(own, np.arange(block.start, block.stop, dtype=np.uint64), out=keys[block])
    keys.sort()
    starts = sorted_distinct(group_starts(keys, size, 64 - id_bits))
    order = (keys & ((1 << row_bits) - 1)).view(np.int64)
    heads = np.right_shift(keys, row_bits, out=keys)
    is_first = np.append(True, heads[1:] != heads[:-1])
    if used_bits % (1 << (id_bits + row_bits)):
        # Values that differ only in the dropped bits are still in the order of their rows.
        tied = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
        ordered, is_head = values[order[tied]], is_first[tied]
        if ((ordered[1:] < ordered[:-1]) & ~is_head[1:]).any():
            settled = np.lexsort((ordered, heads[tied]))
            order[tied], ordered = order[tied][settled], ordered[settled]
        is_first[tied[1:]] |= ordered[1:] != ordered[:-1]
    return order, is_first, starts[starts < len(order)]


def running_parts(weights: Array, starts: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Cumulates weights within groups, as whole parts of each group's total, which do not drift.

    Returns:
        For each row, the parts so far, its own parts, and its group's total weight.
    """
    totals = np.add.reduceat(weights, starts).repeat(counts)
    parts = (weights / totals * QUANTILE_PARTS).round().astype(np.int64)
    running = parts.cumsum()  # Where this wraps around, the subtraction wraps back.
    running -= (running[starts] - parts[starts]).repeat(counts)
    return running, parts, totals


def group_starts(ordered: Array, size: int, shift: int) -> Array:
    """Returns where each group starts in sorted integers that have its id above `shift` bits."""
    return np.asarray(ordered.searchsorted(np.arange(size, dtype=ordered.dtype) << shift))


def sortable(values: Array) -> Array:
    """Returns unsigned integers that sort as the floats do."""
    flips = (values.view(np.int64) >> 63).view(np.uint64)
    flips |= _SIGN
    flips ^= values.view(np.uint64)
    return flips


def from_sortable(bits: Array) -> Array:
    return np.where(bits >= _SIGN, bits ^ _SIGN, ~bits).view(np.float64)
