"""This module has `align`, which joins forecasts to their actuals and loses no sale."""

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import pandas as pd
import polars as pl

from frame_metrics._calls.align.joining import (
    AbsentActuals,
    Names,
    Result,
    add_up_actuals,
    find_steps,
    for_each_origin,
    joined_actuals,
    own_actuals,
    pivot,
    row_keys,
)
from frame_metrics._calls.align.tables import Series, Table, factorize
from frame_metrics._calls.align.times import TimeAxis, Times
from frame_metrics._checks import check_choice, check_distinct, check_label, repeated
from frame_metrics._groups.bins import regular_calendar
from frame_metrics._groups.keys import as_list
from frame_metrics._typing import Column

type AbsentForecasts = Literal["missing", "zero", "drop"]


def align[EagerFrame: pl.DataFrame | pd.DataFrame](
    frame: EagerFrame,
    actual: Hashable,
    predicted: Hashable | list[Any],
    *,
    actuals: pd.DataFrame | pl.DataFrame | None = None,
    series: Hashable | list[Any] = None,
    time: Hashable,
    origin: Hashable = None,
    model: Hashable = None,
    every: str | None = None,
    start: Any = None,
    keep: Hashable | list[Any] = None,
    through: Any = None,
    absent_actuals: AbsentActuals | None = None,
    absent_forecasts: AbsentForecasts = "missing",
) -> EagerFrame:
    """Lines forecasts up with their actuals, ready to be scored.

    It joins the two tables, adds the actuals up to periods, gives each model a column, and adds the
    lag. A sale that nobody forecast gets a row too, so that it is counted.

    Args:
        frame: The forecasts, as a pandas or eager polars frame.
        actual: The column of actuals.
        predicted: The column of forecasts, or a list of such columns.
        actuals: The table of actuals, in pandas or polars. Without it, `frame` holds the actual
            too, and is only pivoted.
        series: The column or columns that tell series apart, in both tables. They match by value,
            whatever their types' widths. None means one series.
        time: The column of dates, datetimes or numbers that a forecast is for, in both tables.
        origin: The column that says when a forecast was made. It adds `lag`, which is the time less
            the origin: in whole periods with `every`, and otherwise a duration or a number.
        model: In long form, the column that names the model. Models keep the order in which they
            first appear. With a list as `predicted`, columns are named `<model>_<predicted>`.
        every: A duration such as `"1mo"`. It puts times in calendar periods, labelled by their
            start, and adds up the actuals in each. Without it, a repeated actual is an error.
        start: Any time at which a period begins, as in `fm.bins`. By default, weeks begin on
            Monday.
        keep: Columns of either table that describe a series, such as its category.
        through: The last time, or period, whose actuals are complete. Default: the actuals' last
            time. Actuals are missing after it, before their first time, and in a period at either
            end that they cover only in part.
        absent_actuals: What a forecast with no row of actuals means: `"zero"`, as in a table of
            sales, or `"missing"`. By default it is an error. A null actual stays null.
        absent_forecasts: An actual that nobody forecast gets a row for each origin that forecast
            its time. There, and wherever one model lacks a row, the forecast is `"missing"` or
            `"zero"`. `"drop"` adds no rows.

    Returns:
        The forecasts' kind of frame, with one row for each series, time and origin, in that order.
            Its columns are those keys, `lag`, the `keep` columns, the actual, and each model.

    Examples:
        >>> import pandas as pd
        >>> plan = pd.DataFrame({"item": "a", "week": [1, 2], "forecast": [4, 5]})
        >>> sales = pd.DataFrame({"item": ["a", "b"], "week": [1, 2], "sold": [3, 7]})
        >>> plan.metrics.align(
        ...     "sold", "forecast", actuals=sales, series="item", time="week", absent_actuals="zero"
        ... )
          item  week  sold  forecast
        0    a     1   3.0       4.0
        1    a     2   0.0       5.0
        2    b     2   7.0       NaN
    """
    names = Names(
        [check_label("series", label) for label in as_list(series)],
        check_label("time", time),
        check_label("origin", origin),
        check_label("model", model),
        [check_label("keep", label) for label in as_list(keep)],
        check_label("actual", actual),
        [check_label("predicted", label) for label in as_list(predicted)],
    )
    check_distinct("predicted", names.predicted)
    if absent_actuals is not None:
        check_choice("absent_actuals", absent_actuals, AbsentActuals)
    check_choice("absent_forecasts", absent_forecasts, AbsentForecasts)
    if every is None and start is not None:
        raise ValueError("start: it says when a period begins, so it needs every, such as '1w'.")
    calendar = None if every is None else regular_calendar("every", str(every), start)

    forecasts = Table("forecasts", frame)
    sales = None if actuals is None else Table("actuals", actuals)
    times = Times.read(forecasts, "time", time)
    axis = TimeAxis(times, calendar)
    steps = find_steps(
        axis, times, None if origin is None else Times.read(forecasts, "origin", origin)
    )
    matched = Series.match(names.series, forecasts, sales)
    kept = {label: matched.kept(label, forecasts.backend) for label in names.keep}
    sales_times = None if sales is None else Times.read(sales, "time", time)
    first, last = axis.complete_span(sales_times, through)
    is_complete = (first <= steps.places) & (steps.places <= last)

    totals, unforecast = None, np.zeros(0, np.int64)
    if sales_times is not None:
        axis.check_grain(sales_times)
        totals = add_up_actuals(
            names, matched, sales_times, axis, steps, is_complete, every is not None
        )
        if absent_forecasts != "drop":
            unforecast = for_each_origin(totals, steps, skips_zeros=absent_actuals == "zero")
    keys, row_ids = factorize(row_keys(matched, forecasts, steps, unforecast))
    series_of, step_of = np.divmod(keys, max(steps.size, 1))
    result = Result(forecasts, series_of, step_of, row_ids[: len(steps.ids)])

    models = pivot(names, result, steps, every, fills_zeros=absent_forecasts == "zero")
    if totals is None:
        values = own_actuals(names, result)
    else:
        values = joined_actuals(names, result, steps, totals, is_complete, absent_actuals)
    values[~is_complete[steps.time][result.step]] = np.nan
    backend = forecasts.backend
    columns: list[tuple[Hashable, Column]] = [
        *((name, backend.take(own, result.series)) for name, own in matched.labels.items()),
        *((name, backend.take(own, result.step)) for name, own in steps.columns),
        *((name, backend.take(own, result.series)) for name, own in kept.items()),
        *((name, backend.column(own)) for name, own in ((names.actual, values), *models)),
    ]
    if twice := repeated([name for name, _ in columns]):
        raise ValueError(f"align: the result would have two columns {twice[0]!r}. Rename one.")
    aligned: EagerFrame = backend.frame(dict(columns))
    return aligned
