"""Binds a metric's formula to one model's columns. The row rules are all applied here."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from frame_metrics import statistics as stat
from frame_metrics.metric import ACTUAL, REDUCTIONS, Metric, is_zero, prediction
from frame_metrics.ops import total
from frame_metrics.terms import (
    FALSE,
    NAN,
    ONE,
    TRUE,
    ZERO,
    Term,
    any_of,
    find,
    isnan,
    rewrite,
    substitute,
    where,
)

Pairs = tuple[tuple[Term, Term], ...]


@dataclass(frozen=True, eq=False)
class Model:
    """The columns that one model is scored on, and which of their rows count."""

    actual: Term
    predicted: tuple[Term, ...]
    weight: Term
    scored: Term
    # The counts of what was left out before scoring, by column name.
    counts: dict[str, Term]
    # Values that differ by less than this share may differ only by rounding.
    noise: float = 0.0


class Score(NamedTuple):
    """A metric as a formula of statistics."""

    value: Term
    # How many rows go into it: the sample size behind its interval.
    size: Term


@lru_cache(maxsize=256)
def read_models(
    actual: Term, predicted: tuple[tuple[Term, ...], ...], weight: Term, common: bool
) -> tuple[Model, ...]:
    """Apply the missing-row rule to each model's columns."""
    gaps = [any_of(map(isnan, (actual, weight, *columns))) for columns in predicted]
    if common:
        gaps = [any_of(gaps)] * len(gaps)
    checks = {}
    if weight is not ONE:
        checks["bad_weights"] = stat.count((weight < 0) | (weight == math.inf), TRUE)
    return tuple(
        Model(
            actual,
            columns,
            weight,
            ~gap,
            {"n_missing": stat.ROWS - stat.count(TRUE, ~gap), **checks},
        )
        for columns, gap in zip(predicted, gaps, strict=True)
    )


def snap_to_zero(actual: Term, zero_tol: float) -> Term:
    return where(abs(actual) <= zero_tol, ZERO, actual) if zero_tol else actual


def guard_divisors(term: Term, zeros: str) -> Term:
    """Apply `zeros` to each division by the actual."""
    if zeros == "epsilon":
        tiny = sys.float_info.epsilon
        divisor = where(abs(ACTUAL) < tiny, where(ACTUAL < 0, -tiny, tiny), ACTUAL)
    elif zeros == "propagate":
        divisor = where(ACTUAL == 0, ZERO, ACTUAL)  # Engines differ on dividing by -0.0.
    else:
        return term

    def guard(part: Term) -> Term:
        if part.op == "div" and is_zero(substitute(part.args[1], {ACTUAL: ZERO})):
            return part.args[0] / substitute(part.args[1], {ACTUAL: divisor})
        return part

    return rewrite(term, guard)


def bind(metric: Metric, model: Model, columns: dict[Term, Term], zeros: str) -> Score:
    """The metric over the model's scored rows, with `columns` for the formula's symbols."""
    weight = model.weight
    scope = model.scored & (weight > 0)
    left_out = any_of(isnan(columns[term]) for term in metric.history_terms)
    if metric.follows_zeros and zeros in ("omit", "raise"):
        left_out |= columns[ACTUAL] == 0

    # Sums mask the rows that only this metric leaves out, so that all share one scope.
    size = stat.count(TRUE, scope)
    if left_out is not FALSE:
        size -= stat.count(left_out, scope)
    weights = size if weight is ONE else stat.sum_of(where(left_out, ZERO, weight), scope)

    def as_statistics(reduction: Term) -> Term:
        args = [substitute(guard_divisors(arg, zeros), columns) for arg in reduction.args]
        kept = scope & ~left_out
        match reduction.op:
            case "total" if args[0].op == "constant":
                return args[0] * weights
            case "total":
                return stat.sum_of(where(left_out, ZERO, weight * args[0]), scope)
            case "largest":
                return stat.max_of(args[0], kept)
            case "percentile":
                return stat.quantile_of(args[0], reduction.value, weight, kept)
        return stat.covariance_of(args[0], args[1], weight, kept, model.noise)

    # Stand-ins keep the rule for dividing scores away from the divisions within rows.
    reductions = find([metric.term], REDUCTIONS)
    stand_ins = {part: prediction(-1 - i) for i, part in enumerate(reductions)}
    divisor_of_means = stand_ins.get(total(1))  # Where that is zero, the whole score is undefined.

    def undefined_if_divided_by_zero(part: Term) -> Term:
        if part.op != "div" or part.args[1] is divisor_of_means:
            return part
        return where(part.args[1] == 0, NAN, part)

    formula = rewrite(substitute(metric.term, stand_ins), undefined_if_divided_by_zero)
    formula = substitute(formula, {stand_ins[part]: as_statistics(part) for part in reductions})
    return Score(formula if _is_mean(metric.term) else where(weights > 0, formula, NAN), size)


def _is_mean(term: Term) -> bool:
    """Whether no rows give 0 / 0, so that the score is undefined with no guard."""
    if term.op in ("sqrt", "mul"):
        return any(map(_is_mean, term.args))
    return term.op == "div" and term.args[0].op == "total" and term.args[1] is total(1)


@dataclass(frozen=True, eq=False)
class Formulas:
    """One model's line of the table, as formulas of statistics."""

    counts: dict[str, Term]
    scores: tuple[Score, ...]

    def terms(self) -> list[Term]:
        return [*self.counts.values(), *(score.value for score in self.scores)]

    def undefined_if_missing(self) -> "Formulas":
        complete = self.counts["n_missing"] == 0
        return Formulas(
            self.counts, tuple(Score(where(complete, v, NAN), n) for v, n in self.scores)
        )


def symbols(model: Model, zero_tol: float, scales: Pairs = ()) -> dict[Term, Term]:
    """What each symbol of a formula stands for in this model."""
    predictions = {prediction(i): column for i, column in enumerate(model.predicted)}
    return {ACTUAL: snap_to_zero(model.actual, zero_tol), **predictions, **dict(scales)}


# Formulas name columns by position and hold no data, so any frame can reuse them.
@lru_cache(maxsize=256)
def bind_model(
    model: Model, metrics: Sequence[Metric], zeros: str, zero_tol: float, scales: Pairs = ()
) -> Formulas:
    columns = symbols(model, zero_tol, scales)
    counts = {
        "n": stat.count(TRUE, model.scored),
        "n_zero": stat.count(columns[ACTUAL] == 0, model.scored),
        **model.counts,
    }
    if scales:
        counts["n_unscaled"] = stat.count(any_of(isnan(s) for _, s in scales), model.scored)
    return Formulas(counts, tuple(bind(m, model, columns, zeros) for m in metrics))
