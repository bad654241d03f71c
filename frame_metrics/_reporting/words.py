"""This module writes numbers, keys and metrics as a reader is to see them."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from typing import Any

from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.bins import BinKey
from frame_metrics._groups.calendars import Duration, RegularCalendar
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Key
from frame_metrics._scoring.plan import Plan

NULL_KEY = "(missing)"
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# For each built-in metric: its name on the page, and what it is in a manager's words.
_NAMES = {
    "mae": ("MAE", "the average miss"),
    "mse": ("MSE", "the average squared miss"),
    "rmse": ("RMSE", "an average miss in which large misses count extra"),
    "medae": ("MedAE", "the middle miss"),
    "mape": ("MAPE", "the average of each miss as a share of its own actual"),
    "mdape": ("MdAPE", "the middle miss as a share of its own actual"),
    "rmspe": ("RMSPE", "RMSE with each miss as a share of its own actual"),
    "wape": ("WAPE", "the total of the misses as a share of the total of the actuals"),
    "forecast_accuracy": ("Accuracy", "100% less WAPE, so higher is better"),
    "smape": ("sMAPE", "the average miss as a share of the actual and the prediction"),
    "maape": ("MAAPE", "a MAPE that small actuals cannot inflate"),
    "bias": ("Bias", "how much too high the predictions are on average, or below 0, too low"),
    "pbias": (
        "Bias %",
        "how much too high the predictions are in total, as a share of the actuals",
    ),
    "me": ("ME", "how much too low the predictions are on average"),
    "mpe": ("MPE", "how much too low the predictions are, as a share of each actual"),
    "ae_ratio": ("A/E", "the total of the actuals over the total of the predictions"),
    "r2": ("R²", "the share of the actuals' variation that is predicted, so higher is better"),
    "corr": ("r", "the correlation, so higher is better"),
    "msle": ("MSLE", "the average squared miss between logarithms"),
    "rmsle": ("RMSLE", "RMSE between logarithms"),
    "mase": ("MASE", "the average miss over that of a naive forecast in the history"),
    "rmsse": ("RMSSE", "RMSE over that of a naive forecast in the history"),
    "nmse": ("NMSE", "the squared misses over those of the history's mean"),
    "nmae": ("NMAE", "the misses over those of the history's mean"),
}
_PERIODS = {
    "ms": "millisecond", "s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week",
    "mo": "month", "q": "quarter", "y": "year", "i": "step",
}  # fmt: skip


def _names(metric: Metric) -> tuple[str, str]:
    if metric.name in _NAMES and metric._term is CATALOGUE[metric.name]._term:
        return _NAMES[metric.name]
    return metric.name, metric.definition and f"{metric.definition}, for actual y and prediction p"


def title(metric: Metric) -> str:
    return _names(metric)[0]


def meaning(metric: Metric) -> str:
    return _names(metric)[1]


def period(length: Duration) -> str:
    name = _PERIODS[length.unit]
    return name if length.count == 1 else f"block of {length.count} {name}s"


def unit(key: Key) -> str:
    """Names one of a key's groups. Weeks of a column "day" are weeks, and not days."""
    match key:
        case BinKey(cut=RegularCalendar(every)):
            return period(every)
        case BinKey():
            return f"range of {short(key.name)}"
    return short(key.name)


def span(key: Key, label: str) -> str:
    """Names a period, given the label of its start."""
    if not isinstance(key, BinKey) or " to " in label:
        return label
    if unit(key) == "month" and re.fullmatch(r"\d{4}-\d\d-01", label):
        return f"{dt.date.fromisoformat(label):%B %Y}"
    return f"the {unit(key)} from {label}"


def independence(plan: Plan) -> str:
    """Says what the tests and intervals assume."""
    assert plan.independence is not None
    alone = "row" if plan.grain.sum_to is None else "sum"
    ways = (way or plan.grain.units or () for way in plan.independence.ways)
    units = (" and ".join(map(unit, way)) or alone for way in ways)
    return f"each {', or else each '.join(units)} to be independent of the others"


def number(value: float) -> str:
    """Writes a number with at least three significant digits."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if value and not 1e-7 <= abs(value) < 1e12:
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


def gain(value: float) -> str:
    return f"{value:+z.1%}" if math.isfinite(value) else number(value)


def change(value: float, metric: Metric, percent: bool, scale: float) -> str:
    """Writes a gap with its sign, to the precision of `scale`, the largest in its column."""
    if not math.isfinite(value):
        return number(value)
    places = max(2 - math.floor(math.log10(scale)), 0) if 0 < scale < math.inf else 0
    if metric.unit == "ratio":
        value, places = value * 100 / metric._factor(percent), 1
    sign = "+" if round(value, places) else ""
    return f"{value:{sign}z,.{places}f}" + " points" * (metric.unit == "ratio")


def count(value: float) -> str:
    return f"{value:,.0f}"


def counted(value: float, plural: str) -> str:
    return f"{count(value)} {plural.removesuffix('s') if value == 1 else plural}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def printable(text: str) -> str:
    """Spells out the characters that XML forbids. The SVG renderer aborts the process on them."""
    return _FORBIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def short(name: object, most: int = 60) -> str:
    """Puts a name on one line, for a sentence or a chart. A table's cells have the whole text."""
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
