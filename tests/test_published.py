"""Figures that others have published. docs/architecture.md says where the data is from."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import close

import frame_metrics as fm


def printed(value, digits):
    return [pytest.approx(value, abs=0.51 * 10**-digits)]


def test_wine_matches_dmwr(backend, published):
    wine = published("wine.csv")
    table = backend.eval(wine, "CasesSold", "Predict", zeros="propagate")
    for name, value in {"mae": 1.257991, "mse": 2.697460, "rmse": 1.642395}.items():
        assert table[name] == printed(value, 6)
    assert table["mape"] == [math.inf]
    table = backend.eval(wine, "CasesSold", "Predict", by="Stars", totals=True)
    assert (table["n_zero"][-1], table["mape"][-1]) == (2734, close(0.23536628944))
    assert (table["Stars"][-2], table["n"][-2], table["n_zero"][-2]) == (None, 3359, 2038)
    assert table["mae"][-2:-1] == printed(1.897886, 6)


def test_solubility_matches_yardstick(local, published):
    data, columns = published("solubility_test.csv"), ("solubility", "prediction")
    metrics = ["rmse", "mae", "smape", "me", "r2", "mape", fm.huber(1)]
    table = local.eval(data, *columns, metrics=metrics)
    for name, value in {
        "rmse": 0.722,
        "mae": 0.545,
        "smape": 0.367,
        "r2": 0.879,
        "huber_1": 0.234,
    }.items():
        assert table[name] == printed(value, 3)
    assert table["me"] == printed(-0.0143, 4)
    table = local.eval(data, *columns, metrics=metrics, weights="weight")
    expected = [0.5682938341166234, 0.7538961785445598, 0.87379334808769, 0.690548435572035]
    assert [table[name][0] for name in ("mae", "rmse", "r2", "mape")] == close(expected)


def test_m4_hourly(local, published):
    history = fm.History(local.frame(published("m4_hourly_train.parquet")), "unique_id", "ds", 24)
    table = local.eval(
        published("m4_hourly_test.parquet"), "y", ["naive", "snaive"], metrics=["smape", "mase"],
        history=history, average_over="unique_id", percent=True,
    )  # fmt: skip
    assert table["smape"] == printed(43.003, 3) + printed(13.912, 3)
    assert table["mase"] == printed(11.608, 3) + printed(1.193, 3)
    assert table["mase_units"] == [414, 414]


def test_car_parts_match_gift_eval(local, published):
    test = published("carparts_test.parquet")
    table = local.eval(test, "y", "snaive", metrics=["mae", "rmse", "wape", "mape"])
    pooled = [table[name][0] for name in ("mae", "rmse", "wape", "mape")]
    assert pooled == close([0.6672313, 1.5826191, 1.5999522, 0.8541763], abs=1e-6)
    history = fm.History(local.frame(published("carparts_train.parquet")), "unique_id", "ds", 12)
    table = local.eval(
        test, "y", "snaive", metrics="mase", history=history, average_over="unique_id"
    )
    assert table["mase"] == close([1.2014638], abs=1e-6)
    assert table["n_unscaled"] == [16 * 12]


@pytest.mark.parametrize("season", [4, "1y", "4q"])
def test_beer_matches_r_accuracy(local, published, season):
    history = fm.History(local.frame(published("beer_train.csv")), time="ds", season=season)
    expected = {
        "me": [-13.775, 5.2],
        "rmse": [38.44724, 14.31084],
        "mae": [34.825, 13.4],
        "mpe": [-3.9698659, 1.1475536],
        "mape": [8.283390, 3.168503],
        "mase": [2.435315, 0.9370629],
    }
    table = local.eval(
        published("beer_test.csv"), "y", ["mean", "snaive"], metrics=list(expected),
        history=history, percent=True,
    )  # fmt: skip
    for name, values in expected.items():
        assert table[name] == close(values, rel=5e-7)


def test_a_sum_of_car_parts_is_scaled_by_the_parts_in_it(backend, published):
    train, test = (
        pd.DataFrame(published(f"carparts_{part}.parquet")) for part in ("train", "test")
    )
    history = fm.History(train, "unique_id", "ds", 12)
    table = backend.eval(
        published("carparts_test.parquet"),
        "y",
        "snaive",
        metrics="mase",
        history=history,
        sum_to="ds",
    )
    scored = test.dropna()
    past = train[train["unique_id"].isin(scored["unique_id"])].groupby("ds")["y"].sum()
    errors = (scored["snaive"] - scored["y"]).groupby(scored["ds"]).sum()
    assert table["mase"] == close([errors.abs().mean() / past.diff(12).abs().mean()])
    assert table["mase"] == printed(0.8189338, 7)


def test_m4s_interval_score(local, published):
    train, test = (
        pd.DataFrame(published(f"m4_hourly_{part}.parquet")) for part in ("train", "test")
    )
    variance = (train.groupby("unique_id")["y"].diff() ** 2).groupby(train["unique_id"]).mean()
    steps = test.groupby("unique_id").cumcount() + 1
    reach = 1.959964 * np.sqrt(steps * test["unique_id"].map(variance))
    test = test.assign(
        **{"naive-lo-95": test["naive"] - reach, "naive-hi-95": test["naive"] + reach}
    )
    table = local.call(
        fm.quantile_eval, test.to_dict("list"), "y", fm.bands("naive", 95), metrics="msis_95",
        history=fm.History(train, "unique_id", "ds", 24), average_over="unique_id",
    )  # fmt: skip
    assert table["msis_95"] == printed(71.245, 3)


def test_the_forecast_hub_matches_scoringutils(local, published):
    long = pl.DataFrame(published("covid_hub.parquet"))
    wide = long.pivot("quantile_level", values="predicted").filter(
        pl.col("model").str.starts_with("Euro")
    )
    table = local.call(
        fm.quantile_eval, wide.to_dict(as_series=False), "observed",
        {q: str(q) for q in long["quantile_level"].unique()}, ["target_type", "model"],
        metrics=["wis", "coverage_50", "coverage_90"],
    )  # fmt: skip
    assert [float(f"{wis:.3g}") for wis in table["wis"]] == [28500, 17900, 159, 41.4]
    assert table["coverage_50"] == close([0.328, 0.391, 0.664, 0.875], abs=5e-4)
    assert table["coverage_90"] == close([0.820, 0.805, 1, 1], abs=5e-4)
