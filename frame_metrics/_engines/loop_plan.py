"""This module plans a loop over rows in memory, for NumPy and the compiled engine alike."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import ROWS, Count, Max, Quantile, Statistic, Sum, max_of
from frame_metrics._formulas.terms import ONE, TRUE, ZERO, Term, where
from frame_metrics._typing import Array


class LoopPlan:
    """A loop plan lists the terms to compute for each row, and turns their totals into statistics.

    A loop counts the `flags`, sums the `addends`, finds the largest of the `candidates`, and stores
    the `kept` terms for quantiles.
    """

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        self.counts = [s for s in statistics if isinstance(s, Count) and s is not ROWS]
        self.sums = [s for s in statistics if isinstance(s, Sum)]
        self.maxima = [s for s in statistics if isinstance(s, Max)]
        by_values: dict[tuple[Term, ...], list[Quantile]] = defaultdict(list)
        for quantile in (s for s in statistics if isinstance(s, Quantile)):
            by_values[quantile.scope, quantile.values, quantile.weight].append(quantile)
            self.maxima += share_statistics(quantile)
        # Quantiles of the same values share one sort.
        self.ranked = list(by_values.values())

        # The rows outside a scope are usually few, so it is they that are counted or blanked.
        self.flags = [
            TRUE,
            *(~s.scope if s.flag is TRUE else s.scope & s.flag for s in self.counts),
        ]
        self.addends = [where(s.scope, s.values, ZERO) for s in self.sums]
        self.candidates = [where(s.scope, s.values, -np.inf) for s in self.maxima]
        self.kept: list[Term] = []
        for scope, values, weight in by_values:
            self.kept += [scope, values] if weight is ONE else [scope, values, weight]

    def results(
        self, flagged: Iterable[Array], sums: Iterable[Array], maxima: Iterable[Array]
    ) -> dict[Term, Array]:
        """Returns the statistics, given each group id's totals of flags, addends and candidates."""
        rows, *counted = flagged
        results: dict[Term, Array] = {ROWS: rows}
        results |= zip(self.sums, sums, strict=True)
        results |= zip(self.maxima, maxima, strict=True)
        for statistic, counts in zip(self.counts, counted, strict=True):
            results[statistic] = rows - counts if statistic.flag is TRUE else counts
        return results

    @staticmethod
    def share_of(quantile: Quantile, results: dict[Term, Array]) -> Array:
        """Returns a quantile's share: one for all groups if constant, or else one for each."""
        if quantile.share.op is Op.CONSTANT:
            return np.array([quantile.share.value])
        return results[max_of(quantile.share, quantile.scope)]


def share_statistics(quantile: Quantile) -> list[Max]:
    """Returns what `share_of` needs. A group's rows have one share, so it is their maximum."""
    return [] if quantile.share.op is Op.CONSTANT else [max_of(quantile.share, quantile.scope)]


plan_loop = lru_cache(maxsize=256)(LoopPlan)
