"""This module outlines a query as the steps that the polars and SQL engines both take.

In those engines a missing value stays null. "isnan" holds for a null, so a scope leaves nulls out
as it does NaN.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from frame_metrics._engines.protocol import Lookup, Query, Values
from frame_metrics._formulas.operations import COMPARISONS, STATISTICS, Op
from frame_metrics._formulas.statistics import ROWS, Statistic
from frame_metrics._formulas.terms import (
    NAN,
    Term,
    column,
    find,
    is_condition,
    isnan,
    number,
    rebuild,
    rewrite,
)
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Field, Key, union
from frame_metrics._typing import Array, Column

# Columns that are added to the rows in one step, by name.
type Layer = Mapping[str, Term]

# A part with more nodes than this gets a column of its own, if it is used more than once.
_LARGEST_REPEATED = 16
# So does any part with more than this, as Spark's parser runs out of memory on deep nesting.
_LARGEST = 40


class Join(NamedTuple):
    """A join is a small table in which rows look up values by their keys."""

    keys: dict[Key, Column]
    values: dict[str, Array]


class Outline(NamedTuple):
    """An outline lists a query's steps. Keys are named k0, k1, ... and columns c0, c1, ..."""

    names: dict[Key, str]
    fields: dict[str, Field]
    values: dict[str, Values]
    # The columns that the computed keys need, and then those keys.
    key_layers: Sequence[Layer]
    computed_keys: Layer
    joins: list[Join]
    layers: Sequence[Layer]
    # Each statistic that was asked for, and the same restated on the layers' columns.
    statistics: Mapping[Statistic, Statistic]


def outline(query: Query) -> Outline:
    layers, statistics, columns = _restate(tuple(query.statistics))
    tables: dict[GroupStats, dict[str, Array]] = {}
    for own in columns:
        if isinstance(lookup := query.inputs[own.value], Lookup):
            tables.setdefault(lookup.stats, {})[column_name(own)] = lookup.values
    keys = union(query.keys, *(tuple(stats.keys) for stats in tables))
    names = {key: f"k{i}" for i, key in enumerate(keys)}
    computed = {names[key]: query.key_terms[key] for key in keys if key in query.key_terms}
    read = (*columns, *find(computed.values(), [Op.COLUMN]))
    inputs = {column_name(own): query.inputs[own.value] for own in read}
    key_layers, key_terms = name_shared_parts(with_ieee_comparisons(computed.values()), "k")
    return Outline(
        names,
        {name: key.stored for key, name in names.items() if key.stored},
        {name: source for name, source in inputs.items() if isinstance(source, Values)},
        key_layers,
        dict(zip(computed, key_terms, strict=True)),
        [Join(stats.keys, values) for stats, values in tables.items()],
        layers,
        statistics,
    )


def column_name(term: Term) -> str:
    return f"c{term.value}"


@lru_cache(maxsize=256)
def _restate(
    statistics: tuple[Statistic, ...],
) -> tuple[list[Layer], dict[Statistic, Any], tuple[Term, ...]]:
    """Returns the layers that the statistics need, each one restated, and the columns they read."""
    asked = tuple(dict.fromkeys((ROWS, *statistics)))
    layers, restated = name_shared_parts(with_ieee_comparisons(asked), "s")
    return layers, dict(zip(asked, restated, strict=True)), find(asked, [Op.COLUMN])


def name_shared_parts(terms: Sequence[Term], prefix: str) -> tuple[list[Layer], list[Term]]:
    """Moves large parts of the terms into layers of columns, and returns the layers and the rest.

    An expression is a tree, so a condition on all models would otherwise be repeated for each.
    """
    uses: Counter[Term] = Counter()
    pending = list(terms)
    while pending:
        uses[part := pending.pop()] += 1
        if uses[part] == 1:
            pending += part.args
    layers: list[dict[str, Term]] = []
    # Each part restated, how many nodes that has, and how many layers it needs before it.
    done: dict[Term, tuple[Term, int, int]] = {}

    def visit(part: Term) -> tuple[Term, int, int]:
        if part not in done:
            args = [visit(arg) for arg in part.args]
            restated = rebuild(part, (arg for arg, _, _ in args))
            nodes = 1 + sum(nodes for _, nodes, _ in args)
            if part.op is Op.BIN:
                nodes += len(part.value)
            depth = max((depth for _, _, depth in args), default=0)
            largest = _LARGEST_REPEATED if uses[part] > 1 else _LARGEST
            if (nodes > largest or part.op is Op.RANK) and part.op not in STATISTICS:
                if depth == len(layers):
                    layers.append({})
                shared = column(f"{prefix}{len(done)}")
                layers[depth][column_name(shared)] = number(restated)
                restated, nodes, depth = shared == 1 if is_condition(part) else shared, 1, depth + 1
            done[part] = restated, nodes, depth
        return done[part]

    restated = [visit(term)[0] for term in terms]
    return list(layers), restated


def with_ieee_comparisons(terms: Iterable[Term]) -> list[Term]:
    """Returns the terms with guards that make a comparison with NaN false.

    polars, DuckDB and Spark take NaN to be above every number, and equal to itself.
    """

    def guard(part: Term) -> Term:
        if part.op not in COMPARISONS:
            return part
        left, right = part.args
        if _never_nan(right) or (part.op is Op.EQ and _never_nan(left)):
            return part
        return part & ~isnan(right)

    return rewrite(terms, guard)


def _never_nan(term: Term) -> bool:
    return term.op is Op.CONSTANT and term is not NAN


class Translator[T]:
    """A translator turns terms into an engine's own form, from the leaves up, each part once."""

    def __init__(
        self, translate: Callable[[Term, list[T]], T], known: Iterable[tuple[Term, T]] = ()
    ) -> None:
        self._translate = translate
        self._done = dict(known)

    def __call__(self, term: Term) -> T:
        if term not in self._done:
            self._done[term] = self._translate(term, [self(arg) for arg in term.args])
        return self._done[term]
