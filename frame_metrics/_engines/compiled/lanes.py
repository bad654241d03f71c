"""This module writes the code that computes terms on four rows at once, one in each lane.

The vectors are LLVM's own, so they compile for any processor. No result depends on their width.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from frame_metrics._engines.compiled.jit import F64, I8, I32, I64, Builder, ColumnArguments, integer
from frame_metrics._engines.queries import Translator
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import Term, column

LANES = 4
FLOATS = ir.VectorType(F64, LANES)


def _intrinsic(name: str) -> Callable[..., Any]:
    kind = ir.FunctionType(FLOATS, [FLOATS])
    return lambda b, x: b.call(b.module.declare_intrinsic(f"{name}.v{LANES}f64", (), kind), [x])


def _extreme(comparison: str) -> Callable[..., Any]:
    """Returns the translation of a minimum or maximum that keeps NaN, as NumPy's do."""

    def translate(b: Builder, x: Any, y: Any) -> Any:
        wins = b.or_(b.fcmp_ordered(comparison, x, y), b.fcmp_unordered("uno", x, x))
        return b.select(wins, x, y)

    return translate


# The other operations are left to NumPy, whose vector code is faster than a call per row.
OPERATIONS: dict[Op, Callable[..., Any]] = {
    Op.ADD: Builder.fadd,
    Op.SUB: Builder.fsub,
    Op.MUL: Builder.fmul,
    Op.DIV: Builder.fdiv,
    Op.NEG: Builder.fneg,
    Op.ABS: _intrinsic("llvm.fabs"),
    Op.SQRT: _intrinsic("llvm.sqrt"),
    Op.FLOOR: _intrinsic("llvm.floor"),
    Op.LEAST: _extreme("<"),
    Op.GREATEST: _extreme(">"),
    Op.LT: lambda b, x, y: b.fcmp_ordered("<", x, y),
    Op.LE: lambda b, x, y: b.fcmp_ordered("<=", x, y),
    Op.EQ: lambda b, x, y: b.fcmp_ordered("==", x, y),
    Op.ISNAN: lambda b, x: b.fcmp_unordered("uno", x, x),
    Op.AND: Builder.and_,
    Op.OR: Builder.or_,
    Op.NOT: lambda b, x: b.xor(x, constant(True)),
    Op.WHERE: Builder.select,
}


def constant(value: float) -> Any:
    kind = ir.IntType(1) if isinstance(value, bool) else F64
    return ir.Constant(ir.VectorType(kind, LANES), [kind(value)] * LANES)


def vector_of(b: Builder, values: Sequence[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, LANES), None)
    for lane, value in enumerate(values):
        vector = b.insert_element(vector, value, I32(lane))
    return vector


