"""This module holds `errors`, which puts each row's errors beside the row."""

from functools import lru_cache

import pandas as pd
import polars as pl

from frame_metrics._backends.opening import open_local
from frame_metrics._formulas.binding import guard_divisors, symbols
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import ACTUAL, prediction
from frame_metrics._formulas.models import Model
from frame_metrics._formulas.terms import NAN, Term, substitute, where
from frame_metrics._scoring.forecasts import point_forecasts
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import make_plan
from frame_metrics._scoring.run import start
from frame_metrics._typing import Missing, ModelSpec, ValueSpec, Zeros


def errors[FrameT: (pl.DataFrame, pl.LazyFrame, pd.DataFrame)](
    frame: FrameT,
    actual: ValueSpec,
    predicted: ModelSpec,
    *,
    price: ValueSpec = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    prefix: str = "",
) -> FrameT:
    """Returns the frame with each row's errors appended, in the same order and with its index.

    The new columns are `error` (predicted minus actual), `abs_error`, `squared_error` and
    `abs_pct_error`. Their means are bias, mae, mse and mape. With several models, each column's
    name starts with the model's name, as in `arima_error`. Where `regr_eval` would leave a row
    out, the value is NaN in pandas and null in polars. If the frame already has one of these
    columns, the call raises an error and does not overwrite it. Pass `prefix` to keep both.

    Args:
        frame: A pandas or polars frame. A LazyFrame stays lazy.
        actual: The actual values.
        predicted: One model's predictions, or several models'.
        price: As in `regr_eval`.
        zeros: As in `regr_eval`.
        zero_tol: As in `regr_eval`.
        missing: As in `regr_eval`.
        percent: Multiply `abs_pct_error` by 100.
        prefix: Text to put before each new column's name.

    Examples:
        >>> import pandas as pd
        >>> pd.DataFrame({"y": [0, 4], "yhat": [1, 3]}).metrics.errors("y", "yhat")
           y  yhat  error  abs_error  squared_error  abs_pct_error
        0  0     1    1.0        1.0            1.0            NaN
        1  4     3   -1.0        1.0            1.0           0.25
    """
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be text, not {prefix!r}.")
    mape, opened = CATALOGUE["mape"], open_local(frame, "errors")
    options = Options.of(locals())
    plan = make_plan(opened, options, point_forecasts(opened, predicted), (mape,))
    columns: dict[str, Term] = {}
    for label, model in zip(plan.forecasts.names, plan.models, strict=True):
        stem = f"{prefix}{label}_" if plan.forecasts.are_several else prefix
        for name, term in _row_errors(model, mape._factor(percent)).items():
            if opened.has(stem + name) or stem + name in columns:
                raise ValueError(
                    f"errors: the frame already has a column {stem + name!r}. "
                    "Drop or rename it, or pass a prefix for the new columns."
                )
            columns[stem + name] = term
    check = (lambda: start(plan).score((mape,), [()])) if any(plan.data_checks) else None
    result: FrameT = opened.with_columns(columns, check)
    return result


@lru_cache(maxsize=256)
def _row_errors(model: Model, factor: int) -> dict[str, Term]:
    """Returns each new column's term. `factor` multiplies the relative error."""
    error = prediction(0) - ACTUAL
    relative = factor * guard_divisors(abs(error / ACTUAL), model.zeros)
    formulas = {
        "error": error,
        "abs_error": abs(error),
        "squared_error": error**2,
        "abs_pct_error": where(ACTUAL == 0, NAN, relative) if model.zeros == "omit" else relative,
    }
    return {
        name: where(model.scored, substitute(formula, symbols(model, name == "abs_pct_error")), NAN)
        for name, formula in formulas.items()
    }
