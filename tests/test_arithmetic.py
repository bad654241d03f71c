"""The evaluator reuses its buffers, and must still give what plain NumPy gives."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from frame_metrics._formulas.evaluation import Evaluator, Mask
from frame_metrics._formulas.operations import UFUNCS, Op
from frame_metrics._formulas.terms import apply, column, isnan, number, where

COLUMNS = [column(i) for i in range(2)]
STEPS = {
    **{
        op: lambda a, b, _, op=op: apply(op, a, b)
        for op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.LEAST)
    },
    "abs": lambda a, *_: abs(a),
    "where": lambda a, b, c: where(a < b, c, a),
    "blank": lambda a, b, _: where(isnan(a) | (a == 0), 0, b),
    "keep": lambda a, b, c: where((a <= b) & ~isnan(c), c, 2),
}


def plainly(term, columns):
    if term.op in (Op.CONSTANT, Op.COLUMN):
        return term.value if term.op is Op.CONSTANT else columns[term]
    return UFUNCS.get(term.op, np.where)(*(plainly(arg, columns) for arg in term.args))


@settings(max_examples=300)
@given(st.randoms(use_true_random=False))
@np.errstate(all="ignore")
def test_terms_with_shared_parts(random):
    parts = [*COLUMNS, number(0), number(1)]
    for step in random.choices(list(STEPS.values()), k=8):
        parts.append(step(*random.choices(parts, k=3)))
    terms = random.choices([*parts, *(part < parts[-1] for part in parts)], k=6)
    evaluator = Evaluator(terms)
    for rows in (5, 5, 1):
        columns = {c: np.array(random.choices([np.nan, -1, 0, 2.5], k=rows)) for c in COLUMNS}
        for values in columns.values():
            values.flags.writeable = False
        evaluator.start(columns.__getitem__, rows)
        for term in terms:
            found = evaluator.next()
            found = found.mask if isinstance(found, Mask) else found
            np.testing.assert_array_equal(found, np.broadcast_to(plainly(term, columns), rows))
