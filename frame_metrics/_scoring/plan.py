"""This module resolves a call's options and models against a frame's schema. It reads no rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from frame_metrics._backends.frame import Frame
from frame_metrics._checks import is_label
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import Model, RowRules, build_models
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import ONE, Term
from frame_metrics._groups.keys import FieldKey, FieldKeys, Keys, as_list, union, windows_in
from frame_metrics._history.joining import HistoryJoin, join_history
from frame_metrics._scoring.data_checks import DataCheck, data_checks
from frame_metrics._scoring.forecasts import Forecasts
from frame_metrics._scoring.options import Options
from frame_metrics._typing import KeySpec

SAY_WHAT_IS_INDEPENDENT = (
    "Pass cluster= with the keys whose rows move together, such as the series, or cluster=False "
    "if every row is independent of the others."
)
_RESOLUTIONS = {bits: float(np.finfo(f"f{bits // 8}").eps) for bits in (16, 32, 64)}


class Grain(NamedTuple):
    """The grain says what the metrics are taken over: rows, their sums, or units of either.

    None turns a step off. No keys at all make one sum, or one unit, of each group.
    """

    sum_to: Keys | None = None
    units: Keys | None = None


BY_ROW = Grain()


class Independence(NamedTuple):
    """Independence is what a call says about chance: the ways in which its rows move together.

    Each way is the keys of its clusters. With no keys, each row, sum or unit stands alone.
    """

    ways: tuple[Keys, ...] = ((),)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A plan is a call's options, checked against the frame's schema. It is built once."""

    frame: Frame
    forecasts: Forecasts
    metrics: tuple[Metric, ...]
    rules: RowRules
    models: tuple[Model, ...]
    # For each model, the checks on its data by the name of their count.
    data_checks: tuple[Mapping[str, DataCheck], ...]
    # The names of the actual and of any weights and price, by argument.
    column_names: Mapping[str, Hashable]
    by: FieldKeys
    # The groupings that the call asks for, finest first.
    levels: tuple[FieldKeys, ...]
    has_totals: bool
    grain: Grain
    history: HistoryJoin | None
    # None if nothing is to be tested, or if the call does not say what is independent.
    independence: Independence | None
    ci: float | None
    percent: bool

    @property
    def keys(self) -> FieldKeys:
        """Every key of the result."""
        return union(self.by, *self.levels)

    @property
    def counts(self) -> list[str]:
        """The names of the result's columns that count rows."""
        names = ["n", "n_missing", "n_zero"]
        if self.grain.sum_to is not None:
            names.insert(1, "n_rows")
        if self.forecasts.quantiles:
            names.append("n_crossed")
        if self.history is not None:
            names.append("n_unscaled")
        return names

    @property
    def row_count(self) -> str:
        """The name of the count of the frame's own scored rows."""
        return "n" if self.grain.sum_to is None else "n_rows"

    @property
    def is_rolling(self) -> bool:
        return bool(windows_in(self.keys))


def make_plan(
    frame: Frame,
    options: Options,
    forecasts: Forecasts,
    metrics: tuple[Metric, ...],
    *,
    tests: bool = False,
    within: Keys = (),
) -> Plan:
    """Resolves the options against the frame, and reads no row.

    With `tests`, the call tests its findings whenever it is told what is independent. `within` has
    keys that the call will add to every level, such as the period of `explain_change`.
    """
    for metric in metrics:
        if metric.needs_history:
            options.check_history_serves(metric)
    if forecasts.quantiles and options.sum_to is not None:
        raise ValueError(
            "sum_to: a sum of quantiles is not a quantile of the sum. Forecast at that grain."
        )
    actual = frame.number("actual", options.actual)
    predicted = tuple(
        tuple(frame.number(forecasts.argument, spec) for spec in own) for own in forecasts.columns
    )
    given = {"weights": options.weights, "price": options.price}
    factors = {name: frame.number(name, spec) for name, spec in given.items() if spec is not None}
    # Under sum_to it is the sums that may be close to zero.
    rules = options.rules if options.sum_to is None else replace(options.rules, zero_tol=0)
    resolutions = tuple(_resolution(frame, (actual, *own)) for own in predicted)
    weight, price = (factors.get(name, ONE) for name in given)

    def name_of(term: Term) -> Hashable:
        return frame.field_of(term).name

    factor_names = {argument: name_of(term) for argument, term in factors.items()}
    actual_name = "actual" if isinstance(options.actual, np.ndarray) else name_of(actual)
    by = frame.keys("by", options.by)
    levels = _levels(frame, by, options)
    sum_to = _keys(frame, "sum_to", options.sum_to)
    units = _keys(frame, "average_over", options.average_over)
    ways = _ways(frame, options.cluster)
    in_every_sum = None
    if sum_to is not None:
        sum_to = _with_bins_of(sum_to, union(units or (), *ways))
        in_all_levels = tuple(key for key in by if all(key in keys for keys in levels))
        in_every_sum = union(sum_to, within, in_all_levels)
        _check_in_sums("average_over", units or (), in_every_sum)
    independence = None
    if tests or options.ci is not None:
        independence = _independence(frame, options, ways, in_every_sum)
    history = None
    terms = tuple(dict.fromkeys(*metric._history_terms for metric in metrics))
    if options.history is not None and terms:
        spec = options.history._spec
        history = join_history(spec, frame, options.actual, options.price, terms, in_every_sum)
    counts_coverage = any(metric._uses(Op.ROW_COUNT) for metric in metrics)
    plan = Plan(
        frame=frame,
        forecasts=forecasts,
        metrics=metrics,
        rules=options.rules,
        models=build_models(actual, predicted, weight, price, rules, resolutions, counts_coverage),
        data_checks=tuple(
            data_checks(rules, metrics, [actual_name, *map(name_of, own)], factor_names)
            for own in predicted
        ),
        column_names={"actual": actual_name, **factor_names},
        by=by,
        levels=levels,
        has_totals=options.totals is not False,
        grain=Grain(sum_to, units),
        history=history,
        independence=independence,
        ci=options.ci,
        percent=options.percent,
    )
    _check_metrics_suit(plan)
    return plan


