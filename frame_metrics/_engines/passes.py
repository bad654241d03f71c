"""This module arranges the passes over the rows that a set of formulas needs."""

from collections.abc import Iterable, Sequence

import numpy as np

from frame_metrics._engines.narrowing import quantiles_of_all_rows
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.statistics import Moment, Quantile, Statistic
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Keys, union


def measure(rows: Rows, key_sets: Sequence[Keys], formulas: Iterable[Term]) -> list[GroupStats]:
    """Returns the formulas' statistics by each set of keys, from as few passes as possible.

    Coarser groups are combined from finer ones. Only their quantiles need the rows again.
    """
    statistics = stat.statistics_in(formulas)
    finest = union(*key_sets)
    quantiles = [s for s in statistics if isinstance(s, Quantile)]
    if finest not in key_sets:
        statistics = tuple(s for s in statistics if not isinstance(s, Quantile))
    measured = {finest: reduce(rows, finest, statistics)}
    for keys in key_sets:
        if keys not in measured:
            finer = (stats for stats in measured.values() if set(keys) <= set(stats.keys))
            measured[keys] = min(finer, key=lambda stats: stats.size).roll_up(keys)
            if quantiles:
                measured[keys].absorb(reduce(rows, keys, quantiles))
    return [measured[keys] for keys in key_sets]


def reduce(rows: Rows, keys: Keys, statistics: Sequence[Statistic]) -> GroupStats:
    """Returns statistics by one set of keys, with extra passes for any that the engine lacks."""
    if not keys and not rows.engine.sorts_all_rows:
        quantiles = [s for s in statistics if isinstance(s, Quantile)]
        if quantiles:
            stats = reduce(rows, keys, [s for s in statistics if not isinstance(s, Quantile)])
            stats.statistics |= quantiles_of_all_rows(rows, quantiles)
            return stats
    moments = [s for s in statistics if isinstance(s, Moment)]
    if not moments or rows.engine.takes_moments:
        return rows.reduce(keys, statistics)

    # Moments take two passes: one finds each group's centres, and one sums around them.
    centres = dict.fromkeys(centre for moment in moments for centre in moment.centres)
    first = [s for s in statistics if not isinstance(s, Moment)]
    stats = rows.reduce(keys, stat.statistics_in([*first, *(c.mean() for c in centres)]))
    on_rows = {}
    for centre in centres:
        stats.statistics[centre] = np.nan_to_num(stats[centre.mean()], posinf=0, neginf=0)
        on_rows[centre] = rows.lookup(stats, stats[centre])
    sums = {moment: moment.as_sum(on_rows.__getitem__) for moment in moments}
    second = rows.reduce(keys, stat.statistics_in(sums.values()))
    second.statistics = {moment: second[plain] for moment, plain in sums.items()}
    stats.absorb(second)
    return stats
