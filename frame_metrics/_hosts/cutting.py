"""Turns a frame's keys of bins into terms. A number of bins takes a look at the rows."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from frame_metrics._engines.narrowing import quantiles_of_all_rows
from frame_metrics._engines.rows import ComputedKey, Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.statistics import Quantile
from frame_metrics._formulas.terms import ONE, TRUE, Term
from frame_metrics._groups.bins import Cut, Edges, shortest_between
from frame_metrics._hosts.frame import Frame

# To be quick to read, an edge may move by this share of a bin's rows.
_LEEWAY = 0.05


def cut_keys(frame: Frame, rows: Rows, weight: Term = ONE) -> Rows:
    """The same rows, now able to group by the frame's keys of bins."""
    for key, values in frame.binned.items():
        assert key.field is not None
        cut: Cut | int = key.spec.cut
        if isinstance(cut, int):
            cut = equal_bins(rows, values, cut, weight)
        labels = partial(cut.labels, rows.host, like=frame.like(key.field))
        if isinstance(key.spec.cut, Edges):
            cut = key.spec.cut.as_stored_in(key.field.float_bits)
        rows.computed[key] = ComputedKey(cut.term(values), labels)
    return rows


def equal_bins(rows: Rows, values: Term, count: int, weight: Term) -> Edges:
    """Edges for bins of about equal weight. They are the same on every engine."""
    scope = (abs(values) < math.inf) & (
        TRUE if weight is ONE else (weight > 0) & (weight < math.inf)
    )
    cuts = np.arange(1, count) / count
    shares = [0, *(cuts - _LEEWAY / count), *(cuts + _LEEWAY / count), 1]
    quantiles = [stat.quantile(values, share, weight, scope) for share in shares]
    least, *ends, most = overall_quantiles(rows, quantiles)
    if math.isnan(least):
        return Edges(())
    edges = list(map(shortest_between, ends[: count - 1], ends[count - 1 :]))
    # A value that fills a bin by itself is cut off from those below it too.
    masses = {edge for edge in edges if edges.count(edge) > 1 or edge == most} - {least}
    below = [stat.max_of(values, scope & (values < mass)) for mass in masses]
    if below:
        cells = rows.reduce((), below)
        edges += [float(cells[largest][0]) for largest in below]
    return Edges(tuple(sorted({edge for edge in edges if edge < most})))


def overall_quantiles(rows: Rows, quantiles: Sequence[Quantile]) -> list[float]:
    """A query would sort the rows for each quantile, where narrowing serves them all at once."""
    if rows.store is None:
        found = quantiles_of_all_rows(rows, quantiles)
    else:
        found = rows.reduce((), quantiles).statistics
    return [float(found[quantile][0]) for quantile in quantiles]
