"""Accumulates statistics with NumPy, a block of rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from frame_metrics.engines import selection
from frame_metrics.engines.arithmetic import Evaluator
from frame_metrics.engines.blocks import blocks, in_parts
from frame_metrics.engines.grouping import Grouping, Placement
from frame_metrics.source import Array
from frame_metrics.statistics import ROWS, count, sum_of
from frame_metrics.terms import ONE, TRUE, Term

Reader = Callable[[slice, Term], Array]

# Running sums start afresh this often, so that even at worst they err by under 5e-10.
STRIPE_BLOCKS = 32
# Past this many slots the running sums leave the cache, and a second set only slows the first.
_MOST_THREADED_SLOTS = 1 << 15
# Sorting a block makes each sum nearly free, which pays from this many sums per model.
FEWEST_SORTED_SUMS = 8
_MOST_SORTED_SLOTS = 1 << 12


def reduce_rows(
    read: Reader, rows: int, grouping: Grouping, statistics: Sequence[Term]
) -> dict[Term, Array]:
    """The statistics, and `ROWS`, in each slot."""
    by_scope: dict[Term, list[Term]] = defaultdict(list)
    for statistic in statistics:
        if statistic is not ROWS:
            by_scope[statistic.args[0]].append(statistic)
    size = grouping.coded.size
    sums = max((sum(s.op == "sum" for s in terms) for terms in by_scope.values()), default=0)
    sorts = sums >= FEWEST_SORTED_SUMS and size <= _MOST_SORTED_SLOTS and grouping.starts is None

    def reduce_part(part: slice) -> list[_Scope]:
        work = _Workspace()
        scopes = [
            _Scope(scope, terms, size, work, counts_rows=i == 0)
            for i, (scope, terms) in enumerate((by_scope or {TRUE: []}).items())
        ]
        for done, block in enumerate(blocks(part.stop, part.start), 1):
            columns: Callable[[Term], Array] = partial(read, block)
            placement = grouping.place(block)
            if sorts:
                order, placement = placement.sorted(size)
                columns = _rows_of(columns, order)
            evaluate = Evaluator(columns, work.buffers)
            for scope in scopes:
                scope.add(evaluate, placement)
                evaluate.release()
                if done % STRIPE_BLOCKS == 0:
                    scope.bank_sums()
        return scopes

    threaded = size <= _MOST_THREADED_SLOTS or grouping.starts is not None
    results: dict[Term, Array] = {}
    for scope, *others in zip(*in_parts(rows, reduce_part, threaded), strict=True):
        for other in others:
            scope.merge(other)
        scope.finish(results)
    return results


class _Workspace:
    """One thread's scratch arrays."""

    def __init__(self) -> None:
        self.buffers: list[Array] = []
        self.subset_buffers: list[Array] = []
        self._packed: dict[bool, Array] = {}

    def pack(self, evaluate: Evaluator, real: Term, imaginary: Term, rows: int) -> Array:
        """Two terms as complex numbers. The ones that count rows are written only once."""
        counts = imaginary is ONE
        if counts not in self._packed or len(self._packed[counts]) < rows:
            self._packed[counts] = np.full(rows, 1j) if counts else np.empty(rows, complex)
        packed = self._packed[counts][:rows]
        evaluate.write(real, packed.real)
        if not counts:
            evaluate.write(imaginary, packed.imag)
        return packed


