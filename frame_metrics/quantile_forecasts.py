"""`quantile_eval`: metrics of several columns at once, on the same core."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

from frame_metrics import statistics as stat
from frame_metrics.catalogue import LOSS, label, pinball_loss
from frame_metrics.evaluation import tabulate
from frame_metrics.hosts import open_source
from frame_metrics.metric import Metric, prediction
from frame_metrics.ops import maximum, mean, total
from frame_metrics.problems import check_number
from frame_metrics.request import KeySpec, Layout, Missing, Options, Request, Totals, Zeros
from frame_metrics.source import Source
from frame_metrics.terms import ZERO, Term, any_of


def quantile_eval(
    frame: Any,
    actual: Hashable,
    quantiles: Mapping[float, Hashable],
    by: KeySpec = None,
    *,
    weights: Hashable | None = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    layout: Layout = "wide",
    totals: Totals = False,
    sum_to: KeySpec = None,
    average_over: KeySpec = None,
    ci: float | None = None,
    cluster: KeySpec = None,
) -> Any:
    """Score a quantile forecast in each group. A row that lacks any quantile is missing.

    The other options are those of `regr_eval`. `percent` applies to `wql`, no score divides by
    single actuals, and `sum_to` is refused because quantiles do not add.

    Args:
        frame: Any frame that `regr_eval` takes.
        actual: The column of actual values.
        quantiles: The column of each quantile, such as `{0.1: "q10", 0.9: "q90"}`.
        by: The keys to group by.

    Returns:
        The keys and counts; `n_crossed`, the scored rows whose quantiles are out of order;
        `pinball`, the mean pinball loss; `wql`, 2 * pinball / mean abs(y); for each quantile
        `calibration_<q>`, the share of actuals at or below it; and for each symmetric pair,
        named by its nominal percentage, `coverage_80`, `width_80` and `interval_score_80`.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"y": [4, 9], "lo": [3, 3], "hi": [7, 7]})
        >>> table = df.metrics.quantile_eval("y", {0.1: "lo", 0.9: "hi"})
        >>> table[["pinball", "coverage_80", "width_80", "interval_score_80"]]
           pinball  coverage_80  width_80  interval_score_80
        0      0.7          0.5       4.0               14.0
    """
    if not isinstance(quantiles, Mapping) or not quantiles:
        raise TypeError(
            "quantiles must map each quantile to its column, such as {0.1: 'q10', 0.9: 'q90'}."
        )
    if sum_to is not None:
        raise ValueError(
            "sum_to: a sum of quantiles is not a quantile of the sum. Forecast at that grain."
        )
    columns = {check_number("A quantile", q, 0, 1, strict=True): c for q, c in quantiles.items()}
    levels = tuple(sorted(columns))
    options = Options(
        actual=actual, metrics=_metrics(levels), by=by, weights=weights, zeros=zeros,
        zero_tol=zero_tol, missing=missing, percent=percent, layout=layout, totals=totals,
        average_over=average_over, ci=ci, cluster=cluster,
    )  # fmt: skip

    def build(source: Source) -> Any:
        request = Request(source, options, [[columns[q] for q in levels]], "quantiles")
        [model] = request.models
        crossed = any_of(upper < lower for lower, upper in pairwise(model.predicted))
        counts = model.counts | {"n_crossed": stat.count(crossed, model.scored)}
        request.models = [replace(model, counts=counts)]
        return tabulate(request, None, "n_crossed")

    return open_source(frame).run(build)


@lru_cache(maxsize=32)
def _metrics(levels: tuple[float, ...]) -> tuple[Metric, ...]:
    forecasts = {q: prediction(i) for i, q in enumerate(levels)}

    def loss(y: Term) -> Term:
        return sum((pinball_loss(y, p, q) for q, p in forecasts.items()), ZERO) / len(levels)

    def calibration(q: float) -> Metric:
        return _share(f"calibration_{label(q)}", lambda y, _: mean(y <= forecasts[q]))

    metrics = [
        Metric("pinball", lambda y, _: mean(loss(y)), range=LOSS),
        Metric("wql", lambda y, _: 2 * total(loss(y)) / total(abs(y)), unit="ratio", range=LOSS),
        *map(calibration, levels),
    ]
    by_label = {label(q): forecast for q, forecast in forecasts.items()}
    for q in reversed(levels):
        if q < 0.5 and label(1 - q) in by_label:
            metrics += _interval_metrics(forecasts[q], by_label[label(1 - q)], 2 * q)
    return tuple(metrics)


def _share(name: str, formula: Any) -> Metric:
    return Metric(name, formula, direction="maximize", unit="none", range=(0.0, 1.0))


def _interval_metrics(low: Term, high: Term, alpha: float) -> list[Metric]:
    def winkler(y: Term, _: Term) -> Term:
        return mean(high - low + 2 / alpha * (maximum(low - y, 0) + maximum(y - high, 0)))

    nominal = label(100 * (1 - alpha))
    return [
        _share(f"coverage_{nominal}", lambda y, _: mean((low <= y) & (y <= high))),
        Metric(f"width_{nominal}", lambda y, _: mean(high - low)),
        Metric(f"interval_score_{nominal}", winkler, range=LOSS),
    ]
