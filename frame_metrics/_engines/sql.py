"""This module writes queries in the SQL that DuckDB and Spark have in common.

Columns are renamed by position before any SQL is written, so the SQL has none of the caller's text.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from frame_metrics._engines.protocol import Query, Values
from frame_metrics._engines.queries import Join, Layer, Translator, column_name, outline
from frame_metrics._formulas.operations import COMPARISONS, Op
from frame_metrics._formulas.statistics import (
    QUANTILE_PARTS,
    QUANTILE_TOLERANCE,
    ROWS,
    Count,
    Max,
    Quantile,
    Statistic,
    Sum,
)
from frame_metrics._formulas.terms import Term, column, find, substitute
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Field, Key


def literal(value: float) -> str:
    """Returns the SQL for a number as a DOUBLE."""
    if not math.isfinite(value) or value < 0:
        return f"CAST('{value!r}' AS DOUBLE)"
    return repr(value) if "e" in repr(value) else f"{value!r}e0"  # A bare 0.1 is a DECIMAL.


NAN, _INF = literal(math.nan), literal(math.inf)
_LOG = f"CASE WHEN X > 0 THEN ln(X) WHEN X = 0 THEN -{_INF} ELSE {NAN} END"
_DATE = "DATE '1970-01-01' + CAST({0} AS INTEGER)"

# Spark answers a division by zero, or a logarithm outside its domain, with null or an error.
TEMPLATES = {
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "{0} * {1}",
    Op.DIV: f"CASE WHEN {{1}} = 0 THEN {{0}} * {_INF} ELSE {{0}} / {{1}} END",
    Op.POW: "power({0}, {1})",
    Op.LEAST: "-greatest(-{0}, -{1})",
    Op.GREATEST: "greatest({0}, {1})",  # SQL ranks NaN highest, so `greatest` keeps it.
    Op.NEG: "-{0}",
    Op.ABS: "abs({0})",
    Op.SQRT: "sqrt({0})",
    Op.EXP: "exp({0})",
    Op.LOG: _LOG.replace("X", "{0}"),
    # DuckDB has no log1p. Below 1e-4, three terms of its series are exact to 3e-13.
    Op.LOG1P: "CASE WHEN abs({0}) < 1e-4 THEN {0} * (1 - {0} * (0.5e0 - {0} / 3)) ELSE "
    + _LOG.replace("X", "1 + {0}")
    + " END",
    Op.ARCTAN: "atan({0})",
    # Spark's floor gives an integer, and so has no NaN.
    Op.FLOOR: "CASE WHEN abs({0}) < 4e15 THEN CAST(floor({0}) AS DOUBLE) ELSE {0} END",
    Op.MONTH: "CASE WHEN abs({0}) < 1e8 THEN "
    + f"CAST(12 * (year({_DATE}) - 1970) + month({_DATE}) - 1 AS DOUBLE) ELSE {NAN} END",
    Op.LT: "{0} < {1}",
    Op.LE: "{0} <= {1}",
    Op.EQ: "{0} = {1}",
    Op.ISNAN: "{0} IS NULL OR isnan({0})",
    Op.AND: "{0} AND {1}",
    Op.OR: "{0} OR {1}",
    Op.NOT: "NOT {0}",
    Op.WHERE: "CASE WHEN {0} THEN {1} ELSE {2} END",
}
_NULL_IN_NULL_OUT = {Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.NEG, Op.ABS, Op.NOT, *COMPARISONS}


class Database(Protocol):
    """A database builds a query through its library's own methods, which leave no view behind."""

    def select(self, keys: Mapping[str, Field], values: Mapping[str, Values]) -> Any: ...
    def add(self, rows: Any, columns: Sequence[str]) -> Any: ...
    def join(self, rows: Any, names: Mapping[Key, str], table: Join) -> Any: ...
    def aggregate(
        self, rows: Any, keys: Mapping[Key, str], columns: Mapping[Term, str]
    ) -> GroupStats: ...


@dataclass
class SqlEngine:
    """This engine answers a query with one SQL aggregation, and windows for what is sorted."""

    name: str
    database: Database
    sorts_all_rows: bool
    takes_moments = False

    def reduce(self, query: Query) -> GroupStats:
        database, steps, sql = self.database, outline(query), Translator(translate)
        rows = database.select(steps.fields, steps.values)
        rows = self._add_layers(rows, steps.key_layers)
        for name, term in steps.computed_keys.items():
            rows = database.add(rows, [f"nullif({sql(term)} + 0, {NAN}) AS {name}"])
        for table in steps.joins:
            rows = database.join(rows, steps.names, table)
        keys = {key: steps.names[key] for key in query.keys}
        rows = self._add_layers(rows, steps.layers, list(keys.values()))
        aggregation = _Aggregation(list(keys.values()))
        columns: dict[Term, str] = {
            asked: f"CAST({aggregation.of(restated)} AS DOUBLE)"
            for asked, restated in steps.statistics.items()
        }
        for added in (aggregation.masks, aggregation.parts, aggregation.windows):
            if added:
                rows = database.add(rows, added)
        return database.aggregate(rows, keys, columns).in_key_order()

    def _add_layers(self, rows: Any, layers: Sequence[Layer], keys: Sequence[str] = ()) -> Any:
        sql = Translator[str](
            lambda term, args: _rank(keys, *args) if term.op is Op.RANK else translate(term, args)
        )
        for layer in layers:
            rows = self.database.add(
                rows, [f"{sql(term)} AS {name}" for name, term in layer.items()]
            )
        return rows


