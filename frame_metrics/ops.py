"""The vocabulary of a metric's formula, for the built-in metrics and for yours.

A formula does arithmetic on each row's actual and prediction, reduces the result over the
group, and may do more arithmetic on what the reductions give. Reductions apply `weights`.
"""

from frame_metrics.problems import check_number
from frame_metrics.terms import Operand, Term, apply, node, number, where

__all__ = [
    "arctan",
    "covariance",
    "exp",
    "history_mean",
    "largest",
    "log",
    "log1p",
    "maximum",
    "mean",
    "minimum",
    "naive_mae",
    "naive_mse",
    "quantile",
    "sqrt",
    "total",
    "variance",
    "where",
]

naive_mae: Term = node("history", value="naive_mae")
"""The mean absolute error of the seasonal naive forecast in the history of the row's series."""
naive_mse: Term = node("history", value="naive_mse")
"""The mean squared error of the same forecast."""
history_mean: Term = node("history", value="history_mean")
"""The mean of the history of the row's series."""


def total(x: Operand) -> Term:
    """The sum over the group's rows."""
    return node("total", number(x))


def mean(x: Operand) -> Term:
    """The mean over the group's rows; of a condition, the share of rows that meet it."""
    return total(x) / total(1)


def largest(x: Term) -> Term:
    """The largest value in the group."""
    return node("largest", number(x))


def quantile(x: Term, q: float) -> Term:
    """The group's exact `q` quantile, by NumPy's `averaged_inverted_cdf` rule."""
    return node("percentile", number(x), value=check_number("q", q, 0, 1))


def covariance(a: Term, b: Term) -> Term:
    """The population covariance in the group, accurate at any offset."""
    return node("covariance", number(a), number(b))


def variance(x: Term) -> Term:
    """The population variance in the group; exactly 0 for a constant."""
    return covariance(x, x)


def sqrt(x: Operand) -> Term:
    """The square root; undefined below 0."""
    return apply("sqrt", x)


def exp(x: Operand) -> Term:
    """The exponential."""
    return apply("exp", x)


def log(x: Operand) -> Term:
    """The natural logarithm; undefined below 0."""
    return apply("log", x)


def log1p(x: Operand) -> Term:
    """log(1 + x), accurate near 0."""
    return apply("log1p", x)


def arctan(x: Operand) -> Term:
    """The inverse tangent, in radians."""
    return apply("arctan", x)


def minimum(a: Operand, b: Operand) -> Term:
    """The smaller of two values; undefined if either is."""
    return apply("least", a, b)


def maximum(a: Operand, b: Operand) -> Term:
    """The larger of two values; undefined if either is."""
    return apply("greatest", a, b)
