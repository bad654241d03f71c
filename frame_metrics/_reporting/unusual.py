"""The report's section on segments that are bad for their size."""

import math
from collections.abc import Iterator
from typing import Any

from frame_metrics._backends.frame import Frame, LocalFrame
from frame_metrics._calls.segments.rounds import SegmentSearch
from frame_metrics._calls.segments.search import Settings
from frame_metrics._calls.segments.splits import read_among
from frame_metrics._calls.segments.worst_segments import can_search
from frame_metrics._checks import is_label
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.bins import Bins
from frame_metrics._groups.keys import FieldKey, as_list, union
from frame_metrics._reporting import answer, markup, words
from frame_metrics._reporting.figures import score_cell
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.report_data import ReportData
from frame_metrics._scoring.influence import FEWEST_UNITS
from frame_metrics._scoring.plan import BY_ROW, Independence
from frame_metrics._scoring.run import Run
from frame_metrics._typing import KeySpec

_MOST_SEARCHED_MODELS = 4
_FEWEST_ROWS = 30
# With no test to weed them out, segments are shown from this multiple of the rest's score.
_NOTABLE = 1.1
_TOP = 10
_BINS = 5


def unusual_segments(
    report: ReportData, glossary: words.Glossary, among: KeySpec, tables: dict[str, Any]
) -> Iterator[str]:
    """The page shows the best model's, and `tables` gets those of the best few."""
    plan, frame, independence = report.plan, report.plan.frame, report.plan.independence
    sum_to, units = plan.grain
    if independence == Independence() and (units or sum_to):  # It is they that are independent.
        independence = Independence((units or union(plan.by, sum_to or ()),))
    bins: int | None = _BINS
    if among is None:  # Keys name things, so numeric ones are not binned.
        specs = (key.name if _is_column(frame, key) else key.spec for key in report.by)
        among = [s for s in specs if is_label(s.column if isinstance(s, Bins) else s)]
        bins = None
        if len(report.by) == 1 and plan.independence == Independence((report.by,)):
            independence = None  # Each segment is one cluster, which no test can judge.
    if not isinstance(frame, LocalFrame) or not as_list(among):
        return
    metric, is_tested, searched = _metric(report), independence is not None, {}
    settings = Settings(2, _FEWEST_ROWS, 0.05, independence)
    search = SegmentSearch(plan, metric, read_among(frame, among), bins, _TOP, settings)
    run = Run(plan, frame.load())
    for model in report.order[:_MOST_SEARCHED_MODELS]:
        if math.isfinite(report.overall(metric)[model]):
            searched[model] = search.run(run, report.models[model])
            table = frame.backend.frame(search.columns(searched[model]))
            tables[f"worst segments of {report.names[model]}"] = table
    if report.best not in searched:
        return

    yield tag("h3" if report.by else "h2", "Unusually bad for their size")
    yield note(_introduction(report, glossary.name(metric), is_tested))
    records = searched[report.best]
    if not is_tested:
        rest = f"{metric.name}_rest"
        records = [r for r in records if not r[metric.name] <= _NOTABLE * r[rest]]
    if not records:
        yield tag("p", "No segment is both large enough to judge and clearly worse than the rest.")
        return
    scale, title = 100 if report.plan.percent else 1, words.title(metric)
    columns = [
        (title, [score_cell(report, metric, r[metric.name]) for r in records]),
        (
            f"{title} elsewhere",
            [score_cell(report, metric, r[f"{metric.name}_rest"]) for r in records],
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


def _is_column(frame: Frame, key: FieldKey) -> bool:
    """Whether it is one of the frame's own columns, however it was given."""
    if key.stored is None or frame.labels.count(key.name) != 1:
        return False
    return frame.field("by", key.name) is key.field


def _introduction(report: ReportData, metric: str, is_tested: bool) -> str:
    contrast = "The list above favours large segments. " if report.by else ""
    if report.plan.grain != BY_ROW:
        contrast += "This one scores single rows, so its figures differ from the others. "
    text = (
        f"{contrast}Here are the segments of {_FEWEST_ROWS} rows or more where the {metric} of "
        f"{words.short(report.names[report.best])} is higher than in the other rows"
    )
    if not is_tested:
        return f"{text}, by over {_NOTABLE - 1:.0%}. Whether that could be chance was not tested."
    text = f"{text}. They are unlikely to be chance, {answer.assumption(report)}."
    return (
        f"{text} A segment must span {FEWEST_UNITS} of those."
        if report.plan.independence != Independence()
        else text
    )


def _metric(report: ReportData) -> Metric:
    """One that does not grow with the size of the actuals."""
    ranking = report.ranking
    is_relative = ranking.unit in ("ratio", "none") and ranking.direction == "minimize"
    return ranking if is_relative and can_search(ranking) else CATALOGUE["wape"]
