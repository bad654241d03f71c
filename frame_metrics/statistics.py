"""The per-group statistics that every score is made of. Each is a term over a `scope` of rows.

Engines compute "count", "sum", "max" and "quantile". A "moment" is a sum around its group's
"centre", so it takes a second pass; `cells.measure` arranges that.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache

from frame_metrics.terms import ONE, TRUE, ZERO, Term, find, isnan, node, where

# A cumulative weight within this share of the total counts as reaching a quantile exactly.
QUANTILE_TOLERANCE = 1e-12
# Weights are cumulated as this many whole parts of their total, as floats would drift.
QUANTILE_PARTS = 2.0**62
# The share of its magnitudes that a sum can be off by.
SUM_NOISE = 1e-12


def count(flag: Term, scope: Term) -> Term:
    return node("count", scope, flag)


def sum_of(term: Term, scope: Term) -> Term:
    return node("sum", scope, term)


def clean_sum(term: Term, scope: Term) -> Term:
    """Sales and their returns cancel to rounding dust, which nothing should divide by."""
    total = sum_of(term, scope)
    return where(abs(total) < SUM_NOISE * sum_of(abs(term), scope), ZERO, total)


def max_of(term: Term, scope: Term) -> Term:
    return node("max", scope, term)


def quantile_of(term: Term, q: float, weight: Term, scope: Term) -> Term:
    # NaN has no rank, and one in a group makes its quantile undefined, as it would a sum.
    ranked = node("quantile", scope & ~isnan(term), term, weight, value=q)
    return where(count(isnan(term), scope) == 0, ranked, float("nan"))


ROWS = count(TRUE, TRUE)


def weight_of(weight: Term, scope: Term) -> Term:
    return count(TRUE, scope) if weight is ONE else sum_of(weight, scope)


def moment(scope: Term, weight: Term, *factors: Term) -> Term:
    """The weighted sum of a product of one or two factors, each less its centre.

    A centre is any value near the group's mean. Keeping it, rather than the mean itself, lets
    moments merge without the mean's rounding error.
    """
    return node("moment", scope, weight, *factors)


def centre(scope: Term, weight: Term, factor: Term) -> Term:
    return node("centre", scope, weight, factor)


def mean_for(centre_term: Term) -> Term:
    scope, weight, factor = centre_term.args
    return sum_of(weight * factor, scope) / weight_of(weight, scope)


def as_sum(moment_term: Term, centre_on_rows: Callable[[Term], Term]) -> Term:
    scope, weight, *factors = moment_term.args
    product = ONE
    for factor in factors:
        product *= factor - centre_on_rows(centre(scope, weight, factor))
    return sum_of(weight * product, scope)


def covariance_of(a: Term, b: Term, weight: Term, scope: Term, noise: float) -> Term:
    weights, product = weight_of(weight, scope), moment(scope, weight, a, b)
    centred = product - moment(scope, weight, a) * moment(scope, weight, b) / weights
    if a is b:
        # All that a constant column leaves is the rounding error of its centre.
        least = 1e-9 * product
        if noise:
            least += (noise * sum_of(weight * a, scope)) ** 2 / weights
        centred = where(centred <= least, ZERO, centred)
    return centred / weights


def statistics_in(formulas: Iterable[Term]) -> tuple[Term, ...]:
    return _statistics_in(tuple(formulas))


@lru_cache(maxsize=256)
def _statistics_in(formulas: tuple[Term, ...]) -> tuple[Term, ...]:
    return find(formulas, ("count", "sum", "max", "quantile", "moment"))
