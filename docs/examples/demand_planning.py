"""A planner's reports on generated weekly sales: 6 stores, 40 items, two forecasts."""

import datetime as dt

import numpy as np
import polars as pl

import frame_metrics as fm

STORES, ITEMS, WEEKS, HORIZON = 6, 40, 116, 12


def generate():
    rng = np.random.default_rng(0)
    store, item, week = np.indices((STORES, ITEMS, WEEKS)).reshape(3, -1)
    level = rng.gamma(0.8, 4, (STORES, ITEMS))[store, item]
    seasonal = level * (1 + 0.4 * np.sin(2 * np.pi * week / 52))
    promoted = (store >= 3) & (item < 10) & (week >= WEEKS - HORIZON)  # Neither model knows.
    sales = pl.DataFrame(
        {
            "region": np.where(store < 3, "north", "south"),
            "store": [f"S{i}" for i in store],
            "aisle": np.array(["drinks", "fresh", "frozen", "home"])[item // 10],
            "item": item,
            "week": np.datetime64(dt.date(2023, 1, 2)) + np.timedelta64(7, "D") * week,
            "horizon": week - (WEEKS - HORIZON) + 1,
            "price": rng.uniform(1, 20, ITEMS)[item],
            "sold": rng.poisson(seasonal * (1 + 2 * promoted)),
            "flat": level,
            "seasonal": seasonal * rng.lognormal(0, 0.1, len(week)),
        }
    )
    return sales.filter(pl.col("horizon") < 1), sales.filter(pl.col("horizon") >= 1)


train, test = generate()
models, series = ["flat", "seasonal"], ["store", "item"]
history = fm.History(train, series, time="week", season=1, skip_leading_zeros=True)

print("By month, with intervals that treat each series as one unit")
month = pl.col("week").dt.truncate("1mo").alias("month")
print(test.metrics.regr_eval("sold", models, month, metrics="wape", ci=0.95, cluster=series))

print("By horizon, each error scaled by its own series")
print(test.metrics.regr_eval("sold", "seasonal", "horizon", metrics="mase", history=history))

print("Subtotals, each level scored on its own weekly sums")
print(
    test.metrics.regr_eval(
        "sold",
        "seasonal",
        ["region", "store"],
        metrics=["wape", "pbias"],
        totals=True,
        sum_to="week",
    )
)

print("M5's WRMSSE: each level's series weighted by their last four weeks' revenue")
recent = train.filter(pl.col("horizon") > -4)
revenue = recent.group_by(series).agg(revenue=pl.col("sold").dot("price"))
weighted = test.join(revenue, on=series)
scores = [
    weighted.metrics.regr_eval(
        "sold", models, metrics="rmsse", history=history, weights="revenue",
        sum_to=[*level, "week"], average_over=level,
    )
    for level in ([], ["region"], ["store"], ["aisle"], ["item"], series)
]  # fmt: skip
wrmsse = pl.concat(scores).group_by("model", maintain_order=True).agg(wrmsse=pl.mean("rmsse"))
print(wrmsse)

print("Which model wins in each region, and where the better one fails")
print(test.metrics.compare("sold", models, "region", cluster=series))
found = test.metrics.worst_segments(
    "sold", "seasonal", ["region", "aisle"], metric="wape", cluster=series
)
print(found.select("segment", "n", "wape", "wape_rest", "p_value"))
