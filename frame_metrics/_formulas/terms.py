"""This module defines terms, in which a formula is written once for every engine to translate."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from frame_metrics._formulas.operations import CONDITIONS, LOGIC, UFUNCS, Op

type Operand = "Term | float"


class Term:
    """A term is a value in a formula. It takes arithmetic, comparisons, `abs`, `&`, `|` and `~`.

    Equal terms are one object, so what two metrics share is computed once. As `==` builds a term,
    compare terms with `is` and keep them in dicts or sets.
    """

    __slots__ = ("__weakref__", "args", "op", "value")
    __match_args__ = ("op", "args")
    __array_ufunc__ = None  # Lets `np.float64(2) * term` reach __rmul__.
    __hash__ = object.__hash__

    def __init__(self, op: Op, args: tuple[Term, ...], value: Any) -> None:
        self.op, self.args, self.value = op, args, value

    def __reduce__(self) -> tuple[Any, ...]:
        return intern, (type(self), self.op, self.args, self.value)

    def __repr__(self) -> str:
        parts = [*self.args, *([] if self.value is None else [self.value])]
        return f"{self.op}({', '.join(map(repr, parts))})"

    def __bool__(self) -> bool:
        raise TypeError(
            "A formula stands for all rows at once, so `if`, `and`, `or`, `min` and `max` do not "
            "work in it. Use ops.where, &, |, ops.minimum and ops.maximum."
        )

    def __add__(self, other: Operand) -> Term:
        return apply(Op.ADD, self, other)

    def __radd__(self, other: Operand) -> Term:
        return apply(Op.ADD, other, self)

    def __sub__(self, other: Operand) -> Term:
        return apply(Op.SUB, self, other)

    def __rsub__(self, other: Operand) -> Term:
        return apply(Op.SUB, other, self)

    def __mul__(self, other: Operand) -> Term:
        return apply(Op.MUL, self, other)

    def __rmul__(self, other: Operand) -> Term:
        return apply(Op.MUL, other, self)

    def __truediv__(self, other: Operand) -> Term:
        return apply(Op.DIV, self, other)

    def __rtruediv__(self, other: Operand) -> Term:
        return apply(Op.DIV, other, self)

    def __pow__(self, exponent: float) -> Term:
        if isinstance(exponent, Term):
            raise TypeError(
                "an exponent must be a plain number. For a ** b, write exp(b * log(a))."
            )
        if exponent == 2:
            return self * self
        if exponent < 0:
            return 1 / self**-exponent
        return self if exponent == 1 else apply(Op.POW, self, float(exponent))

    def __neg__(self) -> Term:
        return apply(Op.NEG, self)

    def __abs__(self) -> Term:
        return apply(Op.ABS, self)

    def __lt__(self, other: Operand) -> Term:
        return apply(Op.LT, self, other)

    def __le__(self, other: Operand) -> Term:
        return apply(Op.LE, self, other)

    def __gt__(self, other: Operand) -> Term:
        return apply(Op.LT, other, self)

    def __ge__(self, other: Operand) -> Term:
        return apply(Op.LE, other, self)

    def __eq__(self, other: Operand) -> Term:  # type: ignore[override]
        return apply(Op.EQ, self, other)

    def __ne__(self, other: Operand) -> Term:  # type: ignore[override]
        return ~apply(Op.EQ, self, other)

    def __and__(self, other: Term) -> Term:
        return apply(Op.AND, self, other)

    def __or__(self, other: Term) -> Term:
        return apply(Op.OR, self, other)

    def __invert__(self) -> Term:
        return apply(Op.NOT, self)


_interned: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()


def intern[T: "Term"](kind: type[T], op: Op, args: tuple[Term, ...], value: Any = None) -> T:
    """Returns the one term that has this operation, these arguments and this value."""
    # repr tells True from 1.0, and finds one NaN equal to another.
    key = op, repr(value), *map(id, args)
    term: Any = _interned.get(key)
    if term is None:
        term = _interned.setdefault(key, kind(op, args, value))
    same: T = term
    return same


def node(op: Op, *args: Term, value: Any = None) -> Term:
    """Returns a term just as it is given, where `apply` would simplify it."""
    return intern(Term, op, args, value)


TRUE = node(Op.CONSTANT, value=True)
FALSE = node(Op.CONSTANT, value=False)
ZERO = node(Op.CONSTANT, value=0.0)
ONE = node(Op.CONSTANT, value=1.0)
NAN = node(Op.CONSTANT, value=math.nan)

_NEUTRAL = {Op.ADD: ZERO, Op.SUB: ZERO, Op.MUL: ONE, Op.AND: TRUE, Op.OR: FALSE}
_DECISIVE = {Op.AND: FALSE, Op.OR: TRUE}


def column(position: int | str) -> Term:
    """Returns the term for the rows' input at this position, or for a named intermediate column."""
    return node(Op.COLUMN, value=position)


def is_condition(term: Term) -> bool:
    return term.op in CONDITIONS or term is TRUE or term is FALSE


