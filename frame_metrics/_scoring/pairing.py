"""Puts models on the same rows and units, so that none gains by what it leaves out."""

from dataclasses import replace

import numpy as np

from frame_metrics._engines.rows import Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import Model
from frame_metrics._formulas.terms import TRUE, ZERO, all_of, isnan
from frame_metrics._groups.keys import Keys, windows_in
from frame_metrics._scoring.grain import Units
from frame_metrics._scoring.observations import measure_levels
from frame_metrics._scoring.plan import Plan


@np.errstate(all="ignore")
def on_shared_rows(plan: Plan, rows: Rows, level: Keys, min_coverage: float) -> list[Model]:
    """Each model on the rows that every model with enough coverage in the group predicted."""
    models = plan.models
    if plan.rules.missing == "common":  # Every model's gaps count against all already.
        return [replace(model, counts={**model.counts, "n_unpaired": ZERO}) for model in models]
    known = stat.count(TRUE, ~(isnan(models[0].actual) | isnan(models[0].weight)))
    own = [stat.count(TRUE, model.scored) for model in models]
    [[stats]] = measure_levels(rows, [level], [()], [known, *own])
    competes = []
    for name, count in zip(plan.forecasts.names, own, strict=True):
        is_short = (stats[count] / stats[known] < min_coverage) | (stats[count] == 0)
        is_short &= stats[known] > 0
        if not is_short.any():
            competes.append(TRUE)
        elif windows_in(level):
            raise ValueError(
                f"fm.rolling: {name!r} predicts too few rows of some windows to be ranked there, "
                "and a row cannot be paired one way in each of its windows. Pass missing='common' "
                "to rank on the rows that all models predicted, or leave that model out."
            )
        else:
            competes.append(rows.lookup(stats, is_short.astype(float)) == 0)
    shared = all_of(model.scored | ~flag for model, flag in zip(models, competes, strict=True))
    return [
        replace(
            model,
            scored=shared & flag,
            counts={**model.counts, "n_unpaired": count - stat.count(TRUE, shared & flag)},
        )
        for model, count, flag in zip(models, own, competes, strict=True)
    ]


def on_shared_units(units: Units, metric: Metric) -> Units:
    """Takes a model's score away in each group where it lacks a unit that another model has.

    Dropping that unit for all would let a model gain by being undefined where it is worst.
    """
    scores, membership, models = units.scores(metric), units.membership(), list(units.models)
    lacks = np.isnan(scores) & ~np.isnan(scores).all(axis=0) & (units.weights() > 0)
    for i in np.flatnonzero(lacks.any(axis=1)):
        is_out = membership.for_each_part(membership.add(lacks[i]) > 0)
        kept = units.rows.add_column(np.where(is_out, np.nan, scores[i]))
        models[i] = replace(models[i], scores={**models[i].scores, metric: kept})
    return replace(units, models=models)
