import numpy as np
import pytest
from backends import PANDAS, check, check_same, close
from oracle import with_one_more_unit
from scipy import stats

import frame_metrics as fm
from frame_metrics._scoring import differences, ranking


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(6)
    y = rng.poisson(5, 60).astype(float)
    models = {name: y + rng.normal(0, sd, 60) for name, sd in {"a": 1, "b": 1.5, "c": 2}.items()}
    return {"k": np.arange(60) % 2, "id": np.arange(60) // 5, "y": y, **models}


def test_two_models_get_the_paired_t_test(backend, data):
    table = backend.call(fm.compare, data, "y", ["b", "a"], metric="mae", cluster=False)
    assert list(table)[:6] == ["model", "n", "n_missing", "n_zero", "n_unpaired", "mae"]
    assert list(table)[6:] == [
        "rank",
        "reference",
        "skill",
        "diff",
        "diff_low",
        "diff_high",
        "p_value",
        "q_value",
        "verdict",
    ]
    a, b = (np.abs(data[name] - data["y"]) for name in "ab")
    test = stats.ttest_rel(b, a)
    low, high = with_one_more_unit(b - a, 0.95)
    check(table, rank=[2, 1], skill=[1 - b.mean() / a.mean(), 0], diff=[b.mean() - a.mean(), 0])
    check(table, diff_low=[low, None], diff_high=[high, None], p_value=[test.pvalue, None])


def test_p_values_count_the_comparisons(data):
    def p_value(models, **options):
        return PANDAS.call(fm.compare, data, "y", models, cluster=False, **options)["p_value"][0]

    assert p_value(["b", "c"], baseline="a") == close(2 * p_value(["b", "a"]))
    assert p_value(["b", "a", "c"]) == close(3 * p_value(["b", "a"]))


def test_skipping_hard_rows_wins_nothing(backend):
    data = {
        "k": [1] * 4 + [2] * 4,
        "y": [1, 1, 1, 90] * 2,
        "full": [2, 2, 2, 50] * 2,
        "skips": [3, 3, 3, None, 1, None, None, None],
    }
    table = backend.call(fm.compare, data, "y", ["full", "skips"], "k", metric="mae", totals=True)
    check(table, n=[3, 3, 4, 0, 4, 4], n_missing=[0, 1, 0, 3, 0, 4], n_unpaired=[1, 0, 0, 1, 4, 0])
    check(table, mae=[1, 2, 10.75, None, 1, 1.5], rank=[1, 2, 1, None, 1, 2])


def test_rows_without_an_actual_lower_nobodys_coverage(local):
    data = {"y": [1, None, None], "a": [2, 2, 2], "b": [4, 4, 4]}
    check(local.call(fm.compare, data, "y", ["a", "b"]), rank=[1, 2], n_missing=[2, 2])


def test_direction_and_ties(local):
    y = np.arange(8.0)
    data = {"y": y, "low": y - 2, "near": y + 1, "same": y + 1, "high": y + 2}
    models = list(data)[1:]
    table = local.call(fm.compare, data, "y", models, metric="bias", cluster=False)
    check(table, rank=[3, 1, 1, 3], skill=[None] * 4, diff=[-3, 0, 0, 1], reference=["near"] * 4)
    check(table, p_value=[None, None, 1, None], verdict=["unclear", "reference", *["unclear"] * 2])
    table = local.call(fm.compare, data, "y", models, metric="max_error", cluster=False)
    check(table, rank=[3, 1, 1, 3], p_value=[None] * 4)


def test_rounding_is_no_finding(data):
    rounded = data | {"b": data["a"].astype("float32")}
    assert (
        PANDAS.call(fm.compare, rounded, "y", ["b"], baseline="a", cluster=False)["p_value"][0]
        > 0.5
    )


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "id"},
        {"average_over": "id", "metric": "max_error"},
        {"sum_to": "id", "cluster": False},
        {"metric": "r2", "cluster": False},
    ],
    ids=str,
)
def test_options_agree_across_engines(other, data, options):
    table, expected = (
        b.call(fm.compare, data, "y", list("abc"), "k", **options) for b in (other, PANDAS)
    )
    check_same(table, expected)
    assert sum(p is not None for p in table["p_value"]) == 4


def test_rank_is_an_integer(data):
    assert fm.compare(PANDAS.frame(data), "y", list("ab"))["rank"].dtype == "Int64"


def test_bad_input(eager, data):
    with pytest.raises(ValueError, match="two or more models"):
        eager.call(fm.compare, data, "y", ["a"])
    with pytest.raises(KeyError, match="baseline: the frame has no column 'aa'"):
        eager.call(fm.compare, data, "y", ["a", "b"], baseline="aa")
    with pytest.raises(ValueError, match="no value of sum_actual is better"):
        eager.call(fm.compare, data, "y", ["a", "b"], metric="sum_actual")


