"""This module writes the report's sections on where the error is, and where it is high."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from frame_metrics._backends.frame import Frame, LocalFrame
from frame_metrics._calls.segments.rounds import SegmentSearch
from frame_metrics._calls.segments.search import Settings
from frame_metrics._calls.segments.splits import read_among
from frame_metrics._calls.segments.worst_segments import can_search
from frame_metrics._checks import is_label
from frame_metrics._groups.bins import Bins
from frame_metrics._groups.keys import FieldKey, as_list, union
from frame_metrics._reporting import markup, words
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.report_data import (
    ERROR,
    MAE,
    WAPE,
    ReportData,
    Section,
    segment_labels,
    segment_name,
)
from frame_metrics._scoring.evaluation import schema_of
from frame_metrics._scoring.influence import FEWEST_UNITS
from frame_metrics._scoring.plan import BY_ROW, Independence
from frame_metrics._scoring.result import LevelTable
from frame_metrics._scoring.run import Run
from frame_metrics._typing import KeySpec

MOST_LISTED_ROWS = 5_000
_MOST_SEARCHED_MODELS = 4
_FEWEST_ROWS = 30
_TOP = 10
_BINS = 5


def error_section(report: ReportData) -> Section:
    """Lists every segment in order of its share of the focus's absolute error."""
    if not report.segment_keys:
        return Section()
    table, plan = _errors_by_segment(report), report.plan
    own = {name: values[0] for name, values in table.columns.items()}
    shares, running, sizes = (
        own[name] / report.whole for name in ("error_share", "cumulative_share", "row_share")
    )

    def listed(part: slice) -> str:
        at = np.arange(table.groups.size)[part]
        columns: list[tuple[str, Sequence[str]]] = [
            ("share of error", [markup.bar(words.share(s), s / shares[0]) for s in shares[at]]),
            ("running total", [words.share(share) for share in running[at]]),
            ("share of rows", [words.share(share) for share in sizes[at]]),
            (report.unit, [words.count(n) for n in own["n"][at]]),
            *[("rows missing", [words.count(n) for n in own["n_missing"][at]])]
            * bool(own["n_missing"].any()),
            *((words.title(m), report.cells(table, m, (0, at))) for m in plan.metrics),
        ]
        return markup.table(words.key_names(table.groups), segment_labels(table, at), columns)

    remark = f"Every segment, in order of its share of the absolute error of {report.name}."
    if plan.grain.sum_to is not None and not set(report.segment_keys) <= set(plan.grain.sum_to):
        remark += " Each is scored on its own sums, which are not those of the overall score."
    first = markup.how_many(len(shares))
    html = [tag("h2", "Where the error is"), note(remark), listed(slice(first))]
    if (more := min(len(shares), MOST_LISTED_ROWS) - first) > 0:
        summary = tag("summary", f"The next {more:,} segments")
        html.append(tag("details", summary, listed(slice(first, MOST_LISTED_ROWS))))
    html.append(markup.rest_in_workbook(len(shares) - MOST_LISTED_ROWS))
    if len(shares) < 2 or np.isnan(shares).any():
        return Section(html=html)
    text = f"It has {words.share(shares[0])} of the error, on {words.share(sizes[0])} of the rows."
    if (half := int(running.searchsorted(0.5 - 1e-9)) + 1) > 1:
        held = words.share(running[half - 1])
        text += f" The top {half:,} of the {len(shares):,} segments have {held} of the error."
    return Section([(f"The largest share of error is in {segment_name(table, 0)}.", text)], html)


