"""This module factorizes a long column of repeating keys through a sample of them.

That is faster than either backend's hash table. A table holds one sampled key per bucket, and each
row is compared with the key in its bucket. Those keys and the few rows that differ make a far
shorter column, which is factorized in turn.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from frame_metrics._groups.columns import Codes
from frame_metrics._groups.threads import on_blocks
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column

_GOLDEN_RATIO = 0x9E3779B97F4A7C15


class KeyKind(NamedTuple):
    """A key kind has the functions that sampling needs for one type of column."""

    # Integers that are equal where the keys are.
    hashes: Callable[[Column], Array]
    take: Callable[[Column, Array], Column]
    # The positions at which two columns differ.
    differences: Callable[[Column, Column], Array]


def factorize_by_sample(
    column: Column, kind: KeyKind, factorize: Callable[[Column], Codes]
) -> Codes | None:
    """Returns the column's codes, or None if the column is short or its keys hardly repeat.

    `factorize` is called on the shorter column that the sample leaves.
    """
    rows = len(column)
    if (sample := _sample(column, kind)) is None:
        return None
    sampled, hashes, distinct = sample
    # Spare buckets make collisions rare, but a large table is slow to read.
    bits = distinct.bit_length() + (5 if distinct < 1 << 15 else 3)
    # This varies with the length, so keys that share a bucket here are parted in the next round.
    multiplier = np.uint64(_GOLDEN_RATIO * (2 * rows + 1) % 2**64)

    def buckets(hashes: Array) -> Array:
        mixed = np.multiply(hashes, multiplier, dtype=np.uint64, casting="unsafe")
        mixed >>= 64 - bits
        return np.asarray(mixed.view(np.int64))

    table, at = np.zeros(1 << bits, np.uint32), buckets(hashes)
    # The last sampled row in each bucket wins it, which favours the commoner key.
    table[at] = positions = np.arange(len(at))
    winners = np.flatnonzero(table[at] == positions)
    table[at[winners]] = np.arange(len(winners))
    known, codes = kind.take(column, sampled[winners]), np.empty(rows, np.uint32)

    def factorize_block(block: slice) -> Array:
        keys = column[block]
        found = table.take(buckets(kind.hashes(keys)), out=codes[block], mode="clip")
        return np.asarray(block.start + kind.differences(kind.take(known, found), keys))

    misses = np.concatenate(on_blocks(rows, factorize_block, THRESHOLDS.block_rows))
    if len(misses) > rows // 2:
        return None
    codes[misses] = np.arange(len(known), len(known) + len(misses))
    examples = np.concatenate([sampled[winners], misses])
    return factorize(kind.take(column, examples)).spread(codes)


def _sample(column: Column, kind: KeyKind) -> tuple[Array, Array, int] | None:
    """Returns the positions of a sample, its hashes, and how many of those are distinct.

    The sample grows until it has most rows' keys. If it cannot, the result is None.
    """
    rows, size = len(column), THRESHOLDS.sample_rows
    while 4 * size <= rows:
        # Unevenly spaced, as keys often repeat with a period.
        offsets = np.random.default_rng(0).integers(0, rows // size, size)
        sampled = np.arange(size) * rows // size + offsets
        hashes = kind.hashes(kind.take(column, sampled))
        repeats = np.unique(hashes, return_counts=True)[1]
        # The share of sampled rows whose key occurs once estimates the share of rows missed.
        missed = np.count_nonzero(repeats == 1) / size
        if missed * rows <= size or size == rows // 4:
            return (sampled, hashes, len(repeats)) if missed < 0.5 else None
        # With equally common keys, this is the size at which one more row spares one miss.
        keys = min(len(repeats) / max(1 - missed, 1 / size), rows)
        size = min(max(int(keys * math.log(rows / keys + 1)), 2 * size), rows // 4)
    return None
