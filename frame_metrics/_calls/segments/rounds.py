"""This module searches for segments in rounds, and scores the segments that it finds.

One very bad segment raises the score of "the other rows" above that of a merely bad one. So the
findings' rows are taken out, and the rest are searched again.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from frame_metrics._backends import pandas_columns
from frame_metrics._calls.segments import rules
from frame_metrics._calls.segments.search import Evidence, Search, Segment, Settings
from frame_metrics._calls.segments.splits import Searched, Split, split
from frame_metrics._engines.passes import measure
from frame_metrics._engines.rows import MemoryRows, Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import BoundMetrics, Score, is_mean
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.gradient import (
    denominator,
    gradient,
    is_of_sums,
    is_ratio_of_sums,
    row_share,
)
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._formulas.models import Model
from frame_metrics._formulas.statistics import Max, Quantile, Statistic
from frame_metrics._formulas.terms import ONE, TRUE, Term, add_up
from frame_metrics._groups.columns import TypedValues
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Key, Keys
from frame_metrics._groups.matching import GroupIndex
from frame_metrics._scoring.observations import Level
from frame_metrics._scoring.pairing import paired
from frame_metrics._scoring.plan import BY_ROW, Independence, Plan
from frame_metrics._scoring.run import Run
from frame_metrics._typing import Array, Column

# These are scored beside the metric that is searched by.
CONTEXT = _ERROR, _MEAN_ACTUAL, _WAPE = tuple(
    CATALOGUE[name] for name in ("sum_abs_error", "mean_actual", "wape")
)
_NUMBERS = ("excess", "row_share", "error_share", "mean_actual", "wape")
_COUNTS = ("n", "n_missing", "n_zero", "n_unpaired", "n_unscaled")
TAKEN_NAMES = ("segment", *_COUNTS, *_NUMBERS, "p_value", "rule", "n_left_out")
_MOST_ROUNDS = 4


class _Finding(NamedTuple):
    segment: Segment
    # The model on the rows that its round searched.
    model: Model


@dataclass(frozen=True)
class SegmentSearch:
    """A segment search looks among some columns for the rows where a model is worst."""

    plan: Plan
    metric: Metric
    among: Sequence[Searched]
    bins: int | None
    top: int
    settings: Settings
    # With a baseline, the search is for the rows where the model is worse than it.
    baseline: Model | None = None

    @property
    def _counts(self) -> list[str]:
        is_there = {
            "n_unpaired": self.baseline is not None,
            "n_unscaled": self.metric.needs_history,
        }
        return [name for name in _COUNTS if is_there.get(name, True)]

    def schema(self) -> dict[Hashable, type]:
        name = self.metric.name
        schema: dict[Hashable, type] = {"segment": str, **dict.fromkeys(self._counts, int)}
        schema |= dict.fromkeys(
            [name, *[f"{name}_baseline"] * (self.baseline is not None), f"{name}_rest", *_NUMBERS],
            float,
        )
        if self.settings.is_tested:
            return schema | {"p_value": float, "rule": str, "n_left_out": int}
        return schema | {"rule": str}

    def columns(self, records: Sequence[dict[str, Any]]) -> dict[Hashable, Column]:
        """Returns the records as the backend's columns, in the schema's order."""
        backend, columns = self.plan.frame.backend, {}
        for name, kind in self.schema().items():
            values = [record[str(name)] for record in records]
            if kind is str:
                columns[name] = backend.texts(["", *values], np.arange(len(values)) + 1)
            else:
                columns[name] = backend.column(np.array(values, kind))
        return columns

    @np.errstate(all="ignore")
    def run(self, run: Run[MemoryRows], model: Model) -> list[dict[str, Any]]:
        """Returns a record for each segment, worst first."""
        if self.baseline is not None:
            model = paired(model, model.scored & self.baseline.scored)
        overall = self._score(run, [model], ())
        if not overall.sizes(self.metric).any():
            return []
        if not np.isfinite(value := overall.scores(self.metric)[0, 0]):
            raise ValueError(
                f"{self.metric.name} is {value} over the whole frame, so no segment can stand out. "
                "Remove infinite values, or choose another metric, zeros or missing."
            )
        model = model.only(TRUE)
        splits = [split(run.rows, searched, self.bins, model.weight) for searched in self.among]
        by_round = self._search(run, model, splits)
        # Twice as many as are asked for, since exact scores can change the order.
        chosen = [*findings[: 2 * self.top] for findings in by_round]
        records = [self._record(run, model, splits, finding) for finding in chosen]
        kept = sorted((r for r in records if r["excess"] > 0), key=lambda r: -r["excess"])
        found = sum(map(len, by_round)) - (len(records) - len(kept))
        return [record | {"n_left_out": max(found - self.top, 0)} for record in kept[: self.top]]

    def _score(
        self, run: Run[MemoryRows], models: Sequence[Model], keys: Keys, *more: Metric
    ) -> Level:
        def sizes(bound: Sequence[BoundMetrics]) -> list[Term]:
            return [own.scores[self.metric].size for own in bound]

        if self.baseline is not None:  # It comes last, on the same rows as the first model.
            models = [*models, paired(self.baseline, models[0].scored).only(TRUE)]
        metrics = (self.metric, *more)
        return run.score(metrics, [keys], models=models, grain=BY_ROW, needs=sizes)[0]

    def _search(
        self, run: Run[MemoryRows], model: Model, splits: Sequence[Split]
    ) -> list[list[_Finding]]:
        """Returns each round's findings. A search without a test has only one round."""
        rows, ways = run.rows, (self.settings.independence or Independence()).ways
        clusters = [rows.grouping(way).row_ids(slice(0, rows.store.size)) for way in ways if way]
        by_round: list[list[_Finding]] = []
        is_left, searched, scored = np.ones(rows.store.size, bool), model, 0
        while len(by_round) < _MOST_ROUNDS:
            evidence = self._evidence(run, searched, splits, clusters)
            scored = max(scored, len(evidence.mass))
            # The rows that are left show the usual score only while they are the majority.
            if 2 * len(evidence.mass) <= scored:
                break
            segments = Search(evidence, self.settings).findings()
            if not self.settings.is_tested:
                return [[_Finding(segment, model) for segment in islice(segments, 2 * self.top)]]
            if not (findings := [_Finding(segment, searched) for segment in segments]):
                break
            by_round.append(findings)
            if self.baseline is not None:  # A baseline's score hides no segment.
                break
            is_left &= ~_in_any(splits, [finding.segment for finding in findings])
            searched = model.only(rows.add_column(is_left * 1.0) > 0)
        return by_round

    def _evidence(
        self, run: Run[MemoryRows], model: Model, splits: Sequence[Split], clusters: Sequence[Array]
    ) -> Evidence:
        """Returns what one round searches: the influence, mass and codes of the model's rows."""
        level = self._score(run, [model], ())
        (score, *baseline), overall = level.formulas(self.metric), level.stats
        terms = _influence(run.rows, score, overall)
        if baseline:
            terms[0] = row_share(_numerator(score)) - row_share(_numerator(baseline[0]))
        influence, mass, in_scope = run.rows.evaluate(terms)
        counted = slice(None) if in_scope.all() else np.flatnonzero(in_scope)
        target = TARGETS.get(self.metric.direction)
        if target is not None:
            target = float((target - overall[score.value][0]) / overall[denominator(score)][0])
        return Evidence(
            influence[counted],
            mass[counted],
            [own.codes[counted] for own in splits],
            [own[counted] for own in clusters],
            target,
            is_gap=self.baseline is not None,
        )

    def _record(
        self, run: Run[MemoryRows], model: Model, splits: Sequence[Split], finding: _Finding
    ) -> dict[str, Any]:
        """Returns a segment's numbers, from scoring its rows and the others as two groups."""
        segment, key, metric = finding.segment, Key("inside"), self.metric
        # A compiled loop reads integers in place, but not polars' booleans, which are bits.
        inside = _in_any(splits, [segment]).view(np.int8)
        with run.rows.temporary_key(key, run.rows.backend.column(inside)):
            sides = self._score(run, [model, finding.model], (key,), *CONTEXT)
        (rest, own), (usual, searched_own), *baseline = sides.scores(metric)
        if baseline:
            usual = baseline[0][1]
        percent, factor = 100 if self.plan.percent else 1, metric._factor(self.plan.percent)
        if math.isclose(searched_own, usual, rel_tol=1e-9):
            excess = 0
        elif is_ratio_of_sums(metric._term) and not is_mean(metric._term):
            # This excess is in the error's own unit, and has a value even where nothing sold.
            stats, (searched, *against) = sides.stats, sides.formulas(metric)[1:]
            if against:
                excess = stats[_numerator(searched)][1] - stats[_numerator(against[0])][1]
            else:
                pull = sum(stats[k][0] * stats[s][1] for s, k in gradient(searched.value).items())
                excess = pull * abs(stats[denominator(searched)][0])
        else:
            excess = factor * sides.counts("n")[1, 1] * (searched_own - usual)
        n, errors = sides.counts("n")[0], sides.scores(_ERROR)[0]
        conditions = [splits[position].condition(code) for position, code in segment.codes.items()]
        return {name: sides.counts(name)[0, 1] for name in self._counts} | {
            "segment": rules.as_text(conditions),
            "wape": percent * sides.scores(_WAPE)[0, 1],
            metric.name: factor * own,
            f"{metric.name}_rest": factor * rest,
            f"{metric.name}_baseline": factor * usual,
            "excess": excess * segment.row_set.sign[0] * segment.own_share,
            "row_share": percent * n[1] / n.sum(),
            "error_share": percent * errors[1] / np.nansum(errors),
            "mean_actual": sides.scores(_MEAN_ACTUAL)[0, 1],
            "p_value": segment.p_value,
            "rule": rules.as_rule(conditions),
        }


