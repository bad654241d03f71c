"""This module has `Metric`, the record that defines a metric."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache, partial
from typing import Any, Literal

from frame_metrics._checks import check_choice, check_number
from frame_metrics._formulas.operations import REDUCTIONS, SYMBOLS, Op
from frame_metrics._formulas.terms import ZERO, Term, find, node, number, substitute
from frame_metrics._typing import Array

type Direction = Literal["minimize", "maximize", "zero", "one", "none"]
type Unit = Literal["actual", "squared", "ratio", "none"]

ACTUAL = node(Op.ACTUAL)
# The relative error that rounding may have left in a stored value.
RESOLUTION = node(Op.RESOLUTION)
# The best score, for the directions in which a score can miss on either side.
TARGETS = {"zero": 0.0, "one": 1.0}
_GROUPED = REDUCTIONS | {Op.RANK}


def prediction(position: int) -> Term:
    """Returns the symbol for one of a model's columns. Only a quantile forecast has several."""
    return node(Op.PREDICTION, value=position)


def is_zero(term: Term) -> bool:
    """Tells whether a term is 0 whatever finite values its symbols stand for."""
    match term.op:
        case Op.MUL:
            return any(map(is_zero, term.args))
        case Op.ADD | Op.SUB | Op.LEAST | Op.GREATEST:
            return all(map(is_zero, term.args))
        case Op.DIV | Op.POW | Op.ABS | Op.NEG | Op.SQRT | Op.LOG1P | Op.ARCTAN:
            return is_zero(term.args[0])
    return term is ZERO


def _divides_by_zero(term: Term) -> bool:
    divisions = (division.args for division in find([term], [Op.DIV]))
    return any(is_zero(b) or _divides_by_zero(a) or _divides_by_zero(b) for a, b in divisions)


def _replay(term: Term, actual: Term, predicted: Term) -> Term:
    """Stands in for the formula of a pickled metric, by putting new arguments in its term."""
    return substitute(term, {ACTUAL: actual, prediction(0): predicted})


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric is a formula, with what is needed to rank, bound and describe its scores.

    A formula that divides by each row's actual follows the `zeros` option. A division of
    reduced values by zero gives an undefined score.

    Args:
        name: The name of the metric's column.
        formula: Takes the actual and the prediction, and returns the score, written with
            arithmetic and `frame_metrics.ops`. It is called once, on symbols.
        direction: Which scores are better: `"minimize"`, `"maximize"`, `"zero"` or `"one"`
            (nearer to that), or `"none"` (the metric describes the data).
        unit: `"actual"` (the actuals' own), `"squared"`, `"ratio"` (`percent=True` multiplies
            it by 100) or `"none"`. `compare` uses the unit to tell a real gap from rounding.
            No unit fits a cube or a higher power, so take the root of such a score.
        range: The lowest and highest possible score. Intervals stay inside it.
        rewards: For a loss, the constant forecast that scores best: `"mean"`, or a quantile such
            as 0.5. `fm.d2` needs it.
        definition: The formula, for people.
        at_zero: What zero actuals do to it, if anything beyond what `zeros` says.
        use: When to choose it.
        reference: Where it is defined.

    Examples:
        >>> import pandas as pd
        >>> from frame_metrics import Metric, ops
        >>> cost = Metric("cost", lambda y, p: ops.mean(ops.where(p < y, 3 * (y - p), p - y)))
        >>> pd.DataFrame({"y": [10, 10], "p": [8, 12]}).metrics.regr_eval("y", "p", metrics=cost)
           n  n_missing  n_zero  cost
        0  2          0       0   4.0
    """

    name: str
    formula: Callable[[Term, Term], Term] = field(repr=False)
    _: KW_ONLY
    direction: Direction = "minimize"
    unit: Unit = "actual"
    range: tuple[float, float] = (-math.inf, math.inf)
    rewards: Literal["mean"] | float | None = field(default=None, repr=False)
    definition: str = field(default="", repr=False)
    at_zero: str = field(default="", repr=False)
    use: str = field(default="", repr=False)
    reference: str = field(default="", repr=False)
    _term: Term = field(init=False, repr=False)
    # Whether a zero actual would make a row divide by zero.
    _follows_zeros: bool = field(init=False, repr=False)
    _history_terms: tuple[Term, ...] = field(init=False, repr=False)
    # Whether a row's value depends on the other rows of its group.
    _is_nested: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"A metric's name must be text, not {self.name!r}.")
        check_choice("direction", self.direction, Direction)
        check_choice("unit", self.unit, Unit)
        try:
            term = number(self.formula(ACTUAL, prediction(0)))
        except (TypeError, AttributeError) as error:
            raise TypeError(
                f"Metric {self.name!r}: write the formula as lambda y, p: ..., with arithmetic "
                f"and frame_metrics.ops, not NumPy or frame methods. It failed with: {error}"
            ) from error
        parts = find([term], REDUCTIONS | SYMBOLS)
        if not parts or any(part.op not in REDUCTIONS for part in parts):
            raise ValueError(
                f"Metric {self.name!r}: the formula must give one value per group. "
                "Put every use of y and p inside a reduction such as ops.mean(...)."
            )
        inner = find((*part.args for part in parts), REDUCTIONS)
        if any(find(part.args, _GROUPED) for part in find(parts, [Op.RANK])) or any(
            find(part.args, REDUCTIONS) for part in inner
        ):
            raise ValueError(
                f"Metric {self.name!r}: reductions nest one level deep, and ops.rank takes only a "
                "row's own values. For deviations from a mean, use ops.variance or ops.covariance."
            )
        if self.rewards not in (None, "mean"):
            check_number("rewards", self.rewards, 0, 1)
        vars(self).update(
            _term=term,
            _follows_zeros=_divides_by_zero(substitute(term, {ACTUAL: ZERO})),
            _history_terms=find([term], [Op.HISTORY]),
            _is_nested=bool(inner or find(parts, [Op.RANK])),
        )

    def __getstate__(self) -> dict[str, Any]:
        # A lambda cannot be pickled, but the term that it gave can.
        return vars(self) | {"formula": partial(_replay, self._term)}

    @property
    def needs_history(self) -> bool:
        """Tells whether the metric is scaled by a `History`."""
        return bool(self._history_terms)

    @property
    def zero_rule(self) -> str:
        """Says in words what zero actuals do to the score."""
        return self.at_zero or ("Follows `zeros`." if self._follows_zeros else "Uses every row.")

    def _uses(self, *ops: Op) -> bool:
        return _has_any(self._term, ops)

    def _as_loss(self, scores: Array) -> Array:
        """Returns the scores, turned so that lower is better."""
        if self.direction in TARGETS:
            return abs(scores - TARGETS[self.direction])
        return -scores if self.direction == "maximize" else scores

    def _factor(self, percent: bool) -> int:
        """Returns what the `percent` option multiplies the score by."""
        return 100 if percent and self.unit == "ratio" else 1


@lru_cache(maxsize=1024)
def _has_any(term: Term, ops: tuple[Op, ...]) -> bool:
    return bool(find([term], ops))
