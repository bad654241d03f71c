"""This module turns a frame's keys of bins into terms that an engine can group by."""

import math
from collections.abc import Sequence

import numpy as np

from frame_metrics._backends.frame import Frame
from frame_metrics._engines.narrowing import quantiles_of_all_rows, value_ranges
from frame_metrics._engines.rows import MemoryRows, Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.statistics import Quantile
from frame_metrics._formulas.terms import ONE, TRUE, Term
from frame_metrics._groups.bins import Edges, shortest_between
from frame_metrics._groups.calendars import Calendar


def add_bin_keys[R: Rows](frame: Frame, rows: R, weight: Term = ONE) -> R:
    """Returns the same rows, now able to group by the frame's bin keys."""
    for key in frame.bin_keys():
        if isinstance(cut := key.cut, Calendar):
            rows.computed[key] = key.by_calendar(rows.backend, cut, frame.like(key.field))
        else:
            edges = equal_bins(rows, key.values, cut, weight) if isinstance(cut, int) else cut
            rows.computed[key] = key.by_edges(rows.backend, edges)
    return rows


@np.errstate(all="ignore")
def equal_bins(rows: Rows, values: Term, count: int, weight: Term) -> Edges:
    """Returns edges for bins that weigh as nearly the same as ties allow, alike on every engine."""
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
    return Edges(
        tuple(
            map(shortest_between, highs[nearest].tolist(), lows[nearest + 1].tolist(), strict=True)
        )
    )


def overall_quantiles(rows: Rows, quantiles: Sequence[Quantile]) -> list[float]:
    """Returns quantiles of all the rows.

    A query engine would sort the rows for each quantile, so it narrows in on them instead.
    """
    if not isinstance(rows, MemoryRows):
        found = quantiles_of_all_rows(rows, quantiles)
    else:
        found = rows.reduce((), quantiles).statistics
    return [float(found[quantile][0]) for quantile in quantiles]