def translate(term: Term, args: list[str]) -> str:
    """Returns the SQL for a term, given the SQL for its arguments."""
    match term:
        case Term(Op.COLUMN):
            return column_name(term)
        case Term(Op.CONSTANT, value=value):
            return str(value) if isinstance(value, bool) else literal(value)
        case Term(Op.BIN, value=edges):
            [x] = args
            return f"(CASE WHEN {x} IS NULL OR isnan({x}) THEN {NAN} ELSE {_search(x, edges)} END)"
    return f"({TEMPLATES[term.op].format(*args)})"


def _rank(keys: Sequence[str], scope: str, values: str, weights: str) -> str:
    """Returns the SQL for the weight below a row in its group, with half of its ties."""
    values, weight = (f"CASE WHEN {scope} THEN {own} + 0 END" for own in (values, weights))
    group = f"PARTITION BY {', '.join(keys)}" if keys else ""
    through = f"sum({weight}) OVER ({group} ORDER BY {values} ASC NULLS LAST)"
    return f"({through} - sum({weight}) OVER (PARTITION BY {', '.join([*keys, values])}) / 2)"


def _search(values: str, edges: Sequence[float], first: int = 0) -> str:
    """Returns a binary search, as nested CASEs, for the number of edges below a value."""
    if not edges:
        return str(first)
    half = len(edges) // 2
    below = _search(values, edges[:half], first)
    above = _search(values, edges[half + 1 :], first + half + 1)
    return f"CASE WHEN {values} <= {literal(edges[half])} THEN {below} ELSE {above} END"


def _passes_null(term: Term) -> bool:
    """Tells whether the term is sure to be null when all of its columns are."""
    match term:
        case Term(Op.WHERE, (condition, _, otherwise)):
            return _passes_null(condition) and _passes_null(otherwise)
        case Term(Op.COLUMN):
            return True
    return term.op in _NULL_IN_NULL_OUT and any(map(_passes_null, term.args))


class _Aggregation:
    """An aggregation writes each statistic's SQL, and collects the columns that the SQL needs.

    They are added in this order: `masks` blank a column outside a scope, `parts` are a quantile's
    weights as integers, and `windows` are the running and whole totals of those weights.
    """

    def __init__(self, keys: Sequence[str]) -> None:
        self.masks: list[str] = []
        self.parts: list[str] = []
        self.windows: list[str] = []
        self._sql = Translator(translate)
        self._partition = f"PARTITION BY {', '.join(keys)}" if keys else ""
        self._masked: dict[tuple[Term, Term], Term] = {}
        self._ranked: dict[tuple[Term, ...], int] = {}

    def of(self, statistic: Statistic) -> str:
        if statistic is ROWS:
            return "count(*)"
        match statistic:
            case Count():
                return (
                    f"count(CASE WHEN {self._inside(statistic.flag, statistic.scope)} THEN 1 END)"
                )
            case Sum():
                return f"coalesce(sum({self._inside(statistic.values, statistic.scope)}), 0)"
            case Max():
                return f"coalesce(max({self._inside(statistic.values, statistic.scope)}), -{_INF})"
        assert isinstance(statistic, Quantile)
        return self._quantile(statistic)

    def _inside(self, term: Term, scope: Term) -> str:
        """Returns the SQL for a term that is null outside the scope.

        Where possible the term's columns are masked, once each, which beats a CASE in each sum.
        """
        if not _passes_null(term):
            return f"CASE WHEN {self._sql(scope)} THEN {self._sql(term)} END"
        masked = {own: self._mask(own, scope) for own in find([term], [Op.COLUMN])}
        return self._sql(substitute(term, masked))

    def _mask(self, own: Term, scope: Term) -> Term:
        if (own, scope) not in self._masked:
            self._masked[own, scope] = name = column(f"m{len(self._masked)}")
            sql = self._sql
            self.masks.append(f"CASE WHEN {sql(scope)} THEN {sql(own)} END AS {sql(name)}")
        return self._masked[own, scope]

    def _quantile(self, quantile: Quantile) -> str:
        values, over = self._inside(quantile.values, quantile.scope), self._partition
        ranked = quantile.values, quantile.weight, quantile.scope
        if ranked not in self._ranked:
            self._ranked[ranked] = i = len(self._ranked)
            weight = self._inside(quantile.weight, quantile.scope & (quantile.weight < math.inf))
            parts = f"round({weight} / sum({weight}) OVER ({over}) * {literal(QUANTILE_PARTS)})"
            self.parts.append(f"CAST({parts} AS BIGINT) AS parts{i}")
            # The order is spelt out, as a connection can have another default.
            self.windows += [
                f"sum(parts{i}) OVER ({over} ORDER BY {values} ASC NULLS LAST) AS running{i}",
                f"sum(parts{i}) OVER ({over}) AS total{i}",
            ]
        i = self._ranked[ranked]
        low, high = (
            f"coalesce(min(CASE WHEN running{i} {test} {self._sql(quantile.share + slack)} "
            f"* total{i} THEN {values} END), max({values}), {NAN})"
            for test, slack in ((">=", -QUANTILE_TOLERANCE), (">", QUANTILE_TOLERANCE))
        )
        return f"({low} + {high}) / 2"
