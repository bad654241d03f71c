"""The in-memory engine: NumPy over blocks of rows that fit the processor's cache."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frame_metrics.engines import selection
from frame_metrics.engines.arithmetic import Evaluator
from frame_metrics.engines.grouping import Grouping, Placement, blocks
from frame_metrics.source import Array
from frame_metrics.statistics import ROWS, count
from frame_metrics.terms import ONE, TRUE, Term

Reader = Callable[[Term, slice], Array]

# A running sum of this many values errs by under 5e-10 of their magnitudes, even at worst.
STRIPE_ROWS = 1 << 22


def reduce_rows(
    read: Reader, rows: int, grouping: Grouping, statistics: Sequence[Term]
) -> dict[Term, Array]:
    """The statistics, and `ROWS`, in each slot."""
    by_scope: dict[Term, list[Term]] = defaultdict(list)
    for statistic in statistics:
        by_scope[statistic.args[0]].append(statistic)
    size = grouping.coded.size
    scopes = [_Scope(scope, terms, size) for scope, terms in by_scope.items()]
    row_counts = np.zeros(size)
    buffers: dict[Term, Array] = {}
    for block in blocks(rows):
        if block.start and block.start % STRIPE_ROWS == 0:
            for scope in scopes:
                scope.bank_sums()
        evaluate = Evaluator(lambda column, block=block: read(column, block), buffers)  # type: ignore[misc]
        placement = grouping.place(block)
        placement.count(row_counts)
        for scope in scopes:
            scope.add(evaluate, placement)
    results = {ROWS: row_counts}
    for scope in scopes:
        results |= scope.results(row_counts)
    return results


class _Scope:
    """Accumulates the statistics that are taken over the same rows."""

    def __init__(self, scope: Term, statistics: list[Term], size: int) -> None:
        self.scope, self.size = scope, size
        self.flags = {
            s: np.zeros(size) for s in statistics if s.op == "count" and s.args[1] is not TRUE
        }
        self.maxima = {s: np.full(size, -np.inf) for s in statistics if s.op == "max"}
        self.sums = [s for s in statistics if s.op == "sum"]
        # One scatter of complex numbers adds two sums in about the time of one.
        self.pairs = [self.sums[i : i + 2] for i in range(0, len(self.sums), 2)]
        self.running = [np.zeros(size, complex if len(p) == 2 else float) for p in self.pairs]
        self.banked: list[Any] = []
        self.packed = np.empty(0, complex)
        self.ranked: dict[tuple[Term, Term], list[Term]] = defaultdict(list)
        for statistic in statistics:
            if statistic.op == "quantile":
                self.ranked[statistic.args[1], statistic.args[2]].append(statistic)
        self.kept: dict[Term, list[Array]] = {term: [] for pair in self.ranked for term in pair}
        self.kept.pop(ONE, None)
        self.kept_slots: list[Array] = []
        # Rows outside the scope are usually few, so it is they that are counted.
        self.outside: Array | None = None
        self.buffers: dict[Term, Array] = {}

    def add(self, evaluate: Evaluator, placement: Placement) -> None:
        inside = evaluate(self.scope)
        if inside is not True:
            if self.outside is None:
                self.outside = np.zeros(self.size)
            _count(placement, evaluate(~self.scope), self.outside)
            if inside is False:
                return
            rows, whole = np.flatnonzero(inside), evaluate
            evaluate = Evaluator(lambda column: whole(column).take(rows), self.buffers)
            placement = placement.subset(rows)
        for statistic, totals in self.flags.items():
            _count(placement, evaluate(statistic.args[1]), totals)
        for statistic, totals in self.maxima.items():
            placement.fold(np.maximum, totals, evaluate(statistic.args[1]))
        for pair, totals in zip(self.pairs, self.running, strict=True):
            values = evaluate(pair[0].args[1])
            if len(pair) == 2:
                values = self._pack(values, evaluate(pair[1].args[1]), placement.rows)
            placement.fold(np.add, totals, values)
        if self.ranked:
            self.kept_slots.append(placement.row_slots().astype(np.min_scalar_type(self.size)))
            for term, parts in self.kept.items():
                parts.append(np.full(placement.rows, evaluate(term)))

    def _pack(self, real: Array, imaginary: Array, rows: int) -> Array:
        if len(self.packed) < rows:
            self.packed = np.empty(rows, complex)
        packed = self.packed[:rows]
        packed.real, packed.imag = real, imaginary
        return packed

    def bank_sums(self) -> None:
        self.banked = self._totals()
        self.running = [np.zeros_like(totals) for totals in self.running]

    def _totals(self) -> list[Array]:
        for running, banked in zip(self.running, self.banked, strict=False):
            running += banked
        return self.running

    def results(self, row_counts: Array) -> dict[Term, Array]:
        inside = row_counts if self.outside is None else row_counts - self.outside
        results = {count(TRUE, self.scope): inside, **self.flags, **self.maxima}
        for pair, totals in zip(self.pairs, self._totals(), strict=True):
            results |= zip(
                pair, (totals.real, totals.imag) if len(pair) == 2 else [totals], strict=True
            )
        if self.ranked:
            slots = _join(self.kept_slots, np.uint8)
            kept = {term: _join(parts, np.float64) for term, parts in self.kept.items()}
            for (term, weight), statistics in self.ranked.items():
                levels = [statistic.value for statistic in statistics]
                found = (
                    selection.quantiles(kept[term], slots, self.size, levels)
                    if weight is ONE
                    else selection.weighted_quantiles(
                        kept[term], kept[weight], slots, self.size, levels
                    )
                )
                results |= zip(statistics, found, strict=True)
        return results


def _count(placement: Placement, flag: Array | bool, totals: Array) -> None:
    if isinstance(flag, np.ndarray):
        placement.subset(np.flatnonzero(flag)).count(totals)
    elif flag:
        placement.count(totals)


def _join(parts: list[Array], empty_dtype: type) -> Array:
    joined = np.concatenate(parts) if parts else np.zeros(0, empty_dtype)
    parts.clear()
    return joined
