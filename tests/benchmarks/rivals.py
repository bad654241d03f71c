"""The four default metrics by every means. The rivals count no rows and check nothing."""

import warnings

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars_ds
from fairlearn.metrics import MetricFrame
from sklearn import metrics as sk
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

import frame_metrics as fm

NAMES = ["mae", "mse", "rmse", "mape"]
SKLEARN = {
    "mae": sk.mean_absolute_error,
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "mape": sk.mean_absolute_percentage_error,
}
LIBRARIES = ("utilsforecast", "scikit-learn", "fairlearn")


def ours(frame, keys, models, interface):
    if interface == "polars expressions":
        scores = [pl.col("y").metrics.score(m, n).alias(f"{m}_{n}") for m in models for n in NAMES]
        return frame.lazy().group_by(keys).agg(scores).sort(keys).collect()
    predicted = models if len(models) > 1 else models[0]
    if interface == "polars lazy":
        return fm.regr_eval(frame.lazy(), "y", predicted, keys).collect()
    if interface == "polars lazy with a step":
        return fm.regr_eval(
            frame.lazy().select(*keys, "y", *models), "y", predicted, keys
        ).collect()
    return fm.regr_eval(frame, "y", predicted, keys)


def utilsforecast(frame, keys, models):
    metrics = [getattr(losses, name) for name in NAMES]
    with warnings.catch_warnings(action="ignore"):
        return evaluate(frame, metrics, models, id_col=keys[0])


def scikit_learn(frame, keys, models):
    def scores(group):
        return pd.Series(
            {f"{m}_{n}": f(group["y"], group[m]) for m in models for n, f in SKLEARN.items()}
        )

    return frame.groupby(keys, observed=True)[["y", *models]].apply(scores).reset_index()


def fairlearn(frame, keys, models):
    scored = MetricFrame(
        metrics=SKLEARN, y_true=frame["y"], y_pred=frame[models[0]], sensitive_features=frame[keys]
    )
    return scored.by_group.add_prefix(f"{models[0]}_").reset_index()


def by_hand_in_pandas(frame, keys, models):
    columns, y = {key: frame[key] for key in keys}, frame["y"]
    size = y.abs().where(y != 0)
    for m in models:
        miss = (frame[m] - y).abs()
        columns |= {f"{m}_mae": miss, f"{m}_mse": miss * miss, f"{m}_mape": miss / size}
    table = pd.DataFrame(columns, copy=False).groupby(keys, observed=True).mean()
    return table.assign(**{f"{m}_rmse": table[f"{m}_mse"] ** 0.5 for m in models}).reset_index()


def _finish(query, keys, models):
    roots = (pl.col(f"{m}_mse").sqrt().alias(f"{m}_rmse") for m in models)
    return query.with_columns(roots).sort(keys)


def polars_query(frame, keys, models):
    y, terms = pl.col("y"), {}
    for m in models:
        error = pl.col(m) - y
        terms |= {f"{m}_mae": error.abs(), f"{m}_mse": error * error}
        terms[f"{m}_mape"] = pl.when(y != 0).then((error / y).abs())
    return _finish(frame.lazy().select(*keys, **terms).group_by(keys).mean(), keys, models)


def with_polars_ds(frame, keys, models):
    scores = {}
    for m in models:
        scores |= {f"{m}_mae": polars_ds.query_l1("y", m), f"{m}_mse": polars_ds.query_l2("y", m)}
        scores[f"{m}_mape"] = polars_ds.query_mape(pl.when(pl.col("y") != 0).then("y"), m)
    return _finish(frame.lazy().group_by(keys).agg(**scores), keys, models).collect()


def sql(keys, models, table):
    scores = ", ".join(
        f"avg(abs({m} - y)) {m}_mae, avg(({m} - y) * ({m} - y)) {m}_mse, "
        f"sqrt(avg(({m} - y) * ({m} - y))) {m}_rmse, avg(abs(({m} - y) / nullif(y, 0))) {m}_mape"
        for m in models
    )
    return (
        f"SELECT {', '.join(keys)}, {scores} FROM {table} GROUP BY ALL ORDER BY {', '.join(keys)}"
    )


def in_duckdb(frame, keys, models):
    rows = frame[[*keys, "y", *models]]
    if isinstance(rows, pl.DataFrame):
        return duckdb.sql(sql(keys, models, "rows")).pl()
    if any(getattr(dtype, "storage", None) == "pyarrow" for dtype in rows.dtypes):
        import pyarrow as pa  # DuckDB scans Arrow columns far faster as an Arrow table.

        rows = pa.Table.from_pandas(rows, preserve_index=False)
    return duckdb.sql(sql(keys, models, "rows")).df()


def contenders(shape, interface):
    frame = shape.frame(interface)
    args = frame, shape.keys, shape.predicted
    runs = {"ours": lambda: ours(*args, interface), "utilsforecast": lambda: utilsforecast(*args)}
    runs["DuckDB"] = lambda: in_duckdb(*args)
    if interface.startswith("polars"):
        runs["polars"] = lambda: polars_query(*args).collect(engine="streaming")
        runs["polars in memory"] = lambda: polars_query(*args).collect(engine="in-memory")
        if not shape.missing:  # Its means divide by the rows, nulls included.
            runs["polars-ds"] = lambda: with_polars_ds(*args)
    else:
        runs["pandas"] = lambda: by_hand_in_pandas(*args)
        if shape.rows <= 1e5 and shape.groups <= 100 and interface == "pandas":
            runs["scikit-learn"] = lambda: scikit_learn(*args)
            runs["fairlearn"] = lambda: fairlearn(*args)
    return runs


def _scores(table, shape, name):
    """The first model's scores in one metric, in order of size."""
    model = shape.predicted[0]
    if "metric" in table.columns:
        values = table[model].to_numpy()[table["metric"].to_numpy() == name]
    elif name in table.columns:
        values = table[name].to_numpy()[:: shape.models]
    else:
        values = table[f"{model}_{name}"].to_numpy()
    values = pd.to_numeric(pd.Series(values)).to_numpy(float, na_value=np.nan)
    return np.sort(values[~np.isnan(values)])


def check_answers(answers, shape):
    for rival, table in answers.items():
        # The libraries have other rules for zero actuals.
        for name in NAMES[:3] if rival in (*LIBRARIES, "polars-ds") else NAMES:
            expected = _scores(answers["ours"], shape, name)
            np.testing.assert_allclose(_scores(table, shape, name), expected, 1e-9, err_msg=rival)
