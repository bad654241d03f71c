"""`fm.bins`, against a plain loop over filtered rows."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import PANDAS, as_lists, check, check_same

import frame_metrics as fm


def texts(table, name="x"):
    return [None if label is None else str(label).replace(".0", "") for label in table[name]]


def test_edges_close_on_the_right_and_lose_no_row(backend):
    x = [-np.inf, 18, 18.5, 65, 66, np.inf, None, np.nan]
    table = backend.eval({"x": x, "y": [0] * 8, "p": range(8)}, by=fm.bins("x", [18, 65, 100]))
    assert texts(table) == ["(-inf, 18]", "(18, 65]", "(65, 100]", "(100, inf]", None]
    check(table, mae=[0.5, 2.5, 4, 5, 6.5])


def test_a_range_is_an_ordered_interval_in_pandas():
    table = fm.regr_eval(pd.DataFrame({"y": [1, 30]}), "y", "y", fm.bins("y", [2, 10]), totals=True)
    assert table["y"].cat.ordered
    assert table["y"][1] == pd.Interval(10, np.inf)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("count", [4, 120])
def test_a_number_of_bins_shares_the_weight_evenly(backend, weights, count):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 3, 12_000)
    data = {"x": x, "y": np.zeros(len(x)), "p": rng.random(len(x)), "w": 1 + 3 * (x > 1)}
    options = {"by": fm.bins("x", count), "weights": weights, "metrics": ["mae", "sum_weight"]}
    table, w = backend.eval(data, **options), data["w"] if weights else np.ones(len(x))
    np.testing.assert_allclose(table["sum_weight"], w.sum() / count, rtol=0.02)
    ranges = PANDAS.eval(data, **options)["x"]
    inside = [(x > own.left) & (x <= own.right) for own in ranges]
    check(table, mae=[np.average(data["p"][rows], weights=w[rows]) for rows in inside])


def test_equal_values_stay_together(backend):
    x = [*range(-10, 0), *[0] * 80, *range(1, 11)]
    table = backend.eval({"x": x, "y": x, "p": x}, by=fm.bins("x", 5))
    assert (texts(table), table["n"]) == (["(-inf, -1]", "(-1, 0]", "(0, inf]"], [10, 80, 10])
    for constant in ([3.0, 3.0], [np.nan, np.nan]):
        check(backend.eval({"x": constant, "y": [1, 1], "p": [1, 1]}, by=fm.bins("x", 5)), n=2)


@pytest.mark.parametrize(
    ("every", "frequency"), [("1d", "D"), ("1w", "W"), ("1mo", "M"), ("1q", "Q"), ("1y", "Y")]
)
def test_calendar_periods(backend, every, frequency):
    times = pd.Series(pd.date_range("1969-11-20", periods=200, freq="29h")).astype("M8[us]")
    data = {"t": [*pd.DatetimeIndex(times).to_pydatetime(), None], "y": [0] * 201, "p": range(201)}
    expected = pd.Series(range(200)).groupby(times.dt.to_period(frequency).dt.start_time).mean()
    table = backend.eval(data, by=fm.bins("t", every))
    assert table["t"] == [*expected.index, None]
    check(table, mae=[*expected, 200])


def test_periods_follow_the_local_clock(local):
    zone = ZoneInfo("America/Sao_Paulo")  # Its clock skipped the midnight that began 4 November.
    times = [dt.datetime(2018, 11, day, hour, tzinfo=zone) for day in (3, 4) for hour in (1, 23)]
    table = local.eval({"t": times, "y": [0] * 4, "p": [1, 3, 5, 7]}, by=fm.bins("t", "1d"))
    assert [(start.day, start.hour) for start in table["t"]] == [(3, 0), (4, 1)]
    check(table, mae=[2, 6])


def test_dates_and_numbers_as_times(backend):
    data = {
        "day": [dt.date(2024, 1, 31), dt.date(2024, 2, 1)],
        "t": [-1, 6],
        "y": [0, 0],
        "p": [1, 2],
    }
    table = backend.eval(data, by=[fm.bins("day", "1mo"), fm.bins("t", "7i")])
    assert ([start.month for start in table["day"]], table["t"]) == ([1, 2], [-7, 0])


@pytest.mark.parametrize("option", ["cluster", "sum_to", "average_over", "totals"])
def test_bins_go_wherever_a_key_does(backend, option):
    rng = np.random.default_rng(0)
    data = {
        "k": np.arange(200) % 2,
        "t": np.arange(200),
        "y": rng.random(200),
        "p": rng.random(200),
    }
    options = {"by": "k", "metrics": ["mae", "r2"], "ci": 0.9, "cluster": False}

    def scores(host, data, key):
        table = host.eval(data, **options | {option: [[key]] if option == "totals" else key})
        return {name: values for name, values in table.items() if name != "t"}

    check_same(
        scores(backend, data, fm.bins("t", "20i")),
        scores(PANDAS, data | {"t": data["t"] // 20}, "t"),
    )


def test_a_history_is_summed_into_the_same_periods(backend):
    days = [dt.date(2024, 1, 1) + dt.timedelta(i) for i in range(28)]
    y = np.repeat([1, 2, 5, 6], 7)
    history = fm.History(PANDAS.frame({"day": days[:21], "y": y[:21]}), time="day", season="1w")
    test = {"day": days[21:], "y": y[21:], "p": [5] * 7}
    check(
        backend.eval(test, sum_to=fm.bins("day", "1w"), metrics="mase", history=history), mase=0.5
    )


def test_a_lazy_frame_stays_lazy():
    runs = []
    frame = pl.LazyFrame({"y": [1, 2], "p": [1, 1]}).map_batches(
        lambda rows: runs.append(1) or rows
    )
    tables = [
        fm.regr_eval(frame, "y", "p", fm.bins("y", 2), metrics="error_share"),
        fm.regr_eval(frame, "y", "p", fm.rolling("y", "2i")),
        fm.explain_change(frame, "y", "p", "p", period="y"),
    ]
    assert not runs
    assert [len(as_lists(table)["n_missing"]) for table in tables] == [2, 2, 1]


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ([5, 1], "edges must rise, but 1 comes after 5"),
        ([1, 1], "1 comes twice"),
        ([np.nan], "an edge must be a finite number"),
        ([], "no finite edge"),
        (1, "at least 2"),
        (5000, "over the limit of 1,000"),
        ("month", "'month' is not a duration"),
        ("1mo", "by: '1mo' does not suit times that are numbers"),
    ],
)
def test_bad_bins(cut, message):
    with pytest.raises(ValueError, match=message):
        PANDAS.eval({"y": [1], "p": [1]}, by=fm.bins("y", cut))


def test_dates_need_a_duration():
    with pytest.raises(
        TypeError, match=r"holds dates, so bin it by a duration, as in fm.bins\('t', '1w'\)"
    ):
        PANDAS.eval({"t": [dt.date(2024, 1, 1)], "y": [1], "p": [1]}, by=fm.bins("t", 5))


def test_sums_can_be_clustered_and_averaged_by_bins_of_their_own_key(backend):
    rng = np.random.default_rng(0)
    data = {"t": np.arange(70).repeat(2), "y": rng.poisson(9, 140), "p": rng.poisson(9, 140)}
    sums, weeks = pd.DataFrame(data).groupby("t", as_index=False).sum(), fm.bins("t", "7i")
    for options in ({"cluster": weeks, "ci": 0.95}, {"average_over": weeks}):
        table = backend.eval(data, metrics="rmse", sum_to="t", **options)
        check(table, **PANDAS.eval(sums, metrics="rmse", **options))


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1e9, 1e-3), (-3, 1e-300), (0, 1e300)])
def test_quantiles_of_many_rows_are_exact_at_any_scale(centre, spread):
    rng, shares = np.random.default_rng(0), [0, 0.001, 0.25, 0.5, 0.77, 1]
    values = centre + spread * rng.standard_t(2, 600_000).clip(-1e3, 1e3).round(3)
    metrics = [fm.Metric(f"q{q}", lambda y, p, q=q: fm.ops.quantile(p, q)) for q in shares]
    table = fm.regr_eval(pd.DataFrame({"y": 0, "p": values}), "y", "p", metrics=metrics)
    expected = np.quantile(values, shares, method="averaged_inverted_cdf")
    np.testing.assert_allclose(table.iloc[0, 3:], expected, 1e-15)


def test_a_float32_at_an_edge_is_in_the_bin_that_ends_there(backend):
    data = {"f": np.float32([0.1, 0.15, 0.2, 0.3]), "y": [1] * 4, "p": [2] * 4}
    assert backend.eval(data, by=fm.bins("f", [0.1, 0.2, 0.3]))["n"] == [1, 2, 1]


@pytest.mark.parametrize(
    ("x", "count"),
    [(np.arange(1, 13).repeat(10), 4), (np.arange(100) / 100, 10)],
    ids=["ties", "cents"],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_shortening_an_edge_moves_no_row(backend, x, count, dtype):
    table = backend.eval({"x": x.astype(dtype), "y": x, "p": x}, by=fm.bins("x", count))
    assert table["n"] == [len(x) // count] * count


@pytest.mark.parametrize("huge", [2.0**63, -1e20, 3.4e38])
@pytest.mark.parametrize("step", ["1i", "7i"])
def test_a_number_too_large_for_its_period_is_named(local, huge, step):
    with pytest.raises(ValueError, match="column 'x' has a value beyond.*make it null"):
        local.eval({"x": [1.0, huge], "y": [1, 1], "p": [2, 2]}, by=fm.bins("x", step))
