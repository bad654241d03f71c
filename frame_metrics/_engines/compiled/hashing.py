"""This module writes the loop that numbers distinct keys in a hash table.

A key is described in four 64-bit words. The first two hold all of a key of up to 16 bytes. For a
longer key they hold its first 8 bytes and a hash of the rest, and the bytes themselves are compared
too. The third word has the length and, in the table, the key's number from 1. The fourth is the
address of the bytes. The loop reads no byte outside its rows' own texts and views.
"""

from typing import Any, NamedTuple

from llvmlite import ir

from frame_metrics._engines.compiled.jit import (
    I8,
    I32,
    I64,
    Builder,
    ColumnArguments,
    compiled,
    integer,
)
from frame_metrics._groups.memory_layout import BufferLayout

WORDS = 4
_TRUE = ir.IntType(1)(1)
# The layout of keys that are described already, such as those of an outgrown table.
DESCRIBED = BufferLayout("described", 8 * WORDS, 8 * WORDS)
# Arrow keeps a text of up to this many bytes inside its view.
_LONGEST_INLINE_VIEW = 12
# This many keys are described and their entries fetched, before the first is looked up.
_BATCH = 64
# Odd multipliers that mix a hash's bits.
_ODD = [0x9E3779B97F4A7C15 - 2**64, 0x2545F4914F6CDD1D]


class _Table(NamedTuple):
    """These arguments of the loop describe the hash table."""

    # The addresses of the entries, of the count of keys, and of each key's first row.
    entries: Any
    counter: Any
    examples: Any
    # The shift that turns a hash into a position.
    shift: Any
    # The count at which the table is full.
    full: Any


@compiled
def numberer(shape: tuple[BufferLayout, bool]) -> Builder:
    """Writes the loop that gives each row its key's number from 0, and enters new keys.

    Its shape is the keys' layout, and whether the table is too large for the cache. The loop takes
    the number of rows, the first row's position, the address for the rows' numbers, the column and
    the `_Table`. It returns how many rows it numbered: fewer if the table filled up.
    """
    b, (layout, fetches_ahead) = Builder(), shape
    rows, first_row, numbers, keys = b.argument(), b.argument(), b.argument(), b.column(layout)
    table = _Table(*(b.argument() for _ in _Table._fields))
    end = b.add(keys.texts, b.read_integer(keys, rows)) if layout.kind == "offsets" else None

    def describe(row: Any) -> list[Any]:
        """Returns a key's words, and then its position in the table."""
        words = _describe(b, keys, row, end)
        return [*words, b.lshr(_hash(b, words), table.shift)]

    def number(row: Any, described: list[Any]) -> None:
        found = _look_up(b, table, described[:-1], described[-1], row, first_row)
        b.write(b.trunc(b.sub(found, integer(1)), I32), numbers, row, 4)

    if fetches_ahead:
        batch, stride = b.ptrtoint(b.alloca(I64, _BATCH * (WORDS + 1)), I64), 8 * (WORDS + 1)
        with b.count(integer(0), rows, _BATCH) as start:
            size = b.at_most(b.sub(rows, start), integer(_BATCH))
            with b.count(integer(0), size) as i:
                described = describe(b.add(start, i))
                b.prefetch(b.address(table.entries, described[-1], DESCRIBED.stride))
                for j, word in enumerate(described):
                    b.write(word, b.address(batch, i, stride), integer(j), 8)
            with b.count(integer(0), size) as i:
                number(b.add(start, i), _read_words(b, b.address(batch, i, stride), WORDS + 1))
    else:
        with b.count(integer(0), rows) as row:
            number(row, describe(row))
    b.ret(rows)
    return b


def _read_words(b: Builder, address: Any, count: int = WORDS) -> list[Any]:
    return [b.read(I64, address, integer(i), 8) for i in range(count)]


def _describe(b: Builder, keys: ColumnArguments, row: Any, end: Any) -> list[Any]:
    """Returns the four words that describe a row's key. Texts with offsets stop at `end`."""
    if keys.layout is DESCRIBED:
        return _read_words(b, b.address(keys.values, row, DESCRIBED.stride))
    # The words start as a null's. Its second word sets it apart from an empty text and from 0.
    words = [b.variable(integer(word)) for word in (0, 1, 0, 0)]
    is_there = _TRUE if keys.layout.nulls == "none" else b.not_(b.is_null(keys, row))
    with b.if_then(is_there):
        b.store(integer(0), words[1])
        if keys.layout.is_text:
            _describe_text(b, *_find_text(b, keys, row), end, words)
        else:
            b.store(b.read_integer(keys, row), words[0])
    return [b.load(word) for word in words]


