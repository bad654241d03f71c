"""This module reads `predicted`, `quantiles` and `baseline`: the models, and their columns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from frame_metrics._backends.frame import Frame
from frame_metrics._checks import check_distinct, check_number, is_array, is_label
from frame_metrics._formulas.families import label
from frame_metrics._groups.keys import as_list
from frame_metrics._typing import ModelSpec, ValueSpec

# What models are set against: one model's position, or a rule.
type Reference = int | Literal["best", "previous"]

MOST_MODELS = 2_000
MOST_QUANTILES = 1_000


@dataclass(frozen=True)
class Forecasts:
    """Forecasts are a call's models as the caller gave them, by name."""

    names: tuple[Hashable, ...]
    # Each model's values: one for a point forecast, or one for each quantile in order.
    columns: tuple[tuple[ValueSpec, ...], ...]
    # Whether the models came as a collection, so that the result has a `model` column.
    are_several: bool
    argument: str = "predicted"
    quantiles: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        check_distinct(self.argument, self.names)
        if len(self.names) > MOST_MODELS:
            raise ValueError(
                f"{self.argument}: {len(self.names):,} models are over the limit of "
                f"{MOST_MODELS:,}. Put them in long form, and group by the model's name."
            )


def point_forecasts(frame: Frame, predicted: ModelSpec) -> Forecasts:
    if isinstance(predicted, Mapping):
        if is_quantiles(predicted):
            raise TypeError("predicted: these are quantile forecasts. Pass them to quantile_eval.")
        return Forecasts(tuple(predicted), tuple((value,) for value in predicted.values()), True)
    if not isinstance(predicted, list) and frame.several(predicted) is None:
        return Forecasts((_name_of(frame, predicted),), ((predicted,),), False)
    specs = []
    for part in as_list(predicted):
        several = frame.several(part)
        specs += [part] if several is None else several
    if any(is_array(spec) and getattr(spec, "name", None) in (None, "") for spec in specs):
        raise TypeError("predicted: values in a list need names. Pass a dict {name: values}.")
    names = tuple(_name_of(frame, spec) for spec in specs)
    return Forecasts(names, tuple((spec,) for spec in specs), True)


def one_forecast(frame: Frame, predicted: ValueSpec, call: str) -> Forecasts:
    forecasts = point_forecasts(frame, predicted)
    if forecasts.are_several:
        raise TypeError(f"predicted: {call} takes one model. Call it once for each.")
    return forecasts


def with_reference(
    frame: Frame, forecasts: Forecasts, baseline: Any
) -> tuple[Forecasts, Reference]:
    """Reads a `baseline` that may be absent, or ask for each model's predecessor."""
    if baseline is None:
        return forecasts, "best"
    is_word = is_label(baseline) and baseline == "previous"
    if is_word and not frame.has(baseline) and baseline not in forecasts.names:
        return forecasts, "previous"
    return with_baseline(frame, forecasts, baseline)


def with_baseline(frame: Frame, forecasts: Forecasts, baseline: Any) -> tuple[Forecasts, int]:
    """Returns the forecasts with the baseline among them, and its position."""
    if is_label(baseline) and baseline in forecasts.names:
        return forecasts, forecasts.names.index(baseline)
    if forecasts.quantiles:
        raise ValueError(f"baseline: {baseline!r} is none of the models {list(forecasts.names)}.")
    frame.number("baseline", baseline)
    names = *forecasts.names, baseline if is_label(baseline) else "baseline"
    columns = *forecasts.columns, (baseline,)
    return replace(forecasts, names=names, columns=columns, are_several=True), len(names) - 1


def _name_of(frame: Frame, spec: ValueSpec) -> Hashable:
    name: Hashable = spec if is_label(spec) else frame.field("predicted", spec).name
    return name


def is_quantiles(predicted: ModelSpec) -> bool:
    return isinstance(predicted, Mapping) and any(
        isinstance(v, Mapping) for v in predicted.values()
    )


def quantile_forecasts(argument: str, given: ModelSpec) -> Forecasts:
    are_several = is_quantiles(given)
    models = given if are_several else {"predicted": given}
    by_model = {name: _by_quantile(argument, columns) for name, columns in models.items()}
    (first, quantiles), *others = ((name, tuple(own)) for name, own in by_model.items())
    for name, own in others:
        if own != quantiles:
            raise ValueError(
                f"{argument}: {first!r} has the quantiles {', '.join(map(label, quantiles))}, and "
                f"{name!r} has {', '.join(map(label, own))}. Losses over different quantiles "
                "cannot be set side by side. Pass only the quantiles that all models have."
            )
    columns = tuple(tuple(own.values()) for own in by_model.values())
    return Forecasts(tuple(models), columns, are_several, argument, quantiles)


def _by_quantile(argument: str, columns: object) -> dict[float, ValueSpec]:
    if not isinstance(columns, Mapping) or not columns:
        raise TypeError(
            f"{argument} must map each quantile to its column, such as {{0.1: 'q10', 0.9: 'q90'}}, "
            "or each model to such a dict."
        )
    if len(columns) > MOST_QUANTILES:
        raise ValueError(
            f"{argument}: {len(columns):,} quantiles are over the limit of {MOST_QUANTILES:,}. "
            "Pass an evenly spaced part of them."
        )
    # Rounded as their names are, so that 1 - 0.9 is the quantile 0.1.
    quantiles = [float(label(check_number("A quantile", q, 0, 1))) for q in columns]
    check_distinct(argument, quantiles)
    return dict(sorted(zip(quantiles, columns.values(), strict=True), key=lambda pair: pair[0]))
