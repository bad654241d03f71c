"""What a report knows: every model's scores at every level, from one scoring of the frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from frame_metrics._engines.rows import Rows
from frame_metrics._formulas.binding import Model
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.ops import mean
from frame_metrics._groups.bins import Bins
from frame_metrics._groups.calendars import Calendar
from frame_metrics._groups.keys import Key, Keys, union
from frame_metrics._scoring.contest import Contest, size_metric
from frame_metrics._scoring.evaluation import heading_of, needed_for_scores, score_columns
from frame_metrics._scoring.pairing import on_shared_rows, on_shared_units
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.run import Sample, measure_levels, open_rows, samples
from frame_metrics._scoring.scores import Heading, LevelScores, Scores, counts_of
from frame_metrics._typing import Array

# What the page's sentences need, whichever metrics it shows. No metric's name starts with a space.
MAE, WAPE, BIAS, ERROR = (
    replace(CATALOGUE[name], name=f" {name}", direction="none")
    for name in ("mae", "wape", "bias", "sum_abs_error")
)
SIZE = Metric(" actual", lambda y, p: mean(abs(y)), direction="none")
# Above 0 where R² is clearly below 0. Unlike R² it takes one pass, with a margin for rounding.
BEHIND_AVERAGE = Metric(
    " behind",
    lambda y, p: 0.99 * mean((p - y) ** 2) - ((1 + 1e-9) * mean(y**2) - mean(y) ** 2),
    direction="none",
)
HELPERS = MAE, WAPE, BIAS, ERROR, SIZE, BEHIND_AVERAGE


@dataclass(frozen=True)
class Scored:
    """One level's scores, and for several models, the columns of `compare`."""

    scores: LevelScores
    contest: LevelScores | None


