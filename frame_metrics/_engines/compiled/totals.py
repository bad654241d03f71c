"""This module holds the totals that a compiled loop adds to, and combines those of its threads."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from frame_metrics._engines.compiled.bundles import Bundle
from frame_metrics._engines.compiled.counts import HALF_FULL, SHIFTS, unpack
from frame_metrics._engines.compiled.feed import pieces
from frame_metrics._engines.compiled.jit import aligned_zeros, float_bits
from frame_metrics._engines.compiled.kernel import TotalsArguments
from frame_metrics._groups.grouping import Grouping
from frame_metrics._groups.threads import in_parts
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array

# Totals are combined for this many groups at a time, which fit the cache.
_COMBINED_GROUPS = 1 << 15


class Totals:
    """These are one thread's totals of one bundle, for its `part` of the rows."""

    def __init__(self, bundle: Bundle, grouping: Grouping, part: slice) -> None:
        rows, sums = part.stop - part.start, len(bundle.addends)
        # Each thread gets its share of `HALF_FULL` rows for a group, so that adding up the threads'
        # packed counts cannot overflow.
        limit = max(min(HALF_FULL * rows // max(grouping.rows, 1), THRESHOLDS.longest_sum), 1)
        self._blanks = np.array([0.0] * sums + [-np.inf] * len(bundle.candidates))
        self.by_id = aligned_zeros(grouping.size, len(self._blanks))
        self.by_id[:, sums:] = -np.inf
        self._spares = np.empty((rows // limit, len(self._blanks)))
        self._moved = np.zeros(1 + len(self._spares), np.int64)
        self.arguments = TotalsArguments(
            self.by_id.ctypes.data,
            float_bits(limit << SHIFTS[0]),
            *(own.ctypes.data for own in (self._blanks, self._spares, self._moved)),
        )

    def moved(self) -> tuple[Array, Array]:
        """Returns the totals that the loop has moved to spare rows, with their group ids first."""
        count = self._moved[0]
        return self._moved[1 : 1 + count], self._spares[:count]


def combine(bundle: Bundle, parts: Sequence[Totals]) -> dict[int, Array]:
    """Returns each term's total for each group id, by the term's position, from the threads'."""
    counted, summed, compared = bundle.positions
    sums, size = len(bundle.addends), len(parts[0].by_id)
    positions = [*counted, *summed, *compared]
    combined = np.empty((len(positions), size))

    def columns(added: Array, largest: Array) -> list[Array]:
        return [*unpack(added, len(counted))[: len(counted) + len(summed)], *largest.T]

    def combine_groups(part: slice) -> None:
        for ids in pieces(part, _COMBINED_GROUPS, []):
            added = reduce(np.add, (own.by_id[ids, :sums] for own in parts))
            largest = reduce(np.maximum, (own.by_id[ids, sums:] for own in parts))
            for result, values in zip(combined, columns(added, largest), strict=True):
                result[ids] = values

    in_parts(size, combine_groups, size, _COMBINED_GROUPS)
    for ids, spares in (own.moved() for own in parts):
        if len(ids):
            moved = columns(spares[:, :sums], spares[:, sums:])
            for position, result, values in zip(positions, combined, moved, strict=True):
                (np.maximum if position in compared else np.add).at(result, ids, values)
    return dict(zip(positions, combined, strict=True))
