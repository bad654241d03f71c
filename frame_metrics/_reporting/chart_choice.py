"""This module scores one metric for a chart, and chooses the chart that suits the keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import Model
from frame_metrics._groups.bins import Bins, Cut, Edges
from frame_metrics._groups.calendars import RegularCalendar, period_for
from frame_metrics._groups.columns import microseconds
from frame_metrics._groups.keys import FieldKey, FieldKeys, union, windows_in
from frame_metrics._reporting import charts, words
from frame_metrics._reporting.drawing import ChartData, distinct
from frame_metrics._scoring.evaluation import evaluate
from frame_metrics._scoring.plan import Grain, Plan
from frame_metrics._scoring.run import start

MOST_POINTS = 500


def chart_data(
    plan: Plan,
    metrics: tuple[Metric, ...],
    keys: FieldKeys,
    models: Sequence[Model],
    grain: Grain | None = None,
) -> ChartData:
    """Scores the metrics, and returns the data for a chart of the first."""
    [level] = evaluate(start(plan), metrics, [keys], models=models, grain=grain)
    names = distinct(plan.forecasts.names[model.index] for model in models)
    return ChartData(level, metrics[0], names, plan.percent, plan.ci).of(metrics[0])


def by_segment(plan: Plan, metric: Metric, kind: str, top: int | None) -> Any:
    data, keys = chart_data(plan, (metric,), plan.by, plan.models), plan.by
    dated = [key for key in keys if charts.is_dated(data.level.groups, key)]
    if kind == "auto":
        kind = "heatmap" if len(keys) == 2 else "line" if len(keys) == len(dated) == 1 else "bars"
    if kind == "line":
        if not 1 <= len(keys) <= 2:
            raise ValueError("kind='line' needs by to be a key to run along, and at most one more.")
        return line(plan, data, keys, (dated or keys)[0], plan.models, top)
    if kind == "heatmap":
        if len(keys) != 2:
            raise ValueError("kind='heatmap' needs by to be two keys.")
        return charts.heatmap(data, top)
    return charts.bars(data, top)


def line(
    plan: Plan,
    data: ChartData,
    keys: FieldKeys,
    along: FieldKey,
    models: Sequence[Model],
    top: int | None = None,
) -> Any:
    """Draws a line. Past `MOST_POINTS` times, each point pools the rows of a stretch of time."""
    steps, backend = data.level.groups.parents((along,))[0], plan.frame.backend
    is_dated = charts.is_dated(steps, along)
    can_pool = not windows_in((along,)) and (is_dated or backend.is_numeric(steps.keys[along]))
    if steps.size <= MOST_POINTS or not can_pool:
        return charts.line(data, along, top)
    times = microseconds(backend.times(steps.keys[along]))
    first, last = np.min(times[np.isfinite(times)]), np.max(times[np.isfinite(times)])
    edges = np.linspace(first, last, MOST_POINTS + 1)
    cut: Cut = Edges(tuple(edges[1:-1].tolist()))
    if is_dated:
        cut = RegularCalendar(period_for(last - first, MOST_POINTS))
    stretch = plan.frame.bin_key("by", along.field, Bins(along.name, cut))
    # Each sum and unit is still that of one time.
    grain = Grain(*(None if own is None else union(own, (along,)) for own in plan.grain))
    keys = tuple(stretch if own is along else own for own in keys)
    pooled = chart_data(plan, (data.metric,), keys, models, grain)
    if isinstance(cut, RegularCalendar):
        note = f"Each point pools the rows of one {words.period(cut.every)}."
        return charts.line(pooled, stretch, top, note)
    ranges = backend.intervals([-np.inf, *edges[1:-1].tolist(), np.inf], np.arange(MOST_POINTS))
    numbers = {label: i for i, label in enumerate(backend.to_list(ranges))}
    bins = [numbers.get(own, -1) for own in backend.to_list(pooled.level.groups.keys[stretch])]
    centres = np.append((edges[:-1] + edges[1:]) / 2, np.nan)[bins]
    note = f"Each point pools the rows of one of {MOST_POINTS} stretches."
    return charts.line(pooled, stretch, top, note, centres=centres)
