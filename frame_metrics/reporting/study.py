"""A frame with its options, and a reader for the tables that come of them."""

import datetime as dt
import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frame_metrics.engines.grouping import number_groups
from frame_metrics.evaluation import regr_eval
from frame_metrics.hosts import open_local, open_source
from frame_metrics.metric import Metric
from frame_metrics.request import KeySpec, Options, Request, Totals, model_labels
from frame_metrics.source import Array

NULL_KEY = "(missing)"
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Sheet:
    """A result of either host."""

    def __init__(self, table: Any) -> None:
        source = open_local(table, "A table")
        self._source = source = source.load(source.labels)
        self.table, self.names, self.rows = source.frame, list(source.labels), source.rows
        self.keys = self.names[: self.names.index("n")]

    def numbers(self, name: Hashable) -> Array:
        return self._source.host.numbers(self._source.column(name))

    def values(self, name: Hashable, rows: Array | None = None) -> list[Any]:
        host, column = self._source.host, self._source.column(name)
        return host.to_list(column if rows is None else host.take(column, rows))

    def codes(self, name: Hashable) -> tuple[Array, int]:
        """Each row's rank among the column's distinct values, and how many there are."""
        return number_groups(self._source.host, [self._source.column(name)], self.rows)[:2]

    def times(self, name: Hashable) -> Array | None:
        """The column as datetime64 or numbers, if it has an order in time."""
        try:
            self._source.time_kind("by", name)
        except TypeError:
            return None
        return self._source.host.times(self._source.column(name), True)


@dataclass(frozen=True)
class Study:
    frame: Any
    actual: Hashable
    predicted: Hashable | list[Any]
    metrics: Sequence[Metric]
    options: dict[str, Any]

    @property
    def models(self) -> list[Hashable]:
        return model_labels(self.predicted)

    @property
    def lead(self) -> Metric:
        return next((m for m in self.metrics if m.direction != "none"), self.metrics[0])

    def scores(self, by: KeySpec, totals: Totals = False) -> Sheet:
        several = len(self.models) > 1
        table = regr_eval(
            self.frame, self.actual, self.models if several else self.models[0], by,
            metrics=self.metrics, totals=totals, **self.options,
        )  # fmt: skip
        sheet = Sheet(table)
        del sheet.keys[len(sheet.keys) - several - (totals is not False) :]  # `model` and `level`.
        return sheet

    def levels(self, by: KeySpec, totals: Totals) -> list[list[Hashable]]:
        """The names of each level's keys."""
        options = Options(actual=self.actual, metrics=(), by=by, totals=totals)
        request = Request(open_source(self.frame), options, [])
        return [[key.name for key in level] for level in request.levels]

    def only(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names}

    def by_model(self, sheet: Sheet, name: Hashable) -> Array:
        """A column with a row for each group and a column for each model."""
        return sheet.numbers(name).reshape(-1, len(self.models))

    def badness(self, sheet: Sheet) -> Array:
        """Each group's worst score in the lead metric, higher being worse; -inf if undefined."""
        loss = self.lead.as_loss(self.by_model(sheet, self.lead.name))
        return np.asarray(np.fmax.reduce(loss, axis=1, initial=-np.inf))

    def show(self, value: float, metric: Metric) -> str:
        if metric.unit != "ratio" or not math.isfinite(value):
            return number_text(value)
        return number_text(value * 100 / metric.factor(self.options["percent"])) + "%"


def metric_title(metric: Metric) -> str:
    spelled = {"r2": "R²", "smape": "sMAPE", "mdape": "MdAPE", "medae": "MedAE"}
    is_acronym = metric.name.isalpha() and len(metric.name) <= 5 and metric.name.endswith("e")
    if metric.name in spelled or not (is_acronym and metric.definition):
        return spelled.get(metric.name, metric.name)
    return metric.name.upper()


def number_text(value: float) -> str:
    """At least three significant digits."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if value and not 1e-4 <= abs(value) < 1e12:
        return f"{value:.2e}"
    places = max(2 - math.floor(math.log10(abs(value))), 0) if value else 0
    return f"{value:,.{places}f}"


def printable(text: str) -> str:
    """Spell out the characters that XML forbids. The SVG renderer aborts the process on them."""
    return _FORBIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def key_text(value: Any) -> str:
    if value is None:
        return NULL_KEY
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    text = printable(str(value))
    # Quotes keep blank text visible, and text that reads like a null apart from one.
    return repr(text) if text == NULL_KEY or text != text.strip() or not text else text
