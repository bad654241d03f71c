"""This module has `fm.bins`, whose keys group by ranges of a number or by calendar periods.

A row's bin is computed by a term, so every engine can group by it. The bin's number stands for it
until the result is labelled.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from frame_metrics._checks import check_count, check_label
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import Term, node
from frame_metrics._groups.calendars import (
    Axis,
    Calendar,
    ListedCalendar,
    RegularCalendar,
    read_duration,
    read_point,
)
from frame_metrics._groups.columns import Backend
from frame_metrics._groups.keys import FieldKey
from frame_metrics._typing import Array, Column, ValueSpec

MOST_BINS = 1_000


@dataclass(frozen=True)
class Edges:
    """Edges cut numbers into bins. Bin `i` ends at `edges[i]`, inclusive.

    The first bin has no lower end, and the last has no upper end.
    """

    edges: tuple[float, ...]

    def term(self, values: Term) -> Term:
        """Returns the number of the bin that each value lies in."""
        return node(Op.BIN, values, value=self.edges)


type Cut = Edges | Calendar


@dataclass(frozen=True, eq=False)
class Bins:
    """This is the key that `fm.bins` returns, before it is resolved against a frame."""

    column: ValueSpec
    # A number of bins is turned into edges once the rows are known.
    cut: Cut | int
    name: Hashable = None


class ComputedKey(NamedTuple):
    """A computed key numbers each row by a term, and labels the numbers afterwards."""

    term: Term
    labels: Callable[[Array], Column]


@dataclass(frozen=True, eq=False)
class BinKey(FieldKey):
    """A bin key groups rows by ranges of a field, or by the periods of a calendar."""

    cut: Cut | int
    # The field's numbers, or its times on the local clock.
    values: Term
    # The same times in UTC. They are given only if the local clock can show a period twice.
    instants: Term | None = None
    axis: Axis = "numbers"

    def by_edges(self, backend: Backend, edges: Edges) -> ComputedKey:
        """Returns the key for the caller's edges, or for those that a number of bins came to."""
        labels = partial(backend.intervals, [-math.inf, *edges.edges, math.inf])
        return ComputedKey(self.as_stored(edges).term(self.values), labels)

    def as_stored(self, edges: Edges) -> Edges:
        """Returns the caller's edges rounded to float32, if the field is stored so.

        In float32, 0.1 is a little over 0.1, and yet belongs in the bin that ends there.
        """
        if edges is not self.cut or self.field.float_bits != 32:
            return edges
        return Edges(tuple(float(np.float32(e)) if abs(e) < 1e38 else e for e in edges.edges))

    def by_calendar(self, backend: Backend, calendar: Calendar, like: Column) -> ComputedKey:
        """Returns the key for periods, which are labelled by their starts in the type of `like`."""
        if isinstance(calendar, RegularCalendar) and self.instants is not None:
            return ComputedKey(
                calendar.zoned_term(self.values, self.instants),
                lambda periods: backend.from_times(calendar.zoned_starts(periods), like, False),
            )

        def labels(periods: Array) -> Column:
            starts = calendar.starts(periods)
            if self.axis == "numbers":
                if (abs(starts) >= 2.0**63).any():
                    raise ValueError(
                        f"fm.bins: column {self.field.name!r} has a value beyond ±9e18, whose "
                        "period cannot be numbered. If it marks a missing value, make it null."
                    )
                return backend.nullable_integers(starts)
            is_durations = self.axis == "durations"
            return backend.from_times(starts.view("m8[us]") if is_durations else starts, like, True)

        return ComputedKey(calendar.term(self.values), labels)


