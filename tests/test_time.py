"""What a time means depends on its own series, and on nothing that comes after a cutoff."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from backends import PANDAS, as_lists, check, check_same, close

import frame_metrics as fm

MONTHS = fm.bins("t", "1mo")


def series(rng, name, frequency, start, periods, kept=1.0):
    times = pd.date_range(start, periods=periods, freq=frequency).as_unit("us")
    frame = pd.DataFrame({"id": name, "t": times, "y": 1.0 + rng.poisson(5, periods), "p": 4.0})
    return frame[(rng.random(periods) < kept) | (frame.index == 0)]


def some_day(rng):
    return pd.Timestamp("2022-01-01") + pd.Timedelta(int(rng.integers(0, 300)), "D")


FREQUENCIES = ["D", "B", "W", "4W", "MS", "ME", "BME", "WOM-1MON"]


@pytest.mark.parametrize("seed", range(24))
def test_another_group_changes_no_bin_or_window(seed):
    rng = np.random.default_rng(seed)
    own, other = (
        series(rng, name, frequency, some_day(rng), rng.integers(1, 30), rng.choice([0.4, 1]))
        for name, frequency in enumerate([FREQUENCIES[seed % 8], rng.choice(FREQUENCIES)])
    )
    for key in (MONTHS, fm.bins("t", "1w"), *(fm.rolling("t", w) for w in ("3mo", "1mo", "9d"))):
        alone, both = (PANDAS.eval(f, by=["id", key]) for f in (own, pd.concat([other, own])))
        check_same({name: values[: len(alone["n"])] for name, values in both.items()}, alone)


def scaled(train, test, season, holes, sum_to, cutoff="cut"):
    history = fm.History(train, "id", "t", season, cutoff, holes=holes)
    keys = None if sum_to is None else [sum_to, "cut"]
    options = {"metrics": ["mase", "nmae"], "history": history, "sum_to": keys}
    return PANDAS.eval(test, by=["id", "cut"], **options)


HISTORIES = [
    # The frequency, the share of rows that is there, the season, holes, and the sums' period.
    ("D", 1, 7, "raise", None),
    ("D", 0.2, 1, "zero", None),
    ("D", 0.5, "7d", "ignore", None),
    ("W", 0.6, 2, "zero", None),
    ("MS", 0.3, 3, "zero", None),
    ("ME", 0.5, "1q", "zero", None),
    ("BME", 1, "1mo", "raise", None),
    ("D", 1, 1, "raise", MONTHS),
    ("B", 1, 1, "raise", MONTHS),
    ("B", 1, "1w", "raise", fm.bins("t", "1w")),
    ("D", 0.1, 1, "zero", MONTHS),
    ("D", 0.3, 1, "ignore", MONTHS),
    ("D", 0.3, 1, "zero", pd.Grouper(key="t", freq="W")),
    ("D", 0.3, 1, "zero", "t"),
    ("ME", 1, 1, "raise", fm.bins("t", "1q")),
]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("case", range(len(HISTORIES)))
def test_neither_later_history_nor_another_series_changes_a_scale(case, seed):
    (frequency, kept, *options), rng = HISTORIES[case], np.random.default_rng(seed)
    periods = 240 if frequency in "DB" else 40
    own, other = (series(rng, name, frequency, some_day(rng), periods, kept) for name in (0, 1))
    steps = pd.date_range(own["t"].iloc[0], periods=periods, freq=frequency)
    cut = steps[rng.integers(periods // 2, periods - 5)]
    test = pd.DataFrame({"id": [0], "t": cut + pd.Timedelta(100, "D"), "cut": cut, "y": 9, "p": 1})
    expected = scaled(own[own["t"] <= cut], test, *options)
    assert expected["mase"] != [None]
    check_same(scaled(own, test, *options), expected)
    check_same(scaled(pd.concat([other, own]), test, *options), expected)


def test_a_monthly_series_pairs_by_month_beside_a_daily_one():
    rng = np.random.default_rng(0)
    own, daily = series(rng, 0, "BME", "2022-01-01", 20), series(rng, 1, "D", "2022-01-01", 600)
    test = pd.DataFrame({"id": [0], "t": pd.Timestamp("2024-01-31"), "cut": 1, "y": 9, "p": 1})
    table = scaled(pd.concat([own, daily]), test, "1q", "raise", None, cutoff=None)
    check(table, mase=8 / own["y"].diff(3).abs().mean())


@pytest.mark.parametrize("later", [[], [20]])
def test_zeros_run_to_the_cutoff(backend, later):
    train = PANDAS.frame({"t": [1, 2, 3, *later], "y": [4, 8, 4, *later]})
    history = fm.History(train, time="t", season=1, cutoff="cut", holes="zero")
    test = {"t": [13], "cut": [12], "y": [1], "p": [0]}
    check(backend.eval(test, metrics="mase", history=history), mase=11 / 12)


@pytest.mark.parametrize("sum_to", [None, "t"])
def test_without_a_cutoff_zeros_stop_at_the_end_or_before_the_scored_times(local, sum_to):
    train = local.frame({"id": [1, 1, 2, 2, 3], "t": [1, 2, 1, 2, 9], "y": [4, 8, 4, 8, 1]})
    options = {"history": fm.History(train, "id", "t", 1, holes="zero"), "sum_to": sum_to}
    test = {"id": [1, 1, 2], "t": [5, 6, 30], "y": [1] * 3, "p": [0] * 3}
    check(local.eval(test, by="id", metrics="mase", **options), mase=[3 / 12, 8 / 12])
    with pytest.raises(ValueError, match="reaches into the scored frame's times"):
        local.eval(test | {"t": [2, 6, 30]}, by="id", metrics="mase", **options)


@pytest.mark.parametrize(("times", "zeros"), [([2], 8), ([2, 4], 7), ([2, 6, 10], 6)])
def test_a_few_sales_do_not_set_the_step(times, zeros):
    train = PANDAS.frame({"t": times, "y": 1})
    history = fm.History(train, time="t", cutoff="cut", holes="zero")
    table = PANDAS.eval({"cut": [10], "y": [0], "p": [1]}, metrics="nmae", history=history)
    check(table, nmae=(len(times) + zeros) / len(times))


def test_car_parts_as_a_table_of_sales(published):
    train, test = (pd.DataFrame(published(f"carparts_{n}.parquet")) for n in ("train", "test"))

    def mase(rows, **options):
        history = fm.History(rows, "unique_id", "ds", 12, **options)
        return PANDAS.eval(test, "y", "snaive", by="unique_id", metrics="mase", history=history)

    check_same(mase(train[train["y"] != 0], holes="zero"), mase(train, skip_leading_zeros=True))


def test_a_late_start_is_judged_by_the_series_in_the_sum(backend):
    rng = np.random.default_rng(0)
    b, a = series(rng, "b", "D", "2023-08-30", 124), series(rng, "a", "D", "2023-01-01", 365)
    history = fm.History(pd.concat([a, b]), "id", "t", 1)
    test = {"id": ["b"], "t": [dt.datetime(2024, 1, 9)], "y": [1], "p": [0]}
    sums = b.resample("MS", on="t")["y"].sum()[1:]
    table = backend.eval(test, sum_to=MONTHS, metrics="mase", history=history)
    check(table, mase=1 / sums.diff().abs().mean())


def test_days_of_shop_hours_are_whole():
    hours = pd.date_range("2024-01-01", "2024-01-04 23:00", freq="h")
    train = pd.DataFrame({"t": hours, "y": hours.day**2})[(hours.hour >= 9) & (hours.hour < 17)]
    history, test = fm.History(train, time="t", season=1), {"t": [hours[-1].ceil("D")], "y": 40}
    table = PANDAS.eval(test | {"p": 0}, sum_to=fm.bins("t", "1d"), metrics="mase", history=history)
    check(table, mase=1)


def test_month_ends_keep_their_windows_beside_other_dates(backend):
    days = [*pd.date_range("2024-01-31", periods=4, freq="ME").date, dt.date(2024, 6, 14)]
    data = {"k": list("aaaab"), "t": days, "y": [0] * 5, "p": [100, 0, 0, 0, 0]}
    table = backend.eval(data, by=["k", fm.rolling("t", "3mo")])
    check(table, n=[1, 2, 3, 3, 1], mae=[100, 50, 100 / 3, 0, 0])


@pytest.mark.parametrize("days", [[0, 28, 56, 84, 112], [0, 26, 59]])
def test_days_that_only_look_like_months(local, days):
    times = pd.Timestamp("2024-03-20") + pd.to_timedelta(days, "D")
    data = {"t": list(times.to_pydatetime()), "y": days, "p": days}
    inside = [((times > t - pd.DateOffset(months=1)) & (times <= t)).sum() for t in times]
    check(local.eval(data, by=fm.rolling("t", "1mo")), n=inside)


@pytest.fixture
def in_zone(backend):
    """Sets the session's zone of DuckDB or Spark, and DuckDB's calendar."""

    def move(zone, calendar="japanese"):
        if backend.name == "duckdb":
            backend.engine.sql(f"SET TimeZone='{zone}'; SET Calendar='{calendar}'")
        if backend.name == "spark":
            backend.engine.conf.set("spark.sql.session.timeZone", zone)

    yield move
    move("UTC", "gregorian")


def test_the_repeated_autumn_hour_is_two_bins(backend, in_zone):
    in_zone("Europe/Berlin")
    utc = [dt.datetime(2023, 10, 29, hour, 10, tzinfo=dt.UTC) for hour in range(3)]
    data = {
        "t": [t.astimezone(ZoneInfo("Europe/Berlin")) for t in utc],
        "y": [0] * 3,
        "p": [1, 9, 2],
    }
    table = backend.eval(data, by=fm.bins("t", "1h"))
    check(table, mae=[1, 9, 2])
    assert [(t.year, t.hour, t.minute) for t in table["t"]] == [(2023, h, 0) for h in (2, 2, 3)]
    check(backend.eval(data, by=fm.bins("t", "6h")), n=3)


def test_no_setting_moves_a_time_without_a_zone(backend, in_zone):
    in_zone("America/New_York")
    times = [dt.datetime(2024, 3, 10, hour, 30) for hour in (1, 2, 3)]
    if backend.name == "spark":
        rows = ", ".join(f"(TIMESTAMP_NTZ '{time}', 0, 1)" for time in times)
        frame = backend.engine.sql(f"SELECT * FROM VALUES {rows} AS rows(t, y, p)")
    else:
        frame = backend.frame({"t": times, "y": [0] * 3, "p": [1] * 3})
    table = as_lists(fm.regr_eval(frame, "y", "p", fm.bins("t", "1h")))
    assert table["t"] == [time.replace(minute=0) for time in times]


@pytest.mark.parametrize("last", ["2024-01-31T23:59:59.999999999", "9999-12-31T23:59:59.999999"])
def test_a_periods_last_instant_stays_in_it(backend, last):
    if backend.name == "spark" and last < "9":
        pytest.skip("Spark has no nanoseconds")
    table = backend.eval({"t": np.array([last], "M8"), "y": [0], "p": [1]}, by=MONTHS)
    assert str(table["t"][0])[:10] == last[:8] + "01"


def change(host, periods, p, **options):
    data = {"k": [1] * len(p), "t": periods, "y": [100] * len(p), "p": p}
    return host.call(fm.explain_change, data, "y", "p", "k", **{"period": "t"} | options)


def test_text_periods_are_not_ordered_by_the_alphabet(backend):
    with pytest.raises(ValueError, match="order in time is not known. Pass one value as before"):
        change(backend, ["Nov-24", "Dec-24"], [110, 150])
    table = change(backend, ["Nov-24", "Dec-24"], [110, 150], before="Nov-24", after="Dec-24")
    check(table, effect=0.4, period_before="Nov-24", period_after="Dec-24")
    check(change(backend, ["2024Q4", "2025Q1"], [110, 150]), effect=0.4)


def test_which_texts_have_an_order():
    for texts in (["2024-9", "2024-10"], ["11/2024", "01/2025"], ["W52", "W01"]):
        with pytest.raises(ValueError, match="order in time"):
            change(PANDAS, texts, [110, 150])
    months = pd.Categorical(["Nov", "Dec"], ["Nov", "Dec"], ordered=True)
    unordered = pd.Categorical(["2024-03", "2024-04"], ["2024-04", "2024-03"])
    for periods in (months, unordered, ["FY2023", "FY2024"]):
        check(change(PANDAS, periods, [110, 150]), effect=0.4)


def test_a_text_names_every_period_in_its_span(backend):
    days = [dt.date(year, month, 9) for year in (2023, 2024) for month in (1, 7)]
    table = change(backend, days, [110, 130, 110, 170], period=MONTHS, before="2023", after="2024")
    check(table, before=0.2, after=0.4, n_before=2, period_after="2024-01-01 to 2024-07-01")
    check(change(backend, days, [110, 130, 110, 170], after="2024"), before=0.2)
    check(change(backend, days, [110, 130, 110, 170], before="2023Q3", after="2024-07"), effect=0.4)


def test_the_default_passes_over_a_period_that_is_barely_there(backend):
    table = change(backend, [1] * 3 + [2] * 3 + [3], [110] * 3 + [120] * 3 + [900])
    check(table, effect=0.1, period_before="1", period_after="2")
    check(change(backend, [1] * 3 + [2], [110] * 3 + [120]), effect=0.1)


@pytest.mark.parametrize("option", ["sum_to", "average_over"])
def test_totals_need_sums_and_units_that_nest(local, option):
    data = {"k": list("abab"), "t": [2, 2, 3, 3], "day": [1] * 4, "y": [100] * 4}
    data["p"] = [110, 110, 130, 70]

    def effects(keys):
        options = {"period": "t", "totals": True, option: keys}
        return local.call(fm.explain_change, data, "y", "p", "k", **options)["effect"]

    with pytest.raises(ValueError, match=rf"span several segments.* {option}=\['k', 'day'\]"):
        effects("day")
    assert effects(["k", "day"]) == close([0.1, 0.1, 0.2])


@pytest.mark.parametrize(
    ("cut", "start", "labels"),
    [
        ("1w", "2023-12-31", ["01-21", "01-28", "04-28"]),
        ("1q", dt.date(2020, 2, 1), ["11-01", "02-01"]),
        ("1mo", "2024-03-28", ["12-28", "01-28", "04-28"]),
        (["2024-01-28", dt.date(2024, 2, 25)], None, ["01-28", "02-25", "None"]),
    ],
)
def test_real_calendars(backend, cut, start, labels):
    days = [dt.date(2024, 1, 27), dt.date(2024, 1, 28), dt.date(2024, 4, 30)]
    key = fm.bins("t", cut, start=start, name="period")
    table = backend.eval({"t": days, "y": [0] * 3, "p": [1] * 3}, by=key)
    assert [f"{day:%m-%d}" if day else "None" for day in table["period"]] == labels


def test_month_to_date(backend):
    days = [dt.date(2024, 1, 30) + dt.timedelta(i) for i in range(4)]
    by = [fm.bins("t", "1mo", name="month"), fm.rolling("t", "31d")]
    check(backend.eval({"t": days, "y": [0] * 4, "p": [1, 3, 5, 7]}, by=by), mae=[1, 2, 5, 6])


def test_durations_as_keys(backend):
    days = [dt.timedelta(n) for n in (1, 6, 7, 15)]
    data = {"h": days, "y": [0] * 4, "p": [1, 3, 5, 7]}
    table = backend.eval(data, by=fm.bins("h", "1w"))
    check(table, h=[dt.timedelta(n) for n in (0, 7, 14)], mae=[2, 5, 7])
    check(backend.eval(data, by=fm.bins("h", days[::2])), h=days[::2], mae=[2, 6])
    check(backend.eval(data, by=fm.rolling("h", "2d", name="to")), to=days, mae=[1, 3, 4, 7])


@pytest.mark.parametrize(
    ("column", "cut", "start", "message"),
    [
        ("t", "1mo", "2024-01-31", "not every month has that day"),
        ("t", "1w", "31/12/2023", "start: '31/12/2023' is not a time"),
        ("t", "1w", 3, "holds dates, and was given numbers"),
        ("y", ["2024-01-01"], None, "holds numbers, and was given dates"),
        ("y", 3, 1, "start goes with a duration"),
        ("h", "1mo", None, "durations have no months"),
    ],
)
def test_bad_calendars(column, cut, start, message):
    data = {"t": [dt.date(2024, 1, 1)], "h": [dt.timedelta(1)], "y": [1], "p": [1]}
    with pytest.raises((TypeError, ValueError), match=message):
        PANDAS.eval(data, by=fm.bins(column, cut, start=start))


def test_a_pair_names_a_span_of_periods(backend):
    p, days = [110, 130, 110, 170], [dt.date(2024, month, 9) for month in (1, 2, 3, 4)]
    for periods, before, after in (
        ([1, 2, 3, 4], (0, 2), (3, 4)),
        (days, ("2023", "2024-02"), (days[2], "2024Q2")),
        (["2024Q1", "2024Q2", "2024Q3", "2024Q4"], ("2024Q1", "2024Q2"), ["2024Q3", "2024Q4"]),
    ):
        table = change(backend, periods, p, before=before, after=after)
        check(table, before=0.2, after=0.4, period_before=f"{periods[0]} to {periods[1]}")


def test_a_segment_of_named_periods_keeps_its_column():
    frame = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=90), "y": 0})
    frame["p"] = 1 + (frame["t"] >= "2024-02-25")
    key = fm.bins("t", ["2024-01-01", "2024-02-25"], name="period")
    [rule] = fm.worst_segments(frame, "y", "p", key)["rule"]
    assert fm.segment_rows(frame, rule)["p"].tolist() == [2] * 35
