"""The report's section on time: the score along it, and what moved it last."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from frame_metrics._calls.explain_change import can_be_split
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.keys import Key
from frame_metrics._reporting import chart_choice, markup, words
from frame_metrics._reporting.figures import score_cell, segment_labels
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.report_data import WAPE, ReportData
from frame_metrics._scoring.change import Change
from frame_metrics._scoring.result import Schema

_TOP_SEGMENTS = 10
_MOST_LINES = 6


def movement(report: ReportData, glossary: words.Glossary, tables: dict[str, Any]) -> Iterator[str]:
    time = report.time
    if time is None or not report.overall("n")[report.best]:
        return
    metric = report.ranking
    # Unlike RMSE, WAPE does not move with the volume of a period.
    if metric is CATALOGUE["rmse"] and math.isfinite(report.overall(WAPE)[report.best]):
        metric = CATALOGUE["wape"]
    yield tag("h2", "Is it moving?")
    yield note(f"{glossary.name(metric)} over time.")
    plan, models = report.plan, [report.models[i] for i in report.order[:_MOST_LINES]]
    data = chart_choice.chart_data(plan, metric, (time,), models)
    yield markup.charts(chart_choice.line(plan, data, (time,), time, models))
    is_known = plan.frame.backend.typed(data.level.groups.keys[time]).is_known
    if np.count_nonzero(is_known & (data.level.columns["n"][0] > 0)) > 1:
        yield from _change(
            report, metric if can_be_split(metric) else CATALOGUE["mae"], time, tables
        )


def _change(report: ReportData, metric: Metric, time: Key, tables: dict[str, Any]) -> Iterator[str]:
    keys = tuple(key for key in report.by if key is not time)
    plan, change = report.plan, Change(report.plan, metric, time)
    [explained] = change.explain(report.run, [keys], [report.models[report.best]])
    level = explained.scores
    columns = {name: own[0] for name, own in level.columns.items()}
    names = [plan.forecasts.names[report.best]] if report.has_rivals else None
    tables["change"] = Schema(plan.frame, keys, False, names, change.columns()).to_frame([level])
    before, after = (words.short(words.key(period)) for period in explained.periods)

    def signed(value: float) -> str:
        text = words.score(value, metric, report.plan.percent).replace("%", " points")
        return f"+{text}" if value > 0 else text

    title, (first, last) = words.title(metric), explained.overall[0]
    text = (
        f"The {title} of {words.short(report.names[report.best])} went from "
        f"{words.score(first, metric, report.plan.percent)} in {before} to "
        f"{words.score(last, metric, report.plan.percent)} in {after}."
    )
    if keys and any(g is not None and not set(keys) <= set(g) for g in plan.grain):
        text = f"Scored within each segment, unlike in the chart, t{text[1:]}"
    if not keys or not math.isfinite(last - first):
        yield tag("p", text)
        return
    rate, mix = (signed(columns[name].sum()) for name in ("rate_effect", "mix_effect"))
    yield tag(
        "p",
        f"{text} Of that change, {rate} comes from segments getting better or worse, and {mix} "
        "from their growing or shrinking.",
    )
    top = np.argsort(-abs(columns["effect"]), kind="stable")[:_TOP_SEGMENTS]
    effects = {
        "effect": "part of the change",
        "rate_effect": "better or worse",
        "mix_effect": "grew or shrank",
    }
    cells = [
        (f"{title} {name}", [score_cell(report, metric, v) for v in columns[name][top]])
        for name in ("before", "after")
    ]
    cells += [
        (heading, [signed(v) for v in columns[name][top]]) for name, heading in effects.items()
    ]
    yield markup.table(words.key_names(level.groups), segment_labels(level, top), cells)
    if level.groups.size > len(top):
        yield note(f"These are the {len(top)} largest parts, of {level.groups.size:,} segments.")
