import numpy as np
import pytest
from backends import PANDAS, check
from sklearn.metrics import mean_pinball_loss

import frame_metrics as fm

DATA = {
    "y": [0, 5, 12, 3, 1],
    "lo": [1, 2, 2, 4, 0],
    "mid": [2, 5, 6, 3, None],
    "hi": [4, 8, 9, 5, 2],
    "w": [2, 1, 1, 0, 1],
}
QUANTILES = {0.9: "hi", 0.1: "lo", 0.5: "mid"}


@pytest.mark.parametrize("weights", [None, "w"])
def test_scores(backend, weights):
    table = backend.call(fm.quantile_eval, DATA, "y", QUANTILES, weights=weights)
    y, w = DATA["y"][:4], DATA["w"][:4] if weights else None
    loss = np.mean(
        [mean_pinball_loss(y, DATA[c][:4], alpha=q, sample_weight=w) for q, c in QUANTILES.items()]
    )
    expected = {
        "n": 4,
        "n_missing": 1,
        "n_zero": 1,
        "n_crossed": 1,
        "pinball": loss,
        "wis": 2 * loss,
        "wql": 2 * loss / np.average(y, weights=w),
        "calibration_0.1": np.average([1, 0, 0, 1], weights=w),
        "calibration_0.5": np.average([1, 1, 0, 1], weights=w),
        "calibration_0.9": np.average([1, 1, 0, 1], weights=w),
        "coverage_80": np.average([0, 1, 0, 0], weights=w),
        "width_80": np.average([3, 6, 7, 1], weights=w),
        "interval_score_80": np.average([13, 6, 37, 11], weights=w),
    }
    assert list(table) == list(expected)
    check(table, **expected)


def test_shares_the_cores_options(local):
    data = {name: values * 5 for name, values in DATA.items()} | {"k": [1] * 10 + [2] * 15}
    table = local.call(
        fm.quantile_eval,
        data,
        "y",
        {0.07: "lo", 0.93: "hi"},
        "k",
        totals=True,
        ci=0.9,
        cluster=False,
    )
    check(table, level=["k", "k", "total"], n_crossed=[0] * 3, coverage_86=[0.4] * 3)
    assert 0 <= table["coverage_86_low"][2] < 0.4 < table["coverage_86_high"][2] <= 1


@pytest.mark.parametrize(
    ("quantiles", "options", "message"),
    [
        (["lo"], {}, "must map each quantile"),
        ({90: "hi"}, {}, "at most 1"),
        (QUANTILES, {"sum_to": "w"}, "not a quantile of the sum"),
    ],
)
def test_bad_input(eager, quantiles, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eager.call(fm.quantile_eval, DATA, "y", quantiles, **options)


@pytest.fixture(scope="module")
def backtest():
    rng = np.random.default_rng(0)
    y = rng.gamma(4, 5, 120)
    data = {"unique_id": np.arange(120) // 6, "ds": 10 + np.arange(120) % 6, "y": y}
    for model, spread in (("sharp", 2), ("blunt", 6)):
        data[model] = y + rng.normal(0, spread, 120)
        for level, z in ((80, 1.28), (95, 1.96)):
            data |= {
                f"{model}-{side}-{level}": data[model] + sign * z * spread
                for side, sign in (("lo", -1), ("hi", 1))
            }
    return data


def test_several_models_are_scaled_and_ranked(backend, backtest):
    train = {"unique_id": np.arange(20).repeat(2), "ds": [1, 2] * 20, "y": [0, 4] * 20}
    options = {"history": fm.History(PANDAS.frame(train), "unique_id", "ds", 1)}
    bands = fm.bands(["blunt", "sharp"], [80, 95])
    losses = [
        np.mean([mean_pinball_loss(backtest["y"], backtest[c], alpha=q) for q, c in own.items()])
        for own in bands.values()
    ]
    table = backend.call(fm.quantile_eval, backtest, "y", bands, **options)
    check(
        table,
        model=["blunt", "sharp"],
        pinball=losses,
        scaled_pinball=[loss / 4 for loss in losses],
    )
    check(table, msis_95=[score / 4 for score in table["interval_score_95"]])
    table = backend.call(fm.compare, backtest, "y", bands, baseline="blunt", **options)
    check(table, pinball=losses, n_crossed=[0, 0], rank=[2, 1], verdict=["reference", "better"])


def test_metrics_chooses_among_the_columns(eager, backtest):
    table = eager.call(
        fm.quantile_eval, backtest, "y", fm.bands("sharp", 80), metrics=["wis", "coverage_80"]
    )
    assert list(table)[-3:] == ["n_crossed", "wis", "coverage_80"]
    with pytest.raises(
        ValueError, match="no metric named 'coverage_90'. Did you mean 'coverage_80'"
    ):
        eager.call(fm.quantile_eval, backtest, "y", fm.bands("sharp", 80), metrics="coverage_90")


def test_backtests_that_do_not_fit(eager, backtest):
    uneven = fm.bands("sharp", 80) | fm.bands("blunt", 95)
    with pytest.raises(
        ValueError, match=r"'sharp' has the quantiles 0.1, 0.5, 0.9, and 'blunt' has 0.025"
    ):
        eager.call(fm.compare, backtest, "y", uneven)
    one_sided = {name: values for name, values in backtest.items() if name != "sharp-hi-80"}
    with pytest.raises(
        KeyError, match="no column 'sharp-hi-80'. It has 'sharp-lo-80', but a band needs both"
    ):
        eager.call(fm.quantile_eval, one_sided, "y", fm.bands("sharp", 80))
    with pytest.raises(ValueError, match="just by making its bands too wide"):
        eager.call(
            fm.compare, backtest, "y", fm.bands(["sharp", "blunt"], 80), metric="coverage_80"
        )
    with pytest.raises(ValueError, match="levels are percentages"):
        fm.bands("sharp", 0.8)


def test_the_quantiles_0_and_1(backend):
    data = {"k": [1, 2], "y": [2, 9], "lo": [1, 1], "hi": [4, 4]}
    table = backend.call(fm.quantile_eval, data, "y", {0: "lo", 1: "hi"}, "k")
    check(table, pinball=[0, 2.5], coverage_100=[1, 0], interval_score_100=[3, np.inf])


def test_float32_quantiles_name_the_usual_columns():
    quantiles = dict(zip(np.float32([0.1, 0.9]), ["lo", "hi"], strict=True))
    check(PANDAS.call(fm.quantile_eval, DATA, "y", quantiles, percent=True), coverage_80=40)


def test_hundreds_of_quantiles(backend):
    levels = np.arange(1, 400) / 400
    data = {"y": [0.3, 0.8]} | {f"q{i}": [q, q] for i, q in enumerate(levels)}
    table = backend.call(
        fm.quantile_eval, data, "y", {q: f"q{i}" for i, q in enumerate(levels)}, metrics="pinball"
    )
    check(table, pinball=np.mean([mean_pinball_loss(data["y"], [q, q], alpha=q) for q in levels]))
