import datetime as dt

import numpy as np
import pytest
from backends import PANDAS, as_lists, check, close

import frame_metrics as fm

AMONG = ["region", "kind", "store", "price"]
ROWS = 100_000


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(7)
    store = rng.integers(0, 20, ROWS)
    return {
        "store": store,
        "region": np.array(list("nesw"))[store % 4],
        "kind": rng.integers(0, 10, ROWS),
        "price": rng.uniform(0, 100, ROWS),
        "day": rng.integers(0, 5, ROWS),
        "y": rng.uniform(50, 150, ROWS),
        "noise": rng.normal(0, 5, ROWS),
    }


def search(*args, **options):
    return fm.worst_segments(*args, **{"cluster": False} | options)


def planted(rows, factor):
    return rows | {"p": rows["y"] + rows["noise"] * factor}


def segments(rows, factor, among=AMONG, **options):
    return PANDAS.call(search, planted(rows, factor), "y", "p", among, **options)["segment"]


def test_a_planted_segment_comes_first_and_alone(local, rows):
    bad = (rows["kind"] == 3) & (rows["day"] == 1)
    data = planted(rows, 1 + 2 * bad)
    table = local.call(search, data, "y", "p", [*AMONG, "day"])
    miss, y = np.abs(data["p"] - data["y"]), data["y"]
    check(
        table,
        segment="kind = 3 & day = 1",
        n=bad.sum(),
        mae=miss[bad].mean(),
        mae_rest=miss[~bad].mean(),
    )
    check(table, excess=bad.sum() * (miss[bad].mean() - miss[~bad].mean()), row_share=bad.mean())
    check(
        table,
        error_share=miss[bad].sum() / miss.sum(),
        mean_actual=y[bad].mean(),
        wape=miss[bad].sum() / y[bad].sum(),
    )
    assert table["p_value"][0] < 1e-50
    assert (
        as_lists(local.frame(data).metrics.segment_rows(table["rule"][0]))["y"] == y[bad].tolist()
    )


@pytest.mark.parametrize(
    "metric", ["rmse", "mape", "wape", "medae", "max_error", fm.pinball(0.9)], ids=str
)
def test_any_loss(rows, metric):
    bad = (rows["kind"] == 3) & (rows["region"] == "e")
    assert segments(rows, 1 + 2 * bad, ["kind", "region"], metric=metric, weights="day") == [
        "kind = 3 & region = e"
    ]


def test_children_that_say_no_more_are_dropped(rows):
    assert segments(rows, 1 + (rows["region"] == "n"), depth=3) == ["region = n"]


def test_a_store_is_not_blamed_on_its_region(rows):
    assert segments(rows, 1 + 2 * (rows["store"] == 5)) == ["store = 5"]


def test_a_parent_is_ranked_on_what_is_left_of_it(rows):
    north = rows["region"] == "n"
    factor = 1 + 0.6 * north + 8 * (north & (rows["kind"] == 0)) + 4 * (rows["store"] == 1)
    # Taken whole, the north has the most excess of all.
    assert segments(rows, factor, ["region", "kind", "store"]) == [
        "region = n & kind = 0",
        "store = 1",
        "region = n",
    ]


def test_two_names_for_the_same_rows_are_one_finding(rows):
    named = rows | {"name": rows["store"].astype(str)}
    assert segments(named, 1 + (rows["store"] == 5), ["store", "name"]) == ["store = 5"]


def test_numbers_are_binned_and_nulls_are_values(eager, rows):
    price = np.where(rows["day"] == 0, np.nan, rows["price"])
    data = planted(rows | {"price": price}, 1 + (price > 80) + 2 * np.isnan(price))
    table = eager.call(search, data, "y", "p", "price")
    assert table["segment"][0] == "price is missing"
    assert float(table["segment"][1].removeprefix("price > ")) == close(80, abs=0.5)
    assert [len(fm.segment_rows(eager.frame(data), rule)) for rule in table["rule"]] == table["n"]


def test_rules_hold_any_value(eager):
    day = [dt.date(2024, 1, 1), dt.date(2024, 1, 2)] * 80
    data = {
        "a & b": ['x" = 1', "z"] * 40 + ["z"] * 80,
        "day": day,
        "y": [1] * 160,
        "p": [9, 2] * 40 + [3, 2] * 40,
    }
    for column in ("a & b", "day"):
        table = eager.call(search, data, "y", "p", column)
        assert len(fm.segment_rows(eager.frame(data), table["rule"][0])) == table["n"][0] < 160


