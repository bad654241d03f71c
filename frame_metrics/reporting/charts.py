"""Charts of a table of scores. Fields have fixed names, as Vega-Lite reads `.` and `[` in one."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np

from frame_metrics.metric import Metric
from frame_metrics.reporting.study import Sheet, Study, key_text, metric_title
from frame_metrics.source import Array

WIDTH = 340
_MOST_POINTS = 500
_COLOURS = ["#5b9bd5", "#ed8936", "#48a878", "#9f7aea", "#d9679f", "#8a97a8"]


def chart_of(records: Sequence[dict[str, Any]]) -> Any:
    def plain(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    # A plain dict spares Altair from validating each record.
    return alt.Chart({"values": [{k: plain(v) for k, v in row.items()} for row in records]})


def heading(text: str, *notes: str) -> Any:
    subtitle = [note for note in notes if note]
    return alt.Title(
        text, subtitle=subtitle or alt.Undefined, anchor="start", offset=10, subtitleColor="#5a6675"
    )


def model_colour(study: Study) -> Any:
    names = [str(model) for model in study.models]
    palette: Any = {"range": _COLOURS} if len(names) <= len(_COLOURS) else {"scheme": "tableau20"}
    legend = (
        alt.Legend(orient="bottom", title=None, columns=4, symbolOpacity=1)
        if len(names) > 1
        else None
    )
    return alt.Color("model:N", scale=alt.Scale(domain=names, **palette), legend=legend)


def number_format(study: Study, metric: Metric) -> str:
    return ".3~p" if metric.unit == "ratio" and not study.options["percent"] else ",.4~g"


def by_segment(sheet: Sheet, study: Study, kind: str, top: int) -> Any:
    times = sheet.times(sheet.keys[0]) if len(sheet.keys) == 1 else None
    if kind == "auto":
        is_dated = times is not None and times.dtype.kind == "M"
        kind = "line" if is_dated else "heatmap" if len(sheet.keys) == 2 else "bars"
    if kind == "line":
        if times is None:
            raise ValueError("kind='line' needs by to be one key of dates or numbers.")
        return _line(sheet, study, times[:: len(study.models)])
    if kind == "heatmap":
        if len(sheet.keys) != 2:
            raise ValueError("kind='heatmap' needs by to be two keys.")
        return _heatmap(sheet, study, top)
    return _bars(sheet, study, top)


def _title(sheet: Sheet, study: Study, *notes: str) -> Any:
    keys = " and ".join(map(str, sheet.keys))
    level = study.options["ci"]
    interval = f"With {100 * level:.4g}% confidence intervals." if level else ""
    return heading(metric_title(study.lead) + (keys and f" by {keys}"), *notes, interval)


def _records(sheet: Sheet, study: Study, groups: Array, **fields: Sequence[Any]) -> list[Any]:
    """A record for each of these groups and each model. `fields` have a value for each group."""
    name = study.lead.name
    columns = {"value": name, "n": "n"}
    if study.options["ci"]:
        columns |= {"low": f"{name}_low", "high": f"{name}_high"}
    numbers = {field: study.by_model(sheet, c)[groups].tolist() for field, c in columns.items()}
    return [
        {field: values[i] for field, values in fields.items()}
        | {field: values[i][j] for field, values in numbers.items()}
        | {"model": str(model), "text": study.show(numbers["value"][i][j], study.lead)}
        for i in range(len(groups))
        for j, model in enumerate(study.models)
    ]


def _labels(sheet: Sheet, study: Study, keys: Sequence[Any], groups: Array) -> list[str]:
    """One text for each group. Distinct keys that read alike are numbered, to stay apart."""
    columns = [sheet.values(key, groups * len(study.models)) for key in keys]
    seen: Counter[str] = Counter()
    labels = []
    for i in range(len(groups)):
        text = " / ".join(key_text(column[i]) for column in columns) or "All rows"
        seen[text] += 1
        labels.append(text if seen[text] == 1 else f"{text} ({seen[text]})")
    return labels


def _tooltip(study: Study, *fields: str) -> list[Any]:
    score = alt.Tooltip("text:N", title=metric_title(study.lead))
    return [*fields, "model:N", score, alt.Tooltip("n:Q", format=",")]


def _bars(sheet: Sheet, study: Study, top: int) -> Any:
    order = np.argsort(-study.badness(sheet), kind="stable")
    shown = order[:top]
    labels = _labels(sheet, study, sheet.keys, shown)
    cut = f"The {top} worst of {len(order):,} segments; {len(order) - top:,} are left out."
    axis = alt.Axis(format=number_format(study, study.lead), tickCount=5)
    records = _records(sheet, study, shown, segment=labels)
    for record in records:
        ends = [record["value"], record.get("high", 0), 0]
        record["end"] = max(end for end in ends if math.isfinite(end))
        if math.isfinite(record.get("high", math.nan)):  # A lone number would seem to be the end.
            low, high = (study.show(record[end], study.lead) for end in ("low", "high"))
            record["text"] += f" ({low} to {high})"
    models = [str(model) for model in study.models]
    base = chart_of(records).encode(
        y=alt.Y(
            "segment:N", scale=alt.Scale(domain=labels), title=None, axis=alt.Axis(labelLimit=130)
        ),
        yOffset=alt.YOffset("model:N", scale=alt.Scale(domain=models)),
        tooltip=_tooltip(study, "segment:N"),
    )
    title = metric_title(study.lead)
    layers = [
        base.mark_bar().encode(alt.X("value:Q", title=title, axis=axis), model_colour(study)),
        base.mark_text(align="left", dx=4, fontSize=10).encode(x="end:Q", text="text:N"),
    ]
    if study.options["ci"]:
        layers.append(base.mark_rule(color="#1a202c").encode(x="low:Q", x2="high:Q"))
    return alt.layer(*layers).properties(
        title=_title(sheet, study, cut * (len(order) > top)),
        width=WIDTH,
        height=max(len(shown), 1) * (8 + 13 * len(models)),
    )


def _line(sheet: Sheet, study: Study, times: Array) -> Any:
    groups = np.flatnonzero(~np.isnan(times))
    notes = ["Rows with no time are left out." * (len(groups) < len(times))]
    if len(groups) > _MOST_POINTS:
        notes.append(
            f"The worst in each of {_MOST_POINTS} stretches; "
            f"{len(groups) - _MOST_POINTS:,} times are left out."
        )
        badness = study.badness(sheet)
        groups = np.array([g[badness[g].argmax()] for g in np.array_split(groups, _MOST_POINTS)])
    key = str(sheet.keys[0])
    if times.dtype.kind == "M":
        # As UTC, the axis shows the data's own clock wherever the chart is opened.
        at = times[groups].astype("M8[ms]").astype(np.int64).tolist()
        x = alt.X("time:T", scale=alt.Scale(type="utc"), title=key)
    else:
        at, x = times[groups].tolist(), alt.X("time:Q", scale=alt.Scale(zero=False), title=key)
    records = _records(
        sheet, study, groups, time=at, segment=_labels(sheet, study, sheet.keys, groups)
    )
    if not all(math.isfinite(record["value"]) for record in records):
        notes.append("A gap is an undefined or infinite score.")
    base = chart_of(records).encode(x, model_colour(study))
    y = alt.Y(
        "value:Q",
        title=metric_title(study.lead),
        axis=alt.Axis(format=number_format(study, study.lead)),
    )
    chart = base.mark_line(point=len(groups) <= 60).encode(y, tooltip=_tooltip(study, "segment:N"))
    if study.options["ci"]:
        chart = base.mark_area(opacity=0.2).encode(y="low:Q", y2="high:Q") + chart
    return chart.properties(title=_title(sheet, study, *notes), width=WIDTH + 60, height=220)


def _heatmap(sheet: Sheet, study: Study, top: int) -> Any:
    badness = study.badness(sheet)
    first_rows = np.arange(len(badness)) * len(study.models)
    keep = np.ones(len(badness), bool)
    axes = []
    for key in sheet.keys:
        codes, size = sheet.codes(key)
        codes = codes[first_rows]
        worst = np.full(size, -np.inf)
        np.maximum.at(worst, codes[keep], badness[keep])
        chosen = np.intersect1d(np.argsort(-worst, kind="stable")[:top], codes[keep])
        keep &= np.isin(codes, chosen)
        examples = np.unique(codes, return_index=True)[1][chosen]
        axes.append((codes, dict(zip(chosen, _labels(sheet, study, [key], examples), strict=True))))
    groups = np.flatnonzero(keep)
    rows, columns = ([labels[code] for code in codes[groups]] for codes, labels in axes)
    down, across = (list(labels.values()) for _, labels in axes)
    records = _records(sheet, study, groups, row=rows, column=columns)
    base = chart_of(records).encode(
        alt.Y(
            "row:N",
            scale=alt.Scale(domain=down),
            title=str(sheet.keys[0]),
            axis=alt.Axis(labelLimit=110),
        ),
        alt.X(
            "column:N",
            scale=alt.Scale(domain=across),
            title=str(sheet.keys[1]),
            axis=alt.Axis(
                labelAngle=0 if max(map(len, across), default=0) * len(across) < 55 else -45
            ),
        ),
        tooltip=_tooltip(study, "row:N", "column:N"),
    )
    legend = alt.Legend(orient="bottom", format=number_format(study, study.lead))
    colour = alt.Color(
        "value:Q",
        title=metric_title(study.lead),
        scale=alt.Scale(scheme="lightorange"),
        legend=legend,
    )
    labels = base.mark_text(fontSize=10).encode(text="text:N")
    unlabelled = len(across) > 8 and not all(math.isfinite(r["value"]) for r in records)
    if len(across) > 8:
        labels = labels.encode(text=alt.value("?")).transform_filter("!isValid(datum.value)")
    layers = (base.mark_rect(stroke="white").encode(colour) + labels).properties(
        width=WIDTH, height=22 * max(len(down), 1)
    )
    left_out = len(badness) - len(groups)
    cut = f"The worst rows and columns; {left_out:,} of {len(badness):,} segments are left out."
    notes = cut * (left_out > 0), "? is an undefined or infinite score." * unlabelled
    return one_per_model(layers, study).properties(title=_title(sheet, study, *notes))


def one_per_model(chart: Any, study: Study) -> Any:
    if len(study.models) == 1:
        return chart
    order = [str(model) for model in study.models]
    header = alt.Header(labelFontSize=12, labelFontWeight="bold")
    return chart.facet(alt.Facet("model:N", title=None, sort=order, header=header), columns=1)
