import datetime as dt
import html
import json
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from backends import CLIPPED, PANDAS, SPLIT, Backend, as_lists, check, close

import frame_metrics as fm
from frame_metrics import _checks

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


def answer(report):
    return " ".join(" ".join(finding) for finding in report._summary[1:])


def test_the_report_answers_first(backend, data):
    report = fm.report(
        backend.frame(data), "y", {"shifted": HOSTILE, "noisy": "p"}, "store", cluster="id"
    )
    text, miss = words(report), np.abs(data["p"] - data["y"])
    assert f"Over all 1,200 rows, noisy misses by {miss.mean():.2f} a row on average" in text[:200]
    assert "noisy has the best RMSE" in text
    assert "The gap is unlikely to be chance" in text
    assert "The tests take each id to be independent of the others" in text
    assert f"It has {miss[::4].sum() / miss.sum():.1%} of the error, on 25.0% of the rows" in text
    assert "300 rows have an actual of zero. They are left out of MAPE." in text
    assert "<img" not in report.html
    assert "cluster" not in text
    assert report._repr_html_() in report.html
    check(as_lists(report.tables["overall"]), n=[1188, 1200], mae=[3, miss.mean()])
    check(as_lists(report.tables["comparison"]), n_unpaired=[0, 12], mae=[3, miss[12:].mean()])
    assert len(report.tables["segments"]) == 10


def test_the_report_ranks_as_compare_does(eager):
    frame = eager.frame({"y": ([0] * 9 + [100]) * 20, "ten": [10] * 200, "zero": [0] * 200})
    text = answer(fm.report(frame, "y", ["zero", "ten"]))
    assert "ten has the best RMSE" in text
    assert "was not tested. By MAE and WAPE, zero is best." in text
    assert "forecasting nothing" not in text
    for models in (["zero", "ten"], "ten"):
        text = answer(fm.report(frame, "y", models, metrics="wape"))
        assert (
            "180 of the 200 actuals are zero. On such data, WAPE rewards forecasting nothing"
            in text
        )


def test_each_abbreviation_is_explained(data):
    options = {"metrics": ["smape", "r2"], "by": ["store", "day"]}
    text = words(fm.report(PANDAS.frame(data), "y", ["p", HOSTILE], **options))
    for short in ("sMAPE", "R²", "MAE", "WAPE"):
        assert f"{short} is the " in text


def test_the_focus_and_the_value_added():
    options = {"focus": "final", "baseline": "previous"}
    report = fm.example_data().metrics.report(
        "sold", ["naive", "stat", "final"], "store", **options
    )
    table = report.tables["value added"]
    naive, stat, final = table["rmse"]
    np.testing.assert_allclose(table["gain_on_previous"], [0, 1 - stat / naive, 1 - final / stat])
    np.testing.assert_allclose(table["gain_on_first"], [0, 1 - stat / naive, 1 - final / naive])
    assert "final is better than stat." in answer(report)
    report = fm.example_data().metrics.report("sold", "naive", "store", baseline="final")
    assert set(report.tables["error by segment"]["model"]) == {"naive"}
    assert "naive is worse than final." in answer(report)
    with pytest.raises(ValueError, match="focus: 'finl' is none of the models. Did you mean"):
        fm.example_data().metrics.report("sold", ["stat", "final"], focus="finl")


def test_a_rivals_gap_hides_no_segment(eager):
    data = {"s": list("abc") * 40, "y": [10] * 120, "old": [11, 10, 29] * 40}
    frame = eager.frame(data | {"new": [13, 13, None] * 40})
    text = answer(fm.report(frame, "y", ["old", "new"], "s", focus="old"))
    assert "The largest share of error is in s = c. It has 95.0% of the error" in text


@pytest.mark.parametrize(("rows", "cluster"), [(10, False), (40, "s"), (40, None)])
def test_what_cannot_be_tested_is_listed_and_said(rows, cluster):
    frame = pd.DataFrame({"s": list("abc") * rows, "y": 100, "p": [102, 103, 126] * rows})
    report = fm.report(frame, "y", "p", "s", cluster=cluster)
    assert list(report.tables["worst segments of p"]["segment"]) == ["s = c"]
    assert ("was not tested" if cluster is None else "could not be tested") in words(report)


@pytest.mark.parametrize(
    ("days", "options", "before", "after"),
    [
        (365, {}, "November 2023", "December 2023"),
        (355, {}, "October 2023", "November 2023"),
        (31, {}, "the week from 2023-01-16", "the week from 2023-01-23"),
        (7, {}, "2023-01-06", "2023-01-07"),
        (
            365,
            {"before": "2023Q1", "after": "2023-12"},
            "2023-01-01 to 2023-03-31",
            "2023-12-01 to",
        ),
    ],
)
def test_the_latest_complete_period_comes_first(eager, days, options, before, after):
    times = list(pd.date_range("2023-01-01", periods=days).to_pydatetime())
    frame = eager.frame({"day": times, "y": [10] * days, "p": 11 + np.arange(days) / 10})
    report = fm.report(frame, "y", "p", "day", cluster=fm.bins("day", "1w"), ci=0.9, **options)
    assert re.match(
        rf"In {after}.*, the WAPE of p was \S+, up from \S+ in {before}\.", answer(report)
    )
    assert ("is not complete" in answer(report)) == (days in (355, 31))
    assert "each week to be independent" in words(report)


