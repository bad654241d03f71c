"""The manual's examples run, and its tables are true."""

import doctest
import re
import runpy
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import generated
import numpy as np
import pandas as pd
import pytest
import simulation
from backends import LOCAL, REMOTE, SPLIT, Backend, check_same

import frame_metrics as fm

ROOT = Path(__file__).parents[1]
NEEDS = {
    "reports.md": ["altair", "xlsxwriter"],
    "tutorial-forecast.md": ["altair", "xlsxwriter"],
    "tutorial-regression.md": ["altair", "xlsxwriter"],
    "engines.md": ["duckdb", "dask.dataframe"],
}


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


def test_the_figures_for_intervals_are_current():
    cells = (
        f"{missed:.1f} ({shown:.0f})"
        for missed, shown in simulation.intervals("normal", 30).values()
    )
    assert f"| normal | 30 | {' | '.join(cells)} |" in text_of("docs/statistics.md")


def test_the_reference_has_every_public_name():
    assert set(fm.__all__) <= set(
        re.findall(r"::: frame_metrics\.(\w+)", text_of("docs/reference.md"))
    )


def test_the_files_that_the_architecture_names_exist():
    for name in re.findall(r"`(_\w+/\w+\.py)`", text_of("docs/architecture.md")):
        assert (ROOT / "frame_metrics" / name).is_file()


def test_the_site_can_be_read_and_searched(browser, tmp_path):
    pytest.importorskip("material")
    command = [sys.executable, "-m", "mkdocs", "build", "-q", "-f", ".mkdocs.yml", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)

    class Files(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home, page, requests = f"http://127.0.0.1:{server.server_port}/", browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        try:
            for width in (320, 768, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                for path in sorted(tmp_path.rglob("index.html")):
                    page.goto(home + path.relative_to(tmp_path).as_posix())
                    page.evaluate("document.querySelector('.md-search').remove()")  # It is folded.
                    assert page.evaluate(SPLIT) == [], path
                    assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            page.goto(f"{home}reference/")
            types = page.locator("p:has-text('Returns:') + ul code").all_inner_texts()
            assert types
            assert not [own for own in types if own.startswith(("A ", "One ", "The "))]
            page.goto(f"{home}?q=fm.bins")
            page.wait_for_selector(
                ".md-search-result a[href*='#frame_metrics.bins']", state="attached"
            )
            for query in ("r2", "ci"):
                page.goto(f"{home}?q={query}")
                page.wait_for_selector(".md-search-result__item")
        finally:
            page.close()
            server.shutdown()
    assert all(address.startswith((home, "data:")) for address in requests)


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"unique_id": np.arange(3).repeat(40), "ds": np.tile(np.arange(40), 3)})
    frame = frame.assign(y=rng.poisson(2, 120) * 1.0, p=rng.gamma(4, 0.5, 120))
    return frame.assign(**{"p-lo-80": frame["p"] - 1, "p-hi-80": frame["p"] + 2})


@pytest.mark.parametrize(
    ("module", "theirs", "ours", "factor"),
    [
        (module, *(cell.strip("`") for cell in row))
        for heading, module in {
            "scikit-learn": "sklearn.metrics",
            "utilsforecast": "utilsforecast.losses",
            "utilsforecast's quantile losses": "utilsforecast.losses",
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
    expected = eval(theirs, names | {"qs": np.array([0.1, 0.5, 0.9])})
    call = "quantile_eval('y', fm.bands('p', 80)" if "80" in theirs else "regr_eval('y', 'p'"
    table = eval(f"df.metrics.{call}, layout='long', {ours})", names)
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
    "medians and quantiles by group": scoring(metrics=["mdape", fm.error_quantile(0.9)]),
    "`rae`, `fm.d2` of a mean's loss": scoring(metrics=["rae", fm.d2("mse")]),
    "`spearman`, `gini`, `ops.rank`": scoring(metrics=["spearman", "gini"]),
    "`totals`, `sum_to`, `average_over`": scoring(totals=True, sum_to="ds", average_over="ds"),
    "`ci`, `cluster`": scoring(ci=0.95, cluster="ds"),
    "`compare`": lambda backend, data: backend.call(fm.compare, data, "y", ["p", "ds"]),
    "`check`": lambda backend, data: backend.call(fm.check, data, "y", "p", limits={"mae": 1e9}),
    "`fm.bins`, `fm.rolling`, `error_share`": lambda backend, data: (
        backend.eval(data, by=fm.rolling("ds", "7i"), sum_to=fm.bins("p", 3))
        | {"shares": backend.eval(data, by=fm.bins("p", 3), metrics="error_share")["error_share"]}
    ),
    "`explain_change`": lambda backend, data: backend.call(
        fm.explain_change, data, "y", "p", "unique_id", period="ds"
    ),
    "`quantile_eval`": lambda backend, data: backend.call(fm.quantile_eval, data, "y", {0.5: "p"}),
    "scored against a `History`": lambda backend, data: with_history(
        backend, data, Backend("pandas")
    ),
    "as the frame of a `History`": lambda backend, data: with_history(backend, data, backend),
    "`align`": lambda backend, data: backend.call(
        fm.align, data, "y", "p", series="unique_id", time="ds"
    ),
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
        check_same(
            run(backend, data),
            run(Backend("polars" if backend.name == "pandas" else "pandas"), data),
        )
    else:
        with pytest.raises(TypeError if feature == "`align`" else NotImplementedError):
            run(backend, data)
