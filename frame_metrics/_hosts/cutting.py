"""This module turns a frame's keys of bins into terms that an engine can group by."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from frame_metrics._engines.narrowing import quantiles_of_all_rows, value_ranges
from frame_metrics._engines.rows import ComputedKey, Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.statistics import Quantile
from frame_metrics._formulas.terms import ONE, TRUE, Term
from frame_metrics._groups.bins import Edges, shortest_between
from frame_metrics._groups.calendars import Calendar
from frame_metrics._groups.keys import Field
from frame_metrics._hosts.frame import Frame


def cut_keys(frame: Frame, rows: Rows, weight: Term = ONE) -> Rows:
    """Returns the same rows, now able to group by the frame's keys of bins."""
    for key, (values, *instants) in frame.binned.items():
        assert key.field is not None
        cut = key.spec.cut
        if isinstance(cut, Calendar):
            rows.computed[key] = _periods(frame, key.field, cut, values, *instants)
            continue
        shown = equal_bins(rows, values, cut, weight) if isinstance(cut, int) else cut
        stored = shown if isinstance(cut, int) else cut.as_stored_in(key.field.float_bits)
        labels = partial(rows.host.intervals, [-math.inf, *shown.edges, math.inf])
        rows.computed[key] = ComputedKey(stored.term(values), labels)
    return rows


def _periods(
    frame: Frame, field: Field, calendar: Calendar, local: Term, utc: Term | None = None
) -> ComputedKey:
    host, like = frame.host, frame.like(field)
    if calendar.every.unit == "i":
        return ComputedKey(
            calendar.term(local), lambda periods: host.nullable_integers(calendar.starts(periods))
        )
    if utc is None:
        return ComputedKey(
            calendar.term(local),
            lambda periods: host.from_times(calendar.starts(periods), like, local=True),
        )
    return ComputedKey(
        calendar.zoned_term(local, utc),
        lambda periods: host.from_times(calendar.zoned_starts(periods), like, local=False),
    )


@np.errstate(all="ignore")
def equal_bins(rows: Rows, values: Term, count: int, weight: Term) -> Edges:
    """Returns edges for bins of as equal a weight as ties allow, the same on every engine."""
    has_weight = TRUE if weight is ONE else (weight > 0) & (weight < math.inf)
    scope, shares = (abs(values) < math.inf) & has_weight, np.arange(1, count) / count
    quantiles = [stat.quantile(values, share, weight, scope) for share in shares]
    found = np.array(overall_quantiles(rows, quantiles))
    if np.isnan(found).any():
        return Edges(())
    # Each quantile's value gets a range of its own, as its rows may go to either side of the edge.
    probes = Edges(tuple(np.unique([found, np.nextafter(found, -np.inf)]).tolist()))
    lows, highs, weights = value_ranges(rows, quantiles[0], probes.term(values))
    below = weights.cumsum()[:-1] / weights.sum()
    if not len(below):
        return Edges(())
    nearest = np.unique(((below[1:] + below[:-1]) / 2).searchsorted(shares + 1e-9))
    return Edges(tuple(map(shortest_between, highs[nearest].tolist(), lows[nearest + 1].tolist())))


def overall_quantiles(rows: Rows, quantiles: Sequence[Quantile]) -> list[float]:
    """Returns quantiles of all the rows. A query would sort for each, so it narrows in instead."""
    if rows.store is None:
        found = quantiles_of_all_rows(rows, quantiles)
    else:
        found = rows.reduce((), quantiles).statistics
    return [float(found[quantile][0]) for quantile in quantiles]
