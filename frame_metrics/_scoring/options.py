"""A call's options, checked on their own, before any frame is looked at."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias, get_args

from frame_metrics._checks import (
    check_choice,
    check_distinct,
    check_flag,
    check_installed,
    check_number,
    suggest,
)
from frame_metrics._formulas.binding import RowRules
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.families import FAMILIES
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.ops import history_mean
from frame_metrics._formulas.terms import Term
from frame_metrics._history.history import History
from frame_metrics._typing import KeySpec, Layout, Missing, Totals, ValueSpec, Zeros

Metrics: TypeAlias = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]

DEFAULT_METRICS = ("mae", "mse", "rmse", "mape")
_CHOICES = {"zeros": get_args(Zeros), "missing": get_args(Missing), "layout": get_args(Layout)}
# Names from elsewhere, where the nearest spelling here would be another metric.
_ADVICE = {
    "rmae": "For relative MAE, call compare(metric='mae', baseline=...): it is 1 - skill.",
    "rrmse": "For RMSE relative to a baseline, call compare(baseline=...): it is 1 - skill.",
    "nrmse": "For RMSE over the mean actual, divide 'rmse' by 'mean_actual'.",
    **dict.fromkeys(
        ("bias_pct", "pct_bias", "percent_bias"), "Bias as a share of the actuals is 'pbias'."
    ),
    **dict.fromkeys(("wmape", "nd"), "That is 'wape' here."),
    **dict.fromkeys(("rsq", "r_squared", "r2_score"), "That is 'r2' here."),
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
    if known is CATALOGUE:
        advice = _ADVICE.get(name) or next(
            (f"Pass fm.{family}(...)." for family in FAMILIES if name.startswith(family)),
            _if_misspelt(name),
        )
    raise ValueError(f"{argument}: there is no metric named {given!r}. {advice}")


def find_score(given: object) -> Metric:
    """A metric by which one model can be better than another."""
    metric = find_metric("metric", given)
    if metric.direction == "none":
        raise ValueError(f"metric: no value of {metric.name} is better than another. Pass a score.")
    return metric


def _if_misspelt(name: str) -> str:
    """One letter more or less makes another metric, so only a slip of the fingers is corrected."""
    for known in CATALOGUE:
        if sorted(known) == sorted(name):
            return f"Did you mean {known!r}?"
    return f"The metrics are {', '.join(CATALOGUE)}; fm.list_metrics() defines them."


def find_metrics(
    given: Metrics | None, known: Mapping[str, Metric] = CATALOGUE
) -> tuple[Metric, ...]:
    if given is None:
        given = DEFAULT_METRICS
    if isinstance(given, Mapping):
        metrics = [_renamed(find_metric("metrics", given[name], known), name) for name in given]
    elif isinstance(given, Iterable) and not isinstance(given, str):
        metrics = [find_metric("metrics", one, known) for one in given]
    else:
        metrics = [find_metric("metrics", given, known)]
    check_distinct("metrics", [metric.name for metric in metrics])
    return tuple(metrics)


@lru_cache(maxsize=256)
def _renamed(metric: Metric, name: str) -> Metric:
    return replace(metric, name=name)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the calls share. `regr_eval` documents each option."""

    actual: ValueSpec
    metrics: tuple[Metric, ...]
    by: KeySpec = None
    weights: ValueSpec = None
    price: ValueSpec = None
    zeros: Zeros = "omit"
    zero_tol: float = 0.0
    missing: Missing = "omit"
    percent: bool = False
    layout: Layout = "wide"
    totals: Totals = False
    sum_to: KeySpec = None
    average_over: KeySpec = None
    history: History | None = None
    ci: float | None = None
    cluster: KeySpec = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        check_number("zero_tol", self.zero_tol, 0)
        check_flag("percent", self.percent)
        if not isinstance(self.totals, bool | list):
            raise TypeError(
                f"totals must be True, False or a list of key lists, not {self.totals!r}."
            )
        if self.weights is not None and self.sum_to is not None and self.average_over is None:
            raise ValueError(
                "weights: under sum_to, a weight could scale its row inside the sum, or weigh the "
                "sum's error. To score in money, pass price= in place of weights. To weigh whole "
                "units, as M5 does, add average_over."
            )
        if self.history is not None and not isinstance(self.history, History):
            raise TypeError(
                "history takes fm.History(train, series=..., time=..., season=...), "
                f"not a {type(self.history).__name__}."
            )
        for metric in self.metrics:
            if metric.needs_history:
                self._check_history_serves(metric)
        if self.cluster is True:
            raise TypeError("cluster takes the keys whose rows move together, or False. Not True.")
        if self.ci is not None:
            check_number("ci", self.ci, 0, 1, strict=True)
            check_installed("stats")

    def _check_history_serves(self, metric: Metric) -> None:
        if self.history is None:
            raise ValueError(
                f"{metric.name} is scaled by the training data. Pass "
                "history=fm.History(train, series=..., time=..., season=...)."
            )
        needs_season = any(term is not history_mean for term in metric._history_terms)
        if needs_season and self.history._training.season is None:
            raise ValueError(
                f"{metric.name} is scaled by a naive forecast, so History needs time and season. "
                "season=1 compares each value with the one before."
            )

    @property
    def rules(self) -> RowRules:
        return RowRules(self.zeros, float(self.zero_tol), self.missing)

    @property
    def history_terms(self) -> tuple[Term, ...]:
        return tuple(dict.fromkeys(t for metric in self.metrics for t in metric._history_terms))
