"""This module splits terms into bundles, so that models of one form share a loop."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from frame_metrics._engines.compiled.counts import pack
from frame_metrics._engines.compiled.jit import float_bits
from frame_metrics._engines.compiled.lanes import LANES, OPERATIONS
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import (
    NAN,
    ZERO,
    Term,
    add_up,
    column,
    find,
    is_condition,
    isnan,
    number,
    rebuild,
    substitute,
    where,
)

# These keep the time to compile a loop under some hundredths of a second.
_MOST_TERMS = 40
_MOST_NODES = 250
# A bin is found by comparing with each edge, up to this many.
_MOST_EDGES = 32
# So few terms share one loop whatever they read, as a second pass would cost more than compiling.
_FEW_TERMS = 16
# Other constants are arguments, so that a new parameter or a group's mean needs no new loop.
_BUILT_IN = (0, 1, math.inf, -math.inf)


class Bundle(NamedTuple):
    """A bundle is the terms that one compiled loop computes.

    Its "column" terms are positions in `inputs`, followed by `constants`.
    """

    # These start with any packed counts, and may end with a 0 that fills a vector.
    addends: tuple[Term, ...]
    candidates: tuple[Term, ...]
    # Each input is a column of the rows, or a term for NumPy to compute.
    inputs: tuple[Term, ...]
    # The bits of each float, as a loop's arguments are integers.
    constants: tuple[int, ...]
    # Where its flags, addends and candidates stand among all the flags, addends and candidates.
    positions: tuple[list[int], list[int], list[int]]


@lru_cache(maxsize=256)
def bundles_of(
    addends: tuple[Term, ...], candidates: tuple[Term, ...] = (), flags: tuple[Term, ...] = ()
) -> list[Bundle]:
    """Returns the terms in bundles. Terms that read the same columns of the rows go together.

    The first of any flags holds on every row. Each bundle counts it, to know when a count is full.
    """
    terms, stand_ins = _without_numpy_parts([*flags, *map(number, addends), *candidates])
    shared = [0] if flags else []
    by_inputs: dict[frozenset[Term], list[int]] = defaultdict(list)
    for position in range(len(shared), len(terms)):
        inputs = find([terms[position]], [Op.COLUMN]) if len(terms) > _FEW_TERMS else ()
        by_inputs[frozenset(inputs)].append(position)
    members = [
        group[start : start + _MOST_TERMS]
        for group in by_inputs.values()
        for start in range(0, len(group), _MOST_TERMS)
    ]
    edges = 0, len(flags), len(flags) + len(addends), len(terms)
    return [_bundle(terms, shared + own, edges, stand_ins) for own in members or [[]]]


def _bundle(
    terms: Sequence[Term], positions: list[int], edges: Sequence[int], stand_ins: dict[Term, Term]
) -> Bundle:
    """Returns the terms at these positions as a bundle, with inputs and constants renumbered.

    `edges` says where the flags, the addends and the candidates start and stop.
    """
    own = [terms[position] for position in positions]
    inputs = find(own, [Op.COLUMN])
    constants = [c for c in find(own, [Op.CONSTANT]) if c.value not in _BUILT_IN]
    renamed = {leaf: column(i) for i, leaf in enumerate((*inputs, *constants))}
    counted, summed, compared = ([p for p in positions if a <= p < b] for a, b in pairwise(edges))
    flags, addends, candidates = (
        [substitute(terms[position], renamed) for position in kind]
        for kind in (counted, summed, compared)
    )
    addends = [*pack(flags), *addends]
    if flags and len(addends) % LANES == LANES - 1:  # Three floats take two instructions.
        addends.append(ZERO)
    return Bundle(
        tuple(addends),
        tuple(candidates),
        tuple(stand_ins.get(leaf, leaf) for leaf in inputs),
        tuple(float_bits(constant.value) for constant in constants),
        (counted, summed, compared),
    )


def _bin(values: Term, edges: Sequence[float]) -> Term:
    return where(isnan(values), NAN, add_up(number(values > edge) for edge in edges))


def _without_numpy_parts(terms: Sequence[Term]) -> tuple[list[Term], dict[Term, Term]]:
    """Returns the terms with a stand-in for each part left to NumPy, and what each stands for.

    NumPy computes the operations that the loops lack, and parts too large to compile quickly, such
    as a condition on all models.
    """
    stand_ins: dict[Term, Term] = {}
    done: dict[Term, tuple[Term, int]] = {}

    def visit(part: Term) -> tuple[Term, int]:
        if part not in done:
            args = [visit(arg) for arg in part.args]
            nodes = 1 + sum(nodes for _, nodes in args)
            if part.op is Op.BIN and len(part.value) <= _MOST_EDGES:
                [(values, _)] = args
                done[part] = _bin(values, part.value), nodes + 4 * len(part.value)
            elif args and (part.op not in OPERATIONS or nodes > _MOST_NODES):
                stand_ins[name := column(f"n{len(stand_ins)}")] = number(part)
                done[part] = name == 1 if is_condition(part) else name, 1
            else:
                done[part] = rebuild(part, (arg for arg, _ in args)), nodes
        return done[part]

    return [visit(term)[0] for term in terms], stand_ins