def test_a_trend_is_the_one_that_is_charted(eager):
    days = [dt.date(2024, month, 1) for month in (2, 2, 3, 3)]
    frame = eager.frame({"s": list("abab"), "day": days, "y": [100] * 4, "p": [110, 110, 130, 70]})
    report = fm.report(frame, "y", "p", ["s", "day"], sum_to="day")
    assert "was 0%, down from 10.0%" in answer(report)
    assert "not split by segment" in words(report)
    check(as_lists(report.tables["periods"]), wape=[0.1, 0])


def test_actuals_of_both_signs_get_no_percentage():
    text = answer(fm.report(pd.DataFrame({"y": [-10, 24], "p": [3, 11]}), "y", "p"))
    assert (text.strip(), "%" in text) == (
        "Over all 2 rows, p misses by 13.0 a row on average.",
        False,
    )


def test_bars_of_a_ratio_start_from_its_best_value():
    spec = fm.example_data().metrics.plot("sold", "stat", "store", metric="ae_ratio").to_dict()
    bars, _, rule = spec["layer"]
    assert bars["encoding"]["x2"] == rule["encoding"]["x"] == {"datum": 1}


def test_the_report_takes_every_option(eager, data):
    days = [dt.date(2023, 1, d) for d in (1, 2, 3)] * 90
    train = eager.frame({"id": np.arange(90).repeat(3), "day": days, "y": [1, 2, 4] * 90})
    history = fm.History(train, "id", "day", 1)
    options = {"metrics": ["mase", "mape"], "history": history, "percent": True, "weights": "id"}
    text = words(fm.report(eager.frame(data), "y", ["p", HOSTILE], "id", focus="p", **options))
    assert "120 rows are left out of MASE, as their series is flat" in text
    assert "The next 85 segments" in text
    options = {"sum_to": ["id", "day"], "average_over": "id", "ci": 0.9, "price": "id"}
    by = ["store", fm.bins("day", "1d")]
    report = fm.report(eager.frame(data), "y", ["p", HOSTILE], by, focus="p", **options)
    assert "700 sums" in words(report)
    assert sum(report.tables["error by segment"]["error_share"]) == close(1)


@pytest.fixture(scope="module")
def review():
    by = ["category", "store", fm.bins("date", "1mo")]
    return fm.report(fm.example_data(), "sold", "final", by, baseline="stat")


@pytest.mark.parametrize("segments", [16, 20, 21])
def test_a_short_list_is_shown_whole(segments):
    frame = pd.DataFrame({"k": np.arange(segments).repeat(2), "y": 9, "p": [10, 12] * segments})
    frame["day"] = pd.to_datetime(["2024-01-01", "2024-01-02"] * segments)
    text = html.unescape(words(fm.report(frame.assign(q=20), "y", ["p", "q"], ["k", "day"])))
    cuts = re.findall(r"(?:The next|has the other) (\d+)", text)
    assert cuts == (["6"] * 3 if segments > 20 else [])


def test_each_segment_is_ahead_behind_or_level():
    frame = pd.DataFrame({"k": list("abcd"), "y": [9, 9, 9, None], "p": [10, 11, 15, 9], "q": 11})
    report = fm.report(frame, "y", "p", "k", baseline="q")
    assert (
        "Against the RMSE of q in 4 segments by k, p is ahead in 1, behind in 1, level in 1 and "
        "cannot be compared in 1."
    ) in answer(report)
    cells = re.findall(r"<td>([\d.]+ behind|[\d.]+ ahead|level|not compared)<", report.html)
    assert cells == ["4.00 behind", "level", "1.00 ahead", "not compared"]


def test_a_period_with_no_actuals_is_no_undefined_score(review):
    assert "A gap is" not in review.html
    frame = pd.DataFrame({"day": pd.date_range("2024", periods=3), "y": [1, 0, 1], "p": 2})
    assert "A gap is" in fm.plot(frame, "y", "p", "day", metric="wape").to_json()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "leave out 2 rows with no actual, and 1 row with an actual but no prediction."),
        ({"sum_to": "k"}, "leave out 2 rows with no actual, and 1 row with an actual but no"),
        ({"average_over": "k"}, "leave out 2 rows with no actual, and 1 row with an actual but"),
        ({"missing": "propagate"}, "are made undefined by 2 rows with no actual, and 1 row with"),
        ({"price": "w"}, "leave out 3 rows with no actual or no price, and 1 row with an actual"),
        ({"weights": "w"}, "and 2 rows with an actual but no prediction or no weight."),
    ],
)
def test_rows_with_no_actual_are_counted_apart(backend, options, expected):
    data = {"y": [None, None, 1.0, 2, 3], "p": [None, 1.0, None, 3, 4], "w": [1.0, 1, 1, 1, None]}
    frame = backend.frame(data | {"k": [1, 1, 1, 2, 2]})
    assert expected in words(fm.report(frame, "y", "p", **options))


