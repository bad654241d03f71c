"""This module scores a frame once, and holds every figure that the report shows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from frame_metrics._formulas.binding import BoundMetrics
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import Model
from frame_metrics._formulas.ops import mean
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.keys import Key, Keys
from frame_metrics._scoring.comparison import Comparison
from frame_metrics._scoring.evaluation import needed_for_table, schema_of, table_of
from frame_metrics._scoring.pairing import on_shared_rows, on_shared_units
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.result import LevelTable, Schema
from frame_metrics._scoring.run import start
from frame_metrics._typing import Array

# The page's sentences need these, whichever metrics it shows.
MAE, WAPE, BIAS, ERROR = (CATALOGUE[name] for name in ("mae", "wape", "bias", "sum_abs_error"))
SIZE = Metric("size", lambda y, p: mean(abs(y)), direction="none")
# This is above 0 where R² is clearly below 0. Unlike R² it takes one pass.
BEHIND_AVERAGE = Metric(
    "behind", lambda y, p: 0.99 * mean((p - y) ** 2) - ((1 + 1e-9) * mean(y**2) - mean(y) ** 2)
)


class ReportData:
    """The report's data are every model's scores at every level, on the rows that they share."""

    def __init__(self, plan: Plan, ranking: Metric) -> None:
        self.plan, self.ranking, self.run, self.by = plan, ranking, start(plan), plan.by
        self.names = [str(name) for name in plan.forecasts.names]
        self.has_rivals = len(self.names) > 1
        self.time = next((key for key in self.by if plan.frame.is_time(key)), None)
        # A time key gets a section of its own, so the segments are those of the other keys.
        self.segment_keys = tuple(key for key in self.by if key is not self.time) or self.by
        self._comparison = comparison = Comparison(plan, (ranking,))
        self.models: Sequence[Model] = plan.models
        if self.has_rivals:
            self.models = on_shared_rows(plan, self.run.rows, (), comparison.min_coverage)

        def needs(bound: Sequence[BoundMetrics]) -> list[Term]:
            needed = needed_for_table(plan, plan.metrics, bound)
            return needed + comparison.needed(bound) if self.has_rivals else needed

        levels = {frozenset(keys): keys for keys in ((), self.segment_keys, *plan.levels)}
        scored = self.run.score(
            (*comparison.metrics, *plan.metrics, MAE, WAPE, BIAS, ERROR, SIZE, BEHIND_AVERAGE),
            list(levels.values())[::-1],
            models=self.models,
            independence=plan.independence,
            pair_units=partial(on_shared_units, metric=ranking),
            needs=needs,
        )
        self._levels = {frozenset(level.keys): level for level in scored}
        self._tables = {
            keys: table_of(plan, own, plan.metrics) for keys, own in self._levels.items()
        }
        compared: set[frozenset[Key]] = (
            {frozenset(), frozenset(self.by)} if self.has_rivals else set()
        )
        self._compared = {keys: comparison.judge(self._levels[keys]) for keys in compared}

    def at(self, keys: Keys) -> LevelTable:
        return self._tables[frozenset(keys)]

    def contest_at(self, keys: Keys) -> LevelTable:
        return self._compared[frozenset(keys)]

    def scores(self, metric: Metric, keys: Keys = ()) -> Array:
        return metric._factor(self.plan.percent) * self._levels[frozenset(keys)].scores(metric)

    def overall(self, column: str | Metric) -> Array:
        """Returns each model's score in a metric, or its value in a column of the table."""
        if isinstance(column, Metric):
            return self.scores(column)[:, 0]
        level = self._levels[frozenset()]
        return (
            level.counts(column) if column in level.bound[0].counts else self.at(()).columns[column]
        )[:, 0]

    @cached_property
    def order(self) -> list[int]:
        """The models' positions, best first."""
        if not self.has_rivals:
            return [0]
        return [int(i) for i in self.contest_at(()).columns["rank"][:, 0].argsort(kind="stable")]

    @property
    def best(self) -> int:
        return self.order[0]

    @cached_property
    def errors(self) -> Array:
        """The best model's absolute error in each segment, 0 where it has no row that counts."""
        errors = self.scores(ERROR, self.segment_keys)[self.best]
        if self.plan.grain.units is not None:  # A mean over units is no part of a whole.
            grain, best = self.plan.grain._replace(units=None), [self.models[self.best]]
            [level] = self.run.score((ERROR,), [self.segment_keys], models=best, grain=grain)
            [errors] = level.scores(ERROR)
        return np.where(np.isnan(errors) & ~np.isnan(self.overall(MAE)[self.best]), 0, errors)

    @cached_property
    def by_error(self) -> Array:
        """The segments' positions, most error first."""
        return np.argsort(-self.errors, kind="stable")

    @property
    def sums_span_segments(self) -> bool:
        """If so, the segments' misses can cancel, and do not add up to the overall error."""
        sum_to = self.plan.grain.sum_to
        return sum_to is not None and not set(self.segment_keys) <= set(sum_to)

    def tables(self) -> dict[str, Any]:
        plan, columns = self.plan, list(schema_of(self.plan).columns)
        shown = dict(self._tables)
        if self.has_rivals:
            columns.insert(len(plan.counts), ("n_unpaired", int))
            for keys, table in shown.items():
                unpaired = {"n_unpaired": self._levels[keys].counts("n_unpaired")}
                shown[keys] = table._replace(columns={**table.columns, **unpaired})
        schema = Schema.of(plan, columns)
        overall = replace(schema, keys=(), has_level=False)
        tables = {"overall": overall.to_frame([shown[frozenset()]])}
        if self.by:
            tables["segments"] = schema.to_frame([shown[frozenset(keys)] for keys in plan.levels])
        if self.has_rivals:
            overall = replace(overall, columns=self._comparison.columns())
            tables["comparison"] = overall.to_frame([self.contest_at(())])
            if self.by:
                by_segment = replace(overall, keys=self.by)
                tables["comparison by segment"] = by_segment.to_frame([self.contest_at(self.by)])
        return tables
