"""From a frame's rows to each level's statistics.

`samples` sums, scales and scores units as the plan asks, and `measure_levels` reduces the outcome.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from frame_metrics._engines.passes import measure
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import Line, Model, bind_line
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import ONE, TRUE, Term, any_of, isnan, where
from frame_metrics._groups.cells import Cells
from frame_metrics._groups.keys import Keys, union
from frame_metrics._groups.windows import roll_windows
from frame_metrics._history.scales import scales_of_rows, scales_of_sums
from frame_metrics._hosts.cutting import cut_keys
from frame_metrics._scoring.plan import Plan
from frame_metrics._typing import Array


@dataclass(frozen=True)
class Sample:
    """What the metrics are taken over, for some levels: the frame's rows, sums or units."""

    rows: Rows
    models: Sequence[Model]
    levels: Sequence[Keys]

    def lines(self, plan: Plan) -> list[Line]:
        return [bind_line(model, plan.options.metrics, plan.options.rules) for model in self.models]


@dataclass(frozen=True)
class Level:
    """One grouping's statistics."""

    keys: Keys
    cells: Cells
    # The same statistics by group and cluster.
    clusters: Cells | None


def open_rows(plan: Plan) -> Rows:
    needs_sorting = any(metric._uses(Op.PERCENTILE) for metric in plan.options.metrics)
    return cut_keys(plan.frame, plan.frame.rows(needs_sorting), plan.models[0].weight)


def samples(plan: Plan, sample: Sample) -> list[Sample]:
    """`sample` has the frame's own rows."""
    if plan.sum_to is not None:
        found = _sums(plan, sample, plan.sum_to)
    elif plan.history is not None:
        scored = any_of(model.scored for model in sample.models)
        scales = scales_of_rows(plan.history, sample.rows, scored)
        found = [replace(sample, models=[replace(m, scales=scales) for m in sample.models])]
    else:
        found = [sample]
    if plan.units is None:
        return found
    return [units for own in found for units in _units(plan, own, plan.units)]


def measure_levels(
    plan: Plan, sample: Sample, lines: Sequence[Line], more: Iterable[Term] = ()
) -> list[Level]:
    """The statistics of the lines and of `more`, once the data has passed its checks."""
    formulas = [*(term for line in lines for term in line.terms()), *more]
    levels = measure_with_clusters(plan, sample, formulas)
    first = levels[0].cells
    for line, refusals in zip(lines, plan.refusals, strict=True):
        for count, refusal in refusals.items():
            rows = first[line.counts[count]]
            if rows.any():
                worst = int(rows.argmax())
                group = f" (the group {sample.rows.describe(first, worst)} has {rows[worst]:,.0f})"
                total = rows[worst] if plan.is_rolling else rows.sum()
                raise refusal.error(total, group if first.keys else "")
    return levels


def measure_with_clusters(plan: Plan, sample: Sample, formulas: Sequence[Term]) -> list[Level]:
    parts = [(), plan.cluster] if plan.cluster else [()]
    by_level = measure_within(sample, parts, formulas)
    return [
        Level(keys, cells, by_cluster[0] if by_cluster else None)
        for keys, (cells, *by_cluster) in zip(sample.levels, by_level, strict=True)
    ]


def measure_within(
    sample: Sample, parts: Sequence[Keys], formulas: Sequence[Term]
) -> list[list[Cells]]:
    """For each level, its cells when the groups are split further by each of `parts`."""
    given = {} if sample.rows.store is None else sample.rows.store.key_columns

    def by_time(level: Keys) -> Keys:
        """A window is merged from its times, unless an earlier step has done so."""
        return tuple(key if key.along is None or key in given else key.along for key in level)

    pairs = [(level, within) for level in sample.levels for within in parts]
    key_sets = [union(by_time(level), within) for level, within in pairs]
    measured = [
        cells if by_time(level) == level else roll_windows(cells, level, within)
        for (level, within), cells in zip(
            pairs, measure(sample.rows, key_sets, formulas), strict=True
        )
    ]
    return [measured[i : i + len(parts)] for i in range(0, len(measured), len(parts))]