class Study:
    """`plan` has the metrics to show. Models are ranked by `ranking`, on the rows they share."""

    def __init__(self, plan: Plan, ranking: Metric) -> None:
        self.plan, self.ranking, self.options = plan, ranking, plan.options
        self.names = [str(name) for name in plan.forecasts.names]
        self.has_rivals = len(self.names) > 1
        self.by = plan.by
        self.time = next((key for key in self.by if self._is_time(key)), None)
        # A time key gets a section of its own, so the segments are those of the other keys.
        self.segment_keys = tuple(key for key in self.by if key is not self.time) or self.by

        metrics = (ranking, size_metric(ranking), *self.options.metrics, *HELPERS)
        levels = (*plan.levels, self.segment_keys, ())
        self._contest = Contest(
            replace(
                plan,
                options=replace(self.options, metrics=metrics),
                levels=tuple({frozenset(keys): keys for keys in levels[::-1]}.values())[::-1],
            )
        )
        self.rows: Rows = open_rows(plan)
        self.models: Sequence[Model] = plan.models
        if self.has_rivals:
            self.models = on_shared_rows(plan, self.rows, (), self._contest.min_coverage)
        self._levels = self._score(self._contest.plan, self.models)

    def _is_time(self, key: Key) -> bool:
        if isinstance(key.spec, Bins):
            return isinstance(key.spec.cut, Calendar)
        return key.field is not None and self.plan.frame.holds_dates(key.field)

    @np.errstate(all="ignore")
    def _score(self, plan: Plan, models: Sequence[Model]) -> dict[frozenset[Key], Scored]:
        is_contest = self.has_rivals and plan is self._contest.plan
        scored = {}
        for sample in samples(plan, Sample(self.rows, models, plan.levels)):
            if is_contest:
                sample = on_shared_units(plan, sample)
            lines = sample.lines(plan)
            needed = needed_for_scores(plan, lines)
            if is_contest:
                needed += self._contest.needed(lines)
            for level in measure_levels(plan, sample, lines, needed):
                columns = score_columns(plan, sample, level, lines)
                if self.has_rivals:
                    columns |= counts_of(level.cells, lines, ["n_unpaired"])
                scores, contest = LevelScores.of(sample.rows, level.cells, columns), None
                if is_contest and set(level.keys) in (set(), set(self.by)):
                    contest = replace(scores, columns=self._contest.judge(sample, level, lines))
                scored[frozenset(level.keys)] = Scored(scores, contest)
        return scored

    def at(self, keys: Keys) -> LevelScores:
        return self._levels[frozenset(keys)].scores

    def contest_at(self, keys: Keys) -> LevelScores:
        contest = self._levels[frozenset(keys)].contest
        assert contest is not None
        return contest

    def overall(self, column: str) -> Array:
        """A value for each model."""
        return self.at(()).columns[column][:, 0]

    @cached_property
    def order(self) -> list[int]:
        """The models' positions, best first."""
        if not self.has_rivals:
            return [0]
        ranks = self.contest_at(()).columns["rank"][:, 0]
        return [int(i) for i in ranks.argsort(kind="stable")]

    @property
    def best(self) -> int:
        return self.order[0]

    @cached_property
    def errors(self) -> Array:
        """The best model's absolute error in each segment, 0 where it has no row that counts."""
        scores = self.at(self.segment_keys)
        if self.plan.units is not None:  # A mean over units is no part of a whole.
            weights = None if self.plan.sum_to is not None else self.options.weights
            options = replace(
                self.options, metrics=(ERROR,), weights=weights, average_over=None, ci=None
            )
            plan = replace(
                self.plan, options=options, levels=(self.segment_keys,), units=None, cluster=None,
                history=None,
            )  # fmt: skip
            [scored] = self._score(plan, self.models).values()
            scores = scored.scores
        errors = scores.columns[ERROR.name][self.best]
        is_defined = not np.isnan(self.overall(MAE.name)[self.best])
        return np.where(np.isnan(errors) & is_defined, 0, errors)

    @cached_property
    def by_error(self) -> Array:
        """The segments' positions, most error first."""
        return np.argsort(-self.errors, kind="stable")

    @property
    def row_count(self) -> str:
        """The name of the column that counts the frame's own scored rows."""
        return "n" if self.plan.sum_to is None else "n_rows"

    @property
    def is_of_rows(self) -> bool:
        """Whether the scores are taken over the frame's own rows, and not sums or units."""
        return self.plan.sum_to is None and self.plan.units is None

    @property
    def sums_span_segments(self) -> bool:
        """If so, the segments' misses can cancel, and do not add up to the overall error."""
        return self.plan.sum_to is not None and not set(self.segment_keys) <= set(self.plan.sum_to)

    def of_models(self, positions: Sequence[int], metrics: tuple[Metric, ...]) -> Plan:
        """A plan for a further look at some of the models, on the same rows."""
        plan, forecasts = self.plan, self.plan.forecasts
        names = tuple(forecasts.names[i] for i in positions)
        columns = tuple(forecasts.columns[i] for i in positions)
        options = replace(self.options, metrics=metrics, totals=False)
        return replace(
            plan,
            options=options,
            forecasts=replace(forecasts, names=names, columns=columns),
            models=tuple(self.models[i] for i in positions),
            refusals=({},) * len(positions),
            history=plan.history if options.history_terms else None,
        )

    def of_rows(self, position: int, metrics: tuple[Metric, ...]) -> Plan:
        """The same for one model, scored on single rows."""
        plan = self.of_models([position], metrics)
        history = plan.history and replace(plan.history, period=None)
        cluster = plan.cluster
        if cluster == () and (plan.units or plan.sum_to):  # It is they that are independent.
            cluster = union(plan.by if plan.units is None else (), plan.units or plan.sum_to or ())
        return replace(
            plan, levels=((),), sum_to=None, units=None, cluster=cluster, history=history
        )

    def tables(self) -> dict[str, Any]:
        alone = replace(self.plan, options=replace(self.options, totals=False))
        overall = replace(alone, keys=())
        tables = {"overall": Scores(self._heading(overall), [self.at(())])}
        if self.by:
            levels = [self.at(keys) for keys in self.plan.levels]
            tables["segments"] = Scores(self._heading(self.plan), levels)
        if self.has_rivals:
            columns = self._contest.columns()
            tables["comparison"] = Scores(Heading(overall, columns), [self.contest_at(())])
            if self.by:
                heading = Heading(replace(alone, keys=self.by), columns)
                tables["comparison by segment"] = Scores(heading, [self.contest_at(self.by)])
        return {name: scores.to_frame() for name, scores in tables.items()}

    def _heading(self, plan: Plan) -> Heading:
        columns = list(heading_of(plan).columns)
        if self.has_rivals:
            columns.insert(len(plan.counts), ("n_unpaired", int))
        return Heading(plan, columns)
