"""This module finds exact quantiles of many groups at once.

Without weights, a row's position is not needed. So each row becomes one short integer, its group id
and then the leading bits of its value, and one sort orders every group. A second sort, of the few
rows that tie with a quantile in those bits, settles the other bits.
"""

from collections.abc import Sequence
from functools import reduce
from operator import iadd

import numpy as np

from frame_metrics._engines.ranks import (
    from_sortable,
    group_starts,
    running_parts,
    sort_in_groups,
    sortable,
)
from frame_metrics._formulas.statistics import QUANTILE_TOLERANCE
from frame_metrics._groups.threads import in_parts, on_pieces
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array

# Group ids of up to this many bits leave enough of a value to pack a row into 32 bits.
_MOST_ID_BITS_IN_32 = 14
# The leading 16 bits of a float32, in the order of the floats.
_RISING_BUCKETS = np.append(np.arange(2**15, 2**16)[::-1], np.arange(2**15))


def quantiles(kept: list[list[Array]], size: int, shares: Sequence[Array]) -> list[Array]:
    """Returns each group id's quantile, for each array of shares.

    An array of shares has one for each group id, or one for all. Each block in `kept` has its rows'
    group ids, their values, none of them NaN, and any weights.
    """
    if not kept:
        return [np.full(size, np.nan) for _ in shares]
    ids, values, *weights = zip(*kept, strict=True)
    if weights:
        return _weighted(
            np.concatenate(values), np.concatenate(weights[0]), np.concatenate(ids), size, shares
        )
    if size == 1:
        ranks = middle_ranks(np.concatenate(shares), np.array([sum(map(len, values))]))
        low, high = _values_at(values, np.array(ranks))
        return list(((low + high) / 2)[:, None])
    id_bits = max((size - 1).bit_length(), 1)
    width = 32 if id_bits <= _MOST_ID_BITS_IN_32 else 64
    kept_bits = width - id_bits
    dropped_bits = 64 - kept_bits
    tail_mask = (1 << dropped_bits) - 1
    edges = np.cumsum([0, *map(len, ids)])
    ordered = np.empty(edges[-1], f"u{width // 8}")

    def pack(i: int) -> Array:
        keys: Array = ids[i].astype(ordered.dtype) << kept_bits
        keys |= (sortable(values[i]) >> dropped_bits).astype(ordered.dtype, copy=False)
        ordered[edges[i] : edges[i + 1]] = keys
        return keys

    keys = on_pieces(edges, pack)
    _sort(ordered)
    starts = group_starts(ordered, size, kept_bits)
    counts = np.diff(starts, append=len(ordered))
    filled = np.flatnonzero(counts)
    starts, counts = starts[filled], counts[filled]

    def quantile(shares: Array) -> Array:
        share = np.broadcast_to(shares, size)[filled]
        low, high = (starts + rank for rank in middle_ranks(share, counts))
        bands = np.zeros((size, 2), ordered.dtype)
        bands[filled, 0], bands[filled, 1] = ordered[low], ordered[high]

        def tails_of_tied(i: int) -> Array:
            # The two ranks are neighbours, so no row's key lies between theirs.
            band = bands.take(ids[i], axis=0)
            tied = np.flatnonzero((keys[i] == band[:, 0]) | (keys[i] == band[:, 1]))
            which = 2 * ids[i][tied].astype(np.uint64) + (keys[i][tied] > band[tied, 0])
            return np.asarray(which << dropped_bits | sortable(values[i][tied]) & tail_mask)

        tails = np.concatenate(on_pieces(edges, tails_of_tied))
        tails.sort()
        offset = group_starts(tails, size, dropped_bits + 1)[filled]
        offset -= ordered.searchsorted(ordered[low])

        def value_at(rank: Array) -> Array:
            head = ordered[rank].astype(np.uint64) << dropped_bits
            return from_sortable(head | tails[rank + offset] & tail_mask)

        result = np.full(size, np.nan)
        result[filled] = (value_at(low) + value_at(high)) / 2
        return result

    return [quantile(share) for share in shares]


def _values_at(blocks: Sequence[Array], ranks: Array) -> Array:
    """Returns the values at these ranks, among all the blocks' values.

    Many rows are first counted by bucket, so that only the buckets with those ranks are sorted.
    """
    edges = np.cumsum([0, *map(len, blocks)])
    if edges[-1] < THRESHOLDS.bucketed_rows:
        return np.asarray(np.sort(np.concatenate(blocks))[ranks])
    some = np.sort(blocks[len(blocks) // 2][: THRESHOLDS.probe_rows])
    typical = np.nan_to_num(some[len(some) // 2])
    buckets = np.empty(edges[-1], np.uint16)

    def count(i: int) -> Array:
        # The leading 16 bits of a float32 rise with it, or fall if it is negative.
        own = buckets[edges[i] : edges[i + 1]]
        offsets = np.subtract(blocks[i], typical, out=np.empty(len(own), np.float32))
        own[:] = offsets.view(np.uint32) >> 16
        return np.bincount(own, minlength=len(_RISING_BUCKETS))

    counts = reduce(iadd, on_pieces(edges, count))[_RISING_BUCKETS]
    wanted = counts.cumsum().searchsorted(ranks, "right")
    is_wanted = np.zeros(len(counts), bool)
    is_wanted[_RISING_BUCKETS[wanted]] = True
    kept = on_pieces(
        edges, lambda i: blocks[i].compress(is_wanted.take(buckets[edges[i] : edges[i + 1]]))
    )
    counts[wanted] = 0
    return np.asarray(_sort(np.concatenate(kept))[ranks - counts.cumsum()[wanted]])


def middle_ranks(share: Array, counts: Array) -> list[Array]:
    """Returns the two ranks, from 0, whose values average to the quantile. They may be equal."""
    slack = QUANTILE_TOLERANCE * counts
    ranks = np.ceil(share * counts - slack) - 1, np.floor(share * counts + slack)
    return [np.nan_to_num(rank).clip(0, counts - 1).astype(np.intp) for rank in ranks]


def _sort(values: Array) -> Array:
    values.partition(len(values) // 2)  # So that each half can be sorted on its own.
    in_parts(len(values), lambda part: values[part].sort())
    return values


def _weighted(
    values: Array, weights: Array, ids: Array, size: int, shares: Sequence[Array]
) -> list[Array]:
    """Returns each group id's weighted quantile, for each array of shares."""
    order, _, starts = sort_in_groups(ids, values, size)
    ids, counts = ids[order], np.diff(starts, append=len(ids))
    running, _, _ = running_parts(weights[order], starts, counts)
    totals = running[starts + counts - 1].repeat(counts)

    results = [np.full(size, np.nan) for _ in shares]
    for result, by_id in zip(results, shares, strict=True):
        share = by_id if len(by_id) == 1 else by_id[ids]
        low, high = (
            starts + np.add.reduceat(short, starts, dtype=np.intp).clip(max=counts - 1)
            for short in (
                running < (share - QUANTILE_TOLERANCE) * totals,
                running <= (share + QUANTILE_TOLERANCE) * totals,
            )
        )
        result[ids[starts]] = (values[order[low]] + values[order[high]]) / 2
    return results
