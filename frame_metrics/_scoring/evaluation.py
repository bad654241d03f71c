"""The plain table of scores, which `regr_eval`, `quantile_eval` and the charts share."""

from collections.abc import Sequence

import numpy as np

from frame_metrics._formulas.binding import Line
from frame_metrics._formulas.terms import Term
from frame_metrics._scoring.influence import Spread
from frame_metrics._scoring.intervals import has_interval, intervals, needed_for_intervals
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.run import Level, Sample, measure_levels, open_rows, samples
from frame_metrics._scoring.scores import Heading, LevelScores, by_model, counts_of
from frame_metrics._typing import Array

_ENDS = ("_low", "_high")


def heading_of(plan: Plan) -> Heading:
    options = plan.options
    columns: list[tuple[str, type]] = [(name, int) for name in plan.counts]

    def add(stem: str, with_interval: bool) -> None:
        columns.append((stem, float))
        if with_interval:
            columns.extend((stem + end, float) for end in _ENDS)
        if plan.units is not None:
            columns.append((f"{stem}_units", int))

    if options.layout == "wide":
        for metric in options.metrics:
            add(metric.name, options.ci is not None and has_interval(plan, metric))
        return Heading(plan, columns)
    columns.append(("metric", str))
    add("value", options.ci is not None)
    suffixes = ("", *_ENDS, "_units")
    stacked = {m.name: {f"value{end}": m.name + end for end in suffixes} for m in options.metrics}
    return Heading(plan, columns, stacked)


@np.errstate(all="ignore")
def evaluate(plan: Plan) -> list[LevelScores]:
    scored = []
    for sample in samples(plan, Sample(open_rows(plan), plan.models, plan.levels)):
        lines = sample.lines(plan)
        for level in measure_levels(plan, sample, lines, needed_for_scores(plan, lines)):
            columns = score_columns(plan, sample, level, lines)
            scored.append(LevelScores.of(sample.rows, level.cells, columns))
    return scored


def needed_for_scores(plan: Plan, lines: Sequence[Line]) -> list[Term]:
    """Beyond the lines' own formulas."""
    needed = []
    if plan.units is not None:
        needed += [score.size for line in lines for score in line.scores]
    if plan.options.ci is not None:
        needed += needed_for_intervals(plan, lines)
    return needed


def score_columns(
    plan: Plan, sample: Sample, level: Level, lines: Sequence[Line]
) -> dict[str, Array]:
    cells = level.cells
    columns = counts_of(cells, lines, plan.counts)
    for i, metric in enumerate(plan.options.metrics):
        scores = [line.scores[i] for line in lines]
        factor = metric._factor(plan.options.percent)
        columns[metric.name] = by_model([cells[factor * score.value] for score in scores])
        if plan.units is not None:
            columns[f"{metric.name}_units"] = by_model([cells[score.size] for score in scores])
    if plan.options.ci is not None:
        columns |= _intervals(plan, Spread(plan, sample, level), lines)
    return columns


def _intervals(plan: Plan, spread: Spread, lines: Sequence[Line]) -> dict[str, Array]:
    metrics = plan.options.metrics
    chosen = [i for i, metric in enumerate(metrics) if has_interval(plan, metric)]
    found = intervals(
        plan, spread, [(metrics[i], line.scores[i]) for i in chosen for line in lines]
    )
    ends = np.full((len(metrics), len(lines), 2, spread.cells.size), np.nan)
    ends[chosen] = np.reshape(found, ends[chosen].shape)
    return {
        metric.name + end: metric._factor(plan.options.percent) * own[:, side]
        for metric, own in zip(metrics, ends, strict=True)
        for side, end in enumerate(_ENDS)
    }
