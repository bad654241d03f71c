"""Checks a call's options, on their own and then against the frame's schema."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from frame_metrics.binding import Model, read_models
from frame_metrics.catalogue import CATALOGUE, FAMILIES
from frame_metrics.history import History
from frame_metrics.metric import Metric
from frame_metrics.problems import (
    check_choice,
    check_flag,
    check_installed,
    check_label,
    check_number,
    suggest,
)
from frame_metrics.source import Keys, Source, as_list, union
from frame_metrics.terms import ONE

Zeros: TypeAlias = Literal["omit", "propagate", "epsilon", "raise"]
Missing: TypeAlias = Literal["omit", "common", "propagate", "raise"]
Layout: TypeAlias = Literal["wide", "long"]
Metrics: TypeAlias = str | Metric | Sequence[str | Metric]
# One key or a list of them: a column's name, or what the frame's own library groups by.
KeySpec: TypeAlias = Any
Totals: TypeAlias = bool | list[KeySpec]

DEFAULT_METRICS = ("mae", "mse", "rmse", "mape")
_CHOICES = {"zeros": get_args(Zeros), "missing": get_args(Missing), "layout": get_args(Layout)}


def find_metric(argument: str, given: object) -> Metric:
    if isinstance(given, Metric):
        return given
    if not isinstance(given, str):
        raise TypeError(
            f"{argument} takes names or Metric objects, not {given!r}. Call a metric that has a "
            "parameter, as in fm.huber(1.0), and define your own with fm.Metric."
        )
    name = given.lower()
    if name in CATALOGUE:
        return CATALOGUE[name]
    family = next((family for family in FAMILIES if name.startswith(family)), None)
    advice = f"Pass fm.{family}(...)." if family else suggest(given, CATALOGUE, "metrics")
    raise ValueError(f"{argument}: there is no metric named {given!r}. {advice}")


def find_metrics(given: Metrics | None) -> tuple[Metric, ...]:
    if given is None:
        given = DEFAULT_METRICS
    several = isinstance(given, Iterable) and not isinstance(given, str)
    metrics = tuple(find_metric("metrics", one) for one in (given if several else [given]))  # type: ignore[union-attr]
    _check_distinct("metrics", [metric.name for metric in metrics])
    return metrics


def model_labels(predicted: Hashable | list[Any]) -> list[Hashable]:
    labels = predicted if isinstance(predicted, list) else [predicted]
    _check_distinct("predicted", [check_label("predicted", label) for label in labels])
    return labels


def _check_distinct(argument: str, names: Sequence[Hashable]) -> None:
    if not names:
        raise ValueError(f"{argument} is empty. Name at least one.")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{argument} has {twice!r} twice. List it once.")


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the calls share. `regr_eval` documents each option."""

    actual: Hashable
    metrics: tuple[Metric, ...]
    by: KeySpec = None
    weights: Hashable | None = None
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
        if self.history is not None and not isinstance(self.history, History):
            raise TypeError(
                "history takes fm.History(train, series=..., time=..., season=...), "
                f"not a {type(self.history).__name__}."
            )
        for metric in self.metrics:
            if metric.needs_history:
                if self.history is None:
                    raise ValueError(
                        f"{metric.name} is scaled by the training data. Pass "
                        "history=fm.History(train, series=..., time=..., season=...)."
                    )
                self.history.check_serves(metric)
        if self.ci is not None:
            check_number("ci", self.ci, 0, 1, strict=True)
            check_installed("stats", "scipy")
            if self.history is not None and self.cluster is None:
                raise ValueError(
                    "With history, intervals and tests need cluster, as rows of one series move "
                    "together. Pass the series' keys, or cluster=False for independent rows."
                )

    @property
    def is_scaled(self) -> bool:
        return any(metric.needs_history for metric in self.metrics)


class Request:
    """Options resolved against a frame. `predicted` has each model's columns."""

    def __init__(
        self,
        source: Source,
        options: Options,
        predicted: Sequence[Sequence[Hashable]],
        argument: str = "predicted",
    ) -> None:
        self.source, self.options, self.predicted = source, options, predicted
        self.models: Sequence[Model] = read_models(
            source.number("actual", options.actual),
            tuple(tuple(source.number(argument, label) for label in one) for one in predicted),
            ONE if options.weights is None else source.number("weights", options.weights),
            options.missing == "common",
        )
        self.by = source.keys("by", options.by)
        self.levels = self._levels()
        self.keys = union(self.by, *self.levels)
        self.sum_to = source.keys("sum_to", options.sum_to)
        self.units = source.keys("average_over", options.average_over)
        cluster = source.keys("cluster", None if options.cluster is False else options.cluster)
        self.cluster = cluster if options.ci is not None else ()
        # An empty list is a grain too: one sum, or one unit, for each group.
        self.is_summed = options.sum_to is not None
        self.is_averaged = options.average_over is not None
        if self.is_summed:
            self.check_in_sums("average_over", self.units)
            self.check_in_sums("cluster", self.cluster)

    def _levels(self) -> list[Keys]:
        totals = self.options.totals
        if isinstance(totals, bool):
            return [self.by[:n] for n in range(len(self.by), -1, -1)] if totals else [self.by]
        named = {key.name: key for key in self.by}
        levels = {frozenset(self.by): self.by}
        for level in totals:
            keys = union(
                *(
                    (named[spec],)
                    if isinstance(spec, str) and spec in named
                    else self.source.keys("totals", spec)
                    for spec in as_list(level)
                )
            )
            levels.setdefault(frozenset(keys), keys)
        return sorted(levels.values(), key=len, reverse=True)

    def check_in_sums(self, argument: str, keys: Keys) -> None:
        for key in keys:
            if key not in self.sum_to and not all(key in level for level in self.levels):
                raise ValueError(
                    f"{argument}: the sums that sum_to makes span several values of {key.name!r}. "
                    "Add it to sum_to, or choose a key that is there."
                )
