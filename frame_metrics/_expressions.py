"""This module offers the metrics as polars expressions: `pl.col("y").metrics.mape("yhat")`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from frame_metrics._checks import check_distinct
from frame_metrics._engines.polars import constant, nan_to_null, score_expression, translator
from frame_metrics._formulas import families
from frame_metrics._formulas.binding import bind
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import build_models
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import ONE, ZERO, column
from frame_metrics._scoring.data_checks import DataCheck, data_checks
from frame_metrics._scoring.metric_names import find_metric
from frame_metrics._scoring.options import Options
from frame_metrics._typing import Missing, Zeros

type Value = str | pl.Expr
type Models = Value | Sequence[Value] | Mapping[str, Value]


def _as_float(argument: str, values: Value) -> pl.Expr:
    if isinstance(values, str):
        is_pattern = values == "*" or (values.startswith("^") and values.endswith("$"))
        values = pl.col(f"^{pl.escape_regex(values)}$" if is_pattern else values)
    elif not isinstance(values, pl.Expr):
        raise TypeError(
            f"{argument} takes a column name or an expression, not a {type(values).__name__}."
        )
    # A cast alone would quietly turn text and dates into numbers. Adding 0 first refuses them.
    return pl.Expr.add(values, constant(ZERO)).cast(pl.Float64)


def _name(values: pl.Expr) -> str | None:
    return values.meta.output_name(raise_if_undetermined=False)


def _refuse(count: pl.Expr, data_check: DataCheck) -> pl.Expr:
    """Returns an expression that raises the check's error if the count is not 0, and else is 0."""

    def check(counts: pl.Series) -> pl.Series:
        if counts.sum():
            raise data_check.error(float(counts.sum()))
        return counts

    return count.map_batches(check, pl.Float64, is_elementwise=True)


def _is_self_contained(metric: Metric) -> bool:
    """Tells whether a metric needs only its own group's rows."""
    return not metric.needs_history and not metric._uses(Op.ACROSS_GROUPS)


def _scores(options: Options, metric: Metric, predicted: Sequence[pl.Expr]) -> list[pl.Expr]:
    """Returns the expression of the metric for each model."""
    given = {"weights": options.weights, "price": options.price}
    factors = {name: _as_float(name, own) for name, own in given.items() if own is not None}
    columns = [_as_float("actual", options.actual), *predicted, *factors.values()]
    terms = {name: column(i) for i, name in enumerate(factors, 1 + len(predicted))}
    own_columns = tuple((column(1 + i),) for i in range(len(predicted)))
    weight, price = (terms.get(name, ONE) for name in given)
    translate, scores = translator(columns), []
    for model in build_models(column(0), own_columns, weight, price, options.rules):
        bound = bind(model, (metric,))
        term = metric._factor(options.percent) * bound.scores[metric].value
        score = score_expression(term, columns, 1 + model.index)
        names = _name(columns[0]), _name(predicted[model.index])
        checks = data_checks(
            options.rules, [metric], names, {k: _name(factors[k]) for k in factors}
        )
        for count, check in checks.items():
            score += _refuse(translate(bound.counts[count]), check)
        scores.append(nan_to_null(score))
    return scores


class ExprMetrics:
    """This namespace scores predictions against its own expression, which is the actual.

    There is a method for each metric that needs only its own group's rows, with the options of
    `score`. Each method aggregates, and its result is named for the metric. Several models, as a
    list, a dict by name or a selector, give a column for each, named as in `arima_mae`.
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
        """Score any metric, your own too, with the value that `regr_eval` gives for these rows."""
        metric = find_metric("metric", metric)
        if not _is_self_contained(metric):
            raise ValueError(f"{metric.name} needs history or other groups, so use regr_eval.")
        options = Options.of(locals() | {"actual": self._actual})
        if isinstance(predicted, str | pl.Expr):
            values = _as_float("predicted", predicted)
            [score] = _scores(options, metric, [values])
            if not values.meta.has_multiple_outputs():
                return score.alias(metric.name)
            # An expression is named for its first column, so an unused branch puts the model first.
            return pl.when(False).then(values.len()).otherwise(score).name.suffix(f"_{metric.name}")
        is_named = isinstance(predicted, Mapping)
        models = [
            _as_float("predicted", v)
            for v in (predicted.values() if isinstance(predicted, Mapping) else predicted)
        ]
        names = list(predicted) if is_named else list(map(_name, models))
        check_distinct("predicted", names)
        scores = zip(names, _scores(options, metric, models), strict=True)
        return pl.struct(
            score.alias(f"{name}_{metric.name}") for name, score in scores
        ).struct.unnest()

    def huber(self, predicted: Models, delta: float, **options: Any) -> pl.Expr:
        """Score the metric that `fm.huber` makes."""
        return self.score(predicted, families.huber(delta), **options)

    def pinball(self, predicted: Models, q: float, **options: Any) -> pl.Expr:
        """Score the metric that `fm.pinball` makes."""
        return self.score(predicted, families.pinball(q), **options)

    def tweedie(self, predicted: Models, power: float, **options: Any) -> pl.Expr:
        """Score the metric that `fm.tweedie` makes."""
        return self.score(predicted, families.tweedie(power), **options)

    def within(
        self, predicted: Models, tolerance: float, relative: bool = False, **options: Any
    ) -> pl.Expr:
        """Score the metric that `fm.within` makes."""
        return self.score(predicted, families.within(tolerance, relative), **options)

    def error_quantile(self, predicted: Models, q: float, **options: Any) -> pl.Expr:
        """Score the metric that `fm.error_quantile` makes."""
        return self.score(predicted, families.error_quantile(q), **options)


def _method(metric: Metric) -> Callable[..., pl.Expr]:
    """Returns the method of `ExprMetrics` for one metric of the catalogue."""

    def method(self: ExprMetrics, predicted: Models, **options: Any) -> pl.Expr:
        return self.score(predicted, metric, **options)

    method.__name__ = method.__qualname__ = metric.name
    method.__doc__ = f"{metric.definition}. {metric.use}"
    return method


for _metric in CATALOGUE.values():
    if _is_self_contained(_metric):
        setattr(ExprMetrics, _metric.name, _method(_metric))
