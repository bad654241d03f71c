import datetime as dt
import json
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from backends import CLIPPED, PANDAS, Backend, as_lists, check, close

import frame_metrics as fm
from frame_metrics import _checks
from frame_metrics._engines import memory

pytest.importorskip("altair")
HOSTILE = "</script></style><img src=x onerror=alert(1)>&'\""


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
    text = re.sub(r"(?s)<(style|svg).*?</\1>|<[^>]+>", " ", report.html)
    return re.sub(r"\s+", " ", text)


def test_bars_show_the_tables_numbers_worst_first(backend, data):
    drawn = records(
        fm.plot(backend.frame(data), "y", "p", "store", metric="wape", ci=0.9, cluster=False)
    )
    table = PANDAS.eval(data, by="store", metrics="wape", ci=0.9, cluster=False)
    assert drawn[0]["high"] == close(table["wape_high"][0])
    assert (drawn[-1]["segment"], drawn[-1]["text"]) == ("closed", "undefined")
    assert {row["segment"]: row["value"] for row in drawn}["(missing)"] == close(table["wape"][-1])


def test_many_segments_are_cut_and_counted(eager, data):
    chart = fm.plot(eager.frame(data), "y", ["p", HOSTILE], "id", top=5)
    assert len(records(chart)) == 10
    assert "95 are left out" in chart.to_json()
    heatmap = fm.plot(eager.frame(data), "y", "p", ["id", "day"], top=5)
    assert len(records(heatmap)) == 25
    assert "675 of 700 segments" in heatmap.to_json()


def test_keys_with_an_order_keep_it(eager):
    steps = np.arange(48)
    frame = eager.frame(
        {"h": steps, "lag": steps.astype("m8[D]").astype("m8[ms]"), "y": steps, "p": 2 * steps}
    )
    for by in ("h", "lag", fm.bins("y", 10)):
        for kind in ("bars", "line"):
            values = [row["value"] for row in records(fm.plot(frame, "y", "p", by, kind=kind))]
            assert values == sorted(values)
            assert len(values) == (48 if isinstance(by, str) else 10)


@pytest.mark.parametrize(
    "times",
    [np.arange(20_000), np.arange(20_000).astype("M8[m]").astype("M8[ms]")],
    ids=["numbers", "dates"],
)
def test_a_long_line_pools_its_rows(eager, times):
    p = np.random.default_rng(0).normal(size=20_000)
    drawn = records(
        fm.plot(eager.frame({"t": times, "y": 0 * p, "p": p}), "y", "p", "t", kind="line")
    )
    assert 100 < len(drawn) <= 500
    assert sum(row["n"] * row["value"] for row in drawn) == close(np.abs(p).sum())


def test_a_second_key_colours_lines(eager, data):
    drawn = records(fm.plot(eager.frame(data), "y", "p", ["aisle.name[0]", "day"], kind="line"))
    assert ({row["line"] for row in drawn}, len(drawn)) == ({"0", "1", "2"}, 21)
    with pytest.raises(ValueError, match="'store' has no order"):
        fm.plot(eager.frame(data), "y", "p", "store", kind="line")


def test_a_heat_map_of_bias_is_palest_at_zero():
    frame = pd.DataFrame({"a": list("xxz"), "b": list("uvu"), "y": 30, "p": [0, 30, 40]})
    spec = fm.plot(frame, "y", "p", ["a", "b"], metric="bias", ci=0.9, cluster=False).to_dict()
    scale = spec["layer"][0]["encoding"]["color"]["scale"]
    assert (scale["domain"], scale["range"][1]) == ([-30, 0, 30], "#ffffff")
    assert spec["title"]["subtitle"] == ["A grey cell has no rows."]


@pytest.mark.parametrize(
    ("by", "mark"),
    [(None, "bar"), ("id", "bar"), ("day", "line"), (["store", "aisle.name[0]"], "rect")],
)
def test_the_keys_choose_the_chart(local, data, by, mark):
    chart = local.frame(data).metrics.plot("y", ["p", HOSTILE], by).properties(title="Mine")
    assert f'"type": "{mark}"' in chart.to_json()


def test_row_charts_hold_every_row_in_few_records(backend, data):
    for kind, panels in (("actual", 1), ("size", 2), ("calibration", 1)):
        drawn = records(fm.plot(backend.frame(data), "y", HOSTILE, kind=kind))
        assert len(drawn) < 50
        assert sum(row["n"] for row in drawn) == panels * 1188
    assert [row["predicted"] - row["actual"] for row in drawn] == close([3] * len(drawn))
    with pytest.raises(ValueError, match="takes no by"):
        fm.plot(backend.frame(data), "y", "p", "store", kind="size")


