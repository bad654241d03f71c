"""`align`, against plain loops over dicts. No sale is lost, and bad input is named."""

import datetime as dt
from collections import Counter
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import PANDAS, Backend, as_lists, check, check_same, close

import frame_metrics as fm


@pytest.fixture(params=product(["pandas", "polars"], repeat=2), ids="-".join)
def align(request):
    """Aligns two dicts of columns, in each mix of backends."""
    own, theirs = map(Backend, request.param)

    def run(forecasts, actuals=None, predicted="p", **options):
        frame, actuals = own.frame(forecasts), actuals and theirs.frame(actuals)
        aligned = frame.metrics.align("y", predicted, actuals=actuals, **{"time": "t"} | options)
        assert type(aligned) is type(frame)
        return as_lists(aligned)

    return run


def month(number, day=1):
    return dt.datetime(2024 + (number - 1) // 12, (number - 1) % 12 + 1, day)


def columns(names, rows):
    return dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True))


def test_a_planners_tables(align):
    forecasts = columns(
        "item t made version p",
        [
            ("b", month(2), month(1, 20), "stat", 5), ("b", month(2), month(1, 20), "final", 6),
            ("b", month(2), month(2, 1), "final", 7), ("c", month(2), month(1, 20), "stat", 1),
            ("b", month(3), month(1, 20), "stat", 8),
        ],
    )  # fmt: skip
    sales = columns(
        "item t y kind",
        [
            ("b", month(1), 9, "x"), ("b", month(2, 3), 2, "x"), ("b", month(2, 29), 3, None),
            ("a", month(2, 9), 4, "z"), ("b", month(3, 2), 1, "x"),
        ],
    )  # fmt: skip
    table = align(
        forecasts, sales, series="item", origin="made", model="version", every="1mo", keep="kind",
        absent_actuals="zero",
    )  # fmt: skip
    assert list(table) == ["item", "t", "made", "lag", "kind", "y", "stat", "final"]
    check(table, item=list("aabbbc"), lag=[1, 0, 1, 0, 2, 1], kind=[*"zzxxx", None])
    check(table, y=[4, 4, 5, 5, None, 0], stat=[None, None, 5, None, 8, 1])
    check(table, final=[None, None, 6, 7, None, None], t=[*[month(2)] * 4, month(3), month(2)])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("absent", ["missing", "zero"])
def test_no_sale_is_lost_and_zero_rows_change_nothing(align, seed, absent):
    rng, days = (
        np.random.default_rng(seed),
        pd.date_range("2024-01-01", "2024-06-30").to_pydatetime(),
    )
    dense = [
        (store, item, day, int(rng.poisson(0.03 * item)) + (day in days[[0, -1]] and item == 1))
        for store, item, day in product("ns", range(5), days)
    ]
    made = [
        (store, item, month(origin + lag), month(origin), model, rng.random())
        for store, item, origin, lag, model in product("ns", range(1, 7), (1, 2, 4), (0, 2), "ab")
        if rng.random() < 0.7
    ]
    forecasts = columns(
        "store item t origin model p", [made[i] for i in rng.permutation(len(made))]
    )
    options = {"series": ["store", "item"], "origin": "origin", "model": "model", "every": "1mo"}
    options |= {"absent_actuals": "zero", "absent_forecasts": absent}
    table, whole = (
        align(forecasts, columns("store item t y", rows), **options)
        for rows in ([row for row in dense if row[-1]], dense)
    )
    assert table == whole
    sold, aligned = Counter(), Counter()
    for time, origin in set(zip(forecasts["t"], forecasts["origin"], strict=True)):
        sold[origin] += sum(y for _, _, day, y in dense if day.month == time.month)
    for origin, y in zip(table["origin"], table["y"], strict=True):
        aligned[origin] += y
    assert aligned == sold
    keys = list(zip(*(table[name] for name in ("store", "item", "t", "origin")), strict=True))
    assert keys == sorted(set(keys))
    assert all(table[model][keys.index(tuple(key))] == p for *key, model, p in made)


def test_absent_rows(align):
    forecasts = {"k": [1, 1, 1, 1, 1], "t": [0, 1, 2, 3, 4], "p": [5] * 5}
    sales = {"k": [1, 1, 2], "t": [1, 3, 2], "y": [7, None, 9]}

    def table(**options):
        return align(forecasts, sales, series="k", **options)

    with pytest.raises(ValueError, match="1 forecasts have no row.* k=1, t=2.*'zero'.*'missing'"):
        table()
    check(table(absent_actuals="zero"), y=[None, 7, 0, None, None, 9], p=[5] * 5 + [None])
    check(table(absent_actuals="zero", through=4), y=[None, 7, 0, None, 0, 9])
    check(table(absent_actuals="zero", through=1), y=[None, 7, None, None, None])
    check(table(absent_actuals="missing", absent_forecasts="zero"), p=[5] * 5 + [0])
    check(table(absent_actuals="missing", absent_forecasts="drop"), y=[None, 7, None, None, None])


