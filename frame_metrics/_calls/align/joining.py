"""This module has the steps of `align`: it adds up actuals, joins them on, and pivots models.

Series, times and origins are numbered first, so each step works on arrays of integers.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from frame_metrics._backends.literals import as_text
from frame_metrics._calls.align.tables import Series, Table, factorize
from frame_metrics._calls.align.times import TimeAxis, Times
from frame_metrics._groups.columns import ranges
from frame_metrics._groups.threads import blocks, on_blocks
from frame_metrics._scoring.forecasts import MOST_MODELS
from frame_metrics._typing import Array, Column

type AbsentActuals = Literal["zero", "missing"]


class Names(NamedTuple):
    """These are the columns that the call names, by argument."""

    series: list[Hashable]
    time: Hashable
    origin: Hashable
    model: Hashable
    keep: list[Hashable]
    actual: Hashable
    predicted: list[Hashable]

    @property
    def keys(self) -> list[Hashable]:
        return [*self.series, *(n for n in (self.time, self.origin, self.model) if n is not None)]


class Steps(NamedTuple):
    """A step is a time that was forecast, together with an origin that forecast it."""

    size: int
    # For each row of the forecasts, its step.
    ids: Array
    # The distinct times' places on the axis, and for each step, its time among them.
    places: Array
    time: Array
    # Each step's time, origin and lag, as the result shows them.
    columns: Sequence[tuple[Hashable, Column]]


class Totals(NamedTuple):
    """The totals are the actuals of each series at each time that was forecast."""

    # Each is series * the number of times + time, in rising order.
    keys: Array
    values: Array


@dataclass(frozen=True)
class Result:
    """This has the series and the step of each row of the result, and where each forecast goes."""

    forecasts: Table
    series: Array
    step: Array
    row_ids: Array


def find_steps(axis: TimeAxis, times: Times, origins: Times | None) -> Steps:
    backend = times.table.backend
    places, time_of = np.unique(axis.places("time", times), return_inverse=True)
    labels, time_ids = axis.labels(places), time_of.astype(np.int32).take(times.ids)
    if origins is None:
        return Steps(len(places), time_ids, places, np.arange(len(places)), [(times.label, labels)])
    count = max(len(origins.values), 1)
    steps, ids = factorize(time_ids.astype(np.int64) * count + origins.ids)
    time, origin = np.divmod(steps, count)
    are_whole = all(own.array().dtype.kind in "iu" for own in (times, origins))
    columns = [
        (times.label, backend.take(labels, time)),
        (origins.label, backend.take(origins.values, origin)),
        ("lag", axis.lags(places[time], axis.places("origin", origins)[origin], are_whole)),
    ]
    return Steps(len(steps), ids, places, time, columns)


def add_up_actuals(
    names: Names,
    series: Series,
    times: Times,
    axis: TimeAxis,
    steps: Steps,
    is_complete: Array,
    adds_up: bool,
) -> Totals:
    """Adds up the actuals at the complete times that were forecast. A null makes its total null."""
    table, places = times.table, axis.places("time", times)
    values = table.numbers("actual", names.actual)
    is_wanted = np.isin(places, steps.places[is_complete])
    rows = np.flatnonzero(is_wanted.take(times.ids))
    time = steps.places.searchsorted(places).take(times.ids.take(rows))
    keys, ids = factorize(series.ids[table].take(rows) * np.int64(len(steps.places)) + time)
    if len(keys) < len(ids) and not adds_up:
        row = int(rows[(np.bincount(ids)[ids] > 1).argmax()])
        unit = "1i" if times.kind == "numbers" else "1d"
        raise ValueError(
            f"actuals: {len(ids) - len(keys):,} rows repeat a series and time, such as "
            f"{table.describe(row, [*names.series, names.time])}. Pass every column that tells "
            f"series apart as series=, or to add the rows up, a period such as every='{unit}'."
        )
    return Totals(keys, np.bincount(ids, values.take(rows), len(keys)).astype(float))


def for_each_origin(totals: Totals, steps: Steps, skips_zeros: bool) -> Array:
    """Returns series * the number of steps + step, for each total and each step at its time."""
    # Where an absent row means 0, a row of 0 must change nothing.
    keys = totals.keys[totals.values != 0] if skips_zeros else totals.keys
    series, time = np.divmod(keys, max(len(steps.places), 1))
    edges = steps.time.searchsorted(np.arange(len(steps.places) + 1))
    return ranges(series * steps.size + edges[time], np.diff(edges)[time])


def row_keys(series: Series, forecasts: Table, steps: Steps, unforecast: Array) -> Array:
    """Returns series * the number of steps + step for each forecast, and then `unforecast`."""
    keys = np.empty(
        len(steps.ids) + len(unforecast), np.min_scalar_type(-series.size * steps.size - 1)
    )
    own, keys[len(steps.ids) :] = keys[: len(steps.ids)], unforecast
    own[:] = series.ids[forecasts]
    own *= steps.size
    own += steps.ids
    return keys


def joined_actuals(
    names: Names,
    result: Result,
    steps: Steps,
    totals: Totals,
    is_complete: Array,
    absent: AbsentActuals | None,
) -> Array:
    """Returns the actual of each row of the result."""
    keys, known = np.append(totals.keys, np.iinfo(np.int64).max), np.append(totals.values, np.nan)
    values, is_absent = np.empty(len(result.step)), np.empty(len(result.step), bool)

    def look_up(block: slice) -> None:
        time = steps.time.take(result.step[block])
        wanted = result.series[block] * np.int64(len(steps.places)) + time
        found = keys.searchsorted(wanted)
        values[block] = known.take(found)
        is_absent[block] = (keys.take(found) != wanted) & is_complete.take(time)

    on_blocks(len(values), look_up)
    if absent is None and is_absent.any():
        row = int(is_absent[result.row_ids].argmax())
        raise ValueError(
            f"absent_actuals: {np.count_nonzero(is_absent):,} forecasts have no row in the "
            f"actuals, such as {result.forecasts.describe(row, [*names.series, names.time])}. If "
            "no row means that nothing sold, pass absent_actuals='zero'. If it means that the "
            "actual is not known, pass absent_actuals='missing'."
        )
    values[is_absent] = 0 if absent == "zero" else np.nan
    return values


def own_actuals(names: Names, result: Result) -> Array:
    """Returns the actual of each row of the result, on which the forecasts' rows must agree."""
    given, table = result.forecasts.numbers("actual", names.actual), result.forecasts
    values, rows = np.full(len(result.step), np.nan), np.flatnonzero(~np.isnan(given))
    values[result.row_ids[rows]] = given[rows]
    if len(others := rows[values[result.row_ids[rows]] != given[rows]]):
        raise ValueError(
            f"actual: the models' rows disagree on {names.actual!r}. One is "
            f"{table.describe(others[0], [*names.keys, names.actual])}, and another has "
            f"{values[result.row_ids[others[0]]]:g}. Pass the true ones as a table, with actuals=."
        )
    return values


