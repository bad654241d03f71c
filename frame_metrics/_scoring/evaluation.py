"""This module makes the plain table of scores, for `regr_eval`, `quantile_eval` and the charts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from frame_metrics._checks import check_choice
from frame_metrics._formulas.binding import BoundMetrics
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.keys import Keys
from frame_metrics._groups.threads import at_once
from frame_metrics._scoring.intervals import has_interval, intervals, needed_for_intervals
from frame_metrics._scoring.observations import Level
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.result import LevelTable, Schema
from frame_metrics._scoring.run import Run, start
from frame_metrics._typing import Layout

_ENDS = ("_low", "_high")


def score_table(plan: Plan, layout: Layout) -> Any:
    """Returns the frame of the plan's metrics at the plan's levels."""
    check_choice("layout", layout, Layout)
    return schema_of(plan, layout).deliver(lambda: evaluate(start(plan), plan.metrics, plan.levels))


def schema_of(plan: Plan, layout: Layout = "wide") -> Schema:
    columns: list[tuple[str, type]] = [(name, int) for name in plan.counts]

    def add(stem: str, with_interval: bool) -> None:
        columns.extend((stem + end, float) for end in ("", *(_ENDS if with_interval else ())))
        if plan.grain.units is not None:
            columns.append((f"{stem}_units", int))

    if layout == "wide":
        for metric in plan.metrics:
            add(metric.name, plan.ci is not None and has_interval(plan, metric))
        return Schema.of(plan, columns)
    columns.append(("metric", str))
    add("value", plan.ci is not None)
    suffixes = ("", *_ENDS, "_units")
    stacked = {m.name: {f"value{end}": m.name + end for end in suffixes} for m in plan.metrics}
    return replace(Schema.of(plan, columns), stacked=stacked)


def evaluate(
    run: Run[Any], metrics: tuple[Metric, ...], levels: Sequence[Keys], **options: Any
) -> list[LevelTable]:
    """Returns each level's counts, scores and any intervals. `options` go to `Run.score`."""
    plan, needs = run.plan, partial(needed_for_table, run.plan, metrics)
    independence = None if plan.ci is None else plan.independence
    scored = run.score(metrics, levels, independence=independence, needs=needs, **options)
    return [table_of(plan, level, metrics) for level in scored]


def needed_for_table(
    plan: Plan, metrics: Sequence[Metric], bound: Sequence[BoundMetrics]
) -> list[Term]:
    """Returns the extra statistics that intervals and counts of units need."""
    needed = []
    if plan.grain.units is not None:
        needed += [own.scores[metric].size for own in bound for metric in metrics]
    if plan.ci is not None:
        needed += needed_for_intervals(plan, metrics, bound)
    return needed


@np.errstate(all="ignore")
def table_of(plan: Plan, level: Level, metrics: Sequence[Metric]) -> LevelTable:
    """Reads a scored level's columns, as `regr_eval` names them."""
    columns = {name: level.counts(name) for name in plan.counts if name in level.bound[0].counts}
    ends = {} if plan.ci is None else intervals(plan, level, metrics)
    found = at_once(level.stats.size, *(partial(level.scores, metric) for metric in metrics))
    for metric, scores in zip(metrics, found, strict=True):
        factor = metric._factor(plan.percent)
        columns[metric.name] = scores if factor == 1 else factor * scores
        if plan.grain.units is not None:
            columns[f"{metric.name}_units"] = level.sizes(metric)
        if plan.ci is not None:
            for end, values in zip(_ENDS, ends.get(metric, [scores * np.nan] * 2), strict=True):
                columns[metric.name + end] = factor * values
    return LevelTable(level.rows.labelled(level.stats), columns)
