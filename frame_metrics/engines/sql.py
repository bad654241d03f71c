"""The query engine for DuckDB and Spark, in the SQL that they have in common.

Columns are renamed by position before any SQL is written, so no text of the caller's is in it.
"""

import math
from collections.abc import Sequence

from frame_metrics.engines.queries import Translator
from frame_metrics.statistics import QUANTILE_PARTS, QUANTILE_TOLERANCE, ROWS
from frame_metrics.terms import Term, find, node, substitute


def literal(value: float) -> str:
    return f"CAST('{value!r}' AS DOUBLE)"  # A bare 0.1 would be a DECIMAL.


NAN, _INF = literal(math.nan), literal(math.inf)
_LOG = f"CASE WHEN X > 0 THEN ln(X) WHEN X = 0 THEN -{_INF} ELSE {NAN} END"

# Spark answers a division by zero, or a logarithm outside its domain, with null or an error.
_TEMPLATES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": f"CASE WHEN {{1}} = 0 THEN {{0}} * {_INF} ELSE {{0}} / {{1}} END",
    "pow": "power({0}, {1})",
    "least": "-greatest(-{0}, -{1})",
    "greatest": "greatest({0}, {1})",  # NaN is the greatest number here.
    "neg": "-{0}",
    "abs": "abs({0})",
    "sqrt": "sqrt({0})",
    "exp": "exp({0})",
    "log": _LOG.replace("X", "{0}"),
    # DuckDB has no log1p. Below 1e-4, three terms of its series are exact to 3e-13.
    "log1p": "CASE WHEN abs({0}) < 1e-4 THEN {0} * (1 - {0} * (0.5e0 - {0} / 3)) ELSE "
    + _LOG.replace("X", "1 + {0}")
    + " END",
    "arctan": "atan({0})",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} = {1}",
    "isnan": "{0} IS NULL OR isnan({0})",
    "and": "{0} AND {1}",
    "or": "{0} OR {1}",
    "not": "NOT {0}",
    "where": "CASE WHEN {0} THEN {1} ELSE {2} END",
}
_NULL_IN_NULL_OUT = {"add", "sub", "mul", "div", "neg", "abs", "lt", "le", "eq", "not"}


def _translate(term: Term, args: list[str]) -> str:
    if term.op == "column":
        return f"c{term.value}"
    if term.op == "constant":
        return str(term.value) if isinstance(term.value, bool) else literal(term.value)
    return f"({_TEMPLATES[term.op].format(*args)})"


def _passes_null(term: Term) -> bool:
    """Whether the term is null when all of its columns are."""
    if term.op == "where":
        return _passes_null(term.args[0]) and _passes_null(term.args[2])
    return term.op == "column" or (
        term.op in _NULL_IN_NULL_OUT and any(map(_passes_null, term.args))
    )


def aggregation(keys: Sequence[str], statistics: Sequence[Term]) -> str:
    """Selects the keys, then s0, s1, ... from `{rows}`, whose "column" terms are c0, c1, ..."""
    sql = Translator(_translate, [])
    masked: dict[tuple[Term, Term], Term] = {}

    def inside(term: Term, scope: Term) -> str:
        """The term, null outside the scope. Masking each column once beats a CASE in each sum."""
        if not _passes_null(term):
            return f"CASE WHEN {sql(scope)} THEN {sql(term)} END"
        columns = {
            column: masked.setdefault((scope, column), node("column", value=f"m{len(masked)}"))
            for column in find([term], ["column"])
        }
        return sql(substitute(term, columns))

    partition = f"PARTITION BY {', '.join(keys)}" if keys else ""
    shares, windows, selected = [], [], list(keys)
    for i, statistic in enumerate(statistics):
        scope, term, *weight = statistic.args
        if statistic is ROWS:
            value = "count(*)"
        elif statistic.op == "count":
            value = f"count(CASE WHEN {inside(term, scope)} THEN 1 END)"
        elif statistic.op == "sum":
            value = f"coalesce(sum({inside(term, scope)}), 0)"
        elif statistic.op == "max":
            value = f"coalesce(max({inside(term, scope)}), -{_INF})"
        else:
            values, own = inside(term, scope), inside(weight[0], scope & (weight[0] < math.inf))
            parts = f"round({own} / sum({own}) OVER ({partition}) * {literal(QUANTILE_PARTS)})"
            shares.append(f"CAST({parts} AS BIGINT) AS parts{i}")
            windows += [
                f"sum(parts{i}) OVER ({partition} ORDER BY {values}) AS running{i}",
                f"sum(parts{i}) OVER ({partition}) AS total{i}",
            ]
            low, high = (
                f"coalesce(min(CASE WHEN running{i} {test} {literal(statistic.value + slack)} "
                f"* total{i} THEN {values} END), max({values}), {NAN})"
                for test, slack in ((">=", -QUANTILE_TOLERANCE), (">", QUANTILE_TOLERANCE))
            )
            value = f"({low} + {high}) / 2"
        selected.append(f"CAST({value} AS DOUBLE) AS s{i}")

    masks = [
        f"CASE WHEN {sql(scope)} THEN {sql(column)} END AS {sql(name)}"
        for (scope, column), name in masked.items()
    ]
    rows = "{rows}"
    for added in (masks, shares, windows):
        rows = f"(SELECT *, {', '.join(added)} FROM {rows})" if added else rows
    grouping = f"GROUP BY {', '.join(keys)}" if keys else ""
    return f"SELECT {', '.join(selected)} FROM {rows} {grouping}"
