"""Splits the rows by each column that is searched: by value, by range or by period."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from frame_metrics._calls.segments.rules import Condition
from frame_metrics._checks import check_label
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.bins import Bins, Cut, Edges
from frame_metrics._groups.calendars import Calendar, period_for
from frame_metrics._groups.grouping import number_groups
from frame_metrics._groups.keys import Key, as_list
from frame_metrics._hosts.cutting import equal_bins
from frame_metrics._hosts.frame import LocalFrame
from frame_metrics._hosts.literals import as_json
from frame_metrics._typing import Array, KeySpec

# A column with no more values than this, such as a month, is not binned.
MOST_VALUES = 20
MOST_PERIODS = 36


@dataclass(frozen=True)
class Searched:
    """A key of `among`. `values` is there if it can be binned."""

    key: Key
    values: Term | None
    holds_dates: bool


@dataclass(frozen=True)
class Split:
    codes: Array
    # Says which rows have a code.
    condition: Callable[[int], Condition]


def read_among(frame: LocalFrame, among: KeySpec) -> list[Searched]:
    specs = [one for part in as_list(among) for one in frame.several(part) or [part]]
    for spec in specs:  # A rule is applied to other frames, so it can only name columns.
        check_label("among", spec.column if isinstance(spec, Bins) else spec)
    searched = []
    for key in frame.keys("among", specs):
        assert key.field is not None
        try:
            holds_dates = frame.time_kind("among", key.field) != "numbers"
        except TypeError:
            searched.append(Searched(key, frame.binned.get(key, [None])[0], False))
        else:
            searched.append(Searched(key, frame.time("among", key.field, "local"), holds_dates))
    return searched


def split(rows: Rows, searched: Searched, bins: int | None, weight: Term) -> Split:
    key, values = searched.key, searched.values
    name = str(key.name)
    cut = None if values is None else _cut(rows, searched, values, bins, weight)
    if cut is None or values is None:
        assert rows.store is not None
        column = rows.store.key_column(key)
    else:
        column = rows.host.column(rows.evaluate([cut.term(values)])[0])
    codes, size, [labels] = number_groups(rows.host, [column], len(column))

    def condition(code: int) -> Condition:
        value = as_json(rows.host, labels[code : code + 1])
        if cut is None or value is None:
            return {"column": name, "equals": value}
        return {"column": name, **_bounds(cut, value)}

    return Split(codes.astype(np.min_scalar_type(size)), condition)


def _cut(
    rows: Rows, searched: Searched, values: Term, bins: int | None, weight: Term
) -> Cut | None:
    if isinstance(searched.key.spec, Bins):
        given: Cut | int = searched.key.spec.cut
        if isinstance(given, Edges) and searched.key.field is not None:
            return given.as_stored_in(searched.key.field.float_bits)
        return equal_bins(rows, values, given, weight) if isinstance(given, int) else given
    if bins is None:
        return None
    [numbers] = rows.evaluate([values])
    numbers = numbers[~np.isnan(numbers)]
    if _has_few_values(numbers):
        return None
    if not searched.holds_dates:
        return equal_bins(rows, values, bins, weight)
    return Calendar(period_for(np.ptp(numbers), MOST_PERIODS))


def _has_few_values(numbers: Array) -> bool:
    few = np.unique(numbers[:1000])
    return len(few) <= MOST_VALUES and len(
        np.unique(numbers[~np.isin(numbers, few)])
    ) <= MOST_VALUES - len(few)


def _bounds(cut: Cut, number: int) -> dict[str, Any]:
    if isinstance(cut, Edges):
        edges = [None, *cut.edges, None]
        return {"above": edges[number], "up_to": edges[number + 1]}
    starts = cut.starts(np.array([number, number + 1.0]))
    if starts.dtype.kind == "M":
        starts = np.datetime_as_string(starts, "D" if cut.every.is_local else "auto")
    return dict(zip(("from", "before"), starts.tolist(), strict=True))
