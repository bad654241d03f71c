"""Evaluates terms on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frame_metrics.source import Array
from frame_metrics.terms import CONDITIONS, UFUNCS, Term

_ARITHMETIC = {*UFUNCS, "where"} - CONDITIONS


class Evaluator:
    """Computes each term once, on the arrays that `read` gives for the leaves.

    A condition that is the same on every row becomes a bool, so the rules for missing values
    and zeros cost next to nothing on rows that have none.

    Evaluators of successive blocks can share `buffers`, which spares allocating per block.
    """

    def __init__(self, read: Callable[[Term], Array], buffers: list[Array] | None = None) -> None:
        self._read = read
        self._buffers = [] if buffers is None else buffers
        self._buffers_in_use = 0
        self._numbers: dict[Term, Any] = {}
        self._lasting: dict[Term, Any] = {}
        self._rows: dict[Term, Array] = {}

    def __call__(self, term: Term) -> Any:
        op = term.op
        if op == "constant":
            return term.value
        known = self._numbers if op in _ARITHMETIC else self._lasting
        value = known.get(term)
        if value is None:
            if op in _ARITHMETIC:
                value = self._compute(term, None)
            elif op in CONDITIONS:
                value = _condition(op, [self(arg) for arg in term.args])
            else:
                value = self._read(term)
            known[term] = value
        return value

    def rows(self, condition: Term) -> Array:
        """The positions where a condition holds, given that it is not the same on all."""
        if condition not in self._rows:
            self._rows[condition] = self(condition).nonzero()[0]
        return self._rows[condition]

    def write(self, term: Term, out: Array) -> None:
        """Put a term's values in `out`, with no copy in between where none is needed."""
        if term.op in _ARITHMETIC and term not in self._numbers:
            self._compute(term, out)
        else:
            out[:] = self(term)

    def release(self) -> None:
        """Forget the numbers computed so far, so that their buffers are reused while in cache."""
        self._numbers, self._buffers_in_use = {}, 0

    def _buffer(self, rows: int) -> Array:
        i = self._buffers_in_use
        self._buffers_in_use += 1
        if i == len(self._buffers):
            self._buffers.append(np.empty(rows))
        elif len(self._buffers[i]) < rows:
            self._buffers[i] = np.empty(rows)
        return self._buffers[i][:rows]

    def _compute(self, term: Term, out: Array | None) -> Any:
        if term.op == "where":
            return self._where(term, out)
        args = [self(arg) for arg in term.args]
        array = args[0] if isinstance(args[0], np.ndarray) else args[-1]
        if out is None and isinstance(array, np.ndarray):
            out = self._buffer(len(array))
        return UFUNCS[term.op](*args, out=out)

    def _where(self, term: Term, out: Array | None) -> Any:
        condition, then, otherwise = term.args
        mask = self(condition)
        if isinstance(mask, bool):
            branch = then if mask else otherwise
            return self(branch) if out is None else self.write(branch, out)
        # Patching rows beats np.where, whose branch per row the processor keeps mispredicting.
        out = self._buffer(len(mask)) if out is None else out
        self.write(otherwise, out)
        rows, patch = self.rows(condition), self(then)
        out[rows] = patch.take(rows) if isinstance(patch, np.ndarray) else patch
        return out


def _condition(op: str, args: list[Any]) -> Any:
    if op in ("and", "or"):
        for settled, other in (args, args[::-1]):
            if isinstance(settled, bool):
                return other if settled == (op == "and") else settled
    elif op == "not" and isinstance(args[0], bool):
        return not args[0]
    mask = UFUNCS[op](*args)
    hits = np.count_nonzero(mask)
    return mask if 0 < hits < mask.size else bool(hits)
