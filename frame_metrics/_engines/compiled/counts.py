"""This module packs three counts into one float, so that a group's totals take less room.

With packed counts, the default metrics need one vector of four floats for each group.
"""

from collections.abc import Sequence

import numpy as np

from frame_metrics._formulas.terms import ZERO, Term, add_up, where
from frame_metrics._typing import Array

_BITS = 17
# Where each count starts. The first is the highest, so the float's size tells how large it is.
SHIFTS = (2 * _BITS, _BITS, 0)
# A count under this can take this many more rows.
HALF_FULL = 1 << (_BITS - 1)


def pack(flags: Sequence[Term]) -> list[Term]:
    """Returns addends whose totals hold the counts of these flags."""
    return [
        add_up(where(flag, 1 << at, ZERO) for flag, at in zip(flags[first:], SHIFTS, strict=False))
        for first in range(0, len(flags), len(SHIFTS))
    ]


def unpack(totals: Array, flags: int) -> list[Array]:
    """Returns the count of each flag, and then each other column, of totals that start packed."""
    packed = -(-flags // len(SHIFTS))
    words = totals.T[:packed].astype(np.int64, order="C")
    counts = [word >> at & (1 << _BITS) - 1 for word in words for at in SHIFTS]
    return [*counts[:flags], *totals.T[packed:]]
