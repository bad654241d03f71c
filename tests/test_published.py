"""Figures that others have published. docs/architecture.md says where the data is from."""

import math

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
