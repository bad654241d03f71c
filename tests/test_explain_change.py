import datetime as dt

import numpy as np
import pandas as pd
import pytest
from backends import PANDAS, check, close
from oracle import with_one_more_unit

import frame_metrics as fm


@pytest.fixture(scope="module")
def sales():
    """Store 0 closes, store 4 opens, and store 3 sells nothing in the last month."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        [(s, i, m) for s in range(5) for i in range(12) for m in (1, 2, 3)],
        columns=["store", "item", "month"],
    )
    frame["y"] = rng.poisson(3 + frame["store"] * frame["month"]) * frame.eval(
        "~(store == 3 & month == 3)"
    )
    frame["p"] = np.where(rng.random(180) < 0.1, np.nan, frame["y"] + rng.normal(0, frame["month"]))
    frame["w"] = rng.random(180)
    return frame.query("~(store == 0 & month == 3) & ~(store == 4 & month < 3)")


def explained(backend, frame, by="store", **options):
    data = {name: frame[name].to_numpy() for name in frame}
    return backend.call(fm.explain_change, data, "y", "p", by, **{"period": "month"} | options)


def test_effects_follow_their_definition(backend, sales):
    scored = sales.dropna().assign(error=lambda rows: (rows["p"] - rows["y"]).abs())
    sums = scored.pivot_table(["error", "y"], "store", "month", "sum", fill_value=0)
    errors, actuals = sums["error"][[2, 3]], sums["y"][[2, 3]]
    r, s, overall = (
        errors / actuals.where(actuals > 0),
        actuals / actuals.sum(),
        errors.sum() / actuals.sum(),
    )
    rate = (s.mean(axis=1) * (r[3] - r[2])).fillna(0)
    effect = (errors / actuals.sum() - overall.mean() * s).diff(axis=1)[3]
    table = explained(backend, sales)
    assert list(table)[:6] == ["store", "n_before", "n_after", "n_missing", "n_zero", "before"]
    check(table, rate_effect=rate.tolist(), effect=effect.tolist())
    assert table["mix_effect"][1] == close(s.loc[1].diff()[3] * (r.loc[1].mean() - overall.mean()))
    check(
        table, n_after=[(scored.query("month == 3")["store"] == store).sum() for store in range(5)]
    )
    assert [score is None for score in table["after"]] == [True, False, False, True, False]


@pytest.mark.parametrize(
    "metric", ["wape", "mae", "rmse", "mape", "bias", "smape", "forecast_accuracy"]
)
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w", "percent": True}, {"average_over": ["store", "item"]}], ids=str
)
def test_effects_add_up_to_the_change(eager, sales, metric, options):
    first, _, last = PANDAS.eval(sales, by="month", metrics=metric, **options)[metric]
    table = pd.DataFrame(
        explained(eager, sales, ["store", "item"], metric=metric, before=1, totals=True, **options)
    )
    assert table.groupby("level")["effect"].sum().tolist() == close([last - first] * 3, rel=1e-12)


def test_periods_of_dates(backend):
    days = [dt.date(2024, month, 9) for month in (1, 2, 3, 4)]
    data = {"k": [1] * 4, "day": days, "y": [10, 10, 10, None], "p": [11, 12, 15, 10]}

    def scores(**options):
        table = backend.call(
            fm.explain_change, data, "y", "p", "k", period=fm.bins("day", "1mo"), **options
        )
        return table["before"] + table["after"]

    assert scores() == close([0.2, 0.5])  # April has no actual yet.
    assert (
        scores(after="2024-02")
        == scores(before=dt.date(2024, 1, 1), after="2024-02-01")
        == close([0.1, 0.2])
    )
    with pytest.raises(
        ValueError, match="before: 'day' has no period '2023-12'.* latest are 2024-01-01"
    ):
        scores(before="2023-12")


def test_a_series_in_both_periods_is_paired(backend):
    before, change = np.random.default_rng(0).uniform(1, 2, (2, 30))
    frame = pd.DataFrame(
        {"store": 1, "item": np.tile(np.arange(30), 2), "month": np.repeat([1, 2], 30), "y": 0}
    )
    frame["p"] = np.append(before, before + change)
    table = explained(backend, frame, metric="mae", ci=0.9, cluster="item")
    low, high = with_one_more_unit(change, 0.9)
    check(table, diff=change.mean(), diff_low=low, diff_high=high)
    table = explained(backend, frame, metric="mae", ci=0.9, cluster=False)
    own = pd.DataFrame(PANDAS.eval(frame, by="month", metrics="mae", ci=0.9, cluster=False))
    reach = np.hypot(own["mae_high"][1] - own["mae"][1], own["mae"][0] - own["mae_low"][0])
    check(table, diff_high=change.mean() + reach)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "medae"}, "medae is no weighted mean of its segments' scores"),
        ({"metric": "r2"}, "r2 is no weighted mean"),
        ({"after": 1}, "needs two periods of 'month'"),
        ({"by": ["store", "month"]}, "'month' is the period"),
        ({"period": ["month", "item"]}, "period takes one key"),
        ({"ci": 0.9}, "cluster=False"),
    ],
)
def test_bad_input(sales, options, message):
    with pytest.raises(ValueError, match=message):
        explained(PANDAS, sales, **options)
