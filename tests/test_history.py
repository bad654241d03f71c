import datetime as dt
import math
from unittest import mock
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import PANDAS, check, check_same, close, in_child, thresholds
from hypothesis import given
from hypothesis import strategies as st

import frame_metrics as fm
from frame_metrics._history import timeline

SCALED = ["mase", "rmsse", "nmse", "nmae"]


def one_series(host, times, values, season, **options):
    """The scale, as the MASE of an error of 1 shows it."""
    history = fm.History(host.frame({"t": times, "y": values}), time="t", season=season, **options)
    [mase] = host.eval({"y": [1], "p": [0]}, metrics="mase", history=history)["mase"]
    return mase and 1 / mase


def test_each_row_is_scaled_by_its_own_series(backend):
    train = {
        "id": ["a"] * 4 + ["flat"] * 3 + ["short"] + [None] * 2,
        "t": [4, 1, 3, 2, 1, 2, 3, 1, 1, 2],
        "y": [4, 1, 3, 2, 5, 5, 5, 1, 0, 10],
    }
    test = {
        "store": [1, 1, 1, 2, 2],
        "id": ["a", None, "flat", "short", "new"],
        "t": [5] * 5,
        "y": [10] * 5,
        "p": [8, 5, 9, 7, 0],
    }
    history = fm.History(pl.DataFrame(train), "id", "t", 1)
    table = backend.eval(test, by="store", metrics=["mae", *SCALED], history=history)
    assert list(table)[:5] == ["store", "n", "n_missing", "n_zero", "n_unscaled"]
    check(table, n=[3, 2], n_unscaled=[1, 2], mae=[8 / 3, 6.5], mase=[1.25, None])
    check(
        table, rmsse=[math.sqrt(4.25 / 2), None], nmse=[30 / 106.25, 9 / 81], nmae=[8 / 17.5, 1 / 3]
    )


def test_short_flat_and_null_histories(local):
    assert one_series(local, [1, 2, 3], [1, 2, 4], 4) is None
    assert one_series(local, [1, 2, 3], [5, 5, 5], 1) is None
    assert one_series(local, [1, 2, 3], [5, math.inf, 5.0], 1) is None
    assert one_series(local, [1, 2, 3, 4, 5], [1, None, 9, 6, 5], 1) == close(2)
    assert one_series(local, [1, 2, 3, 4, 5], [0, 0, 6, 0, 2], 1, skip_leading_zeros=True) == close(
        4
    )


def test_nmse_needs_only_the_training_values(local):
    history = fm.History(local.frame({"y": [1, 3, None]}))
    check(
        local.eval({"y": [4, 0], "p": [3, 3]}, metrics=["nmse", "nmae"], history=history),
        nmse=1.25,
        nmae=1,
    )
    with pytest.raises(ValueError, match="History needs time and season"):
        local.eval({"y": [4], "p": [3]}, metrics="mase", history=history)


@given(
    series=st.lists(
        st.lists(st.none() | st.integers(0, 3), min_size=1, max_size=12), min_size=1, max_size=4
    ),
    season=st.integers(1, 3),
    as_duration=st.booleans(),
    skip=st.booleans(),
    data=st.data(),
)
def test_scales_match_a_plain_loop_at_every_cutoff(eager, series, season, as_duration, skip, data):
    rows = [
        (i, t, v if v is None else v * 10.0 ** (9 - 3 * i))
        for i, own in enumerate(series)
        for t, v in enumerate(own)
    ]
    shuffled = data.draw(st.permutations(rows) | st.just(rows))
    train = {
        name: np.array(column, float)
        for name, column in zip(("id", "t", "y"), zip(*shuffled, strict=True), strict=True)
    }
    asked = [(i, cutoff) for i in range(len(series)) for cutoff in (-1, 2, 5.5, 20)]
    test = {"id": [i for i, _ in asked], "c": [float(c) for _, c in asked]}
    history = fm.History(
        eager.frame(train),
        "id",
        "t",
        f"{season}i" if as_duration else season,
        "c",
        skip_leading_zeros=skip,
    )
    with thresholds(history_rows=7):
        table = eager.eval(
            test | {"y": [1] * len(asked), "p": [0] * len(asked)},
            by=["id", "c"],
            metrics="rmsse",
            history=history,
        )
    expected = []
    for i, cutoff in asked:
        seen = [v for own, t, v in rows if own == i and t <= cutoff]
        while skip and seen and not seen[0]:
            seen.pop(0)
        squares = [
            (a - b) ** 2 for a, b in zip(seen, seen[season:], strict=False) if None not in (a, b)
        ]
        expected.append((len(squares) / sum(squares)) ** 0.5 if any(squares) else None)
    assert table["rmsse"] == close(expected, abs=0)


