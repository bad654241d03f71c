"""Random frames against exact arithmetic."""

import os
from collections import defaultdict
from contextlib import nullcontext

import numpy as np
import oracle
import polars as pl
import pytest
from backends import Backend, as_lists, check, check_same, close, must_run, must_use, thresholds
from hypothesis import given, settings
from hypothesis import strategies as st

import frame_metrics as fm
from frame_metrics._groups import threads

values = st.one_of(
    st.none(),
    st.integers(-2, 5).map(float),
    st.integers(-(10**6), 10**6).map(lambda n: n / 1000),
    st.integers(0, 9).map(lambda n: 1e9 + n / 10),
)
rows = st.lists(
    st.tuples(
        st.sampled_from(["a", "b", None]),
        st.sampled_from([0, 1, 10**12]),
        values,
        values,
        st.sampled_from([0.0, 0.25, 1.0, 3.0, None]),
    ),
    min_size=1,
    max_size=30,
)
SIGNED = {
    "bias",
    "pbias",
    "me",
    "mpe",
    "sum_error",
    "sum_actual",
    "sum_predicted",
    "mean_actual",
    "mean_predicted",
}
ABSOLUTE = {
    "r2",
    "explained_variance",
    "corr",
    "spearman",
    "gini",
    "forecast_accuracy",
    "tracking_signal",
}


def as_data(rows):
    k, j, *numbers = zip(*rows, strict=True)
    floats = (np.array(column, float) for column in numbers)
    return {"k": list(k), "j": list(j), **dict(zip("ypw", floats, strict=True))}


def check_exact(table, rows, by, weighted, names=oracle.NAMES):
    groups = defaultdict(list)
    for k, j, y, p, w in rows:
        groups[(k, j)[: len(by)]].append((y, p, w if weighted else 1))
    order = sorted(groups, key=lambda keys: [(key is None, key or 0) for key in keys])
    assert [tuple(table[key][i] for key in by) for i in range(len(table["n"]))] == order
    for i, keys in enumerate(order):
        complete = [row for row in groups[keys] if None not in row]
        counts = len(complete), len(groups[keys]) - len(complete), sum(r[0] == 0 for r in complete)
        assert (table["n"][i], table["n_missing"][i], table["n_zero"][i]) == counts
        exact = oracle.scores(complete)
        magnitudes = {"sum_actual": 0, "sum_predicted": 0, **exact}
        for name in names:
            slack = 1e-12 if name in ABSOLUTE else 0
            if name in SIGNED:
                size = {"bias": "mae", "me": "mae", "pbias": "wape", "mpe": "mape"}.get(name)
                largest = sum(w * (abs(y) + abs(p)) for y, p, w in complete)
                slack = 1e-12 * float((magnitudes.get(size) or 0) if size else largest)
            if name == "rae" and exact.get(name):
                # The mean is rounded to a float, and the deviations from it can be that small.
                rounding = 1e-15 * max(abs(y) for y, _, _ in complete)
                slack = float(rounding * exact[name] ** 2 / exact["mae"])
            expected = None if exact.get(name) is None else float(exact[name])
            assert table[name][i] == close(expected, abs=slack), name


@given(rows=rows, depth=st.integers(0, 2), weighted=st.booleans())
def test_every_metric_is_exact(local, rows, depth, weighted):
    by = ["k", "j"][:depth]
    table = local.eval(
        as_data(rows), by=by, metrics=oracle.NAMES, weights="w" if weighted else None
    )
    check_exact(table, rows, by, weighted)


@settings(max_examples=20)
@given(rows=rows, weighted=st.booleans())
def test_expressions_are_exact(rows, weighted):
    frame, weights = pl.DataFrame(as_data(rows), strict=False), "w" if weighted else None
    scores = [getattr(pl.col("y").metrics, name)("p", weights=weights) for name in oracle.NAMES]
    table = as_lists(frame.group_by("k").agg(scores).sort("k", nulls_last=True))
    counts = as_lists(frame.metrics.regr_eval("y", "p", "k", weights=weights))
    check_exact(counts | table, rows, ["k"], weighted)


@given(rows=rows, weighted=st.booleans())
def test_totals_are_exact(eager, rows, weighted):
    options = {"metrics": oracle.NAMES, "weights": "w" if weighted else None}
    table = eager.eval(as_data(rows), by=["k", "j"], totals=True, **options)
    for level, by in (("k", ["k"]), ("total", [])):
        at = [i for i, name in enumerate(table["level"]) if name == level]
        check_exact({name: [table[name][i] for i in at] for name in table}, rows, by, weighted)


