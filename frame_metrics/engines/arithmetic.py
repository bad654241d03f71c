"""Evaluates terms on NumPy arrays.

Terms are laid out once as a flat list of calls on numbered registers. Python's share of a block
is time that a second thread spends waiting, so the loop over that list does nothing else.
"""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from frame_metrics.source import Array
from frame_metrics.terms import CONDITIONS, LOGIC, UFUNCS, Term, node

_ARITHMETIC = {*UFUNCS, "where"} - CONDITIONS
# The first two registers hold what reads a leaf, and where the current result goes.
_READ, _OUT = 0, 1


class Hits:
    """A condition that holds on some rows and not on others.

    One that is the same on every row is a bool, so the rules for missing values and zeros cost
    next to nothing on rows that have none.
    """

    def __init__(self, mask: Array) -> None:
        self.mask = mask
        self._rows: Array | None = None

    @property
    def rows(self) -> Array:
        if self._rows is None:
            self._rows = self.mask.nonzero()[0]
        return self._rows


class Evaluator:
    """Computes terms in their order, on one block after another, and each shared part once."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._program = _program(tuple(terms))
        self._registers = self._program.registers.copy()
        self._rows = -1

    def start(self, read: Callable[[Term], Array], rows: int) -> None:
        """Begin a block, whose leaves `read` gives."""
        if rows != self._rows:
            self._rows = rows
            for buffer in self._program.buffers:
                self._registers[buffer] = np.empty(rows)
        self._registers[_READ] = read
        self._stages = iter(self._program.stages)

    def next(self, out: Array | None = None) -> Any:
        """The next term's value: numbers in `out`, and a condition as `Hits` or a bool."""
        registers = self._registers
        registers[_OUT] = out
        for call, operands, result in next(self._stages):
            registers[result] = call(*operands(registers))
        return registers[_OUT]


class _Step(NamedTuple):
    call: Callable[..., Any]
    operands: Callable[[list[Any]], Sequence[Any]]
    result: int


class _Program:
    """A register is reused as soon as its term is spent, which keeps the buffers in cache."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.registers: list[Any] = [None, None]
        self.buffers: list[int] = []
        self.stages: list[list[_Step]] = []
        self._uses: Counter[Term] = Counter()
        self._held: dict[Term, int] = {}
        self._free: dict[bool, list[int]] = {True: [], False: []}
        pending = list(terms)
        while pending:
            self._uses[term := pending.pop()] += 1
            if self._uses[term] == 1:
                pending += _operands(term)
        for term in terms:
            self.stages.append([])
            self._write(term, _OUT)

    def _write(self, term: Term, out: int) -> None:
        if term.op in _ARITHMETIC and term not in self._held and self._uses[term] == 1:
            self._compute(term, out)
        else:
            is_condition = term.op in CONDITIONS or isinstance(term.value, bool)
            self._add(_first if is_condition else _copy, [self._hold(term), out], out)
            self._spend(term)

    def _hold(self, term: Term) -> int:
        """The register that has the term's value from here until it is spent."""
        if term not in self._held:
            is_constant = term.op == "constant"
            self._held[term] = self._new(term.value) if is_constant else self._compute(term)
        return self._held[term]

    def _spend(self, *terms: Term) -> None:
        for term in terms:
            self._uses[term] -= 1
            if not self._uses[term] and term.op != "constant":
                self._free[term.op in _ARITHMETIC].append(self._held[term])

    def _compute(self, term: Term, out: int | None = None) -> int:
        operands = _operands(term)
        if term.op == "where":
            # Patching rows beats np.where, whose branch per row the processor keeps mispredicting.
            condition, patch, base = operands
            inputs = [self._hold(condition), self._hold(patch)]
            out = out or self._register(term)
            self._write(base, out)
            self._spend(condition, patch)
        else:
            inputs = [self._hold(operand) for operand in operands] or [_READ, self._new(term)]
            self._spend(*operands)
            out = out or self._register(term)
        if term.op in _ARITHMETIC:
            inputs.append(out)
        self._add(_CALLS.get(term.op, operator.call), inputs, out)
        return out

    def _add(self, call: Callable[..., Any], inputs: list[int], result: int) -> None:
        one = slice(inputs[0], inputs[0] + 1)
        operands = operator.itemgetter(*inputs) if inputs[1:] else operator.itemgetter(one)
        self.stages[-1].append(_Step(call, operands, result))

    def _register(self, term: Term) -> int:
        is_buffer = term.op in _ARITHMETIC
        if self._free[is_buffer]:
            return self._free[is_buffer].pop()
        self.buffers += [len(self.registers)] * is_buffer
        return self._new(None)

    def _new(self, value: Any) -> int:
        self.registers.append(value)
        return len(self.registers) - 1


_program = lru_cache(maxsize=2048)(_Program)


def _operands(term: Term) -> tuple[Term, ...]:
    """Empty for a leaf. For "where": a condition, what goes where it holds, and the rest."""
    if term.op == "where" and term.args[2].op == "constant" and term.args[1].op != "constant":
        return ~term.args[0], term.args[2], term.args[1]
    return term.args if term.op in _CALLS else ()


def _first(value: Any, _: Any) -> Any:
    return value


def _copy(values: Any, out: Array) -> Array:
    out[:] = values
    return out


def _patch(holds: Hits | bool, patch: Any, out: Array) -> Array:
    if isinstance(holds, Hits):
        out[holds.rows] = patch.take(holds.rows) if isinstance(patch, np.ndarray) else patch
    elif holds:
        out[:] = patch
    return out


def _test(comparison: np.ufunc, *operands: Any) -> Hits | bool:
    mask = comparison(*operands)
    hits = np.count_nonzero(mask)
    return Hits(mask) if 0 < hits < mask.size else bool(hits)


def _join(neutral: bool, logic: np.ufunc, a: Any, b: Any) -> Hits | bool:
    if isinstance(a, bool):
        a, b = b, a
    if isinstance(b, bool):
        return a if b == neutral else b  # type: ignore[no-any-return]
    return _test(logic, a.mask, b.mask)


_CALLS: dict[str, Callable[..., Any]] = {
    **UFUNCS,
    **{op: partial(_test, UFUNCS[op]) for op in CONDITIONS},
    "and": partial(_join, True, np.logical_and),
    "or": partial(_join, False, np.logical_or),
    "not": lambda holds: Hits(~holds.mask) if isinstance(holds, Hits) else not holds,
    "where": _patch,
    # These two take `out` only by name.
    "least": lambda a, b, out: np.minimum(a, b, out=out),
    "greatest": lambda a, b, out: np.maximum(a, b, out=out),
}