def test_a_perfect_model_is_tested_too(data):
    assert PANDAS.call(fm.compare, data, "y", ["a", "y"], cluster=False)["p_value"][0] < 1e-6


def test_common_rows_are_ranked_however_few(eager):
    data = {"y": [1, 1, 1], "a": [2, 2, 2], "b": [4, None, None]}
    check(eager.call(fm.compare, data, "y", ["a", "b"], missing="common"), n=[1, 1], rank=[1, 2])


def test_nothing_is_tested_until_the_call_says_what_is_independent(data):
    assert list(PANDAS.call(fm.compare, data, "y", ["a", "b"]))[-3:] == [
        "reference",
        "skill",
        "diff",
    ]
    for option in ({"ci": 0.9}, {"tolerance": 0.02}):
        with pytest.raises(ValueError, match="Pass cluster= .* or cluster=False"):
            PANDAS.call(fm.compare, data, "y", ["a", "b"], **option)


def test_rounding_does_not_decide_a_rank(backend):
    data = {"y": [1.1, 2.2, 3.3], "a": [2.2, 2.2, 2.2], "b": [3.3, 2.2, 1.1]}
    check(backend.call(fm.compare, data, "y", ["a", "b"], metric="bias"), rank=[1, 1])
    data = {"y": [1e6 + 0.1], "a": [1e6 + 0.3], "b": [1e6 - 0.1]}
    check(backend.call(fm.compare, data, "y", ["a", "b"], metric="mae"), rank=[1, 1])


@pytest.mark.parametrize("first", [3, 1])
def test_a_model_gains_nothing_by_being_undefined(backend, first):
    data = {"k": ["a", "b"], "y": [1, 9], "good": [2, 1], "broken": [first, -5]}
    table = backend.call(
        fm.compare, data, "y", ["good", "broken"], metric="rmsle", average_over="k"
    )
    check(table, rank=[1, None], rmsle_units=[2, 0], verdict=["reference", "unscored"])