def number(operand: Operand) -> Term:
    """Returns the operand as a numeric term. A condition counts as 1 or 0."""
    if isinstance(operand, Term):
        return where(operand, ONE, ZERO) if is_condition(operand) else operand
    if not isinstance(operand, Real):
        raise TypeError(f"A formula takes its own arguments and plain numbers, not {operand!r}.")
    return node(Op.CONSTANT, value=float(operand) + 0.0)  # Adding turns -0.0 into 0.0.


def _condition(operand: Operand) -> Term:
    if not isinstance(operand, Term) or not is_condition(operand):
        raise TypeError(f"Expected a comparison such as (p < y) in a formula, got {operand!r}.")
    return operand


def where(condition: Term, then: Operand, otherwise: Operand) -> Term:
    """Returns `then` where the condition holds, and `otherwise` elsewhere."""
    match _condition(condition):
        case Term(Op.NOT, (opposite,)):
            return where(opposite, otherwise, then)
        case Term(Op.CONSTANT, value=holds):
            return number(then if holds else otherwise)
    then, otherwise = number(then), number(otherwise)
    return then if then is otherwise else node(Op.WHERE, condition, then, otherwise)


def apply(op: Op, *operands: Operand) -> Term:
    """Returns an elementwise operation, with constants folded and neutral operands dropped."""
    return _simplified(op, *map(_condition if op in LOGIC else number, operands))


@lru_cache(maxsize=4096)
def _simplified(op: Op, *args: Term) -> Term:
    first, last = args[0], args[-1]
    # Division by zero stays visible: it is how a metric is found to follow `zeros`.
    if all(arg.op is Op.CONSTANT for arg in args) and not (op is Op.DIV and last is ZERO):
        with np.errstate(all="ignore"):
            value = UFUNCS[op](*(arg.value for arg in args)).item()
        return node(Op.CONSTANT, value=value) if op in CONDITIONS else number(value)
    if op is Op.NOT and first.op is Op.NOT:
        [twice_negated] = first.args
        return twice_negated
    if op in _DECISIVE:
        if first is last:
            return first
        if first is _DECISIVE[op] or last is _DECISIVE[op]:
            return _DECISIVE[op]
    if last is _NEUTRAL.get(op):
        return first
    if first is _NEUTRAL.get(op) and op is not Op.SUB:
        return last
    return node(op, *args)


def isnan(term: Term) -> Term:
    return apply(Op.ISNAN, term)


def _in_halves(op: Op, terms: Sequence[Term]) -> Term:
    """Joins terms in a balanced tree, as a chain of hundreds would be too deep to recurse into."""
    if len(terms) < 2:
        return terms[0] if terms else _NEUTRAL[op]
    half = len(terms) // 2
    return apply(op, _in_halves(op, terms[:half]), _in_halves(op, terms[half:]))


def add_up(terms: Iterable[Term]) -> Term:
    return _in_halves(Op.ADD, list(terms))


def any_of(conditions: Iterable[Term]) -> Term:
    return _in_halves(Op.OR, list(dict.fromkeys(conditions)))


def all_of(conditions: Iterable[Term]) -> Term:
    return ~any_of(~condition for condition in conditions)


def choose(position: Term, choices: Sequence[Term], first: int = 0) -> Term:
    """Returns the term that takes, on each row, the choice at that row's `position`."""
    if len(choices) == 1:
        return number(choices[0])
    half = len(choices) // 2
    return where(
        position < first + half,
        choose(position, choices[:half], first),
        choose(position, choices[half:], first + half),
    )


def find(terms: Iterable[Term], ops: Collection[Op]) -> tuple[Term, ...]:
    """Returns the outermost terms with any of these operations, each once, in the order found."""
    seen, found = set(), []
    pending = list(terms)[::-1]
    while pending:
        term = pending.pop()
        if term not in seen:
            seen.add(term)
            if term.op in ops:
                found.append(term)
            else:
                pending.extend(term.args[::-1])
    return tuple(found)


def rebuild(term: Term, args: Iterable[Term]) -> Term:
    """Returns the term's operation on other arguments."""
    if term.op in UFUNCS:
        return apply(term.op, *args)
    if term.op is Op.WHERE:
        return where(*args)
    return intern(type(term), term.op, tuple(args), term.value)


def rewrite(terms: Iterable[Term], rule: Callable[[Term], Term]) -> list[Term]:
    """Passes every part of the terms through `rule`, innermost first and each part once."""
    done: dict[Term, Term] = {}

    def visit(part: Term) -> Term:
        if part not in done:
            done[part] = rule(rebuild(part, map(visit, part.args)))
        return done[part]

    return [visit(term) for term in terms]


def substitute(term: Term, replacements: Mapping[Term, Term]) -> Term:
    """Returns the term with some parts replaced. The replacements are not searched in turn."""
    done: dict[Term, Term] = {}

    def visit(part: Term) -> Term:
        if part in replacements:
            return replacements[part]
        if part not in done:
            done[part] = rebuild(part, map(visit, part.args))
        return done[part]

    return visit(term)
