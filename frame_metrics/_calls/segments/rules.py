"""This module writes a segment's conditions as text and as a JSON rule, and finds a rule's rows.

A condition has `column`, and one of: `equals`; `above` and `up_to`; `from` and `before`.
"""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from frame_metrics._backends.frame import LocalFrame
from frame_metrics._backends.literals import find_value
from frame_metrics._backends.opening import open_local
from frame_metrics._engines.rows import MemoryRows
from frame_metrics._groups.columns import microseconds
from frame_metrics._groups.grouping import number_groups
from frame_metrics._typing import Array

type Condition = dict[str, Any]
_FORMS = ({"equals"}, {"above", "up_to"}, {"above"}, {"up_to"}, {"from", "before"})


def as_rule(conditions: Sequence[Condition]) -> str:
    return json.dumps(conditions, ensure_ascii=False)


def as_text(conditions: Sequence[Condition]) -> str:
    return " & ".join(map(_describe, conditions))


def _describe(condition: Condition) -> str:
    name = condition["column"]
    match condition:
        case {"equals": None}:
            return f"{name} is missing"
        case {"equals": str(value)}:
            return f"{name} = {value.removesuffix(' 00:00:00')}"
        case {"equals": value}:
            return f"{name} = {value}"
        case {"from": start, "before": end}:
            return f"{start} <= {name} < {end}"
    low, high = condition["above"], condition["up_to"]
    if low is None:
        return f"{name} is known" if high is None else f"{name} <= {high:.15g}"
    return f"{name} > {low:.15g}" if high is None else f"{low:.15g} < {name} <= {high:.15g}"


def segment_rows[FrameT: (pl.DataFrame, pl.LazyFrame, pd.DataFrame)](
    frame: FrameT, rule: str
) -> FrameT:
    """Select the rows of a segment that `worst_segments` found, in this frame or another.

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
    opened = open_local(frame, "segment_rows")
    tests = [_test(opened, condition) for condition in _read(rule)]
    rows: FrameT = opened.filter(lambda rows: np.all([test(rows) for test in tests], axis=0))
    return rows


def _read(rule: str) -> list[Condition]:
    try:
        conditions = json.loads(rule)
        if conditions and all(set(c) - {"column"} in _FORMS and "column" in c for c in conditions):
            return [dict(condition) for condition in conditions]
    except TypeError, ValueError:
        pass
    raise ValueError(f"rule takes one value of the 'rule' column of worst_segments, not {rule!r}.")


def _test(frame: LocalFrame, condition: Condition) -> Callable[[MemoryRows], Array]:
    """Returns a function that tells for each row whether it meets the condition."""
    name = condition["column"]
    labels = (label for label in frame.all_labels() if str(label) == name)
    field = frame.field("rule", name if frame.has(name) else next(labels, name))

    def is_equal(rows: MemoryRows) -> Array:
        codes, _, [values] = number_groups(rows.backend, [rows.store.read(field)], rows.store.size)
        return np.asarray(
            find_value("rule", name, rows.backend, values, condition["equals"])[codes]
        )

    if "equals" in condition:
        return is_equal
    if "from" in condition:
        ends = np.array([condition["from"], condition["before"]])
        if (ends.dtype.kind == "U") != frame.holds_dates(field):
            raise TypeError(
                f"rule: column {name!r} does not hold times such as {ends[0]}. Convert it."
            )
        start, end = microseconds(
            ends.astype("M8[us]") if ends.dtype.kind == "U" else ends
        ).tolist()
        times = frame.time("rule", field, "local")
        holds = (times >= start) & (times < end)
    else:
        values = frame.number("rule", field.name)
        low, high = condition.get("above"), condition.get("up_to")
        holds = values <= (math.inf if high is None else high)
        if low is not None:
            holds &= values > low
    return lambda rows: rows.evaluate([holds])[0] > 0