def test_the_segment_that_moved_a_period_heads_its_list():
    days = pd.to_datetime(["2024-01-01", "2024-01-02"]).repeat(3)
    frame = pd.DataFrame({"k": list("abc") * 2, "day": days, "y": 9, "p": [9, 13, 12, 14, 9, 9]})
    report = fm.report(frame, "y", "p", ["k", "day"])
    assert "The largest part of that fall is in k = b" in answer(report)
    assert re.findall(r"<tr><th>([abc])<", report.html)[:3] == list("bca")


def test_a_segment_that_did_not_move_has_no_sign(review):
    assert "<td>0.0 points<" in review.html
    assert "+0.0 points" not in review.html


def test_extra_error_is_the_miss_beyond_the_usual_score():
    frame = pd.DataFrame({"k": list("aab"), "y": 100, "p": [110, 110, 150]})
    report = fm.report(frame, "y", "p", "k")
    assert "how much more they miss than at the usual WAPE" in words(report)
    assert "<th>k = b<td>40.0<" in report.html


def test_the_top_segments_share_is_their_running_total():
    frame = pd.DataFrame({"k": list("abc"), "y": 10, "p": [14, 14, 12]})
    assert "top 2 of the 3 segments have 80.0% of" in answer(fm.report(frame, "y", "p", "k"))


def test_a_trend_in_wape_warns_of_zeros():
    days = pd.to_datetime(["2024-01-01", "2024-01-02"]).repeat(4)
    frame = pd.DataFrame({"day": days, "y": [0, 0, 0, 4] * 2, "p": 1})
    assert "WAPE rewards forecasting nothing" in answer(fm.report(frame, "y", "p", "day"))


def test_a_small_score_has_no_exponent():
    report = fm.report(pd.DataFrame({"y": [1, 1], "p": [0, 2.00001]}), "y", "p")
    assert "<td>0.00000500<" in report.html


def test_charts_pair_on_paper_and_blank_cells_fold_away(browser, review):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.set_content(review.html)
    assert page.locator("td:empty").count() > page.locator("td:empty:visible").count() == 0
    page.set_viewport_size({"width": 700, "height": 800})
    page.emulate_media(media="print")
    first, second = (page.locator(".charts > svg").nth(i).bounding_box() for i in (0, 1))
    page.close()
    assert first["y"] == second["y"]


def test_past_its_limit_the_list_says_so():
    frame = pd.DataFrame({"k": np.arange(5003) + 10**6, "y": 0, "p": np.arange(5003)})
    report = fm.report(frame, "y", "p", "k")
    assert "The report's workbook has the other 3." in html.unescape(words(report))
    assert ("<th>1000003<" in report.html, "<th>1000002<" in report.html) == (True, False)
    assert len(report.tables["error by segment"]) == 5003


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
    summary, *sheets = book
    assert (book.active, summary["A4"].value) == (summary, report._summary[1][0])
    assert [sheet.max_row - 1 for sheet in sheets] == [len(own) for own in report.tables.values()]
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
    assert page.locator(".answer").evaluate("own => own.getBoundingClientRect().bottom") < 1100
    assert page.evaluate(CLIPPED) == []
    assert [word for word in page.evaluate(SPLIT) if len(word) < 30] == []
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
    assert len(charts) == 4
    for chart in charts:
        assert chart.bounding_box()["width"] >= 0.9 * float(chart.get_attribute("width"))
        assert chart.locator(".role-mark path").count() > 3
    assert page.title() == page.inner_text("h1") == HOSTILE
    assert HOSTILE in page.locator("tbody th").all_inner_texts()
    first = page.locator("h2:text('Where the error is') ~ div tbody th").first
    label = first.evaluate("own => getComputedStyle(own, '::before').content")
    assert label == ('"store: "' if width < 1280 else "none")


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


def test_a_closed_list_says_on_paper_where_its_rows_are(browser, data, tmp_path):
    page = opened(browser, fm.report(PANDAS.frame(data), "y", "p", "id"), tmp_path, 718)
    page.emulate_media(media="print")
    assert page.evaluate(CLIPPED) + page.evaluate(SPLIT) == []
    page.evaluate("document.querySelector('details').open = false")
    said = page.locator("summary").evaluate("own => getComputedStyle(own, '::after').content")
    assert "are not printed" in said


def test_a_key_is_searched_however_it_is_given():
    frame = pd.DataFrame({"s": [1, 2] * 40, "y": 10, "p": [11, 15] * 40})
    assert words(fm.report(frame, "y", "p", frame["s"])) == words(fm.report(frame, "y", "p", "s"))


def test_a_dask_key_of_objects_is_no_date_unless_it_holds_them(dask):
    frame = pd.DataFrame({"k": pd.Series(["a", "b"] * 4, dtype=object), "y": 1, "p": 2})
    frame["day"] = [dt.date(2024, 1, 1 + i // 4) for i in range(8)]
    report = fm.report(Backend("dask").frame(frame), "y", "p", ["k", "day"])
    assert list(report.tables["change"]["k"]) == ["a", "b"]
