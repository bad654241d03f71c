"""Searches in rounds, and scores what is found.

One very bad segment raises the score of "the other rows" above that of a merely bad one. So the
findings' rows are taken out, and the rest are searched again.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from frame_metrics._calls.segments import rules
from frame_metrics._calls.segments.search import Evidence, Search, Segment, Settings
from frame_metrics._calls.segments.splits import Searched, Split, split
from frame_metrics._engines.passes import measure
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import Line, Model, Score, bind_line, is_mean
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.gradient import (
    denominator,
    gradient,
    is_of_sums,
    is_ratio_of_sums,
    row_share,
)
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._formulas.statistics import Max, Quantile
from frame_metrics._formulas.terms import ONE, Term, add_up
from frame_metrics._groups.alignment import GroupIndex
from frame_metrics._groups.cells import Cells
from frame_metrics._groups.columns import Typed
from frame_metrics._groups.keys import Key
from frame_metrics._hosts import pandas_columns
from frame_metrics._hosts.cutting import cut_keys
from frame_metrics._hosts.frame import LocalFrame
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.run import Sample, measure_levels, samples
from frame_metrics._typing import Array, Column

# The plan's metrics are the one to search by, and then these.
CONTEXT = tuple(CATALOGUE[name] for name in ("sum_abs_error", "mean_actual", "wape"))
_NUMBERS = ("excess", "row_share", "error_share", "mean_actual", "wape")
TAKEN_NAMES = (
    "segment",
    "n",
    "n_missing",
    "n_zero",
    "n_unscaled",
    *_NUMBERS,
    "p_value",
    "rule",
    "n_left_out",
)
_MOST_ROUNDS = 4


class _Finding(NamedTuple):
    segment: Segment
    # The model on the rows that its round searched.
    model: Model


@dataclass(frozen=True)
class Hunt:
    frame: LocalFrame
    plan: Plan
    among: Sequence[Searched]
    bins: int | None
    top: int
    settings: Settings

    @property
    def metric(self) -> Metric:
        return self.plan.options.metrics[0]

    def schema(self) -> dict[Hashable, type]:
        name = self.metric.name
        schema: dict[Hashable, type] = {"segment": str, **dict.fromkeys(self.plan.counts, int)}
        schema |= dict.fromkeys([name, f"{name}_rest", *_NUMBERS], float)
        if self.settings.is_tested:
            return schema | {"p_value": float, "rule": str, "n_left_out": int}
        return schema | {"rule": str}

    def columns(self, records: Sequence[dict[str, Any]]) -> dict[Hashable, Column]:
        host, columns = self.frame.host, {}
        for name, kind in self.schema().items():
            values = [record[str(name)] for record in records]
            if kind is str:
                columns[name] = host.texts(["", *values], np.arange(len(values)) + 1)
            else:
                columns[name] = host.column(np.array(values, kind))
        return columns

    @np.errstate(all="ignore")
    def run(self) -> list[dict[str, Any]]:
        """A record for each segment, worst first."""
        plan = self.plan
        rows = cut_keys(self.frame, self.frame.load(), plan.models[0].weight)
        [sample] = samples(plan, Sample(rows, plan.models, [()]))
        [model], [line] = sample.models, sample.lines(plan)
        [overall] = measure_levels(
            replace(plan, cluster=None), sample, [line], [line.scores[0].size]
        )
        if not overall.cells[line.scores[0].size][0]:
            return []
        if not np.isfinite(value := overall.cells[line.scores[0].value][0]):
            raise ValueError(
                f"{self.metric.name} is {value} over the whole frame, so no segment can stand out. "
                "Remove infinite values, or choose another metric, zeros or missing."
            )
        splits = [split(rows, searched, self.bins, model.weight) for searched in self.among]
        by_round = self._search(rows, model, splits)
        # Twice as many as are asked for, since exact scores can change the order.
        chosen = [finding for findings in by_round for finding in findings[: 2 * self.top]]
        records = [self._score(rows, model, splits, finding) for finding in chosen]
        kept = sorted((r for r in records if r["excess"] > 0), key=lambda r: -r["excess"])
        found = sum(map(len, by_round)) - (len(records) - len(kept))
        return [record | {"n_left_out": max(found - self.top, 0)} for record in kept[: self.top]]

    def _line(self, model: Model) -> Line:
        return bind_line(
            model, self.plan.options.metrics, self.plan.options.rules._replace(missing="omit")
        )

    def _search(self, rows: Rows, model: Model, splits: Sequence[Split]) -> list[list[_Finding]]:
        assert rows.store is not None
        cluster = None
        if self.plan.cluster:
            grouping = rows.grouping(self.plan.cluster)
            cluster = grouping.row_slots(slice(0, grouping.rows))
        by_round: list[list[_Finding]] = []
        is_left, searched, scored = np.ones(rows.store.size, bool), model, 0
        while len(by_round) < _MOST_ROUNDS:
            evidence = self._evidence(rows, searched, splits, cluster)
            scored = max(scored, len(evidence.mass))
            # The rows that are left stand for the usual only while they are most of the rows.
            if 2 * len(evidence.mass) <= scored:
                break
            segments = Search(evidence, self.settings).findings()
            if not self.settings.is_tested:
                return [[_Finding(segment, model) for segment in islice(segments, 2 * self.top)]]
            if not (findings := [_Finding(segment, searched) for segment in segments]):
                break
            by_round.append(findings)
            is_left &= ~_in_any(splits, [finding.segment for finding in findings])
            searched = replace(model, scored=model.scored & (rows.add_column(is_left * 1.0) > 0))
        return by_round

    def _evidence(
        self, rows: Rows, model: Model, splits: Sequence[Split], cluster: Array | None
    ) -> Evidence:
        score = self._line(model).scores[0]
        [overall] = measure(rows, [()], [score.value, score.size])
        influence, mass, in_scope = rows.evaluate(_influence(rows, score, overall))
        counted = slice(None) if in_scope.all() else np.flatnonzero(in_scope)
        target = TARGETS.get(self.metric.direction)
        if target is not None:
            target = float((target - overall[score.value][0]) / overall[denominator(score)][0])
        return Evidence(
            influence[counted],
            mass[counted],
            [own.codes[counted] for own in splits],
            None if cluster is None else cluster[counted],
            target,
        )

    def _score(
        self, rows: Rows, model: Model, splits: Sequence[Split], finding: _Finding
    ) -> dict[str, Any]:
        """A segment's numbers, from scoring its rows and the others as two groups."""
        assert rows.store is not None
        segment, key = finding.segment, Key("inside")
        line, searched = self._line(model), self._line(finding.model)
        value, n_searched = searched.scores[0].value, searched.counts["n"]
        with rows.store.temporary_key(key, rows.host.column(_in_any(splits, [segment]))):
            [sides] = measure(rows, [(key,)], [*line.terms(), value, n_searched])
        (rest, own), errors, (_, mean_actual), (_, wape) = (sides[s.value] for s in line.scores)
        (usual, searched_own), n = sides[value], sides[line.counts["n"]]
        factor = self.metric._factor(self.plan.options.percent)
        if math.isclose(searched_own, usual, rel_tol=1e-9):
            excess = 0
        elif is_ratio_of_sums(self.metric._term) and not is_mean(self.metric._term):
            # In the error's own unit, which has a value even where nothing sold.
            pull = sum(sides[slope][0] * sides[s][1] for s, slope in gradient(value).items())
            excess = pull * abs(sides[denominator(searched.scores[0])][0])
        else:
            excess = factor * sides[n_searched][1] * (searched_own - usual)
        percent = 100 if self.plan.options.percent else 1
        conditions = [splits[position].condition(code) for position, code in segment.codes.items()]
        return {name: sides[count][1] for name, count in line.counts.items()} | {
            "segment": rules.as_text(conditions),
            "wape": percent * wape,
            self.metric.name: factor * own,
            f"{self.metric.name}_rest": factor * rest,
            "excess": excess * segment.sample.sign[0] * segment.own_share,
            "row_share": percent * n[1] / n.sum(),
            "error_share": percent * errors[1] / np.nansum(errors),
            "mean_actual": mean_actual,
            "p_value": segment.p_value,
            "rule": rules.as_rule(conditions),
        }


