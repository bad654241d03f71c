"""This module defines the statistics that every score is made of, and how each combines.

A statistic is taken over a `scope`: the condition that a row must meet to count. Engines compute
`Count`, `Sum`, `Max` and `Quantile`. A statistic whose rows need a value of their group takes a
second pass, as a `Moment` does for its `Centre`.
"""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from frame_metrics._formulas.operations import FROM_GROUP, STATISTICS, Op
from frame_metrics._formulas.terms import (
    NAN,
    ONE,
    TRUE,
    ZERO,
    Operand,
    Term,
    find,
    intern,
    isnan,
    node,
    number,
    where,
)
from frame_metrics._typing import Array

# A cumulative weight within this share of the total counts as reaching a quantile exactly.
QUANTILE_TOLERANCE = 1e-12
# Weights are cumulated as this many whole parts of their total, as floats would drift.
QUANTILE_PARTS = 2.0**62
# A sum's rounding error can be this share of the sum of its values' magnitudes.
SUM_NOISE = 1e-12

# Each statistic's value in the parts that are being combined.
type Parts = Mapping[Term, Array]


class Combiner(Protocol):
    """A combiner knows which smaller groups (parts) make up each larger group (whole)."""

    def add(self, parts: Array) -> Array: ...
    def largest(self, parts: Array) -> Array: ...
    def for_each_part(self, wholes: Array) -> Array: ...


class _Argument:
    """This descriptor gives a name to one of a statistic's arguments."""

    def __init__(self, position: int) -> None:
        self._position = position

    def __get__(self, statistic: Term, owner: type) -> Term:
        return statistic.args[self._position]


class Statistic(Term):
    """A statistic is a term that reduces a group's rows, within its scope, to one number."""

    __slots__ = ()
    scope = _Argument(0)

    def combine(self, parts: Parts, combiner: Combiner) -> Array:
        """Returns the statistic of each whole, from those of its parts. By default they add up."""
        return combiner.add(parts[self])


class Count(Statistic):
    """A count is the number of rows that meet `flag`."""

    __slots__ = ()
    flag = _Argument(1)


class Sum(Statistic):
    """A sum is the total of `values`, or 0 where there are no rows."""

    __slots__ = ()
    values = _Argument(1)


class Max(Statistic):
    """A max is the largest of `values`, or -inf where there are no rows."""

    __slots__ = ()
    values = _Argument(1)

    def combine(self, parts: Parts, combiner: Combiner) -> Array:
        return combiner.largest(parts[self])


class Quantile(Statistic):
    """A quantile is the value that has `share` of the weight below it.

    `share` must be the same on all of a group's rows.
    """

    __slots__ = ()
    values = _Argument(1)
    weight = _Argument(2)
    share = _Argument(3)


class Centre(Statistic):
    """A centre is any value near its group's mean.

    Moments are taken around the centre, so they combine without the mean's rounding error.
    """

    __slots__ = ()
    weight = _Argument(1)
    values = _Argument(2)

    def formula(self) -> Term:
        """Returns the group's mean, or 0 where that is not finite."""
        mean = sum_of(self.weight * self.values, self.scope) / weight_of(self.weight, self.scope)
        return where(abs(mean) < math.inf, mean, ZERO)

    def on_rows(self) -> Term:
        return node(Op.OF_GROUP, self.formula())

    def combine(self, parts: Parts, combiner: Combiner) -> Array:
        weights = parts[weight_of(self.weight, self.scope)]
        return np.asarray(
            np.nan_to_num(combiner.add(weights * parts[self]) / combiner.add(weights))
        )

    def shift(self, parts: Parts, combiner: Combiner) -> Array:
        """Returns how far each part's centre lies above its whole's."""
        return np.asarray(parts[self] - combiner.for_each_part(self.combine(parts, combiner)))


