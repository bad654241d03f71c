"""This module writes the loop that numbers distinct keys in a hash table, which threads share.

The table lists the keys in the order of their numbers. Its slots, which are probed linearly, hold
only those numbers, so they can be many and still fit the cache.
"""

from typing import Any, NamedTuple

from frame_metrics._engines.compiled.descriptions import (
    DESCRIBED,
    WORDS,
    describe,
    differs_from,
    end_of_texts,
    hash_of,
    write_words,
)
from frame_metrics._engines.compiled.jit import I32, I64, Builder, Compiled, integer
from frame_metrics._groups.memory_layout import BufferLayout

# A slot is empty, or taken by a thread that is entering a key, or else it holds `FIRST` plus a
# key's number. The list of keys starts with a stand-in for each of the first two.
_EMPTY, _TAKEN, FIRST = range(3)
# Where the table is large, this many keys are fetched before the first is looked up.
_BATCH = 64


class TableArguments(NamedTuple):
    """These arguments of the loop describe the hash table."""

    # The addresses of the slots, the keys, the count of keys, and a row that has each key.
    slots: Any
    keys: Any
    counter: Any
    examples: Any
    # The shift that turns a hash into a position.
    shift: Any
    # The count at which the table is full.
    full: Any


@Compiled
def numberer(shape: tuple[BufferLayout, bool]) -> Builder:
    """Writes the loop that gives each row its key's number from 0, and enters new keys.

    Its shape is the keys' layout, and whether the table is too large for the cache. The loop takes
    the number of rows, the first row's position, the address for the rows' numbers, the column and
    `TableArguments`. It returns how many rows it numbered: fewer if the table filled up.
    """
    b, (layout, fetches_ahead) = Builder(), shape
    rows, first_row, numbers, keys = b.argument(), b.argument(), b.argument(), b.column(layout)
    table = TableArguments(*(b.argument() for _ in TableArguments._fields))
    end = end_of_texts(b, keys, rows)

    def home(words: list[Any]) -> Any:
        return b.lshr(hash_of(b, words), table.shift)

    def number(row: Any, words: list[Any], position: Any = None) -> None:
        found = _look_up(b, table, words, position or home(words), row, first_row)
        b.write(b.sub(found, I32(FIRST)), numbers, row, 4)

    if not fetches_ahead:
        with b.count(integer(0), rows) as row:
            describe(b, keys, row, end, lambda words: number(row, words))
        b.ret(rows)
        return b

    batch, homes = b.scratch(_BATCH * WORDS), b.scratch(_BATCH)

    def keep(words: list[Any]) -> None:
        write_words(b, words, b.address(batch, i, DESCRIBED.stride))
        b.write(position := home(words), homes, i, 8)
        b.prefetch(b.address(table.slots, position, 4))

    with b.count(integer(0), rows, _BATCH) as start:
        size = b.at_most(b.sub(rows, start), integer(_BATCH))
        with b.count(integer(0), size) as i:
            describe(b, keys, b.add(start, i), end, keep)
        with b.count(integer(0), size) as i:
            b.prefetch(_key_at(b, table, b.read(I32, table.slots, b.read(I64, homes, i, 8), 4)))
        with b.count(integer(0), size) as i:
            kept = keys._replace(layout=DESCRIBED, values=batch)
            position = b.read(I64, homes, i, 8)
            describe(b, kept, i, None, lambda words: number(b.add(start, i), words, position))
    b.ret(rows)
    return b


def _key_at(b: Builder, table: TableArguments, held: Any) -> Any:
    return b.address(table.keys, b.zext(held, I64), DESCRIBED.stride)


def _look_up(
    b: Builder, table: TableArguments, words: list[Any], home: Any, row: Any, first_row: Any
) -> Any:
    """Returns what the key's slot holds, which is found by probing from the position `home`.

    A new key is entered. If the table is full, the whole loop returns instead.
    """
    position, held = b.variable(home), b.variable(I32(_EMPTY))

    def differs() -> Any:
        slot = b.pointer(table.slots, b.load(position), 4)
        b.store(b.load_atomic(slot, "acquire", 4, typ=I32), held)
        return differs_from(b, words, _key_at(b, table, b.load(held)))

    with b.while_(differs, likely=False):
        slot = b.pointer(table.slots, b.load(position), 4)
        with b.if_else(b.icmp_unsigned(">=", b.load(held), I32(FIRST))) as (other_key, no_key):
            with other_key:
                last_position = b.lshr(integer(-1), table.shift)
                b.store(b.and_(b.add(b.load(position), integer(1)), last_position), position)
            with no_key:  # Whichever thread takes the slot, it is then looked at again.
                taken = b.cmpxchg(slot, I32(_EMPTY), I32(_TAKEN), "monotonic")
                with b.if_then(b.extract_value(taken, 1)):
                    count = b.atomic_rmw("add", b.pointer(table.counter), integer(1), "monotonic")
                    with b.if_then(b.icmp_unsigned(">=", count, table.full)):
                        b.atomic_rmw("xchg", slot, I32(_EMPTY), "monotonic")
                        b.ret(row)
                    entered = b.add(b.trunc(count, I32), I32(FIRST))
                    b.write(b.add(first_row, row), table.examples, count, 8)
                    write_words(b, words, _key_at(b, table, entered))
                    b.atomic_rmw("xchg", slot, entered, "release")
    return b.load(held)
