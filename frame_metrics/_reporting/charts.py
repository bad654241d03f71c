"""This module draws a metric by segment, as bars, lines or a heat map."""

import math
from dataclasses import replace
from typing import Any

import altair as alt
import numpy as np

from frame_metrics._formulas.metric import TARGETS
from frame_metrics._groups.bins import BinKey
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Key
from frame_metrics._reporting import words
from frame_metrics._reporting.drawing import (
    WIDTH,
    ChartData,
    chart_of,
    colour,
    distinct,
    label_limit,
    one_per_model,
    plain,
)
from frame_metrics._typing import Array

TOP = 20
# Up to this many numbers are taken for steps such as horizons, and more for identifiers.
MOST_STEPS = 60
_MOST_LINES = 8


def has_order(groups: GroupStats, key: Key) -> bool:
    column = groups.keys[key]
    if isinstance(key, BinKey) or groups.backend.is_ordered_category(column):
        return True
    kind = groups.backend.typed(column).kind
    if kind == "numbers":
        return groups.parents((key,))[0].size <= MOST_STEPS
    return kind in ("dates", "zoned times", "durations") or is_dated(groups, key)


def is_dated(groups: GroupStats, key: Key) -> bool:
    try:
        return groups.backend.time_kind("by", key.name, groups.keys[key]) != "numbers"
    except TypeError:
        return False


def bars(data: ChartData, top: int | None) -> Any:
    groups = data.level.groups
    keeps_order = all(has_order(groups, key) for key in groups.keys)
    most = top or (MOST_STEPS if keeps_order else TOP)
    shown = np.argsort(-data.badness(), kind="stable")[:most]
    if keeps_order:
        shown.sort()
    labels, notes = data.labels(shown), [data.interval_note]
    if groups.size > most:
        notes.append(
            f"The {most} worst of {groups.size:,} segments; {groups.size - most:,} are left out."
        )
    records = data.records(shown, segment=labels)
    for record in records:
        ends = [record["value"], record.get("high", data.best), data.best]
        record["end"] = max(end for end in ends if math.isfinite(end))
        if math.isfinite(record.get("high", math.nan)):  # A lone number would seem to be the end.
            record["text"] += f" ({data.show(record['low'])} to {data.show(record['high'])})"
    models = list(data.models)
    base = chart_of(records).encode(
        y=alt.Y(
            "segment:N",
            scale=alt.Scale(domain=labels),
            title=None,
            axis=alt.Axis(labelLimit=label_limit(labels, 130)),
        ),
        yOffset=alt.YOffset("model:N", scale=alt.Scale(domain=models)),
        tooltip=data.tooltip("segment:N"),
    )
    x = alt.X(
        "value:Q",
        title=data.title,
        scale=alt.Scale(zero=not data.best),
        axis=alt.Axis(format=data.format, tickCount=5),
    )
    layers = [
        base.mark_bar().encode(x, colour("model", models), x2=alt.datum(data.best)),
        base.mark_text(align="left", dx=4, fontSize=10).encode(x="end:Q", text="text:N"),
    ]
    if data.metric.direction in TARGETS:
        layers.append(_line_at(records, x=alt.datum(data.best)))
    if data.ci:
        layers.append(base.mark_rule(color="#1a202c").encode(x="low:Q", x2="high:Q"))
    height = max(len(shown), 1) * (8 + 13 * len(models))
    return alt.layer(*layers).properties(title=data.heading(*notes), width=WIDTH, height=height)


def _line_at(records: list[dict[str, Any]], **position: Any) -> Any:
    """Returns a rule at a metric's best value."""
    once = chart_of(records).transform_aggregate(rows="count()")
    return once.mark_rule(color="#1a202c").encode(**position)


def _axis_of(data: ChartData, key: Key, centres: Array | None) -> tuple[Any, list[Any]]:
    """Returns the horizontal axis, and each group's place on it, or None."""
    groups, title = data.level.groups, plain(key.name)
    backend, column = groups.backend, groups.keys[key]
    if is_dated(groups, key):
        times = backend.times(column, local=True).astype("M8[ms]")
        places = _or_none(times.view(np.int64), ~np.isnat(times))
        # As UTC, the axis shows the data's own clock wherever the chart is opened.
        return alt.X(
            "time:T", scale=alt.Scale(type="utc"), title=title, axis=alt.Axis(tickCount=5)
        ), places
    if centres is not None or backend.is_numeric(column):
        numbers = backend.numbers(column) if centres is None else centres
        places = _or_none(numbers, np.isfinite(numbers))
        return alt.X("time:Q", scale=alt.Scale(zero=False), title=title), places
    if not has_order(groups, key):
        raise ValueError(
            f"kind='line' runs along the first key, and {key.name!r} has no order. Pass dates, "
            "numbers, durations, fm.bins or ordered categories first."
        )
    steps, step = groups.parents((key,))
    labels = distinct(words.group_labels(steps))
    is_known = backend.typed(steps.keys[key]).is_known
    domain = [label for label, known in zip(labels, is_known, strict=True) if known]
    x = alt.X(
        "time:O",
        scale=alt.Scale(domain=domain),
        title=title,
        axis=alt.Axis(labelOverlap=True, labelLimit=label_limit(domain, 180)),
    )
    return x, [labels[i] if is_known[i] else None for i in step.group]


def _or_none(values: Array, is_known: Array) -> list[Any]:
    return [v if known else None for v, known in zip(values.tolist(), is_known, strict=True)]


