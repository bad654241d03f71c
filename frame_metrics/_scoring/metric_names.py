"""This module finds the metrics that a call names, or says what to name instead."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from frame_metrics._checks import (
    check_distinct,
    suggest,
)
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.families import FAMILIES
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.quantile_metrics import WIS_PARTS

type Metrics = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]

DEFAULT_METRICS = ("mae", "mse", "rmse", "mape")
# Names from elsewhere, where the nearest spelling here would be another metric.
_ADVICE = {
    "rmae": "For relative MAE, call compare(metric='mae', baseline=...): it is 1 - skill.",
    "rrmse": "For RMSE relative to a baseline, call compare(baseline=...): it is 1 - skill.",
    **dict.fromkeys(("rse", "relative_squared_error"), "That is 1 - 'r2' here."),
    **dict.fromkeys(
        ("bias_pct", "pct_bias", "percent_bias"), "Bias as a share of the actuals is 'pbias'."
    ),
    **dict.fromkeys(("wmape", "nd"), "That is 'wape' here."),
    **dict.fromkeys(("rsq", "r_squared", "r2_score"), "That is 'r2' here."),
    **dict.fromkeys(WIS_PARTS, "That is a part of wis, which quantile_eval gives."),
    "cfe": "That is 'sum_error' here.",
    "accuracy": "1 - WAPE is 'forecast_accuracy'.",
}


def find_metric(argument: str, given: object, known: Mapping[str, Metric] = CATALOGUE) -> Metric:
    if isinstance(given, Metric):
        if known is not CATALOGUE:
            raise TypeError(
                f"{argument}: a Metric scores one column, so quantiles take only names."
            )
        return given
    if not isinstance(given, str):
        raise TypeError(
            f"{argument} takes names or Metric objects, not {given!r}. Call a metric that has a "
            "parameter, as in fm.huber(1.0), and define your own with fm.Metric."
        )
    name = given.lower()
    if name in known:
        return known[name]
    advice = suggest(given, known, "metrics")
    if name in WIS_PARTS:
        advice = "The parts of wis need each quantile's mirror image, such as 0.9 for 0.1."
    if known is CATALOGUE:
        advice = _ADVICE.get(name) or next(
            (f"Pass fm.{family}(...)." for family in (*FAMILIES, "d2") if name.startswith(family)),
            _if_misspelt(name),
        )
    raise ValueError(f"{argument}: there is no metric named {given!r}. {advice}")


def find_score(given: object) -> Metric:
    """Finds a metric by which one model can be better than another."""
    metric = find_metric("metric", given)
    if metric.direction == "none":
        raise ValueError(f"metric: no value of {metric.name} is better than another. Pass a score.")
    return metric


def _if_misspelt(name: str) -> str:
    """Returns advice on a name. One letter can make another metric, so only swaps are mended."""
    for known in CATALOGUE:
        if sorted(known) == sorted(name):
            return f"Did you mean {known!r}?"
    return f"The metrics are {', '.join(CATALOGUE)}; fm.list_metrics() defines them."


def find_metrics(
    given: Metrics | None, known: Mapping[str, Metric] = CATALOGUE, argument: str = "metrics"
) -> tuple[Metric, ...]:
    if given is None:
        given = DEFAULT_METRICS
    if isinstance(given, Mapping):
        metrics = [_renamed(find_metric(argument, given[name], known), name) for name in given]
    elif isinstance(given, Iterable) and not isinstance(given, str):
        metrics = [find_metric(argument, one, known) for one in given]
    else:
        metrics = [find_metric(argument, given, known)]
    check_distinct(argument, [metric.name for metric in metrics])
    return tuple(metrics)


@lru_cache(maxsize=256)
def _renamed(metric: Metric, name: str) -> Metric:
    return replace(metric, name=name)
