"""From rows to each level's statistics: sum, scale, score and average, as the options ask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from frame_metrics import statistics as stat
from frame_metrics.binding import Formulas, Model, Pairs, Score, bind, bind_model
from frame_metrics.cells import Cells, measure
from frame_metrics.engines.in_memory import MemoryRows
from frame_metrics.history.scales import scales_of_rows, scales_of_sums
from frame_metrics.metric import ACTUAL, Metric
from frame_metrics.ops import mean
from frame_metrics.refusals import check_counts
from frame_metrics.request import Request
from frame_metrics.source import Keys, Rows, union
from frame_metrics.terms import ONE, TRUE, Term, isnan

_MEAN = Metric("mean", lambda y, _: mean(y))
# Gives the further statistics that intervals on these lines need.
SpreadStatistics = Callable[[Sequence[Formulas]], list[Term]]


@dataclass(frozen=True)
class Level:
    """One grouping's statistics, and each model's formulas of them."""

    keys: Keys
    cells: Cells
    lines: Sequence[Formulas]
    # The same statistics by group and cluster.
    clusters: Cells | None


def score(
    request: Request,
    models: Sequence[Model],
    levels: Sequence[Keys],
    spread: SpreadStatistics = lambda _: [],
) -> list[Level]:
    source, options = request.source, request.options

    def score_rows(
        rows: Rows, models: Sequence[Model], levels: Sequence[Keys], scales: Pairs
    ) -> list[Level]:
        if request.is_averaged:
            return [
                _estimate(request, units, lines, [level], spread)[0]
                for level, units, lines in _score_units(request, rows, models, levels, scales)
            ]
        lines = [_bind(request, model, scales) for model in models]
        return _estimate(request, rows, lines, levels, spread)

    if not request.is_summed:
        return score_rows(source, models, levels, scales_of_rows(source, options, models))
    grains = [union(level, request.sum_to) for level in levels]
    formulas = [_sums(model) for model in models]
    scored = []
    for level, cells in zip(levels, measure(source, grains, _terms(formulas)), strict=True):
        rows = MemoryRows(cells.host, cells.size, cells.keys)
        summed = [_as_model(rows, cells, sums) for sums in formulas]
        scales = scales_of_sums(rows, tuple(cells.keys), options, summed)
        scored += score_rows(rows, summed, [level], scales)
    return scored


def _terms(lines: Sequence[Formulas]) -> list[Term]:
    return [term for line in lines for term in line.terms()]


def _bind(request: Request, model: Model, scales: Pairs) -> Formulas:
    options = request.options
    return bind_model(model, options.metrics, options.zeros, options.zero_tol, scales)


def _carry(rows: MemoryRows, cells: Cells, counts: dict[str, Term]) -> dict[str, Term]:
    """Counts of the rows behind each cell, as sums over the cells."""
    return {name: stat.sum_of(rows.add_column(cells[c]), TRUE) for name, c in counts.items()}


def _sums(model: Model) -> Formulas:
    """A model's sums of actual, prediction and, if there is one, weight."""
    rows = stat.count(TRUE, model.scored)
    sums = [stat.clean_sum(column, model.scored) for column in (model.actual, *model.predicted)]
    if model.weight is not ONE:
        sums.append(stat.sum_of(model.weight, model.scored))
    return Formulas({"n_rows": rows, **model.counts}, tuple(Score(value, rows) for value in sums))


def _as_model(rows: MemoryRows, cells: Cells, sums: Formulas) -> Model:
    actual, predicted, *weight = (rows.add_column(cells[total.value]) for total in sums.scores)
    has_rows = rows.add_column(cells[sums.counts["n_rows"]]) > 0
    counts = _carry(rows, cells, sums.counts)
    return Model(
        actual, (predicted,), weight[0] if weight else ONE, has_rows, counts, stat.SUM_NOISE
    )


def _score_units(
    request: Request, rows: Rows, models: Sequence[Model], levels: Sequence[Keys], scales: Pairs
) -> list[tuple[Keys, MemoryRows, list[Formulas]]]:
    """For each level, its units as rows, and the formulas that average their scores."""
    lines = [_bind(request, replace(m, weight=ONE), scales) for m in models]
    weights = [ONE if m.weight is ONE else stat.sum_of(m.weight, m.scored) for m in models]
    key_sets = [union(level, request.units, request.cluster) for level in levels]
    results = []
    for level, cells in zip(levels, measure(rows, key_sets, _terms(lines) + weights), strict=True):
        if request.cluster and cells.parents(union(level, request.units))[0].size < cells.size:
            raise ValueError(
                "cluster cuts across the units of average_over, but a unit's score belongs to one "
                "cluster. Pass the units' own keys, or keys that hold whole units."
            )
        units = MemoryRows(cells.host, cells.size, cells.keys)
        averages = []
        for line, weight in zip(lines, weights, strict=True):
            unit_weight = ONE if weight is ONE else units.add_column(cells[weight])
            values = (units.add_column(cells[own.value]) for own in line.scores)
            means = tuple(_mean(value, unit_weight) for value in values)
            averages.append(Formulas(_carry(units, cells, line.counts), means))
        results.append((level, units, averages))
    return results


def _mean(value: Term, weight: Term) -> Score:
    model = Model(value, (), weight, ~isnan(value), {})
    return bind(_MEAN, model, {ACTUAL: value}, "omit")


def _estimate(
    request: Request,
    rows: Rows,
    lines: Sequence[Formulas],
    levels: Sequence[Keys],
    spread: SpreadStatistics,
) -> list[Level]:
    if request.options.missing == "propagate":
        lines = [line.undefined_if_missing() for line in lines]
    formulas = _terms(lines)
    if request.options.ci is not None or request.is_averaged:
        formulas += [own.size for line in lines for own in line.scores]
    if request.cluster:
        key_sets = [*levels, *(union(level, request.cluster) for level in levels)]
    else:
        key_sets, formulas = list(levels), formulas + spread(lines)
    measured = measure(rows, key_sets, formulas)
    check_counts(request, measured[0], lines)
    clusters: Sequence[Cells | None] = measured[len(levels) :] or [None] * len(levels)
    return [
        Level(keys, cells, lines, by_cluster)
        for keys, cells, by_cluster in zip(levels, measured, clusters, strict=False)
    ]
