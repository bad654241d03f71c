"""The built-in metrics. `y` is the actual and `p` the prediction."""

import math
from dataclasses import replace
from typing import Any

from frame_metrics.metric import Metric
from frame_metrics.ops import (
    arctan,
    covariance,
    history_mean,
    largest,
    log,
    log1p,
    maximum,
    mean,
    minimum,
    naive_mae,
    naive_mse,
    quantile,
    sqrt,
    total,
    variance,
    where,
)
from frame_metrics.problems import check_flag, check_number
from frame_metrics.terms import NAN, TRUE, Term

LOSS = (0.0, math.inf)
_UNDEFINED_IF_ALL_ZERO = "Uses every row; undefined if all actuals are zero."


def label(parameter: float) -> str:
    """A parameter as it stands in a column's name."""
    return f"{parameter:.12g}"


def huber(delta: float) -> Metric:
    """The Huber loss: half the squared error up to `delta`, and linear beyond."""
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
    """The pinball loss of a forecast of the `q` quantile, with no factor 2."""
    q = check_number("q", q, 0, 1)
    return Metric(
        f"pinball_{label(q)}",
        lambda y, p: mean(pinball_loss(y, p, q)),
        range=LOSS,
        definition="mean of q (y - p) where p < y, else (1 - q) (p - y)",
        use="One quantile forecast, or costs that differ by side.",
        reference="scikit-learn mean_pinball_loss",
    )


def _deviance(y: Term, p: Term, power: float) -> Term:
    if power == 0:
        return (p - y) ** 2
    if power == 1:
        half = where(y == 0, 0, y * log(y / p)) - y + p
    elif power == 2:
        half = y / p - 1 - log(y / p)
    else:
        a, b = 1 - power, 2 - power
        half = maximum(y, 0) ** b / (a * b) - y * p**a / a + p**b / b
    # Those forms cancel to noise as p nears y; the Taylor series in (y - p) / p does not.
    gap = (y - p) / p
    series: Term | float = 1
    for order in range(7, 2, -1):
        series = 1 - (power + order - 3) / order * gap * series
    in_domain = (p > 0) & (TRUE if power < 0 else y >= 0 if power < 2 else y > 0)
    return where(
        in_domain, where(abs(gap) < 0.01, p ** (2 - power) * gap**2 * series, 2 * half), NAN
    )


def tweedie(power: float) -> Metric:
    """The mean Tweedie deviance. A value outside its domain makes the group's score undefined."""
    power = check_number("power", power, -math.inf)
    if 0 < power < 1:
        raise ValueError(f"power must be at most 0 or at least 1, not {power!r}.")
    return Metric(
        f"tweedie_{label(power)}",
        lambda y, p: mean(_deviance(y, p, power)),
        unit="none",
        range=LOSS,
        definition="mean unit deviance of the Tweedie distribution with this power",
        at_zero="Scored below power 2; from power 2 on, makes the score undefined.",
        use="Amounts with many zeros and a long tail (power between 1 and 2).",
        reference="scikit-learn mean_tweedie_deviance",
    )


def within(tolerance: float, relative: bool = False) -> Metric:
    """The share of rows that miss by at most `tolerance`, or that fraction of the actual."""
    tolerance = check_number("tolerance", tolerance, 0)
    check_flag("relative", relative)
    return Metric(
        f"within_{label(tolerance)}{'_relative' if relative else ''}",
        # As a difference, an infinite actual is a miss under a relative tolerance too.
        lambda y, p: mean(abs(p - y) - tolerance * (abs(y) if relative else 1) <= 0),
        direction="maximize",
        unit="none",
        range=(0.0, 1.0),
        definition="share of rows with abs(p - y) ≤ tolerance, times abs(y) if relative",
        at_zero="If relative, a zero actual is a hit only for a zero forecast.",
        use="A service level: how often is the forecast close enough?",
    )


def error_quantile(q: float) -> Metric:
    """The `q` quantile of the absolute error."""
    q = check_number("q", q, 0, 1)
    return Metric(
        f"error_quantile_{label(q)}",
        lambda y, p: quantile(abs(p - y), q),
        range=LOSS,
        definition="the q quantile of abs(p - y)",
        use="The error that a share q of rows stays under.",
        reference="NumPy's averaged_inverted_cdf",
    )