def test_a_model_that_skipped_a_step_did_not_forecast_zero(align):
    forecasts = {
        "k": [1, 2, 1, 1],
        "t": [1, 1, 1, 2],
        "m": list("aaba"),
        "p": [3] * 4,
        "y": [1] * 4,
    }
    check(align(forecasts, series="k", model="m", absent_forecasts="zero"), b=[3, None, 0])


@pytest.mark.parametrize(
    ("first", "last", "frequency", "options", "complete"),
    [
        ("2024-01-01", "2024-03-31", "D", {}, [1, 2, 3]),
        ("2024-01-02", "2024-03-30", "D", {}, [2]),
        ("2024-01-01", "2024-03-29", "B", {}, [1, 2, 3]),
        ("2024-01-01", "2024-03-01", "MS", {}, [1, 2, 3]),
        ("2024-01-31", "2024-03-31", "ME", {}, [1, 2, 3]),
        ("2024-01-01", "2024-03-01", "D", {}, [1, 2]),
        ("2024-01-01", "2024-03-31 12:00", "h", {}, [1, 2]),
        ("2024-01-01 09:00", "2024-03-29 16:00", "bh", {}, [1, 2, 3]),
        ("2024-01-01", "2024-03-20", "D", {"through": "2024-03"}, [1, 2, 3]),
        ("2024-01-01", "2024-03-20", "D", {"through": dt.date(2024, 3, 31)}, [1, 2, 3]),
        ("2024-01-01", "2024-03-31", "D", {"through": "2024-02-01"}, [1, 2]),
        ("2024-01-01", "2024-03-02", "D", {"through": "2024-03-01"}, [1, 2]),
        ("2024-01-01", "2024-03-31", "D", {"through": "2024-02-28"}, [1]),
        ("2024-01-01", "2024-03-01", "MS", {"through": "2024-02-01"}, [1, 2]),
    ],
)
def test_only_whole_periods_have_actuals(align, first, last, frequency, options, complete):
    times = pd.date_range(first, last, freq=frequency)
    sales = {"t": list(times.to_pydatetime()), "y": [1] * len(times)}
    table = align(
        {"t": [month(m) for m in range(5)][1:], "p": [1] * 4}, sales, every="1mo", **options
    )
    check(table, y=[(times.month == m).sum() if m in complete else None for m in range(1, 5)])


def test_weeks_can_start_on_sunday(align):
    days = list(pd.date_range("2024-01-07", periods=14).to_pydatetime())
    sales, forecasts = {"t": days, "y": range(14)}, {"t": days[::7], "p": [1, 1]}
    check(align(forecasts, sales, every="1w", start="2023-12-31"), t=days[::7], y=[21, 70])


def test_periods_follow_the_forecasts_clock(align):
    hours = pd.date_range("2023-10-27 22:00", periods=73, freq="h", tz=dt.UTC).to_pydatetime()
    local = [hour.astimezone(ZoneInfo("Europe/Berlin")) for hour in hours]
    sales = {"t": list(hours), "y": range(73)}
    table = align({"t": [local[0], local[24], local[49]], "p": [1] * 3}, sales, every="1d")
    check(table, y=[sum(range(24)), sum(range(24, 49)), sum(range(49, 73))])
    check(align({"t": local[25:29], "p": [1] * 4}, sales, every="1h"), y=[25, 26, 27, 28])


def test_it_only_pivots_a_frame_that_has_the_actual(align):
    days = [dt.date(2024, 1, day) for day in (3, 3, 4, 1)]
    forecasts = {"t": days[:3], "o": days[3:] * 3, "m": list("zaz"), "y": [1, None, 2]}
    table = align(
        forecasts | {"lo": [1, 2, 3], "hi": [4, 5, 6]}, None, ["lo", "hi"], origin="o", model="m"
    )
    assert list(table) == ["t", "o", "lag", "y", "z_lo", "z_hi", "a_lo", "a_hi"]
    check(table, lag=[dt.timedelta(2), dt.timedelta(3)], y=[1, 2], a_hi=[5, None])


def test_keys_keep_their_types_and_match_by_value():
    forecasts = pd.DataFrame({"k": pd.Categorical(["b"]), "id": np.int8([1]), "t": 1, "p": 1})
    sales = pl.DataFrame({"k": ["a", "b", None], "id": [300.0, 1.0, 2.0], "t": 1, "y": [3, 4, 5]})
    options = {"series": ["k", "id"], "time": "t"}
    table = fm.align(forecasts.set_index("k"), "y", "p", actuals=sales, **options)
    assert table["k"].dtype == "category"
    check(as_lists(table), k=["b", "a", None], id=[1, 300, 2], y=[4, 3, 5])
    forecasts = pl.DataFrame({"k": pl.Series(["b"], dtype=pl.Enum(["b"])), "id": 1, "t": 1, "p": 1})
    table = fm.align(forecasts, "y", "p", actuals=sales, **options)
    assert (table.dtypes[:2], table["y"].to_list()) == ([pl.Enum(["b", "a"]), pl.Int32], [4, 3, 5])


