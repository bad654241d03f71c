"""This module turns rows into the sums of `sum_to`, and into the units of `average_over`.

Sums and units become rows in their turn, so the same engines and formulas score them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from frame_metrics._engines.rows import MemoryRows, Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import bind
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import Model, UnitModel
from frame_metrics._formulas.terms import ONE, TRUE, Term, isnan, where
from frame_metrics._groups.group_stats import GroupStats, Membership
from frame_metrics._groups.keys import Keys, union, windows_in
from frame_metrics._history.joining import HistoryJoin, scales_of_sums
from frame_metrics._scoring.observations import Observations, measure_levels
from frame_metrics._typing import Array


class Part(NamedTuple):
    """A part is the rows or sums that serve some of a call's levels."""

    rows: Rows
    models: Sequence[Model]
    levels: Sequence[Keys]


@dataclass(frozen=True)
class Units(Observations):
    """Units are observations that each have their own scores, and lie in one group."""

    rows: MemoryRows
    models: Sequence[UnitModel]
    groups: Keys

    def scores(self, metric: Metric) -> Array:
        return np.array(self.rows.evaluate([model.scores[metric] for model in self.models]))

    def weights(self) -> Array:
        return self.rows.evaluate([self.models[0].weight])[0]

    def membership(self) -> Membership:
        store = self.rows.store
        return GroupStats(store.backend, store.key_columns, store.size).parents(self.groups)[1]


def sums_of(part: Part, sum_to: Keys, history: HistoryJoin | None, zero_tol: float) -> list[Part]:
    """Returns each level's sums, with the scales of any history."""
    counts = [stat.count(TRUE, model.scored) for model in part.models]
    totals, weight = [_totals(model) for model in part.models], _total_weight(part.models[0])
    formulas = [weight, *counts, *(*own for own in totals)]
    formulas += [*model.counts.values() for model in part.models]
    splits = [sum_to] if history is None else [sum_to, union(sum_to, history.series)]
    # Where each sum has one time, its windows are combined later, from far fewer rows.
    late = [key for level in part.levels for key in windows_in(level) if key.along in sum_to]
    levels = [tuple(key for key in level if key not in late) for level in part.levels]
    measured, found = measure_levels(part.rows, levels, splits, formulas), []
    for level, (sums, *by_series) in zip(part.levels, measured, strict=True):
        rows = part.rows.of_groups(sums)
        scales: list[dict[Term, Array]] = [{} for _ in counts]
        if history is not None:
            scales = scales_of_sums(history, part.rows, sums, by_series[0], counts)
        weights, models = ONE if weight is ONE else rows.add_column(sums[weight]), []
        for model, count, own_totals, own in zip(part.models, counts, totals, scales, strict=True):
            columns = tuple(rows.add_column(sums[total]) for total in own_totals)
            summed = replace(
                model,
                weight=weights,
                scored=rows.add_column(sums[count]) > 0,
                counts=_carried(rows, sums, {"n_rows": count, **model.counts}),
                priced=columns[:2],
                unit_free=columns[-2:],
                scales={term: rows.add_column(values) for term, values in own.items()},
                noise=stat.SUM_NOISE,
            )
            models.append(summed.with_zero_tol(zero_tol))
        found.append(Part(rows, models, [level]))
    return found


def units_of(part: Part, metrics: tuple[Metric, ...], keys: Keys, clusters: Keys) -> list[Units]:
    """Returns each level's units, scored in these metrics."""
    # Rows count equally inside a unit, and a missing one spoils the group and not the unit alone.
    bound = [bind(replace(model, weight=ONE, propagates=False), metrics) for model in part.models]
    weight = _total_weight(part.models[0])
    formulas = [weight, *(*own.terms() for own in bound)]
    measured, found = measure_levels(part.rows, part.levels, [union(keys, clusters)], formulas), []
    for level, [units] in zip(part.levels, measured, strict=True):
        if clusters and units.parents(union(level, keys))[0].size < units.size:
            raise ValueError(
                "cluster cuts across the units of average_over, but a unit's score belongs to one "
                "cluster. Pass the units' own keys, or keys that hold whole units."
            )
        rows = part.rows.of_groups(units)
        weights = ONE if weight is ONE else rows.add_column(units[weight])
        models = [
            UnitModel(
                index=model.index,
                weight=weights,
                scored=TRUE,
                scores={m: rows.add_column(units[score.value]) for m, score in own.scores.items()},
                counts=_carried(rows, units, own.counts),
                propagates=model.propagates,
            )
            for model, own in zip(part.models, bound, strict=True)
        ]
        found.append(Units(rows, models, level))
    return found


def _totals(model: Model) -> list[Term]:
    """Returns the sums of the actual and the prediction: priced, and for scores without a unit."""
    priced = [stat.clean_sum(column, model.scored) for column in model.priced]
    if model.price is ONE:
        return priced
    is_free = stat.count(model.price > 0, model.scored) == 0
    unpriced = (stat.clean_sum(column, model.scored) for column in model.unit_free)
    return [*priced, *(where(is_free, a, b) for a, b in zip(unpriced, priced, strict=True))]


def _total_weight(model: Model) -> Term:
    """Returns the weight of all a group's rows, so that a missing forecast does not shrink it."""
    return ONE if model.weight is ONE else stat.sum_of(model.weight, ~isnan(model.weight))


def _carried(rows: MemoryRows, groups: GroupStats, counts: Mapping[str, Term]) -> dict[str, Term]:
    """Restates counts of the rows behind each group as sums over the groups."""
    return {name: stat.sum_of(rows.add_column(groups[own]), TRUE) for name, own in counts.items()}
