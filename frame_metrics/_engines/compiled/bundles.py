"""This module splits terms into bundles, so that models of one form share a loop."""

import math
import struct
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from frame_metrics._engines.compiled.lanes import OPERATIONS
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import (
    Term,
    column,
    find,
    is_condition,
    number,
    rebuild,
    substitute,
)

# These keep the time to compile a loop under some hundredths of a second.
_MOST_TERMS = 40
_MOST_NODES = 250
# So few terms share one loop whatever they read, as a second pass would cost more than compiling.
_FEW_TERMS = 16
# Other constants are arguments, so that a new parameter or a group's mean needs no new loop.
_BUILT_IN = (0, 1, math.inf, -math.inf)


class Bundle(NamedTuple):
    """A bundle is the terms that one compiled loop computes.

    Its "column" terms are positions in `inputs`, followed by `constants`.
    """

    addends: tuple[Term, ...]
    candidates: tuple[Term, ...]
    # Each input is a column of the rows, or a term for NumPy to compute.
    inputs: tuple[Term, ...]
    # The bits of each float, as a loop's arguments are integers.
    constants: tuple[int, ...]
    # Where its terms stand among all the addends and candidates.
    positions: tuple[int, ...]


@lru_cache(maxsize=256)
def bundles_of(addends: tuple[Term, ...], candidates: tuple[Term, ...] = ()) -> list[Bundle]:
    """Returns the terms in bundles. Terms that read the same columns of the rows go together."""
    terms, stand_ins = _without_numpy_parts([*map(number, addends), *candidates])
    by_inputs: dict[frozenset[Term], list[int]] = defaultdict(list)
    for position, term in enumerate(terms):
        by_inputs[frozenset(find([term], [Op.COLUMN]))].append(position)
    groups = list(by_inputs.values())
    if len(terms) <= _FEW_TERMS:
        groups = [list(range(len(terms)))]
    elif len(groups) > 1:  # The count of rows comes first and reads no input: it joins the next.
        groups[:2] = [sorted(groups[0] + groups[1])]
    first_candidate = len(addends)
    return [
        _bundle(terms, group[start : start + _MOST_TERMS], first_candidate, stand_ins)
        for group in groups
        for start in range(0, len(group), _MOST_TERMS)
    ]


def _bundle(
    terms: Sequence[Term],
    positions: Sequence[int],
    first_candidate: int,
    stand_ins: dict[Term, Term],
) -> Bundle:
    """Returns the terms at these positions as a bundle, with inputs and constants renumbered."""
    own = [terms[position] for position in positions]
    inputs = find(own, [Op.COLUMN])
    constants = [c for c in find(own, [Op.CONSTANT]) if c.value not in _BUILT_IN]
    renamed = {leaf: column(i) for i, leaf in enumerate((*inputs, *constants))}
    own = [substitute(term, renamed) for term in own]
    addends = sum(position < first_candidate for position in positions)
    return Bundle(
        tuple(own[:addends]),
        tuple(own[addends:]),
        tuple(stand_ins.get(leaf, leaf) for leaf in inputs),
        tuple(struct.unpack("q", struct.pack("d", constant.value))[0] for constant in constants),
        tuple(positions),
    )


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
            if args and (part.op not in OPERATIONS or nodes > _MOST_NODES):
                stand_ins[name := column(f"n{len(stand_ins)}")] = number(part)
                done[part] = name == 1 if is_condition(part) else name, 1
            else:
                done[part] = rebuild(part, (arg for arg, _ in args)), nodes
        return done[part]

    return [visit(term)[0] for term in terms], stand_ins
