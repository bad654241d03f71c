"""The two loops that number distinct keys: one describes each key, and one looks it up.

A description is four 64-bit words. For up to 16 bytes, the first two hold all of them. For more,
they hold the first 8 and a hash of the rest, and the bytes themselves are compared too. The third
has the length and, in the table, the key's number from 1; the fourth is the bytes' address.
No loop reads a byte that is not part of a key.
"""

from functools import cache, lru_cache
from typing import Any

from llvmlite import ir

from frame_metrics._engines.compiled.jit import (
    I8,
    I32,
    I64,
    Builder,
    ColumnArguments,
    Kernel,
    integer,
)
from frame_metrics._groups.memory_layout import Layout

WORDS = 4
_BYTES = 8 * WORDS
_LONGEST_INLINE_VIEW = 12
_AHEAD = 16
_ODD = [0x9E3779B97F4A7C15 - 2**64, 0x2545F4914F6CDD1D]


@lru_cache(maxsize=64)
def describer(layout: Layout) -> Kernel:
    """Its arguments: the rows, the address to write their descriptions to, and the column."""
    b = Builder()
    rows, descriptions, keys = b.argument(), b.argument(), b.column(layout)
    with b.count(integer(0), rows) as row:
        # This is a null. An empty text has 0 as its second word.
        words = [b.variable(integer(word)) for word in (0, 1, 0, 0)]
        is_there = (
            ir.Constant(ir.IntType(1), True)
            if layout.nulls == "none"
            else b.not_(b.is_null(keys, row))
        )
        with b.if_then(is_there):
            if layout.is_text:
                _describe_text(b, *_find_text(b, keys, row), words)
            else:
                b.store(b.read_integer(keys, row), words[0])
                b.store(integer(0), words[1])
        for i, word in enumerate(words):
            b.write(b.load(word), b.address(descriptions, row, _BYTES), integer(i), 8)
    b.ret(rows)
    return b.compile()


def _find_text(b: Builder, keys: ColumnArguments, row: Any) -> tuple[Any, Any]:
    """The address and the length of a row's bytes."""
    if keys.layout.kind == "offsets":
        start, end = (b.read_integer(keys, at) for at in (row, b.add(row, integer(1))))
        return b.add(keys.texts, start), b.sub(end, start)
    view = b.address(keys.values, row, keys.layout.stride)
    length, buffer, offset = (b.zext(b.read(I32, view, integer(i), 4), I64) for i in (0, 2, 3))
    address = b.variable(b.add(view, integer(4)))
    with b.if_then(b.icmp_unsigned(">", length, integer(_LONGEST_INLINE_VIEW))):
        b.store(b.add(b.read(I64, keys.texts, buffer, 8), offset), address)
    return b.load(address), length


def _describe_text(b: Builder, address: Any, length: Any, words: list[Any]) -> None:
    first, second = words[:2]

    def read(kind: Any, position: Any) -> Any:
        return b.zext(b.read(kind, address, position), I64)

    def from_both_ends(kind: Any) -> None:
        b.store(read(kind, integer(0)), first)
        b.store(read(kind, b.sub(length, integer(kind.width // 8))), second)

    b.store(integer(0), second)
    with b.if_else(b.icmp_unsigned(">=", length, integer(8))) as (long, short):
        with long:
            from_both_ends(I64)
            with b.count(integer(8), b.sub(length, integer(8)), 8) as position:
                b.store(b.add(_mix(b, b.load(second), 0), read(I64, position)), second)
        with short, b.if_else(b.icmp_unsigned(">=", length, integer(4))) as (middling, tiny):
            with middling:
                from_both_ends(I32)
            with tiny, b.if_then(b.icmp_unsigned(">", length, integer(0))):
                from_both_ends(I8)
                middle = b.shl(read(I8, b.lshr(length, integer(1))), integer(8))
                b.store(b.or_(b.load(first), middle), first)
    b.store(length, words[2])
    b.store(address, words[3])


def _mix(b: Builder, word: Any, which: int) -> Any:
    product = b.mul(word, integer(_ODD[which]))
    return b.xor(product, b.lshr(product, integer(32)))


@cache
def finder() -> Kernel:
    """Its arguments: the first and the last row; the addresses of the descriptions, the rows'
    numbers, the table and its count of keys; the shift that makes a hash a position; the count at
    which the table is full; and the address of each key's first row, with that of row 0.

    It returns the row that it stopped at, which is early if the table is full.
    """
    b = Builder()
    start, stop, descriptions, numbers, table, counter = (b.argument() for _ in range(6))
    shift, full, examples, first_row = (b.argument() for _ in range(4))
    last_position = b.lshr(integer(-1), shift)

    def described(row: Any) -> list[Any]:
        at = b.address(descriptions, row, _BYTES)
        return [b.read(I64, at, integer(i), 8) for i in range(WORDS)]

    def home(words: list[Any]) -> Any:
        mixed = b.add(_mix(b, b.add(words[0], words[2]), 0), words[1])
        return b.lshr(b.mul(_mix(b, mixed, 1), integer(_ODD[0])), shift)

    with b.count(start, stop) as row:
        with b.if_then(b.icmp_unsigned(">", last_position, integer(1 << 14))):
            ahead = b.at_most(b.add(row, integer(_AHEAD)), b.sub(stop, integer(1)))
            b.prefetch(b.address(table, home(described(ahead)), _BYTES))
        words = described(row)
        position, number = b.variable(home(words)), b.variable(integer(0))
        probe, done = b.append_basic_block(), b.append_basic_block()
        b.branch(probe)
        b.position_at_end(probe)
        entry = b.address(table, b.load(position), _BYTES)
        held = [b.read(I64, entry, integer(i), 8) for i in range(WORDS)]
        b.store(b.lshr(held[2], integer(32)), number)
        with b.if_then(b.icmp_unsigned("==", b.load(number), integer(0)), likely=False):
            count = b.read(I64, counter)
            with b.if_then(b.icmp_unsigned(">=", count, full)):
                b.ret(row)
            b.store(b.add(count, integer(1)), number)
            b.write(b.load(number), counter, integer(0), 8)
            b.write(b.add(first_row, row), examples, count, 8)
            numbered = b.or_(words[2], b.shl(b.load(number), integer(32)))
            for i, word in enumerate((words[0], words[1], numbered, words[3])):
                b.write(word, entry, integer(i), 8)
            b.branch(done)
        with b.if_then(_are_equal(b, words, held), likely=True):
            b.branch(done)
        b.store(b.and_(b.add(b.load(position), integer(1)), last_position), position)
        b.branch(probe)
        b.position_at_end(done)
        b.write(b.trunc(b.sub(b.load(number), integer(1)), I32), numbers, row, 4)
    b.ret(stop)
    return b.compile()


def _are_equal(b: Builder, words: list[Any], held: list[Any]) -> Any:
    length = words[2]
    lengths = b.xor(length, b.and_(held[2], integer(2**32 - 1)))
    differs = b.variable(b.or_(b.or_(b.xor(words[0], held[0]), b.xor(words[1], held[1])), lengths))
    is_long = b.icmp_unsigned(">", length, integer(16))
    with b.if_then(b.and_(is_long, b.icmp_unsigned("==", b.load(differs), integer(0)))):
        last = b.sub(length, integer(8))
        with b.count(integer(8), length, 8) as position:
            ours, theirs = (b.read(I64, own[3], b.at_most(position, last)) for own in (words, held))
            b.store(b.or_(b.load(differs), b.xor(ours, theirs)), differs)
    return b.icmp_unsigned("==", b.load(differs), integer(0))
