"""This module binds metrics to a model, which turns their formulas into statistics."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.metric import ACTUAL, RESOLUTION, Metric, is_zero, prediction
from frame_metrics._formulas.models import EPSILON, Model, UnitModel
from frame_metrics._formulas.operations import REDUCTIONS, SYMBOLS, Op
from frame_metrics._formulas.ops import total
from frame_metrics._formulas.terms import (
    FALSE,
    NAN,
    ONE,
    TRUE,
    ZERO,
    Term,
    any_of,
    find,
    is_condition,
    isnan,
    node,
    number,
    rewrite,
    substitute,
    where,
)
from frame_metrics._typing import Zeros


class Score(NamedTuple):
    """A score is a metric written as a formula of statistics."""

    value: Term
    # How many rows go into it, which is the sample size behind its interval.
    size: Term


class BoundMetrics(NamedTuple):
    """Bound metrics are one model's counts and scores, as formulas of statistics."""

    counts: Mapping[str, Term]
    scores: Mapping[Metric, Score]

    def terms(self) -> list[Term]:
        return [*self.counts.values(), *(score.value for score in self.scores.values())]


@lru_cache(maxsize=512)
def bind(model: Model | UnitModel, metrics: tuple[Metric, ...]) -> BoundMetrics:
    """Puts a model's columns in each metric's formula, and turns reductions into statistics."""
    if isinstance(model, UnitModel):
        counts = model.counts
        scores = [_mean_of_units(model.scores[metric], model) for metric in metrics]
    else:
        counts = _counts(model)
        scores = [_bind(metric, model) for metric in metrics]
    if model.propagates:
        scores = [
            score
            if metric._uses(Op.ROW_COUNT)
            else _undefined_if_missing(score, counts["n_missing"])
            for metric, score in zip(metrics, scores, strict=True)
        ]
    return BoundMetrics(counts, dict(zip(metrics, scores, strict=True)))


def symbols(model: Model, unit_free: bool = False) -> dict[Term, Term]:
    """Returns what each symbol of a formula stands for in this model."""
    actual, *columns = model.unit_free if unit_free else model.priced
    predictions = {prediction(i): column for i, column in enumerate(columns)}
    resolution = number(max(model.resolution, model.noise))
    return {ACTUAL: actual, RESOLUTION: resolution, **predictions, **model.scales}


def guard_divisors(term: Term, zeros: Zeros) -> Term:
    """Applies the `zeros` option to each division by the actual."""
    if zeros == "epsilon":
        divisor = where(abs(ACTUAL) < EPSILON, where(ACTUAL < 0, -EPSILON, EPSILON), ACTUAL)
    elif zeros == "propagate":
        divisor = where(ACTUAL == 0, ZERO, ACTUAL)  # Engines differ on dividing by -0.0.
    else:
        return term

    def guard(part: Term) -> Term:
        match part:
            case Term(Op.DIV, (top, bottom)) if is_zero(substitute(bottom, {ACTUAL: ZERO})):
                return top / substitute(bottom, {ACTUAL: divisor})
        return part

    return rewrite([term], guard)[0]


def _counts(model: Model) -> dict[str, Term]:
    """Returns the model's counts of rows, such as `n` and `n_zero`, by name."""
    flags = {"n": TRUE, "n_zero": model.unit_free[0] == 0}
    if crossings := [upper < lower for lower, upper in pairwise(model.unit_free[1:])]:
        flags["n_crossed"] = any_of(crossings)
    if model.scales:
        flags["n_unscaled"] = any_of(map(isnan, model.scales.values()))
    counts = {name: stat.count(flag, model.scored) for name, flag in flags.items()}
    return {"n_crossed": ZERO, **counts, **model.counts}


