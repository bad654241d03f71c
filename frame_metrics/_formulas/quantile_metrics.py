"""This module defines the metrics of a quantile forecast, which has a column for each quantile."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from frame_metrics._formulas.families import LOSS, label, pinball_loss
from frame_metrics._formulas.metric import Metric, prediction
from frame_metrics._formulas.ops import maximum, mean, naive_mae, total
from frame_metrics._formulas.terms import Term, add_up, where

WIS_PARTS = ("dispersion", "overprediction", "underprediction")


@lru_cache(maxsize=32)
def quantile_metrics(quantiles: tuple[float, ...]) -> dict[str, Metric]:
    """Returns every metric that these quantiles give, in the order of the result's columns.

    The forecast's columns must be in the order of `quantiles`.
    """
    forecasts = {q: prediction(i) for i, q in enumerate(quantiles)}

    def loss(y: Term) -> Term:
        return add_up(pinball_loss(y, p, q) for q, p in forecasts.items()) / len(quantiles)

    def calibration(q: float) -> Metric:
        return _share(f"calibration_{label(q)}", lambda y, _: mean(y <= forecasts[q]))

    metrics = [
        Metric("pinball", lambda y, _: mean(loss(y)), range=LOSS),
        Metric("wis", lambda y, _: 2 * mean(loss(y)), range=LOSS),
        Metric("wql", lambda y, _: 2 * total(loss(y)) / total(abs(y)), unit="ratio", range=LOSS),
        Metric("scaled_pinball", lambda y, _: mean(loss(y) / naive_mae), unit="none", range=LOSS),
        *map(calibration, quantiles),
    ]
    by_label = {label(q): forecast for q, forecast in forecasts.items()}
    for q in reversed(quantiles):
        if q < 0.5 and label(1 - q) in by_label:
            metrics += _band_metrics(forecasts[q], by_label[label(1 - q)], 2 * q)
    if all(label(1 - q) in by_label for q in quantiles):
        bands = {q: (forecasts[q], by_label[label(1 - q)]) for q in quantiles if q <= 0.5}
        metrics += _parts_of_wis(bands, len(quantiles))
    return {metric.name: metric for metric in metrics}


def _parts_of_wis(bands: dict[float, tuple[Term, Term]], quantiles: int) -> list[Metric]:
    """Returns the three metrics that add up to `wis`. Bands are given by their lower quantile."""

    def part(
        name: str, of_band: Callable[[Term, float, Term, Term], Term], **fields: Any
    ) -> Metric:
        def formula(y: Term, _: Term) -> Term:
            # The median is a band of one quantile, where the others have two.
            losses = (of_band(y, q, *band) * (1 if q == 0.5 else 2) for q, band in bands.items())
            return mean(add_up(losses) / quantiles)

        return Metric(name, formula, **fields)

    return [
        # The bands' width describes the forecast, and is negative where quantiles cross.
        part("dispersion", lambda y, q, low, high: q * (high - low), direction="none"),
        part("overprediction", lambda y, q, low, high: maximum(low - y, 0), range=LOSS),
        part("underprediction", lambda y, q, low, high: maximum(y - high, 0), range=LOSS),
    ]


def _share(name: str, formula: Callable[[Term, Term], Term]) -> Metric:
    """Returns a metric that is a share of the rows."""
    return Metric(name, formula, direction="maximize", unit="ratio", range=(0.0, 1.0))


def is_judged_by_nominal(metric: Metric) -> bool:
    """Tells whether a model could win in this metric just by making bands too wide or narrow."""
    return metric.name.startswith(("calibration_", "coverage_", "width_", *WIS_PARTS))


def _band_metrics(low: Term, high: Term, alpha: float) -> list[Metric]:
    """Returns the metrics of a band whose nominal coverage is 1 - `alpha`."""

    def winkler(y: Term) -> Term:
        outside = maximum(low - y, 0) + maximum(y - high, 0)
        if alpha == 0:  # The quantiles 0 and 1 promise that no actual is outside.
            return high - low + where(outside > 0, math.inf, outside)
        return high - low + 2 / alpha * outside

    nominal = label(100 * (1 - alpha))
    return [
        _share(f"coverage_{nominal}", lambda y, _: mean((low <= y) & (y <= high))),
        Metric(f"width_{nominal}", lambda y, _: mean(high - low)),
        Metric(f"interval_score_{nominal}", lambda y, _: mean(winkler(y)), range=LOSS),
        Metric(
            f"msis_{nominal}", lambda y, _: mean(winkler(y) / naive_mae), unit="none", range=LOSS
        ),
    ]
