import math

import pandas as pd
import pytest
from backends import check

import frame_metrics as fm

DATA = {"y": [0, -4, 5, 2], "p": [1, -3, None, 2], "q": [None, 0, 0, 0]}


def test_columns_are_appended_in_row_order(local):
    table = local.call(fm.errors, DATA, "y", "p", percent=True)
    assert list(table) == [*DATA, "error", "abs_error", "squared_error", "abs_pct_error"]
    check(table, y=DATA["y"], error=[1, 1, None, 0], abs_pct_error=[None, 25, None, 0])


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ({"zeros": "propagate"}, math.inf),
        ({"zeros": "epsilon"}, 2**52),
        ({"missing": "common"}, None),
    ],
)
def test_row_rules_are_the_tables(local, options, first):
    table = local.call(fm.errors, DATA, "y", ["p", "q"], **options)
    check(table, p_abs_pct_error=[first, 0.25, None, 0])
    assert table["q_squared_error"][1] == 16


def test_zero_tol(local):
    check(local.call(fm.errors, DATA, "y", "p", zero_tol=2), error=[1, 1, None, 2])


def test_raising(local):
    with pytest.raises(ValueError, match="1 row has a zero in 'y'"):
        local.call(fm.errors, DATA, "y", "p", zeros="raise")
    check(local.call(fm.errors, DATA, "y", "y", missing="raise"), error=[0] * 4)


def test_no_column_is_overwritten(local):
    with pytest.raises(ValueError, match="already has a column 'error'.*prefix"):
        local.call(fm.errors, DATA | {"error": [7] * 4}, "y", "p")
    check(
        local.call(fm.errors, DATA | {"error": [7] * 4}, "y", "y", prefix="x_"),
        error=[7] * 4,
        x_error=[0] * 4,
    )


def test_the_index_is_kept_and_the_input_unchanged():
    frame = pd.DataFrame(DATA, index=["b", "a", "a", "c"])
    pd.testing.assert_frame_equal(frame.metrics.errors("y", "p")[list(DATA)], frame)
    assert list(frame) == list(DATA)


def test_many_models_and_nested_labels():
    assert pd.DataFrame([range(31)]).metrics.errors(0, list(range(1, 31)))["30_error"][0] == 30
    nested = pd.DataFrame({("a", "y"): [1], ("a", "p"): [3]}).metrics.errors(("a", "y"), ("a", "p"))
    assert nested["error"].tolist() == [2]
    with pytest.raises(ValueError, match="already has a column"):
        nested.metrics.errors(("a", "y"), ("a", "p"))
