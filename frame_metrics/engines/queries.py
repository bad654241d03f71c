"""What the query engines share: terms restated so that their NaN rules match NumPy's.

A query's columns keep their nulls. "isnan" holds for a null, so no scope has one in it.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar

from frame_metrics.terms import NAN, Term, isnan, rewrite

T = TypeVar("T")


def _never_nan(term: Term) -> bool:
    return term.op == "constant" and term is not NAN


@lru_cache(maxsize=1024)
def with_ieee_comparisons(term: Term) -> Term:
    """polars, DuckDB and Spark sort NaN above every number and equal to itself."""

    def guard(part: Term) -> Term:
        if part.op not in ("lt", "le", "eq") or _never_nan(part.args[1]):
            return part
        return part if part.op == "eq" and _never_nan(part.args[0]) else part & ~isnan(part.args[1])

    return rewrite(term, guard)


class Translator(Generic[T]):
    """Translates terms from the leaves up, each part once."""

    def __init__(self, translate: Callable[[Term, list[T]], T], known: Iterable[tuple[Term, T]]):
        self._translate = translate
        self._done = dict(known)

    def __call__(self, term: Term) -> T:
        return self._visit(with_ieee_comparisons(term))

    def _visit(self, term: Term) -> T:
        if term not in self._done:
            self._done[term] = self._translate(term, [self._visit(arg) for arg in term.args])
        return self._done[term]
