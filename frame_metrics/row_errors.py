"""`errors`: the frame with each row's errors beside it."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from frame_metrics.binding import guard_divisors, symbols
from frame_metrics.catalogue import CATALOGUE
from frame_metrics.engines.in_memory import FrameSource
from frame_metrics.hosts import open_local
from frame_metrics.metric import ACTUAL, prediction
from frame_metrics.request import Missing, Options, Request, Zeros, model_labels
from frame_metrics.scoring import score
from frame_metrics.terms import NAN, Term, substitute, where


def errors(
    frame: Any,
    actual: Hashable,
    predicted: Hashable | list[Any],
    *,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    prefix: str = "",
) -> Any:
    """Append each row's errors to the frame, whose order and index are kept.

    The columns are `error` (predicted minus actual), `abs_error`, `squared_error` and
    `abs_pct_error`; their means are bias, mae, mse and mape. For a list of models, each name
    starts with the model's, as in `arima_error`. Where `regr_eval` would leave a row out, the
    value is NaN in pandas and null in polars. No column is ever overwritten.

    Args:
        frame: A pandas or polars frame. A LazyFrame stays lazy.
        actual: The column of actual values.
        predicted: A column of predictions, or a list of them.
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
    mape, labels = CATALOGUE["mape"], model_labels(predicted)
    options = Options(
        actual=actual, metrics=(mape,), zeros=zeros, zero_tol=zero_tol, missing=missing,
        percent=percent,
    )  # fmt: skip
    error = prediction(0) - ACTUAL
    relative = mape.factor(percent) * guard_divisors(abs(error / ACTUAL), zeros)
    formulas = {
        "error": error,
        "abs_error": abs(error),
        "squared_error": error**2,
        "abs_pct_error": where(ACTUAL == 0, NAN, relative) if zeros == "omit" else relative,
    }
    must_check = "raise" in (zeros, missing)

    @np.errstate(all="ignore")
    def build(source: FrameSource) -> Any:
        request = Request(source, options, [[label] for label in labels])
        columns: dict[str, Term] = {}
        for label, model in zip(labels, request.models, strict=True):
            stem = f"{prefix}{label}_" if isinstance(predicted, list) else prefix
            for name, formula in formulas.items():
                if source.has(stem + name) or stem + name in columns:
                    raise ValueError(
                        f"errors: the frame already has a column {stem + name!r}. "
                        "Drop or rename it, or pass a prefix for the new columns."
                    )
                value = substitute(formula, symbols(model, zero_tol))
                columns[stem + name] = where(model.scored, value, NAN)
        if must_check:
            score(request, request.models, request.levels)
        return source.with_columns(columns)

    source = open_local(frame, "errors")
    return source.run(build) if must_check else build(source)
