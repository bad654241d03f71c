"""This module finds exact quantiles of all the rows without making one worker sort them all.

It uses only statistics that combine. Each pass splits the ranges of values that hold a quantile,
until each such range has a single value.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from frame_metrics._engines.rows import Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import QUANTILE_TOLERANCE, Quantile
from frame_metrics._formulas.terms import NAN, Term, apply, choose, node, number, where
from frame_metrics._typing import Array

_RANGES_PER_PASS = 1 << 14


def quantiles_of_all_rows(rows: Rows, quantiles: Sequence[Quantile]) -> dict[Term, Array]:
    by_values: dict[tuple[Term, ...], list[Quantile]] = defaultdict(list)
    for quantile in quantiles:
        by_values[quantile.values, quantile.weight, quantile.scope].append(quantile)
    results: dict[Term, Array] = {}
    for alike in by_values.values():
        found = _narrow(rows, alike[0], np.array([quantile.share.value for quantile in alike]))
        results |= zip(alike, found[:, None], strict=True)
    return results


def _narrow(rows: Rows, like: Quantile, shares: Array) -> Array:
    """Returns the quantile at each share, of the values, weights and scope that `like` has."""
    values = like.values
    # Each infinity starts in a range of its own, so that the ranges to split are finite.
    ranges = value_ranges(rows, like, where(abs(values) == math.inf, where(values < 0, -1, 1), 0))
    while ranges.shape[1]:
        lows, highs, weights = ranges
        running = weights.cumsum()
        below = running.searchsorted((shares - QUANTILE_TOLERANCE) * running[-1])
        above = running.searchsorted((shares + QUANTILE_TOLERANCE) * running[-1], "right")
        below, above = below.clip(max=len(lows) - 1), above.clip(max=len(lows) - 1)
        wanted = np.union1d(below, above)
        wide = wanted[lows[wanted] < highs[wanted]]
        if not len(wide):
            return np.asarray((lows[below] + lows[above]) / 2)
        parts = value_ranges(rows, like, _part_of_range(values, lows[wide], highs[wide]))
        ranges = np.hstack([np.delete(ranges, wide, axis=1), parts])
        ranges = ranges[:, ranges[0].argsort()]
    return np.full(len(shares), np.nan)


def _part_of_range(values: Term, lows: Array, highs: Array) -> Term:
    """Returns a term that numbers the equal parts of each range, and is NaN outside the ranges."""
    parts = max(_RANGES_PER_PASS // len(lows), 16)
    position = node(Op.BIN, values, value=tuple(highs[:-1].tolist())) if len(lows) > 1 else NAN
    low, high = (choose(position, [number(end) for end in ends.tolist()]) for ends in (lows, highs))
    scale = 1 if np.isfinite(highs - lows).all() else 0.5  # Halving avoids an overflow.
    part = apply(Op.FLOOR, (scale * values - scale * low) / (scale * high - scale * low) * parts)
    if len(lows) > 1:
        part += position * (parts + 1)
    return where((low <= values) & (values <= high), part, NAN)


def value_ranges(rows: Rows, like: Quantile, part: Term) -> Array:
    """Groups the rows by `part`, and returns each group's lowest value, highest value and weight.

    The result has a row for each of the three. The values, weights and scope are those of `like`.
    """
    scope = like.scope & (like.weight < math.inf)
    low, high = stat.max_of(-like.values, scope), stat.max_of(like.values, scope)
    weight = stat.weight_of(like.weight, scope)
    with rows.keys_of(where(scope, part, NAN)) as [key]:
        stats = rows.reduce((key,), [low, high, weight])
    inside = ~np.isnan(rows.backend.numbers(stats.keys[key]))
    return np.array([-stats[low], stats[high], stats[weight]])[:, inside]
