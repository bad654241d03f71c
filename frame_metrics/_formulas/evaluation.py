"""This module evaluates terms on NumPy arrays.

Terms are laid out once as a flat list of calls on numbered registers. While Python code runs, a
second thread has to wait, so the loop over that list does nothing but make the calls.
"""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from frame_metrics._formulas.operations import CONDITIONS, ON_ROWS, UFUNCS, Op
from frame_metrics._formulas.terms import Term
from frame_metrics._typing import Array

_ARITHMETIC = (ON_ROWS | {Op.ACROSS_GROUPS}) - CONDITIONS
# Above this many edges, a search beats a comparison with each.
_MOST_COMPARED_EDGES = 100
# This register holds the function that reads a leaf.
_READ = 0


class Mask:
    """A mask is the value of a condition that holds on some rows and not on others.

    A condition that is the same on every row is a bool instead, so the rules for missing values and
    zeros cost next to nothing on blocks that have none.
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
    """An evaluator computes its terms in order, block after block, and each shared part once."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._program = _program(tuple(terms))
        self._registers = self._program.registers.copy()
        self._rows = -1

    def start(self, read: Callable[[Term], Array], rows: int) -> None:
        """Begins a block of rows. `read` gives the block's values of a column or other leaf."""
        if rows != self._rows:
            self._rows = rows
            for buffer in self._program.buffers:
                self._registers[buffer] = np.empty(rows)
        self._registers[_READ] = read
        self._stages = iter(self._program.stages)

    def next(self) -> Any:
        """Returns the next term's value: a `Mask` or bool for a condition, or else an array.

        The next call may overwrite the array.
        """
        registers = self._registers
        steps, result = next(self._stages)
        for call, operands, register in steps:
            registers[register] = call(*map(registers.__getitem__, operands))
        value = registers[result]
        return np.full(self._rows, value) if isinstance(value, float) else value


class _Step(NamedTuple):
    """A step calls a function on the registers `operands`, and fills the register `result`."""

    call: Callable[..., Any]
    operands: list[int]
    result: int


class _Program:
    """A program lists the steps that compute some terms.

    A register is reused after its term's last use, which keeps the buffers in the cache.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self.registers: list[Any] = [None]
        self.buffers: list[int] = []
        # For each term, the steps that compute it and the register that then holds it.
        self.stages: list[tuple[list[_Step], int]] = []
        self._uses: Counter[Term] = Counter()
        self._held: dict[Term, int] = {}
        # The free registers, by whether they are buffers, which arithmetic writes into.
        self._free: dict[bool, list[int]] = {True: [], False: []}
        pending = list(terms)
        while pending:
            self._uses[term := pending.pop()] += 1
            if self._uses[term] == 1:
                pending += _operands(term)
        for term in terms:
            self._steps: list[_Step] = []
            result = self._hold(term)
            self.stages.append((self._steps, result))
            self._spend(term)

    def _hold(self, term: Term) -> int:
        """Returns the register that holds the term's value until its last use."""
        if term not in self._held:
            is_constant = term.op is Op.CONSTANT
            self._held[term] = self._new(term.value) if is_constant else self._compute(term)
        return self._held[term]

    def _spend(self, *terms: Term) -> None:
        """Counts one use of each term, and frees the register of any that has no use left."""
        for term in terms:
            self._uses[term] -= 1
            if not self._uses[term] and term.op is not Op.CONSTANT:
                self._free[term.op in _ARITHMETIC].append(self._held[term])

    def _compute(self, term: Term) -> int:
        """Adds the steps that compute a term, and returns the register of the result."""
        operands = _operands(term)
        inputs = [self._hold(operand) for operand in operands]
        if not operands:
            inputs = [_READ, self._new(term)]
        if term.op is Op.BIN:
            inputs.append(self._new(np.array(term.value)))
        # A result may overwrite its operands, except what "where" still has to patch in.
        unspent = operands[:2] if term.op is Op.WHERE else ()
        self._spend(*operands[len(unspent) :])
        result = self._register(term)
        self._spend(*unspent)
        if term.op in _ARITHMETIC:
            inputs.append(result)
        self._steps.append(_Step(CALLS.get(term.op, operator.call), inputs, result))
        return result

    def _register(self, term: Term) -> int:
        is_buffer = term.op in _ARITHMETIC
        if self._free[is_buffer]:
            return self._free[is_buffer].pop()
        if is_buffer:
            self.buffers.append(len(self.registers))
        return self._new(None)

    def _new(self, value: Any) -> int:
        self.registers.append(value)
        return len(self.registers) - 1


