"""Puts models on the same rows and units, so that none gains by what it leaves out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from frame_metrics._engines.rows import Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import Model
from frame_metrics._formulas.terms import TRUE, ZERO, all_of, isnan
from frame_metrics._groups.cells import Cells, Membership
from frame_metrics._groups.keys import Keys
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.run import Sample, measure_within
from frame_metrics._typing import Array


@np.errstate(all="ignore")
def on_shared_rows(plan: Plan, rows: Rows, level: Keys, min_coverage: float) -> list[Model]:
    """Each model on the rows that every model with enough coverage in the group predicted."""
    models = plan.models
    if plan.options.missing == "common":  # Every model's gaps count against all already.
        return [replace(model, counts={**model.counts, "n_unpaired": ZERO}) for model in models]
    known = stat.count(TRUE, ~(isnan(models[0].actual) | isnan(models[0].weight)))
    own = [stat.count(TRUE, model.scored) for model in models]
    [[cells]] = measure_within(Sample(rows, models, [level]), [()], [known, *own])
    competes = []
    for name, count in zip(plan.forecasts.names, own, strict=True):
        is_short = (cells[count] / cells[known] < min_coverage) | (cells[count] == 0)
        is_short &= cells[known] > 0
        if not is_short.any():
            competes.append(TRUE)
        elif any(key.along is not None for key in level):
            raise ValueError(
                f"fm.rolling: {name!r} predicts too few rows of some windows to be ranked there, "
                "and a row cannot be paired one way in each of its windows. Pass missing='common' "
                "to rank on the rows that all models predicted, or leave that model out."
            )
        else:
            competes.append(rows.lookup(cells, is_short.astype(float)) == 0)
    shared = all_of(model.scored | ~flag for model, flag in zip(models, competes, strict=True))
    return [
        replace(
            model,
            scored=shared & flag,
            counts={**model.counts, "n_unpaired": count - stat.count(TRUE, shared & flag)},
        )
        for model, count, flag in zip(models, own, competes, strict=True)
    ]


class Units(NamedTuple):
    """A sample of units as arrays. The scores have a row for each model."""

    scores: Array
    sizes: Array
    weights: Array
    membership: Membership


def units_of(sample: Sample) -> Units:
    rows, models, [level] = sample.rows, sample.models, sample.levels
    assert rows.store is not None
    return Units(
        np.array(rows.evaluate([model.predicted[0] for model in models])),
        np.array(rows.evaluate([model.predicted[1] for model in models])),
        rows.evaluate([models[0].weight])[0],
        Cells(rows.host, rows.store.key_columns, rows.store.size).parents(level)[1],
    )


def on_shared_units(plan: Plan, sample: Sample) -> Sample:
    """A model has no score in a group where it lacks one for a unit that another model has.

    Dropping that unit for all would let a model gain by being undefined where it is worst.
    """
    if plan.units is None:
        return sample
    scores, _, weights, membership = units_of(sample)
    lacks = np.isnan(scores) & ~np.isnan(scores).all(axis=0) & (weights > 0)
    models = list(sample.models)
    for i in np.flatnonzero(lacks.any(axis=1)):
        is_out = membership.for_each_part(membership.add(lacks[i]) > 0)
        kept = sample.rows.add_column(np.where(is_out, np.nan, scores[i]))
        models[i] = replace(models[i], predicted=(kept, *models[i].predicted[1:]))
    return replace(sample, models=models)
