"""Binds a metric's formula to one model's columns. The row rules are all applied here."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.metric import ACTUAL, RESOLUTION, Metric, is_zero, prediction
from frame_metrics._formulas.operations import REDUCTIONS, Op
from frame_metrics._formulas.ops import mean, total
from frame_metrics._formulas.terms import (
    FALSE,
    NAN,
    ONE,
    TRUE,
    ZERO,
    Term,
    any_of,
    find,
    isnan,
    node,
    number,
    rewrite,
    substitute,
    where,
)
from frame_metrics._typing import Missing, Zeros

EPSILON = sys.float_info.epsilon
_MEAN = Metric("mean", lambda y, _: mean(y))


class RowRules(NamedTuple):
    zeros: Zeros = "omit"
    zero_tol: float = 0.0
    missing: Missing = "omit"


@dataclass(frozen=True, eq=False)
class Model:
    """The columns that one model is scored on, and which of their rows count."""

    actual: Term
    predicted: tuple[Term, ...]
    weight: Term
    scored: Term
    # The counts that are known before a metric is, by column name.
    counts: Mapping[str, Term]
    # What each history term stands for on these rows.
    scales: Mapping[Term, Term] = field(default_factory=dict)
    resolution: float = EPSILON
    # Values that differ by less than this share may differ only by the rounding of sums.
    noise: float = 0.0
    # Each row is a unit, and `predicted` has its score in each metric.
    is_of_units: bool = False
    price: Term = ONE
    # The actual and the predictions for scores without a unit: unpriced where the price is 0.
    unit_free: tuple[Term, ...] = ()

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        """Equal models share their bound formulas. `==` on terms builds a term, so ids stand in."""

        def identify(value: Any) -> object:
            if isinstance(value, Mapping):
                value = tuple(value.items())
            if isinstance(value, tuple):
                return tuple(map(identify, value))
            return id(value) if isinstance(value, Term) else value

        return tuple(identify(getattr(self, own.name)) for own in fields(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


class Score(NamedTuple):
    """A metric as a formula of statistics."""

    value: Term
    # How many rows go into it: the sample size behind its interval.
    size: Term


@dataclass(frozen=True, eq=False)
class Line:
    """One model's line of the table, as formulas of statistics."""

    counts: Mapping[str, Term]
    scores: tuple[Score, ...]

    def terms(self) -> list[Term]:
        return [*self.counts.values(), *(score.value for score in self.scores)]


# Formulas name columns by position and hold no data, so any frame can reuse them.
@lru_cache(maxsize=256)
def read_models(
    actual: Term,
    predicted: tuple[tuple[Term, ...], ...],
    weight: Term = ONE,
    price: Term = ONE,
    missing: Missing = "omit",
    resolutions: tuple[float, ...] | None = None,
) -> tuple[Model, ...]:
    """Price each model's columns, and apply the missing-row rule to them."""
    gaps = [any_of(map(isnan, (actual, weight, price, *columns))) for columns in predicted]
    if missing == "common":
        gaps = [any_of(gaps)] * len(gaps)
    resolutions = resolutions or (EPSILON,) * len(predicted)
    checks = {
        name: stat.count((factor < 0) | (factor == math.inf), TRUE)
        for name, factor in (("bad_weights", weight), ("bad_prices", price))
        if factor is not ONE
    }
    return tuple(
        Model(
            price * actual,
            tuple(price * column for column in columns),
            weight,
            ~gap,
            {"n_missing": stat.ROWS - stat.count(TRUE, ~gap), **checks},
            resolution=resolution,
            price=price,
            unit_free=tuple(where(price == 0, ONE, price) * own for own in (actual, *columns)),
        )
        for columns, gap, resolution in zip(predicted, gaps, resolutions, strict=True)
    )


@lru_cache(maxsize=512)
def bind_line(model: Model, metrics: tuple[Metric, ...], rules: RowRules) -> Line:
    if model.is_of_units:
        counts = model.counts
        scores = [_mean_of_units(score, model) for score in model.predicted]
    else:
        priced, unit_free = symbols(model, rules.zero_tol), symbols(model, rules.zero_tol, True)
        counts = _counts(model, unit_free[ACTUAL])
        scores = [
            _bind(metric, model, unit_free if _is_unit_free(metric) else priced, rules.zeros)
            for metric in metrics
        ]
    if rules.missing == "propagate":
        scores = [_undefined_if_missing(score, counts["n_missing"]) for score in scores]
    return Line(counts, tuple(scores))


