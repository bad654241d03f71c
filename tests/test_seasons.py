"""A season gives the scale that its user meant, or an error whose advice gives it."""

import ast
import datetime as dt
import re

import numpy as np
import pandas as pd
import pytest
from backends import PANDAS, check, close

import frame_metrics as fm


def scale(host, times, values, **options):
    history = fm.History(host.frame({"t": times, "y": values}), time="t", **options)
    [mase] = host.eval({"y": [1], "p": [0]}, metrics="mase", history=history)["mase"]
    return 1 / mase


def following_advice(times, values, season):
    """The scale, after doing once what an error says first."""
    try:
        return scale(PANDAS, times, values, season=season)
    except ValueError as error:
        advice = re.search(r"[Pp]ass ((?:(?:season|holes)=[\w']+(?:, )?)+)", str(error))[1]
    options = {
        name: ast.literal_eval(value) for name, value in re.findall(r"(\w+)=([\w']+)", advice)
    }
    return scale(PANDAS, times, values, **{"season": season} | options)


def by_rows(values, lag):
    return np.abs(values[lag:] - values[:-lag]).mean()


# For each frequency, seasons and the number of rows that they mean.
MONTHLY = {1: 1, 12: 12, "1mo": 1, "1q": 3, "1y": 12, "30d": 1, "52w": 12, "365d": 12}
QUARTERLY = {4: 4, "1q": 1, "1y": 4, "3mo": 1, "91d": 1}
YEARLY = {1: 1, "1y": 1, "12mo": 1, "365d": 1}
WEEKLY = {52: 52, "1w": 1, "7d": 1, "52w": 52, "1y": 52, "1q": 13, "1mo": 4}
HALF_MONTHLY = {2: 2, "1mo": 2, "1y": 24, "2w": 1}
FREQUENCIES = {
    **dict.fromkeys(["MS", "ME", "BMS", "BME", "WOM-1MON", "WOM-4FRI"], MONTHLY),
    pd.offsets.LastWeekOfMonth(weekday=4): MONTHLY,
    **dict.fromkeys(["QS", "QE", "BQS", "BQE", "QS-FEB"], QUARTERLY),
    **dict.fromkeys(["YS", "YE", "BYS", "BYE"], YEARLY),
    **dict.fromkeys(["W", "W-MON"], WEEKLY),
    **dict.fromkeys(["SMS", "SME"], HALF_MONTHLY),
    "2W": {26: 26, "1y": 26, "4w": 2},
    "4W": {13: 13, "1y": 13, "1mo": 1},
    "B": {1: 1, 5: 5, "1d": 1, "5d": 5, "1w": 5, "7d": 5, "1mo": 20, "1y": 260},
    "D": {7: 7, "1w": 7, "24h": 1},
    "h": {24: 24, "1d": 24, "1w": 168, "60m": 1},
    "15min": {96: 96, "1h": 4, "1d": 96},
}


@pytest.mark.parametrize(
    ("frequency", "season", "rows"),
    [(f, season, rows) for f, seasons in FREQUENCIES.items() for season, rows in seasons.items()],
)
def test_every_frequency(frequency, season, rows):
    times = pd.date_range(
        "2019-01-01", periods=40 if "Y" in str(frequency) else 400, freq=frequency
    )
    values = np.random.default_rng(0).normal(size=len(times)).cumsum()
    assert following_advice(times, values, season) == close(by_rows(values, rows))


def test_last_business_days_pair_by_month(eager):
    days = [dt.date(2024, month, day) for month, day in enumerate([29, 29, 30, 31, 28, 31], 2)]
    assert 10 / scale(eager, days, [10, 11, 31, 32, 52, 72], season="1mo") == close(0.806452, 1e-6)


@pytest.mark.parametrize("season", [52, "52i"])
def test_year_and_week_codes(season):
    weeks = [100 * year + week for year in (2022, 2023) for week in range(1, 53)]
    values = np.arange(104.0) ** 2
    assert following_advice(weeks, values, season) == close(by_rows(values, 52))
    with pytest.raises(ValueError, match="look like a year followed by its period"):
        scale(PANDAS, weeks, values, season=season, holes="zero")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("parts", [10, 12])
def test_times_in_fractions(eager, dtype, parts):
    times, values = (np.arange(50) / parts).astype(dtype), np.arange(50.0) ** 2
    for season in ("1i", parts):
        assert scale(eager, times, values, season=season) == close(by_rows(values, parts))