def line(
    data: ChartData, key: Key, top: int | None, *notes: str, centres: Array | None = None
) -> Any:
    """Draws along `key`, with a line for each value of any other. `centres` places its bins."""
    groups = data.level.groups
    x, places = _axis_of(data, key, centres)
    is_shown = np.array([place is not None for place in places], bool)
    notes += (data.interval_note, "" if is_shown.all() else "Rows with no time are left out.")
    fields: dict[str, list[Any]] = {"time": places}
    colours = colour("model", data.models)
    if others := tuple(other for other in groups.keys if other is not key):
        lines, of_group = groups.parents(others)
        most = top or _MOST_LINES
        largest = np.sort(np.argsort(-of_group.add(data.level.columns["n"].max(axis=0)))[:most])
        names = dict(zip(largest, distinct(words.group_labels(lines.take(largest))), strict=True))
        is_shown &= np.isin(of_group.group, largest)
        fields["line"] = [names.get(i) for i in of_group.group]
        colours = colour("line", list(names.values()), plain(words.key_names(lines)))
        if lines.size > most:
            notes += (f"The {most} largest of {lines.size:,} segments.",)
    shown = np.flatnonzero(is_shown)
    fields = {name: [values[i] for i in shown] for name, values in fields.items()}
    records = data.records(shown, segment=data.labels(shown), **fields)
    if any(record["n"] and not math.isfinite(record["value"]) for record in records):
        notes += ("A gap is an undefined or infinite score.",)
    base = chart_of(records).encode(x, colours)
    y = alt.Y("value:Q", title=data.title, axis=alt.Axis(format=data.format))
    chart = base.mark_line(point=len(shown) <= MOST_STEPS).encode(
        y, tooltip=data.tooltip("segment:N")
    )
    if data.ci:
        chart = base.mark_area(opacity=0.2).encode(y="low:Q", y2="high:Q") + chart
    if data.metric.direction in TARGETS:
        chart += _line_at(records, y=alt.datum(data.best))
    chart = chart.properties(width=WIDTH, height=200)
    return (one_per_model(chart, data.models) if others else chart).properties(
        title=data.heading(*notes)
    )


def heatmap(data: ChartData, top: int | None) -> Any:
    groups, badness = data.level.groups, data.badness()
    keep = np.ones(groups.size, bool)
    axes = []
    for key in groups.keys:
        values, of_group = groups.parents((key,))
        worst = of_group.largest(np.where(keep, badness, -np.inf))
        most = top or (MOST_STEPS if has_order(groups, key) else TOP)
        chosen = np.intersect1d(np.argsort(-worst, kind="stable")[:most], of_group.group[keep])
        keep &= np.isin(of_group.group, chosen)
        labels = dict(zip(chosen, distinct(words.group_labels(values.take(chosen))), strict=True))
        axes.append(
            (plain(key.name), list(labels.values()), [labels.get(i) for i in of_group.group])
        )
    shown = np.flatnonzero(keep)
    (row_title, down, rows), (column_title, across, columns) = axes
    data = replace(data, ci=None)
    records = data.records(shown, row=[rows[i] for i in shown], column=[columns[i] for i in shown])
    is_crowded = max(map(len, across), default=0) * len(across) >= 45
    base = chart_of(records).encode(
        alt.Y(
            "row:N",
            scale=alt.Scale(domain=down),
            title=row_title,
            axis=alt.Axis(labelLimit=label_limit(down, 110)),
        ),
        alt.X(
            "column:N",
            scale=alt.Scale(domain=across),
            title=column_title,
            axis=alt.Axis(
                labelAngle=-45 if is_crowded else 0,
                labelOverlap=True,
                labelLimit=label_limit(across, 180),
            ),
        ),
        tooltip=data.tooltip("row:N", "column:N"),
    )
    notes = []
    if len(shown) < groups.size:
        notes.append(
            f"The worst rows and columns; {groups.size - len(shown):,} of {groups.size:,} "
            "segments are left out."
        )
    if len(shown) < len(down) * len(across):
        notes.append("A grey cell has no rows.")
    texts = base.mark_text(fontSize=10).encode(text="text:N")
    if len(across) > 7:
        texts = texts.encode(text=alt.value("?")).transform_filter("!isValid(datum.value)")
        if not all(math.isfinite(record["value"]) for record in records):
            notes.append("? is an undefined or infinite score.")
    legend = alt.Legend(orient="bottom", format=data.format)
    fill = alt.Color("value:Q", title=data.title, scale=_shades(data, records), legend=legend)
    layers = (base.mark_rect(stroke="white").encode(fill) + texts).properties(
        width=WIDTH, height=22 * max(len(down), 1), view=alt.ViewBackground(fill="#c3cad4")
    )
    return one_per_model(layers, data.models).properties(title=data.heading(*notes))


def _shades(data: ChartData, records: list[dict[str, Any]]) -> Any:
    """Returns the scale of colours, on which a better score is paler."""
    metric = data.metric
    if metric.direction not in TARGETS:
        return alt.Scale(scheme="lightorange", reverse=metric.direction == "maximize")
    target = data.best
    misses = [abs(record["value"] - target) for record in records if math.isfinite(record["value"])]
    reach = max(misses, default=0) or 1
    return alt.Scale(
        domain=[target - reach, target, target + reach],
        range=["#5b9bd5", "#ffffff", "#f08a4b"],
        interpolate="rgb",
    )
