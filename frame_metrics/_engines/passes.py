"""This module arranges the passes over the rows that a set of formulas needs."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from frame_metrics._engines.narrowing import quantiles_of_all_rows
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas.operations import FROM_GROUP, Op
from frame_metrics._formulas.statistics import (
    Moment,
    Quantile,
    Statistic,
    can_combine,
    statistics_in,
)
from frame_metrics._formulas.terms import Term, find, substitute
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Keys, union


def measure(rows: Rows, key_sets: Sequence[Keys], formulas: Iterable[Term]) -> list[GroupStats]:
    """Returns the formulas' statistics by each set of keys, from as few passes as possible.

    Coarser groups are combined from finer ones. Only what cannot combine needs the rows again.
    """
    statistics = statistics_in(formulas)
    finest = union(*key_sets)
    by_level = [s for s in statistics if not can_combine(s)]
    if finest not in key_sets:
        statistics = tuple(filter(can_combine, statistics))
    measured = {finest: reduce(rows, finest, statistics)}
    for keys in key_sets:
        if keys not in measured:
            finer = (stats for stats in measured.values() if set(keys) <= set(stats.keys))
            measured[keys] = min(finer, key=lambda stats: stats.size).roll_up(keys)
            if by_level:
                measured[keys].absorb(reduce(rows, keys, by_level))
    return [measured[keys] for keys in key_sets]


def reduce(rows: Rows, keys: Keys, statistics: Sequence[Statistic]) -> GroupStats:
    """Returns statistics by one set of keys. Rows that need their group's values wait a pass."""
    nested = _nested(tuple(statistics), rows.engine.takes_moments)
    if not nested:
        return _one_pass(rows, keys, statistics)
    known = rows.ranks(keys, find(nested.values(), [Op.RANK]))
    return _in_turn(rows, keys, statistics, known)


def _in_turn(
    rows: Rows, keys: Keys, statistics: Sequence[Statistic], known: dict[Term, Term]
) -> GroupStats:
    """Measures the innermost statistics first. `known` has the columns that rows already have."""
    nested = _nested(tuple(statistics), rows.engine.takes_moments)
    lookups = find(nested.values(), [Op.OF_GROUP])
    if not lookups:
        return _one_pass_as(rows, keys, {s: substitute(s, known) for s in statistics})
    later = {s: restated for s, restated in nested.items() if find([restated], [Op.OF_GROUP])}
    first = statistics_in([*(s for s in statistics if s not in later), *lookups])
    stats = _in_turn(rows, keys, first, known)
    known = known | {own: rows.lookup(stats, stats[own.args[0]]) for own in lookups}
    stats.absorb(_one_pass_as(rows, keys, {s: substitute(own, known) for s, own in later.items()}))
    if not rows.engine.takes_moments:
        centres = (*s.centres for s in later if isinstance(s, Moment))
        stats.statistics.update((centre, stats[centre.formula()]) for centre in centres)
    return stats


@lru_cache(maxsize=256)
def _nested(statistics: tuple[Statistic, ...], takes_moments: bool) -> dict[Statistic, Statistic]:
    """Returns the statistics whose rows need something of their group, as engines take them."""
    restated = {
        s: s.as_sum() if isinstance(s, Moment) and not takes_moments else s for s in statistics
    }
    return {s: own for s, own in restated.items() if find([own], FROM_GROUP)}


def _one_pass_as(rows: Rows, keys: Keys, restated: dict[Term, Term]) -> GroupStats:
    """Measures each statistic in its restated form."""
    stats = _one_pass(rows, keys, statistics_in(restated.values()))
    changed = {s: own for s, own in restated.items() if own is not s}
    stats.statistics |= {s: stats[own] for s, own in changed.items()}
    for own in changed.values():
        stats.statistics.pop(own, None)
    return stats


def _one_pass(rows: Rows, keys: Keys, statistics: Sequence[Statistic]) -> GroupStats:
    """Asks the engine, but narrows in on a quantile of all the rows if it cannot sort them."""
    if keys or rows.engine.sorts_all_rows:
        return rows.reduce(keys, statistics)
    stats = rows.reduce(keys, [s for s in statistics if not isinstance(s, Quantile)])
    quantiles = [s for s in statistics if isinstance(s, Quantile)]
    stats.statistics |= quantiles_of_all_rows(rows, quantiles)
    return stats
