import numpy as np
import pytest
from backends import check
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
