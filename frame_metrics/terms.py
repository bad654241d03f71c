"""Symbolic arithmetic. A formula is written once as a `Term`, and each engine translates it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

Operand: TypeAlias = "Term | float"

# Every elementwise operation but "where", with the ufunc that defines its meaning.
UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "least": np.minimum,
    "greatest": np.maximum,
    "neg": np.negative,
    "abs": np.absolute,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "arctan": np.arctan,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "isnan": np.isnan,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
}
LOGIC = frozenset({"and", "or", "not"})
CONDITIONS = LOGIC | {"lt", "le", "eq", "isnan"}


class Term:
    """A value in a metric's formula. It takes arithmetic, comparisons, `abs`, `&`, `|` and `~`.

    Equal terms are one object, so what two metrics share is computed once. As `==` builds a
    term, compare terms with `is` and keep them in dicts or sets.
    """

    __slots__ = ("__weakref__", "args", "op", "value")
    __array_ufunc__ = None  # Lets `np.float64(2) * term` reach __rmul__.
    __hash__ = object.__hash__

    def __init__(self, op: str, args: tuple[Term, ...], value: Any) -> None:
        self.op, self.args, self.value = op, args, value

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern, (self.op, self.args, self.value)

    def __repr__(self) -> str:
        parts = [*self.args, *([] if self.value is None else [self.value])]
        return f"{self.op}({', '.join(map(repr, parts))})"

    def __bool__(self) -> bool:
        raise TypeError(
            "A formula stands for all rows at once, so `if`, `and`, `or`, `min` and `max` do not "
            "work in it. Use ops.where, &, |, ops.minimum and ops.maximum."
        )

    def __add__(self, other: Operand) -> Term:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Term:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Term:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Term:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Term:
        return apply("mul", self, other)

    def __rmul__(self, other: Operand) -> Term:
        return apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Term:
        return apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Term:
        return apply("div", other, self)

    def __pow__(self, exponent: float) -> Term:
        if exponent == 2:
            return self * self
        if exponent < 0:
            return 1 / self**-exponent
        return self if exponent == 1 else apply("pow", self, float(exponent))

    def __neg__(self) -> Term:
        return apply("neg", self)

    def __abs__(self) -> Term:
        return apply("abs", self)

    def __lt__(self, other: Operand) -> Term:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Term:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Term:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Term:
        return apply("le", other, self)

    def __eq__(self, other: Operand) -> Term:  # type: ignore[override]
        return apply("eq", self, other)

    def __ne__(self, other: Operand) -> Term:  # type: ignore[override]
        return ~apply("eq", self, other)

    def __and__(self, other: Term) -> Term:
        return apply("and", self, other)

    def __or__(self, other: Term) -> Term:
        return apply("or", self, other)

    def __invert__(self) -> Term:
        return apply("not", self)


_interned: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()


def _intern(op: str, args: tuple[Term, ...], value: Any) -> Term:
    # repr tells True from 1.0, and finds one NaN equal to another.
    return _interned.setdefault((op, repr(value), *map(id, args)), Term(op, args, value))


def node(op: str, *args: Term, value: Any = None) -> Term:
    """The one term with this operation, arguments and parameter."""
    return _intern(op, args, value)


TRUE, FALSE, ZERO, ONE, NAN = (node("constant", value=v) for v in (True, False, 0.0, 1.0, math.nan))


def is_condition(term: Term) -> bool:
    return term.op in CONDITIONS or term is TRUE or term is FALSE


def number(operand: Operand) -> Term:
    """The operand as a numeric term; a condition counts as 1 or 0."""
    if isinstance(operand, Term):
        return where(operand, ONE, ZERO) if is_condition(operand) else operand
    if not isinstance(operand, Real):
        raise TypeError(f"A formula takes its own arguments and plain numbers, not {operand!r}.")
    return node("constant", value=float(operand) + 0.0)


def _condition(operand: Operand) -> Term:
    if not isinstance(operand, Term) or not is_condition(operand):
        raise TypeError(f"Expected a comparison such as (p < y) in a formula, got {operand!r}.")
    return operand


def where(condition: Term, then: Operand, otherwise: Operand) -> Term:
    """`then` where the condition holds, and `otherwise` elsewhere."""
    if _condition(condition).op == "not":
        return where(condition.args[0], otherwise, then)
    if condition.op == "constant":
        return number(then if condition.value else otherwise)
    then, otherwise = number(then), number(otherwise)
    return then if then is otherwise else node("where", condition, then, otherwise)


def apply(op: str, *operands: Operand) -> Term:
    """An elementwise operation, with constants folded and neutral operands dropped."""
    args = [_condition(x) if op in LOGIC else number(x) for x in operands]
    first, last = args[0], args[-1]
    # Division by zero stays visible: it is how a metric is found to follow `zeros`.
    if all(arg.op == "constant" for arg in args) and not (op == "div" and last is ZERO):
        with np.errstate(all="ignore"):
            value = UFUNCS[op](*(arg.value for arg in args)).item()
        return node("constant", value=value) if op in CONDITIONS else number(value)
    if op == "not" and first.op == "not":
        return first.args[0]
    if op in ("and", "or"):
        decisive = FALSE if op == "and" else TRUE
        if first is last or first is decisive or last is decisive:
            return first if first is last else decisive
    if last is _NEUTRAL.get(op):
        return first
    if first is _NEUTRAL.get(op) and op != "sub":
        return last
    return node(op, *args)


_NEUTRAL = {"add": ZERO, "sub": ZERO, "mul": ONE, "and": TRUE, "or": FALSE}


def isnan(term: Term) -> Term:
    return apply("isnan", term)


def any_of(conditions: Iterable[Term]) -> Term:
    distinct = list(dict.fromkeys(conditions))
    if len(distinct) < 2:
        return distinct[0] if distinct else FALSE
    half = len(distinct) // 2  # A chain over hundreds of models would be too deep to recurse into.
    return any_of(distinct[:half]) | any_of(distinct[half:])


def all_of(conditions: Iterable[Term]) -> Term:
    return ~any_of(~condition for condition in conditions)


def find(terms: Iterable[Term], ops: Iterable[str]) -> tuple[Term, ...]:
    """The outermost terms with one of these operations, each once, in order of appearance."""
    wanted, seen, found = frozenset(ops), set(), []
    pending = list(terms)[::-1]
    while pending:
        term = pending.pop()
        if term not in seen:
            seen.add(term)
            if term.op in wanted:
                found.append(term)
            else:
                pending.extend(term.args[::-1])
    return tuple(found)


def rebuild(term: Term, args: Iterable[Term]) -> Term:
    """The same operation on other arguments."""
    if term.op in UFUNCS:
        return apply(term.op, *args)
    return where(*args) if term.op == "where" else node(term.op, *args, value=term.value)


def rewrite(term: Term, rule: Callable[[Term], Term]) -> Term:
    """Pass every part of a term through `rule`, innermost first."""
    done: dict[Term, Term] = {}

    def visit(part: Term) -> Term:
        if part not in done:
            done[part] = rule(rebuild(part, map(visit, part.args)))
        return done[part]

    return visit(term)


def substitute(term: Term, replacements: Mapping[Term, Term]) -> Term:
    """The term with some of its parts replaced. The replacements are not searched in turn."""
    done = dict(replacements)

    def visit(part: Term) -> Term:
        if part not in done:
            done[part] = rebuild(part, map(visit, part.args))
        return done[part]

    return visit(term)
