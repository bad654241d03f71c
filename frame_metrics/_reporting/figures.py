"""A level's scores and keys as the cells of a table."""

import math

from frame_metrics._formulas.metric import Metric
from frame_metrics._reporting import words
from frame_metrics._reporting.markup import join, tag
from frame_metrics._reporting.report_data import MAE, ReportData
from frame_metrics._scoring.result import LevelTable
from frame_metrics._typing import Array

_UNDEFINED = tag("span", "undefined", style="undefined")


def score_cell(report: ReportData, metric: Metric, value: float) -> str:
    return _UNDEFINED if math.isnan(value) else words.score(value, metric, report.plan.percent)


def score_cells(
    report: ReportData, level: LevelTable, metric: Metric, models: Array, groups: Array
) -> list[str]:
    """For these pairs of a model and a group, each score with its interval if it has one."""
    keys = tuple(level.groups.keys)
    scores = report.scores(metric, keys)[models, groups]
    if metric.direction == "zero":  # Misses that cancel leave only rounding error.
        size = report.scores(MAE, keys)[models, groups] if metric.unit == "actual" else 1
        scores[abs(scores) < 1e-10 * size] = 0
    cells = [score_cell(report, metric, score) for score in scores.tolist()]
    if metric in report.plan.metrics and f"{metric.name}_low" in level.columns:
        lows, highs = (
            level.columns[metric.name + end][models, groups] for end in ("_low", "_high")
        )
        for i, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
            if not math.isnan(low):
                text = f"{score_cell(report, metric, low)} to {score_cell(report, metric, high)}"
                cells[i] = join(cells[i], tag("span", text, style="range"))
    return cells


def segment_labels(level: LevelTable, groups: Array) -> list[str]:
    labels = words.group_labels(level.groups.take(groups))
    return [tag("span", text, style="null") if text == words.NULL_KEY else text for text in labels]