@pytest.mark.parametrize("order", ["series", "time", "shuffled", "series, time falling"])
def test_long_histories_in_any_order(eager, order):
    rng = np.random.default_rng(0)
    y = rng.poisson(3, (300, 400))
    train = pd.DataFrame(
        {"id": rng.permutation(300).repeat(400), "t": np.tile(np.arange(400), 300), "y": y.ravel()}
    )
    test = {"id": train["id"].to_numpy()[::400], "row": range(300), "y": [1] * 300, "p": [0] * 300}
    rows = {
        "series": train.index,
        "time": train["t"].argsort(kind="stable"),
        "shuffled": rng.permutation(len(train)),
        "series, time falling": train.index[::-1],
    }[order]
    history = fm.History(eager.frame({c: train[c].to_numpy()[rows] for c in train}), "id", "t", 7)
    table = eager.eval(test, by="row", metrics="mase", history=history)
    check(table, mase=(1 / np.abs(y[:, 7:] - y[:, :-7]).mean(axis=1)).tolist())


def test_holes_need_a_duration(eager):
    days = [dt.date(2024, 1, d) for d in (1, 2, 3, 5, 8, 9, 12)]
    values = [1, 2, 3, 4, 3, 6, 10]
    with pytest.raises(
        ValueError, match="hole in time from 2024-01-03 to 2024-01-05.*holes='zero'"
    ):
        one_series(eager, days, values, 7)
    assert (
        one_series(eager, days, values, "7d") == one_series(eager, days, values, "1w") == close(4)
    )
    assert one_series(eager, days, values, 1, holes="ignore") == close(11 / 6)


def test_calendar_grids(eager):
    ends = list(pd.date_range("2023-01-31", periods=15, freq="ME").date)
    values = list(range(15))
    assert one_series(eager, ends, values, 12) == one_series(eager, ends, values, "1y") == close(12)
    assert one_series(eager, ends[:4], [0, 1, 3, 9], "1mo") == close(3)
    with pytest.raises(ValueError, match="hole in time"):
        one_series(eager, ends[:3] + ends[4:], values[1:], 12)
    # The clocks change on the 31st, so one of these days has 23 hours.
    zoned = [
        dt.datetime(2024, 3, 29, tzinfo=ZoneInfo("Europe/Paris")) + dt.timedelta(d)
        for d in range(5)
    ]
    values = [0, 1, 3, 6, 10]
    assert one_series(eager, zoned, values, 2) == one_series(eager, zoned, values, "2d") == close(5)
    assert one_series(eager, zoned, values, "48h") == close(5)


def test_pandas_periods_and_index_levels():
    train = pd.DataFrame(
        {"y": [1, 2, 4]}, pd.period_range("2024-01", periods=3, freq="M", name="t")
    )
    history = fm.History(train, time="t", season="2mo")
    check(PANDAS.eval({"y": [3], "p": [0]}, metrics="mase", history=history), mase=1)


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        ({"t": [1, 2, 2]}, {}, r"duplicate times in a series, such as id='a', t=2"),
        ({"t": ["1", "2", "10"]}, {}, "column 't' holds text, which does not give an order"),
        ({"t": [1, None, 3]}, {}, "column 't' has missing values"),
        ({"t": [1, 2, 4]}, {}, "reaches into the scored frame's times in 1 series, such as id='a'"),
        ({"id": [1, 1, 1]}, {}, "matches no series .* it has id=1, and the frame has id='a'"),
        ({"y": ["1", "2", "3"]}, {}, "History: column 'y' holds text"),
        ({"t": [dt.date(2024, 1, d) for d in (1, 2, 3)]}, {}, "History's times are dates, but"),
        ({}, {"season": "7d"}, "does not suit times that are numbers"),
        ({}, {"season": 0}, "season must be"),
        ({}, {"cutoff": "cut"}, "cutoff: the frame has no column 'cut'"),
    ],
)
def test_bad_histories(local, train, options, message):
    train = local.frame({"id": ["a"] * 3, "t": [1, 2, 3], "y": [1, 2, 3]} | train)
    test = {"id": ["a"], "t": [4], "y": [1], "p": [0]}
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        local.eval(
            test, metrics="mase", history=fm.History(train, "id", "t", **{"season": 1} | options)
        )


