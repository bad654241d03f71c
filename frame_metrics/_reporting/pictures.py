"""Scores a plan for a chart of one metric, and chooses the chart."""

from dataclasses import replace
from typing import Any

import numpy as np

from frame_metrics._groups.bins import Bins, Cut, Edges, as_positions
from frame_metrics._groups.calendars import Calendar, period_for
from frame_metrics._groups.columns import microseconds
from frame_metrics._groups.keys import Key, union
from frame_metrics._reporting import charts
from frame_metrics._reporting.drawing import Picture, distinct
from frame_metrics._scoring.evaluation import evaluate
from frame_metrics._scoring.intervals import has_interval
from frame_metrics._scoring.plan import Plan

MOST_POINTS = 500
_PERIODS = {
    "ms": "millisecond", "s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week",
    "mo": "month", "q": "quarter", "y": "year",
}  # fmt: skip


def picture_of(plan: Plan) -> Picture:
    """The plan has one metric and one level."""
    [level], [metric], options = evaluate(plan), plan.options.metrics, plan.options
    ci = options.ci if has_interval(plan, metric) else None
    return Picture(level, metric, distinct(plan.forecasts.names), options.percent, ci)


def by_segment(plan: Plan, kind: str, top: int | None) -> Any:
    picture, keys = picture_of(plan), plan.by
    dated = [key for key in keys if charts.is_dated(picture.level.groups, key)]
    if kind == "auto":
        kind = "heatmap" if len(keys) == 2 else "line" if len(keys) == len(dated) == 1 else "bars"
    if kind == "line":
        if not 1 <= len(keys) <= 2:
            raise ValueError("kind='line' needs by to be a key to run along, and at most one more.")
        return line(plan, picture, (dated or keys)[0], top)
    if kind == "heatmap":
        if len(keys) != 2:
            raise ValueError("kind='heatmap' needs by to be two keys.")
        return charts.heatmap(picture, top)
    return charts.bars(picture, top)


def line(plan: Plan, picture: Picture, key: Key, top: int | None = None) -> Any:
    """Past `MOST_POINTS` times, each point is the score of all the rows in a stretch of time."""
    steps, host = picture.level.groups.parents((key,))[0], plan.frame.host
    is_dated = charts.is_dated(steps, key)
    can_pool = key.along is None and (is_dated or host.is_numeric(steps.keys[key]))
    if steps.size <= MOST_POINTS or not can_pool:
        return charts.line(picture, key, top)
    times = microseconds(host.times(steps.keys[key]))
    first, last = np.min(times[np.isfinite(times)]), np.max(times[np.isfinite(times)])
    edges = np.linspace(first, last, MOST_POINTS + 1)
    cut: Cut = (
        Calendar(period_for(last - first, MOST_POINTS))
        if is_dated
        else Edges(tuple(edges[1:-1].tolist()))
    )
    [stretch] = plan.frame.keys("by", Bins(key.field, cut))
    level = tuple(stretch if own is key else own for own in plan.levels[0])
    # Each sum and unit is still that of one time.
    sum_to, units = (
        None if own is None else union(own, (key,)) for own in (plan.sum_to, plan.units)
    )
    pooled = picture_of(replace(plan, levels=(level,), sum_to=sum_to, units=units))
    if isinstance(cut, Calendar):
        return charts.line(
            pooled, stretch, top, f"Each point pools the rows of one {_PERIODS[cut.every.unit]}."
        )
    bins = as_positions(host.numbers(pooled.level.unlabelled[stretch]))
    centres = np.append((edges[:-1] + edges[1:]) / 2, np.nan)[bins]
    return charts.line(
        pooled,
        stretch,
        top,
        f"Each point pools the rows of one of {MOST_POINTS} stretches.",
        centres=centres,
    )