def _squared_log_error(y: Term, p: Term) -> Term:
    # One logarithm of a ratio keeps the digits that a difference of two would lose.
    smaller = minimum(y, p)
    return where(smaller > -1, log1p(abs(p - y) / (1 + smaller)) ** 2, NAN)


def _loss(name: str, formula: Any, **fields: Any) -> Metric:
    return Metric(name, formula, **{"range": LOSS, **fields})


_METRICS = (
    _loss(
        "mae",
        lambda y, p: mean(abs(p - y)),
        definition="mean abs(p - y)",
        use="The typical miss. It rewards the median, which is 0 for mostly-zero data.",
        reference="scikit-learn mean_absolute_error",
    ),
    _loss(
        "mse",
        lambda y, p: mean((p - y) ** 2),
        unit="squared",
        definition="mean (p - y)²",
        use="When large misses cost most. It rewards the mean.",
        reference="scikit-learn mean_squared_error",
    ),
    _loss(
        "rmse",
        lambda y, p: sqrt(mean((p - y) ** 2)),
        definition="√mean (p - y)²",
        use="MSE in the actuals' unit.",
        reference="scikit-learn root_mean_squared_error",
    ),
    _loss(
        "max_error",
        lambda y, p: largest(abs(p - y)),
        definition="max abs(p - y)",
        use="The worst case.",
        reference="scikit-learn max_error",
    ),
    _loss(
        "medae",
        lambda y, p: quantile(abs(p - y), 0.5),
        definition="median abs(p - y)",
        use="The typical miss, whatever the outliers.",
        reference="scikit-learn median_absolute_error",
    ),
    _loss(
        "mape",
        lambda y, p: mean(abs((p - y) / y)),
        unit="ratio",
        definition="mean of abs(p - y) / abs(y)",
        use="Actuals that stay well away from zero.",
        reference="scikit-learn mean_absolute_percentage_error",
    ),
    _loss(
        "mdape",
        lambda y, p: quantile(abs((p - y) / y), 0.5),
        unit="ratio",
        definition="median of abs(p - y) / abs(y)",
        use="A percentage error that a few small actuals cannot inflate.",
        reference="sktime median_absolute_percentage_error",
    ),
    _loss(
        "rmspe",
        lambda y, p: sqrt(mean(((p - y) / y) ** 2)),
        unit="ratio",
        definition="√mean ((p - y) / y)²",
        use="When large relative misses cost most.",
        reference="sktime mean_squared_percentage_error, as a root",
    ),
    _loss(
        "wape",
        lambda y, p: total(abs(p - y)) / total(abs(y)),
        unit="ratio",
        definition="Σ abs(p - y) / Σ abs(y)",
        at_zero=_UNDEFINED_IF_ALL_ZERO,
        use="The percentage error for data with zeros.",
        reference="utilsforecast wape",
    ),
    _loss(
        "smape",
        lambda y, p: 2 * mean(abs(p - y) / where(p - y == 0, 1, abs(y) + abs(p))),
        unit="ratio",
        range=(0.0, 2.0),
        definition="mean of 2 abs(p - y) / (abs(y) + abs(p))",
        at_zero="The row scores 2, or 0 if the forecast is zero too.",
        use="Comparing with the M3 and M4 competitions.",
        reference="yardstick smape",
    ),
    _loss(
        "maape",
        lambda y, p: mean(arctan(abs(p - y) / where(p - y == 0, 1, abs(y)))),
        unit="none",
        range=(0.0, math.pi / 2),
        definition="mean arctan(abs(p - y) / abs(y))",
        at_zero="The row scores π / 2, or 0 if the forecast is zero too.",
        use="A bounded MAPE for intermittent demand.",
        reference="fabletools MAAPE",
    ),
    Metric(
        "bias",
        lambda y, p: mean(p - y),
        direction="zero",
        definition="mean (p - y)",
        use="Does the model run high (positive) or low?",
        reference="utilsforecast bias",
    ),
    Metric(
        "pbias",
        lambda y, p: total(p - y) / total(abs(y)),
        direction="zero",
        unit="ratio",
        definition="Σ (p - y) / Σ abs(y)",
        at_zero=_UNDEFINED_IF_ALL_ZERO,
        use="Bias across segments of different size; goes with WAPE.",
    ),
    Metric(
        "me",
        lambda y, p: mean(y - p),
        direction="zero",
        definition="mean (y - p)",
        use="Bias with R's sign: positive is under-forecast.",
        reference="yardstick msd",
    ),
    Metric(
        "mpe",
        lambda y, p: mean((y - p) / y),
        direction="zero",
        unit="ratio",
        definition="mean of (y - p) / y",
        use="Relative bias with R's sign.",
        reference="yardstick mpe",
    ),
    Metric(
        "sum_actual",
        lambda y, p: total(y),
        direction="none",
        definition="Σ y",
        use="How big the segment is, over the scored rows.",
    ),
    Metric(
        "sum_predicted",
        lambda y, p: total(p),
        direction="none",
        definition="Σ p",
        use="How big the model took it to be.",
    ),
    Metric(
        "r2",
        lambda y, p: 1 - mean((p - y) ** 2) / variance(y),
        direction="maximize",
        unit="none",
        range=(-math.inf, 1.0),
        definition="1 - mse / var(y)",
        use="Gain over predicting the group's mean. Undefined for constant actuals.",
        reference="scikit-learn r2_score",
    ),
    Metric(
        "explained_variance",
        # Expanded, as p - y would round away the variance under a large bias.
        lambda y, p: minimum((2 * covariance(y, p) - variance(p)) / variance(y), 1),
        direction="maximize",
        unit="none",
        range=(-math.inf, 1.0),
        definition="1 - var(p - y) / var(y)",
        use="R² that forgives a constant bias.",
        reference="scikit-learn explained_variance_score",
    ),
    Metric(
        "corr",
        lambda y, p: maximum(
            minimum(covariance(y, p) / (sqrt(variance(y)) * sqrt(variance(p))), 1), -1
        ),
        direction="maximize",
        unit="none",
        range=(-1.0, 1.0),
        definition="cov(y, p) / (sd(y) sd(p))",
        use="Pearson's r: linear agreement, whatever the bias and scale.",
    ),
    _loss(
        "msle",
        lambda y, p: mean(_squared_log_error(y, p)),
        unit="none",
        definition="mean (log(1 + p) - log(1 + y))²",
        use="Values across orders of magnitude. Undefined at or below -1.",
        reference="scikit-learn mean_squared_log_error",
    ),
    _loss(
        "rmsle",
        lambda y, p: sqrt(mean(_squared_log_error(y, p))),
        unit="none",
        definition="√msle",
        use="MSLE, read as a rough relative error.",
        reference="scikit-learn root_mean_squared_log_error",
    ),
    replace(
        tweedie(1),
        name="poisson_deviance",
        definition="mean 2 (y log(y / p) - y + p)",
        at_zero="",
        use="Counts. Undefined unless y ≥ 0 and p > 0.",
        reference="scikit-learn mean_poisson_deviance",
    ),
    replace(
        tweedie(2),
        name="gamma_deviance",
        definition="mean 2 (log(p / y) + y / p - 1)",
        at_zero="Makes the score undefined.",
        use="Positive amounts. Undefined unless y > 0 and p > 0.",
        reference="scikit-learn mean_gamma_deviance",
    ),
    _loss(
        "mase",
        lambda y, p: mean(abs(p - y) / naive_mae),
        unit="none",
        definition="mean of abs(p - y) / s, s the series' in-sample seasonal naive MAE",
        use="Series of different scale. Needs history.",
        reference="utilsforecast mase",
    ),
    _loss(
        "rmsse",
        lambda y, p: sqrt(mean((p - y) ** 2 / naive_mse)),
        unit="none",
        definition="√(mean of (p - y)² / s), s the series' in-sample seasonal naive MSE",
        use="Intermittent series of different scale, as in M5. Needs history.",
        reference="utilsforecast rmsse",
    ),
    _loss(
        "nmse",
        lambda y, p: total((p - y) ** 2) / total((y - history_mean) ** 2),
        unit="none",
        definition="Σ (p - y)² / Σ (y - m)², m the mean of the series' history",
        use="Squared error against forecasting the training mean. Needs history.",
        reference="DMwR regr.eval",
    ),
    _loss(
        "nmae",
        lambda y, p: total(abs(p - y)) / total(abs(y - history_mean)),
        unit="none",
        definition="Σ abs(p - y) / Σ abs(y - m), m the mean of the series' history",
        use="Absolute error against forecasting the training mean. Needs history.",
        reference="DMwR regr.eval",
    ),
)

CATALOGUE = {metric.name: metric for metric in _METRICS}
FAMILIES = {family.__name__: family for family in (huber, pinball, tweedie, within, error_quantile)}
