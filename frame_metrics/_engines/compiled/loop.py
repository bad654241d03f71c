"""This module adds up statistics and computes columns with compiled loops, on every core."""

from collections.abc import Sequence

import numpy as np

from frame_metrics._engines import numpy_loop
from frame_metrics._engines.compiled import selection
from frame_metrics._engines.compiled.bundles import bundles_of
from frame_metrics._engines.compiled.feed import Feed
from frame_metrics._engines.compiled.totals import Totals, combine
from frame_metrics._engines.loop_plan import plan_loop, share_statistics
from frame_metrics._engines.memory import Reader
from frame_metrics._formulas.statistics import Quantile, Statistic, count
from frame_metrics._formulas.terms import ONE, TRUE, Term
from frame_metrics._groups.grouping import Grouping
from frame_metrics._typing import Array


def accumulate(
    read: Reader, grouping: Grouping, statistics: Sequence[Statistic]
) -> dict[Term, Array]:
    """Returns the statistics, and `ROWS`, for each group id."""
    quantiles = [s for s in statistics if isinstance(s, Quantile)]
    # Weights need a full sort, and NumPy finds the quantiles of one group on every thread.
    selected = [q for q in quantiles if q.weight is ONE and grouping.size > 1]
    others = (s for s in statistics if not isinstance(s, Quantile))
    needed = (*(count(TRUE, q.scope), *share_statistics(q)) for q in selected)
    plan = plan_loop(tuple(dict.fromkeys((*others, *needed))))
    feed = Feed(
        read, grouping, bundles_of(*map(tuple, (plan.addends, plan.candidates, plan.flags)))
    )

    def add_up(part: slice) -> list[Totals]:
        totals = [Totals(bundle, grouping, part) for bundle in feed.bundles]
        for _, run in feed.blocks(part):
            for bundle, own in zip(feed.bundles, totals, strict=True):
                run(bundle, "add", own.arguments)
        return totals

    parts = feed.in_parts(add_up)
    rows = [combine(feed.bundles[0], part[:1])[0] for part in parts] if selected else []
    by_position: dict[int, Array] = {}
    for bundle in feed.bundles:
        by_position |= combine(bundle, [part.pop(0) for part in parts])
    totals = (by_position[position] for position in range(len(by_position)))
    kinds = ([next(totals) for _ in kind] for kind in (plan.flags, plan.addends, plan.candidates))
    results = plan.results(*kinds)
    for alike in plan_loop(tuple(selected)).ranked:
        results |= selection.quantiles(read, grouping, alike, np.array(rows, np.int64), results)
    left = [q for q in quantiles if q not in results]
    return results | numpy_loop.accumulate(read, grouping, left) if left else results


def evaluate(read: Reader, grouping: Grouping, terms: Sequence[Term]) -> list[Array]:
    """Returns the terms' values on every row."""
    feed = Feed(read, grouping, bundles_of(tuple(terms)))
    # One allocation gets huge pages, which are several times faster to write for the first time.
    outputs = list(np.empty((len(terms), grouping.rows)))

    def write(part: slice) -> None:
        for block, run in feed.blocks(part):
            for bundle in feed.bundles:
                run(bundle, "write", [outputs[i][block].ctypes.data for i in bundle.positions[1]])

    feed.in_parts(write)
    return outputs
