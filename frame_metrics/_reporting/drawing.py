"""This module has what charts share. Fields have fixed names, as Vega-Lite reads `.` in one."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from textwrap import wrap
from typing import Any

import altair as alt
import numpy as np

from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._reporting import words
from frame_metrics._scoring.result import LevelTable
from frame_metrics._typing import Array

# With its axes, a chart is then about as wide as a phone.
WIDTH = 290
_COLOURS = ["#3b82c4", "#ed8936", "#48a878", "#9f7aea", "#d9679f", "#8a97a8"]
# Vega takes these for properties of its own objects.
_RESERVED = re.compile(
    r"constructor|to(Locale)?String|valueOf|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|__\w+__"
)


def plain(text: object, most: int = 40) -> str:
    """Makes text safe for Vega-Lite, which pastes titles and sort orders into expressions."""
    shown = words.short(text, most).replace("\\", "\N{REVERSE SOLIDUS OPERATOR}")
    return f"{shown}\N{ZERO WIDTH SPACE}" if _RESERVED.fullmatch(shown) else shown


def distinct(texts: Iterable[object]) -> list[str]:
    """Returns safe labels. Those that read alike are numbered, to stay apart."""
    seen: Counter[str] = Counter()
    labels = []
    for text in map(plain, texts):
        seen[text] += 1
        labels.append(text if seen[text] == 1 else f"{text} ({seen[text]})")
    return labels


def chart_of(records: Sequence[dict[str, Any]]) -> Any:
    def finite(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    # A plain dict spares Altair from validating each record.
    return alt.Chart({"values": [{k: finite(v) for k, v in row.items()} for row in records]})


def heading(text: str, *notes: str) -> Any:
    subtitle = [*wrap(note, 62) for note in notes]
    return alt.Title(
        wrap(text, 48), subtitle=subtitle or alt.Undefined, anchor="start", offset=10,
        subtitleColor="#4a5568", subtitleFontSize=11,
    )  # fmt: skip


def label_limit(labels: Iterable[str], pixels: int) -> int:
    """Returns the width at which Vega cuts labels. It would cut an emoji in half, and fail."""
    return 0 if any(max(label, default="") > "\uffff" for label in labels) else pixels


def colour(field: str, names: Sequence[str], title: str | None = None) -> Any:
    palette: Any = {"range": _COLOURS} if len(names) <= len(_COLOURS) else {"scheme": "tableau20"}
    legend = alt.Legend(
        orient="bottom",
        title=title,
        titleLimit=0,
        columns=3,
        labelLimit=label_limit(names, 90),
        symbolOpacity=1,
    )
    scale = alt.Scale(domain=list(names), **palette)
    return alt.Color(f"{field}:N", scale=scale, legend=legend if len(names) > 1 else None)


def one_per_model(chart: Any, models: Sequence[str]) -> Any:
    if len(models) == 1:
        return chart
    header = alt.Header(labelFontSize=12, labelFontWeight="bold")
    return chart.facet(
        alt.Facet("model:N", title=None, sort=list(models), header=header), columns=1
    )


def number_format(metric: Metric, percent: bool) -> str:
    return ".3~p" if metric.unit == "ratio" and not percent else ",.4~g"


@dataclass(frozen=True)
class ChartData:
    """A chart's data are one metric of one level."""

    level: LevelTable
    metric: Metric
    models: Sequence[str]
    percent: bool
    ci: float | None

    def of(self, metric: Metric) -> ChartData:
        """Returns the data of one of the level's metrics."""
        lows = self.level.columns.get(f"{metric.name}_low")
        return replace(
            self, metric=metric, ci=None if lows is None or np.isnan(lows).all() else self.ci
        )

    @property
    def best(self) -> float:
        """The value that bars start from: a perfect ratio, or else 0."""
        return TARGETS.get(self.metric.direction, 0) * self.metric._factor(self.percent)

    @property
    def title(self) -> str:
        return plain(words.title(self.metric))

    @property
    def format(self) -> str:
        return number_format(self.metric, self.percent)

    @property
    def interval_note(self) -> str:
        return f"With {100 * self.ci:.4g}% confidence intervals." if self.ci else ""

    def heading(self, *notes: str) -> Any:
        keys = " and ".join(plain(words.unit(key)) for key in self.level.groups.keys)
        return heading(f"{self.title} by {keys}" if keys else self.title, *notes)

    def show(self, value: float) -> str:
        return words.score(value, self.metric, self.percent)

    def badness(self) -> Array:
        """Returns each group's worst score, turned so that higher is worse. Undefined is -inf."""
        values = self.level.columns[self.metric.name]
        loss = self.metric._as_loss(values / self.metric._factor(self.percent))
        return np.asarray(np.fmax.reduce(loss, axis=0, initial=-np.inf))

    def labels(self, groups: Array) -> list[str]:
        return distinct(words.group_labels(self.level.groups.take(groups)))

    def records(self, groups: Array, **fields: Sequence[Any]) -> list[dict[str, Any]]:
        """Returns a record for each group and model. `fields` have a value for each group."""
        name = self.metric.name
        columns = {"value": name, "n": "n"}
        if self.ci:
            columns |= {"low": f"{name}_low", "high": f"{name}_high"}
        numbers = {field: self.level.columns[c][:, groups].tolist() for field, c in columns.items()}
        return [
            {field: values[i] for field, values in fields.items()}
            | {field: values[j][i] for field, values in numbers.items()}
            | {"model": model, "text": self.show(numbers["value"][j][i])}
            for i in range(len(groups))
            for j, model in enumerate(self.models)
        ]

    def tooltip(self, *fields: str) -> list[Any]:
        score = alt.Tooltip("text:N", title="score")
        return [*fields, "model:N", score, alt.Tooltip("n:Q", format=",")]
