"""This module finds each group's quantiles with compiled loops, by quickselect."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frame_metrics._engines.compiled.bundles import bundles_of
from frame_metrics._engines.compiled.feed import Feed
from frame_metrics._engines.compiled.jit import F64, I64, Builder, Compiled, integer
from frame_metrics._engines.loop_plan import LoopPlan
from frame_metrics._engines.memory import Reader
from frame_metrics._engines.quantiles import middle_ranks
from frame_metrics._formulas.statistics import Quantile, count
from frame_metrics._formulas.terms import TRUE, Term, where
from frame_metrics._groups.grouping import Grouping
from frame_metrics._groups.threads import in_parts
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array

# The constants of a linear congruential generator, which picks the pivots.
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407


def quantiles(
    read: Reader,
    grouping: Grouping,
    alike: Sequence[Quantile],
    rows: Array,
    results: dict[Term, Array],
) -> dict[Term, Array]:
    """Returns quantiles of the same values, given each thread's rows for each group id.

    Each group's values are put side by side, and those outside the scope sort last.
    """
    scope = alike[0].scope
    feed = Feed(read, grouping, bundles_of((where(scope, alike[0].values, np.inf),)))
    by_group, by_thread = rows.sum(axis=0), rows.sum(axis=1)
    values, stops = np.empty(grouping.rows), by_group.cumsum()
    starts = stops - by_group
    positions = starts + rows.cumsum(axis=0) - rows
    first_rows = by_thread.cumsum() - by_thread
    by_first_row = dict(zip(first_rows.tolist(), positions, strict=True))

    def append(part: slice) -> None:
        arguments = [by_first_row[part.start].ctypes.data, values.ctypes.data, len(values) - 1]
        for _, run in feed.blocks(part):
            run(feed.bundles[0], "append", arguments)

    feed.in_parts(append)
    counts = results[count(TRUE, scope)]
    filled = np.flatnonzero(counts)
    starts, stops = starts[filled], stops[filled]

    def select(starts: Array, places: Array) -> Array:
        def in_stretches(part: slice) -> None:
            first, last = (stops - 1).searchsorted((part.start, part.stop)).tolist()
            addresses = (own[first:].ctypes.data for own in (starts, stops, places))
            selector(None)([last - first, values.ctypes.data, *addresses])

        in_parts(len(values), in_stretches, len(stops), THRESHOLDS.compiled_part_rows)
        return np.asarray(values[places])

    found: dict[Term, Array] = {}
    for quantile in alike:
        shares = np.broadcast_to(LoopPlan.share_of(quantile, results), grouping.size)[filled]
        low, high = (starts + rank for rank in middle_ranks(shares, counts[filled]))
        found[quantile] = np.full(grouping.size, np.nan)
        lower = select(starts, low)
        found[quantile][filled] = (lower + select(np.where(high > low, high, stops), high)) / 2
    return found


@Compiled
def selector(_: None) -> Builder:
    """Writes the loop that puts, for each stretch of some values, one value in its sorted place.

    The loop takes the number of stretches, and the addresses of the values, the stretches' starts,
    their stops and the places. Afterwards, no value beyond a place is smaller than the one in it.
    """
    b = Builder()
    stretches, values, *edges = (b.argument() for _ in range(5))
    random = b.variable(integer(0))
    with b.count(integer(0), stretches) as stretch:
        start, stop, place = (b.read(I64, own, stretch, 8) for own in edges)
        low, high = b.variable(start), b.variable(stop)
        with b.while_(lambda: b.icmp_signed("<", b.add(b.load(low), integer(1)), b.load(high))):
            first, end = b.load(low), b.load(high)
            b.store(b.add(b.mul(b.load(random), integer(_MULTIPLIER)), integer(_INCREMENT)), random)
            chosen = b.urem(b.lshr(b.load(random), integer(20)), b.sub(end, first))
            pivot = b.read(F64, values, b.add(first, chosen), 8)
            middle = b.variable(_partition(b, values, first, end, pivot, "<"))
            # Nothing lies below the pivot, so its ties are set apart, and are all in place.
            are_ties = b.icmp_signed("==", b.load(middle), first)
            with b.if_then(are_ties):
                b.store(_partition(b, values, first, end, pivot, "<="), middle)
            is_before = b.icmp_signed("<", place, b.load(middle))
            b.store(b.select(is_before, first, b.load(middle)), low)
            b.store(b.select(is_before, b.select(are_ties, first, b.load(middle)), end), high)
    b.ret(stretches)
    return b


def _partition(b: Builder, values: Any, start: Any, stop: Any, pivot: Any, test: str) -> Any:
    """Moves the values that pass a test to the front, with no branch, and returns their end."""
    end = b.variable(start)
    with b.count(start, stop) as i:
        value, at = b.read(F64, values, i, 8), b.load(end)
        b.write(b.read(F64, values, at, 8), values, i, 8)
        b.write(value, values, at, 8)
        b.store(b.add(at, b.zext(b.fcmp_ordered(test, value, pivot), I64)), end)
    return b.load(end)
