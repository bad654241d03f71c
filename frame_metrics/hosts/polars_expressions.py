"""The catalogue as polars expressions: `pl.col("y").metrics.mape("yhat")`."""

from collections.abc import Callable
from typing import Any

import polars as pl

from frame_metrics import catalogue
from frame_metrics.binding import bind_model, read_models
from frame_metrics.hosts.polars_query import constant, nan_to_null, translator
from frame_metrics.metric import Metric
from frame_metrics.refusals import Refusal, refusals
from frame_metrics.request import Missing, Options, Zeros, find_metric
from frame_metrics.terms import ONE, ZERO, node

EXPRESSION_TYPE = pl.Expr
_Y, _P, _W = (node("column", value=i) for i in range(3))


def _as_float(argument: str, column: str | pl.Expr) -> pl.Expr:
    if not isinstance(column, str | pl.Expr):
        raise TypeError(
            f"{argument} takes a column name or an expression, not a {type(column).__name__}."
        )
    if isinstance(column, str):
        is_pattern = column == "*" or (column.startswith("^") and column.endswith("$"))
        column = pl.col(f"^{pl.escape_regex(column)}$" if is_pattern else column)
    # A cast would quietly turn text and dates into numbers, and adding refuses them.
    return (column + constant(ZERO)).cast(pl.Float64)


def _refuse(count: pl.Expr, refusal: Refusal) -> pl.Expr:
    """An expression that is 0, or raises if the count is not."""

    def check(counts: pl.Series) -> pl.Series:
        if counts.sum():
            raise refusal.error(float(counts.sum()))
        return counts

    return count.map_batches(check, pl.Float64, is_elementwise=True)


class ExprMetrics:
    """Metrics of this expression as the actual. Each aggregates, and is named for its metric.

    There is a method for each metric that needs no history, with the options of `score`.
    """

    def __init__(self, actual: pl.Expr) -> None:
        self._actual = actual

    def score(
        self,
        predicted: str | pl.Expr,
        metric: str | Metric,
        *,
        weights: str | pl.Expr | None = None,
        zeros: Zeros = "omit",
        zero_tol: float = 0.0,
        missing: Missing = "omit",
        percent: bool = False,
    ) -> pl.Expr:
        """Any metric, your own too, with the value that `regr_eval` gives for the same rows."""
        metric = find_metric("metric", metric)
        if metric.needs_history:
            raise ValueError(f"{metric.name} needs history, which only regr_eval takes.")
        given = {"actual": self._actual, "predicted": predicted, "weights": weights}
        columns = [_as_float(argument, c) for argument, c in given.items() if c is not None]
        names = [column.meta.output_name(raise_if_undetermined=False) for column in columns]
        options = Options(
            actual=names[0], metrics=(metric,), weights=None if weights is None else names[2],
            zeros=zeros, zero_tol=zero_tol, missing=missing, percent=percent,
        )  # fmt: skip
        [model] = read_models(_Y, ((_P,),), ONE if weights is None else _W, False)
        line = bind_model(model, options.metrics, zeros, zero_tol)
        if missing == "propagate":
            line = line.undefined_if_missing()
        translate = translator(columns)
        result = translate(line.scores[0].value)
        if (factor := metric.factor(percent)) != 1:
            result *= factor
        for count, refusal in refusals(options, names[1:2]).items():
            result += _refuse(translate(line.counts[count]), refusal)
        return nan_to_null(result).alias(metric.name)

    def huber(self, predicted: str | pl.Expr, delta: float, **options: Any) -> pl.Expr:
        """See `fm.huber`."""
        return self.score(predicted, catalogue.huber(delta), **options)

    def pinball(self, predicted: str | pl.Expr, q: float, **options: Any) -> pl.Expr:
        """See `fm.pinball`."""
        return self.score(predicted, catalogue.pinball(q), **options)

    def tweedie(self, predicted: str | pl.Expr, power: float, **options: Any) -> pl.Expr:
        """See `fm.tweedie`."""
        return self.score(predicted, catalogue.tweedie(power), **options)

    def within(
        self, predicted: str | pl.Expr, tolerance: float, relative: bool = False, **options: Any
    ) -> pl.Expr:
        """See `fm.within`."""
        return self.score(predicted, catalogue.within(tolerance, relative), **options)

    def error_quantile(self, predicted: str | pl.Expr, q: float, **options: Any) -> pl.Expr:
        """See `fm.error_quantile`."""
        return self.score(predicted, catalogue.error_quantile(q), **options)


def _method(metric: Metric) -> Callable[..., pl.Expr]:
    def method(
        self: ExprMetrics,
        predicted: str | pl.Expr,
        *,
        weights: str | pl.Expr | None = None,
        zeros: Zeros = "omit",
        zero_tol: float = 0.0,
        missing: Missing = "omit",
        percent: bool = False,
    ) -> pl.Expr:
        return self.score(
            predicted, metric, weights=weights, zeros=zeros, zero_tol=zero_tol, missing=missing,
            percent=percent,
        )  # fmt: skip

    method.__name__ = method.__qualname__ = metric.name
    method.__doc__ = f"{metric.definition}. {metric.use}"
    return method


for _metric in catalogue.CATALOGUE.values():
    if not _metric.needs_history:
        setattr(ExprMetrics, _metric.name, _method(_metric))
