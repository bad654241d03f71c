"""This module generates the retail data that the manual's examples use."""

from typing import Literal

import numpy as np
import pandas as pd

from frame_metrics._checks import check_choice
from frame_metrics._typing import Array

type ExampleTable = Literal["panel", "history", "forecasts", "sales"]

_STORES = ["east", "north", "south", "west"]
# Each category has four items, which sell about this many a month in a store.
_CATEGORIES = {"drinks": 120, "snacks": 60, "spares": 0.5, "toys": 30}
_DAYS = pd.date_range("2023-01-01", "2024-12-10")
_MONTHS = _DAYS[_DAYS.day == 1]
_FIRST_FORECAST = 12


def example_data(table: ExampleTable = "panel") -> pd.DataFrame:
    """Returns generated retail data, for trying the library. It describes no real business.

    Four stores sell 16 items. `naive` repeats the latest month, `stat` is a statistical forecast,
    and `final` is `stat` after the planners' changes. Spares often sell nothing, `final` has a gap,
    and the sales end on 10 December 2024. Something went wrong in the autumn.

    Args:
        table: `"panel"` has a row for each store, item and month of 2024, with the actual, each
            model's forecast from a month before, and 80% bands for two of them. `"history"` has
            the months of 2023. `"forecasts"` has the forecasts in long form, at lags of 1 to 3
            months, and `"sales"` has a row for each day on which an item sold.

    Examples:
        >>> example_data().columns[:9].tolist()
        ['store', 'item', 'category', 'price', 'date', 'sold', 'naive', 'stat', 'final']
    """
    check_choice("table", table, ExampleTable)
    rng = np.random.RandomState(0)  # NumPy promises that this generator's numbers never change.
    items = [(category, f"{category}-{i}") for category in _CATEGORIES for i in range(1, 5)]
    series = pd.DataFrame(
        [(store, item, category) for store in _STORES for category, item in items],
        columns=["store", "item", "category"],
    )
    series["price"] = np.tile(rng.randint(2, 20, len(items)), len(_STORES))
    category, month = series["category"].to_numpy(str)[:, None], np.arange(len(_MONTHS))

    # Arrays have a row for each series and a column for each month.
    level = series["category"].map(_CATEGORIES).to_numpy(float) * rng.uniform(0.5, 1.5, len(series))
    usual = level[:, None] * (1 + 0.25 * np.sin(2 * np.pi * (month - 3) / 12))
    promotion = np.where((category == "drinks") & (rng.random(usual.shape) < 0.25), 1.6, 1)
    is_west = series["store"].to_numpy(str)[:, None] == "west"
    demand = usual * promotion * np.where(is_west & (month >= 22), 1.7, 1)
    of_day = _MONTHS.searchsorted(_DAYS, "right") - 1
    daily = rng.poisson(demand[:, of_day] / _DAYS.days_in_month.to_numpy())
    sold = np.add.reduceat(daily, _DAYS.searchsorted(_MONTHS), axis=1).astype(float)
    sold[:, -1] = np.nan

    def forecasts(lag: int) -> dict[str, Array]:
        stat = (
            usual
            * np.where(category == "drinks", 1.15, 1)
            * rng.lognormal(0, 0.05 * lag, usual.shape)
        )
        final = stat * np.where(category == "drinks", promotion / 1.15, 1)
        final *= np.where((category == "toys") & (month >= 20), 1.6, 1)
        final[(series["store"] == "east").to_numpy(), 14] = np.nan
        return {"naive": np.roll(sold, lag, axis=1), "stat": stat.round(1), "final": final.round(1)}

    by_lag, later = {lag: forecasts(lag) for lag in (1, 2, 3)}, slice(_FIRST_FORECAST, None)
    if table == "sales":
        rows, days = daily.nonzero()
        sales = series.take(rows).assign(date=_DAYS[days], sold=daily[rows, days])
        return sales.reset_index(drop=True)
    if table == "history":
        return _by_month(series, slice(_FIRST_FORECAST), {"sold": sold})
    if table == "panel":
        columns = {"sold": sold, **by_lag[1]}
        for model, spread in (("naive", 3), ("stat", 1.3)):
            reach = spread * np.sqrt(np.maximum(columns[model], 0.5))
            columns[f"{model}-lo-80"] = (columns[model] - reach).clip(0).round(1)
            columns[f"{model}-hi-80"] = (columns[model] + reach).round(1)
        return _by_month(series, later, columns)
    parts = [
        _by_month(series, later, {"forecast": values}).assign(version=model, lag=lag)
        for lag, models in by_lag.items()
        for model, values in models.items()
    ]
    long = pd.concat(parts).dropna().reset_index(drop=True)
    long["snapshot"] = _MONTHS[_MONTHS.get_indexer(pd.Index(long["date"])) - long["lag"].to_numpy()]
    return long[["store", "item", "date", "snapshot", "version", "forecast"]]


def _by_month(series: pd.DataFrame, months: slice, columns: dict[str, Array]) -> pd.DataFrame:
    rows = series.merge(pd.DataFrame({"date": _MONTHS[months]}), how="cross")
    return rows.assign(**{name: values[:, months].ravel() for name, values in columns.items()})
