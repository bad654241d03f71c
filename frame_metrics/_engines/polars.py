"""This module turns terms into polars expressions, and a query into one streaming group-by."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import polars as pl

from frame_metrics._engines.batches import reduce_in_batches
from frame_metrics._engines.protocol import Query, Values
from frame_metrics._engines.queries import (
    Layer,
    Translator,
    column_name,
    name_shared_parts,
    outline,
    with_ieee_comparisons,
)
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import Count, Max, Moment, Quantile, Statistic, Sum
from frame_metrics._formulas.terms import NAN, ONE, TRUE, ZERO, Term, column, find, rewrite
from frame_metrics._groups.columns import Backend
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Field

_NULL = pl.lit(None, pl.Float64)


@lru_cache(maxsize=256)
def constant(term: Term) -> pl.Expr:
    return pl.lit(term.value, pl.Boolean if isinstance(term.value, bool) else pl.Float64)


def nan_to_null(values: pl.Expr) -> pl.Expr:
    return values.replace(constant(NAN), _NULL)  # fill_nan would repeat the whole expression.


def _extreme(is_beaten: Callable[[pl.Expr, pl.Expr], pl.Expr], a: pl.Expr, b: pl.Expr) -> pl.Expr:
    """Returns `b` where it beats `a`, and `a` elsewhere. A NaN in either gives NaN, as in NumPy."""
    return pl.when(b.is_nan() | is_beaten(a, b) & a.is_not_nan()).then(b).otherwise(a)


def _month(days: pl.Expr) -> pl.Expr:
    dates = days.cast(pl.Int32, strict=False).cast(pl.Date)
    return (
        (12 * (dates.dt.year() - 1970) + dates.dt.month() - 1).cast(pl.Float64).fill_null(math.nan)
    )


def _bin(values: pl.Expr, edges: Sequence[float]) -> pl.Expr:
    below = pl.lit(pl.Series(edges, dtype=pl.Float64)).search_sorted(values)
    return pl.when(values.is_not_nan()).then(below.cast(pl.Float64))


OPERATIONS: dict[Op, Callable[..., pl.Expr]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.POW: operator.pow,
    Op.NEG: operator.neg,
    Op.ABS: pl.Expr.abs,
    Op.SQRT: pl.Expr.sqrt,
    Op.EXP: pl.Expr.exp,
    Op.LOG: pl.Expr.log,
    Op.LOG1P: pl.Expr.log1p,
    Op.ARCTAN: pl.Expr.arctan,
    Op.FLOOR: pl.Expr.floor,
    Op.LEAST: partial(_extreme, operator.gt),
    Op.GREATEST: partial(_extreme, operator.le),
    Op.MONTH: _month,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.ISNAN: lambda values: values.is_nan().fill_null(constant(TRUE)),
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: operator.invert,
    Op.WHERE: lambda condition, then, otherwise: pl.when(condition).then(then).otherwise(otherwise),
}


def _translate(term: Term, args: list[pl.Expr]) -> pl.Expr:
    match term:
        case Term(Op.CONSTANT):
            return constant(term)
        case Term(Op.COLUMN):
            return pl.col(column_name(term))
        case Term(Op.BIN, value=edges):
            return _bin(args[0], edges)
        # An expression is a tree, so each repeat of an operand multiplies the time to plan it.
        case Term(Op.LEAST, (_, Term(Op.CONSTANT) as limit)) if limit is not NAN:
            return args[0].clip(upper_bound=args[1])
        case Term(Op.GREATEST, (_, Term(Op.CONSTANT) as limit)) if limit is not NAN:
            return args[0].clip(lower_bound=args[1])
        case Term(Op.OF_GROUP):
            return args[0]
        case Term(Op.RANK):
            return _rank(*args)
        case Statistic():
            return _reduce(term, _on_rows(term, args))
    return OPERATIONS[term.op](*args)


def _on_rows(statistic: Statistic, args: list[pl.Expr]) -> list[pl.Expr]:
    """Returns what a statistic reduces: its values within its scope, and any weights and share."""
    scope, values, *others = args
    if statistic is stat.ROWS:
        return []
    match statistic:
        case Count():
            return [scope if statistic.flag is TRUE else scope & values]
        case Sum():  # Adding zeros is faster than skipping nulls.
            return [pl.when(scope).then(values).otherwise(constant(ZERO))]
        case Max():
            return [pl.when(scope).then(values)]
    weights, share = others
    return [pl.when(scope).then(values), pl.when(scope).then(weights).otherwise(0.0), share]


def _reduce(statistic: Statistic, columns: list[pl.Expr]) -> pl.Expr:
    """Returns the expression that aggregates the columns from `_on_rows` into the statistic."""
    if statistic is stat.ROWS:
        return pl.len().cast(pl.Float64)
    values = columns[0]
    match statistic:
        case Count():
            return values.sum().cast(pl.Float64)
        case Sum():
            return values.sum()
        case Max():
            return values.nan_max().fill_null(-math.inf)
        case Quantile() if statistic.weight is ONE and statistic.share.value == 0.5:
            # polars' median interpolates, which would make NaN of an infinite middle value.
            middle = values.quantile(0.5, "lower") + values.quantile(0.5, "higher")
            return (middle / 2).fill_null(math.nan)
    return _quantile(*columns)


def _quantile(values: pl.Expr, weights: pl.Expr, share: pl.Expr) -> pl.Expr:
    """Returns a weighted quantile: the mean of the first values to reach and to pass the share."""
    weights = (weights / weights.sum() * stat.QUANTILE_PARTS).round().cast(pl.Int64, strict=False)
    running, total, ordered = weights.sort_by(values).cum_sum(), weights.sum(), values.sort()
    low, high = (
        pl.when(reached).then(ordered).min().fill_null(values.max())
        for reached in (
            running >= (share - stat.QUANTILE_TOLERANCE) * total,
            running > (share + stat.QUANTILE_TOLERANCE) * total,
        )
    )
    return ((low + high) / 2).fill_null(math.nan)


def _rank(scope: pl.Expr, values: pl.Expr, weights: pl.Expr) -> pl.Expr:
    """Returns the weight below each row of an aggregation's group, with half of its ties."""
    values = pl.when(scope).then(values).fill_null(math.inf)
    running = pl.when(scope).then(weights).otherwise(0.0).sort_by(values).cum_sum()
    before = running.shift(fill_value=0.0).gather(values.rank("min") - 1)
    return (before + running.gather(values.rank("max") - 1)) / 2


