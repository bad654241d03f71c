"""This module splits the rows by each column that is searched: by value, range or period."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from frame_metrics._backends.binning import equal_bins
from frame_metrics._backends.frame import LocalFrame
from frame_metrics._backends.literals import as_json
from frame_metrics._calls.segments.rules import Condition
from frame_metrics._checks import check_label
from frame_metrics._engines.rows import MemoryRows
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.bins import BinKey, Bins, Cut, Edges
from frame_metrics._groups.calendars import Calendar, RegularCalendar, period_for
from frame_metrics._groups.keys import FieldKey, as_list
from frame_metrics._typing import Array, KeySpec

# A column with no more values than this, such as a month, is not binned.
MOST_VALUES = 20
MOST_PERIODS = 36


@dataclass(frozen=True)
class Searched:
    """A searched column is one key of `among`. It has `values` only if it can be binned."""

    key: FieldKey
    values: Term | None
    holds_dates: bool


@dataclass(frozen=True)
class Split:
    """A split gives each row a code for its value, range or period in one searched column."""

    codes: Array
    # Takes a code, and returns the condition that the rows with that code meet.
    condition: Callable[[int], Condition]


def read_among(frame: LocalFrame, among: KeySpec) -> list[Searched]:
    specs = [*(frame.several(part) or [part]) for part in as_list(among)]
    for spec in specs:  # A rule is applied to other frames, so it can only name columns.
        check_label("among", spec.column if isinstance(spec, Bins) else spec)
    searched = []
    for key in frame.keys("among", specs):
        if isinstance(key, BinKey) and key.axis == "durations":
            raise TypeError(
                f"among: a rule cannot hold bins of durations. Convert {key.field.name!r} to a "
                "number of days or seconds."
            )
        try:
            holds_dates = frame.time_kind("among", key.field) != "numbers"
        except TypeError:
            searched.append(Searched(key, key.values if isinstance(key, BinKey) else None, False))
        else:
            searched.append(Searched(key, frame.time("among", key.field, "local"), holds_dates))
    return searched


def split(rows: MemoryRows, searched: Searched, bins: int | None, weight: Term) -> Split:
    key, values = searched.key, searched.values
    name = str(key.field.name)
    cut = None if values is None else _cut(rows, searched, values, bins, weight)
    if cut is None or values is None:
        groups, codes = rows.group_ids((key,))
    else:
        with rows.keys_of(cut.term(values)) as keys:
            groups, codes = rows.group_ids(keys)
    [labels] = groups.keys.values()

    def condition(code: int) -> Condition:
        value = as_json(rows.backend, labels[code : code + 1])
        if cut is None or value is None:
            return {"column": name, "equals": value}
        return {"column": name, **_bounds(cut, value)}

    return Split(codes.astype(np.min_scalar_type(groups.size)), condition)


def _cut(
    rows: MemoryRows, searched: Searched, values: Term, bins: int | None, weight: Term
) -> Cut | None:
    """Returns the bins to cut a column into, or None to keep each of its values apart."""
    match key := searched.key:
        case BinKey(cut=int(count)):
            return equal_bins(rows, values, count, weight)
        case BinKey(cut=Edges() as edges):
            return key.as_stored(edges)
        case BinKey(cut=Calendar() as calendar):
            return calendar
    if bins is None:
        return None
    [numbers] = rows.evaluate([values])
    numbers = numbers[~np.isnan(numbers)]
    if _has_few_values(numbers):
        return None
    if not searched.holds_dates:
        return equal_bins(rows, values, bins, weight)
    return RegularCalendar(period_for(np.ptp(numbers), MOST_PERIODS))


def _has_few_values(numbers: Array) -> bool:
    """Tells whether at most `MOST_VALUES` numbers are distinct. The first rows often settle it."""
    few = np.unique(numbers[:1000])
    return len(few) <= MOST_VALUES and len(
        np.unique(numbers[~np.isin(numbers, few)])
    ) <= MOST_VALUES - len(few)


def _bounds(cut: Cut, number: int) -> dict[str, Any]:
    """Returns the ends of one bin, as a condition states them."""
    if isinstance(cut, Edges):
        edges = [None, *cut.edges, None]
        return {"above": edges[number], "up_to": edges[number + 1]}
    starts = cut.starts(np.array([number, number + 1.0]))
    if starts.dtype.kind == "M":
        # The last of listed periods has no end.
        starts = np.datetime_as_string(np.fmin(starts, np.datetime64("9999-12-31")), "auto")
    return dict(zip(("from", "before"), starts.tolist(), strict=True))
