"""This module finds how much each row or cluster moves a score, which gives its standard error.

A score is a function of sums. Its gradient turns each row, or cluster, into one influence value
(the delta method). The sums of their powers are statistics, so every engine can compute them.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from itertools import combinations_with_replacement
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import Score
from frame_metrics._formulas.gradient import denominator, gradient, magnitude, row_share
from frame_metrics._formulas.statistics import Count, Moment, Statistic, Sum
from frame_metrics._formulas.terms import (
    TRUE,
    ZERO,
    Term,
    add_up,
    all_of,
    number,
    substitute,
    where,
)
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Keys
from frame_metrics._scoring.observations import Level, measure_levels
from frame_metrics._typing import Array

FEWEST_UNITS = 5
# A score is concentrated unless a tenth of its units are effective, or this many.
_ENOUGH_EFFECTIVE_UNITS = 20
# Expanded powers cancel. What is left below this share of their magnitude is rounding error.
_NOISE = 1e-12


class Leverage(NamedTuple):
    """Leverage corrects for heavy units, which pull the score over and hide their residuals."""

    # The number of independent rows or clusters, or NaN where they are too few.
    units: Array
    # What unbiases the variance, and the degrees of freedom: n / (n - 1) and n - 1 for equal units.
    factor: Array
    freedom: Array


class Moments(NamedTuple):
    """Moments describe the influence values in each group."""

    variance: Array
    skew: Array
    # Σu⁴ / (Σu²)² over the influence values u. It is 1 where one unit holds all the variance.
    concentration: Array
    # The size of an influence value that is typical of the variance: √(Σu⁴ / Σu²).
    typical: Array


class Influence:
    """Influence is read off one level's rows or clusters, with more passes where needed."""

    def __init__(self, level: Level, clusters: Keys) -> None:
        self.level, self.clusters, self.stats = level, clusters, level.stats
        if clusters and clusters not in level.by_cluster:
            measured = [s for s in level.stats.statistics if isinstance(s, Count | Sum)]
            [[found]] = measure_levels(level.rows, [level.keys], [clusters], measured)
            level.by_cluster[clusters] = found
        self._by_cluster = level.by_cluster[clusters] if clusters else None
        if self._by_cluster is not None:
            self._membership = self._by_cluster.parents(level.keys)[1]
        self._centres: dict[Term, Term] = {}
        self._leverages: dict[tuple[Term, Term], Leverage] = {}

    def lookup(self, values: Array) -> Term:
        """Returns the term that gives each row its group's value."""
        return self.level.rows.lookup(self.stats, values)

    def on_rows(self, term: Term) -> Term:
        """Returns each row's influence on its group's value of the term."""
        return add_up(
            self.lookup(self.stats[slope]) * row_share(self._as_sum(statistic))
            for statistic, slope in gradient(term).items()
        )

    def _as_sum(self, statistic: Statistic) -> Statistic:
        if not isinstance(statistic, Moment):
            return statistic
        for centre in statistic.centres:
            if centre.on_rows() not in self._centres:
                self._centres[centre.on_rows()] = self.lookup(self.stats[centre])
        [restated] = stat.statistics_in([substitute(statistic.as_sum(), self._centres)])
        return restated

    def as_one_sum(self, term: Term) -> Term:
        """Returns a sum on which each row has the influence that it has on the term."""
        return stat.sum_of(self.on_rows(term), TRUE)

    def require(self, formulas: Iterable[Term], by_cluster: bool = True) -> None:
        """Measures the statistics that are not there yet, in one pass."""
        tables: dict[Keys, GroupStats] = {(): self.stats}
        if by_cluster and self._by_cluster is not None:
            tables[self.clusters] = self._by_cluster
        wanted = stat.statistics_in(formulas)
        if absent := [s for s in wanted if any(s not in t.statistics for t in tables.values())]:
            [found] = measure_levels(self.level.rows, [self.level.keys], list(tables), absent)
            for table, more in zip(tables.values(), found, strict=True):
                table.absorb(more)

    def moments(self, term: Term, leverage: Leverage) -> Moments:
        second, third, fourth = self.central_sums(term, leverage.units, 4)
        concentration = np.nan_to_num(fourth / second**2).clip(0, 1)
        skew = np.nan_to_num(third / second**1.5).clip(-1, 1)
        return Moments(
            second * leverage.factor, skew, concentration, np.sqrt(concentration * second)
        )

    def count_units(self, formula: Term, holds: Callable[[Any], Any]) -> Array:
        """Counts the rows or clusters whose part of a sum meets a condition."""
        if self._by_cluster is not None:
            return self._membership.add(holds(self._by_cluster[formula]))
        assert isinstance(formula, Sum)
        self.require([count := stat.count(holds(formula.values), formula.scope)])
        return self.stats[count]

    def sum_of_squares(self, addend: Sum) -> Array:
        """Returns the sum of the squares of the rows' or clusters' parts of a sum."""
        if self._by_cluster is None:
            return self.stats[_product([addend, addend])]
        return self._membership.add(self._by_cluster[addend] ** 2)

    def shared_clusters(self, a: Score, b: Score) -> Array:
        """Counts the clusters that have rows in both scores."""
        if self._by_cluster is None:
            return np.zeros(self.stats.size)
        return self._membership.add((self._by_cluster[a.size] > 0) & (self._by_cluster[b.size] > 0))

    def _power_sum(self, term: Term, power: int) -> tuple[Array, Array]:
        """Returns the sum of influence ** power in each group, and the rounding error in it."""
        stats, by_cluster = self.stats, self._by_cluster
        if by_cluster is None:
            parts = [stats[factor * statistic] for factor, statistic in _expansion(term, power)]
            zeros = np.zeros(stats.size)
            return sum(parts, zeros), _NOISE * sum(map(np.abs, parts), zeros)
        of_group = self._membership
        parts = [
            of_group.for_each_part(stats[k]) * by_cluster[s] for s, k in gradient(term).items()
        ]
        zeros = np.zeros(by_cluster.size)
        influence, noise = sum(parts, zeros), _NOISE * sum(map(np.abs, parts), zeros)
        return of_group.add(_power(influence, power)), of_group.add(_power(noise, power))

    def central_sums(self, term: Term, units: Array, highest: int) -> list[Array]:
        """Returns the sums of powers from 2 up, about the mean. Rounding error is set to 0."""
        raw, noise = zip(*(self._power_sum(term, k) for k in range(1, highest + 1)), strict=True)
        by_power, shift = (units, *raw), -raw[0] / units
        sums = []
        for power in range(2, highest + 1):
            total = by_power[0]
            for k in range(1, power + 1):  # The binomial theorem, in Horner's form.
                total = total * shift + math.comb(power, k) * by_power[k]
            sums.append(np.where(np.abs(total) <= noise[power - 1], 0.0, total))
        return sums

    def _addends(self, score: Score) -> list[Sum]:
        """Returns the sums in the score that a few large values could fill."""
        slopes = gradient(score.value)
        statistics = (s for s in slopes if not isinstance(s, Moment) or s.is_square)
        return [s for s in map(self._as_sum, statistics) if isinstance(s, Sum)]

    def needed_for_concentration(self, score: Score) -> list[Term]:
        return [*_concentration(self.clusters, addend) for addend in self._addends(score)]

    def effective_units(self, score: Score) -> Array:
        """Returns how many equal units would share the score's sums as evenly as these do (Kish).

        It is NaN where every addend is 0.
        """
        fewest = np.full(self.stats.size, np.nan)
        for addend in self._addends(score):
            if self._by_cluster is None:
                sizes, squares = (self.stats[s] for s in _concentration(self.clusters, addend))
            else:
                by_cluster = abs(self._by_cluster[addend])
                sizes, squares = map(self._membership.add, (by_cluster, by_cluster**2))
            fewest = np.fmin(fewest, sizes**2 / squares)
        return fewest

    def is_concentrated(self, score: Score) -> Array:
        """Tells where a few units hold most of a score, so that larger ones may be out of sight."""
        needed = (self.leverage(score).units / 10).clip(FEWEST_UNITS, _ENOUGH_EFFECTIVE_UNITS)
        return np.asarray(self.effective_units(score) < needed - 1e-9)

    def leverage(self, score: Score) -> Leverage:
        base = denominator(score)
        if (base, score.size) not in self._leverages:
            if self._by_cluster is None:
                units = self.stats[score.size]
            else:
                units = self._membership.add(self._by_cluster[score.size] > 0)
            units = np.where(units >= FEWEST_UNITS, units, np.nan)
            total, squares, cubes = (self._power_sum(base, power)[0] for power in (1, 2, 3))
            squares, cubes = squares / total**2, cubes / total**3
            factor = np.fmax(squares / (squares - 2 * cubes + squares**2), units / (units - 1))
            factor[np.isnan(units)] = np.nan
            freedom = np.fmax(squares**3 / cubes**2 - 1, 1).clip(max=units - 1)
            self._leverages[base, score.size] = Leverage(units, factor, freedom)
        return self._leverages[base, score.size]