def test_no_finding_is_an_empty_table_of_the_same_shape(local, rows):
    nothing = local.call(search, planted(rows, 1), "y", "p", AMONG)
    empty = local.call(search, {n: c[:0] for n, c in planted(rows, 1).items()}, "y", "p", "kind")
    assert nothing == empty
    assert nothing["p_value"] == []


def test_refusals(eager, rows):
    data = planted(rows, 1)
    with pytest.raises(ValueError, match="20,100 combinations.*Lower depth"):
        eager.call(search, data, "y", "p", [f"c{i}" for i in range(200)])
    with pytest.raises(ValueError, match="r2 is not a loss"):
        eager.call(search, data, "y", "p", AMONG, metric="r2")
    with pytest.raises(ValueError, match="mae is inf over the whole frame"):
        eager.call(search, planted(rows, np.inf), "y", "p", AMONG)
    with pytest.raises(ValueError, match="'rule' column"):
        fm.segment_rows(eager.frame(data), "kind = 3")


def test_an_outlier_elsewhere_hides_nothing(rows):
    factor = 1 + 2.0 * (rows["store"] == 4)
    factor[np.flatnonzero(rows["store"] == 9)[0]] = 5000
    assert segments(rows, factor, ["store"]) == ["store = 4"]


def test_wape_finds_a_low_volume_segment(rows):
    small = rows["kind"] == 2
    data = rows | {"y": np.where(small, 1, rows["y"])}
    assert segments(data, np.where(small, 0.2, 1), ["kind"], metric="wape") == ["kind = 2"]


def test_a_common_maximum_is_a_bin_of_its_own(rows):
    stock = np.where(rows["kind"] == 0, np.floor(rows["price"]), 100)
    assert segments(rows | {"stock": stock}, 1 + 4 * (stock < 100), ["stock"]) == ["stock <= 99"]


def test_equal_errors_are_no_finding(rows):
    assert segments(rows | {"noise": 0.1, "y": np.zeros(ROWS)}, np.ones(ROWS)) == []


def test_a_scaled_metric_on_many_text_series(local, rows):
    names = rows["store"].astype(str)
    train = {"name": np.unique(names).repeat(2), "t": [1, 2] * 20, "y": [0, 2] * 20}
    history = fm.History(local.frame(train), "name", "t", 1)
    data = planted(rows | {"name": names}, 1 + (rows["kind"] == 3))
    options = {"metric": "mase", "history": history, "cluster": "name"}
    assert local.call(search, data, "y", "p", "kind", **options)["segment"] == ["kind = 3"]


def test_without_cluster_it_describes(rows):
    data = planted(rows, 1 + (rows["store"] == 5))
    table = PANDAS.call(fm.worst_segments, data, "y", "p", AMONG)
    assert table["segment"][0] == "store = 5"
    assert list(table)[-2:] == ["wape", "rule"]


def test_a_bad_store_is_not_hidden_by_a_worse_one(rows):
    factor = np.select([rows["store"] == 3, rows["store"] == 4], [30, 1.3], 1)
    table = PANDAS.call(search, planted(rows, factor), "y", "p", "store")
    assert table["segment"] == ["store = 3", "store = 4"]
    miss = np.abs(rows["noise"] * factor)
    check(table, mae_rest=[miss[rows["store"] != store].mean() for store in (3, 4)])
    usual = miss[factor == 1].mean()
    assert table["excess"][1] == pytest.approx((miss[factor == 1.3] - usual).sum())


@pytest.mark.parametrize("metric", ["bias", "pbias", "me", "ae_ratio"])
def test_mispriced_segments_on_both_sides(rows, metric):
    # Store 9 has large actuals and large errors, but is priced right.
    size = np.where(rows["store"] == 9, 20, 1)
    shift = np.select([rows["store"] == 1, rows["store"] == 2], [8, -4], 0)
    data = rows | {"y": size * rows["y"], "p": size * (rows["y"] + rows["noise"]) + shift}
    assert PANDAS.call(search, data, "y", "p", "store", metric=metric)["segment"] == [
        "store = 1",
        "store = 2",
    ]
    with pytest.raises(ValueError, match="Search the prediction instead"):
        PANDAS.call(search, data, "y", "p", "y", metric=metric)


def test_a_segment_that_is_right_is_not_blamed_for_the_rest(rows):
    data = rows | {"p": rows["y"] + rows["noise"] + 3 * (rows["region"] != "n")}
    assert (
        "region = n" not in PANDAS.call(search, data, "y", "p", "region", metric="bias")["segment"]
    )


