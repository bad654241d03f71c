"""Confidence intervals and tests from sums of powers, which every engine can merge.

A score is a function of sums. Its gradient turns each row, or cluster, into one influence value
(the delta method), and the moments of those give the standard error. Errors are skewed, so the
interval is bent by Hall's cubic transformation, and Student's t takes its degrees of freedom
from the kurtosis (Satterthwaite). Both allow for units that outweigh the others.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, reduce
from itertools import combinations_with_replacement
from operator import mul

import numpy as np

from frame_metrics import statistics as stat
from frame_metrics.binding import Score
from frame_metrics.metric import Metric
from frame_metrics.scoring import Level
from frame_metrics.source import Array
from frame_metrics.terms import NAN, ONE, ZERO, Operand, Term, all_of, find, number, rebuild, where

FEWEST_UNITS = 5
# Expanded powers cancel. What is left below this share of their magnitude is rounding error.
_NOISE = 1e-12


def check_has_interval(metric: Metric, is_averaged: bool) -> None:
    if metric.direction == "none":
        cause = "it describes the data rather than estimating an error"
    elif not (metric.is_smooth or is_averaged):
        cause = "the method holds only for metrics made of sums"
    else:
        return
    raise ValueError(f"ci: {metric.name} has no sound interval, as {cause}. Ask for it without ci.")


def _derivative(term: Term, statistic: Term) -> Term:
    if term is statistic or not any(part is statistic for part in stat.statistics_in([term])):
        return ONE if term is statistic else ZERO
    if term.op == "where":
        condition, *branches = term.args
        return rebuild(term, [condition, *(_derivative(b, statistic) for b in branches)])
    a, b = term.args[0], term.args[-1]
    rules: dict[str, tuple[Operand, ...]] = {
        "add": (1, 1),
        "sub": (1, -1),
        "mul": (b, a),
        "div": (1 / b, -term / b),
        "pow": (b * term / a, 0),
        "least": (a <= b, a > b),
        "greatest": (a >= b, a < b),
        "neg": (-1,),
        "abs": (where(a < 0, -1, 1),),
        "sqrt": (where(term == 0, 0, 0.5 / term),),
        "exp": (term,),
        "log": (1 / a,),
        "log1p": (1 / (1 + a),),
        "arctan": (1 / (1 + a * a),),
    }
    result = ZERO
    for slope, arg in zip(rules[term.op], term.args, strict=True):
        if (inner := _derivative(arg, statistic)) is not ZERO:
            result += slope * inner
    return result


@lru_cache(maxsize=1024)
def gradient(term: Term) -> dict[Term, Term]:
    slopes = {statistic: _derivative(term, statistic) for statistic in stat.statistics_in([term])}
    return {statistic: slope for statistic, slope in slopes.items() if slope is not ZERO}


def row_share(statistic: Term) -> Term:
    """What one row adds to a count or a sum."""
    scope, term = statistic.args
    return where(scope, number(term), ZERO)


def _product(statistics: Iterable[Term]) -> Term:
    """The sum over rows of the product of what they add to each statistic."""
    # In a fixed order, so that a difference and its reverse share their products.
    ordered = sorted(statistics, key=id)
    scope = all_of(s.args[0] for s in ordered)
    flag = all_of(s.args[1] for s in ordered if s.op == "count")
    factors = [s.args[1] for s in ordered if s.op == "sum"]
    if not factors:
        return stat.count(flag, scope)
    return stat.sum_of(where(flag, reduce(mul, factors), ZERO), scope)


@lru_cache(maxsize=1024)
def _expansion(term: Term, power: int) -> list[tuple[Term, Term]]:
    """The sum of influence ** power over rows, as pairs of a coefficient and a statistic."""
    slopes = gradient(term)
    pairs = []
    for chosen in combinations_with_replacement(slopes, power):
        ways = math.factorial(power) / math.prod(map(math.factorial, Counter(chosen).values()))
        pairs.append((reduce(mul, (slopes[s] for s in chosen), number(ways)), _product(chosen)))
    return pairs


def _under_root(value: Term) -> tuple[Term, bool]:
    """An interval for a root is the root of one for what is under it."""
    if value.op == "where" and value.args[2] is NAN:
        inner, is_root = _under_root(value.args[1])
        return where(value.args[0], inner, NAN), is_root
    return (value.args[0], True) if value.op == "sqrt" else (value, False)


def denominator(score: Score) -> Term:
    """What the score is per unit of: the rows, their weight, the sum of actuals, ..."""
    divisions = find([score.value], ["div", "count", "sum"])
    divisors = (part.args[1] for part in divisions if part.op == "div")
    return next((divisor for divisor in divisors if divisor.op != "constant"), score.size)


def _statistics(term: Term, *powers: int) -> list[Term]:
    return [statistic for power in powers for _, statistic in _expansion(term, power)]


def statistics_for_interval(score: Score) -> list[Term]:
    return _statistics(_under_root(score.value)[0], 2, 3, 4) + _statistics(denominator(score), 2, 3)


def statistics_for_difference(a: Score, b: Score) -> list[Term]:
    return _statistics(a.value - b.value, 2) + _statistics(denominator(a), 2, 3)


class Spread:
    """Reads a level's intervals and standard errors."""

    def __init__(self, level: Level) -> None:
        self._cells, self._clusters = level.cells, level.clusters
        if level.clusters is not None:
            self._group = level.clusters.parents(level.keys)[1]

    def _by_group(self, values: Array) -> Array:
        return np.bincount(self._group, values, self._cells.size)

    def _units(self, score: Score) -> Array:
        if self._clusters is None:
            units = self._cells[score.size]
        else:
            units = self._by_group(self._clusters[score.size] > 0)
        return np.where(units >= FEWEST_UNITS, units, np.nan)

    def _power_sum(self, term: Term, power: int) -> tuple[Array, Array]:
        """The sum of influence ** power in each group, and the rounding error in it."""
        cells, clusters = self._cells, self._clusters
        if clusters is None:
            parts = [cells[factor * statistic] for factor, statistic in _expansion(term, power)]
            zeros = np.zeros(cells.size)
            return sum(parts, zeros), _NOISE * sum(map(np.abs, parts), zeros)
        parts = [cells[slope][self._group] * clusters[s] for s, slope in gradient(term).items()]
        zeros = np.zeros(clusters.size)
        influence, magnitude = sum(parts, zeros), sum(map(np.abs, parts), zeros)
        return self._by_group(influence**power), self._by_group((_NOISE * magnitude) ** power)

    def _central_sums(self, term: Term, units: Array, highest: int) -> list[tuple[Array, Array]]:
        """As `_power_sum`, about the mean influence, for powers from 2. Noise is set to 0."""
        raw = [(units, 0 * units), *(self._power_sum(term, k) for k in range(1, highest + 1))]
        shift = -raw[1][0] / units
        sums = []
        for power in range(2, highest + 1):
            total = sum(
                math.comb(power, k) * raw[k][0] * shift ** (power - k) for k in range(power + 1)
            )
            noise = raw[power][1]
            sums.append((np.where(np.abs(total) <= noise, 0.0, total), noise))
        return sums

    def _leverage(self, score: Score, units: Array) -> tuple[Array, Array]:
        """The factor that unbiases the variance, and the degrees of freedom.

        A heavy unit pulls the score towards itself, which hides its own residual. For n equal
        units these are n / (n - 1) and n - 1.
        """
        base = denominator(score)
        total, squares, cubes = (self._power_sum(base, power)[0] for power in (1, 2, 3))
        squares, cubes = squares / total**2, cubes / total**3
        factor = np.fmax(squares / (squares - 2 * cubes + squares**2), units / (units - 1))
        return factor + 0 * units, np.fmax(squares**3 / cubes**2 - 1, 1).clip(max=units - 1)

    def interval(self, score: Score, level: float, bounds: tuple[float, float]) -> list[Array]:
        from scipy.special import stdtrit

        term, is_root = _under_root(score.value)
        value, units = self._cells[term], self._units(score)
        second, third, fourth = (total for total, _ in self._central_sums(term, units, 4))
        factor, freedom = self._leverage(score, units)
        error = np.sqrt(second * factor)
        skew = np.nan_to_num(third / second**1.5).clip(-1, 1)
        excess = np.nan_to_num(fourth / second**2 - 1 / units).clip(0, 1)
        critical = stdtrit(np.minimum(freedom, 2 / excess), (1 + level) / 2)
        ends = []
        for side, bound in zip((1, -1), bounds, strict=True):
            shifted = side * critical - skew / 6
            root = np.cbrt(1 + skew * shifted)
            # Past a point the cubic flattens out, and would stretch one side without reason.
            reach = (side * 3 * shifted / (root * root + root + 1)).clip(0, 2 * critical)
            end = value - side * reach * error
            end = np.sqrt(end.clip(0)) if is_root else end
            if math.isfinite(bounds[1] - bounds[0]):
                # All hits do not prove a share of 1: this much could differ and go unseen.
                unseen = 1 - ((1 - level) / 2) ** (1 / units)
                end = np.where(second == 0, end + unseen * (bound - end), end)
            ends.append(end.clip(*bounds))
        return ends

    def difference(self, a: Score, b: Score) -> tuple[Array, Array, Array]:
        """The standard error of a - b, the least that is not noise, and its degrees of freedom."""
        units = np.maximum(self._units(a), self._units(b))
        [(second, noise)] = self._central_sums(a.value - b.value, units, 2)
        factor, freedom = self._leverage(a, units)
        return np.sqrt(second * factor), np.sqrt(noise), freedom