@given(rows=rows, block=st.sampled_from([1, 2, 4, 16]), in_runs=st.booleans(), data=st.data())
def test_row_order_blocks_and_fast_paths_change_nothing(eager, rows, block, in_runs, data):
    rows = data.draw(st.permutations(rows))
    if in_runs:
        rows = [row for row in sorted(rows, key=lambda row: str(row[:2])) for _ in range(3)]
    weighted = data.draw(st.booleans())
    is_threaded = len(rows) > 8 and os.cpu_count() > 1 and in_runs
    with thresholds(
        block_rows=block, part_rows=2, range_part_rows=1, longest_sum=2, probe_rows=2,
        shortest_run=1, sample_rows=1, sorted_texts=0, polars_kernel_rows=4,
        compiled_part_rows=2, compiled_block_rows=block, shared_block_rows=block, cached_bytes=0,
        first_table_bits=1, bucketed_rows=1,
    ), must_run(threads, "copy_context") if is_threaded else nullcontext():  # fmt: skip
        options = {"metrics": oracle.NAMES, "weights": "w" if weighted else None}
        table = eager.eval(as_data(rows), by=["k", "j"], **options)
    check_exact(table, rows, ["k", "j"], weighted)


@given(rows=rows)
def test_eager_polars_is_exact_as_a_query(rows):
    names = ["mae", "mape", "r2"]
    with thresholds(query_rows=0, query_threads=1), must_use("polars"):
        table = Backend("polars").eval(as_data(rows), by="k", metrics=names)
    check_exact(table, rows, ["k"], False, names)


@pytest.mark.parametrize("weighted", [False, True])
def test_every_engine_is_exact(backend, weighted):
    rng = np.random.default_rng(5)
    k = rng.choice(["a", "b", "c", "d"], 200)
    y = np.select([k == "a", k == "b"], [1e9, -2], 0) + rng.poisson(2, 200) + (k == "c") / 10
    p = y + rng.exponential(1, 200) - (k == "b")
    columns = k, rng.integers(0, 2, 200), y, p, rng.integers(0, 4, 200) / 2
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    rows += [(None, 0, 1.0, 3.0, 1.0), (None, 0, 2.0, None, 1.0), ("a", 1, None, 1.0, None)]
    refused = ("medae", "mdape", "spearman", "gini") if backend.name == "dask" else ()
    names = [name for name in oracle.NAMES if name not in refused]
    options = {"metrics": names, "weights": "w" if weighted else None}
    check_exact(
        backend.eval(as_data(rows), by=["k", "j"], **options), rows, ["k", "j"], weighted, names
    )


@pytest.mark.parametrize("groups", [1, 7, 20_000])
@pytest.mark.parametrize("kind", ["spread", "tied", "offset"])
def test_quantiles_follow_numpy(eager, groups, kind):
    rng = np.random.default_rng(groups)
    each = 60_000 // groups
    noise = rng.normal(size=(groups, each))
    p = {"spread": noise, "tied": noise.round(1), "offset": 1e3 + 1e-9 * noise}[kind]
    order = rng.permutation(p.size)
    data = {
        "k": np.arange(groups).repeat(each)[order],
        "y": np.zeros(p.size),
        "p": p.ravel()[order],
    }
    for q in (0, 0.25, 0.5, 0.9, 1):
        signed = fm.Metric("signed", lambda y, p, q=q: fm.ops.quantile(p - y, q))
        expected = np.quantile(p, q, axis=1, method="averaged_inverted_cdf")
        table = eager.eval(data, by="k", metrics=signed)
        np.testing.assert_allclose(table["signed"], expected, rtol=1e-15, atol=1e-15)


def test_long_sums_keep_their_digits(loop):
    # Added one by one, these would be off by 5e-10 of their sum, and more as they grow.
    rows = 30_000_000
    data = {
        "k": np.arange(rows, dtype="i1") & 1,
        "y": np.zeros(rows, "i1"),
        "p": np.full(rows, 0.1),
    }
    table = Backend("pandas").eval(data, by="k", metrics="mae")
    assert table["mae"] == close([0.1, 0.1], rel=1e-10, abs=0)


def test_many_wide_keys_neither_overflow_nor_multiply(local):
    rng = np.random.default_rng(1)
    keys = {f"k{i}": np.tile(rng.permutation(20_000), 2) for i in range(8)}
    table = local.eval(keys | {"y": keys["k0"], "p": np.zeros(40_000)}, by=list(keys))
    check(table, k0=list(range(20_000)), mae=list(range(20_000)), n=[2] * 20_000)
    assert table["k7"] == keys["k7"][keys["k0"][:20_000].argsort()].tolist()


def test_hosts_agree_on_large_mixed_keys():
    rng = np.random.default_rng(2)
    names = [None, *(f"s{i}" for i in range(50))]
    data = {
        "run": np.repeat(rng.permutation(100), 700),
        "text": [names[i] for i in rng.integers(0, 51, 70_000)],
        "y": rng.poisson(1, 70_000),
        "p": np.where(rng.random(70_000) < 0.3, np.nan, rng.random(70_000)),
    }
    for by in (["run"], ["text"], ["text", "run"]):
        tables = [Backend(name).eval(data, by=by) for name in ("pandas", "polars", "lazy")]
        check_same(tables[0], tables[1])
        check_same(tables[0], tables[2])
