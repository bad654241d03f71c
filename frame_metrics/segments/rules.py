"""Segments as conditions on columns: to search over, to read, and to get the rows back."""

import json
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from frame_metrics.engines.grouping import number_groups
from frame_metrics.engines.in_memory import FrameSource
from frame_metrics.hosts import open_local
from frame_metrics.problems import no_column
from frame_metrics.source import Array, Column, Host

# A numeric column with no more values than this, such as a month, is not binned.
MOST_VALUES = 20
_SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Split:
    """A column's rows by value or by bin. `conditions[code]` says which rows have that code."""

    codes: Array
    conditions: list[dict[str, Any]]


def _plain(value: Any) -> Any:
    """A value as JSON holds it, written the same on both hosts."""
    if isinstance(value, float) and value.is_integer():
        return int(value)  # pandas makes floats of integers that have a gap.
    if isinstance(value, timedelta):
        return timedelta.__str__(value)
    is_finite = not isinstance(value, float) or math.isfinite(value)
    return value if isinstance(value, str | int | float | None) and is_finite else str(value)


def _by_value(host: Host, column: Column) -> tuple[Array, list[Any]]:
    codes, _, [labels] = number_groups(host, [column], len(column))
    return codes, [_plain(value) for value in host.to_list(labels)]


def bin_edges(values: Array, bins: int) -> list[float]:
    """Edges that give bins of about equal rows, in as few digits as keep them so."""
    if len(values) > _SAMPLE_ROWS:
        values = np.random.default_rng(0).choice(values, _SAMPLE_ROWS)
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return []
    exact, repeats = np.unique(values[len(values) * np.arange(1, bins) // bins], return_counts=True)
    # A value that fills a bin by itself is cut off from those below it too.
    below = values.searchsorted(exact[(repeats > 1) | (exact == values[-1])]) - 1
    exact = np.union1d(exact[exact < values[-1]], values[below[below >= 0]])
    for digits in range(2, 18):
        rounded = np.array([float(f"{edge:.{digits}g}") for edge in exact])
        moved = values.searchsorted(rounded, "right") - values.searchsorted(exact, "right")
        if (np.abs(moved) <= len(values) / (10 * bins)).all():
            break
    return sorted(set(rounded.tolist()))


def bin_codes(values: Array, edges: Sequence[float]) -> Array:
    """Bin `i` ends at `edges[i]`, inclusive. Missing values come after the last bin."""
    codes = np.zeros(len(values), np.min_scalar_type(len(edges) + 1))
    for edge in edges:
        codes += values > edge
    codes[np.isnan(values)] = len(edges) + 1
    return codes


def split(host: Host, name: Hashable, column: Column, bins: int | None) -> Split:
    label = {"column": str(name)}
    if bins is not None and host.is_numeric(column):
        values = host.numbers(column)
        if any(
            len(np.unique(part[~np.isnan(part)])) > MOST_VALUES for part in (values[:1000], values)
        ):
            edges = bin_edges(values, bins)
            ranges = [
                label | {"above": low, "up_to": high}
                for low, high in zip([None, *edges], [*edges, None], strict=True)
            ]
            return Split(bin_codes(values, edges), [*ranges, label | {"equals": None}])
    codes, labels = _by_value(host, column)
    narrow = codes.astype(np.min_scalar_type(len(labels)))
    return Split(narrow, [label | {"equals": value} for value in labels])


def describe(condition: dict[str, Any]) -> str:
    name = condition["column"]
    if "equals" in condition:
        value = condition["equals"]
        return f"{name} is missing" if value is None else f"{name} = {value}"
    low, high = condition["above"], condition["up_to"]
    if low is None:
        return f"{name} is known" if high is None else f"{name} <= {high:.15g}"
    return f"{name} > {low:.15g}" if high is None else f"{low:.15g} < {name} <= {high:.15g}"


def segment_rows(frame: Any, rule: str) -> Any:
    """The frame's rows in a segment that `worst_segments` found, in this frame or another.

    Args:
        frame: A pandas or polars frame. A LazyFrame stays lazy.
        rule: A value of the `rule` column of `worst_segments`.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"store": ["a", "b"], "y": [1, 2]})
        >>> df.metrics.segment_rows('[{"column": "store", "equals": "b"}]')
          store  y
        1     b  2
    """
    try:
        conditions = [(condition["column"], condition) for condition in json.loads(rule)]
    except (TypeError, ValueError, KeyError):
        raise ValueError(
            f"rule takes one value of the 'rule' column of worst_segments, not {rule!r}."
        ) from None

    def build(source: FrameSource) -> Any:
        source = source.load(source.labels)
        labels = {str(label): label for label in source.labels}
        keep = np.ones(source.rows, bool)
        for name, condition in conditions:
            if name not in labels and not source.has(name):
                raise no_column("rule", name, source.labels)
            label = labels.get(name, name)
            if "equals" in condition:
                codes, values = _by_value(source.host, source.column(label, "rule"))
                keep &= np.array([v == condition["equals"] for v in values], bool)[codes]
            else:
                [numbers] = source.evaluate([source.number("rule", label)])
                low, high = condition.get("above"), condition.get("up_to")
                keep &= numbers <= (math.inf if high is None else high)
                keep &= True if low is None else numbers > low
        return source.filter(keep)

    return open_local(frame, "segment_rows").run(build)