@pytest.mark.parametrize(
    "name",
    [
        "Sales\n(EUR)",
        "a\\users",
        "constructor",
        "__proto__",
        "{{m^2}}",
        "a\"b'",
        "a\x0bb",
        "x" * 3000,
        "gradient boosting 🚀 v2",
        "🚀" * 30,
    ],
    ids=lambda name: repr(name[:12]),
)
def test_any_name_can_be_drawn(name):
    import vl_convert

    frame = pd.DataFrame({name: [name, "b"] * 20, "t": range(40), "y": 1, "p": 2, "q": 4})
    models, metric = (
        {name: "p", "other": "q"},
        fm.Metric(name + "m", lambda y, p: fm.ops.mean(p - y)),
    )
    for by, kind in (
        (name, "bars"),
        (["t", name], "line"),
        ([name, "t"], "heatmap"),
        (None, "actual"),
    ):
        svg = vl_convert.vegalite_to_svg(
            fm.plot(frame, "y", models, by, kind=kind, metric=metric).to_dict()
        )
        assert int(re.search(r'width="(\d+)"', svg)[1]) < 700
        assert "role-mark" in svg
    report = fm.report(frame.rename(columns={"y": name + "y"}), name + "y", models, name)
    assert "{{m^2}}" in words(report) or name != "{{m^2}}"


def test_the_report_answers_first(backend, data):
    report = fm.report(
        backend.frame(data), "y", {"shifted": HOSTILE, "noisy": "p"}, "store", cluster="id"
    )
    text, table = words(report), as_lists(report.tables["overall"])
    miss = np.abs(data["p"] - data["y"])[12:]
    assert "noisy is the better model. Its RMSE (root mean squared error) is" in text[:200]
    assert "unlikely to be chance (p &lt; 0.001), if each id is independent" in text
    assert f"noisy is off by {miss.mean():.2f} on average" in text
    assert f"It holds {miss[::4].sum() / miss.sum():.1%} of the error on 25.0% of the rows" in text
    assert "Scores are on the 1,188 rows that the ranked models share" in text
    assert "noisy: Every score leaves out 12 predicted rows that another model did not" in text
    assert "MAPE leaves out 297 of 1,188 rows whose actual is zero; WAPE uses them all." in text
    assert "<img" not in report.html
    assert "cluster" not in text
    assert report._repr_html_() in report.html
    check(table, n=[1188] * 2, n_unpaired=[0, 12], mae=[3, miss.mean()])
    assert len(report.tables["segments"]) == 10


def test_the_report_ranks_as_compare_does(eager):
    frame = eager.frame({"y": ([0] * 9 + [100]) * 20, "ten": [10] * 200, "zero": [0] * 200})
    text = words(fm.report(frame, "y", ["zero", "ten"]))
    assert "ten is the better model" in text
    assert "was not tested" in text
    assert "The measures disagree: zero leads in MAE (mean absolute error)" in text
    assert "90% of the actuals are zero, so MAE favours forecasting nothing" in text
    assert "zero is the better model" in words(
        fm.report(frame, "y", ["zero", "ten"], metrics="mae")
    )


def test_each_abbreviation_is_spelt_out_where_it_first_appears(data):
    text = words(
        fm.report(
            PANDAS.frame(data), "y", ["p", HOSTILE], ["store", "day"], metrics=["smape", "r2"]
        )
    )
    for short in ("sMAPE", "R²", "MAE", "WAPE"):
        assert (
            re.search(rf"\b{short}( \(| is )", text).start()
            == re.search(rf"\b{short}", text).start()
        )


def test_the_tables_come_from_one_scoring(data):
    with mock.patch.object(
        memory.MemoryEngine, "reduce", autospec=True, side_effect=memory.MemoryEngine.reduce
    ) as reduce:
        fm.report(PANDAS.frame(data), "y", ["p", HOSTILE], ["store", "id"], among=[])
    by_frames_keys = [
        call for call in reduce.call_args_list if any(key.stored for key in call.args[1].keys)
    ]
    assert len(by_frames_keys) == 1


def test_a_time_key_adds_the_last_change(eager, data):
    report = fm.report(eager.frame(data), "y", "p", ["store", "day"])
    expected = eager.call(fm.explain_change, data, "y", "p", "store", period="day")
    check(as_lists(report.tables["change"]), effect=expected["effect"])
    assert re.search(
        r"WAPE of p went from [\d.]+% in 2024-01-06 to [\d.]+% in 2024-01-07", words(report)
    )