def test_no_rows(align):
    empty = {name: np.zeros(0, int) for name in "ktyp"}
    some = {name: [1] for name in "ktyp"}
    assert align(empty, some, series="k")["y"] == []
    check(align(some, empty, series="k"), y=None, p=1)


DAYS = [dt.date(2024, 1, 1) + dt.timedelta(i) for i in range(70)]
MONTHS = [dt.date(2024, m, 1) for m in (1, 2)]
ENDS = [dt.date(2023, 12, 31), dt.date(2024, 1, 31), dt.date(2024, 2, 29)]


@pytest.mark.parametrize(
    ("forecasts", "sales", "options", "message"),
    [
        ({"t": [1, 1]}, {}, {}, "1 rows repeat a forecast, such as k=a, t=1.*origin= or model="),
        ({}, {"t": [1, 1]}, {}, "repeat a series and time, such as k=a, t=1.*every='1i'"),
        ({"k": [7, 7]}, {}, {}, "'k' holds numbers in the forecasts, such as 7, and text.*astype"),
        ({"k": ["A", "A"]}, {}, {}, "no series is in both tables.* k='A'.* k='a'"),
        ({}, {"t": ["2024-01", "2024-02"]}, {}, "in the actuals, as in t=2024-01.*pd.to_datetime"),
        ({}, {"t": MONTHS}, {}, "holds dates in the actuals, such as 2024-01-01, but"),
        ({}, {"t": [1, None]}, {}, "1 rows of the actuals have no 't'.* k=a, t=None"),
        ({"c": ["x", "z"]}, {}, {"keep": "c"}, "series k=a has both .*Add it to series="),
        ({"c": ["x", "x"]}, {"c": ["z", "z"]}, {"keep": "c"}, "has both 'x' and 'z'"),
        ({}, {}, {"keep": "c"}, "keep, in the forecasts: the frame has no column 'c'"),
        ({"m": ["y", "b"]}, {}, {"model": "m"}, "two columns 'y'"),
        ({}, {"y": ["1,5", "2"]}, {}, "actual, in the actuals: column 'y' holds text"),
        ({"t": MONTHS}, {"t": DAYS}, {}, "most sales would be lost.*every='1mo'.*every='1d'"),
        ({"t": MONTHS}, {"t": ENDS}, {}, "no time is in both tables.*every='1mo'"),
        ({"t": DAYS[:2]}, {"t": DAYS[::7]}, {"every": "1d"}, "actuals come every '1w'"),
        ({}, {}, {"every": "1mo"}, "every: '1mo' does not suit times that are numbers"),
        ({}, {}, {"absent_actuals": "drop"}, "absent_actuals='drop' is not known"),
    ],
)
def test_bad_input(align, forecasts, sales, options, message):
    rows = len(sales.get("t", "12"))
    sales = {"k": ["a"] * rows, "t": [1, 2], "y": [1] * rows} | sales
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        align({"k": ["a", "a"], "t": [1, 2], "p": [1, 1]} | forecasts, sales, series="k", **options)


def test_other_refusals():
    frame = pl.DataFrame({"t": [1, 1], "m": ["a", "b"], "y": [1, 2], "p": 1})
    with pytest.raises(
        ValueError, match="disagree on 'y'. One is t=1, m=a, y=1, and another has 2"
    ):
        fm.align(frame, "y", "p", time="t", model="m")
    with pytest.raises(TypeError, match="the forecasts are a LazyFrame.* collect"):
        frame.lazy().metrics.align("y", "p", time="t")


def test_car_parts_as_a_table_of_sales(published):
    test = pd.DataFrame(published("carparts_test.parquet")).dropna(subset=["y", "snaive"])
    sales, forecasts = test.loc[test["y"] > 0, ["unique_id", "ds", "y"]], test.drop(columns="y")
    options = {"series": "unique_id", "time": "ds", "absent_actuals": "zero"}
    aligned = fm.align(forecasts, "y", "snaive", actuals=sales, **options)
    table, whole = (
        PANDAS.eval(f, "y", "snaive", metrics=["wape", "pbias"]) for f in (aligned, test)
    )
    check_same(table, whole)
    assert table["wape"] == close([1.5999522], rel=1e-6)


def test_the_example_tables_hold_the_same_data():
    forecasts, sales, panel = map(fm.example_data, ("forecasts", "sales", "panel"))
    aligned = forecasts.metrics.align(
        "sold", "forecast", actuals=sales, series=["store", "item"], time="date", origin="snapshot",
        model="version", every="1mo", keep=["category", "price"], absent_actuals="zero",
    )  # fmt: skip
    names = list(panel)[:9]
    assert as_lists(aligned.query("lag == 1")[names]) == as_lists(panel[names])