def pivot(
    names: Names, result: Result, steps: Steps, every: str | None, fills_zeros: bool
) -> list[tuple[Hashable, Array]]:
    """Returns each model's name and column."""
    table, size = result.forecasts, len(result.step)
    models, model_ids = _models(table, names.model, len(result.row_ids))
    given = [table.numbers("predicted", label) for label in names.predicted]
    wide: Array = np.full((len(given), len(models) * size), np.nan)
    is_there = np.zeros(len(models) * size, bool)

    def place(block: slice) -> None:
        cells = model_ids[block] * np.int64(size) + result.row_ids[block]
        is_there[cells] = True
        for values, column in zip(wide, given, strict=True):
            values[cells] = column[block]

    on_blocks(len(model_ids), place)
    if repeats := len(model_ids) - np.count_nonzero(is_there):
        cells = model_ids * np.int64(size) + result.row_ids
        row = int((np.bincount(cells)[cells] > 1).argmax())
        finer = (
            f" If they are for parts of a '{every}', pass their own step as every." if every else ""
        )
        raise ValueError(
            f"predicted: {repeats:,} rows repeat a forecast, such as "
            f"{table.describe(row, names.keys)}. Name the column that tells them apart, as "
            f"series=, origin= or model=, or drop the repeats.{finer}"
        )
    wide = wide.reshape(len(given), len(models), size)
    if fills_zeros:
        for model, own in enumerate(is_there.reshape(len(models), size)):
            # A model that made no forecast at all for a step did not forecast 0.
            took_part = np.bincount(result.step[own], minlength=steps.size) > 0
            wide[:, model, ~own & took_part[result.step]] = 0
    if names.model is None:
        return list(zip(names.predicted, wide[:, 0], strict=True))
    return [
        (model if len(given) == 1 else f"{model}_{label}", wide[j, i])
        for i, model in enumerate(models)
        for j, label in enumerate(names.predicted)
    ]


def _models(table: Table, label: Hashable, rows: int) -> tuple[list[str], Array]:
    """Returns the models in the order that they first appear, and each row's among them."""
    if label is None:
        return [""], np.zeros(rows, np.int8)
    values, ids = table.known_values("model", label)
    if len(values) > MOST_MODELS:
        raise ValueError(
            f"model: {label!r} has {len(values):,} values, and the limit is {MOST_MODELS:,} "
            "models. If it tells series apart, pass it as series=."
        )
    order: dict[int, None] = {}
    for block in blocks(rows):
        if len(order) < len(values):
            order |= dict.fromkeys(pd.unique(ids[block]).tolist())
    names = [as_text(table.backend, values[i : i + 1]) for i in order]
    return names, np.argsort(list(order)).astype(np.int16).take(ids)
