"""This module defines the metrics that `metrics=` takes by name.

In each formula, `y` is the actual and `p` the prediction.
"""

import math
from dataclasses import replace
from typing import Any

from frame_metrics._formulas.families import LOSS, tweedie
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.ops import (
    arctan,
    covariance,
    history_mean,
    largest,
    log1p,
    maximum,
    mean,
    minimum,
    naive_mae,
    naive_mse,
    quantile,
    rank,
    sqrt,
    total,
    variance,
)
from frame_metrics._formulas.terms import NAN, Term, node, where

_UNDEFINED_IF_ALL_ZERO = "Uses every row; undefined if all actuals are zero."


def _squared_log_error(y: Term, p: Term) -> Term:
    # One logarithm of a ratio keeps the digits that a difference of two would lose.
    smaller = minimum(y, p)
    return where(smaller > -1, log1p(abs(p - y) / (1 + smaller)) ** 2, NAN)


def _within_one(term: Term) -> Term:
    """Keeps rounding from taking a correlation past its bounds."""
    return maximum(minimum(term, 1), -1)


def _correlation(a: Term, b: Term) -> Term:
    return _within_one(covariance(a, b) / (sqrt(variance(a)) * sqrt(variance(b))))


def _gini(y: Term, p: Term) -> Term:
    ratio = _within_one(covariance(y, rank(p)) / covariance(y, rank(y)))
    # Only a variance is exactly 0 for a constant.
    return where(variance(y) > 0, where(variance(rank(p)) > 0, ratio, 0), NAN)


def _rows(count: str) -> Term:
    """Returns the symbol for one of a model's counts, which sees unscored rows too."""
    return node(Op.ROW_COUNT, value=count)


def _loss(name: str, formula: Any, **fields: Any) -> Metric:
    """Returns a metric whose scores cannot be negative."""
    return Metric(name, formula, **{"range": LOSS, **fields})


_METRICS = (
    _loss(
        "mae",
        lambda y, p: mean(abs(p - y)),
        rewards=0.5,
        definition="mean abs(p - y)",
        use="The typical miss. It rewards the median, which is 0 for mostly-zero data.",
        reference="scikit-learn mean_absolute_error",
    ),
    _loss(
        "mse",
        lambda y, p: mean((p - y) ** 2),
        unit="squared",
        rewards="mean",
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
    Metric(
        "forecast_accuracy",
        lambda y, p: 1 - total(abs(p - y)) / total(abs(y)),
        direction="maximize",
        unit="ratio",
        range=(-math.inf, 1.0),
        definition="1 - wape",
        at_zero=_UNDEFINED_IF_ALL_ZERO,
        use="WAPE as planners quote it. It is negative where errors exceed the actuals.",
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
        "ae_ratio",
        lambda y, p: total(y) / total(p),
        direction="one",
        unit="ratio",
        definition="Σ y / Σ p",
        use="Actual over expected, for calibration and pricing.",
    ),
    Metric(
        "tracking_signal",
        lambda y, p: total(p - y) / mean(abs(p - y)),
        direction="zero",
        unit="none",
        definition="Σ (p - y) / mae",
        use="An alarm for a forecast that stays on one side.",
    ),
    Metric(
        "sum_error",
        lambda y, p: total(p - y),
        direction="zero",
        definition="Σ (p - y)",
        use="The cumulative forecast error.",
        reference="utilsforecast cfe",
    ),
    _loss(
        "sum_abs_error",
        lambda y, p: total(abs(p - y)),
        definition="Σ abs(p - y)",
        use="How much error the segment holds.",
    ),
    Metric(
        "error_share",
        lambda y, p: total(abs(p - y)) / node(Op.ACROSS_GROUPS, total(abs(p - y))),
        direction="none",
        unit="ratio",
        range=(0.0, 1.0),
        definition="Σ abs(p - y), over the same sum in all groups of the level",
        use="Where the error is. A model's shares add to 1.",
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
        "mean_actual",
        lambda y, p: mean(y),
        direction="none",
        definition="mean y",
        use="One side of a calibration table.",
    ),
    Metric(
        "mean_predicted",
        lambda y, p: mean(p),
        direction="none",
        definition="mean p",
        use="The other side.",
    ),
    Metric(
        "sum_weight",
        lambda y, p: total(1),
        direction="none",
        unit="none",
        definition="Σ weights",
        use="The exposure behind a score.",
    ),
    Metric(
        "share_known",
        lambda y, p: _rows("n_known") / _rows("n_all"),
        direction="none",
        unit="ratio",
        range=(0.0, 1.0),
        definition="share of the rows that have an actual, unweighted",
        use="Are the actuals in yet?",
    ),
    Metric(
        "share_predicted",
        lambda y, p: _rows("n_predicted") / _rows("n_known"),
        direction="none",
        unit="ratio",
        range=(0.0, 1.0),
        definition="share of the rows with an actual that the model predicted, unweighted",
        use="Did the model have an outage?",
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
        _correlation,
        direction="maximize",
        unit="none",
        range=(-1.0, 1.0),
        definition="cov(y, p) / (sd(y) sd(p))",
        use="Pearson's r: linear agreement, whatever the bias and scale.",
    ),
    Metric(
        "spearman",
        lambda y, p: _correlation(rank(y), rank(p)),
        direction="maximize",
        unit="none",
        range=(-1.0, 1.0),
        definition="corr(rank y, rank p)",
        use="Is the order right? Undefined if either column is constant.",
        reference="SciPy spearmanr",
    ),
    Metric(
        "gini",
        _gini,
        direction="maximize",
        unit="none",
        range=(-1.0, 1.0),
        definition="cov(y, rank p) / cov(y, rank y)",
        use="Sorting risks, with exposure as weights. A constant prediction scores 0.",
    ),
    _loss(
        "rae",
        lambda y, p: where(variance(y) > 0, total(abs(p - y)) / total(abs(y - mean(y))), NAN),
        unit="none",
        definition="Σ abs(p - y) / Σ abs(y - mean y)",
        use="Absolute error against the group's mean. Undefined for constant actuals.",
    ),
    _loss(
        "nrmse",
        lambda y, p: sqrt(mean((p - y) ** 2)) / mean(abs(y)),
        unit="ratio",
        definition="rmse / mean abs(y)",
        at_zero=_UNDEFINED_IF_ALL_ZERO,
        use="RMSE across segments of different size.",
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