def _in_any(splits: Sequence[Split], segments: Sequence[Segment]) -> Array:
    """Tells for each row whether it is in any segment, in one pass for each set of columns."""
    by_columns: dict[tuple[int, ...], list[list[int]]] = {}
    for segment in segments:
        by_columns.setdefault(tuple(segment.codes), []).append(list(segment.codes.values()))
    inside = np.zeros(len(splits[0].codes), bool)
    for positions, wanted in by_columns.items():
        columns = [splits[position].codes for position in positions]
        if len(wanted) == 1:
            inside |= reduce(np.logical_and, map(np.equal, columns, wanted[0], strict=True))
        else:
            index = GroupIndex(_typed(np.array(wanted).T), len(wanted))
            inside |= index.find(_typed(columns), len(inside)) >= 0
    return inside


def _typed(columns: Sequence[Array] | Array) -> list[TypedValues]:
    return [pandas_columns.typed(column) for column in columns]


def _numerator(score: Score) -> Statistic:
    """Returns the sum of errors in a loss that is a ratio of sums, or the root of one."""
    return next(own for own in gradient(score.value) if own not in gradient(denominator(score)))


def _influence(rows: Rows, score: Score, overall: GroupStats) -> list[Term]:
    """Returns terms for each row's influence on the overall score, mass, and whether it counts."""

    def linear(term: Term) -> Term:
        return add_up(float(overall[k][0]) * row_share(s) for s, k in gradient(term).items())

    if is_of_sums(score.value):
        return [linear(score.value), linear(denominator(score)), linear(score.size)]
    statistics = stat.statistics_in([score.value])
    statistic = next(s for s in statistics if isinstance(s, Max | Quantile))
    if isinstance(statistic, Max):
        return [statistic.values, ONE, statistic.scope]
    # A quantile is higher where more of the weight lies above the overall one.
    overall_value, weight = float(overall[statistic][0]), statistic.weight
    above = (statistic.values > overall_value) + 0.5 * (statistic.values == overall_value)
    share = stat.centre(above, weight, statistic.scope).formula()
    overall_share = float(measure(rows, [()], [share])[0][share][0])
    return [weight * (above - overall_share), weight, statistic.scope]
