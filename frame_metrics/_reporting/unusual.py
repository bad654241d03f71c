"""The report's section on segments that are bad for their size."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from frame_metrics._calls.segments.rounds import CONTEXT, Hunt
from frame_metrics._calls.segments.search import Settings
from frame_metrics._calls.segments.splits import read_among
from frame_metrics._calls.segments.worst_segments import can_search
from frame_metrics._checks import is_label
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.bins import Bins
from frame_metrics._groups.keys import Key, as_list
from frame_metrics._hosts.frame import Frame, LocalFrame
from frame_metrics._reporting import answer, markup, words
from frame_metrics._reporting.figures import score_cell
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.study import WAPE, Study
from frame_metrics._scoring.influence import FEWEST_UNITS
from frame_metrics._typing import KeySpec

_MOST_SEARCHED_MODELS = 4
_FEWEST_ROWS = 30
# With no test to weed them out, segments are shown from this multiple of the rest's score.
_NOTABLE = 1.1
_TOP = 10
_BINS = 5


def unusual_segments(
    study: Study, glossary: words.Glossary, among: KeySpec, tables: dict[str, Any]
) -> Iterator[str]:
    """The page shows the best model's, and `tables` gets those of the best few."""
    frame, is_tested = study.plan.frame, study.plan.cluster is not None
    bins: int | None = _BINS
    if among is None:  # Keys name things, so numeric ones are not binned.
        specs = (key.name if _is_column(frame, key) else key.spec for key in study.by)
        among = [s for s in specs if is_label(s.column if isinstance(s, Bins) else s)]
        bins = None
        if len(study.by) == 1 and study.plan.cluster == study.by:
            is_tested = False  # Each segment is one cluster, which no test can judge.
    if not isinstance(frame, LocalFrame) or not as_list(among):
        return
    metric, columns_searched = _metric(study), read_among(frame, among)
    settings, searched = Settings(2, _FEWEST_ROWS, 0.05, is_tested), {}
    for model in study.order[:_MOST_SEARCHED_MODELS]:
        if math.isfinite(study.overall(WAPE.name if metric.name == "wape" else metric.name)[model]):
            plan = study.of_rows(model, (metric, *CONTEXT))
            plan = plan if is_tested else replace(plan, cluster=None)
            hunt = Hunt(frame, plan, columns_searched, bins, _TOP, settings)
            searched[model] = hunt.run()
            table = frame.host.frame(hunt.columns(searched[model]))
            tables[f"worst segments of {study.names[model]}"] = table
    if study.best not in searched:
        return

    yield tag("h3" if study.by else "h2", "Unusually bad for their size")
    yield note(_introduction(study, glossary.name(metric), is_tested))
    records = searched[study.best]
    if not is_tested:
        rest = f"{metric.name}_rest"
        records = [r for r in records if not r[metric.name] <= _NOTABLE * r[rest]]
    if not records:
        yield tag("p", "No segment is both large enough to judge and clearly worse than the rest.")
        return
    scale, title = 100 if study.options.percent else 1, words.title(metric)
    columns = [
        (title, [score_cell(study, metric, r[metric.name]) for r in records]),
        (
            f"{title} elsewhere",
            [score_cell(study, metric, r[f"{metric.name}_rest"]) for r in records],
        ),
        ("share of error", [words.share(r["error_share"] / scale) for r in records]),
        ("share of rows", [words.share(r["row_share"] / scale) for r in records]),
        ("mean actual", [words.number(r["mean_actual"]) for r in records]),
    ]
    yield markup.table("segment", [record["segment"] for record in records], columns)
    if not is_tested and len(records) == _TOP:
        yield note(f"The list stops at {_TOP}.")
    elif is_tested and records[0]["n_left_out"]:
        yield note(f"{records[0]['n_left_out']:,} more findings are not listed.")


def _is_column(frame: Frame, key: Key) -> bool:
    """Whether it is one of the frame's own columns, however it was given."""
    if isinstance(key.spec, Bins) or frame.labels.count(key.name) != 1:
        return False
    return frame.field("by", key.name) is key.field


def _introduction(study: Study, metric: str, is_tested: bool) -> str:
    contrast = "The list above favours large segments. " if study.by else ""
    if not study.is_of_rows:
        contrast += "This one scores single rows, so its figures differ from the others. "
    text = (
        f"{contrast}Here are the segments of {_FEWEST_ROWS} rows or more where the {metric} of "
        f"{words.short(study.names[study.best])} is higher than in the other rows"
    )
    if not is_tested:
        return f"{text}, by over {_NOTABLE - 1:.0%}. Whether that could be chance was not tested."
    text = f"{text}. They are unlikely to be chance, {answer.assumption(study)}."
    return f"{text} A segment must span {FEWEST_UNITS} of those." if study.plan.cluster else text


def _metric(study: Study) -> Metric:
    """One that does not grow with the size of the actuals."""
    ranking = study.ranking
    is_relative = ranking.unit in ("ratio", "none") and ranking.direction == "minimize"
    return ranking if is_relative and can_search(ranking) else CATALOGUE["wape"]