@pytest.mark.parametrize("zone", [None, dt.UTC])
def test_overlap_is_refused_unless_meant(backend, zone):
    days = [
        dt.datetime(2024, 1, d, tzinfo=zone) if zone else dt.date(2024, 1, d) for d in (1, 2, 3, 4)
    ]
    train = pl.DataFrame({"t": days, "y": [0, 1, 4, 12]})
    test = {"t": days[2:], "cut": days[1:3], "y": [4, 12], "p": [2, 4]}

    def mase(**options):
        history = fm.History(train, time="t", season=1, **options)
        return backend.eval(test, metrics="mase", history=history)["mase"]

    with pytest.raises(ValueError, match="reaches into the scored frame's times"):
        mase()
    assert mase(in_sample=True) == close([5 / 4])
    assert mase(cutoff="cut") == close([(2 / 1 + 8 / 2) / 2])


def test_rows_without_a_forecast_are_no_overlap(local):
    history = fm.History(local.frame({"t": [1, 2], "y": [0, 2]}), time="t", season=1)
    whole = {"t": [1, 2, 3], "y": [0, 2, 5], "p": [None, None, 4]}
    check(local.eval(whole, metrics="mase", history=history), mase=0.5, n_missing=2)


def test_history_is_summed_to_each_level(backend):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        [(s, i, w) for s in "ab" for i in range(3) for w in range(9)],
        columns=["store", "item", "week"],
    )
    frame["y"], frame["p"] = rng.poisson(5, 54), 5.0
    train, test = frame[frame["week"] < 6], frame[frame["week"] >= 6]
    history = fm.History(train, ["store", "item"], "week", 1)
    data = {name: test[name].tolist() for name in test}
    table = backend.eval(
        data, by="store", totals=True, sum_to="week", metrics=SCALED, history=history
    )
    for rows, keys in ((slice(0, 2), ["store"]), (slice(2, 3), [])):
        past, future = (
            f.groupby([*keys, "week"], as_index=False)[["y", "p"]].sum() for f in (train, test)
        )
        alone = PANDAS.eval(
            future, by=keys, metrics=SCALED, history=fm.History(past, keys, "week", 1)
        )
        check_same(
            {name: table[name][rows] for name in SCALED}, {name: alone[name] for name in SCALED}
        )
    with pytest.raises(ValueError, match=r"needs its time \('week'\) among the keys of sum_to"):
        backend.eval(data, sum_to="store", metrics="mase", history=history)


def test_history_follows_a_grouper_into_weeks():
    days = pd.date_range("2024-01-01", periods=28)
    frame = pd.DataFrame({"day": days, "y": np.repeat([1, 2, 5, 6], 7), "p": 5})
    history = fm.History(frame[:21], time="day", season=1)
    weekly = pd.Grouper(key="day", freq="W")
    check(PANDAS.eval(frame[21:], sum_to=weekly, metrics="mase", history=history), mase=0.5)


def test_one_history_computes_its_scales_once(local):
    history = fm.History(
        local.frame({"id": [1, 1, 2, 2], "t": [1, 2] * 2, "y": [0, 2, 0, 4]}), "id", "t", 1
    )
    check(local.eval({"id": [1], "y": [1], "p": [0]}, metrics="mase", history=history), mase=0.5)
    with mock.patch.object(timeline.Timeline, "chunks", side_effect=AssertionError):
        check(
            local.eval({"id": [2], "y": [1], "p": [0]}, metrics="rmsse", history=history),
            rmsse=0.25,
        )


def test_a_remote_history_is_not_collected(duckdb):
    with pytest.raises(NotImplementedError, match="never collected unasked"):
        fm.History(duckdb.sql("SELECT 1 AS y"))