def test_the_report_takes_every_option(eager, data):
    train = {
        "id": np.arange(90).repeat(3),
        "day": [dt.date(2023, 1, d) for d in (1, 2, 3)] * 90,
        "y": [1, 2, 4] * 90,
    }
    history = fm.History(eager.frame(train), "id", "day", 1)
    options = {"metrics": ["mase", "mape"], "history": history, "percent": True, "weights": "id"}
    text = words(fm.report(eager.frame(data), "y", ["p", HOSTILE], "id", **options))
    assert "MASE leaves out 120 of 1,188 rows whose series is flat" in text
    assert "The other 85 segments hold" in text
    options = {"sum_to": ["id", "day"], "average_over": "id", "ci": 0.9, "price": "id"}
    report = fm.report(
        eager.frame(data), "y", ["p", HOSTILE], ["store", fm.bins("day", "1d")], **options
    )
    assert "700 sums" in words(report)
    assert sum(report.tables["error by segment"]["error_share"]) == close(1)


def test_past_its_limit_the_list_says_so():
    frame = pd.DataFrame({"k": np.arange(5003) + 10**6, "y": 0, "p": np.arange(5003), "q": 1e6})
    report = fm.report(frame, "y", ["p", "q"], "k")
    assert "the 5,000 segments with the most error, and leaves out 3" in words(report)
    assert ("<th>1000003<" in report.html, "<th>1000002<" in report.html) == (True, False)
    assert len(report.tables["segments"]) == 2 * 5004


@pytest.mark.parametrize("p", [[], [np.nan, np.nan], [np.inf, 1.0]])
def test_degenerate_frames(eager, p):
    days = np.arange(len(p)).astype("M8[D]").astype("M8[ms]")
    frame = eager.frame(
        {
            "k": np.arange(len(p)),
            "t": days,
            "y": np.zeros(len(p)),
            "p": np.array(p),
            "q": np.array(p),
        }
    )
    for by in ("k", ["k", "t"]):
        assert "undefined" in words(fm.report(frame, "y", ["p", "q"], by, cluster=False))


