"""This module has `d2`, which turns a loss into its skill against the best constant."""

import math
from functools import lru_cache

from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.ops import mean, quantile, variance
from frame_metrics._formulas.terms import NAN, Term, where
from frame_metrics._scoring.metric_names import find_metric


def d2(metric: str | Metric) -> Metric:
    """Returns D², the share of a loss that the model saves against its group's best constant.

    D² is to any loss what R² is to the MSE: 1 is perfect, and 0 is no better than the constant.
    It is undefined where the actuals are constant, or outside the domain of a deviance.

    Args:
        metric: `"mse"`, `"mae"`, `"poisson_deviance"`, `"gamma_deviance"`, `fm.tweedie(power)`,
            `fm.pinball(q)`, or a `Metric` of your own that says what it `rewards`.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"y": [1, 2, 5], "p": [1, 2, 4]})
        >>> df.metrics.regr_eval("y", "p", metrics=d2("mae"))
           n  n_missing  n_zero  d2_mae
        0  3          0       0    0.75
    """
    return _d2(find_metric("metric", metric))


@lru_cache(maxsize=64)
def _d2(loss: Metric) -> Metric:
    if (rewards := loss.rewards) is None:
        raise ValueError(
            f"metric: the best constant for {loss.name} is not known. Pass mse, mae, a deviance or "
            "fm.pinball(q), or give your own Metric rewards='mean' or a quantile."
        )

    def formula(y: Term, p: Term) -> Term:
        constant = mean(y) if isinstance(rewards, str) else quantile(y, rewards)
        # The mean of a constant is off by rounding, which would leave a tiny loss to divide by.
        return where(variance(y) > 0, 1 - loss.formula(y, p) / loss.formula(y, constant), NAN)

    return Metric(
        f"d2_{loss.name}",
        formula,
        direction="maximize",
        unit="none",
        range=(-math.inf, 1.0),
        at_zero=loss.at_zero,
    )
