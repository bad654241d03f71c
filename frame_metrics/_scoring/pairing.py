"""This module puts models on the same rows and units, so that none gains by what it leaves out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from frame_metrics._engines.rows import Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import Model
from frame_metrics._formulas.terms import TRUE, Term, all_of, isnan
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Keys, windows_in
from frame_metrics._scoring.grain import Units
from frame_metrics._scoring.observations import measure_levels
from frame_metrics._scoring.plan import Plan
from frame_metrics._typing import Array


def paired(model: Model, scored: Term) -> Model:
    """Returns the model on part of its rows. The others count in `n_unpaired`."""
    unpaired = stat.count(TRUE, model.scored) - stat.count(TRUE, scored)
    return replace(model, scored=scored, counts={**model.counts, "n_unpaired": unpaired})


@np.errstate(all="ignore")
def on_shared_rows(plan: Plan, rows: Rows, level: Keys, min_coverage: float) -> list[Model]:
    """Returns each model on the rows that every model that competes in the group predicted.

    A model competes if it covers enough of the group's actuals. If the rows that those models share
    are then too few, the models with the most gaps drop out.
    """
    models = plan.models
    if plan.rules.missing == "common":  # Every model's gaps count against all already.
        return [paired(model, model.scored) for model in models]

    def shared_by(flags: Sequence[Term]) -> Term:
        return all_of(model.scored | ~flag for model, flag in zip(models, flags, strict=True))

    groups, coverage = _coverage(plan, rows, level, [model.scored for model in models])
    competes = _is_enough(coverage, min_coverage)
    flags = _on_rows(plan, rows, groups, competes)
    gaps = np.where(competes, 1 - coverage, 0)
    if not _is_enough(1 - gaps.sum(axis=0), min_coverage).all():
        is_crowded = ~_is_enough(_coverage(plan, rows, level, [shared_by(flags)])[1], min_coverage)
        # The gaps of all the models that cover as much as this one could fall on different rows.
        at_worst = np.array([np.sum(gaps, axis=0, where=coverage >= own) for own in coverage])
        stays = _is_enough(1 - at_worst, min_coverage) | (coverage == coverage.max(axis=0))
        flags = _on_rows(plan, rows, groups, competes & (stays | ~is_crowded))
    shared = shared_by(flags)
    return [paired(model, shared & flag) for model, flag in zip(models, flags, strict=True)]


@np.errstate(all="ignore")
def in_pairs(
    plan: Plan, rows: Rows, level: Keys, min_coverage: float, baseline: int
) -> list[Model]:
    """Returns each model on the rows it shares with the baseline, then the baseline on each."""
    reference = plan.models[baseline]
    shared = [model.scored & reference.scored for model in plan.models]
    groups, coverage = _coverage(plan, rows, level, shared)
    flags = _on_rows(plan, rows, groups, _is_enough(coverage, min_coverage))
    scored = [own & flag for own, flag in zip(shared, flags, strict=True)]
    return [
        *map(paired, plan.models, scored, strict=True),
        *(paired(reference, own) for own in scored),
    ]


def _coverage(
    plan: Plan, rows: Rows, level: Keys, conditions: Sequence[Term]
) -> tuple[GroupStats, Array]:
    """Returns the groups, and for each condition, the share of their actuals that it holds on."""
    first = plan.models[0]
    known = stat.count(TRUE, ~(isnan(first.actual) | isnan(first.weight)))
    counts = [stat.count(TRUE, condition) for condition in conditions]
    [[groups]] = measure_levels(rows, [level], [()], [known, *counts])
    return groups, np.nan_to_num(np.array([groups[own] for own in counts]) / groups[known], nan=1)


def _is_enough(coverage: Array, least: float) -> Array:
    return (coverage >= least - 1e-12) & (coverage > 1e-12)


def _on_rows(plan: Plan, rows: Rows, groups: GroupStats, competes: Array) -> list[Term]:
    """Turns whether each model competes in each group into a condition on the rows."""
    if windows_in(tuple(groups.keys)) and not competes.all():
        raise ValueError(
            f"fm.rolling: {plan.forecasts.names[competes.all(axis=1).argmin()]!r} predicts too few "
            "rows of some windows to be ranked there, and a row cannot be paired one way in each "
            "of its windows. Pass missing='common' to rank on the rows that all models predicted, "
            "or leave that model out."
        )
    return [TRUE if own.all() else rows.lookup(groups, own * 1.0) == 1 for own in competes]


def on_shared_units(units: Units, metric: Metric, partners: Array | None = None) -> Units:
    """Takes a model's score away in each group where it lacks a unit that a rival has.

    Dropping that unit for all would let a model gain by being undefined where it is worst.
    `partners` has each model's one rival. By default, every other model is one.
    """
    scores, membership, models = units.scores(metric), units.membership(), list(units.models)
    is_scored = ~np.isnan(scores)
    rival_has = is_scored.any(axis=0) if partners is None else is_scored[partners]
    lacks = ~is_scored & rival_has & (units.weights() > 0)
    for i in np.flatnonzero(lacks.any(axis=1)):
        is_out = membership.for_each_part(membership.add(lacks[i]) > 0)
        kept = units.rows.add_column(np.where(is_out, np.nan, scores[i]))
        models[i] = replace(models[i], scores={**models[i].scores, metric: kept})
    return replace(units, models=models)