class _Scope:
    """Accumulates the statistics that are taken over the same rows.

    Rows outside a scope are usually few, so it is they that are counted. One scope also counts
    its own rows, which gives every other's.
    """

    def __init__(
        self, scope: Term, statistics: list[Term], size: int, work: _Workspace, counts_rows: bool
    ) -> None:
        self.scope, self.size, self.work = scope, size, work
        flags = [s for s in statistics if s.op == "count" and s.args[1] is not TRUE]
        # Counts are allocated zeroed, so they cost no memory until a row is found.
        self.counts = {statistic: np.zeros(size) for statistic in flags}
        self.outside = np.zeros(size)
        self.maxima = {s: np.full(size, -np.inf) for s in statistics if s.op == "max"}
        self.row_count = sum_of(ONE, scope) if counts_rows else None
        sums = [s for s in statistics if s.op == "sum"]
        if self.row_count is not None:
            sums.append(self.row_count)
        # One scatter of complex numbers adds two sums in about the time of one.
        self.pairs = [sums[i : i + 2] for i in range(0, len(sums), 2)]
        self.sums = [np.zeros(size, complex if len(pair) == 2 else float) for pair in self.pairs]
        self.banked: list[list[Array]] = []
        self.ranked: dict[tuple[Term, Term], list[Term]] = defaultdict(list)
        for statistic in statistics:
            if statistic.op == "quantile":
                self.ranked[statistic.args[1], statistic.args[2]].append(statistic)
        self.kept: dict[Term, list[Array]] = {
            t: [] for pair in self.ranked for t in pair if t is not ONE
        }
        self.kept_slots: list[Array] = []

    def add(self, evaluate: Evaluator, placement: Placement) -> None:
        inside = evaluate(self.scope)
        if inside is not True:
            _count(evaluate, ~self.scope, placement, self.outside)
            if inside is False:
                return
            rows = evaluate.rows(self.scope)
            evaluate = Evaluator(_rows_of(evaluate, rows), self.work.subset_buffers)
            placement = placement.subset(rows)
        for statistic, totals in self.counts.items():
            _count(evaluate, statistic.args[1], placement, totals)
        for statistic, totals in self.maxima.items():
            placement.fold(np.maximum, totals, evaluate(statistic.args[1]))
        for pair, totals in zip(self.pairs, self.sums, strict=True):
            if len(pair) == 2 and placement.starts is None:
                packed = self.work.pack(evaluate, pair[0].args[1], pair[1].args[1], placement.rows)
                placement.fold(np.add, totals, packed)
            else:
                for statistic, lane in zip(pair, _lanes(totals), strict=True):
                    placement.fold(np.add, lane, evaluate(statistic.args[1]))
        if self.ranked:
            self.kept_slots.append(placement.row_slots().astype(np.min_scalar_type(self.size)))
            for term, parts in self.kept.items():
                parts.append(np.empty(placement.rows))
                evaluate.write(term, parts[-1])

    def bank_sums(self) -> None:
        self._withdraw()
        self.banked = [self.sums]
        self.sums = [np.zeros(self.size, totals.dtype) for totals in self.sums]

    def _withdraw(self) -> None:
        while self.banked:
            for totals, banked in zip(self.sums, self.banked.pop(), strict=True):
                totals += banked

    def merge(self, other: "_Scope") -> None:
        self.banked += [other.sums, *other.banked]
        self.outside += other.outside
        for statistic, totals in self.counts.items():
            totals += other.counts[statistic]
        for statistic, totals in self.maxima.items():
            np.maximum(totals, other.maxima[statistic], out=totals)
        self.kept_slots += other.kept_slots
        for term, parts in self.kept.items():
            parts += other.kept[term]

    def finish(self, results: dict[Term, Array]) -> None:
        self._withdraw()
        results |= self.counts | self.maxima
        for pair, totals in zip(self.pairs, self.sums, strict=True):
            results |= zip(pair, _lanes(totals), strict=True)
        if self.row_count is None:
            results[count(TRUE, self.scope)] = results[ROWS] - self.outside
        else:
            inside = results[count(TRUE, self.scope)] = results.pop(self.row_count)
            results[ROWS] = inside + self.outside
        for (term, weight), statistics in self.ranked.items():
            levels = [statistic.value for statistic in statistics]
            weights = None if weight is ONE else self.kept[weight]
            found = selection.quantiles(
                self.kept[term], weights, self.kept_slots, self.size, levels
            )
            results |= zip(statistics, found, strict=True)


def _rows_of(read: Callable[[Term], Array], rows: Array) -> Callable[[Term], Array]:
    return lambda column: read(column).take(rows, mode="clip")  # Clipping skips a bounds check.


def _lanes(totals: Array) -> list[Array]:
    return [totals.real, totals.imag] if totals.dtype == complex else [totals]


def _count(evaluate: Evaluator, flag: Term, placement: Placement, totals: Array) -> None:
    if (holds := evaluate(flag)) is not False:
        (placement if holds is True else placement.subset(evaluate.rows(flag))).fold(
            np.add, totals, 1.0
        )
