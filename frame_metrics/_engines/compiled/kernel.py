"""This module writes, from terms, the loop that passes over the rows."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from frame_metrics._engines.compiled.jit import (
    F64,
    I32,
    I64,
    Builder,
    ColumnArguments,
    compiled,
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
from frame_metrics._groups.memory_layout import BufferLayout

# What a loop does with each row's terms. It adds them to its group's totals; or writes them to the
# row's place in each output; or appends its one term to its group's stretch of the output.
Action = Literal["add", "write", "append"]

# The layout of an input that has a float for each group id, and not for each row.
BY_GROUP = BufferLayout("by group", 8, 0)
# How many rows ahead a group's totals are fetched, where they are too many for the cache.
_AHEAD = 24


class KeyReader(NamedTuple):
    """A key reader says how a loop reads one key's `Codes`, which give a part of the group id."""

    layout: BufferLayout
    has_table: bool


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


@compiled
def kernel_for(shape: Shape) -> Builder:
    """Writes the loop of this shape.

    The loop takes the number of rows or runs; the address of the runs' edges; each key's column,
    offset, last position, table and size; each input's column; the constants; and then what its
    action needs. That is the address of the totals, or of each output, or else the address of each
    group's next position, the output's address and its last position.
    """
    writer = _Writer(shape)
    {"add": writer.add, "write": writer.write, "append": writer.append}[shape.action]()
    writer.b.ret(writer.steps)
    return writer.b


class _Writer:
    """A writer reads a loop's arguments, and has a method that writes each action."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.b = shape, (b := Builder())
        self.steps, self._edges = b.argument(), b.argument()
        self._keys = [
            (key, b.column(key.layout), [b.argument() for _ in range(4)]) for key in shape.keys
        ]
        self._inputs = [b.column(layout) for layout in shape.inputs]
        self._constants = [vector_of(b, [b.argument(F64)] * LANES) for _ in range(shape.constants)]

    def add(self) -> None:
        b, shape, totals = self.b, self.shape, self.b.argument()
        operations = [Op.ADD] * len(shape.addends) + [Op.GREATEST] * len(shape.candidates)
        blanks = [0.0 if op is Op.ADD else -math.inf for op in operations]
        if not shape.in_runs:
            with self._each_step() as (lanes, groups):
                if shape.fetches_ahead:
                    self._fetch_ahead(totals, lanes.rows[0])
                self._add_to(totals, groups, self._values(lanes, groups, blanks))
            return
        # A run is added up in registers, so that no row waits for the previous row's store.
        with self._each_run() as (start, stop, groups):
            variables = [b.variable(constant(blank)) for blank in blanks]
            with b.count(start, stop, LANES) as first:
                values = self._values(Lanes(b, first, stop), groups, blanks)
                for op, variable, own in zip(operations, variables, values, strict=True):
                    b.store(OPERATIONS[op](b, b.load(variable), own), variable)
            self._add_to(totals, groups, [b.load(variable) for variable in variables])

    def write(self) -> None:
        outputs = [self.b.argument() for _ in self.shape.addends]
        with self._each_step() as (lanes, groups):
            for output, values in zip(outputs, self._values(lanes, groups), strict=True):
                # Backwards, so that the last row's own lane overwrites those that repeat it.
                for lane, row in reversed(list(enumerate(lanes.rows))):
                    self.b.write(self.b.extract_element(values, I32(lane)), output, row, 8)

    def append(self) -> None:
        b = self.b
        positions, output, last = b.argument(), b.argument(), b.argument()
        with self._each_step() as (lanes, groups):
            [values] = self._values(lanes, groups)
            for lane, (group, has_row) in enumerate(zip(groups, lanes.has_row, strict=True)):
                with b.if_then(has_row, likely=True):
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
                yield lanes, [self._group(row) for row in lanes.rows]

    def _position(self, values: ColumnArguments, offset: Any, last: Any, row: Any) -> Any:
        # Clamped, so that no key leads outside the totals, even if its column changes meanwhile.
        return self.b.at_most(self.b.sub(self.b.read_integer(values, row), offset), last)

    def _group(self, row: Any) -> Any:
        b, group = self.b, None
        for key, values, (offset, last, table, size) in self._keys:
            own = self._position(values, offset, last, row)
            if key.has_table:
                own = b.read(I64, table, own, 8)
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

    def _add_to(self, totals: Any, groups: Sequence[Any], values: Sequence[Any]) -> None:
        """Adds each lane to its group's totals, in order, with one instruction for four terms."""
        b, sums = self.b, len(self.shape.addends)
        spans = ((Op.ADD, 0, sums), (Op.GREATEST, sums, len(values)))
        pieces = [
            (op, first, by_row(b, values[first : min(first + LANES, stop)]))
            for op, start, stop in spans
            for first in range(start, stop, LANES)
        ]
        for lane, group in enumerate(groups):
            own = b.address(totals, group, 8 * len(values))
            for op, first, rows in pieces:
                total = b.read(rows[lane].type, own, integer(first), 8)
                b.write(OPERATIONS[op](b, total, rows[lane]), own, integer(first), 8)

    def _fetch_ahead(self, totals: Any, first: Any) -> None:
        b, width = self.b, 8 * (len(self.shape.addends) + len(self.shape.candidates))
        last_row = b.sub(self.steps, integer(1))
        for ahead in range(_AHEAD, _AHEAD + LANES):
            near, far = (b.at_most(b.add(first, integer(ahead + n)), last_row) for n in (0, _AHEAD))
            for key, values, (offset, last, table, _) in self._keys:
                if key.has_table:
                    b.prefetch(b.address(table, self._position(values, offset, last, far), 8))
            start = b.address(totals, self._group(near), width)
            b.prefetch(start)
            b.prefetch(b.add(start, integer(width - 1)))