@lru_cache(maxsize=1024)
def _in_one_pass(term: Term) -> Term:
    """Restates a formula for one expression, with sums for moments and NaN-safe comparisons.

    An expression can broadcast its group's value, so nothing needs a second pass.
    """
    sums = rewrite([term], lambda t: t.as_sum() if isinstance(t, Moment) else t)
    return with_ieee_comparisons(sums)[0]


def translator(columns: Sequence[pl.Expr]) -> Callable[[Term], pl.Expr]:
    """Returns a function that turns a whole formula into an expression.

    `columns` has the float64 expression of each "column" term.
    """
    translate = Translator(_translate, ((column(i), c) for i, c in enumerate(columns)))
    return lambda term: translate(_in_one_pass(term))


def score_expression(score: Term, columns: Sequence[pl.Expr], predicted: int) -> pl.Expr:
    """Returns a score as an aggregation. Of the columns, only `predicted` may be a selector.

    An expression is a tree, and would repeat a group's ranks hundreds of times. So a score of
    ranks is built up in the fields of a struct, where each is computed once.
    """
    if not find([score], [Op.RANK]):
        return translator(columns)(score)
    first = column(predicted)
    # The condition spreads a constant over the rows. A null would make the whole struct null.
    values = pl.when(columns[0].is_not_null()).then(columns[predicted]).fill_null(math.nan)
    rows = values.cast(pl.Struct({column_name(first): pl.Float64})).struct.with_fields(
        **{column_name(c): columns[c.value] for c in find([score], [Op.COLUMN]) if c is not first}
    )
    layers, [score] = name_shared_parts([_in_one_pass(score)], "s")
    for layer in (*layers, {"score": score}):
        fields = ((own, pl.field(column_name(own))) for own in find(layer.values(), [Op.COLUMN]))
        translate = Translator(_translate, fields)
        rows = rows.struct.with_fields(**{name: translate(term) for name, term in layer.items()})
    # With `first`, the streaming engine would lift the fields' sums out of the struct, and fail.
    return rows.struct.field("score").get(0, null_on_oob=True)


@lru_cache(maxsize=256)
def _aggregations(statistics: tuple[Statistic, ...]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Returns the expressions to compute on each row, and the plain aggregations of those.

    polars streams these two steps faster than it does one nested expression.
    """
    translate = Translator(_translate)
    on_rows: list[pl.Expr] = []
    reductions = []
    for i, statistic in enumerate(statistics):
        parts = _on_rows(statistic, [translate(arg) for arg in statistic.args])
        names = [f"r{i}_{j}" for j in range(len(parts))]
        on_rows += map(pl.Expr.alias, parts, names, strict=True)
        reductions.append(_reduce(statistic, list(map(pl.col, names))).alias(f"s{i}"))
    return on_rows, reductions


def _expressions(layer: Layer) -> dict[str, pl.Expr]:
    translate = Translator(_translate)
    return {name: translate(term) for name, term in layer.items()}


@dataclass
class PolarsEngine:
    """This engine answers a query with one streaming group-by on a LazyFrame."""

    backend: Backend
    # Gives the frame's keys and values under these names.
    select: Callable[[Mapping[str, Field], Mapping[str, Values]], pl.LazyFrame]
    # Whether polars only reads the rows, and leaves the sums to the compiled loops.
    in_batches: bool = False
    name = "polars"
    takes_moments = False
    sorts_all_rows = True

    def reduce(self, query: Query) -> GroupStats:
        steps = outline(query)
        rows = self.select(steps.fields, steps.values)
        for layer in steps.key_layers:
            rows = rows.with_columns(**_expressions(layer))
        for name, key in _expressions(steps.computed_keys).items():
            rows = rows.with_columns(nan_to_null(key).alias(name))
        for keys, values in steps.joins:
            on = {steps.names[key]: labels for key, labels in keys.items()}
            rows = rows.join(pl.LazyFrame(on | values), list(on), "left", nulls_equal=True)
        if self.in_batches and all(map(stat.can_combine, query.statistics)):
            return reduce_in_batches(self.backend, rows, query, steps.names)
        for layer in steps.layers:
            rows = rows.with_columns(**_expressions(layer))
        on_rows, reductions = _aggregations(tuple(steps.statistics.values()))
        rows, names = rows.with_columns(on_rows), [steps.names[key] for key in query.keys]
        grouped = rows.group_by(names).agg(reductions) if names else rows.select(reductions)
        table = grouped.collect(engine="streaming")
        columns = (table.sort(names, nulls_last=True) if names else table).get_columns()
        results = (np.asarray(own.to_numpy()) for own in columns[len(names) :])
        return GroupStats(
            self.backend,
            dict(zip(query.keys, columns, strict=False)),
            table.height,
            dict(zip(steps.statistics, results, strict=True)),
        )
