"""Charts over bins of the actual. Each is `regr_eval` with the bins as keys."""

from dataclasses import replace
from typing import Any

import altair as alt
import numpy as np

from frame_metrics.catalogue import CATALOGUE
from frame_metrics.hosts import open_local, pandas_columns
from frame_metrics.reporting.charts import (
    WIDTH,
    chart_of,
    heading,
    model_colour,
    number_format,
    one_per_model,
)
from frame_metrics.reporting.study import Study, metric_title
from frame_metrics.segments.rules import bin_codes, bin_edges
from frame_metrics.source import Array

_GRID_BINS = 30
_SIZE_BINS = 8


def _in_memory(study: Study) -> tuple[Study, dict[Any, Array]]:
    """The study on just its numbers, labelled by position so that bins can join them."""
    weights = study.options["weights"]
    labels = [study.actual, *study.models, *([] if weights is None else [weights])]
    source = open_local(study.frame, "This chart")
    arguments = ["actual", *["predicted"] * len(study.models), "weights"]
    for argument, label in zip(arguments, labels, strict=False):
        source.number(argument, label)
    source = source.load(labels)
    columns = dict(enumerate(source.evaluate([source.number("", label) for label in labels])))
    options = study.only("zeros", "zero_tol", "missing", "percent")
    options["weights"] = None if weights is None else len(labels) - 1
    return Study(None, 0, list(range(1, len(study.models) + 1)), study.metrics, options), columns


def _grid(values: Array) -> Array:
    """Even edges over all but the wildest values, centred on whole numbers if those are few."""
    values = values[np.isfinite(values)]
    if not len(values):
        return np.array([0.0, 1.0])
    low, high = np.quantile(values, [0.001, 0.999], method="nearest")
    if high - low < _GRID_BINS and (high == low or np.mean(values == values.round()) > 0.3):
        return np.arange(np.round(low) - 0.5, np.round(high) + 1)
    return np.linspace(low, high, _GRID_BINS + 1)


def against_actual(study: Study) -> Any:
    local, columns = _in_memory(study)
    shown = [columns[label] for label in (local.actual, *local.models)]
    edges = _grid(np.concatenate([values[:: max(len(values) // 20_000, 1)] for values in shown]))
    across, *ups = (bin_codes(values, edges[1:-1].tolist()) for values in shown)
    records = []
    for name, label, up in zip(study.models, local.models, ups, strict=True):
        frame = pandas_columns.frame(columns | {"across": across, "up": up})
        sheet = replace(local, frame=frame, predicted=label, metrics=[CATALOGUE["mae"]]).scores(
            ["across", "up"]
        )
        records += [
            {
                "model": str(name),
                "n": n,
                "x": edges[i],
                "x2": edges[i + 1],
                "y": edges[j],
                "y2": edges[j + 1],
            }
            for i, j, n in zip(*map(sheet.values, ("across", "up", "n")), strict=True)
            if n
        ]
    low, high = edges[[0, -1]].tolist()
    scale = alt.Scale(domain=[low, high], nice=False, zero=False)
    base = chart_of(records)
    cells = base.mark_rect().encode(
        alt.X(
            "x:Q",
            scale=scale,
            title=f"actual ({study.actual})",
            axis=alt.Axis(grid=False, tickCount=6),
        ),
        alt.Y("y:Q", scale=scale, title="predicted", axis=alt.Axis(grid=False, tickCount=6)),
        alt.Color(
            "n:Q",
            scale=alt.Scale(type="log", scheme="lightorange"),
            title="rows",
            legend=alt.Legend(orient="bottom"),
        ),
        x2="x2:Q",
        y2="y2:Q",
        tooltip=alt.Tooltip("n:Q", format=","),
    )
    diagonal = (
        base.transform_aggregate(cells="count()")
        .mark_rule(color="#1a202c", strokeDash=[4, 4])
        .encode(x=alt.datum(low), y=alt.datum(low), x2=alt.datum(high), y2=alt.datum(high))
    )
    chart = (cells + diagonal).properties(
        width=WIDTH, height=WIDTH if len(study.models) == 1 else 200
    )
    notes = "Above the line is over-forecast.", "The outer cells hold any values beyond the axes."
    return one_per_model(chart, study).properties(title=heading("Actual against predicted", *notes))


def by_size(study: Study) -> Any:
    local, columns = _in_memory(study)
    sizes, tolerance = np.abs(columns[local.actual]), float(study.options["zero_tol"])
    edges = [tolerance, *bin_edges(sizes[sizes > tolerance], _SIZE_BINS)]
    names = [f"≤ {edge:,.12g}" if edge else "0" for edge in edges] + [f"> {edges[-1]:,.12g}"]
    own = [] if study.lead.needs_history else [study.lead]
    metrics = list(dict.fromkeys([*(own or [CATALOGUE["mae"]]), CATALOGUE["mape"]]))
    frame = pandas_columns.frame(columns | {"size": bin_codes(sizes, edges)})
    sheet = replace(local, frame=frame, metrics=metrics).scores("size")
    rows = [
        (i, {"size": names[code], "model": str(study.models[i % len(study.models)]), "n": n})
        for i, (code, n) in enumerate(zip(sheet.values("size"), sheet.values("n"), strict=True))
        if code < len(names)
    ]
    order = list(dict.fromkeys(row["size"] for _, row in rows))
    panels = []
    for metric in metrics:
        values = sheet.numbers(metric.name).tolist()
        title = (
            f"size of the actual ({study.actual}), each band above the last"
            if metric is metrics[-1]
            else None
        )
        panels.append(
            chart_of([row | {"value": values[i]} for i, row in rows])
            .mark_line(point=True)
            .encode(
                alt.X(
                    "size:N",
                    scale=alt.Scale(domain=order),
                    title=title,
                    axis=alt.Axis(labelAngle=0, labelOverlap=True),
                ),
                alt.Y(
                    "value:Q",
                    title=metric_title(metric),
                    axis=alt.Axis(format=number_format(study, metric), tickCount=4),
                ),
                model_colour(study),
                tooltip=["size:N", "model:N", "value:Q", "n:Q"],
            )
            .properties(width=WIDTH, height=150)
        )
    note = "MAPE divides by the actual, so small ones inflate it."
    return alt.vconcat(*panels).properties(title=heading("Error by size of the actual", note))
