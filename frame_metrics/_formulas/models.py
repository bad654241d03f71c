"""This module builds each model's columns under the row rules, which are applied nowhere else.

Everything that scores or draws a model reads these columns, so a rule reaches all of them.
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Any, Self

from frame_metrics._checks import check_choice, check_number
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.terms import ONE, TRUE, ZERO, Term, any_of, isnan, where
from frame_metrics._typing import Missing, Zeros

EPSILON = sys.float_info.epsilon


@dataclass(frozen=True)
class RowRules:
    """The row rules say which rows count, and with which values. `regr_eval` documents each."""

    zeros: Zeros = "omit"
    zero_tol: float = 0.0
    missing: Missing = "omit"

    def __post_init__(self) -> None:
        check_choice("zeros", self.zeros, Zeros)
        check_choice("missing", self.missing, Missing)
        check_number("zero_tol", self.zero_tol, 0)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Picks the rules out of a public call's arguments, by their names."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseModel:
    """A model is one forecast's values on some rows, as terms. Equal models hash alike."""

    # Its position among the call's models.
    index: int
    weight: Term
    # The condition that a row must meet to be scored.
    scored: Term
    # The counts that are known before a metric is, by column name.
    counts: Mapping[str, Term]
    # A missing value makes its group's scores undefined.
    propagates: bool

    def only(self, condition: Term) -> Self:
        """Returns the model on part of its scored rows, which a missing value does not spoil."""
        return replace(self, scored=self.scored & condition, propagates=False)

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        def identify(value: Any) -> object:
            if isinstance(value, dict):
                value = tuple(value.items())
            if isinstance(value, tuple):
                return tuple(map(identify, value))
            return id(value) if isinstance(value, Term) else value  # == would build a term.

        return tuple(identify(getattr(self, own.name)) for own in fields(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseModel) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(BaseModel):
    """This kind of model has an actual and predictions for each row, or for each sum of rows."""

    # The actual, and then the prediction or each quantile's.
    priced: tuple[Term, ...]
    # The same for scores without a unit. They are unpriced where the price is 0.
    unit_free: tuple[Term, ...]
    zeros: Zeros
    price: Term = ONE
    # What each history term stands for on these rows.
    scales: Mapping[Term, Term] = field(default_factory=dict)
    # The share of its size by which storing a value may have rounded it.
    resolution: float = EPSILON
    # Values that differ by less than this share may differ only by the rounding of sums.
    noise: float = 0.0

    @property
    def actual(self) -> Term:
        return self.priced[0]

    @property
    def predicted(self) -> tuple[Term, ...]:
        return self.priced[1:]

    def with_zero_tol(self, tolerance: float) -> Self:
        """Returns the model with each actual that is this close to zero made 0."""
        if not tolerance:
            return self
        priced, unit_free = (
            (where(abs(actual) <= tolerance, ZERO, actual), *predicted)
            for actual, *predicted in (self.priced, self.unit_free)
        )
        return replace(self, priced=priced, unit_free=unit_free)


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitModel(BaseModel):
    """This kind of model has a row for each unit of `average_over`, with the unit's scores."""

    scores: Mapping[Metric, Term]


# Terms name columns by position and hold no data, so any frame can reuse these models.
@lru_cache(maxsize=256)
def build_models(
    actual: Term,
    predicted: tuple[tuple[Term, ...], ...],
    weight: Term,
    price: Term,
    rules: RowRules,
    resolutions: tuple[float, ...] | None = None,
    counts_coverage: bool = False,
) -> tuple[Model, ...]:
    """Returns a model for each set of predicted columns, priced and under the row rules.

    `counts_coverage` adds the counts behind `share_known` and `share_predicted`.
    """
    gaps = [any_of(map(isnan, (actual, weight, price, *columns))) for columns in predicted]
    if rules.missing == "common":
        gaps = [any_of(gaps)] * len(gaps)
    checks = {
        name: stat.count((factor < 0) | (factor == math.inf), TRUE)
        for name, factor in (("bad_weights", weight), ("bad_prices", price))
        if factor is not ONE
    }

    def coverage(columns: tuple[Term, ...]) -> dict[str, Term]:
        flags = {"n_all": (), "n_known": (actual,), "n_predicted": (actual, *columns)}
        return {name: stat.count(TRUE, ~any_of(map(isnan, own))) for name, own in flags.items()}

    return tuple(
        Model(
            index=index,
            weight=weight,
            scored=~gap,
            counts={"n_missing": stat.ROWS - stat.count(TRUE, ~gap), **checks}
            | (coverage(columns) if counts_coverage else {}),
            propagates=rules.missing == "propagate",
            priced=tuple(price * own for own in (actual, *columns)),
            unit_free=tuple(where(price == 0, ONE, price) * own for own in (actual, *columns)),
            zeros=rules.zeros,
            price=price,
            resolution=resolutions[index] if resolutions else EPSILON,
        ).with_zero_tol(float(rules.zero_tol))
        for index, (columns, gap) in enumerate(zip(predicted, gaps, strict=True))
    )