def shuffle(b: Builder, x: Any, y: Any, lanes: Sequence[int]) -> Any:
    """Returns these lanes of two vectors, where those of `y` are numbered after those of `x`."""
    return b.shuffle_vector(x, y, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def by_row(b: Builder, terms: Sequence[Any]) -> list[Any]:
    """Turns up to four terms, with a lane for each row, into rows with a lane for each term."""
    w, x, y, z = (terms[min(i, len(terms) - 1)] for i in range(LANES))
    even = [shuffle(b, *pair, (0, 4, 2, 6)) for pair in ((w, x), (y, z))]
    odd = [shuffle(b, *pair, (1, 5, 3, 7)) for pair in ((w, x), (y, z))]
    halves = (0, 1, 4, 5), (2, 3, 6, 7)
    return [shuffle(b, u, v, half[: len(terms)]) for half in halves for u, v in (even, odd)]


class Lanes:
    """Lanes hold the four rows from `first`. Those past `stop` repeat the last row."""

    def __init__(self, b: Builder, first: Any, stop: Any) -> None:
        self._b, self.first, self._stop = b, first, stop
        self._is_whole = self.has_row(LANES - 1)

    def has_row(self, lane: int) -> Any:
        return self._b.icmp_signed("<", self._b.add(self.first, integer(lane)), self._stop)

    def on_rows(self, write: Callable[[list[Any], bool], list[Any]]) -> list[Any]:
        """Writes some code twice, for four whole rows and for the last few, and returns its values.

        `write` takes each lane's row, and whether there are four.
        """
        b, found = self._b, []
        with b.if_else(self._is_whole, likely=True) as branches:
            for branch, is_whole in zip(branches, (True, False), strict=True):
                with branch:
                    rows = [b.add(self.first, integer(lane)) for lane in range(LANES)]
                    if not is_whole:
                        rows = [b.at_most(row, b.sub(self._stop, integer(1))) for row in rows]
                    found.append([(value, b.block) for value in write(rows, is_whole)])
        merged = [b.phi(value.type) for value, _ in found[0]]
        for own in found:
            for phi, incoming in zip(merged, own, strict=True):
                phi.add_incoming(*incoming)
        return merged

    def compute(
        self, terms: Sequence[Term], inputs: Sequence[Any], blanks: Sequence[float] = ()
    ) -> list[Any]:
        """Returns the terms' values, or their `blanks` in a lane without a row.

        Each input is a vector, or a column to read.
        """
        b = self._b
        stored = [own for own in inputs if isinstance(own, ColumnArguments)]
        read = iter(self.on_rows(lambda *lanes: [self._numbers(own, *lanes) for own in stored]))
        known = (next(read) if isinstance(own, ColumnArguments) else own for own in inputs)

        def translate(term: Term, args: list[Any]) -> Any:
            return constant(term.value) if term.op is Op.CONSTANT else OPERATIONS[term.op](b, *args)

        value_of = Translator(translate, ((column(i), own) for i, own in enumerate(known)))
        values = [value_of(term) for term in terms]

        def blank_out(_: list[Any], is_whole: bool) -> list[Any]:
            if is_whole:
                return values
            has_row = vector_of(b, [self.has_row(lane) for lane in range(LANES)])
            return [b.select(has_row, x, constant(y)) for x, y in zip(values, blanks, strict=True)]

        return self.on_rows(blank_out) if blanks else values

    def _numbers(self, values: ColumnArguments, rows: list[Any], is_whole: bool) -> Any:
        """Reads a column's values as float64, with NaN for a null."""
        b, layout = self._b, values.layout

        def read(kind: Any, start: Any, stride: int, width: int) -> Any:
            if is_whole and stride == width:
                return b.read(ir.VectorType(kind, LANES), start, self.first, stride)
            return vector_of(b, [b.read(kind, start, row, stride) for row in rows])

        if layout.kind == "f":
            kind, widen = F64 if layout.width == 8 else ir.FloatType(), b.fpext
        else:
            kind, widen = ir.IntType(8 * layout.width), b.uitofp if layout.kind == "u" else b.sitofp
        numbers = widen(read(kind, values.values, layout.stride, layout.width), FLOATS)
        if layout.nulls == "none":
            return numbers
        is_bitmap = layout.nulls == "bits"
        flags = (
            self._bits(values, rows)
            if is_bitmap
            else read(I8, b.add(values.nulls, values.first_null), 1, 1)
        )
        is_null = b.icmp_unsigned("==" if is_bitmap else "!=", flags, ir.Constant(flags.type, None))
        # Selecting the numbers themselves would become a masked load, which is slow.
        return b.fadd(numbers, b.select(is_null, constant(math.nan), constant(0.0)))

    def _bits(self, values: ColumnArguments, rows: list[Any]) -> Any:
        """Reads each lane's bit of a bitmap. They lie in the bytes of the first and last row."""
        b = self._b
        first, last = (b.add(values.first_null, row) for row in (rows[0], rows[-1]))
        low, high = (
            b.zext(b.read(I8, values.nulls, b.lshr(at, integer(3))), I64) for at in (first, last)
        )
        bits = b.lshr(b.or_(low, b.shl(high, integer(8))), b.and_(first, integer(7)))
        own = ir.Constant(ir.VectorType(I64, LANES), [1 << lane for lane in range(LANES)])
        return b.and_(vector_of(b, [bits] * LANES), own)
