import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import clone, config_context
from sklearn.datasets import load_diabetes
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_validate

import frame_metrics as fm

X, Y = load_diabetes(return_X_y=True, as_frame=True)


def test_cross_validation_on_two_workers():
    scoring = {
        "mae": fm.scorer("mae"),
        "their mae": "neg_mean_absolute_error",
        "r2": fm.scorer("r2"),
        "their r2": "r2",
    }
    folds = cross_validate(Ridge(), X, Y, scoring=scoring, n_jobs=2, error_score="raise")
    for name in ("mae", "r2"):
        np.testing.assert_allclose(folds[f"test_{name}"], folds[f"test_their {name}"])


def test_a_search_on_two_workers():
    squares = fm.Metric("squares", lambda y, p: fm.ops.mean((p - y) ** 2))
    ours, theirs = (
        GridSearchCV(Ridge(), {"alpha": [10, 0.01, 1]}, scoring=scoring, n_jobs=2).fit(X, Y)
        for scoring in (fm.scorer(squares), "neg_mean_squared_error")
    )
    assert (ours.best_params_, ours.best_score_) == (
        theirs.best_params_,
        pytest.approx(theirs.best_score_),
    )


def test_nearer_the_target_is_higher():
    model = DummyRegressor(strategy="constant", constant=4).fit([[0]], [0])
    assert fm.scorer("bias")(model, [[0]], pd.DataFrame([5])) == -1
    assert fm.scorer("ae_ratio", percent=True)(model, [[0]], [5]) == -25
    assert fm.scorer("mae")(model, [[0]] * 2, [5, 8], sample_weight=[3, 1]) == -1.75
    assert np.isnan(fm.scorer("mae")(model, [[0]] * 2, [5, np.nan]))


def test_it_is_checked_when_made_and_needs_no_scikit_learn():
    for metric, options in (("sum_actual", {}), ("mase", {}), ("mae", {"zeros": "drop"})):
        with pytest.raises(ValueError, match="metric|zeros"):
            fm.scorer(metric, **options)
    code = "import sys, frame_metrics as fm; fm.scorer('mae'); print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_sample_weights_reach_it_with_and_without_routing():
    weights, scoring = Y / 100, {"ours": fm.scorer("mae"), "theirs": "neg_mean_absolute_error"}
    search = GridSearchCV(Ridge(), {"alpha": [1]}, scoring=scoring, refit=False)
    scores = search.fit(X, Y, sample_weight=weights).cv_results_
    np.testing.assert_allclose(scores["mean_test_ours"], scores["mean_test_theirs"])
    with config_context(enable_metadata_routing=True):
        model, params = Ridge().set_fit_request(sample_weight=True), {"sample_weight": weights}
        routed = cross_validate(model, X, Y, scoring=fm.scorer("mae"), params=params)
    np.testing.assert_allclose(routed["test_score"].mean(), scores["mean_test_theirs"])


def test_early_stopping_takes_it():
    model = HistGradientBoostingRegressor(scoring=fm.scorer("mae"), early_stopping=True, max_iter=3)
    theirs = clone(model).set_params(scoring="neg_mean_absolute_error", random_state=0)
    scores = model.set_params(random_state=0).fit(X, Y).validation_score_
    np.testing.assert_allclose(scores, theirs.fit(X, Y).validation_score_)


def test_several_targets_give_their_mean():
    targets, scoring = np.c_[Y, np.log(Y)], {"ours": fm.scorer("r2"), "theirs": "r2"}
    folds = cross_validate(Ridge(), X, targets, scoring=scoring, error_score="raise")
    np.testing.assert_allclose(folds["test_ours"], folds["test_theirs"])


def test_weights_can_be_kept_from_it():
    with config_context(enable_metadata_routing=True):
        model, params = Ridge().set_fit_request(sample_weight=True), {"sample_weight": Y / 100}
        scoring = {
            name: own.set_score_request(sample_weight=False)
            for name, own in (("ours", fm.scorer("r2")), ("theirs", get_scorer("r2")))
        }
        folds = cross_validate(model, X, Y, scoring=scoring, params=params)
    np.testing.assert_allclose(folds["test_ours"], folds["test_theirs"])
