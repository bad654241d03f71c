"""This module factorizes integer keys. Integers that lie close together are their own ids."""

from collections.abc import Sequence

import numpy as np

from frame_metrics._groups.columns import Codes, Labels
from frame_metrics._groups.sampling import KeyKind, factorize_by_sample
from frame_metrics._groups.threads import blocks, in_parts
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
        ends = [end for chunk in chunks for end in _ends(chunk)]
        low, high = min(ends), max(ends)
    if high - low > widest or high >= 2**63:
        return _factorize_sparse(chunks[0] if len(chunks) == 1 else np.concatenate(chunks), like)

    size, labels = high - low + 1, (Labels(like, range(low, high + 1), are_integers=True),)
    if len(chunks) == 1:
        return Codes(chunks[0], size, labels, low)
    narrow = np.min_scalar_type(size)
    ids = [np.subtract(c, low, dtype=np.intp, casting="unsafe").astype(narrow) for c in chunks]
    return Codes(np.concatenate(ids), size, labels)


def _ends(values: Array) -> list[int]:
    """Returns the smallest and the largest value of each block."""

    def ends_in(part: slice) -> list[int]:
        pieces = (values[block] for block in blocks(part.stop, part.start))
        return [int(end) for piece in pieces for end in (piece.min(), piece.max())]

    parts = in_parts(len(values), ends_in, len(values), THRESHOLDS.range_part_rows)
    return [end for ends in parts for end in ends]


def _factorize_sparse(values: Array, like: Column) -> Codes:
    if codes := factorize_by_sample(
        values, _INTEGERS, lambda fewer: _factorize_sparse(fewer, like)
    ):
        return codes
    distinct, ids = np.unique(values, return_inverse=True)
    return Codes(ids, len(distinct), (Labels(like, distinct, are_integers=True),))
