"""This module checks a call's options on their own, before any frame is looked at."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from frame_metrics._checks import (
    check_flag,
    check_installed,
    check_number,
)
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import RowRules
from frame_metrics._formulas.ops import history_mean
from frame_metrics._history.history import History
from frame_metrics._typing import KeySpec, Totals, ValueSpec


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options are the arguments that the calls share. `regr_eval` documents each."""

    actual: ValueSpec
    rules: RowRules
    by: KeySpec = None
    weights: ValueSpec = None
    price: ValueSpec = None
    percent: bool = False
    totals: Totals = False
    sum_to: KeySpec = None
    average_over: KeySpec = None
    history: History | None = None
    ci: float | None = None
    cluster: KeySpec = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Picks the options out of a public call's `locals()`, so that each is listed only once."""
        given = {own.name: arguments[own.name] for own in fields(cls) if own.name in arguments}
        return cls(rules=RowRules.of(arguments), **given)

    def __post_init__(self) -> None:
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
        if self.cluster is True:
            raise TypeError("cluster takes the keys whose rows move together, or False. Not True.")
        if self.ci is not None:
            check_number("ci", self.ci, 0, 1, strict=True)
            check_installed("stats")

    def check_history_serves(self, metric: Metric) -> None:
        if self.history is None:
            raise ValueError(
                f"{metric.name} is scaled by the training data. Pass "
                "history=fm.History(train, series=..., time=..., season=...)."
            )
        needs_season = any(term is not history_mean for term in metric._history_terms)
        if needs_season and self.history._spec.season is None:
            raise ValueError(
                f"{metric.name} is scaled by a naive forecast, so History needs time and season. "
                "season=1 compares each value with the one before."
            )
