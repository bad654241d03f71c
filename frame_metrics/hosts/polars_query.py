"""The query engine for polars: terms as expressions, and statistics as one streaming group-by."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from frame_metrics import statistics as stat
from frame_metrics.engines.queries import Translator
from frame_metrics.source import Array
from frame_metrics.terms import NAN, ONE, TRUE, ZERO, Term, find, node, rewrite

_NULL = pl.lit(None, pl.Float64)


@lru_cache(maxsize=256)
def constant(term: Term) -> pl.Expr:
    return pl.lit(term.value, pl.Boolean if isinstance(term.value, bool) else pl.Float64)


def nan_to_null(values: pl.Expr) -> pl.Expr:
    return values.replace(constant(NAN), _NULL)  # fill_nan would repeat the whole expression.


_OPERATIONS: dict[str, Callable[..., pl.Expr]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "neg": operator.neg,
    "abs": pl.Expr.abs,
    "sqrt": pl.Expr.sqrt,
    "exp": pl.Expr.exp,
    "log": pl.Expr.log,
    "log1p": pl.Expr.log1p,
    "arctan": pl.Expr.arctan,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "isnan": lambda values: values.is_nan().fill_null(constant(TRUE)),
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "where": lambda condition, then, otherwise: pl.when(condition).then(then).otherwise(otherwise),
}


def _translate(term: Term, args: list[pl.Expr]) -> pl.Expr:
    if term.op == "constant":
        return constant(term)
    if term.op in ("least", "greatest"):
        a, b = args
        # An expression is a tree, so each repeat of an operand multiplies the time to plan it.
        if term.args[1].op == "constant" and term.args[1] is not NAN:
            return a.clip(upper_bound=b) if term.op == "least" else a.clip(b)
        return (
            pl.when(b.is_nan() | ((a > b) == (term.op == "least")) & a.is_not_nan())
            .then(b)
            .otherwise(a)
        )
    if term.op in _OPERATIONS:
        return _OPERATIONS[term.op](*args)
    return _reduce(term, _on_rows(term, args))


def _on_rows(statistic: Term, args: list[pl.Expr]) -> list[pl.Expr]:
    """What a statistic reduces: its values, blank outside its scope, and any weights."""
    scope, values, *weight = args
    if statistic is stat.ROWS:
        return []
    if statistic.op == "count":
        return [scope if statistic.args[1] is TRUE else scope & values]
    if statistic.op == "sum":  # Adding zeros is faster than skipping nulls.
        return [pl.when(scope).then(values).otherwise(constant(ZERO))]
    weights = (pl.when(scope).then(w).otherwise(constant(ZERO)) for w in weight)
    return [pl.when(scope).then(values), *weights]


def _reduce(statistic: Term, columns: list[pl.Expr]) -> pl.Expr:
    if statistic is stat.ROWS:
        return pl.len().cast(pl.Float64)
    values = columns[0]
    if statistic.op == "count":
        return values.sum().cast(pl.Float64)
    if statistic.op == "sum":
        return values.sum()
    if statistic.op == "max":
        return values.nan_max().fill_null(-math.inf)
    if statistic.args[2] is ONE and statistic.value == 0.5:
        # polars' median interpolates, which would make NaN of an infinite middle value.
        middle = values.quantile(0.5, "lower") + values.quantile(0.5, "higher")
        return (middle / 2).fill_null(math.nan)
    return _quantile(values, columns[1], statistic.value)


def _quantile(values: pl.Expr, weights: pl.Expr, level: float) -> pl.Expr:
    weights = (weights / weights.sum() * stat.QUANTILE_PARTS).round().cast(pl.Int64, strict=False)
    filled = values.fill_null(math.inf)  # polars 1 misplaces nulls when it sorts in a group.
    running, total, ordered = weights.sort_by(filled).cum_sum(), weights.sum(), filled.sort()
    low, high = (
        pl.when(reached).then(ordered).min().fill_null(values.max())
        for reached in (
            running >= (level - stat.QUANTILE_TOLERANCE) * total,
            running > (level + stat.QUANTILE_TOLERANCE) * total,
        )
    )
    return ((low + high) / 2).fill_null(math.nan)


@lru_cache(maxsize=1024)
def _in_one_pass(term: Term) -> Term:
    """An expression can broadcast its group's mean, so a moment needs no second pass."""
    return rewrite(term, lambda t: stat.as_sum(t, stat.mean_for) if t.op == "moment" else t)


def translator(columns: Sequence[pl.Expr]) -> Callable[[Term], pl.Expr]:
    """Turns terms into expressions, given the float64 expression of each "column" term."""
    known = ((node("column", value=i), c) for i, c in enumerate(columns))
    translate = Translator(_translate, known)
    return lambda term: translate(_in_one_pass(term))


@lru_cache(maxsize=256)
def _plan(statistics: tuple[Term, ...]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Row terms and then bare reductions, which polars streams faster than the two nested."""
    width = max((column.value for column in find(statistics, ["column"])), default=-1) + 1
    translate = translator([pl.col(f"c{i}") for i in range(width)])
    on_rows: list[pl.Expr] = []
    reductions = []
    for i, statistic in enumerate(statistics):
        parts = _on_rows(statistic, [translate(arg) for arg in statistic.args])
        names = [f"r{i}_{j}" for j in range(len(parts))]
        on_rows += map(pl.Expr.alias, parts, names)
        reductions.append(_reduce(statistic, list(map(pl.col, names))).alias(f"s{i}"))
    return on_rows, reductions


def aggregate(
    rows: pl.LazyFrame, keys: Sequence[str], statistics: Sequence[Term]
) -> tuple[list[pl.Series], dict[Term, Array]]:
    """Sorted keys and statistics, from rows whose "column" terms are named c0, c1, ..."""
    terms = tuple(dict.fromkeys((stat.ROWS, *statistics)))
    on_rows, aggregations = _plan(terms)
    rows = rows.with_columns(on_rows)
    query = rows.group_by(keys).agg(aggregations) if keys else rows.select(aggregations)
    cells = query.collect(engine="streaming")
    columns = (cells.sort(keys, nulls_last=True) if keys else cells).get_columns()
    values = (np.asarray(column.to_numpy()) for column in columns[len(keys) :])
    return columns[: len(keys)], dict(zip(terms, values, strict=True))
