"""The manual's examples run, and its tables are true."""

import ast
import doctest
import re
import runpy
import shutil
from pathlib import Path

import generated
import numpy as np
import pandas as pd
import pytest
import simulation
from backends import LOCAL, REMOTE, Backend, check_same

import frame_metrics as fm

ROOT = Path(__file__).parents[1]
NEEDS = {"reports.md": ["altair", "great_tables"], "engines.md": ["duckdb", "dask.dataframe"]}


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def table_rows(page, heading):
    section = text_of(page).split(f"## {heading}\n")[1].split("\n## ")[0]
    return [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]


@pytest.mark.parametrize(
    "page",
    [p for p in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if "```py" in p.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    for module in NEEDS.get(page.name, []):
        pytest.importorskip(module)
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)
    names, runner = {}, doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for kind, code in re.findall(r"(?s)```(python|pycon)\n(.*?)```", page.read_text("utf-8")):
        if kind == "python":
            exec(code, names)
            continue
        example = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
        with pd.option_context("display.width", 200, "display.max_columns", 20):
            assert not runner.run(example, clear_globs=False).failed
        names = example.globs


def test_quickstart_prints_the_readmes_table(capsys):
    runpy.run_path(ROOT / "docs/examples/quickstart.py")
    assert capsys.readouterr().out in text_of("README.md")


def test_the_planning_example_gives_m5s_score():
    example = runpy.run_path(ROOT / "docs/examples/demand_planning.py")
    train, test = (
        pd.DataFrame(example[name].to_dict(as_series=False)).assign(all=0)
        for name in ("train", "test")
    )
    train["revenue"] = train["sold"] * train["price"] * (train["horizon"] > -4)
    levels = []
    for keys in (["all"], ["region"], ["store"], ["aisle"], ["item"], ["store", "item"]):
        past, sold, forecast = (
            frame.pivot_table(name, "week", keys, "sum")
            for frame, name in ((train, "sold"), (test, "sold"), (test, "flat"))
        )
        scale = (past.where(past.cumsum() > 0).diff() ** 2).mean()
        rmsse = np.sqrt(((forecast - sold) ** 2).mean() / scale).dropna()
        levels.append(np.average(rmsse, weights=train.groupby(keys)["revenue"].sum()[rmsse.index]))
    assert example["wrmsse"].row(0) == ("flat", pytest.approx(np.mean(levels), rel=1e-9))


def test_the_catalogue_is_current():
    assert text_of("docs/metrics.md") == generated.page(), "Run python tests/generated.py"


def test_the_coverage_table_is_current():
    assert simulation.coverage_table() in text_of("docs/decisions.md")


def test_the_reference_has_every_public_name():
    assert set(fm.__all__) <= set(
        re.findall(r"::: frame_metrics\.(\w+)", text_of("docs/reference.md"))
    )


def test_only_the_hosts_import_frame_libraries():
    for path in (ROOT / "frame_metrics").rglob("*.py"):
        if path.parent.name != "hosts" and path.name != "dask.py":
            nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
            modules = [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
            modules += [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
            libraries = {module.split(".")[0] for module in modules}
            assert not libraries & {"pandas", "polars", "duckdb", "dask", "pyspark", "pyarrow"}, (
                path
            )


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"unique_id": np.arange(3).repeat(40), "ds": np.tile(np.arange(40), 3)})
    return frame.assign(y=rng.poisson(2, 120) * 1.0, p=rng.gamma(4, 0.5, 120))


@pytest.mark.parametrize(
    ("module", "theirs", "ours", "factor"),
    [
        (module, *(cell.strip("`") for cell in row))
        for heading, module in {
            "scikit-learn": "sklearn.metrics",
            "utilsforecast": "utilsforecast.losses",
        }.items()
        for row in table_rows("docs/migration.md", heading)
    ],
)
def test_migration_rows(sales, module, theirs, ours, factor):
    train, df = sales[sales["ds"] < 30], sales[sales["ds"] >= 30]
    names = vars(pytest.importorskip(module)) | {"fm": fm, "df": df, "train": train}
    names |= {"y": df["y"], "p": df["p"], "history": fm.History(train, "unique_id", "ds", 7)}
    if "evaluate" in theirs:
        names |= vars(pytest.importorskip("utilsforecast.evaluation"))
    expected = eval(theirs, names)
    table = eval(f"df.metrics.regr_eval('y', 'p', layout='long', {ours})", names)
    np.testing.assert_allclose(
        table["value"] * float(factor), getattr(expected, "p", expected), 1e-9
    )


def scoring(**options):
    return lambda backend, data: backend.eval(data, by="unique_id", **options)


def with_history(backend, data, host):
    history = fm.History(host.frame(data), "unique_id", "ds", 1, in_sample=True)
    return backend.eval(data, metrics="mase", history=history)


FEATURES = {
    "metrics made of sums, yours too": scoring(
        metrics=["wape", fm.Metric("over", lambda y, p: fm.ops.mean(p > y))]
    ),
    "`max_error`, `r2`, `corr`": scoring(metrics=["max_error", "r2", "corr"]),
    "medians and quantiles": scoring(metrics=["mdape", fm.error_quantile(0.9)]),
    "`totals`, `sum_to`, `average_over`": scoring(totals=True, sum_to="ds", average_over="ds"),
    "`ci`, `cluster`": scoring(ci=0.95, cluster="ds"),
    "`compare`": lambda backend, data: backend.call(fm.compare, data, "y", ["p", "ds"]),
    "`quantile_eval`": lambda backend, data: backend.call(fm.quantile_eval, data, "y", {0.5: "p"}),
    "scored against a `History`": lambda backend, data: with_history(
        backend, data, Backend("pandas")
    ),
    "as the frame of a `History`": lambda backend, data: with_history(backend, data, backend),
    "`errors`": lambda backend, data: backend.call(fm.errors, data, "y", "p"),
    "`worst_segments`": lambda backend, data: backend.call(
        fm.worst_segments, data, "y", "ds", "ds", bins=2
    ),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_support_table(backend, sales, feature):
    promises = {name: cells for name, *cells in table_rows("docs/engines.md", "What works where")}
    assert list(promises) == list(FEATURES)
    data, run = sales.to_dict("list"), FEATURES[feature]
    if promises[feature][(LOCAL + REMOTE).index(backend.name)] == "yes":
        check_same(run(backend, data), run(Backend("pandas"), data))
    else:
        with pytest.raises(NotImplementedError):
            run(backend, data)
