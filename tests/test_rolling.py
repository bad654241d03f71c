"""`fm.rolling`: each window equals a separate call on its rows."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from backends import PANDAS, check, close, thresholds
from hypothesis import given
from hypothesis import strategies as st

import frame_metrics as fm

METRICS = ["wape", "rmse", "max_error", "r2"]


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"store": rng.integers(0, 2, 300), "item": rng.integers(0, 12, 300)})
    frame["day"] = np.datetime64("2024-01-01", "us") + rng.choice(
        [0, 1, 2, 3, 5, 8, 9, 30], 300
    ).astype("m8[D]")
    frame["y"] = rng.poisson(4, 300)
    return frame.assign(
        p=np.where(rng.random(300) < 0.1, np.nan, frame["y"] + rng.normal(size=300))
    )


def check_each_window(table, frame, by, span, score):
    expected_keys = frame[[*by, "day"]].drop_duplicates().sort_values([*by, "day"])
    models = len(table["day"]) // len(expected_keys)
    assert table["day"][::models] == expected_keys["day"].tolist()
    for i, keys in enumerate(expected_keys.to_dict("records")):
        inside = (frame["day"] > keys["day"] - span) & (frame["day"] <= keys["day"])
        alone = score(frame[inside & (frame[by] == [keys[key] for key in by]).all(axis=1)])
        for name, values in alone.items():
            if name not in ("q_value", "verdict"):  # They look across the groups.
                assert table[name][models * i : models * (i + 1)] == close(values, rel=1e-7), name


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sum_to": "item"},
        {"sum_to": "day"},
        {"average_over": "item", "weights": "item"},
        {"sum_to": ["item", "day"], "average_over": "item"},
        {"ci": 0.9, "cluster": "item", "metrics": "wape"},
        {"ci": 0.9, "cluster": False, "metrics": "rmse"},
    ],
    ids=str,
)
def test_windows_with_every_option(backend, sales, options):
    options = {"metrics": METRICS} | options
    data = {name: sales[name].to_numpy() for name in sales}
    table = backend.eval(data, by=["store", fm.rolling("day", "4d")], **options)
    check_each_window(
        table, sales, ["store"], pd.Timedelta("4D"), lambda rows: PANDAS.eval(rows, **options)
    )


@given(
    days=st.lists(st.integers(0, 40), min_size=1, max_size=40),
    span=st.integers(1, 50),
    in_units=st.booleans(),
    entries=st.sampled_from([1, 5, 1000]),
)
def test_any_days_and_any_window(days, span, in_units, entries):
    rows = np.arange(len(days))
    frame = pd.DataFrame(
        {"day": days, "store": rows % 2, "item": rows % 3, "y": rows**2 % 7, "p": rows}
    )
    options = {"metrics": METRICS, "average_over": "item" if in_units else None}
    with thresholds(window_entries=entries):
        table = PANDAS.eval(frame, by=["store", fm.rolling("day", f"{span}i")], **options)
    check_each_window(table, frame, ["store"], span, lambda own: PANDAS.eval(own, **options))


def test_models_are_compared_in_each_window(local, sales):
    frame, options = sales.assign(b=sales["y"] + 1.0, c=4.0), {"cluster": False, "metric": "mae"}
    data = {name: frame[name].to_numpy() for name in frame}
    table = local.call(fm.compare, data, "y", list("pbc"), fm.rolling("day", "4d"), **options)
    check_each_window(
        table,
        frame,
        [],
        pd.Timedelta("4D"),
        lambda rows: PANDAS.call(fm.compare, rows, "y", list("pbc"), **options),
    )
    data["c"] = np.where(frame["day"] < "2024-01-03", np.nan, 4)
    with pytest.raises(
        ValueError, match="'c' predicts too few rows of some windows.*missing='common'"
    ):
        local.call(fm.compare, data, "y", list("pbc"), fm.rolling("day", "4d"))


@pytest.mark.parametrize("spike", [np.inf, 1e300])
def test_a_wild_day_leaves_no_trace(backend, spike):
    p = [1, spike, 0.1, 0.2, 0.4, 0.8]
    table = backend.eval(
        {"t": range(6), "y": [0] * 6, "p": p}, by=fm.rolling("t", "2i"), metrics="mae"
    )
    check(table, mae=[1, spike / 2, spike / 2, 0.15, 0.3, 0.6])


def test_totals_nulls_and_the_order_of_keys(local):
    data = {"k": [1, 2, 1, 2], "t": [1, 1, 2, None], "y": [0] * 4, "p": [1, 3, 5, 7]}
    table = local.eval(data, by=[fm.rolling("t", "2i"), "k"], totals=True)
    check(
        table,
        t=[1, 1, 2, None, 1, 2, None, None],
        k=[1, 2, 1, 2, *[None] * 4],
        mae=[1, 3, 3, 7, 2, 3, 7, 4],
    )


def test_days_and_months_follow_the_calendar(local):
    paris = [
        dt.datetime(2024, 3, 30, tzinfo=ZoneInfo("Europe/Paris")) + dt.timedelta(d)
        for d in range(3)
    ]
    data = {"t": paris, "y": [0] * 3, "p": [1] * 3}
    check(local.eval(data, by=fm.rolling("t", "1d")), n=[1, 1, 1])
    check(local.eval(data, by=fm.rolling("t", "24h")), n=[1, 1, 2])
    data["t"] = [dt.date(2024, 2, 29), dt.date(2024, 3, 28), dt.date(2024, 3, 31)]
    check(local.eval(data, by=fm.rolling("t", "1mo")), n=[1, 2, 2])


def test_no_rows(local):
    assert local.eval({name: np.zeros(0) for name in "typ"}, by=fm.rolling("t", "2i"))["n"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "medae"}, "medae has none that merge"),
        ({"metrics": "error_share"}, "windows overlap"),
        ({"by": None, "sum_to": fm.rolling("t", "2i")}, "sum_to: a row is in many windows"),
        ({"by": fm.rolling("t", "2d")}, "does not suit times that are numbers"),
    ],
)
def test_what_does_not_merge_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        PANDAS.eval({"t": [1], "y": [1], "p": [1]}, **{"by": fm.rolling("t", "2i")} | options)


@pytest.mark.parametrize("frequency", ["MS", "ME", "BME", "WOM-1MON"])
@pytest.mark.parametrize("months", [1, 3])
def test_monthly_times_count_by_month(local, frequency, months):
    times = list(pd.date_range("2023-01-01", periods=14, freq=frequency).to_pydatetime())
    table = local.eval(
        {"t": times, "y": [1] * 14, "p": [2] * 14}, by=fm.rolling("t", f"{months}mo")
    )
    assert table["n"] == [min(i + 1, months) for i in range(14)]


def test_windows_need_times_that_can_be_subtracted():
    with pytest.raises(ValueError, match="202251 look like a year followed by its period"):
        PANDAS.eval({"t": [202251, 202252, 202301], "y": 1, "p": 2}, by=fm.rolling("t", "3i"))
    with pytest.raises(TypeError, match="along times, not along bins"):
        fm.rolling(fm.bins("t", "1w"), "2w")