def _without_windows(sample: Sample, grain: Keys) -> Sample:
    """Where each sum has one time, windows are merged later, from far fewer cells."""
    levels = [tuple(key for key in level if key.along not in grain) for level in sample.levels]
    return replace(sample, levels=levels)


def _carry(rows: Rows, cells: Cells, counts: Iterable[tuple[str, Term]]) -> dict[str, Term]:
    """Counts of the rows behind each cell, as sums over the cells."""
    return {name: stat.sum_of(rows.add_column(cells[count]), TRUE) for name, count in counts}


def _total_weight(model: Model) -> Term:
    """Over all the rows, so that a missing forecast does not shrink its unit."""
    return ONE if model.weight is ONE else stat.sum_of(model.weight, ~isnan(model.weight))


def _totals(model: Model) -> list[Term]:
    """Returns the sums of the actual and the prediction: priced, and for scores without a unit."""
    priced = [stat.clean_sum(column, model.scored) for column in (model.actual, *model.predicted)]
    if model.price is ONE:
        return priced
    is_free = stat.count(model.price > 0, model.scored) == 0
    unpriced = (stat.clean_sum(column, model.scored) for column in model.unit_free)
    return [*priced, *(where(is_free, a, b) for a, b in zip(unpriced, priced, strict=True))]


def _sums(plan: Plan, sample: Sample, sum_to: Keys) -> list[Sample]:
    counts = [stat.count(TRUE, model.scored) for model in sample.models]
    totals = [_totals(model) for model in sample.models]
    weight = _total_weight(sample.models[0])
    formulas = [weight, *counts, *(term for own in totals for term in own)]
    formulas += [count for model in sample.models for count in model.counts.values()]
    parts = [sum_to] if plan.history is None else [sum_to, union(sum_to, plan.history.series)]
    measured = measure_within(_without_windows(sample, sum_to), parts, formulas)

    found = []
    for level, (cells, *by_series) in zip(sample.levels, measured, strict=True):
        rows = sample.rows.of_cells(cells)
        scales: list[dict[Term, Array]] = [{} for _ in counts]
        if plan.history is not None:
            scales = scales_of_sums(plan.history, sample.rows, cells, by_series[0], counts)
        weights = ONE if weight is ONE else rows.add_column(cells[weight])
        models = []
        for model, count, sums, own in zip(sample.models, counts, totals, scales, strict=True):
            actual, predicted, *unit_free = (rows.add_column(cells[total]) for total in sums)
            models.append(
                Model(
                    actual,
                    (predicted,),
                    weights,
                    rows.add_column(cells[count]) > 0,
                    _carry(rows, cells, [("n_rows", count), *model.counts.items()]),
                    {term: rows.add_column(values) for term, values in own.items()},
                    model.resolution,
                    noise=stat.SUM_NOISE,
                    unit_free=tuple(unit_free or (actual, predicted)),
                )
            )
        found.append(Sample(rows, models, [level]))
    return found


def _units(plan: Plan, sample: Sample, units: Keys) -> list[Sample]:
    """For each level, its units as rows, with their scores as the models' columns."""
    # Rows count equally inside a unit, and a missing one spoils the group and not the unit alone.
    rules = plan.options.rules._replace(missing="omit")
    lines = [bind_line(replace(m, weight=ONE), plan.options.metrics, rules) for m in sample.models]
    weight, grain = _total_weight(sample.models[0]), union(units, plan.cluster or ())
    formulas = [weight, *(term for line in lines for term in line.terms())]
    measured = measure_within(sample, [grain], formulas)

    found = []
    for level, [cells] in zip(sample.levels, measured, strict=True):
        if plan.cluster and cells.parents(union(level, units))[0].size < cells.size:
            raise ValueError(
                "cluster cuts across the units of average_over, but a unit's score belongs to one "
                "cluster. Pass the units' own keys, or keys that hold whole units."
            )
        rows = sample.rows.of_cells(cells)
        weights = ONE if weight is ONE else rows.add_column(cells[weight])
        models = [
            Model(
                ONE,
                tuple(rows.add_column(cells[score.value]) for score in line.scores),
                weights,
                TRUE,
                _carry(rows, cells, line.counts.items()),
                is_of_units=True,
            )
            for line in lines
        ]
        found.append(Sample(rows, models, [level]))
    return found
