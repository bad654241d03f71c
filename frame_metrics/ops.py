"""This module has the functions for writing a metric's formula, built in or your own.

A formula does arithmetic on each row's actual and prediction, reduces the result over the
group, and may do more arithmetic on what the reductions give. Reductions apply `weights`.
A reduction inside another stands for its group's value, as in `mean(abs(y - mean(y)))`.
"""

from frame_metrics._formulas.ops import (
    arctan,
    covariance,
    exp,
    history_mean,
    largest,
    log,
    log1p,
    maximum,
    mean,
    minimum,
    naive_mae,
    naive_mse,
    quantile,
    rank,
    sqrt,
    total,
    variance,
)
from frame_metrics._formulas.terms import where

__all__ = [
    "arctan",
    "covariance",
    "exp",
    "history_mean",
    "largest",
    "log",
    "log1p",
    "maximum",
    "mean",
    "minimum",
    "naive_mae",
    "naive_mse",
    "quantile",
    "rank",
    "sqrt",
    "total",
    "variance",
    "where",
]
