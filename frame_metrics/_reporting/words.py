"""Numbers, keys and metrics as a reader sees them."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from typing import Any

from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.calendars import Duration
from frame_metrics._groups.group_stats import GroupStats

NULL_KEY = "(missing)"
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# For each built-in metric that goes by an abbreviation: that, and what it stands for.
_NAMES = {
    "mae": ("MAE", "mean absolute error"),
    "mse": ("MSE", "mean squared error"),
    "rmse": ("RMSE", "root mean squared error"),
    "medae": ("MedAE", "median absolute error"),
    "mape": ("MAPE", "mean absolute percentage error"),
    "mdape": ("MdAPE", "median absolute percentage error"),
    "rmspe": ("RMSPE", "root mean squared percentage error"),
    "wape": ("WAPE", "weighted absolute percentage error"),
    "smape": ("sMAPE", "symmetric mean absolute percentage error"),
    "maape": ("MAAPE", "mean arctangent absolute percentage error"),
    "pbias": ("bias %", "bias as a share of the actuals"),
    "me": ("ME", "mean error, actual less predicted"),
    "mpe": ("MPE", "mean percentage error"),
    "ae_ratio": ("A/E", "actual over expected"),
    "r2": ("R²", "the share of the variance that is explained"),
    "corr": ("r", "the correlation"),
    "msle": ("MSLE", "mean squared logarithmic error"),
    "rmsle": ("RMSLE", "root mean squared logarithmic error"),
    "mase": ("MASE", "mean absolute scaled error"),
    "rmsse": ("RMSSE", "root mean squared scaled error"),
    "nmse": ("NMSE", "normalised mean squared error"),
    "nmae": ("NMAE", "normalised mean absolute error"),
}


_PERIODS = {
    "ms": "millisecond", "s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week",
    "mo": "month", "q": "quarter", "y": "year", "i": "step",
}  # fmt: skip


def period(length: Duration) -> str:
    unit = _PERIODS[length.unit]
    return unit if length.count == 1 else f"block of {length.count} {unit}s"


def _names(metric: Metric) -> tuple[str, str]:
    is_built_in = metric.name in _NAMES and metric._term is CATALOGUE[metric.name]._term
    return _NAMES[metric.name] if is_built_in else (metric.name, "")


def title(metric: Metric) -> str:
    return _names(metric)[0]


class Glossary:
    """Spells each abbreviation out where a page first uses it."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def name(self, metric: Metric) -> str:
        short, meaning = _names(metric)
        if not meaning or short in self._seen:
            return short
        self._seen.add(short)
        return f"{short} ({meaning})"

    def introduce(self, metrics: Sequence[Metric]) -> str:
        """A sentence for each of these that the page has not used yet."""
        new = [_names(metric) for metric in metrics if self.name(metric) != title(metric)]
        return " ".join(f"{short} is {meaning}." for short, meaning in new)


def number(value: float) -> str:
    """At least three significant digits."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if value and not 1e-4 <= abs(value) < 1e12:
        return f"{value:.2e}"
    places = max(2 - math.floor(math.log10(abs(value))), 0) if value else 0
    return f"{value:z,.{places}f}"


def score(value: float, metric: Metric, percent: bool) -> str:
    if metric.unit != "ratio" or not math.isfinite(value):
        return number(value)
    return number(value * 100 / metric._factor(percent)) + "%"


def share(value: float) -> str:
    if not math.isfinite(value):
        return number(value)
    return f"{value:.2%}" if 0 < abs(value) < 0.01 else f"{value:.1%}"


def count(value: float) -> str:
    return f"{value:,.0f}"


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "< 0.001" if value < 0.001 else f"{value:.3f}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def printable(text: str) -> str:
    """Spell out the characters that XML forbids. The SVG renderer aborts the process on them."""
    return _FORBIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def short(name: object, most: int = 60) -> str:
    """On one line, for a sentence, a heading or a chart. A table's cells have the whole text."""
    text = " ".join(printable(str(name)).split()) or repr(name)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def key(value: Any) -> str:
    if value is None:
        return NULL_KEY
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        return value.date().isoformat()
    if isinstance(value, dt.timedelta) and not value % dt.timedelta(days=1):
        return f"{value.days} d"
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    text = printable(str(value))
    # Quotes keep blank text visible, and text that reads like a null apart from one.
    return repr(text) if text == NULL_KEY or text != text.strip() or not text else text


def group_labels(groups: GroupStats) -> list[str]:
    columns = [map(key, groups.backend.to_list(column)) for column in groups.keys.values()]
    return [" / ".join(parts) for parts in zip(*columns, strict=True)] if columns else ["All rows"]


def key_names(groups: GroupStats) -> str:
    return " / ".join(short(own.name) for own in groups.keys)