_program = lru_cache(maxsize=2048)(_Program)


def _operands(term: Term) -> tuple[Term, ...]:
    """Returns the terms that a term's call takes, which for a leaf are none.

    For "where" they are a condition, the patch for the rows where it holds, and the rest.
    """
    match term:
        case Term(Op.WHERE, (holds, then, Term(Op.CONSTANT) as rest)) if then.op is not Op.CONSTANT:
            return ~holds, rest, then
    return term.args if term.op in CALLS else ()


def _where(holds: Mask | bool, patch: Any, rest: Any, out: Array) -> Array:
    """Fills `out` with `rest`, and with `patch` on the rows where the condition holds.

    Patching beats `np.where`, whose branch for each row the processor keeps mispredicting.
    """
    if holds is True or rest is not out:
        out[:] = patch if holds is True else rest
    if isinstance(holds, Mask):
        out[holds.rows] = patch.take(holds.rows) if isinstance(patch, np.ndarray) else patch
    return out


def _test(comparison: np.ufunc, *operands: Any) -> Mask | bool:
    """Returns a condition's mask, or a bool if the condition is the same on every row."""
    mask = comparison(*operands)
    hits = np.count_nonzero(mask)
    return Mask(mask) if 0 < hits < mask.size else bool(hits)


def _join(neutral: bool, logic: np.ufunc, a: Any, b: Any) -> Mask | bool:
    """Joins two conditions by "and" or "or". `neutral` is the bool that changes nothing."""
    if isinstance(a, bool):
        a, b = b, a
    if isinstance(b, bool):
        return a if b == neutral else b
    return _test(logic, a.mask, b.mask)


def _bin(values: Array, edges: Array, out: Array) -> Array:
    if len(edges) > _MOST_COMPARED_EDGES:
        below = edges.searchsorted(values)
    else:
        below = np.zeros(len(values), np.uint8)
        for edge in edges:
            below += (values > edge).view(np.uint8)
    missing = np.flatnonzero(np.isnan(values))
    out[:] = below
    out[missing] = np.nan
    return out


def _month(days: Array, out: Array) -> Array:
    missing = np.flatnonzero(~np.isfinite(days))
    whole = days.astype(np.int64)
    whole[missing] = 0
    first, last = whole.min(initial=0), whole.max(initial=0)
    if last - first < len(whole):  # The calendar is slow, so it is asked once for each day.
        months = np.arange(first, last + 1).view("M8[D]").astype("M8[M]").view(np.int64)
        out[:] = months.take(whole - first)
    else:
        out[:] = whole.view("M8[D]").astype("M8[M]").view(np.int64)
    out[missing] = np.nan
    return out


def _across_groups(values: Array, out: Array) -> Array:
    out[:] = np.sum(values)
    return out


CALLS: dict[Op, Callable[..., Any]] = {
    **UFUNCS,
    **{op: partial(_test, UFUNCS[op]) for op in CONDITIONS},
    Op.AND: partial(_join, True, np.logical_and),
    Op.OR: partial(_join, False, np.logical_or),
    Op.NOT: lambda holds: Mask(~holds.mask) if isinstance(holds, Mask) else not holds,
    Op.WHERE: _where,
    Op.BIN: _bin,
    Op.MONTH: _month,
    Op.ACROSS_GROUPS: _across_groups,
    # These two take `out` only by name.
    Op.LEAST: lambda a, b, out: np.minimum(a, b, out=out),
    Op.GREATEST: lambda a, b, out: np.maximum(a, b, out=out),
}