def symbols(model: Model, zero_tol: float, unit_free: bool = False) -> dict[Term, Term]:
    """Returns what each symbol of a formula stands for in this model."""
    actual, *columns = model.unit_free if unit_free else (model.actual, *model.predicted)
    if zero_tol:
        actual = where(abs(actual) <= zero_tol, ZERO, actual)
    predictions = {prediction(i): column for i, column in enumerate(columns)}
    resolution = number(max(model.resolution, model.noise))
    return {ACTUAL: actual, RESOLUTION: resolution, **predictions, **model.scales}


def guard_divisors(term: Term, zeros: Zeros) -> Term:
    """Apply `zeros` to each division by the actual."""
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


def _counts(model: Model, actual: Term) -> dict[str, Term]:
    flags = {"n": TRUE, "n_zero": actual == 0}
    if crossings := [upper < lower for lower, upper in pairwise(model.unit_free[1:])]:
        flags["n_crossed"] = any_of(crossings)
    if model.scales:
        flags["n_unscaled"] = any_of(map(isnan, model.scales.values()))
    counts = {name: stat.count(flag, model.scored) for name, flag in flags.items()}
    return {"n_crossed": ZERO, **counts, **model.counts}


def _bind(metric: Metric, model: Model, columns: Mapping[Term, Term], zeros: Zeros) -> Score:
    """The metric over the model's scored rows, with `columns` for the formula's symbols."""
    weight = model.weight
    scope = model.scored & (weight > 0)
    left_out = any_of(isnan(columns[term]) for term in metric._history_terms)
    if metric._follows_zeros and zeros in ("omit", "raise"):
        left_out |= columns[ACTUAL] == 0

    # Sums mask the rows that only this metric leaves out, so that all share one scope.
    size: Term = stat.count(TRUE, scope)
    if left_out is not FALSE:
        size -= stat.count(left_out, scope)
    weights = size if weight is ONE else stat.sum_of(where(left_out, ZERO, weight), scope)

    def as_statistics(reduction: Term) -> Term:
        values, *other = (substitute(guard_divisors(x, zeros), columns) for x in reduction.args)
        kept = scope & ~left_out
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

    formula, reductions = _outline(metric._term)
    formula = substitute(formula, {name: as_statistics(part) for name, part in reductions})
    return Score(formula if is_mean(metric._term) else where(weights > 0, formula, NAN), size)


@lru_cache(maxsize=1024)
def _outline(term: Term) -> tuple[Term, Sequence[tuple[Term, Term]]]:
    """The formula with a stand-in for each reduction, undefined wherever it divides by zero.

    The stand-ins keep that rule away from the divisions within rows.
    """
    # No model has a column at a negative position, so these symbols are free.
    stand_ins = {part: prediction(-1 - i) for i, part in enumerate(find([term], REDUCTIONS))}
    divisor_of_means = stand_ins.get(total(1))  # Where that is zero, the whole score is undefined.

    def undefined_if_divided_by_zero(part: Term) -> Term:
        match part:
            case Term(Op.DIV, (_, bottom)) if bottom is not divisor_of_means:
                return where(bottom == 0, NAN, part)
        return part

    [formula] = rewrite([substitute(term, stand_ins)], undefined_if_divided_by_zero)
    return formula, [(stand_in, part) for part, stand_in in stand_ins.items()]


def _is_unit_free(metric: Metric) -> bool:
    """Tells whether the metric judges each row with no unit, where 0 against 0 would be a hit."""
    term = metric._term
    if metric.needs_history or not (is_mean(term) or term.op is Op.PERCENTILE):
        return False
    values = find([term], REDUCTIONS)[0].args[0]
    is_share = values.op is Op.WHERE and values.args[1].op is values.args[2].op is Op.CONSTANT
    return is_share or metric.unit in ("ratio", "none")


def is_mean(term: Term) -> bool:
    """Whether no rows give 0 / 0, so that the score is undefined with no guard."""
    match term:
        case Term(Op.SQRT | Op.MUL, factors):
            return any(map(is_mean, factors))
        case Term(Op.DIV, (Term(Op.TOTAL), bottom)):
            return bottom is total(1)
    return False


def _mean_of_units(score: Term, units: Model) -> Score:
    defined = Model(score, (), units.weight, units.scored & ~isnan(score), {})
    return _bind(_MEAN, defined, {ACTUAL: score}, "omit")


def _undefined_if_missing(score: Score, missing: Term) -> Score:
    if find([score.value], [Op.ACROSS_GROUPS]):
        missing = node(Op.ACROSS_GROUPS, missing)
    return Score(where(missing == 0, score.value, NAN), score.size)