def test_a_workbook_has_every_table_and_keeps_text(eager, tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    labels = ["=1+1", "007", "<r>&</r>", "http://example.com", "{=A1}"]
    frame = eager.frame({"=k": labels * 40, "y": [4] * 200, "p": [5] * 200, "a/b": [np.inf] * 200})
    report = fm.report(frame, "y", ["p", "a/b"], "=k")
    book = openpyxl.load_workbook(report.save(tmp_path / "r.XLSX"))
    assert [sheet.max_row - 1 for sheet in book] == [len(table) for table in report.tables.values()]
    sheet = book["segments"]
    column = {own[0].value: own[1:] for own in sheet.columns}
    assert [(cell.value, cell.data_type) for cell in column["=k"][:10:2]] == [
        (text, "s") for text in sorted(labels)
    ]
    assert [(cell.value, cell.number_format) for cell in column["wape"][:2]] == [
        (0.25, "0.0%"),
        ("∞", "General"),
    ]
    assert sheet.freeze_panes == "D2"


def test_a_long_table_goes_on_over_more_sheets(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    with mock.patch("frame_metrics._reporting.workbook.SHEET_ROWS", 2):
        path = fm.Report("", {"t": pd.DataFrame({"n": [1, 2, 3]})}).save(tmp_path / "r.xlsx")
    assert [list(sheet.values) for sheet in openpyxl.load_workbook(path)] == [
        [("n",), (1,), (2,)],
        [("n",), (3,)],
    ]


@pytest.mark.parametrize("name", ["r.html", "r.xlsx"])
def test_a_failed_save_leaves_the_old_file(tmp_path, name):
    (target := tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match="surrogates|a cell holds 32,767"):
        fm.Report("new \ud800", {"t": pd.DataFrame({"k": ["x" * 40_000], "n": 1})}).save(target)
    with pytest.raises(ValueError, match="cannot be saved as 'r.pdf'"):
        fm.Report("new", {}).save(tmp_path / "r.pdf")
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(target, "old")]


def test_without_the_extra_the_error_gives_the_command():
    with (
        mock.patch.object(_checks, "installed_version", return_value=None),
        pytest.raises(ImportError, match=r'pip install ".\[report\]"'),
    ):
        pd.DataFrame({"y": [1]}).metrics.report("y", "y")


def opened(browser, report, folder, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    address, events = Path(report.save(folder / "report.html")).as_uri(), []
    page.on("request", lambda request: events.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: events.append(problem))
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach(own => own.open = true)")
    assert events == [address]
    assert page.locator(".answer").evaluate("own => own.getBoundingClientRect().bottom") < 800
    assert page.evaluate(CLIPPED) == []
    return page


# A4 between its margins is 718 pixels wide.
@pytest.mark.parametrize("width", [390, 718, 1280])
def test_a_saved_report_opens_in_a_browser(browser, data, tmp_path, width):
    report = fm.report(
        PANDAS.frame(data),
        "y",
        ["p", HOSTILE],
        ["store", "day"],
        title=HOSTILE,
        ci=0.95,
        cluster=False,
    )
    page = opened(browser, report, tmp_path, width)
    charts = page.locator(".charts > svg").all()
    assert len(charts) == 3
    for chart in charts:
        assert chart.bounding_box()["width"] >= 0.9 * float(chart.get_attribute("width"))
        assert chart.locator(".role-mark path").count() > 3
    assert page.title() == page.inner_text("h1") == HOSTILE
    assert HOSTILE in page.locator("tbody th").all_inner_texts()
    label = page.locator("td").first.evaluate("own => getComputedStyle(own, '::before').content")
    assert label == ('"rank by RMSE"' if width < 1280 else "none")


@pytest.mark.parametrize("width", [390, 1280])
def test_a_car_part_can_be_looked_up(browser, published, tmp_path, width):
    frame = pd.DataFrame(published("carparts_test.parquet"))
    report = fm.report(frame, "y", "snaive", "unique_id")
    assert list(report.tables["error by segment"]["unique_id"][:3]) == [
        "21030438",
        "21030228",
        "90513080",
    ]
    page = opened(browser, fm.report(frame, "y", ["naive", "snaive"], "unique_id"), tmp_path, width)
    assert page.evaluate("window.find('21311636')")


def test_the_answer_counts_each_models_segments_and_lists_series_that_are_their_own_cluster():
    series = np.arange(8).repeat(40)
    # a wins the large series 0, b wins 1 to 5, they tie on 6, and 7 has no forecast.
    misses = {"a": [1, 9, 2, 2, 2, 2, 1, np.nan], "b": [90, 1, 1, 1, 1, 1, 1, np.nan]}
    frame = pd.DataFrame({"id": series, "y": 10.0})
    frame = frame.assign(**{name: 10 + np.take(own, series) for name, own in misses.items()})
    report = fm.report(frame, "y", ["a", "b"], "id", cluster="id")
    page = report._repr_html_()
    assert "is a in 1 and b in 5. Models tie in 1. The other 1 cannot be ranked." in page
    assert "always predicting their average would do better" in page
    assert list(report.tables["worst segments of a"]["segment"]) == ["id = 1"]


@pytest.mark.parametrize(
    ("data", "options", "said", "unsaid"),
    [
        (
            {"u": [1, 2], "y": [1, 100], "p": [3, 90]},
            {"average_over": "u"},
            ["That is 11.9% of", "runs low, by 4.00, or 7.92%"],
            [],
        ),
        (
            {"s": list("aabb"), "y": 10, "p": [110, None, 11, 11]},
            {"by": "s", "missing": "propagate"},
            [],
            ["The most error"],
        ),
        (
            {"s": list("ab"), "t": 1, "y": 100, "p": [110, 91]},
            {"by": "s", "sum_to": "t"},
            ["misses can cancel in the overall ones", "scores single rows"],
            ["Mending"],
        ),
        (
            {"y": [2] * 100 + [10], "p": [1] * 100 + [50], "w": [1] * 100 + [100]},
            {"weights": "w"},
            ["predicts about 50.0, and the actuals average 10.0"],
            [],
        ),
        (
            {"y": [1], "p": [2]},
            {"predicted": dict.fromkeys("abcdefg", "p")},
            ["a, b, c, d and 3 more tie"],
            [],
        ),
        ({"y": [1e16], "p": [1e16]}, {}, ["off by 0 on average"], []),
    ],
)
def test_the_answer_holds_under_other_options(data, options, said, unsaid):
    page = fm.report(pd.DataFrame(data), "y", **{"predicted": "p"} | options).html
    assert [text for text in (*said, *unsaid) if text in page] == said


def test_a_key_is_searched_however_it_is_given():
    frame = pd.DataFrame({"s": [1, 2] * 40, "y": 10, "p": [11, 15] * 40})
    assert words(fm.report(frame, "y", "p", frame["s"])) == words(fm.report(frame, "y", "p", "s"))


def test_a_dask_key_of_objects_is_no_date_unless_it_holds_them(dask):
    frame = pd.DataFrame({"k": pd.Series(["a", "b"] * 4, dtype=object), "y": 1, "p": 2})
    frame["day"] = [dt.date(2024, 1, 1 + i // 4) for i in range(8)]
    report = fm.report(Backend("dask").frame(frame), "y", "p", ["k", "day"])
    assert list(report.tables["change"]["k"]) == ["a", "b"]
