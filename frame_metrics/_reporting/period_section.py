"""This module writes the report's section on time: the latest period, and what moved it."""

from typing import Any

import numpy as np

from frame_metrics._calls.explain_change import can_be_split
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.bins import BinKey, Bins
from frame_metrics._groups.calendars import DAY, WEEK, Duration, RegularCalendar, step_of
from frame_metrics._groups.columns import microseconds
from frame_metrics._groups.keys import FieldKey, union
from frame_metrics._reporting import chart_choice, markup, words
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.report_data import (
    BIAS,
    MAE,
    PBIAS,
    WAPE,
    ReportData,
    Section,
    segment_labels,
    segment_name,
)
from frame_metrics._scoring.change import Change
from frame_metrics._scoring.plan import BY_ROW, Grain
from frame_metrics._scoring.result import LevelTable
from frame_metrics._scoring.run import start
from frame_metrics._typing import Array

_MOST_LINES = 6
# One day against the next says little, so times that span this many days are pooled into these.
_POOLS = ((120, Duration(1, "mo")), (14, Duration(1, "w")), (3, Duration(1, "d")))


def period_section(report: ReportData, metric: Metric | None, before: Any, after: Any) -> Section:
    """`metric` is the one that the caller chose, if any."""
    plan, time, model = report.plan, report.time, [report.model]
    if time is None or not len(times := _scored_times(report, time)):
        return Section()
    if metric is None or not can_be_split(metric):
        metric = WAPE if report.has_percentages else MAE
    period = time if before is not None or after is not None else _pooled(report, time, times)
    # Each sum and unit is still that of one time.
    grain = Grain(*(None if own is None else union(own, (time,)) for own in plan.grain))
    bias = PBIAS if report.has_percentages else BIAS
    shown = list(dict.fromkeys([report.focus, *report.order]))[:_MOST_LINES]
    models = [plan.models[i] for i in shown]
    data = chart_choice.chart_data(plan, (metric, bias), (period,), models, grain)
    drawn = (chart_choice.line(plan, data.of(m), (period,), period, models) for m in (metric, bias))
    table = data.level
    kinds = {"n": int, metric.name: float, bias.name: float}
    report.keep("periods", (period,), table, list(kinds.items()), metric, shown)
    html: list[str] = [tag("h2", "Over time"), markup.charts(*drawn)]

    labels = table.groups.backend.to_list(table.groups.keys[period])
    scored = [i for i, label in enumerate(labels) if label is not None and table.columns["n"][0, i]]
    if len(scored) < 2:
        return Section(html=html)
    remark = ""
    if after is None:
        rows = table.columns[plan.row_count][0, scored]
        if 2 * rows[-1] < rows[-2] or _goes_on(period, times):
            remark = (
                f" The {words.unit(period)} of {words.key(labels[scored[-1]])} is not complete."
            )
            scored = scored[:-1] if len(scored) > 2 else scored
        after = labels[scored[-1]]
    report.judged_by.append(metric)
    run, change = start(plan), Change(plan, metric, period, before, after)
    [total] = change.explain(run, [()], models=model, grain=grain)
    report.keep("total change", (), total, change.columns(), metric, [report.focus])
    own = {name: values[0, 0] for name, values in total.columns.items()}
    names = {side: words.span(period, own[f"period_{side}"]) for side in ("before", "after")}
    scores = {side: report.show(metric, own[side]) for side in names}
    title = words.title(metric)
    lead = f"In {names['after']}, the {title} of {report.name} was {scores['after']}"
    if scores["before"] != scores["after"] and not np.isnan(own["after"] - own["before"]):
        lead += f", {'up' if own['after'] > own['before'] else 'down'} from"
    else:
        lead += ", against"
    lead += f" {scores['before']} in {names['before']}."
    counts = [words.count(own[f"n_{side}"]) for side in names]
    html.append(
        markup.table(
            "period", [*names.values()], [(report.unit, counts), (title, [*scores.values()])]
        )
    )

    text, keys = "", tuple(key for key in plan.by if key is not time)
    if keys and np.isfinite(own["effect"]):
        [parts] = change.explain(run, [keys], models=model, grain=grain)
        if np.isclose(parts.columns["effect"].sum(), own["effect"], 1e-6, 1e-9 * abs(own["after"])):
            report.keep("change", keys, parts, change.columns(), metric, [report.focus])
            text, listed = _parts(report, metric, parts, own["effect"], names)
            html += listed
        else:
            html.append(note("The change is not split by segment, as sums or units span several."))
    return Section([(lead, text + remark)], html)


def _scored_times(report: ReportData, time: FieldKey) -> Array:
    """Returns the distinct local times at which the focus has scored rows, before any binning."""
    key = report.plan.frame.column_key(time.field)
    [level] = report.run.score((MAE,), [(key,)], models=[report.model], grain=BY_ROW)
    times = level.stats.backend.times(level.stats.keys[key], local=True)
    return np.asarray(times[(level.counts("n")[0] > 0) & ~np.isnan(times)])


def _pooled(report: ReportData, time: FieldKey, times: Array) -> FieldKey:
    """Returns the key of the periods to compare, which are longer than the time key's if needed."""
    if times.dtype.kind != "M":
        return time
    step = step_of(np.unique(times))
    if isinstance(time, BinKey):
        step = time.cut.every.length if isinstance(time.cut, RegularCalendar) else WEEK
    days = np.ptp(microseconds(times)) / DAY + 1
    for fewest, every in _POOLS:
        if days >= fewest and step < min(every.length, WEEK):
            bins = Bins(time.field.name, RegularCalendar(every), time.name)
            return report.plan.frame.bin_key("by", time.field, bins)
    return time


def _goes_on(period: FieldKey, times: Array) -> bool:
    """Tells whether the calendar has further times due in the last period."""
    if not isinstance(period, BinKey) or not isinstance(period.cut, RegularCalendar):
        return False
    return times.dtype.kind != "m" and period.cut.goes_on(times, microseconds(times).max(), 1)


def _parts(
    report: ReportData, metric: Metric, table: LevelTable, total: float, names: dict[str, str]
) -> tuple[str, list[str]]:
    """Returns a sentence on the segment that moved the score most, and the list of segments."""
    effects, title = table.columns["effect"][0], words.title(metric)
    top = np.argsort(-abs(effects), kind="stable")[: markup.how_many(len(effects))]
    top = top[np.argsort(-np.sign(total) * effects[top], kind="stable")]
    scores = {side: [report.cell(metric, v) for v in table.columns[side][0, top]] for side in names}
    scale = max(abs(effects).max(), 1e-3 * np.nanmax([0, *abs(table.columns["after"][0])]))
    parts = [words.change(effect, metric, report.plan.percent, scale) for effect in effects[top]]
    columns = [(f"{title} in {names[side]}", scores[side]) for side in names]
    html = [
        note(
            "Each segment's part of the change counts its own score and its size. Those that moved "
            "with the overall change come first. The parts of all segments add up to that change."
        ),
        markup.table(
            words.key_names(table.groups),
            segment_labels(table, top),
            [*columns, ("part of the change", parts)],
        ),
        markup.rest_in_workbook(len(effects) - len(top)),
    ]
    mover = int((np.sign(total) * effects).argmax())
    if not total or mover not in top:
        return "", html
    first, last = (report.show(metric, table.columns[side][0, mover]) for side in names)
    return (
        f"The largest part of that {'rise' if total > 0 else 'fall'} is in "
        f"{segment_name(table, mover)}, where the {title} went from {first} to {last}."
    ), html
