"""This module writes, from terms, the loop that adds rows to their groups' totals."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from frame_metrics._engines.compiled.jit import (
    F64,
    I64,
    Builder,
    ColumnArguments,
    compiled,
    integer,
)
from frame_metrics._engines.queries import Translator
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import Term, column
from frame_metrics._groups.memory_layout import BufferLayout

# How many rows ahead a group's totals are fetched, where they are too many for the cache.
_AHEAD = 24


def _intrinsic(name: str) -> Callable[..., Any]:
    return lambda b, x: b.call(b.module.declare_intrinsic(name, [F64]), [x])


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
    Op.LEAST: _extreme("<"),
    Op.GREATEST: _extreme(">"),
    Op.LT: lambda b, x, y: b.fcmp_ordered("<", x, y),
    Op.LE: lambda b, x, y: b.fcmp_ordered("<=", x, y),
    Op.EQ: lambda b, x, y: b.fcmp_ordered("==", x, y),
    Op.ISNAN: lambda b, x: b.fcmp_unordered("uno", x, x),
    Op.AND: Builder.and_,
    Op.OR: Builder.or_,
    Op.NOT: Builder.not_,
    Op.WHERE: Builder.select,
}


class KeyReader(NamedTuple):
    """A key reader says how a loop reads one key's `Codes`, which give a part of the group id."""

    layout: BufferLayout
    has_table: bool


class Shape(NamedTuple):
    """A shape is all that a compiled loop depends on, so equal shapes share one loop.

    Its "column" terms are positions among the inputs, followed by the constants.
    """

    addends: tuple[Term, ...]
    candidates: tuple[Term, ...]
    inputs: tuple[BufferLayout, ...]
    constants: int
    keys: tuple[KeyReader, ...]
    # Whether the totals are prefetched, because they are too many for the cache.
    fetches_ahead: bool
    # Whether the keys have an entry for each run of rows, and not for each row.
    in_runs: bool


@compiled
def kernel_for(shape: Shape) -> Builder:
    """Writes the loop that adds each row to its group's totals.

    The loop takes the totals' address; the number of rows or runs; the address of the runs' edges;
    each key's column, offset, last position, table and size; each input's column; and the
    constants.
    """
    b = Builder()
    totals, rows, edges = b.argument(), b.argument(), b.argument()
    keys = [(key, b.column(key.layout), [b.argument() for _ in range(4)]) for key in shape.keys]
    inputs = [b.column(layout) for layout in shape.inputs]
    constants = [b.argument(F64) for _ in range(shape.constants)]
    updates = [(Op.ADD, t) for t in shape.addends] + [(Op.GREATEST, t) for t in shape.candidates]

    def position(values: ColumnArguments, offset: Any, last: Any, row: Any) -> Any:
        # Clamped, so that no key can lead outside the totals, even if its column changes meanwhile.
        return b.at_most(b.sub(b.read_integer(values, row), offset), last)

    def totals_of(row: Any) -> Any:
        group = None
        for key, values, (offset, last, table, size) in keys:
            own = position(values, offset, last, row)
            if key.has_table:
                own = b.read(I64, table, own, 8)
            group = own if group is None else b.add(b.mul(group, size), own)
        return b.address(totals, group, 8 * len(updates))

    def fetch_ahead(row: Any) -> None:
        near, far = (
            b.at_most(b.add(row, integer(steps)), b.sub(rows, integer(1)))
            for steps in (_AHEAD, 2 * _AHEAD)
        )
        for key, values, (offset, last, table, _) in keys:
            if key.has_table:
                b.prefetch(b.address(table, position(values, offset, last, far), 8))
        start = totals_of(near)
        b.prefetch(start)
        b.prefetch(b.add(start, integer(8 * len(updates) - 1)))

    def translate(term: Term, args: list[Any]) -> Any:
        if term.op is Op.CONSTANT:
            return ir.Constant(ir.IntType(1) if isinstance(term.value, bool) else F64, term.value)
        return OPERATIONS[term.op](b, *args)

    def add_row(row: Any, running: Sequence[Any]) -> list[Any]:
        known = [*(_read_number(b, values, row) for values in inputs), *constants]
        value_of = Translator(translate, ((column(i), value) for i, value in enumerate(known)))
        pairs = zip(updates, running, strict=True)
        return [OPERATIONS[op](b, total, value_of(term)) for (op, term), total in pairs]

    def add_run(run: Any, running: Sequence[Any]) -> list[Any]:
        """Adds a run of rows in registers, so that no row waits for the previous row's store."""
        variables = [b.variable(total) for total in running]
        start, stop = (b.read(I64, edges, b.add(run, integer(i)), 8) for i in (0, 1))
        with b.count(start, stop) as row:
            for variable, total in zip(
                variables, add_row(row, [*map(b.load, variables)]), strict=True
            ):
                b.store(total, variable)
        return [*map(b.load, variables)]

    with b.count(integer(0), rows) as step:
        if shape.fetches_ahead:
            fetch_ahead(step)
        own, add = totals_of(step), add_run if shape.in_runs else add_row
        running = [b.read(F64, own, integer(i), 8) for i in range(len(updates))]
        for i, total in enumerate(add(step, running)):
            b.write(total, own, integer(i), 8)
    b.ret(rows)
    return b


def _read_number(b: Builder, values: ColumnArguments, row: Any) -> Any:
    """Reads a row's value as float64, with NaN for a null."""
    layout = values.layout
    if layout.kind == "f":
        kind = F64 if layout.width == 8 else ir.FloatType()
        number = b.fpext(b.read(kind, values.values, row, layout.stride), F64)
    else:
        is_wide_unsigned = layout.kind == "u" and layout.width == 8
        number = (b.uitofp if is_wide_unsigned else b.sitofp)(b.read_integer(values, row), F64)
    if layout.nulls == "none":
        return number
    return b.select(b.is_null(values, row), ir.Constant(F64, math.nan), number)