@pytest.mark.parametrize(
    "options", [{"cluster": False}, {"cluster": "id", "metric": "bias"}], ids=str
)
def test_each_groups_own_best_is_its_reference(backend, options, monkeypatch):
    monkeypatch.setattr(differences, "_MOST_REFERENCES_WITH_CLUSTERS", 1)  # As many models do.
    rng, models = np.random.default_rng(0), list("abcd")
    k = np.arange(240) % 4
    data = {"k": k, "id": np.arange(240) // 24, "y": np.zeros(240)}
    data |= {m: rng.normal(1, 1, 240) * np.where(k == i, 0.4, 1) for i, m in enumerate(models)}
    table = backend.call(fm.compare, data, "y", models, "k", **options)
    assert table["verdict"][::5] == ["reference"] * 4
    for group, best in enumerate(models):
        rows = {name: column[k == group] for name, column in data.items()}
        alone = PANDAS.call(fm.compare, rows, "y", models, baseline=best, **options)["p_value"]
        # Six pairs, against three with a baseline.
        assert table["p_value"][4 * group : 4 * group + 4] == close(
            [p and min(2 * p, 1) for p in alone], rel=1e-6
        )


def test_one_differing_row_is_no_finding():
    data = {"y": np.zeros(100), "a": np.ones(100), "b": np.append(np.ones(99), 1000)}
    assert PANDAS.call(fm.compare, data, "y", ["a", "b"], cluster=False)["p_value"][1] > 0.3


def test_verdicts_and_tolerance(backend):
    rng = np.random.default_rng(0)
    miss = rng.uniform(1, 2, (6, 40))
    factors = np.array([0.5, 1.01, 1.5, np.nan, np.inf, 1])[:, None]
    candidate = miss * factors + rng.normal(0, 0.001, miss.shape)
    data = {
        "k": np.arange(6).repeat(40),
        "y": np.zeros(240),
        "live": miss.ravel(),
        "new": candidate.ravel(),
    }

    def verdicts(**options):
        table = backend.call(
            fm.compare, data, "y", "new", "k", baseline="live", cluster=False, **options
        )
        assert table["verdict"][1::2] == ["reference"] * 6
        return table["verdict"][::2]

    assert verdicts() == ["better", "worse", "worse", "unscored", "worse", "unclear"]
    assert verdicts(tolerance=0.02) == [
        "better",
        "unclear",
        "worse",
        "unscored",
        "worse",
        "unclear",
    ]


def test_q_values_follow_benjamini_and_hochberg():
    p_values = np.random.default_rng(0).random(30) ** 3
    found = ranking.q_values(np.array([p_values, np.full(30, np.nan)]))
    np.testing.assert_allclose(found[0], stats.false_discovery_control(p_values))


def test_a_leaderboard(backend):
    losses = np.array([[1, 2, 0, 4], [2, 2, 0, 1000], [3, 1, 5, 2]])
    data = {"id": [1, 2, 3, 4], "y": [0] * 4, "w": [1, 1, 1, 3]} | dict(
        zip("abc", losses, strict=True)
    )
    options = {"metric": "mae", "average_over": "id", "baseline": "a", "weights": "w"}
    table = backend.call(fm.compare, data, "y", list("abc"), **options)
    ranks = stats.rankdata(losses, axis=0)
    check(table, mean_rank=np.average(ranks, axis=1, weights=data["w"]).tolist())
    wins = [(np.sign(losses - own).sum(axis=0) / 2 + 1) / 2 for own in losses]
    check(table, win_rate=np.average(wins, axis=1, weights=data["w"]).tolist())
    ratios = [[1] * 4, [2, 1, 1, 100], [3, 0.5, 100, 0.5]]
    check(table, gmean_skill=(1 - stats.gmean(ratios, axis=1, weights=[data["w"]] * 3)).tolist())


def test_value_added_step_by_step(local, data):
    options = {"metric": "mae", "cluster": False}
    table = local.call(fm.compare, data, "y", list("cba"), baseline="previous", **options)
    c, b, a = table["mae"]
    check(table, diff=[0, b - c, a - b], skill=[0, 1 - b / c, 1 - a / b])
    pair = PANDAS.call(fm.compare, data, "y", ["a"], baseline="b", **options)
    assert table["p_value"][2] == close(2 * pair["p_value"][0])
    named = local.call(fm.compare, data | {"previous": data["c"]}, "y", ["a"], baseline="previous")
    assert named["model"] == ["a", "previous"]


@pytest.mark.parametrize(("metric", "power"), [("mae", 1), ("rmse", 2)])
@pytest.mark.parametrize("order", ["ca", "ac"])
def test_the_tolerance_is_tested(backend, data, metric, power, order):
    options = {"baseline": order[1], "metric": metric, "tolerance": 0.1, "cluster": False}
    table = backend.call(fm.compare, data, "y", order[0], **options)
    own, other = (abs(data[name] - data["y"]) ** power for name in order)
    k = 1.1 if order == "ca" else 0.9
    check(table, p_value=[stats.ttest_rel(own, k**power * other).pvalue, None])


def test_part_time_models_do_not_blank_the_board(backend):
    half = [1, 1, None, None]
    data = {"y": [0] * 4, "a": [2] * 4, "b": [3] * 4, "early": half, "late": half[::-1]}
    table = backend.call(fm.compare, data, "y", list(data)[1:])
    check(table, rank=[1, 2, None, None], n=[4, 4, 0, 0], n_unpaired=[0, 0, 2, 2])
    check(backend.call(fm.compare, data | {"late": half}, "y", list(data)[1:]), rank=[3, 4, 1, 1])


@pytest.mark.parametrize("options", [{"cluster": False}, {"average_over": "id"}], ids=str)
def test_pairwise_is_a_call_for_each_pair(backend, data, options):
    rows = np.arange(60)
    data = data | {
        "b": np.where(rows < 20, np.nan, data["b"]),
        "c": np.where(rows >= 35, np.nan, data["c"]),
    }
    options = options | {"baseline": "a", "metric": ["mae", "bias"]}
    table = backend.call(fm.compare, data, "y", ["c", "b"], missing="pairwise", **options)
    for i, model in enumerate("cb"):
        pair = PANDAS.call(fm.compare, data, "y", model, **options)
        for name in {"n", "n_unpaired", "mae", "bias", "skill", "diff", "gmean_skill"} & set(pair):
            assert table[name][i] == close(pair[name][0]), name
        assert table["p_value"][i] == close(min(2 * pair["p_value"][0], 1))
    check(table, rank=stats.rankdata(-np.array(table["skill"])).tolist(), reference=["a"] * 3)
    check(table, n=[35, 40, 60])
    with pytest.raises(ValueError, match="Pass that model as baseline="):
        backend.call(fm.compare, data, "y", ["c", "b"], missing="pairwise")


def test_clipped_units_are_counted(local):
    data = {"id": range(10), "y": [0] * 10, "a": [1] * 10, "base": [0] + [1.3] * 9}
    table = local.call(fm.compare, data, "y", "a", baseline="base", average_over="id")
    check(table, n_clipped=[1, 0])
