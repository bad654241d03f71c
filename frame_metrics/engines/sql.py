"""The query engine for DuckDB and Spark, in the SQL that they have in common.

Columns are renamed by position before any SQL is written, so no text of the caller's is in it.
"""

import math
from collections.abc import Sequence

from frame_metrics.engines.queries import Translator
from frame_metrics.statistics import QUANTILE_PARTS, QUANTILE_TOLERANCE, ROWS
from frame_metrics.terms import TRUE, Term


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


def _translate(term: Term, args: list[str]) -> str:
    if term.op == "column":
        return f"c{term.value}"
    if term.op == "constant":
        return str(term.value) if isinstance(term.value, bool) else literal(term.value)
    return f"({_TEMPLATES[term.op].format(*args)})"


def aggregation(keys: Sequence[str], statistics: Sequence[Term]) -> str:
    """Selects the keys, then s0, s1, ... from `{rows}`, whose "column" terms are c0, c1, ..."""
    sql = Translator(_translate, [])
    partition = f"PARTITION BY {', '.join(keys)}" if keys else ""
    shares, windows, selected = ["*"], ["*"], list(keys)
    for i, statistic in enumerate(statistics):
        scope, term, *weight = statistic.args
        inside = f"CASE WHEN {sql(scope)} THEN {sql(term)} END"
        if statistic is ROWS:
            value = "count(*)"
        elif statistic.op == "count":
            value = f"count(CASE WHEN {sql(scope if term is TRUE else scope & term)} THEN 1 END)"
        elif statistic.op == "sum":
            value = f"coalesce(sum({inside}), 0)"
        elif statistic.op == "max":
            value = f"coalesce(max({inside}), -{_INF})"
        else:
            own = f"CASE WHEN {sql(scope & (weight[0] < math.inf))} THEN {sql(weight[0])} END"
            parts = f"round({own} / sum({own}) OVER ({partition}) * {literal(QUANTILE_PARTS)})"
            shares.append(f"CAST({parts} AS BIGINT) AS parts{i}")
            windows += [
                f"sum(parts{i}) OVER ({partition} ORDER BY {inside}) AS running{i}",
                f"sum(parts{i}) OVER ({partition}) AS total{i}",
            ]
            low, high = (
                f"coalesce(min(CASE WHEN running{i} {test} {literal(statistic.value + slack)} "
                f"* total{i} THEN {inside} END), max({inside}), {NAN})"
                for test, slack in ((">=", -QUANTILE_TOLERANCE), (">", QUANTILE_TOLERANCE))
            )
            value = f"({low} + {high}) / 2"
        selected.append(f"CAST({value} AS DOUBLE) AS s{i}")
    grouping = f"GROUP BY {', '.join(keys)}" if keys else ""
    rows = f"SELECT {', '.join(windows)} FROM (SELECT {', '.join(shares)} FROM {{rows}})"
    return f"SELECT {', '.join(selected)} FROM ({rows}) {grouping}"
