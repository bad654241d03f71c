"""Every call and option on a table like a real one, beside the fastest query by hand.

The table has codes of 2 to 6 letters, skewed groups, 3% missing, and its rows in date order.
"""

import string
import time
from functools import cache, partial

import numpy as np
import polars as pl
from frames import Shape
from measuring import duel, duel_header, header, race, row, summary, with_setting
from scipy import stats
from sklearn import metrics as sk

import frame_metrics as fm

assert_close = partial(np.testing.assert_allclose, rtol=1e-8)
Y, P, Q, W = (pl.col(name) for name in ("y", "p", "q", "w"))
MISS, OTHER_MISS, KNOWN_Y = (P - Y).abs(), (Q - Y).abs(), pl.when(P.is_not_null()).then(Y)
DEFAULT = {
    "mae": MISS.mean(),
    "mse": (MISS**2).mean(),
    "rmse": (MISS**2).mean().sqrt(),
    "mape": pl.when(Y != 0).then(MISS / Y.abs()).mean(),
}


@cache
def table(rows):
    rng, rows = np.random.default_rng(3), int(rows)

    def codes(count):
        letters = list(string.ascii_uppercase)
        names = pl.Series(["".join(rng.choice(letters, rng.integers(2, 7))) for _ in range(count)])
        shares = 1 / np.arange(1, count + 1)
        return names.gather(rng.choice(count, rows, p=shares / shares.sum()))

    y = rng.gamma(1.2, 10, rows).round()
    p, q = (abs(y + rng.normal(0, spread, rows)) for spread in (3, 3.1))
    days = np.datetime64("2025-01-01") + (np.arange(rows) * 360 // rows).astype("m8[D]")
    columns = {"item": codes(1000), "store": codes(20), "channel": codes(4), "day": days, "y": y}
    missing = rng.random(rows) < 0.03
    for name, values in (("p", p), ("q", q)):
        columns[name] = pl.Series(np.where(missing, np.nan, values), nan_to_null=True)
    return pl.DataFrame(columns | {"w": rng.random(rows), "half": np.arange(rows) * 2 // rows})


def grouped(keys, **scores):
    return lambda rows: rows.group_by(keys).agg(**scores).sort(keys)


def _compared(rows):
    gap = MISS - OTHER_MISS
    scores = {"mae": MISS.mean(), "other": OTHER_MISS.mean(), "n": gap.count()}
    return grouped("item", **scores, diff=gap.mean(), spread=gap.std(), wins=(gap < 0).mean())(rows)


def _errors(rows):
    return rows.with_columns(
        error=P - Y,
        abs_error=MISS,
        squared_error=MISS**2,
        abs_pct_error=pl.when(Y != 0).then(MISS / Y.abs()),
    )


def _windows(rows):
    daily = grouped(["store", "day"], miss=MISS.sum(), y=KNOWN_Y.sum())(rows)
    windows = daily.rolling("day", period="28d", group_by="store")
    return windows.agg(wape=pl.col("miss").sum() / Y.sum())


def _deciles(rows):
    [edges] = rows.select(W.quantile([i / 10 for i in range(1, 10)], "lower")).collect().row(0)
    return grouped("bin", mae=MISS.mean())(
        rows.with_columns(bin=pl.lit(pl.Series(edges)).search_sorted(W))
    )


def _totals(rows):
    finest = rows.group_by("channel", "store").agg(miss=MISS.sum(), n=MISS.count())
    mae = {"mae": pl.col("miss").sum() / pl.col("n").sum()}
    levels = [grouped(keys, **mae)(finest) for keys in (["channel", "store"], "channel")]
    return pl.concat([*levels, finest.select(**mae)], how="diagonal")


def _pinball(q, forecast):
    return pl.max_horizontal(q * (Y - forecast), (q - 1) * (Y - forecast))


def _scoring(by="item", **options):
    return lambda frame: fm.regr_eval(frame, "y", "p", by, **options)


THREE = ["channel", "store", "item"]
# For each job: our call, the query by hand, and the column that both give.
JOBS = {
    "the default metrics": (_scoring(), grouped("item", **DEFAULT), "mae"),
    "no key": (_scoring(None), lambda rows: rows.select(**DEFAULT), "mae"),
    "three text keys": (_scoring(THREE), grouped(THREE, **DEFAULT), "mae"),
    "`weights`": (
        _scoring(metrics="mae", weights="w"),
        grouped("item", mae=(W * MISS).sum() / pl.when(P.is_not_null()).then(W).sum()),
        "mae",
    ),
    "`r2`": (
        _scoring(metrics="r2"),
        grouped("item", r2=1 - (MISS**2).mean() / KNOWN_Y.var(ddof=0)),
        "r2",
    ),
    "`rmsle`": (
        _scoring(metrics="rmsle"),
        grouped("item", rmsle=((P.log1p() - Y.log1p()) ** 2).mean().sqrt()),
        "rmsle",
    ),
    "`medae`": (_scoring(metrics="medae"), grouped("item", medae=MISS.median()), "medae"),
    "`average_over`": (
        _scoring("store", metrics="mae", average_over="item"),
        lambda rows: grouped("store", mae=pl.col("mae").mean())(
            rows.group_by("store", "item").agg(mae=MISS.mean())
        ),
        "mae",
    ),
    "`sum_to`": (
        _scoring("store", metrics="mae", sum_to="day"),
        lambda rows: grouped("store", mae=MISS.mean())(
            rows.drop_nulls("p").group_by("store", "day").agg(Y.sum(), P.sum())
        ),
        "mae",
    ),
    "`ci`": (
        _scoring(metrics="mae", ci=0.95, cluster=False),
        grouped("item", mae=MISS.mean(), spread=MISS.std(), skew=MISS.skew(), n=MISS.count()),
        "mae",
    ),
    "`fm.bins` by month": (
        _scoring(fm.bins("day", "1mo")),
        lambda rows: grouped("day", **DEFAULT)(rows.with_columns(pl.col("day").dt.truncate("1mo"))),
        "mae",
    ),
    "`fm.bins` by decile": (
        _scoring(fm.bins("w", 10), metrics="mae"),
        _deciles,
        None,  # Our edges are the shortest numbers that give equal counts.
    ),
    "`totals`": (_scoring(["channel", "store"], metrics="mae", totals=True), _totals, "mae"),
    "`fm.rolling`": (
        _scoring(["store", fm.rolling("day", "28d")], metrics="wape"),
        _windows,
        "wape",
    ),
    "`compare`": (
        lambda frame: fm.compare(frame, "y", ["p", "q"], "item", metric="mae", cluster=False)[::2],
        _compared,
        "mae",
    ),
    "`check`": (
        lambda frame: fm.check(frame, "y", "p", "store", baseline="q", on_failure="return"),
        grouped("store", new=(MISS**2).mean(), old=(OTHER_MISS**2).mean(), n=P.count()),
        None,
    ),
    "`explain_change`": (
        lambda frame: fm.explain_change(frame, "y", "p", "store", period="half"),
        grouped(["store", "half"], miss=MISS.sum(), y=KNOWN_Y.sum()),
        None,
    ),
    "`quantile_eval`": (
        lambda frame: fm.quantile_eval(frame, "y", {0.1: "p", 0.9: "q"}, "item", metrics="pinball"),
        grouped("item", pinball=((_pinball(0.1, P) + _pinball(0.9, Q)) / 2).mean()),
        "pinball",
    ),
    "`errors`": (lambda frame: fm.errors(frame, "y", "p"), _errors, "abs_pct_error"),
}


def _on_both_engines(query, frame):
    def run(engine):
        return query(frame.lazy()).collect(engine=engine)

    return {engine: partial(run, engine) for engine in ("streaming", "in-memory")}


def _serial_share(run):
    """The share of processor time that threads do not split, by Amdahl's law on two cores."""
    ratios = []
    for _ in range(5):
        processor, start = time.process_time(), time.perf_counter()
        while time.perf_counter() < start + 0.2:  # A thread's time is booked late.
            run()
        ratios.append((time.perf_counter() - start) / (time.process_time() - processor))
    return f"{min(max(2 * min(ratios) - 1, 0), 1):.0%}"


def calls(most_rows):
    for rows in (size for size in (3e5, 4e6) if size <= most_rows):
        print(f"\n{rows:,.0f} rows")
        header(
            "job", "polars by hand, ms", "ours on polars", "ratio", "on pandas", "ratio", "serial"
        )
        in_polars, ratios = table(rows), {"polars": [], "pandas": []}
        frames = {"polars": in_polars, "pandas": in_polars.to_pandas()}
        for job, (ours, by_hand, column) in JOBS.items():
            runs = {name: partial(ours, frame) for name, frame in frames.items()}
            times, answers = race(runs | _on_both_engines(by_hand, in_polars))
            for name in frames if column else ():
                own, theirs = (np.sort(answers[n][column].to_numpy()) for n in (name, "streaming"))
                assert_close(own, theirs)
            hand = min(times["streaming"], times["in-memory"])
            for name, own in ratios.items():
                own.append(hand / times[name])
            cells = (cell for name in frames for cell in (times[name], ratios[name][-1]))
            row(
                job,
                hand,
                *cells,
                _serial_share(with_setting("FRAME_METRICS_THREADS", "2", runs["polars"])),
            )
        for name, own in ratios.items():
            summary(f"On {name}, but for the default metrics", own[1:])


def _gini(y, p):
    return np.cov(y, stats.rankdata(p))[0, 1] / np.cov(y, stats.rankdata(y))[0, 1]


def _deviance(y, p):
    return (pl.when(y > 0).then(y * (y / p).log()).otherwise(0) - y + p).mean()


# For each metric: scikit-learn's or SciPy's function of one group, and the formula in polars.
NESTED = {
    fm.d2("mae"): (sk.d2_absolute_error_score, 1 - MISS.sum() / (Y - Y.median()).abs().sum()),
    fm.d2("poisson_deviance"): (
        partial(sk.d2_tweedie_score, power=1),
        1 - _deviance(Y, P) / _deviance(Y, Y.mean()),
    ),
    "rae": (
        lambda y, p: sk.mean_absolute_error(y, p) / sk.mean_absolute_error(y, 0 * y + y.mean()),
        MISS.sum() / (Y - Y.mean()).abs().sum(),
    ),
    "nrmse": (
        lambda y, p: sk.root_mean_squared_error(y, p) / y.abs().mean(),
        (MISS**2).mean().sqrt() / Y.abs().mean(),
    ),
    "spearman": (lambda y, p: stats.spearmanr(y, p).statistic, pl.corr(Y, P, method="spearman")),
    "gini": (_gini, pl.cov(Y, P.rank()) / pl.cov(Y, Y.rank())),
}


def nested(most_rows):
    frame = Shape(min(most_rows, 1e6), 1e3).polars().select("k", "y", p=pl.col("p0").abs())
    in_pandas = frame.to_pandas()
    duel_header()
    for metric, (function, formula) in NESTED.items():
        name = getattr(metric, "name", metric)

        def in_group_by(function=function):
            return in_pandas.groupby("k").apply(lambda group: function(group["y"], group["p"]))

        ours = partial(fm.regr_eval, actual="y", predicted="p", by="k", metrics=metric)
        a, b = duel(f"pandas: `{name}`", partial(ours, in_pandas), {"library": in_group_by})
        by_hand = _on_both_engines(grouped("k", score=formula), frame)
        c, *others = duel(f"polars: `{name}`", partial(ours, frame), by_hand)
        for scores in (b, c[name], *(other["score"] for other in others)):
            assert_close(a[name], scores)

    low, high = pl.col("low"), pl.col("high")
    parts = {
        "dispersion": 0.25 * (high - low),
        "overprediction": (low - Y).clip(0) + (P - Y).clip(0) / 2,
        "underprediction": (Y - high).clip(0) + (Y - P).clip(0) / 2,
    }
    frame, forecast = (
        frame.with_columns(low=P - 2, high=P + 2),
        {0.25: "low", 0.5: "p", 0.75: "high"},
    )
    ours, *others = duel(
        "polars: the parts of `wis`",
        partial(fm.quantile_eval, frame, "y", forecast, "k", metrics=list(parts)),
        _on_both_engines(grouped("k", **{n: own.mean() / 1.5 for n, own in parts.items()}), frame),
    )
    for other in others:
        assert_close(ours.select(*parts), other.select(*parts))
