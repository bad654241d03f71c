"""A call's options and models, resolved against a frame's schema. No row is read for it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from frame_metrics._checks import is_label
from frame_metrics._formulas.binding import Model, read_models
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import ONE, Term
from frame_metrics._groups.bins import Bins
from frame_metrics._groups.keys import Keys, as_list, union
from frame_metrics._history.scales import Link, link
from frame_metrics._hosts.frame import Frame
from frame_metrics._scoring.forecasts import Forecasts
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.refusals import Refusal, refusals
from frame_metrics._typing import KeySpec, ValueSpec

SAY_WHAT_IS_INDEPENDENT = (
    "Pass cluster= with the keys whose rows move together, such as the series, or cluster=False "
    "if every row is independent of the others."
)
_RESOLUTIONS = {bits: float(np.finfo(f"f{bits // 8}").eps) for bits in (16, 32, 64)}


@dataclass(frozen=True)
class Plan:
    frame: Frame
    options: Options
    forecasts: Forecasts
    models: tuple[Model, ...]
    # For each model, the counts that must be 0.
    refusals: tuple[Mapping[str, Refusal], ...]
    by: Keys
    # The groupings to score, finest first.
    levels: tuple[Keys, ...]
    # Every key of the result.
    keys: Keys
    # An empty tuple is a grain too: one sum, or one unit, for each group.
    sum_to: Keys | None
    units: Keys | None
    # None if the call does not say what is independent, and empty if each row, sum or unit is.
    cluster: Keys | None
    history: Link | None

    @property
    def counts(self) -> list[str]:
        """The names of the columns that count rows."""
        names = ["n", "n_missing", "n_zero"]
        if self.sum_to is not None:
            names.insert(1, "n_rows")
        if self.forecasts.quantiles:
            names.append("n_crossed")
        if self.history is not None:
            names.append("n_unscaled")
        return names

    @property
    def actual_name(self) -> Hashable:
        is_unnamed = isinstance(self.options.actual, np.ndarray)
        return "actual" if is_unnamed else self.frame.field("actual", self.options.actual).name

    @property
    def is_rolling(self) -> bool:
        return any(key.along is not None for key in self.keys)


def make_plan(
    frame: Frame, options: Options, forecasts: Forecasts, tests: bool = False, within: Keys = ()
) -> Plan:
    """With `tests`, the call tests its findings whenever it is told what is independent.

    Every level is split further by the keys in `within`, which the result does not show.
    """
    if forecasts.quantiles and options.sum_to is not None:
        raise ValueError(
            "sum_to: a sum of quantiles is not a quantile of the sum. Forecast at that grain."
        )
    actual = frame.number("actual", options.actual)
    predicted = tuple(
        tuple(frame.number(forecasts.argument, spec) for spec in own) for own in forecasts.columns
    )
    weight = _factor(frame, "weights", options.weights)
    price = _factor(frame, "price", options.price)
    resolutions = tuple(_resolution(frame, (actual, *own)) for own in predicted)
    models = read_models(actual, predicted, weight, price, options.missing, resolutions)

    def name(term: Term) -> Hashable:
        return None if term is ONE else frame.field_of(term).name

    refused = tuple(
        refusals(options, name(actual), list(map(name, own)), name(weight), name(price))
        for own in predicted
    )
    by = frame.keys("by", options.by)
    levels = _levels(frame, by, options)
    sum_to = _keys(frame, "sum_to", options.sum_to)
    units = _keys(frame, "average_over", options.average_over)
    clusters = () if options.cluster is False else _keys(frame, "cluster", options.cluster)
    in_every_sum = None
    if sum_to is not None:
        sum_to = _with_bins_of(sum_to, union(units or (), clusters or ()))
        in_every_sum = union(
            sum_to, within, tuple(k for k in by if all(k in keys for keys in levels))
        )
        _check_in_sums("average_over", units or (), in_every_sum)
    cluster = _cluster(frame, options, clusters, units, in_every_sum, tests)
    history = None
    if options.history is not None and (terms := options.history_terms):
        training = options.history._training
        history = link(training, frame, options.actual, options.price, terms, in_every_sum)
    keys, levels = union(by, *levels), tuple(union(level, within) for level in levels)
    plan = Plan(
        frame, options, forecasts, models, refusals=refused, by=by, levels=levels, keys=keys,
        sum_to=sum_to, units=units, cluster=cluster, history=history,
    )  # fmt: skip
    _check_metrics_suit(plan)
    return plan


def _factor(frame: Frame, argument: str, spec: ValueSpec) -> Term:
    return ONE if spec is None else frame.number(argument, spec)


def _resolution(frame: Frame, columns: Sequence[Term]) -> float:
    bits = min(frame.field_of(column).float_bits for column in columns)
    return _RESOLUTIONS[min(bits, 64)]


def _keys(frame: Frame, argument: str, spec: KeySpec) -> Keys | None:
    if spec is None:
        return None
    keys = frame.keys(argument, spec)
    if any(key.along is not None for key in keys):
        raise ValueError(f"{argument}: a row is in many windows, so fm.rolling goes in by alone.")
    return keys


def _levels(frame: Frame, by: Keys, options: Options) -> tuple[Keys, ...]:
    if options.totals is False:
        return (by,)
    if options.totals is True:
        return tuple(by[:n] for n in range(len(by), -1, -1))
    named = {key.name: key for key in by}

    def keys_for(spec: KeySpec) -> Keys:
        return (named[spec],) if is_label(spec) and spec in named else frame.keys("totals", spec)

    levels = {frozenset(by): by}
    for level in options.totals:
        keys = union(*map(keys_for, as_list(level)))
        levels.setdefault(frozenset(keys), keys)
    return tuple(sorted(levels.values(), key=len, reverse=True))


def _cluster(
    frame: Frame,
    options: Options,
    given: Keys | None,
    units: Keys | None,
    in_every_sum: Keys | None,
    tests: bool,
) -> Keys | None:
    if options.ci is None and not tests:
        return None
    if given is not None:
        if in_every_sum is not None:
            _check_in_sums("cluster", given, in_every_sum)
        return given
    if units is not None:
        return ()
    if options.history is not None and (labels := options.history._training.series):
        series = frame.keys("History series, in the scored frame", labels)
        # A sum of several series is in none of them.
        if in_every_sum is None or set(series) <= set(in_every_sum):
            return series
    if options.ci is not None:
        raise ValueError(
            f"ci: an interval depends on what is independent. {SAY_WHAT_IS_INDEPENDENT}"
        )
    return None


def _with_bins_of(sum_to: Keys, others: Keys) -> Keys:
    """A day's sum lies in one week, so bins of a sum's own key split no sum."""
    whole = {key.field for key in sum_to if not isinstance(key.spec, Bins)}
    return union(sum_to, tuple(key for key in others if key.field in whole))


def _check_in_sums(argument: str, keys: Keys, in_every_sum: Keys) -> None:
    for key in keys:
        if key not in in_every_sum:
            raise ValueError(
                f"{argument}: the sums that sum_to makes span several values of {key.name!r}. "
                "Add it to sum_to, or choose a key that is there."
            )


def _check_metrics_suit(plan: Plan) -> None:
    windows = [key for key in plan.keys if key.along is not None]
    if len(windows) > 1:
        raise ValueError("by takes one fm.rolling. Make a call for each window.")
    if not windows and plan.units is None:
        return
    for metric in plan.options.metrics:
        if metric._uses(Op.ACROSS_GROUPS):
            overlap = "windows overlap" if windows else "a mean over units is not part of a sum"
            raise ValueError(
                f"{metric.name} splits a whole among the groups, but {overlap}. Ask for "
                "sum_abs_error instead."
            )
        if windows and metric._uses(Op.PERCENTILE):
            raise ValueError(
                f"fm.rolling merges each time's statistics, and {metric.name} has none that merge. "
                "Choose a metric made of sums, such as mae, or group by fm.bins for periods that "
                "do not overlap."
            )
