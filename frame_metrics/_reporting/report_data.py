"""This module scores a frame for the report, and keeps the tables that its sections quote."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.ops import mean
from frame_metrics._groups.keys import FieldKeys
from frame_metrics._reporting import words
from frame_metrics._reporting.markup import Markup, join, tag
from frame_metrics._scoring.comparison import Comparison
from frame_metrics._scoring.evaluation import needed_for_table, schema_of, table_of
from frame_metrics._scoring.forecasts import Reference
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.result import LevelTable, Schema
from frame_metrics._scoring.run import start
from frame_metrics._typing import Array

# The page's sentences quote these, whichever metrics it shows.
BASICS = MAE, WAPE, BIAS, PBIAS = tuple(CATALOGUE[n] for n in ("mae", "wape", "bias", "pbias"))
ERROR = CATALOGUE["sum_abs_error"]
_NEGATIVE = Metric("negative", lambda y, p: mean(y < 0))
_SHARES = ("row_share", "error_share", "cumulative_share", "win_rate", "wape")
_GAINS = ("skill", "gmean_skill", "gain_on_previous", "gain_on_first")
_UNDEFINED = tag("span", "undefined", style="undefined")


class Section(NamedTuple):
    """A section is one part of the page, with the findings that it adds to the answer."""

    # Each is a sentence that leads, and the sentences that follow it.
    findings: Sequence[tuple[str, str]] = ()
    html: Sequence[str] = ()


class ReportData:
    """The report's data are its scores. A sentence may quote only a table that is kept here."""

    def __init__(self, plan: Plan, ranking: Metric, focus: int | None, baseline: Reference) -> None:
        self.plan, self.ranking, self.baseline, self.run = plan, ranking, baseline, start(plan)
        self.names = [words.short(name) for name in plan.forecasts.names]
        self.tables: dict[str, Any] = {}
        # The metrics by which the answer judges models or periods.
        self.judged_by = [ranking]
        # For each table, the columns that hold ratios, and what 100% is in each.
        self.ratios: dict[str, dict[str, int]] = {}
        self.time = next((key for key in plan.by if plan.frame.is_time(key)), None)
        # A time key gets a section of its own, so the segments are those of the other keys.
        self.segment_keys = tuple(key for key in plan.by if key is not self.time) or plan.by

        levels = {frozenset(keys): keys for keys in ((), self.segment_keys, *plan.levels)}
        scored = self.run.score(
            (*plan.metrics, *BASICS, ERROR, _NEGATIVE),
            sorted(levels.values(), key=len, reverse=True),
            independence=None if plan.ci is None else plan.independence,
            needs=partial(needed_for_table, plan, plan.metrics),
        )
        self.levels = {frozenset(level.keys): level for level in scored}
        self.scores = {keys: table_of(plan, own, plan.metrics) for keys, own in self.levels.items()}
        self.total, self.overall = self.levels[frozenset()], self.scores[frozenset()]
        self.keep("overall", (), self.overall, schema_of(plan).columns)
        if plan.by:
            tables = [self.scores[frozenset(keys)] for keys in plan.levels]
            self.tables["segments"] = schema_of(plan).to_frame(tables)
            self.ratios["segments"] = self.ratios["overall"]

        self.comparison, self.order = None, [0]
        if len(self.names) > 1:
            self.comparison = self.compare("comparison", ())
            self.order = self.comparison.columns["rank"][:, 0].argsort(kind="stable").tolist()
        self.focus = next(i for i in self.order if i != baseline) if focus is None else focus
        self.name, self.model = self.names[self.focus], plan.models[self.focus]
        # A share of the actuals misleads where they have both signs.
        has_one_sign = not self.total.scores(_NEGATIVE)[self.focus, 0] > 0
        self.has_percentages = has_one_sign and np.isfinite(self.total.scores(WAPE)[self.focus, 0])

    def compare(self, name: str, keys: FieldKeys) -> LevelTable:
        """Keeps and returns the table of `compare` by these keys."""
        shown = (self.ranking, *(m for m in self.plan.metrics if m.name != self.ranking.name))
        comparison = Comparison(self.plan, shown, self.baseline)
        table = comparison.judge(comparison.score(self.run, keys))
        self.keep(name, keys, table, comparison.columns(), self.ranking)
        return table

    def keep(
        self,
        name: str,
        keys: FieldKeys,
        table: LevelTable,
        columns: Sequence[tuple[str, type]],
        metric: Metric | None = None,
        models: Iterable[int] | None = None,
    ) -> None:
        """Adds a table to `Report.tables`. `metric` is what any changes and gaps in it are of."""
        forecasts = self.plan.forecasts
        names = forecasts.names if models is None else [forecasts.names[i] for i in models]
        schema = Schema(
            self.plan.frame, keys, False, names if forecasts.are_several else None, columns
        )
        self.add(name, schema.to_frame([table]), metric)

    def add(self, name: str, frame: Any, metric: Metric | None = None) -> None:
        stems = [*_SHARES, *(m.name for m in (*self.plan.metrics, PBIAS) if m.unit == "ratio")]
        if metric is not None and metric.unit == "ratio":
            stems += [metric.name, "before", "after", "diff", "effect", "rate_effect", "mix_effect"]
        names = (stem + end for stem in stems for end in ("", "_low", "_high", "_rest"))
        self.ratios[name] = dict.fromkeys(names, self.whole) | dict.fromkeys(_GAINS, 1)
        self.tables[name] = frame

    @property
    def whole(self) -> int:
        """What a share of 100% is in the tables."""
        return 100 if self.plan.percent else 1

    @property
    def unit(self) -> str:
        return "rows" if self.plan.grain.sum_to is None else "sums"

    def show(self, metric: Metric, value: float) -> str:
        return words.score(value, metric, self.plan.percent)

    def cell(self, metric: Metric, value: float) -> str:
        return _UNDEFINED if math.isnan(value) else self.show(metric, value)

    def cells(self, table: LevelTable, metric: Metric, at: Any) -> list[str]:
        """Returns some of a table's scores, each with its interval if it has one."""
        cells = [self.cell(metric, score) for score in table.columns[metric.name][at].tolist()]
        if f"{metric.name}_low" in table.columns:
            lows, highs = (table.columns[metric.name + end][at] for end in ("_low", "_high"))
            for i in np.flatnonzero(~np.isnan(lows)):
                text = f"{self.show(metric, lows[i])} to {self.show(metric, highs[i])}"
                cells[i] = join(cells[i], tag("span", text, style="range"))
        return cells


def segment_labels(table: LevelTable, groups: Array) -> list[str | Markup]:
    labels = words.group_labels(table.groups.take(groups))
    return [tag("span", text, style="null") if text == words.NULL_KEY else text for text in labels]


def segment_name(table: LevelTable, group: int) -> str:
    [label] = words.group_labels(table.groups.take(np.array([group])))
    return f"{words.key_names(table.groups)} = {words.short(label)}"
