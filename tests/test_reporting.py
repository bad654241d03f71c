import datetime as dt
import json
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from backends import PANDAS, close

import frame_metrics as fm

pytest.importorskip("altair")
HOSTILE = "</script><img src=x onerror=alert(1)>&'\""


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(8)
    row = np.arange(1200)
    store = np.array([HOSTILE, "b", None, "closed"], object)[row % 4]
    y = np.where(store == "closed", 0, rng.poisson(5, 1200) + 1)
    return {
        "store": store.tolist(),
        "aisle.name[0]": row % 3,
        "id": row % 100,
        "day": [dt.date(2024, 1, 1) + dt.timedelta(int(i)) for i in row % 7],
        "y": y,
        "p": y + rng.normal(size=1200) * np.where(store == HOSTILE, 4, 1),
        HOSTILE: np.where(row < 12, np.nan, y + 3.0),
    }


def records(chart):
    spec = chart.to_dict()
    json.dumps(spec, allow_nan=False)
    return [row for rows in spec["datasets"].values() for row in rows]


def words(report):
    return re.sub(r"\s+", " ", re.sub(r"<[^>]+>", " ", report.html))


def test_bars_show_the_tables_numbers_worst_first(backend, data):
    drawn = records(fm.plot(backend.frame(data), "y", "p", "store", metric="wape", ci=0.9))
    table = PANDAS.eval(data, by="store", metrics="wape", ci=0.9)
    assert (drawn[0]["segment"], drawn[0]["high"]) == (HOSTILE, close(table["wape_high"][0]))
    assert (drawn[-1]["segment"], drawn[-1]["text"]) == ("closed", "undefined")
    assert {row["segment"]: row["value"] for row in drawn}["(missing)"] == close(table["wape"][-1])


def test_many_segments_are_cut_and_counted(eager, data):
    chart = fm.plot(eager.frame(data), "y", ["p", HOSTILE], "id", top=5)
    assert len(records(chart)) == 10
    assert "95 are left out" in chart.to_json()
    heatmap = fm.plot(eager.frame(data), "y", "p", ["id", "day"], top=5)
    assert len(records(heatmap)) == 25
    assert "675 of 700 segments are left out" in heatmap.to_json()
    line = fm.plot(eager.frame(data | {"t": range(1200)}), "y", "p", "t", kind="line")
    assert len(records(line)) == 500
    assert max(row["value"] for row in records(line)) == close(np.abs(data["p"] - data["y"]).max())


@pytest.mark.parametrize(
    ("by", "mark"),
    [(None, "bar"), ("id", "bar"), ("day", "line"), (["store", "aisle.name[0]"], "rect")],
)
def test_the_keys_choose_the_chart(local, data, by, mark):
    chart = local.frame(data).metrics.plot("y", ["p", HOSTILE], by).properties(title="Mine")
    assert f'"type": "{mark}"' in chart.to_json()


def test_row_charts_hold_every_row_in_few_records(local, data):
    for kind, panels in (("actual", 1), ("size", 2)):
        drawn = records(fm.plot(local.frame(data), "y", HOSTILE, kind=kind))
        assert len(drawn) < 50
        assert sum(row["n"] for row in drawn) == panels * 1188
    with pytest.raises(ValueError, match="takes no by"):
        fm.plot(local.frame(data), "y", "p", "store", kind="size")


def test_the_report_says_what_is_left_out(backend, data):
    report = fm.report(backend.frame(data), "y", ["p", HOSTILE], "store")
    text = words(report)
    assert "p: MAPE leaves out 300 of 1,200 rows whose actual is zero; WAPE uses them all." in text
    assert "Every score leaves out 12 of 1,200 rows whose actual or prediction is missing." in text
    assert "Which model is best" in text
    assert "<img" not in report.html
    assert report._repr_html_() in report.html
    assert len(report.tables["segments"]) == 10


def test_the_report_takes_every_option(eager, data):
    train = {
        "id": np.arange(90).repeat(3),
        "day": [dt.date(2023, 1, d) for d in (1, 2, 3)] * 90,
        "y": [1, 2, 4] * 90,
    }
    history = fm.History(eager.frame(train), "id", "day", 1)
    options = {"metrics": ["mase", "mape"], "history": history, "percent": True, "weights": "id"}
    text = words(fm.report(eager.frame(data), "y", ["p", HOSTILE], "id", **options))
    assert "MASE leaves out 120 of 1,200 rows whose series is flat" in text
    assert "the 20 worst of 100 segments in MASE; 80 are left out" in text
    assert "Pass cluster" in text
    options = {"sum_to": ["id", "day"], "average_over": "id", "ci": 0.9, "cluster": "id"}
    assert "700 sums" in words(fm.report(eager.frame(data), "y", "p", ["store", "day"], **options))


@pytest.mark.parametrize("p", [[], [np.nan, np.nan], [np.inf, 1.0]])
def test_degenerate_frames(eager, p):
    frame = eager.frame(
        {"k": np.arange(len(p)), "y": np.zeros(len(p)), "p": np.array(p), "q": np.array(p)}
    )
    assert "undefined" in words(fm.report(frame, "y", ["p", "q"], "k"))


def test_a_failed_save_leaves_the_old_file(tmp_path):
    target = fm.Report("old", {}).save(tmp_path / "report.html")
    with pytest.raises(UnicodeEncodeError):
        fm.Report("new \ud800", {}).save(target)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(target, "old")]


def test_without_the_extra_the_error_gives_the_command():
    with (
        mock.patch("frame_metrics.problems.find_spec", return_value=None),
        pytest.raises(ImportError, match=r'pip install ".\[report\]"'),
    ):
        pd.DataFrame({"y": [1]}).metrics.report("y", "y")


@pytest.mark.parametrize("width", [390, 1100])
def test_a_saved_report_opens_in_a_browser(data, tmp_path, width):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    report = fm.report(PANDAS.frame(data), "y", ["p", HOSTILE], "store", title=HOSTILE, ci=0.95)
    address, requests, problems = Path(report.save(tmp_path / "report.html")).as_uri(), [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.goto(address)
        charts = page.locator(".charts > svg").all()
        assert len(charts) == 3
        for chart in charts:
            assert chart.bounding_box()["height"] > 100
            assert chart.locator(".role-mark path").count() > 3
        assert page.title() == page.inner_text("h1") == HOSTILE
        assert HOSTILE in page.locator("td").all_inner_texts()
        assert (
            HOSTILE in page.locator("svg text").all_text_contents()
            or "</script>" in charts[0].text_content()
        )
        style = "e => ['color', 'fontStyle', 'fontWeight'].map(p => getComputedStyle(e)[p]).join()"
        looks = {
            page.locator(f"td {kind}").first.evaluate(style)
            for kind in (".undefined", ".null", ".total", "span")
        }
        assert len(looks) == 4
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (requests, problems) == ([address], [])


@pytest.mark.parametrize(("by", "cells"), [(["total"], 1), (["a/b", "b"], 4)])
def test_totals_are_told_from_null_keys_whatever_the_keys_are_named(eager, by, cells):
    frame = eager.frame({key: ["x", "z"] for key in by} | {"y": [1, 2], "p": [2, 2]})
    html = fm.report(frame, "y", "p", by).html
    assert (html.count(">All<"), html.count(">(missing)<")) == (cells, 0)


def test_any_label_can_be_drawn():
    frame = pd.DataFrame({"model": ["a\x0bb", "c"], "y\x00": [1, 2], "p\x1b": [2, 3]})
    assert r"a\x0bb" in fm.report(frame, "y\x00", "p\x1b", "model").html
