import datetime as dt
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from backends import as_lists, check

import frame_metrics as fm

FRAME = pl.DataFrame(
    {
        "k": ["a", "a", "a", "b", "b"],
        "t": [dt.date(2024, 1, d) for d in (1, 2, 3, 4, 5)],
        "y": [0, 4, 10, 2, 6],
        "p": [1, 5, 8, None, 3],
        "w": [1, 2, 1, 1, -1],
    }
)
Y = pl.col("y").metrics


@pytest.mark.parametrize(
    "metric", ["mape", "medae", "r2", "corr", "gini", "max_error", fm.huber(1)], ids=str
)
@pytest.mark.parametrize("lazy", [False, True])
def test_every_context_gives_the_tables_values(metric, lazy):
    frame, expression = FRAME.lazy() if lazy else FRAME, Y.score("p", metric).alias("score")

    def scores(*slices):
        return [FRAME[s].metrics.regr_eval("y", "p", metrics=metric).row(0)[-1] for s in slices]

    a, b = scores(slice(3), slice(3, 5))
    check(as_lists(frame.select(expression)), score=scores(slice(5)))
    check(as_lists(frame.group_by("k").agg(expression).sort("k")), score=[a, b])
    check(as_lists(frame.select(expression.over("k"))), score=[a, a, a, b, b])
    check(
        as_lists(frame.group_by_dynamic("t", every="3d", start_by="datapoint").agg(expression)),
        score=[a, b],
    )
    rolling = scores(*(slice(max(i - 2, 0), i + 1) for i in range(5)))
    check(as_lists(frame.rolling("t", period="3d").agg(expression)), score=rolling)


def test_options_and_parameters():
    table = FRAME.head(4).select(
        Y.mape(pl.col("p"), percent=True, weights="w"),
        Y.mae("p", missing="propagate"),
        Y.mpe("p", zeros="propagate"),
        Y.huber("p", 1),
        Y.pinball("p", 0.5),
        Y.tweedie("p", 0),
        Y.within("p", 1),
        Y.error_quantile("p", 1),
    )
    check(as_lists(table), mape=70 / 3, mae=None, mpe=-float("inf"), huber_1=2.5 / 3, tweedie_0=2)
    check(as_lists(table), within_1=2 / 3, error_quantile_1=2, **{"pinball_0.5": 2 / 3})


@pytest.mark.parametrize("options", [{"zeros": "raise"}, {"missing": "raise"}, {"weights": "w"}])
def test_refusals(options):
    with pytest.raises(ValueError, match="1 row has"):
        FRAME.group_by("k").agg(Y.mape("p", **options))


@pytest.mark.parametrize("column", ["k", "t"])
def test_text_and_dates_are_not_cast(column):
    with pytest.raises(pl.exceptions.InvalidOperationError, match="not allowed"):
        FRAME.select(Y.mae(column))


def test_plain_expressions_call_no_python():
    assert "python" not in FRAME.lazy().select(Y.mape("p"), Y.r2("p")).explain().lower()


@pytest.mark.parametrize(
    "models", [["p", "w"], {"p": pl.col("p") * 1, "w": "w"}, cs.by_name("p", "w")]
)
def test_several_models_get_distinct_names(models):
    table = FRAME.group_by("k").agg(Y.mae(models), Y.bias(models)).sort("k")
    assert table.columns == ["k", "p_mae", "w_mae", "p_bias", "w_bias"]
    check(as_lists(table), p_mae=[4 / 3, 3], w_mae=[4, 4], p_bias=[0, -3])


def test_a_price():
    check(as_lists(FRAME.head(3).select(Y.wape("p", price="w"))), wape=5 / 18)


@pytest.mark.parametrize("metric", ["spearman", "gini"])
def test_each_column_is_ranked_once(metric):
    frame = pl.DataFrame(
        {"k": [1] * 5 + [2] * 2, "y": [None, 1, 4, 2, 9, 1, 2], "a": [1, None, 3, 5, 8, None, None]}
    ).with_columns(b=pl.col("y") ** 2, c=2.0, w=pl.int_range(1, 8))
    table = fm.regr_eval(frame, "y", list("abc"), "k", metrics=metric, weights="w")
    expected = table.pivot("model", index="k", values=metric).drop("k").to_numpy()
    score = partial(getattr(pl.col("y").metrics, metric), weights="w")
    for models in (pl.col(*"abc"), {"a": "a", "b": "b", "c": pl.lit(2)}):
        found = frame.group_by("k").agg(score(models)).sort("k").drop("k")
        np.testing.assert_allclose(found.to_numpy(), expected, atol=1e-12)
    assert frame.clear().select(score("a")).item() is None
    assert str(score("a")).count("rank(") <= 4
