"""The catalogue as polars expressions: `pl.col("y").metrics.mape("yhat")`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl

from frame_metrics._checks import check_distinct
from frame_metrics._engines.polars import constant, nan_to_null, translator
from frame_metrics._formulas import families
from frame_metrics._formulas.binding import bind_line, read_models
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import ONE, ZERO, column
from frame_metrics._scoring.options import Options, find_metric
from frame_metrics._scoring.refusals import Refusal, refusals
from frame_metrics._typing import Missing, Zeros

Value: TypeAlias = str | pl.Expr
Models: TypeAlias = Value | Sequence[Value] | Mapping[str, Value]


def _as_float(argument: str, values: Value) -> pl.Expr:
    if isinstance(values, str):
        is_pattern = values == "*" or (values.startswith("^") and values.endswith("$"))
        values = pl.col(f"^{pl.escape_regex(values)}$" if is_pattern else values)
    elif not isinstance(values, pl.Expr):
        raise TypeError(
            f"{argument} takes a column name or an expression, not a {type(values).__name__}."
        )
    # A cast would quietly turn text and dates into numbers, and adding refuses them.
    return pl.Expr.add(values, constant(ZERO)).cast(pl.Float64)


def _name(values: pl.Expr) -> str | None:
    return values.meta.output_name(raise_if_undetermined=False)


def _refuse(count: pl.Expr, refusal: Refusal) -> pl.Expr:
    """An expression that is 0, or raises if the count is not."""

    def check(counts: pl.Series) -> pl.Series:
        if counts.sum():
            raise refusal.error(float(counts.sum()))
        return counts

    return count.map_batches(check, pl.Float64, is_elementwise=True)


def _is_self_contained(metric: Metric) -> bool:
    return not metric.needs_history and not metric._uses(Op.ACROSS_GROUPS)


def _scores(options: Options, models: Sequence[pl.Expr]) -> list[pl.Expr]:
    columns = [_as_float("actual", options.actual), *models]
    factors, names = [], []
    for argument, values in (("weights", options.weights), ("price", options.price)):
        if values is not None:
            columns.append(_as_float(argument, values))
        factors.append(ONE if values is None else column(len(columns) - 1))
        names.append(None if values is None else _name(columns[-1]))
    predicted = tuple((column(1 + i),) for i in range(len(models)))
    translate, [metric], scores = translator(columns), options.metrics, []
    for model, values in zip(
        read_models(column(0), predicted, *factors, missing=options.missing), models, strict=True
    ):
        line = bind_line(model, options.metrics, options.rules)
        score = translate(metric._factor(options.percent) * line.scores[0].value)
        for count, refusal in refusals(options, _name(columns[0]), [_name(values)], *names).items():
            score += _refuse(translate(line.counts[count]), refusal)
        scores.append(nan_to_null(score))
    return scores


class ExprMetrics:
    """Metrics of this expression as the actual. Each aggregates, and is named for its metric.

    There is a method for each metric that needs only its own group's rows, with the options of
    `score`. Several models, as a list, a dict by name or a selector, give a column for each,
    named as in `arima_mae`.
    """

    def __init__(self, actual: pl.Expr) -> None:
        self._actual = actual

    def score(
        self,
        predicted: Models,
        metric: str | Metric,
        *,
        weights: Value | None = None,
        price: Value | None = None,
        zeros: Zeros = "omit",
        zero_tol: float = 0.0,
        missing: Missing = "omit",
        percent: bool = False,
    ) -> pl.Expr:
        """Any metric, your own too, with the value that `regr_eval` gives for the same rows."""
        metric = find_metric("metric", metric)
        if not _is_self_contained(metric):
            raise ValueError(f"{metric.name} needs history or other groups, so use regr_eval.")
        options = Options(
            actual=self._actual, metrics=(metric,), weights=weights, price=price, zeros=zeros,
            zero_tol=zero_tol, missing=missing, percent=percent,
        )  # fmt: skip
        if isinstance(predicted, str | pl.Expr):
            values = _as_float("predicted", predicted)
            [score] = _scores(options, [values])
            if not values.meta.has_multiple_outputs():
                return score.alias(metric.name)
            # An expression takes the name of its first column, and this one is never used.
            return pl.when(False).then(values.len()).otherwise(score).name.suffix(f"_{metric.name}")
        is_named = isinstance(predicted, Mapping)
        models = [
            _as_float("predicted", v)
            for v in (predicted.values() if isinstance(predicted, Mapping) else predicted)
        ]
        names = list(predicted) if is_named else list(map(_name, models))
        check_distinct("predicted", names)
        scores = zip(names, _scores(options, models), strict=True)
        return pl.struct(
            score.alias(f"{name}_{metric.name}") for name, score in scores
        ).struct.unnest()

    def huber(self, predicted: Models, delta: float, **options: Any) -> pl.Expr:
        """See `fm.huber`."""
        return self.score(predicted, families.huber(delta), **options)

    def pinball(self, predicted: Models, q: float, **options: Any) -> pl.Expr:
        """See `fm.pinball`."""
        return self.score(predicted, families.pinball(q), **options)

    def tweedie(self, predicted: Models, power: float, **options: Any) -> pl.Expr:
        """See `fm.tweedie`."""
        return self.score(predicted, families.tweedie(power), **options)

    def within(
        self, predicted: Models, tolerance: float, relative: bool = False, **options: Any
    ) -> pl.Expr:
        """See `fm.within`."""
        return self.score(predicted, families.within(tolerance, relative), **options)

    def error_quantile(self, predicted: Models, q: float, **options: Any) -> pl.Expr:
        """See `fm.error_quantile`."""
        return self.score(predicted, families.error_quantile(q), **options)


def _method(metric: Metric) -> Callable[..., pl.Expr]:
    def method(
        self: ExprMetrics,
        predicted: Models,
        *,
        weights: Value | None = None,
        price: Value | None = None,
        zeros: Zeros = "omit",
        zero_tol: float = 0.0,
        missing: Missing = "omit",
        percent: bool = False,
    ) -> pl.Expr:
        return self.score(
            predicted, metric, weights=weights, price=price, zeros=zeros, zero_tol=zero_tol,
            missing=missing, percent=percent,
        )  # fmt: skip

    method.__name__ = method.__qualname__ = metric.name
    method.__doc__ = f"{metric.definition}. {metric.use}"
    return method


for _metric in CATALOGUE.values():
    if _is_self_contained(_metric):
        setattr(ExprMetrics, _metric.name, _method(_metric))
