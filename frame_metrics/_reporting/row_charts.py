"""This module draws charts over bins of the actual or the prediction, which the engine counts."""

import math
from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np

from frame_metrics._backends.binning import equal_bins, overall_quantiles
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import Model
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import NAN, ONE, TRUE, Term, apply, where
from frame_metrics._groups.bins import Edges
from frame_metrics._reporting import words
from frame_metrics._reporting.drawing import (
    WIDTH,
    chart_of,
    colour,
    distinct,
    heading,
    number_format,
    one_per_model,
    plain,
)
from frame_metrics._scoring.plan import BY_ROW
from frame_metrics._scoring.run import Run
from frame_metrics._typing import Array

_CALIBRATION_BINS = 10
# Means that differ by this factor are drawn on logarithmic axes.
_WIDE_RANGE = 100
_GRID_BINS = 30
_SIZE_BINS = 8
_OF_POINTS = CATALOGUE["sum_weight"], CATALOGUE["mean_predicted"], CATALOGUE["mean_actual"]


class RowCharts:
    """Row charts show how some models' rows fall, whatever the call's keys and grain are."""

    def __init__(self, run: Run[Any], models: Sequence[Model]) -> None:
        self._run, self.rows, self.actual = run, run.rows, run.plan.column_names["actual"]
        labels = distinct(run.plan.forecasts.names[model.index] for model in models)
        self.models = dict(zip(labels, models, strict=True))

    def _by_bins(
        self, model: Model, bins: Sequence[Term], metrics: tuple[Metric, ...]
    ) -> list[list[float]]:
        """Returns the numbers, n and the scores of each combination of bins with scored rows."""
        with self.rows.keys_of(*bins) as keys:
            [level] = self._run.score(metrics, [keys], models=[model], grain=BY_ROW)
        [n], percent = level.counts("n"), self._run.plan.percent
        columns = [*map(self.rows.backend.numbers, level.stats.keys.values()), n]
        with np.errstate(all="ignore"):
            columns += [metric._factor(percent) * level.scores(metric)[0] for metric in metrics]
        found: list[list[float]] = np.transpose(columns)[n > 0].tolist()
        return found

    def _calibration_points(self) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = []
        for name, model in self.models.items():
            predicted = _where_scored(model, model.predicted[0])
            bins = equal_bins(self.rows, predicted, _CALIBRATION_BINS, model.weight).term(predicted)
            for _, n, weight, x, y in self._by_bins(model.only(TRUE), [bins], _OF_POINTS):
                records.append(
                    {"model": name, "n": n, "weight": weight, "predicted": x, "actual": y}
                )
        return records

    def calibration(self) -> Any:
        records = self._calibration_points()
        values = [
            r[axis] for r in records for axis in ("predicted", "actual") if math.isfinite(r[axis])
        ]
        low, high = min(values, default=0), max(values, default=1)
        is_wide = 0 < _WIDE_RANGE * low < high
        margin = (high - low) / 25 or 1
        ends = [low / 1.5, high * 1.5] if is_wide else [low - margin, high + margin]
        scale = alt.Scale(type="log" if is_wide else "linear", domain=ends, nice=False, zero=False)
        base = chart_of(records)
        points = base.mark_line(point=True).encode(
            alt.X("predicted:Q", scale=scale, title="mean prediction", axis=alt.Axis(tickCount=5)),
            alt.Y(
                "actual:Q",
                scale=scale,
                title=f"mean actual ({plain(self.actual, 24)})",
                axis=alt.Axis(tickCount=5),
            ),
            colour("model", list(self.models)),
            tooltip=["model:N", "predicted:Q", "actual:Q", "n:Q"],
        )
        title = heading(
            "Calibration",
            "Each point pools rows with similar predictions. Below the dashed line the model runs "
            "high, and above it low.",
        )
        chart = points + _diagonal(base, *ends)
        return chart.properties(width=WIDTH, height=WIDTH - 40, title=title)

    def against_actual(self) -> Any:
        edges, records = self._grid(), []
        inner = Edges(tuple(edges[1:-1].tolist()))
        for name, model in self.models.items():
            bins = [inner.term(model.predicted[0]), inner.term(model.actual)]
            for across, up, n in self._by_bins(model, bins, ()):
                (x, x2), (y, y2) = (edges[int(i) : int(i) + 2].tolist() for i in (across, up))
                records.append({"model": name, "n": n, "x": x, "x2": x2, "y": y, "y2": y2})
        low, high = edges[[0, -1]].tolist()
        scale = alt.Scale(domain=[low, high], nice=False, zero=False)
        axis = alt.Axis(grid=False, tickCount=4)
        shades = alt.Scale(type="log", scheme="lightorange")
        base = chart_of(records)
        cells = base.mark_rect().encode(
            alt.X("x:Q", scale=scale, title="predicted", axis=axis),
            alt.Y("y:Q", scale=scale, title=f"actual ({plain(self.actual, 24)})", axis=axis),
            alt.Color("n:Q", scale=shades, title="rows", legend=alt.Legend(orient="bottom")),
            x2="x2:Q",
            y2="y2:Q",
            tooltip=alt.Tooltip("n:Q", format=","),
        )
        chart = (cells + _diagonal(base, low, high)).properties(width=WIDTH, height=WIDTH - 40)
        whose = f" by {next(iter(self.models))}" if len(self.models) == 1 else ""
        title = heading(
            f"Actual against predicted{whose}",
            "Below the dashed line is over-forecast. Outer cells hold the values beyond the axes.",
        )
        return one_per_model(chart, list(self.models)).properties(title=title)

    def _grid(self) -> Array:
        """Returns even edges over all but the wildest values, or around few whole numbers."""
        model = next(iter(self.models.values()))
        columns = model.actual, model.predicted[0]
        scopes = [model.scored & (abs(column) < math.inf) for column in columns]
        quantiles = [
            stat.quantile(c, q, ONE, s)
            for c, s in zip(columns, scopes, strict=True)
            for q in (0.001, 0.999)
        ]
        ends = [end for end in overall_quantiles(self.rows, quantiles) if math.isfinite(end)]
        low, high = min(ends, default=0), max(ends, default=1)
        if high == low and abs(low) > 1e12:  # Such floats have no room for halves.
            return np.array([low - abs(low) / 10, low + abs(low) / 10])
        if high - low < _GRID_BINS and abs(low) <= 1e12:
            whole = stat.count(apply(Op.FLOOR, model.actual) == model.actual, model.scored)
            cells = self.rows.reduce((), [whole, stat.ROWS])
            if high == low or cells[whole][0] > 0.3 * cells[stat.ROWS][0]:
                return np.arange(round(low) - 0.5, round(high) + 1)
        return np.linspace(low, high, _GRID_BINS + 1)

    def by_size(self, metric: Metric) -> Any:
        first = next(iter(self.models.values()))
        size = abs(first.actual)
        edges = (0.0, *equal_bins(self.rows, where(size > 0, size, NAN), _SIZE_BINS, ONE).edges)
        names = [*(f"≤ {edge:,.12g}" if edge else "0" for edge in edges), f"> {edges[-1]:,.12g}"]
        metrics = tuple(dict.fromkeys([metric, CATALOGUE["mape"]]))
        bands = Edges(edges).term(size)
        found = [
            (int(band), {"size": names[int(band)], "model": name, "n": n}, scores)
            for name, model in self.models.items()
            for band, n, *scores in self._by_bins(model, [bands], metrics)
        ]
        scale = alt.Scale(domain=[names[band] for band in sorted({band for band, _, _ in found})])
        panels = []
        for i, own in enumerate(metrics):
            title = f"size of the actual ({plain(self.actual, 24)})" if own is metrics[-1] else None
            axis = alt.Axis(format=number_format(own, self._run.plan.percent), tickCount=4)
            chart = chart_of([record | {"value": scores[i]} for _, record, scores in found])
            panels.append(
                chart.mark_line(point=True)
                .encode(
                    alt.X(
                        "size:N",
                        scale=scale,
                        title=title,
                        axis=alt.Axis(labelAngle=0, labelOverlap=True),
                    ),
                    alt.Y("value:Q", title=plain(words.title(own)), axis=axis),
                    colour("model", list(self.models)),
                    tooltip=["size:N", "model:N", "value:Q", "n:Q"],
                )
                .properties(width=WIDTH, height=150)
            )
        note = "MAPE divides by the actual, so small ones inflate it."
        return alt.vconcat(*panels).properties(title=heading("Error by size of the actual", note))


def _where_scored(model: Model, values: Term) -> Term:
    return where(model.scored, values, NAN)


def _diagonal(base: Any, low: float, high: float) -> Any:
    rule = base.transform_aggregate(cells="count()").mark_rule(color="#1a202c", strokeDash=[4, 4])
    return rule.encode(x=alt.datum(low), y=alt.datum(low), x2=alt.datum(high), y2=alt.datum(high))
