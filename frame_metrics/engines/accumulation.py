"""Accumulates statistics with NumPy, a block of rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from frame_metrics.engines import selection
from frame_metrics.engines.arithmetic import Evaluator, Hits
from frame_metrics.engines.blocks import blocks, in_parts
from frame_metrics.engines.grouping import Grouping, Placement
from frame_metrics.source import Array
from frame_metrics.statistics import ROWS
from frame_metrics.terms import ONE, TRUE, ZERO, Term, where

Reader = Callable[[slice, Term], Array]

# A running sum starts afresh before it has twice this many rows, so it errs by under 5e-10.
LONGEST_SUM = 1 << 21
# Past this many slots the running sums leave the cache, and a second set only slows the first.
_MOST_THREADED_SLOTS = 1 << 15
# Sorting a block makes each sum nearly free, which pays from this many sums.
FEWEST_SORTED_SUMS = 8
_MOST_SORTED_SLOTS = 1 << 12


def reduce_rows(
    read: Reader, rows: int, grouping: Grouping, statistics: Sequence[Term]
) -> dict[Term, Array]:
    """The statistics, and `ROWS`, in each slot."""
    plan, size = _plan(tuple(statistics)), grouping.coded.size
    in_runs = grouping.starts is not None
    sorts = len(plan.sums) >= FEWEST_SORTED_SUMS and size <= _MOST_SORTED_SLOTS and not in_runs

    def reduce_part(part: slice) -> _Totals:
        totals = _Totals(plan, size)
        for block in blocks(part.stop, part.start):
            columns: Callable[[Term], Array] = partial(read, block)
            placement = grouping.place(block)
            if sorts:
                order, placement = placement.sorted(size)
                columns = partial(_in_order, columns, order)
            totals.add(columns, placement)
        return totals

    totals, *others = in_parts(rows, reduce_part, size <= _MOST_THREADED_SLOTS or in_runs)
    for other in others:
        totals.merge(other)
    return totals.results()


def _in_order(read: Callable[[Term], Array], order: Array, column: Term) -> Array:
    return read(column).take(order, mode="clip")  # Clipping skips a bounds check.


class _Plan:
    """The statistics by kind, and the terms of each row that they need, in that order."""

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

        # The rows outside a scope are usually few, so it is they that are counted or blanked.
        self.terms = [~s if flag is TRUE else s & flag for s, flag in _args(self.counts)]
        self.terms += [where(scope, values, ZERO) for scope, values in _args(self.sums)]
        self.terms += [where(scope, values, -np.inf) for scope, values in _args(self.maxima)]
        self.terms += [term for args in self.ranked for term in args if term is not ONE]


_plan = lru_cache(maxsize=256)(_Plan)


def _args(statistics: Sequence[Term]) -> list[tuple[Term, ...]]:
    return [statistic.args for statistic in statistics]


class _Totals:
    """One thread's running statistics."""

    def __init__(self, plan: _Plan, size: int) -> None:
        self.plan, self.size = plan, size
        self.evaluator = Evaluator(plan.terms)
        # Counts are allocated zeroed, so they cost no memory until a row is found.
        self.counts = [np.zeros(size) for _ in plan.counts]
        # One scatter of complex numbers adds two sums in about the time of one. The first real
        # part counts the rows.
        self.sums = np.zeros((len(plan.sums) // 2 + 1, size), complex)
        self.banked: Array | None = None
        self.unchecked_rows = 0
        self.maxima = [np.full(size, -np.inf) for _ in plan.maxima]
        self.kept: list[list[list[Array]]] = [[] for _ in plan.ranked]
        self.packed = np.empty((2, 0), complex)

    def add(self, read: Callable[[Term], Array], placement: Placement) -> None:
        rows, evaluator = placement.rows, self.evaluator
        evaluator.start(read, rows)
        for counts in self.counts:
            if holds := evaluator.next():
                placement.count(counts, np.arange(rows) if holds is True else holds.rows)

        if self.packed.shape[1] < rows:
            self.packed = np.empty((min(2, len(self.sums)), rows), complex)
            self.packed[0] = 1
        with_ones, packed = self.packed[0, :rows], self.packed[-1, :rows]
        left = len(self.plan.sums)
        if left:
            evaluator.next(with_ones.imag)
        placement.fold(np.add, self.sums[0], with_ones)
        for i in range(1, len(self.sums)):
            if 2 * i == left:
                placement.fold(np.add, self.sums[i].real, evaluator.next(packed.view(float)[:rows]))
            else:
                evaluator.next(packed.real)
                evaluator.next(packed.imag)
                placement.fold(np.add, self.sums[i], packed)
        self._bank_long_sums(rows)

        for maxima in self.maxima:
            placement.fold(np.maximum, maxima, evaluator.next(np.empty(rows)))
        for (_, _, weight), kept in zip(self.plan.ranked, self.kept, strict=True):
            inside = evaluator.next()
            columns = [placement.row_slots().astype(np.min_scalar_type(self.size))]
            columns += [evaluator.next(np.empty(rows)) for _ in range(1 if weight is ONE else 2)]
            if inside:
                kept.append(columns if inside is True else [c.take(inside.rows) for c in columns])

    def _bank_long_sums(self, rows: int) -> None:
        self.unchecked_rows += rows
        if self.unchecked_rows >= LONGEST_SUM:
            self.unchecked_rows = 0
            if self.sums[0].real.max() >= LONGEST_SUM:
                self.banked, self.sums = self._all_sums(), np.zeros_like(self.sums)

    def _all_sums(self) -> Array:
        return self.sums if self.banked is None else self.sums + self.banked

    def merge(self, other: "_Totals") -> None:
        self.sums += other._all_sums()
        for counts, more in zip(self.counts, other.counts, strict=True):
            counts += more
        for maxima, more in zip(self.maxima, other.maxima, strict=True):
            np.maximum(maxima, more, out=maxima)
        for kept, further in zip(self.kept, other.kept, strict=True):
            kept += further

    def results(self) -> dict[Term, Array]:
        plan = self.plan
        lanes = [lane for pair in self._all_sums() for lane in (pair.real, pair.imag)]
        results = dict(zip([ROWS, *plan.sums], lanes, strict=False))
        results |= zip(plan.maxima, self.maxima, strict=True)
        for statistic, counts in zip(plan.counts, self.counts, strict=True):
            results[statistic] = results[ROWS] - counts if statistic.args[1] is TRUE else counts
        for statistics, kept in zip(plan.ranked.values(), self.kept, strict=True):
            levels = [statistic.value for statistic in statistics]
            results |= zip(statistics, selection.quantiles(kept, self.size, levels), strict=True)
        return results
