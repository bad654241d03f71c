"""A level's scores and keys as the cells of a table."""

import math

from frame_metrics._formulas.metric import Metric
from frame_metrics._reporting import words
from frame_metrics._reporting.markup import join, tag
from frame_metrics._reporting.study import MAE, Study
from frame_metrics._scoring.scores import LevelScores
from frame_metrics._typing import Array

_UNDEFINED = tag("span", "undefined", style="undefined")


def score_cell(study: Study, metric: Metric, value: float) -> str:
    return _UNDEFINED if math.isnan(value) else words.score(value, metric, study.options.percent)


def score_cells(
    study: Study, level: LevelScores, metric: Metric, models: Array, groups: Array
) -> list[str]:
    """For these pairs of a model and a group, each score with its interval if it has one."""
    scores = level.columns[metric.name][models, groups]
    if metric.direction == "zero":  # Misses that cancel leave only rounding error.
        size = level.columns[MAE.name][models, groups] if metric.unit == "actual" else 1
        scores[abs(scores) < 1e-10 * size] = 0
    cells = [score_cell(study, metric, score) for score in scores.tolist()]
    if f"{metric.name}_low" in level.columns:
        lows, highs = (
            level.columns[metric.name + end][models, groups] for end in ("_low", "_high")
        )
        for i, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
            if not math.isnan(low):
                text = f"{score_cell(study, metric, low)} to {score_cell(study, metric, high)}"
                cells[i] = join(cells[i], tag("span", text, style="range"))
    return cells


def segment_labels(level: LevelScores, groups: Array) -> list[str]:
    labels = words.group_labels(level.groups.take(groups))
    return [tag("span", text, style="null") if text == words.NULL_KEY else text for text in labels]
