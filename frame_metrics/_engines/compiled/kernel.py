"""This module writes, from terms, the loop that passes over the rows."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, Literal, NamedTuple

from frame_metrics._engines.compiled.counts import HALF_FULL
from frame_metrics._engines.compiled.jit import (
    CACHE_LINE,
    F64,
    I32,
    I64,
    Builder,
    Compiled,
    integer,
)
from frame_metrics._engines.compiled.lanes import (
    LANES,
    OPERATIONS,
    Lanes,
    by_row,
    constant,
    vector_of,
)
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.columns import Codes
from frame_metrics._groups.memory_layout import BufferLayout

# What a loop does with each row's terms. It adds them to its group's totals; or writes them to the
# row's place in each output; or appends its one term to its group's stretch of the output.
type Action = Literal["add", "write", "append"]

# The layout of an input that has a float for each group id, and not for each row.
BY_GROUP = BufferLayout("by group", 8, 0)
# How many rows ahead a group's totals are fetched, where they are too many for the cache.
_AHEAD = 48


class KeyReader(NamedTuple):
    """A key reader says how a loop reads one key's `Codes`, which give a part of the group id."""

    layout: BufferLayout
    has_table: bool
    has_step: bool


class KeyArguments(NamedTuple):
    """These arguments follow a key's column, and turn its values into ids as `Codes` says."""

    offset: Any
    # A multiple of the step is divided by multiplying it and rotating its bits. Any other value
    # comes out larger than every quotient (Granlund and Montgomery).
    multiplier: Any
    rotation: Any
    last_position: Any
    table: Any
    size: Any

    @classmethod
    def of(cls, codes: Codes) -> KeyArguments:
        twos, table = (codes.step & -codes.step).bit_length() - 1, codes.table
        positions, address = (codes.size, 0) if table is None else (len(table), table.ctypes.data)
        inverse = pow(codes.step >> twos, -1, 2**64)
        return cls(codes.offset, inverse, twos, positions - 1, address, codes.size)


class Shape(NamedTuple):
    """A shape is all that a compiled loop depends on, so equal shapes share one loop.

    Its "column" terms are positions among the inputs, followed by the constants.
    """

    action: Action
    addends: tuple[Term, ...]
    candidates: tuple[Term, ...]
    inputs: tuple[BufferLayout, ...]
    constants: int
    keys: tuple[KeyReader, ...]
    # Whether the totals are prefetched, because they are too many for the cache.
    fetches_ahead: bool
    # Whether the keys have an entry for each run of rows, and not for each row.
    in_runs: bool


class TotalsArguments(NamedTuple):
    """These arguments locate a loop's totals, which have a row for each group id.

    Once a group's first total reaches `limit`, its totals are moved to a spare row and start
    afresh. That keeps packed counts from overflowing, and long sums from losing digits.
    """

    by_id: Any
    limit: Any
    # The addresses of the totals to start afresh with, and of the spare rows.
    blanks: Any
    spares: Any
    # The address of the number of spare rows in use, which is followed by each one's group id.
    moved: Any


@Compiled
def kernel_for(shape: Shape) -> Builder:
    """Writes the loop of this shape.

    The loop takes the number of rows or runs; the address of the runs' edges; each key's column
    and `KeyArguments`; each input's column; the constants; and then what its action needs. That is
    `TotalsArguments`; or the address of each output; or else the address of each group's next
    position, the output's address and its last position.

    It returns 1, or stops and returns 0 if it meets a key outside its range.
    """
    writer = _Writer(shape)
    {"add": writer.add, "write": writer.write, "append": writer.append}[shape.action]()
    writer.b.ret(integer(1))
    return writer.b