def _in_any(splits: Sequence[Split], segments: Sequence[Segment]) -> Array:
    """Which rows are in these segments, from one pass for each combination of columns."""
    by_columns: dict[tuple[int, ...], list[list[int]]] = {}
    for segment in segments:
        by_columns.setdefault(tuple(segment.codes), []).append(list(segment.codes.values()))
    inside = np.zeros(len(splits[0].codes), bool)
    for positions, wanted in by_columns.items():
        columns = [splits[position].codes for position in positions]
        if len(wanted) == 1:
            inside |= np.all(
                [c == code for c, code in zip(columns, wanted[0], strict=True)], axis=0
            )
        else:
            index = GroupIndex(_typed(np.array(wanted).T), len(wanted))
            inside |= index.find(_typed(columns), len(inside)) >= 0
    return inside


def _typed(columns: Sequence[Array] | Array) -> list[Typed]:
    return [pandas_columns.typed(column) for column in columns]


def _influence(rows: Rows, score: Score, overall: Cells) -> list[Term]:
    """Each row's influence on the overall score, its mass, and whether it counts."""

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
    share = stat.centre(above, weight, statistic.scope).mean()
    overall_share = float(measure(rows, [()], [share])[0][share][0])
    return [weight * (above - overall_share), weight, statistic.scope]