class Moment(Statistic):
    """A moment is the weighted sum of a product of one or two factors, each less its centre."""

    __slots__ = ()
    weight = _Argument(1)

    @property
    def centres(self) -> list[Centre]:
        return [centre(factor, self.weight, self.scope) for factor in self.args[2:]]

    @property
    def is_square(self) -> bool:
        return len(self.centres) == 2 and self.centres[0] is self.centres[1]

    def as_sum(self) -> Sum:
        """Returns the moment as a sum over rows that look up their group's centres."""
        product = ONE
        for own in self.centres:
            product *= own.values - own.on_rows()
        return sum_of(self.weight * product, self.scope)

    def combine(self, parts: Parts, combiner: Combiner) -> Array:
        """Moves each part's moment to its whole's centres, and adds the moments up."""

        def deviations(own: Centre) -> Array:
            return parts[moment([own.values], self.weight, self.scope)]

        a = self.centres[0]
        shift_a = a.shift(parts, combiner)
        moved_a = deviations(a) + parts[weight_of(self.weight, self.scope)] * shift_a
        if len(self.centres) == 1:
            return combiner.add(moved_a)
        b = self.centres[1]
        return combiner.add(
            parts[self] + shift_a * deviations(b) + b.shift(parts, combiner) * moved_a
        )


def count(flag: Term, scope: Term) -> Count:
    return intern(Count, Op.COUNT, (scope, flag))


def sum_of(values: Term, scope: Term) -> Sum:
    return intern(Sum, Op.SUM, (scope, values))


def max_of(values: Term, scope: Term) -> Max:
    return intern(Max, Op.MAX, (scope, values))


def quantile(values: Term, share: Operand, weight: Term, scope: Term) -> Quantile:
    """Returns the quantile statistic. No value in its scope may be NaN: see `quantile_of`."""
    return intern(Quantile, Op.QUANTILE, (scope, values, weight, number(share)))


def centre(values: Term, weight: Term, scope: Term) -> Centre:
    return intern(Centre, Op.CENTRE, (scope, weight, values))


def moment(factors: Iterable[Term], weight: Term, scope: Term) -> Moment:
    return intern(Moment, Op.MOMENT, (scope, weight, *factors))


ROWS = count(TRUE, TRUE)


def weight_of(weight: Term, scope: Term) -> Statistic:
    """Returns the total weight of the rows in scope, which without weights is their count."""
    return count(TRUE, scope) if weight is ONE else sum_of(weight, scope)


def clean_sum(values: Term, scope: Term) -> Term:
    """Returns a sum that is 0 where its values cancel to within rounding error.

    Sales and their returns can leave such an error, which nothing should divide by.
    """
    total = sum_of(values, scope)
    return where(abs(total) < SUM_NOISE * sum_of(abs(values), scope), ZERO, total)


def quantile_of(values: Term, share: float, weight: Term, scope: Term) -> Term:
    """Returns a quantile that is undefined in a group with a NaN, as a sum would be."""
    ranked = quantile(values, share, weight, scope & ~isnan(values))
    return where(count(isnan(values), scope) == 0, ranked, NAN)


def covariance_of(a: Term, b: Term, weight: Term, scope: Term, noise: float) -> Term:
    """Returns the weighted population covariance of `a` and `b`.

    A variance within rounding error is 0. `noise` is the relative error that the values come with.
    """
    weights, product = weight_of(weight, scope), moment([a, b], weight, scope)
    centred = product - moment([a], weight, scope) * moment([b], weight, scope) / weights
    if a is b:
        # All that a constant column leaves is the rounding error of its centre.
        least = 1e-9 * product
        if noise:
            least += (noise * sum_of(weight * a, scope)) ** 2 / weights
        centred = where(centred <= least, ZERO, centred)
    return centred / weights


def rank_of(values: Term, weight: Term, scope: Term) -> Term:
    """Returns a row's rank among the rows in scope. Engines are never asked to rank a NaN."""
    return where(isnan(values), NAN, node(Op.RANK, scope & ~isnan(values), values, weight))


@lru_cache(maxsize=4096)
def can_combine(statistic: Term) -> bool:
    """Tells whether a larger group's statistic follows from its parts', without the rows."""
    is_ranked = statistic.op is Op.QUANTILE
    return statistic.op in STATISTICS and not is_ranked and not find(statistic.args, FROM_GROUP)


def statistics_in(formulas: Iterable[Term]) -> tuple[Statistic, ...]:
    return _statistics_in(tuple(formulas))


@lru_cache(maxsize=256)
def _statistics_in(formulas: tuple[Term, ...]) -> tuple[Any, ...]:
    return find(formulas, STATISTICS)
