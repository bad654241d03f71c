"""This module factorizes integer keys. Integers that lie close together are their own ids."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from frame_metrics._groups.columns import Backend, ChunkedArray, Codes, Labels
from frame_metrics._groups.sampling import KeyKind, factorize_by_sample
from frame_metrics._groups.threads import blocks, in_parts, on_blocks
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column

_INTEGERS = KeyKind(np.asarray, np.take, lambda a, b: np.flatnonzero(a != b))


def factorize_integers(chunks: Sequence[Array], like: Column) -> Codes:
    """Returns the codes of a column of integers without nulls, given in one or more chunks.

    The labels take the type of `like`.
    """
    rows = sum(map(len, chunks))
    chunks = [chunk for chunk in chunks if len(chunk)]
    if not rows:
        return Codes(np.zeros(0, np.intp), 0, (Labels(like, range(0), are_integers=True),))
    widest = max(2 * rows, THRESHOLDS.probe_rows)
    first = chunks[0][: THRESHOLDS.probe_rows]
    low, high = int(first.min()), int(first.max())
    if high - low <= widest and rows > len(first):
        ends = [*_ends(chunk) for chunk in chunks]
        low, high = min(ends), max(ends)
    if high - low > widest or high >= 2**63:
        return _factorize_sparse(chunks[0] if len(chunks) == 1 else np.concatenate(chunks), like)
    return _as_own_ids(chunks, like, range(low, high + 1))


def guess_integers(chunks: Sequence[Array], like: Column) -> Codes | None:
    """Returns codes whose range comes from a sample, or None if the integers lie far apart.

    The guess spares a pass over the rows, but can miss a rare key. To allow for a long tail, each
    end is moved out by four times the span of the sample's outermost values.
    """
    rows = sum(map(len, chunks))
    apart = rows // THRESHOLDS.probe_rows | 1
    some = np.concatenate([*(chunk[::apart], chunk[-1:]) for chunk in chunks])
    some.sort()
    inner = len(some) // 128
    low, near_low, near_high, high = map(int, some[[0, inner, -1 - inner, -1]])
    low, high = low - 4 * (near_low - low), high + 4 * (high - near_high)
    if some.dtype.kind != "i":  # Or the largest unsigned integers would wrap into the range.
        low = max(low, 0)
    if max(-low, high) >= 2**62:
        return None
    # Dates in pandas lie far apart, but on a grid.
    step = 1 if high - low <= 2 * rows else int(np.gcd.reduce(np.diff(some.astype(np.int64))))
    if high - low > 2 * rows * step:
        return None
    low += (int(some[0]) - low) % step
    return replace(_as_own_ids(chunks, like, range(low, high + 1, step)), is_guess=True)


def factorize_whole_floats(backend: Backend, values: Array) -> Codes:
    """Factorizes whole numbers that are held as floats, which it overwrites. The rest are null."""
    integers = values.view(np.int64)

    @np.errstate(invalid="ignore")
    def convert(block: slice) -> Array:
        missing = np.flatnonzero(~np.isfinite(values[block]))
        integers[block] = values[block]
        return np.asarray(block.start + missing)

    null = None
    if len(missing := np.concatenate([integers[:0], *on_blocks(len(values), convert)])):
        integers[missing] = -(2**53)
        integers[missing] = null = integers.max() + 1  # So that nulls sort last.
    codes = factorize_integers([integers], None)
    keys = codes.labels[0].select(np.arange(codes.size)).entries
    labels = backend.column(np.where(keys == null, np.nan, keys))
    return replace(codes, labels=(Labels(labels, range(codes.size)),))


def _as_own_ids(chunks: Sequence[Array], like: Column, keys: range) -> Codes:
    values = chunks[0] if len(chunks) == 1 else ChunkedArray(chunks)
    labels = Labels(like, keys, are_integers=True)
    return Codes(values, len(keys), (labels,), keys.start, step=keys.step)


def _ends(values: Array) -> list[int]:
    """Returns the smallest and the largest value of each block."""

    def ends_in(part: slice) -> list[int]:
        pieces = (values[block] for block in blocks(part.stop, part.start))
        return [int(end) for piece in pieces for end in (piece.min(), piece.max())]

    parts = in_parts(len(values), ends_in, len(values), THRESHOLDS.range_part_rows)
    return [*ends for ends in parts]


def _factorize_sparse(values: Array, like: Column) -> Codes:
    if codes := factorize_by_sample(
        values, _INTEGERS, lambda fewer: _factorize_sparse(fewer, like)
    ):
        return codes
    distinct, ids = np.unique(values, return_inverse=True)
    return Codes(ids, len(distinct), (Labels(like, distinct, are_integers=True),))