def needed_for(clusters: Keys, term: Term, highest: int) -> list[Term]:
    """Returns the statistics behind the term's sums of powers. With clusters, it needs no more."""
    powers = range(2, highest + 1) if not clusters else ()
    return [term, *(statistic for power in powers for _, statistic in _expansion(term, power))]


def needed_for_leverage(clusters: Keys, score: Score) -> list[Term]:
    return [score.size, *needed_for(clusters, denominator(score), 3)]


def needed_with_score(clusters: Keys, score: Score) -> list[Term]:
    """Returns what any interval or test of the score needs, to measure in the same pass."""
    sums = (s for s in gradient(score.value) if isinstance(s, Sum))
    return [
        *needed_for_leverage(clusters, score),
        *(*_concentration(clusters, s) for s in sums),
    ]


def _concentration(clusters: Keys, addend: Sum) -> list[Term]:
    if clusters:
        return [addend]
    return [stat.sum_of(magnitude(addend.values), addend.scope), _product([addend, addend])]


def _power(values: Array, power: int) -> Array:
    return reduce(mul, [values] * power)  # NumPy's own is slow beyond squares.


@lru_cache(maxsize=4096)
def _expansion(term: Term, power: int) -> list[tuple[Term, Term]]:
    """Writes the rows' sum of influence ** power as pairs of a coefficient and a statistic."""
    slopes = gradient(term)
    pairs = []
    for chosen in combinations_with_replacement(slopes, power):
        ways = math.factorial(power) / math.prod(map(math.factorial, Counter(chosen).values()))
        pairs.append((reduce(mul, (slopes[s] for s in chosen), number(ways)), _product(chosen)))
    return pairs


def _product(statistics: Sequence[Statistic]) -> Term:
    """Returns the sum over rows of the product of what they add to each statistic."""
    # In a fixed order, so that a difference and its reverse share their products.
    ordered = sorted(statistics, key=id)
    scope = all_of(s.scope for s in ordered)
    flag = all_of(s.flag for s in ordered if isinstance(s, Count))
    factors = [s.values for s in ordered if isinstance(s, Sum)]
    if not factors:
        return stat.count(flag, scope)
    return stat.sum_of(where(flag, reduce(mul, factors), ZERO), scope)