def _find_text(b: Builder, keys: ColumnArguments, row: Any) -> tuple[Any, Any]:
    """Returns the address and the length of a row's bytes."""
    if keys.layout.kind == "offsets":
        start, end = (b.read_integer(keys, at) for at in (row, b.add(row, integer(1))))
        return b.add(keys.texts, start), b.sub(end, start)
    view = b.address(keys.values, row, keys.layout.stride)
    length, buffer, offset = (b.zext(b.read(I32, view, integer(i), 4), I64) for i in (0, 2, 3))
    address = b.variable(b.add(view, integer(4)))
    with b.if_then(b.icmp_unsigned(">", length, integer(_LONGEST_INLINE_VIEW))):
        b.store(b.add(b.read(I64, keys.texts, buffer, 8), offset), address)
    return b.load(address), length


def _describe_text(b: Builder, address: Any, length: Any, end: Any, words: list[Any]) -> None:
    """Stores a text's description in `words`."""
    first, second = words[:2]
    with b.if_else(b.icmp_unsigned(">", length, integer(8))) as (long, short):
        with long:  # Its reads overlap, so as not to pass the end.
            b.store(b.read(I64, address), first)
            b.store(b.read(I64, address, b.sub(length, integer(8))), second)
            with b.count(integer(8), b.sub(length, integer(8)), 8) as position:
                b.store(b.add(_mix(b, b.load(second)), b.read(I64, address, position)), second)
        with short:
            b.store(_short_text(b, address, length, end), first)
    b.store(length, words[2])
    b.store(address, words[3])


def _short_text(b: Builder, address: Any, length: Any, end: Any) -> Any:
    """Returns up to eight bytes as a word. A branch on their number would be mispredicted."""
    word = b.variable(integer(0))
    # A view holds a short text itself, with room to spare.
    fits = _TRUE if end is None else b.icmp_unsigned("<=", b.add(address, integer(8)), end)
    with b.if_else(fits, likely=True) as (whole, by_byte):
        with whole:
            b.store(b.read(I64, address), word)
        with by_byte, b.count(integer(0), length) as i:
            byte = b.shl(b.zext(b.read(I8, address, i), I64), b.shl(i, integer(3)))
            b.store(b.or_(b.load(word), byte), word)
    half = b.shl(length, integer(2))  # In two steps, as a shift by all 64 bits is undefined.
    return b.and_(b.load(word), b.not_(b.shl(b.shl(integer(-1), half), half)))


def _mix(b: Builder, word: Any) -> Any:
    product = b.mul(word, integer(_ODD[0]))
    return b.xor(product, b.lshr(product, integer(32)))


def _hash(b: Builder, words: list[Any]) -> Any:
    """Returns a hash whose high bits depend on every bit of the key."""
    first, second = _mix(b, b.add(words[0], words[2])), words[1]
    return b.mul(_mix(b, b.add(first, second)), integer(_ODD[1]))


def _look_up(
    b: Builder, table: _Table, words: list[Any], home: Any, row: Any, first_row: Any
) -> Any:
    """Returns the key's number from 1, found by linear probing from the position `home`.

    A new key is entered. If the table is full, the whole loop returns instead.
    """
    position, number = b.variable(home), b.variable(integer(0))
    probe, done = b.append_basic_block(), b.append_basic_block()
    b.branch(probe)
    b.position_at_end(probe)
    entry = b.address(table.entries, b.load(position), DESCRIBED.stride)
    held = _read_words(b, entry)
    b.store(b.lshr(held[2], integer(32)), number)
    with b.if_then(b.icmp_unsigned("==", b.load(number), integer(0)), likely=False):
        count = b.read(I64, table.counter)
        with b.if_then(b.icmp_unsigned(">=", count, table.full)):
            b.ret(row)
        b.store(b.add(count, integer(1)), number)
        b.write(b.load(number), table.counter, integer(0), 8)
        b.write(b.add(first_row, row), table.examples, count, 8)
        numbered = b.or_(words[2], b.shl(b.load(number), integer(32)))
        for i, word in enumerate((words[0], words[1], numbered, words[3])):
            b.write(word, entry, integer(i), 8)
        b.branch(done)
    with b.if_then(_are_equal(b, words, held), likely=True):
        b.branch(done)
    last_position = b.lshr(integer(-1), table.shift)
    b.store(b.and_(b.add(b.load(position), integer(1)), last_position), position)
    b.branch(probe)
    b.position_at_end(done)
    return b.load(number)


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
