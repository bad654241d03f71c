"""Accumulates statistics with NumPy, a block of rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from frame_metrics.engines import selection
from frame_metrics.engines.arithmetic import Evaluator
from frame_metrics.engines.blocks import blocks, in_parts
from frame_metrics.engines.grouping import Grouping
from frame_metrics.engines.placement import Placement
from frame_metrics.source import Array
from frame_metrics.statistics import ROWS
from frame_metrics.terms import ONE, TRUE, ZERO, Term, where

Reader = Callable[[slice, Term], Array]

# A running sum starts afresh before it has three times this many rows, so it errs by under 5e-10.
LONGEST_SUM = 1 << 20


def reduce_rows(
    read: Reader, rows: int, grouping: Grouping, statistics: Sequence[Term]
) -> dict[Term, Array]:
    """The statistics, and `ROWS`, in each slot."""
    plan, size = _plan(tuple(statistics)), grouping.coded.size
    # Each block passes over every slot, unless its rows come in runs.
    fewest_rows = min(size, LONGEST_SUM) if grouping.starts is None else 0

    def reduce_part(part: slice) -> _Totals:
        totals = _Totals(plan, size)
        for block in blocks(part.stop, part.start, fewest_rows):
            totals.add(partial(read, block), grouping.place(block))
        return totals

    # A second thread has totals of its own, which pay only if many rows go into each.
    totals, *others = in_parts(rows, reduce_part, split=4 * size <= rows)
    for other in others:
        totals.merge(other)
    return totals.results()


class _Plan:
    """The statistics by kind, and the row terms that they need, in `_Totals.add`'s order."""

    def __init__(self, statistics: Sequence[Term]) -> None:
        kinds: dict[str, list[Term]] = defaultdict(list)
        for statistic in statistics:
            if statistic is not ROWS:
                kinds[statistic.op].append(statistic)
        self.counts, self.sums, self.maxima = kinds["count"], kinds["sum"], kinds["max"]
        # Quantiles of the same values share them. The keys are scope, values and weight.
        self.ranked: dict[tuple[Term, ...], list[Term]] = defaultdict(list)
        for statistic in kinds["quantile"]:
            self.ranked[statistic.args].append(statistic)

        self.terms = [TRUE]  # For `ROWS`.
        # The rows outside a scope are usually few, so it is they that are counted or blanked.
        self.terms += [~s if flag is TRUE else s & flag for s, flag in _args(self.counts)]
        self.terms += [where(scope, values, ZERO) for scope, values in _args(self.sums)]
        self.terms += [where(scope, values, -np.inf) for scope, values in _args(self.maxima)]
        for scope, values, weight in self.ranked:
            self.terms += [scope, values] if weight is ONE else [scope, values, weight]


_plan = lru_cache(maxsize=256)(_Plan)


def _args(statistics: Sequence[Term]) -> list[tuple[Term, ...]]:
    return [statistic.args for statistic in statistics]


class _Totals:
    """One thread's running statistics."""

    def __init__(self, plan: _Plan, size: int) -> None:
        self.plan, self.size = plan, size
        self.evaluator = Evaluator(plan.terms)
        # Zeros cost no memory until they are written, and most counts never are.
        self.counts = [np.zeros(size) for _ in (ROWS, *plan.counts)]
        self.sums = np.zeros((len(plan.sums), size))
        self.banked: list[Array] = []
        self.unchecked_rows = 0
        self.maxima = [np.full(size, -np.inf) for _ in plan.maxima]
        self.kept: list[list[list[Array]]] = [[] for _ in plan.ranked]

    def add(self, read: Callable[[Term], Array], placement: Placement) -> None:
        evaluator = self.evaluator
        evaluator.start(read, placement.rows)
        for counts in self.counts:
            placement.count(counts, evaluator.next())
        for sums in self.sums:
            placement.add(sums, evaluator.next())
        for maxima in self.maxima:
            placement.fold(np.maximum, maxima, evaluator.next())
        for (_, _, weight), kept in zip(self.plan.ranked, self.kept, strict=True):
            inside = evaluator.next()
            columns = [placement.row_slots().astype(np.min_scalar_type(self.size))]
            columns += [evaluator.next().astype(float) for _ in range(1 if weight is ONE else 2)]
            if inside:
                kept.append(columns if inside is True else [c.take(inside.rows) for c in columns])
        self._bank_long_sums(placement.rows)

    def _bank_long_sums(self, rows: int) -> None:
        self.unchecked_rows += rows
        if self.unchecked_rows >= LONGEST_SUM:
            self.unchecked_rows = 0
            if self.counts[0].max() >= LONGEST_SUM:
                self.banked, self.sums = [sum(self.banked, self.sums)], np.zeros_like(self.sums)

    def merge(self, other: "_Totals") -> None:
        self.banked += [other.sums, *other.banked]
        for counts, more in zip(self.counts, other.counts, strict=True):
            counts += more
        for maxima, more in zip(self.maxima, other.maxima, strict=True):
            np.maximum(maxima, more, out=maxima)
        for kept, further in zip(self.kept, other.kept, strict=True):
            kept += further

    def results(self) -> dict[Term, Array]:
        plan = self.plan
        for banked in self.banked:
            self.sums += banked
        rows, *counted = self.counts
        results = {ROWS: rows}
        results |= zip(plan.sums + plan.maxima, [*self.sums, *self.maxima], strict=True)
        for statistic, counts in zip(plan.counts, counted, strict=True):
            results[statistic] = rows - counts if statistic.args[1] is TRUE else counts
        for statistics, kept in zip(plan.ranked.values(), self.kept, strict=True):
            levels = [statistic.value for statistic in statistics]
            results |= zip(statistics, selection.quantiles(kept, self.size, levels), strict=True)
        return results