def _errors_by_segment(report: ReportData) -> LevelTable:
    plan, keys, focus = report.plan, report.segment_keys, report.focus
    level, scores = report.levels[frozenset(keys)], report.scores[frozenset(keys)]
    errors = level.scores(ERROR)[focus]
    if plan.grain.units is not None:  # A mean over units is no part of a whole.
        grain = plan.grain._replace(units=None)
        [errors] = report.run.score((ERROR,), [keys], models=[report.model], grain=grain)[0].scores(
            ERROR
        )
    rows = level.counts(plan.row_count)[focus]
    errors = np.where(np.isnan(errors) & ~np.isnan(report.total.scores(MAE)[focus]), 0, errors)
    order = np.argsort(-errors, kind="stable")
    shares = report.whole * errors[order] / errors.sum()
    added = {
        "sum_abs_error": errors[order],
        "error_share": shares,
        "cumulative_share": shares.cumsum(),
        "row_share": report.whole * rows[order] / rows.sum(),
    }
    columns = {name: own[focus, order] for name, own in scores.columns.items()} | added
    table = LevelTable(
        scores.groups.take(order), {name: own[None] for name, own in columns.items()}
    )
    kinds = dict(schema_of(plan).columns) | dict.fromkeys(added, float)
    report.keep("error by segment", keys, table, list(kinds.items()), models=[focus])
    return table


def search_section(report: ReportData, among: KeySpec) -> Section:
    """Lists the segments whose score is higher than that of the other rows."""
    plan, frame, ranking = report.plan, report.plan.frame, report.ranking
    bins = None if among is None else _BINS  # Keys name things, so numeric ones are not binned.
    if among is None:
        specs = (key.name if _is_column(frame, key) else key.spec for key in plan.by)
        among = [s for s in specs if is_label(s.column if isinstance(s, Bins) else s)]
    if not isinstance(frame, LocalFrame) or not as_list(among):
        return Section()
    # The metric should not grow with the size of the actuals.
    is_relative = ranking.unit in ("ratio", "none") and ranking.direction == "minimize"
    metric = (
        ranking if is_relative and can_search(ranking) else WAPE if report.has_percentages else MAE
    )
    independence, (sum_to, units) = plan.independence, plan.grain
    if independence == Independence() and (units or sum_to):  # It is they that are independent.
        independence = Independence((units or union(plan.by, sum_to or ()),))
    searched, found = read_among(frame, among), {}
    run, untested = Run(plan, frame.load()), Settings(2, 1, 0.05, None)
    attempts = [Settings(2, _FEWEST_ROWS, 0.05, independence)] if independence else []
    for i in dict.fromkeys([report.focus, *report.order[:_MOST_SEARCHED_MODELS]]):
        if not np.isfinite(report.total.scores(metric)[i, 0]):
            continue
        for settings in (*attempts, untested):
            search = SegmentSearch(plan, metric, searched, bins, _TOP, settings)
            if records := search.run(run, plan.models[i]):
                break
        columns = search.columns(records)
        columns["rule"] = columns.pop("rule")  # It is JSON, so it goes last.
        found[i] = records, settings.is_tested
        report.add(
            f"worst segments of {plan.forecasts.names[i]}", frame.backend.frame(columns), metric
        )
    records, is_tested = found.get(report.focus, ([], False))
    if not records:
        return Section()

    title = words.title(metric)
    text = (
        f"In these segments the {title} of {report.name} is higher than in the other rows. Their "
        f"extra error, which orders them, is how much more they miss than at the usual {title}. "
    )
    if is_tested:
        text += "These gaps are unlikely to be chance."
    elif independence:
        text += (
            f"None is shown to be more than chance. A segment with under {_FEWEST_ROWS} rows, or "
            f"under {FEWEST_UNITS} independent groups of rows, could not be tested."
        )
    else:
        text += "Whether that could be chance was not tested."
    text += " Single rows are scored here, unlike above." * (plan.grain != BY_ROW)

    def column(name: str, show: Any) -> list[str]:
        return [show(record[name]) for record in records]

    cells = [
        ("extra error", column("excess", words.number)),
        (title, column(metric.name, partial(report.cell, metric))),
        (f"{title} elsewhere", column(f"{metric.name}_rest", partial(report.cell, metric))),
        ("rows", column("n", words.count)),
        ("mean actual", column("mean_actual", words.number)),
    ]
    table = markup.table("segment", column("segment", str), cells)
    more = note(f"The list stops at {_TOP}.") if len(records) == _TOP else ""
    return Section(html=[tag("h2", f"Where the {title} is higher"), note(text), table, more])


def _is_column(frame: Frame, key: FieldKey) -> bool:
    """Tells whether a key is one of the frame's own columns, however it was given."""
    if key.stored is None or frame.labels.count(key.name) != 1:
        return False
    return frame.field("by", key.name) is key.field
