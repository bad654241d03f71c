"""This module has the functions that formulas are written in. `frame_metrics.ops` exports them."""

import math

from frame_metrics._checks import check_number
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import Operand, Term, apply, node, number

naive_mae: Term = node(Op.HISTORY, value="naive_mae")
"""The mean absolute error of the seasonal naive forecast in the history of the row's series."""
naive_mse: Term = node(Op.HISTORY, value="naive_mse")
"""The mean squared error of the same forecast."""
history_mean: Term = node(Op.HISTORY, value="history_mean")
"""The mean of the history of the row's series."""


def total(x: Operand) -> Term:
    """Returns the sum over the group's rows."""
    return node(Op.TOTAL, number(x))


def mean(x: Operand) -> Term:
    """Returns the mean over the group's rows. For a condition, that is the share that meet it."""
    return total(x) / total(1)


def largest(x: Term) -> Term:
    """Returns the largest value in the group."""
    return node(Op.LARGEST, number(x))


def quantile(x: Term, q: float) -> Term:
    """Returns the group's exact `q` quantile, by NumPy's `averaged_inverted_cdf` rule."""
    return node(Op.PERCENTILE, number(x), value=check_number("q", q, 0, 1))


def covariance(a: Term, b: Term) -> Term:
    """Returns the population covariance in the group. It stays accurate far from zero."""
    return node(Op.COVARIANCE, _without_offset(number(a)), _without_offset(number(b)))


def _without_offset(term: Term) -> Term:
    """Drops an added constant, which changes no covariance and could cost small values digits."""
    match term:
        case Term(Op.ADD, (values, Term(Op.CONSTANT, value=offset))) if math.isfinite(offset):
            return values
    return term


def variance(x: Term) -> Term:
    """Returns the population variance in the group, which is exactly 0 for a constant."""
    return covariance(x, x)


def rank(x: Term) -> Term:
    """Returns each row's rank in its group, from 1. Rows that tie share the mean of their ranks.

    A row of weight 3 counts as three rows. Reduce the ranks, as in `covariance(y, rank(p))`.
    """
    return node(Op.RANK, number(x)) + 0.5


def sqrt(x: Operand) -> Term:
    """Returns the square root, which is undefined below 0."""
    return apply(Op.SQRT, x)


def exp(x: Operand) -> Term:
    """Returns e to the power of `x`."""
    return apply(Op.EXP, x)


def log(x: Operand) -> Term:
    """Returns the natural logarithm, which is undefined below 0."""
    return apply(Op.LOG, x)


def log1p(x: Operand) -> Term:
    """Returns log(1 + x), which stays accurate near 0."""
    return apply(Op.LOG1P, x)


def arctan(x: Operand) -> Term:
    """Returns the inverse tangent, in radians."""
    return apply(Op.ARCTAN, x)


def minimum(a: Operand, b: Operand) -> Term:
    """Returns the smaller of two values. The result is undefined if either value is."""
    return apply(Op.LEAST, a, b)


def maximum(a: Operand, b: Operand) -> Term:
    """Returns the larger of two values. The result is undefined if either value is."""
    return apply(Op.GREATEST, a, b)
