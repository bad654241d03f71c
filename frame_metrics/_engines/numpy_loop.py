"""This module adds up statistics and computes columns with NumPy, a block of rows at a time."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from frame_metrics._engines.loop_plan import LoopPlan, plan_loop
from frame_metrics._engines.memory import Reader
from frame_metrics._engines.quantiles import quantiles
from frame_metrics._engines.scatter import Scatter
from frame_metrics._formulas.evaluation import Evaluator
from frame_metrics._formulas.statistics import Statistic
from frame_metrics._formulas.terms import ONE, Term, number
from frame_metrics._groups.grouping import Grouping
from frame_metrics._groups.threads import blocks, in_parts, stop_if_abandoned
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array


def accumulate(
    read: Reader, grouping: Grouping, statistics: Sequence[Statistic]
) -> dict[Term, Array]:
    """Returns the statistics, and `ROWS`, for each group id."""
    plan, size = plan_loop(tuple(statistics)), grouping.size
    # Unless rows come in runs, each block passes over every group id, so it should be as long.
    fewest_rows = min(size, THRESHOLDS.longest_sum) if grouping.starts is None else 0

    def reduce_part(part: slice) -> _Totals:
        totals = _Totals(plan, size)
        for block in blocks(part.stop, part.start, fewest_rows):
            totals.add(partial(read, block), _scatter_of(grouping, block))
        return totals

    # A second thread has totals of its own, which pay only if many rows go into each.
    totals, *others = in_parts(grouping.rows, reduce_part, 2 if 4 * size <= grouping.rows else 1)
    for other in others:
        totals.combine(other)
    return totals.results()


def evaluate(read: Reader, grouping: Grouping, terms: Sequence[Term]) -> list[Array]:
    """Returns the terms' values on every row."""
    results = [np.empty(grouping.rows) for _ in terms]

    def fill(part: slice) -> None:
        evaluator = Evaluator([number(term) for term in terms])
        for block in blocks(part.stop, part.start):
            evaluator.start(partial(read, block), block.stop - block.start)
            for result in results:
                result[block] = evaluator.next()

    in_parts(grouping.rows, fill)
    return results


def _scatter_of(grouping: Grouping, block: slice) -> Scatter:
    if grouping.starts is None:
        return Scatter(block.stop - block.start, grouping.ids(block))
    return Scatter(block.stop - block.start, *grouping.runs_in(block))


class _Totals:
    """The totals are one thread's running statistics, for each group id."""

    def __init__(self, plan: LoopPlan, size: int) -> None:
        self.plan, self.size = plan, size
        self.evaluator = Evaluator([*plan.flags, *plan.addends, *plan.candidates, *plan.kept])
        # Zeros cost no memory until they are written, and most counts never are.
        self.counts = [np.zeros(size) for _ in plan.flags]
        self.sums = np.zeros((len(plan.sums), size))
        self.flushed: list[Array] = []
        self.unchecked_rows = 0
        self.maxima = [np.full(size, -np.inf) for _ in plan.maxima]
        self.kept: list[list[list[Array]]] = [[] for _ in plan.ranked]

    def add(self, read: Callable[[Term], Array], scatter: Scatter) -> None:
        """Adds one block of rows, taking the terms in the order that the evaluator was given."""
        evaluator = self.evaluator
        evaluator.start(read, scatter.rows)
        for counts in self.counts:
            scatter.count(counts, evaluator.next())
        for sums in self.sums:
            stop_if_abandoned()
            scatter.add(sums, evaluator.next())
        for maxima in self.maxima:
            scatter.fold(np.maximum, maxima, evaluator.next())
        for (quantile, *_), kept in zip(self.plan.ranked, self.kept, strict=True):
            inside = evaluator.next()
            columns = [scatter.row_ids().astype(np.min_scalar_type(self.size))]
            columns.append(evaluator.next().astype(float))
            if quantile.weight is not ONE:
                columns.append(evaluator.next().astype(float))
            if inside is True:
                kept.append(columns)
            elif inside is not False:
                kept.append([column.take(inside.rows) for column in columns])
        self._flush_long_sums(scatter.rows)

    def _flush_long_sums(self, rows: int) -> None:
        """Sets the sums aside and starts afresh once they are long, as a long sum loses digits."""
        self.unchecked_rows += rows
        if self.unchecked_rows >= THRESHOLDS.longest_sum:
            self.unchecked_rows = 0
            if self.counts[0].max() >= THRESHOLDS.longest_sum:
                self.flushed, self.sums = [sum(self.flushed, self.sums)], np.zeros_like(self.sums)

    def combine(self, other: _Totals) -> None:
        self.flushed += [other.sums, *other.flushed]
        for counts, more in zip(self.counts, other.counts, strict=True):
            counts += more
        for maxima, more in zip(self.maxima, other.maxima, strict=True):
            np.maximum(maxima, more, out=maxima)
        for kept, further in zip(self.kept, other.kept, strict=True):
            kept += further

    def results(self) -> dict[Term, Array]:
        for flushed in self.flushed:
            self.sums += flushed
        results = self.plan.results(self.counts, self.sums, self.maxima)
        for ranked, kept in zip(self.plan.ranked, self.kept, strict=True):
            shares = [self.plan.share_of(quantile, results) for quantile in ranked]
            results |= zip(ranked, quantiles(kept, self.size, shares), strict=True)
        return results
