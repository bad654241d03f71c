"""Evaluates terms on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frame_metrics.source import Array
from frame_metrics.terms import CONDITIONS, UFUNCS, Term


class Evaluator:
    """Computes each term once, on the arrays that `read` gives for the leaves.

    A condition that is the same on every row becomes a bool, so the rules for missing values
    and zeros cost next to nothing on rows that have none.

    Evaluators of successive blocks can share `buffers`, which spares allocating per block.
    """

    def __init__(
        self, read: Callable[[Term], Array], buffers: dict[Term, Array] | None = None
    ) -> None:
        self._read = read
        self._buffers = {} if buffers is None else buffers
        self._values: dict[Term, Any] = {}

    def __call__(self, term: Term) -> Any:
        value = self._values.get(term)
        if value is None:
            value = self._values[term] = self._compute(term)
        return value

    def _compute(self, term: Term) -> Any:
        op = term.op
        if op == "constant":
            return term.value
        if op == "where":
            condition, then, otherwise = term.args
            mask = self(condition)
            if isinstance(mask, bool):
                return self(then if mask else otherwise)
            return np.where(mask, self(then), self(otherwise))
        if op not in UFUNCS:
            return self._read(term)
        args = [self(arg) for arg in term.args]
        if op in CONDITIONS:
            return _condition(op, args)
        array = args[0] if isinstance(args[0], np.ndarray) else args[-1]
        if not isinstance(array, np.ndarray):
            return UFUNCS[op](*args)
        buffer = self._buffers.get(term)
        if buffer is None or len(buffer) < len(array):
            buffer = self._buffers[term] = np.empty(len(array))
        return UFUNCS[op](*args, out=buffer[: len(array)])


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