def _resolution(frame: Frame, columns: Sequence[Term]) -> float:
    bits = min(frame.field_of(column).float_bits for column in columns)
    return _RESOLUTIONS[min(bits, 64)]


def _keys(frame: Frame, argument: str, spec: KeySpec) -> FieldKeys | None:
    if spec is None:
        return None
    keys = frame.keys(argument, spec)
    if windows_in(keys):
        raise ValueError(f"{argument}: a row is in many windows, so fm.rolling goes in by alone.")
    return keys


def _levels(frame: Frame, by: FieldKeys, options: Options) -> tuple[FieldKeys, ...]:
    if options.totals is False:
        return (by,)
    if options.totals is True:
        return tuple(by[:n] for n in range(len(by), -1, -1))
    named = {key.name: key for key in by}

    def keys_for(spec: KeySpec) -> FieldKeys:
        return (named[spec],) if is_label(spec) and spec in named else frame.keys("totals", spec)

    levels = {frozenset(by): by}
    for level in options.totals:
        keys = union(*map(keys_for, as_list(level)))
        levels.setdefault(frozenset(keys), keys)
    return tuple(sorted(levels.values(), key=len, reverse=True))


def _ways(frame: Frame, cluster: KeySpec) -> tuple[FieldKeys, ...]:
    """Reads `cluster`, in which a list of lists gives several ways."""
    if cluster is None or cluster is False:
        return () if cluster is None else ((),)
    is_nested = any(isinstance(part, list) for part in as_list(cluster))
    return tuple(
        _keys(frame, "cluster", way) or () for way in (cluster if is_nested else [cluster])
    )


def _independence(
    frame: Frame, options: Options, ways: tuple[Keys, ...], in_every_sum: Keys | None
) -> Independence | None:
    if ways:
        if in_every_sum is not None:
            _check_in_sums("cluster", union(*ways), in_every_sum)
        return Independence(ways)
    if options.average_over is not None:
        return Independence()
    if options.history is not None and (spec := options.history._spec).series:
        series = frame.keys("History series, in the scored frame", spec.series)
        # Series share their bad days, so the rows of one time move together too.
        time: Keys = frame.keys(
            "time", [spec.time] if spec.time is not None and frame.has(spec.time) else []
        )
        if in_every_sum is not None:
            fields = [key.stored for key in time]
            time = tuple(k for k in in_every_sum if isinstance(k, FieldKey) and k.field in fields)
        # A sum of several series is in none of them.
        if in_every_sum is None or set(series) <= set(in_every_sum):
            return Independence((series, time) if time else (series,))
    if options.ci is not None:
        raise ValueError(
            f"ci: an interval depends on what is independent. {SAY_WHAT_IS_INDEPENDENT}"
        )
    return None


def _with_bins_of(sum_to: FieldKeys, others: FieldKeys) -> FieldKeys:
    """A day's sum lies in one week, so bins of a sum's own key split no sum."""
    whole = {key.stored for key in sum_to}
    return union(sum_to, tuple(key for key in others if key.field in whole))


def _check_in_sums(argument: str, keys: Keys, in_every_sum: Keys) -> None:
    for key in keys:
        if key not in in_every_sum:
            raise ValueError(
                f"{argument}: the sums that sum_to makes span several values of {key.name!r}. "
                "Add it to sum_to, or choose a key that is there."
            )


def _check_metrics_suit(plan: Plan) -> None:
    windows = windows_in(plan.keys)
    if len(windows) > 1:
        raise ValueError("by takes one fm.rolling. Make a call for each window.")
    if not windows and plan.grain.units is None:
        return
    for metric in plan.metrics:
        if metric._uses(Op.ACROSS_GROUPS):
            overlap = "windows overlap" if windows else "a mean over units is not part of a sum"
            raise ValueError(
                f"{metric.name} splits a whole among the groups, but {overlap}. Ask for "
                "sum_abs_error instead."
            )
        if windows and (metric._is_nested or metric._uses(Op.PERCENTILE)):
            raise ValueError(
                f"fm.rolling merges each time's statistics, and {metric.name} has none that merge. "
                "Choose a metric made of sums, such as mae, or group by fm.bins for periods that "
                "do not overlap."
            )