def test_it_counts_what_top_leaves_out(rows):
    table = PANDAS.call(
        search, planted(rows, 1 + 2 * (rows["store"] < 7)), "y", "p", "store", top=3
    )
    assert table["n_left_out"] == [4] * 3


@pytest.mark.parametrize(
    ("among", "found"),
    [
        ("date", "2024-03-01 <= date < 2024-04-01"),
        (fm.bins("date", "1q"), "2024-01-01 <= date < 2024-04-01"),
    ],
    ids=["by itself", "in given bins"],
)
def test_dates_are_searched_by_period(local, rows, among, found):
    date = np.datetime64("2024-01-01", "ms") + (np.arange(ROWS) % 366).astype("m8[D]")
    data = planted(rows | {"date": date}, 1 + (date.astype("M8[M]") == np.datetime64("2024-03")))
    table = local.call(search, data, "y", "p", among)
    assert table["segment"] == [found]
    assert len(local.call(fm.segment_rows, data, table["rule"][0])["y"]) == table["n"][0]


@pytest.mark.parametrize("metric", ["wape", "pbias"])
@pytest.mark.parametrize("cluster", [None, False, "day"])
def test_a_segment_that_sold_nothing_is_found_and_hides_no_other(eager, metric, cluster):
    kind, noise = np.arange(3000) % 10, np.random.default_rng(0).normal(size=3000)
    data = {"kind": kind, "day": np.arange(3000) // 50, "y": 20.0 * (kind != 3)}
    data["p"] = 20 + noise + 6 * (kind == 5)
    table = eager.call(fm.worst_segments, data, "y", "p", "kind", metric=metric, cluster=cluster)
    assert (table["segment"][0], table["excess"][0]) == ("kind = 3", close(data["p"][3::10].sum()))
    assert cluster is None or table["segment"] == ["kind = 3", "kind = 5"]


def test_a_search_that_could_test_nothing_is_refused():
    with pytest.raises(ValueError, match="each 'k' is one cluster"):
        PANDAS.call(fm.worst_segments, {"k": [1], "y": [1], "p": [2]}, "y", "p", "k", cluster="k")


@pytest.mark.parametrize("metric", ["mae", "wape", "bias"])
def test_only_a_test_needs_five_units(eager, metric):
    data = {"item": [1, 2, 3], "y": [100] * 3, "p": [100, 900, 100]}
    table = eager.call(fm.worst_segments, data, "y", "p", "item", metric=metric, min_rows=1)
    check(table, segment="item = 2", excess=800)
    assert eager.call(search, data, "y", "p", "item", metric=metric, min_rows=1)["segment"] == []


def test_dead_items_do_not_crowd_out_the_findings(published):
    parts = published("carparts_test.parquet")
    options = {"metric": "wape", "min_rows": 12}
    table = PANDAS.call(fm.worst_segments, parts, "y", "snaive", "unique_id", **options)
    sums = PANDAS.frame(parts).dropna().eval("miss = abs(snaive - y)")
    sums = sums.groupby("unique_id")[["miss", "y"]].sum()
    rest = sums.sum() - sums
    excess = sums["miss"] - sums["y"] * rest["miss"] / rest["y"]
    check(table, excess=excess.nlargest(10).tolist())


@pytest.mark.parametrize("metric", ["mae", "rmse", "wape"])
@pytest.mark.parametrize("cluster", [False, [["kind"], ["day"]]], ids=str)
def test_where_a_model_got_worse(local, rows, metric, cluster):
    # Store 1 is the hardest for both models, and in store 2 the new one is worse than the old.
    hard, worse = rows["store"] == 1, rows["store"] == 2
    old = np.where(
        rows["price"] < 5, np.nan, rows["y"] + np.roll(rows["noise"], 1) * (1 + 5 * hard)
    )
    data = planted(rows | {"old": old}, np.select([hard, worse], [5, 1.4], 0.8))
    options = {"baseline": "old", "metric": metric, "cluster": cluster}
    table = local.call(fm.worst_segments, data, "y", "p", ["store", "region"], **options)
    inside = {name: column[worse] for name, column in data.items()}
    pair = PANDAS.call(
        fm.compare, inside, "y", "p", baseline="old", metric=[metric, "sum_abs_error"]
    )
    check(table, segment="store = 2", n=pair["n"][0], n_unpaired=pair["n_unpaired"][0])
    check(table, **{metric: pair[metric][0], f"{metric}_baseline": pair[metric][1]})
    assert metric == "rmse" or table["excess"] == close([-np.diff(pair["sum_abs_error"])[0]])