class _Writer:
    """A writer reads a loop's arguments, and has a method that writes each action."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.b = shape, (b := Builder())
        self.steps, self._edges = b.argument(), b.argument()
        self._keys = [
            (key, b.column(key.layout), KeyArguments(*(b.argument() for _ in KeyArguments._fields)))
            for key in shape.keys
        ]
        self._inputs = [b.column(layout) for layout in shape.inputs]
        self._constants = [vector_of(b, [b.argument(F64)] * LANES) for _ in range(shape.constants)]

    def add(self) -> None:
        b, shape = self.b, self.shape
        totals = TotalsArguments(b.argument(), b.argument(F64), *(b.argument() for _ in range(3)))
        operations = [Op.ADD] * len(shape.addends) + [Op.GREATEST] * len(shape.candidates)
        blanks = [0.0 if op is Op.ADD else -math.inf for op in operations]
        if not shape.in_runs:
            with self._each_step() as (lanes, groups):
                if shape.fetches_ahead:
                    self._fetch_ahead(totals.by_id, lanes.first)
                self._add_to(totals, groups, self._values(lanes, groups, blanks))
            return
        # A run is added up in registers, so that no row waits for the previous row's store.
        with self._each_run() as (begin, end, groups), b.count(begin, end, HALF_FULL) as start:
            stop = b.at_most(b.add(start, integer(HALF_FULL)), end)
            variables = [b.variable(constant(blank)) for blank in blanks]
            with b.count(start, stop, LANES) as first:
                values = self._values(Lanes(b, first, stop), groups, blanks)
                for op, variable, own in zip(operations, variables, values, strict=True):
                    b.store(OPERATIONS[op](b, b.load(variable), own), variable)
            self._add_to(totals, groups, [b.load(variable) for variable in variables])

    def write(self) -> None:
        b = self.b
        outputs = [b.argument() for _ in self.shape.addends]

        def store(rows: list[Any], is_whole: bool) -> list[Any]:
            for output, own in zip(outputs, values, strict=True):
                parts = (
                    [own] if is_whole else [b.extract_element(own, I32(i)) for i in range(LANES)]
                )
                # Backwards, so that the last row's own lane overwrites those that repeat it.
                for part, row in reversed(list(zip(parts, rows, strict=False))):
                    b.write(part, output, row, 8)
            return []

        with self._each_step() as (lanes, groups):
            values = self._values(lanes, groups)
            lanes.on_rows(store)

    def append(self) -> None:
        b = self.b
        positions, output, last = b.argument(), b.argument(), b.argument()
        with self._each_step() as (lanes, groups):
            [values] = self._values(lanes, groups)
            for lane, group in enumerate(groups):
                with b.if_then(lanes.has_row(lane), likely=True):
                    position = b.at_most(b.read(I64, positions, group, 8), last)
                    b.write(b.extract_element(values, I32(lane)), output, position, 8)
                    b.write(b.add(position, integer(1)), positions, group, 8)

    @contextmanager
    def _each_run(self) -> Iterator[tuple[Any, Any, list[Any]]]:
        b = self.b
        with b.count(integer(0), self.steps) as run:
            start, stop = (b.read(I64, self._edges, b.add(run, integer(i)), 8) for i in (0, 1))
            yield start, stop, [self._group(run)] * LANES

    @contextmanager
    def _each_step(self) -> Iterator[tuple[Lanes, list[Any]]]:
        """Writes a loop over the rows, and yields four of them with their group ids."""
        b = self.b
        if self.shape.in_runs:
            with self._each_run() as (start, stop, groups), b.count(start, stop, LANES) as first:
                yield Lanes(b, first, stop), groups
        else:
            with b.count(integer(0), self.steps, LANES) as first:
                lanes = Lanes(b, first, self.steps)
                yield lanes, lanes.on_rows(lambda rows, _: [self._group(row) for row in rows])

    def _group(self, row: Any, is_checked: bool = True) -> Any:
        """Returns a row's group id. Unless it is checked, it may lie outside the totals."""
        b, group = self.b, None
        for key, values, (offset, multiplier, rotation, last, table, size) in self._keys:
            own = b.sub(b.read_integer(values, row), offset)
            if key.has_step:
                own = b.rotate_right(b.mul(own, multiplier), rotation)
            if is_checked:
                with b.if_then(b.icmp_unsigned(">", own, last), likely=False):
                    b.ret(integer(0))
            if key.has_table:
                own = b.read(I64, table, own if is_checked else b.at_most(own, last), 8)
            group = own if group is None else b.add(b.mul(group, size), own)
        return group

    def _values(self, lanes: Lanes, groups: Sequence[Any], blanks: Sequence[float] = ()) -> Any:
        b, shape = self.b, self.shape
        inputs = [
            vector_of(b, [b.read(F64, own.values, group, 8) for group in groups])
            if own.layout == BY_GROUP
            else own
            for own in self._inputs
        ]
        return lanes.compute(shape.addends + shape.candidates, inputs + self._constants, blanks)

    def _add_to(
        self, totals: TotalsArguments, groups: Sequence[Any], values: Sequence[Any]
    ) -> None:
        """Adds each lane to its group's totals, in order, with one instruction for four terms."""
        b, sums = self.b, len(self.shape.addends)
        spans = ((Op.ADD, 0, sums), (Op.GREATEST, sums, len(values)))
        pieces = [
            (op, first, by_row(b, values[first : min(first + LANES, stop)]))
            for op, start, stop in spans
            for first in range(start, stop, LANES)
        ]
        counts = []
        for lane, group in enumerate(groups):
            own = b.address(totals.by_id, group, 8 * len(values))
            for op, first, rows in pieces:
                total = b.read(rows[lane].type, own, integer(first), 8)
                b.write(total := OPERATIONS[op](b, total, rows[lane]), own, integer(first), 8)
                if not first:
                    counts.append(b.extract_element(total, I32(0)))
        largest = reduce(lambda x, y: b.select(b.fcmp_ordered(">", x, y), x, y), counts)
        with b.if_then(b.fcmp_ordered(">=", largest, totals.limit), likely=False):
            self._move_full(totals, groups, len(values))

    def _move_full(self, totals: TotalsArguments, groups: Sequence[Any], width: int) -> None:
        """Moves to a spare row the totals of each of these groups that has reached the limit."""
        b, listed = self.b, self.b.scratch(LANES)
        for lane, group in enumerate(groups):
            b.write(group, listed, integer(lane), 8)
        with b.count(integer(0), integer(LANES)) as lane:
            group = b.read(I64, listed, lane, 8)
            own = b.address(totals.by_id, group, 8 * width)
            with b.if_then(b.fcmp_ordered(">=", b.read(F64, own), totals.limit)):
                spare = b.address(totals.spares, b.read(I64, totals.moved), 8 * width)
                b.write(moved := b.add(b.read(I64, totals.moved), integer(1)), totals.moved)
                b.write(group, totals.moved, moved, 8)
                with b.count(integer(0), integer(width)) as i:
                    b.write(b.read(I64, own, i, 8), spare, i, 8)
                    b.write(b.read(I64, totals.blanks, i, 8), own, i, 8)

    def _fetch_ahead(self, totals: Any, first: Any) -> None:
        b, width = self.b, 8 * (len(self.shape.addends) + len(self.shape.candidates))
        with b.if_then(b.icmp_signed("<", b.add(first, integer(2 * _AHEAD + LANES)), self.steps)):
            for ahead in range(_AHEAD, _AHEAD + LANES):
                near, far = (b.add(first, integer(ahead + rows)) for rows in (0, _AHEAD))
                for key, values, own in self._keys:
                    if key.has_table:
                        position = b.sub(b.read_integer(values, far), own.offset)
                        b.prefetch(b.address(own.table, position, 8))
                start = b.address(totals, self._group(near, is_checked=False), width)
                b.prefetch(start)
                if CACHE_LINE % width:
                    b.prefetch(b.add(start, integer(width - 1)))
