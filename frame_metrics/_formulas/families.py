"""This module defines the built-in metrics that take a parameter.

In each formula, `y` is the actual and `p` the prediction.
"""

import math

from frame_metrics._checks import check_flag, check_number
from frame_metrics._formulas.metric import RESOLUTION, Metric
from frame_metrics._formulas.ops import (
    log,
    maximum,
    mean,
    minimum,
    quantile,
)
from frame_metrics._formulas.terms import NAN, TRUE, Term, where

LOSS = (0.0, math.inf)


def label(parameter: float) -> str:
    """Returns a parameter as it is written in a column's name."""
    return f"{parameter:.12g}"


def huber(delta: float) -> Metric:
    """Returns the Huber loss: half the squared error up to `delta`, and linear beyond."""
    delta = check_number("delta", delta, 0, strict=True)
    return Metric(
        f"huber_{label(delta)}",
        lambda y, p: mean(
            where(abs(p - y) <= delta, (p - y) ** 2 / 2, delta * (abs(p - y) - delta / 2))
        ),
        unit="squared",
        range=LOSS,
        definition="mean of (p - y)² / 2 within delta, else delta (abs(p - y) - delta / 2)",
        use="Squared error that a few outliers cannot dominate.",
        reference="yardstick huber_loss",
    )


def pinball_loss(y: Term, p: Term, q: float) -> Term:
    return where(p < y, q, 1 - q) * abs(p - y)


def pinball(q: float) -> Metric:
    """Returns the pinball loss of a forecast of the `q` quantile, with no factor 2."""
    q = check_number("q", q, 0, 1)
    return Metric(
        f"pinball_{label(q)}",
        lambda y, p: mean(pinball_loss(y, p, q)),
        range=LOSS,
        rewards=q,
        definition="mean of q (y - p) where p < y, else (1 - q) (p - y)",
        use="One quantile forecast, or costs that differ by side.",
        reference="scikit-learn mean_pinball_loss",
    )


def _deviance(y: Term, p: Term, power: float) -> Term:
    """Returns one row's Tweedie deviance, which is NaN outside the domain for this power."""
    if power == 0:
        return (p - y) ** 2
    if power == 1:
        half = where(y == 0, 0, y * log(y / p)) - y + p
    elif power == 2:
        half = y / p - 1 - log(y / p)
    else:
        a, b = 1 - power, 2 - power
        half = maximum(y, 0) ** b / (a * b) - y * p**a / a + p**b / b
    # The closed forms cancel to noise as p nears y; the Taylor series in (y - p) / p does not.
    gap = (y - p) / p
    series: Term | float = 1
    for order in range(7, 2, -1):
        series = 1 - (power + order - 3) / order * gap * series
    in_domain = (p > 0) & (TRUE if power < 0 else y >= 0 if power < 2 else y > 0)
    return where(
        in_domain, where(abs(gap) < 0.01, p ** (2 - power) * gap**2 * series, 2 * half), NAN
    )


def tweedie(power: float) -> Metric:
    """Returns the mean Tweedie deviance.

    A value outside the deviance's domain makes its group's score undefined.
    """
    power = check_number("power", power, -math.inf)
    if 0 < power < 1:
        raise ValueError(f"power must be at most 0 or at least 1, not {power!r}.")
    return Metric(
        f"tweedie_{label(power)}",
        lambda y, p: mean(_deviance(y, p, power)),
        unit="none",
        range=LOSS,
        rewards="mean",
        definition="mean unit deviance of the Tweedie distribution with this power",
        at_zero="Scored below power 2; from power 2 on, makes the score undefined.",
        use="Amounts with many zeros and a long tail (power between 1 and 2).",
        reference="scikit-learn mean_tweedie_deviance",
    )


def within(tolerance: float, relative: bool = False) -> Metric:
    """Returns the share of rows that miss by at most `tolerance`.

    With `relative`, the tolerance is a fraction of the actual.
    """
    tolerance = check_number("tolerance", tolerance, 0)
    check_flag("relative", relative)

    def formula(y: Term, p: Term) -> Term:
        limit = tolerance * abs(y) if relative else tolerance
        # 20.2 - 20.1 is within 0.1, though the nearest floats are a little further apart.
        rounding = minimum(RESOLUTION * (abs(y) + abs(p)), limit / 100)
        # As a difference, an infinite actual is a miss under a relative tolerance too.
        return mean(abs(p - y) - limit <= rounding)

    return Metric(
        f"within_{label(tolerance)}{'_relative' if relative else ''}",
        formula,
        direction="maximize",
        unit="ratio",
        range=(0.0, 1.0),
        definition="share of rows with abs(p - y) ≤ tolerance, times abs(y) if relative",
        at_zero="If relative, a zero actual is a hit only for a zero forecast.",
        use="A service level: how often is the forecast close enough?",
    )


def error_quantile(q: float) -> Metric:
    """Returns the `q` quantile of the absolute error."""
    q = check_number("q", q, 0, 1)
    return Metric(
        f"error_quantile_{label(q)}",
        lambda y, p: quantile(abs(p - y), q),
        range=LOSS,
        definition="the q quantile of abs(p - y)",
        use="The error that a share q of rows stays under.",
        reference="NumPy's averaged_inverted_cdf",
    )


FAMILIES = {family.__name__: family for family in (huber, pinball, tweedie, within, error_quantile)}