@pytest.mark.parametrize("frequency", ["D", "MS", "ME", "h"])
@pytest.mark.parametrize("zone", [None, "Europe/London"])
def test_a_table_of_sales_without_its_zero_rows(eager, frequency, zone):
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-20", periods=60, freq=frequency, tz=zone).to_pydatetime()
    values = rng.poisson(0.7, 60) + np.isin(np.arange(60), [0, 59])
    sold = values > 0

    def scores(rows, **options):
        train = eager.frame({"t": list(times[rows]), "y": values[rows]})
        history = fm.History(train, time="t", cutoff="cut", **options)
        test = {"cut": list(times[5:]), "y": [1] * 55, "p": [0] * 55}
        return eager.eval(test, by="cut", metrics=["mase", "nmae"], history=history)

    for season in (1, 3, {"D": "3d", "h": "3h"}.get(frequency, "1q")):
        with pytest.raises(ValueError, match="holes='zero'"):
            scores(sold, season=season)
        whole = scores(slice(None), season=season)
        check(scores(sold, season=season, holes="zero"), mase=whole["mase"], nmae=whole["nmae"])
    assert scale(eager, list(times[sold]), values[sold], season=2, holes="ignore") == close(
        by_rows(values[sold], 2)
    )


def test_a_duration_skips_a_few_holes(eager):
    times, values = np.delete(np.arange(100), [20, 50]), np.delete(np.arange(100), [20, 50])
    assert scale(eager, times, values, season="7i") == close(7)


def test_zeros_are_not_filled_in_between_irregular_times():
    times = pd.to_datetime(["2024-01-01 09:00:01", "2024-01-01 17:30:00", "2024-01-05 10:00:00"])
    with pytest.raises(ValueError, match="not on one even grid"):
        scale(PANDAS, times, [1, 2, 3], season=1, holes="zero")


@pytest.mark.parametrize(
    ("first", "last", "frequency", "every", "whole"),
    [
        ("2024-01-04", "2024-02-13", "D", "1w", ("2024-01-08", "2024-02-11")),
        ("2024-01-01", "2024-02-09", "B", "1w", ("2024-01-01", "2024-02-09")),
        ("2023-02-01", "2023-06-30", "D", "1mo", ("2023-02-01", "2023-06-30")),
        ("2023-01-02", "2023-07-30", "D", "1mo", ("2023-02-01", "2023-06-30")),
        ("2023-04-03", "2023-09-29", "B", "1mo", ("2023-04-01", "2023-09-30")),
        ("2022-02-01", "2023-03-31", "D", "1q", ("2022-04-01", "2023-03-31")),
        ("2023-01-01 05:00", "2023-01-06 20:00", "h", "1d", ("2023-01-02", "2023-01-05")),
    ],
)
def test_only_whole_periods_make_the_scale_of_sums(eager, first, last, frequency, every, whole):
    times = pd.date_range(first, last, freq=frequency)
    sold = pd.Series(100.0 + np.arange(len(times)) % 3, times)
    train = eager.frame({"t": list(times.to_pydatetime()), "y": sold.to_numpy()})
    table = eager.eval(
        {"t": [dt.datetime(2025, 1, 1)], "y": [1], "p": [0]},
        metrics="mase", sum_to=fm.bins("t", every), history=fm.History(train, time="t", season=1),
    )  # fmt: skip
    rule = {"1d": "D", "1w": "W", "1mo": "MS", "1q": "QS"}[every]
    sums = sold[whole[0] : whole[1]].resample(rule).sum().to_numpy()
    check(table, mase=1 / by_rows(sums, 1) if by_rows(sums, 1) else None)


def test_a_season_can_name_a_finer_grid_than_the_sales_show(eager):
    days = [dt.date(2024, 1, day) for day in (1, 3, 7, 9)]
    assert scale(eager, days, [5, 5, 5, 6], season="1d", holes="zero") == close(31 / 8)
    months = [dt.date(2024, month, 1) for month in (1, 3, 7, 9)]
    assert scale(eager, months, [5, 5, 5, 6], season="1mo", holes="zero") == close(31 / 8)


@pytest.mark.parametrize("sum_to", [None, ["t", "c"]])
def test_a_cutoff_may_not_show_the_scored_values(local, sum_to):
    train = local.frame({"t": range(6), "y": [1, 2, 1, 2, 50, 90]})

    def mase(cutoff):
        test = {"t": [4, 5], "y": [50, 90], "p": [2, 2], "c": [cutoff] * 2}
        history = fm.History(train, time="t", season=1, cutoff="c")
        return local.eval(test, metrics="mase", history=history, sum_to=sum_to)["mase"]

    assert mase(3) == [68]
    with pytest.raises(ValueError, match="Make each cutoff the last time before"):
        mase(4)
