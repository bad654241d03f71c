"""This module writes the code that describes, hashes and compares keys of any layout.

A key is described in four 64-bit words. The first two are a text's length and first 12 bytes, as in
Arrow's views. For a longer text, the third is a hash of the other bytes, and the fourth is their
address. The code reads no byte outside its rows' own texts and views.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from frame_metrics._engines.compiled.jit import I8, I32, I64, Builder, ColumnArguments, integer
from frame_metrics._groups.memory_layout import BufferLayout

WORDS = 4
# The layout of keys that are described already, such as those of an outgrown table.
DESCRIBED = BufferLayout("described", 8 * WORDS, 8 * WORDS)
# The first word of a null, and of a description that equals no key's. No text has such a word, as
# it would mean a length of 0 followed by bytes.
_NULL, NO_KEY = 1 << 32, 2 << 32
# The first two words hold this many bytes of a text.
_SHORT = 12
# Odd multipliers that mix a hash's bits.
_ODD = [0x9E3779B97F4A7C15 - 2**64, 0x2545F4914F6CDD1D]


def end_of_texts(b: Builder, keys: ColumnArguments, rows: Any) -> Any:
    """Returns the address at which these rows' texts stop, if they have offsets."""
    return b.add(keys.texts, b.read_integer(keys, rows)) if keys.layout.kind == "offsets" else None


def describe(
    b: Builder, keys: ColumnArguments, row: Any, end: Any, use: Callable[[list[Any]], None]
) -> None:
    """Writes the code that describes a row's key, followed by the code that `use` writes.

    `use` gets two words for a number or a short text, and in another branch, four for a long text.
    `end` comes from `end_of_texts`.
    """
    layout = keys.layout
    is_null = ir.IntType(1)(0) if layout.nulls == "none" else b.is_null(keys, row)

    def use_short(first: Any, second: Any) -> None:
        use([b.select(is_null, integer(_NULL), first), b.select(is_null, integer(0), second)])

    if layout.kind in ("i", "u", "f"):
        use_short(integer(0), b.read_integer(keys, row))
        return
    if layout.kind == "offsets":
        start, stop = (b.read_integer(keys, at) for at in (row, b.add(row, integer(1))))
        address, length = b.add(keys.texts, start), b.sub(stop, start)
    else:
        held = b.address(keys.values, row, layout.stride)
        first, second = (b.read(I64, held, integer(i), 8) for i in range(2))
        length = _length(b, first)
    is_short = b.or_(b.icmp_unsigned("<=", length, integer(_SHORT)), is_null)
    with b.if_else(is_short, likely=True) as (short, long):
        with short:
            if layout.kind == "offsets":
                first, second = _short_text(b, address, b.select(is_null, integer(0), length), end)
            use_short(first, second)
        with long:
            if layout.kind == "views":
                buffer = b.read(I64, keys.texts, _length(b, second), 8)
                address = b.add(buffer, b.lshr(second, integer(32)))
            if layout is DESCRIBED:
                use([first, second, *(b.read(I64, held, integer(i), 8) for i in (2, 3))])
            else:
                use([*_head(b, address, length), _hash_of_rest(b, address, length), address])


def _length(b: Builder, word: Any) -> Any:
    return b.and_(word, integer(2**32 - 1))


def _head(b: Builder, address: Any, length: Any) -> list[Any]:
    """Returns a length and the 12 bytes at an address, as two words."""
    four = b.zext(b.read(I32, address), I64)
    return [b.or_(length, b.shl(four, integer(32))), b.read(I64, address, integer(4))]


def _short_text(b: Builder, address: Any, length: Any, end: Any) -> list[Any]:
    """Returns a short text's two words. A branch on its length would be mispredicted."""
    source = b.variable(address)
    with b.if_then(b.icmp_unsigned(">", b.add(address, integer(_SHORT)), end), likely=False):
        b.store(b.scratch(2), source)  # The buffer's last few bytes are read from a copy.
        with b.count(integer(0), length) as i:
            b.write(b.read(I8, address, i), b.load(source), i)
    # From byte `_SHORT - length`, this table has ones for the length and the text, and then zeros.
    masks = b.address(b.constant_bytes(b"\xff" * (4 + _SHORT) + bytes(_SHORT)), length, -1)
    words = _head(b, b.load(source), length)
    return [
        b.and_(word, b.read(I64, masks, integer(_SHORT + 8 * i))) for i, word in enumerate(words)
    ]


def _hash_of_rest(b: Builder, address: Any, length: Any) -> Any:
    """Returns a hash of a long text's bytes after its head. Of up to 8 such bytes, it is exact."""
    last = b.sub(length, integer(8))  # The reads overlap, so as not to pass the end.
    word = b.variable(b.read(I64, address, last))
    with b.count(integer(_SHORT), last, 8) as position:
        b.store(b.add(_mix(b, b.load(word)), b.read(I64, address, position)), word)
    return b.load(word)


def _mix(b: Builder, x: Any, y: Any = None) -> Any:
    """Multiplies two words, or one and a constant, and folds the product's halves together."""
    factors = b.xor(x, integer(_ODD[0])), b.xor(y or integer(0), integer(_ODD[1]))
    product = b.mul(*(b.zext(factor, ir.IntType(128)) for factor in factors))
    return b.xor(b.trunc(product, I64), b.trunc(b.lshr(product, product.type(64)), I64))


def hash_of(b: Builder, words: list[Any]) -> Any:
    """Returns a hash whose high bits depend on every bit of the key."""
    mixed = _mix(b, *words[:2])
    return b.mul(mixed if len(words) == 2 else _mix(b, mixed, words[2]), integer(_ODD[0]))


def write_words(b: Builder, words: list[Any], address: Any) -> None:
    for i, word in enumerate(words):
        b.write(word, address, integer(i), 8)


def differs_from(b: Builder, words: list[Any], key: Any) -> Any:
    """Tells whether a described key differs from the one at the address `key`."""
    bits = b.variable(integer(0))

    def compare(ours: Any, theirs: Any) -> None:
        b.store(b.or_(b.load(bits), b.xor(ours, theirs)), bits)

    for i, word in enumerate(words[:3]):
        compare(word, b.read(I64, key, integer(i), 8))
    if len(words) == WORDS:
        with b.if_then(b.icmp_unsigned("==", b.load(bits), integer(0))):
            address, last = b.read(I64, key, integer(3), 8), b.sub(_length(b, words[0]), integer(8))
            is_hashed = b.icmp_unsigned(">", last, integer(_SHORT))
            stop = b.select(is_hashed, _length(b, words[0]), integer(0))
            with b.count(integer(_SHORT), stop, 8) as position:
                at = b.at_most(position, last)
                compare(*(b.read(I64, text, at) for text in (words[3], address)))
    return b.icmp_unsigned("!=", b.load(bits), integer(0))
