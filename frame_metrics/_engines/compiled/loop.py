"""This module adds up statistics and computes columns with compiled loops, on every core."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from frame_metrics._engines import numpy_loop
from frame_metrics._engines.compiled.bundles import Bundle, bundles_of
from frame_metrics._engines.compiled.feed import Feed, pieces
from frame_metrics._engines.compiled.selection import selector
from frame_metrics._engines.loop_plan import LoopPlan, plan_loop, share_statistics
from frame_metrics._engines.memory import Reader
from frame_metrics._engines.quantiles import middle_ranks
from frame_metrics._formulas.statistics import Quantile, Statistic, count
from frame_metrics._formulas.terms import ONE, TRUE, Term, where
from frame_metrics._groups.grouping import Grouping
from frame_metrics._groups.threads import in_parts
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array

T = TypeVar("T")
# Totals are combined and transposed for this many groups at a time.
_TRANSPOSED_GROUPS = 1 << 12


def accumulate(
    read: Reader, grouping: Grouping, statistics: Sequence[Statistic]
) -> dict[Term, Array]:
    """Returns the statistics, and `ROWS`, for each group id."""
    quantiles = [s for s in statistics if isinstance(s, Quantile)]
    # Weights need a full sort, and NumPy finds the quantiles of one group on every thread.
    selected = [q for q in quantiles if q.weight is ONE and grouping.size > 1]
    others = (s for s in statistics if not isinstance(s, Quantile))
    needed = (s for q in selected for s in (count(TRUE, q.scope), *share_statistics(q)))
    plan = plan_loop(tuple(dict.fromkeys((*others, *needed))))
    feed = Feed(read, grouping, bundles_of((*plan.flags, *plan.addends), tuple(plan.candidates)))
    parts = _in_parts(grouping, partial(_add_up, feed))
    rows = np.array([part[0][:, 0] for part in parts], np.int64) if selected else None
    by_position: dict[int, Array] = {}
    for bundle in feed.bundles:
        combined = _combine(bundle, [part.pop(0) for part in parts])
        by_position |= zip(bundle.positions, combined, strict=True)
    totals = (by_position[position] for position in range(len(by_position)))
    kinds = ([next(totals) for _ in kind] for kind in (plan.flags, plan.addends, plan.candidates))
    results = plan.results(*kinds)
    if rows is not None:
        for alike in plan_loop(tuple(selected)).ranked:
            results |= _quantiles(read, grouping, alike, rows, results)
    left = [q for q in quantiles if q not in results]
    return results | numpy_loop.accumulate(read, grouping, left) if left else results


def evaluate(read: Reader, grouping: Grouping, terms: Sequence[Term]) -> list[Array]:
    """Returns the terms' values on every row."""
    feed = Feed(read, grouping, bundles_of(tuple(terms)))
    outputs = [np.empty(grouping.rows) for _ in terms]

    def write(part: slice) -> None:
        for block, run in feed.blocks(part):
            for bundle in feed.bundles:
                run(bundle, "write", [outputs[i][block].ctypes.data for i in bundle.positions])

    _in_parts(grouping, write)
    return outputs


def _in_parts(grouping: Grouping, work: Callable[[slice], T]) -> list[T]:
    # Each thread has totals of its own, so together they are kept to a quarter of the rows.
    most_parts = grouping.rows // (4 * max(grouping.size, 1))
    return in_parts(grouping.rows, work, max(most_parts, 1), THRESHOLDS.compiled_part_rows)


def _quantiles(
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

    _in_parts(grouping, append)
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


def _add_up(feed: Feed, part: slice) -> list[Array]:
    """Adds up these rows, and returns for each bundle a row of totals for each group id."""
    size = feed.grouping.size
    totals = [_empty_totals(bundle, size) for bundle in feed.bundles]
    flushed: list[Array] = []
    unflushed = 0
    for block, run in feed.blocks(part):
        if unflushed >= max(THRESHOLDS.longest_sum, 8 * size):
            flushed = _flush(feed, flushed, totals)
            totals, unflushed = [_empty_totals(bundle, size) for bundle in feed.bundles], 0
        for bundle, own in zip(feed.bundles, totals, strict=True):
            run(bundle, "add", [own.ctypes.data])
        unflushed += block.stop - block.start
    return _flush(feed, flushed, totals)


def _flush(feed: Feed, flushed: list[Array], totals: list[Array]) -> list[Array]:
    """Folds the totals into those already set aside, as a long running sum loses digits."""
    if not flushed:
        return totals
    return [_fold(*own) for own in zip(feed.bundles, flushed, totals, strict=True)]


def _empty_totals(bundle: Bundle, size: int) -> Array:
    totals = np.zeros((size, len(bundle.positions)))
    totals[:, len(bundle.addends) :] = -np.inf
    return totals


def _fold(bundle: Bundle, totals: Array, more: Array) -> Array:
    """Combines `more` into `totals` in place: sums add up, and maxima take the larger."""
    if not bundle.candidates:
        totals += more
        return totals
    sums = len(bundle.addends)
    totals[:, :sums] += more[:, :sums]
    np.maximum(totals[:, sums:], more[:, sums:], out=totals[:, sums:])
    return totals


def _combine(bundle: Bundle, parts: Sequence[Array]) -> Array:
    """Combines the threads' totals, and transposes them so that each term has a row."""
    first, *others = parts
    combined = np.empty(first.shape[::-1])

    def combine_groups(part: slice) -> None:
        for ids in pieces(part, _TRANSPOSED_GROUPS, []):
            for other in others:
                _fold(bundle, first[ids], other[ids])
            combined[:, ids] = first[ids].T

    in_parts(len(first), combine_groups, len(parts))
    return combined