def _bind(metric: Metric, model: Model) -> Score:
    """Returns the metric as a formula of statistics of the model's scored rows."""
    if counts := find([metric._term], [Op.ROW_COUNT]):
        value = substitute(metric._term, {own: model.counts[own.value] for own in counts})
        return Score(value, model.counts["n_all"])
    columns, weight, zeros = symbols(model, _is_unit_free(metric)), model.weight, model.zeros
    scope = model.scored & (weight > 0)
    left_out = any_of(isnan(columns[term]) for term in metric._history_terms)
    if metric._follows_zeros and zeros in ("omit", "raise"):
        left_out |= columns[ACTUAL] == 0

    # Rows that only this metric leaves out add 0, so that every metric's sums share one scope.
    size: Term = stat.count(TRUE, scope)
    if left_out is not FALSE:
        size -= stat.count(left_out, scope)
    weights = size if weight is ONE else stat.sum_of(where(left_out, ZERO, weight), scope)

    kept = scope & ~left_out

    def of_group(term: Term) -> Term:
        formula, reductions = _outline(term)
        formula = substitute(formula, {name: as_statistics(part) for name, part in reductions})
        return formula if is_mean(term) else where(weights > 0, formula, NAN)

    def on_rows(term: Term) -> Term:
        inner = {own: node(Op.OF_GROUP, of_group(own)) for own in _group_values(term)}
        for rank in find([term], {Op.RANK, *REDUCTIONS}):
            if rank.op is Op.RANK:
                inner[rank] = stat.rank_of(on_rows(rank.args[0]), weight, kept)
        values = substitute(term, columns | inner)
        if not inner:
            return values
        return _undefined_if_divided_by_zero(values, lambda bottom: bottom.op is Op.OF_GROUP)

    def as_statistics(reduction: Term) -> Term:
        values, *other = map(on_rows, reduction.args)
        match reduction.op:
            case Op.TOTAL if values.op is Op.CONSTANT:
                return values * weights
            case Op.TOTAL:
                return stat.sum_of(where(left_out, ZERO, weight * values), scope)
            case Op.LARGEST:
                return stat.max_of(values, kept)
            case Op.PERCENTILE:
                return stat.quantile_of(values, reduction.value, weight, kept)
        return stat.covariance_of(values, other[0], weight, kept, model.noise)

    return Score(of_group(_guard_rows(metric._term, zeros)), size)


@lru_cache(maxsize=1024)
def _guard_rows(term: Term, zeros: Zeros) -> Term:
    """Applies `guard_divisors` to the rows of each reduction."""
    reductions = find([term], REDUCTIONS)
    return substitute(term, {own: guard_divisors(own, zeros) for own in reductions})


def _group_values(term: Term) -> list[Term]:
    """Returns the largest parts of a row's term that are the same for its whole group."""
    leaves = find([term], REDUCTIONS | SYMBOLS)
    if not any(leaf.op in REDUCTIONS for leaf in leaves):
        return []
    if all(leaf.op in REDUCTIONS for leaf in leaves) and not is_condition(term):
        return [term]
    return [*_group_values(arg) for arg in term.args]


def _undefined_if_divided_by_zero(term: Term, is_guarded: Callable[[Term], bool]) -> Term:
    """Returns the term, made undefined wherever it divides by a guarded divisor of zero."""

    def guard(part: Term) -> Term:
        match part:
            case Term(Op.DIV, (_, bottom)) if is_guarded(bottom):
                return where(bottom == 0, NAN, part)
        return part

    return rewrite([term], guard)[0]


@lru_cache(maxsize=1024)
def _outline(term: Term) -> tuple[Term, Sequence[tuple[Term, Term]]]:
    """Returns the formula with a stand-in for each reduction, and each stand-in with its reduction.

    The formula is made undefined wherever it divides by zero. The stand-ins keep that rule away
    from the divisions within rows.
    """
    # No model has a column at a negative position, so these symbols are free.
    stand_ins = {part: prediction(-1 - i) for i, part in enumerate(find([term], REDUCTIONS))}
    divisor_of_means = stand_ins.get(total(1))  # Where that is zero, the whole score is undefined.

    formula = _undefined_if_divided_by_zero(
        substitute(term, stand_ins), lambda bottom: bottom is not divisor_of_means
    )
    return formula, [(stand_in, part) for part, stand_in in stand_ins.items()]


def _is_unit_free(metric: Metric) -> bool:
    """Tells whether the metric judges each row without a unit, as MAPE does.

    Such a metric ignores a price of 0, which would turn any miss into a hit of 0 against 0.
    """
    term = metric._term
    if metric.needs_history or not (is_mean(term) or term.op is Op.PERCENTILE):
        return False
    values = find([term], REDUCTIONS)[0].args[0]
    is_share = values.op is Op.WHERE and values.args[1].op is values.args[2].op is Op.CONSTANT
    return is_share or metric.unit in ("ratio", "none")


def is_mean(term: Term) -> bool:
    """Tells whether a formula is a mean, or a root or a multiple of one.

    A mean of no rows is 0 / 0, so it is undefined without a guard.
    """
    match term:
        case Term(Op.SQRT | Op.MUL, factors):
            return any(map(is_mean, factors))
        case Term(Op.DIV, (Term(Op.TOTAL), bottom)):
            return bottom is total(1)
    return False


def _mean_of_units(score: Term, units: UnitModel) -> Score:
    """Returns the weighted mean of the units' scores, over those that are defined."""
    scope = units.scored & ~isnan(score) & (units.weight > 0)
    weights = stat.weight_of(units.weight, scope)
    return Score(stat.sum_of(units.weight * score, scope) / weights, stat.count(TRUE, scope))


def _undefined_if_missing(score: Score, missing: Term) -> Score:
    """Returns the score, made undefined if any group that it draws on has a missing row."""
    if find([score.value], [Op.ACROSS_GROUPS]):
        missing = node(Op.ACROSS_GROUPS, missing)
    return Score(where(missing == 0, score.value, NAN), score.size)
