"""The report's section on time: the score along it, and what moved it last."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from frame_metrics._calls.explain_change import can_be_split
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.keys import Key
from frame_metrics._reporting import markup, pictures, words
from frame_metrics._reporting.figures import score_cell, segment_labels
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.study import WAPE, Study
from frame_metrics._scoring.change import Change
from frame_metrics._scoring.scores import Scores

_TOP_SEGMENTS = 10
_MOST_LINES = 6


def movement(study: Study, glossary: words.Glossary, tables: dict[str, Any]) -> Iterator[str]:
    time = study.time
    if time is None or not study.overall("n")[study.best]:
        return
    metric = study.ranking
    # Unlike RMSE, WAPE does not move with the volume of a period.
    if metric is CATALOGUE["rmse"] and math.isfinite(study.overall(WAPE.name)[study.best]):
        metric = CATALOGUE["wape"]
    yield tag("h2", "Is it moving?")
    yield note(f"{glossary.name(metric)} over time.")
    plan = replace(study.of_models(study.order[:_MOST_LINES], (metric,)), levels=((time,),))
    picture = pictures.picture_of(plan)
    yield markup.charts(pictures.line(plan, picture, time))
    is_known = plan.frame.host.typed(picture.level.groups.keys[time]).is_known
    if np.count_nonzero(is_known & (picture.level.columns["n"][0] > 0)) > 1:
        yield from _change(
            study, metric if can_be_split(metric) else CATALOGUE["mae"], time, tables
        )


def _change(study: Study, metric: Metric, time: Key, tables: dict[str, Any]) -> Iterator[str]:
    keys = tuple(key for key in study.by if key is not time)
    plan = replace(study.of_models([study.best], (metric,)), levels=((*keys, time),))
    change = Change(replace(plan, options=replace(plan.options, ci=None), keys=keys), time)
    [explained] = change.explain()
    level = explained.scores
    columns = {name: own[0] for name, own in level.columns.items()}
    tables["change"] = Scores(change.heading(), [level]).to_frame()
    before, after = (words.short(words.key(period)) for period in explained.periods)

    def signed(value: float) -> str:
        text = words.score(value, metric, study.options.percent).replace("%", " points")
        return f"+{text}" if value > 0 else text

    title, (first, last) = words.title(metric), explained.overall[0]
    text = (
        f"The {title} of {words.short(study.names[study.best])} went from "
        f"{words.score(first, metric, study.options.percent)} in {before} to "
        f"{words.score(last, metric, study.options.percent)} in {after}."
    )
    if keys and any(g is not None and not set(keys) <= set(g) for g in (plan.sum_to, plan.units)):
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
        (f"{title} {name}", [score_cell(study, metric, v) for v in columns[name][top]])
        for name in ("before", "after")
    ]
    cells += [
        (heading, [signed(v) for v in columns[name][top]]) for name, heading in effects.items()
    ]
    yield markup.table(words.key_names(level.groups), segment_labels(level, top), cells)
    if level.groups.size > len(top):
        yield note(f"These are the {len(top)} largest parts, of {level.groups.size:,} segments.")