def test_a_period_is_seen_only_once_its_last_row_is():
    train = pd.DataFrame({"t": pd.date_range("2020-01-01", "2020-06-30")})
    train["y"] = np.where(train["t"] > "2020-04-15", 1000, train["t"].dt.month)
    test = {
        "t": pd.to_datetime(["2020-05-05"]),
        "c": pd.to_datetime(["2020-04-15"]),
        "y": [31],
        "p": [0],
    }
    for freq in ("MS", "ME"):
        history = fm.History(train, time="t", season=1, cutoff="c")
        grain = [pd.Grouper(key="t", freq=freq), "c"]
        check(PANDAS.eval(test, sum_to=grain, metrics="mase", history=history), mase=1)


@pytest.mark.parametrize("y", [[0.1, 0.2, 0.3, 0.3, 0.2, 0.1], [0.1, 0.2, -0.3, 0, 0, 0]])
def test_rounding_in_sums_is_no_variation(local, y):
    rows = {"id": [1, 2, 3] * 2, "t": [1, 1, 1, 2, 2, 2], "y": np.array(y), "p": [1] * 6}
    history = fm.History(local.frame(rows), "id", "t", 1, in_sample=True)
    table = local.eval(rows, sum_to="t", metrics=["mase", "r2"], history=history)
    check(table, mase=None, r2=None, n_unscaled=2)


def test_a_constant_history_has_exactly_its_mean(local):
    history = fm.History(local.frame({"y": [None, 0.1, 0.1, 0.1]}))
    table = local.eval(
        {"y": [0.1, 0.1], "p": [0.2, 0.1]}, metrics=["nmse", "nmae"], history=history
    )
    check(table, nmse=None, nmae=None)


def test_a_sum_is_scaled_by_the_series_in_it(backend):
    train = {"id": list("aaabbb"), "t": [1, 2, 3] * 2, "y": [1, 2, 1, 100, 200, 100]}
    options = {
        "metrics": "mase",
        "sum_to": "t",
        "history": fm.History(PANDAS.frame(train), "id", "t", 1),
    }
    test = {"id": list("aab"), "t": [4, 5, 5], "lag": [1, 2, 2], "y": [2, 2, 100], "p": [1, 1, 0]}
    check(backend.eval(test, by="lag", **options), mase=[1, 1])
    check(backend.eval(test | {"p": [1, 1, None]}, **options), mase=1)


def test_a_history_is_priced_too(local):
    train = {"t": [1, 2, 3], "y": [1, 2, 1], "price": [2, 3, 2]}
    test, options = {"y": [1], "p": [3], "price": [6]}, {"metrics": "mase", "price": "price"}
    check(
        local.eval(test, history=fm.History(local.frame(train), time="t", season=1), **options),
        mase=3,
    )
    del train["price"]
    with pytest.raises(KeyError, match="the history needs the price too"):
        local.eval(test, history=fm.History(local.frame(train), time="t", season=1), **options)


@pytest.mark.sweep
def test_calls_leave_nothing_behind():
    """It runs in a process of its own, where no other test's threads allocate."""
    grown = in_child("""
        import gc, tracemalloc

        frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20_000), "p": 0, "q": 1})
        frame["y"] = frame.index % 11
        history = fm.History(frame[:-700], time="day", season=1)

        def memory_after(calls):
            for _ in range(calls):
                weekly = pd.Grouper(key="day", freq="W")
                fm.regr_eval(frame[-14:], "y", "p", sum_to=weekly, metrics="mase", history=history)
                fm.compare(frame[-14:], "y", ["p", "q"], sum_to=weekly, average_over=weekly)
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        memory_after(1)
        tracemalloc.start()
        print(-memory_after(2) + memory_after(5))
    """)
    assert int(grown) < 50_000


def test_only_the_time_key_is_applied_to_the_history(eager):
    frame = eager.frame({"k": [1, 2], "t": [1, 2], "y": [1, 3], "p": [0, 0]})
    options = {"metrics": "mase", "history": fm.History(frame, time="t", season=1, in_sample=True)}
    table = fm.regr_eval(frame, "y", "p", frame["k"] * 2, sum_to="t", **options)
    assert list(table["mase"]) == [0.5, 1.5]
    with pytest.raises(TypeError, match="is a Series, which cannot be applied to the history"):
        fm.regr_eval(frame, "y", "p", sum_to=frame["t"] // 2, **options)