def bins(
    column: ValueSpec, cut: int | Iterable[Any] | str, *, start: Any = None, name: Hashable = None
) -> Bins:
    """Makes a key that groups by ranges of a number or by periods of time, on every engine.

    Bins come in order, with null last. A range is an ordered `Interval` in pandas and text such as
    `(2, 5]` in polars. A period is labelled by its start.

    Args:
        column: What to bin: a column's name or, on pandas and polars, any other value. It holds
            numbers, dates, datetimes or durations.
        cut: One of four things, for up to 1,000 ranges or any number of regular periods. A count
            makes bins of equal rows, or with `weights` of equal weight, as far as ties allow.
            Numbers in rising order are edges: bins are closed on the right, and open ones below and
            above take the other rows. A duration such as `"1mo"` makes periods on the local clock,
            with weeks from Monday; for times that are numbers, write `"7i"`. Dates or durations in
            rising order are the starts of periods: the last period has no end, and rows before the
            first have a null key.
        start: With a duration, any time at which a period begins. A Sunday gives weeks from Sunday,
            and `"2024-02-01"` with `"1q"` gives fiscal quarters from February.
        name: The key's column in the result. Default: the name of `column`.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"age": [9, 30, 40, 70], "y": 10, "p": [9, 12, 14, 15]})
        >>> df.metrics.regr_eval("y", "p", by=bins("age", [18, 65]), metrics="mae")
                    age  n  n_missing  n_zero  mae
        0  (-inf, 18.0]  1          0       0  1.0
        1  (18.0, 65.0]  2          0       0  3.0
        2   (65.0, inf]  1          0       0  5.0
    """
    check_label("name", name)
    if isinstance(cut, str):
        return Bins(column, regular_calendar("bins", cut, start), name)
    if start is not None:
        raise ValueError("bins: start goes with a duration, such as '1w'. Drop it, or pass one.")
    if isinstance(cut, Real):
        return Bins(column, check_bin_count("bins", cut), name)
    if not isinstance(cut, Iterable):
        raise TypeError(f"bins takes a number of bins, their edges or a duration, not {cut!r}.")
    # The outer bins are open anyway, so infinite ends say nothing new.
    given = [edge for edge in cut if not _is_infinite(edge)]
    edges = [read_point("bins: an edge", edge) for edge in given]
    if not edges:
        raise ValueError("bins: there is no finite edge. Pass at least one, or a number of bins.")
    for i, (low, high) in enumerate(pairwise(edges)):
        if low.value >= high.value:
            cause = "comes twice" if low == high else f"comes after {given[i]}"
            raise ValueError(
                f"bins: edges must rise, but {given[i + 1]} {cause}. Pass sorted(set(edges))."
            )
    check_bin_count("bins", len(edges) + 1)
    if all(edge.axis == "numbers" for edge in edges):
        return Bins(column, Edges(tuple(edge.value for edge in edges)), name)
    return Bins(column, ListedCalendar(tuple(edges)), name)


def regular_calendar(argument: str, every: str, start: Any) -> RegularCalendar:
    point = None if start is None else read_point("start", start)
    if point is not None and point.axis == "numbers" and point.value % 1:
        raise ValueError(f"start: periods of numbers start at a whole number, not {start!r}.")
    return RegularCalendar(read_duration(argument, every), point)


def _is_infinite(edge: object) -> bool:
    return isinstance(edge, float | np.floating) and math.isinf(edge)


def check_bin_count(argument: str, given: object) -> int:
    if (count := check_count(argument, given, 2)) > MOST_BINS:
        raise ValueError(
            f"{argument}: {count:,} bins are over the limit of {MOST_BINS:,}. Ask for fewer, or "
            "group by a rounded copy of the column."
        )
    return count


def range_texts(edges: Sequence[float]) -> list[str]:
    """Returns a label such as "(2, 5]" for the range between each edge and the next."""
    ends = [repr(edge).removesuffix(".0") for edge in edges]
    return [f"({low}, {high}]" for low, high in pairwise(ends)]


def shortest_between(low: float, high: float) -> float:
    """Returns the number with the fewest digits that is at least `low` and under `high`."""
    if low <= 0 < high:
        return 0.0
    exact, magnitude = Decimal(repr(low)), Decimal(repr(max(abs(low), abs(high)))).adjusted()
    for digits in range(17):
        rounded = float(exact.quantize(Decimal(1).scaleb(magnitude - digits), ROUND_CEILING))
        if rounded < high:
            return rounded
    return low


def as_positions(bins: Array) -> Array:
    """Returns bin numbers as integers, with -1 for NaN."""
    return np.where(np.isnan(bins), -1, bins).astype(np.intp)
