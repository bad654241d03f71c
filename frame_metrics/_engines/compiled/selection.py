"""This module writes the loop that finds the values of given ranks in each group (quickselect)."""

from typing import Any

from frame_metrics._engines.compiled.jit import F64, I64, Builder, compiled, integer

# The constants of a linear congruential generator, which picks the pivots.
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407


@compiled
def selector(_: None) -> Builder:
    """Writes the loop that puts, for each stretch of some values, one value in its sorted place.

    The loop takes the number of stretches, and the addresses of the values, the stretches' starts,
    their stops and the places. Afterwards, no value beyond a place is smaller than the one in it.
    """
    b = Builder()
    stretches, values, *edges = (b.argument() for _ in range(5))
    random = b.variable(integer(0))
    with b.count(integer(0), stretches) as stretch:
        start, stop, place = (b.read(I64, own, stretch, 8) for own in edges)
        low, high = b.variable(start), b.variable(stop)
        with b.while_(lambda: b.icmp_signed("<", b.add(b.load(low), integer(1)), b.load(high))):
            first, end = b.load(low), b.load(high)
            b.store(b.add(b.mul(b.load(random), integer(_MULTIPLIER)), integer(_INCREMENT)), random)
            chosen = b.urem(b.lshr(b.load(random), integer(20)), b.sub(end, first))
            pivot = b.read(F64, values, b.add(first, chosen), 8)
            middle = b.variable(_partition(b, values, first, end, pivot, "<"))
            # Nothing lies below the pivot, so its ties are set apart, and are all in place.
            are_ties = b.icmp_signed("==", b.load(middle), first)
            with b.if_then(are_ties):
                b.store(_partition(b, values, first, end, pivot, "<="), middle)
            is_before = b.icmp_signed("<", place, b.load(middle))
            b.store(b.select(is_before, first, b.load(middle)), low)
            b.store(b.select(is_before, b.select(are_ties, first, b.load(middle)), end), high)
    b.ret(stretches)
    return b


def _partition(b: Builder, values: Any, start: Any, stop: Any, pivot: Any, test: str) -> Any:
    """Moves the values that pass a test to the front, with no branch, and returns their end."""
    end = b.variable(start)
    with b.count(start, stop) as i:
        value, at = b.read(F64, values, i, 8), b.load(end)
        b.write(b.read(F64, values, at, 8), values, i, 8)
        b.write(value, values, at, 8)
        b.store(b.add(at, b.zext(b.fcmp_ordered(test, value, pivot), I64)), end)
    return b.load(end)
