"""How often intervals miss and tests find what is not there. docs/statistics.md has the figures."""

import os

import pytest
import simulation

pytestmark = pytest.mark.sweep


@pytest.fixture(params=simulation.GENERATED + simulation.REAL)
def name(request):
    if request.param in simulation.REAL and not os.environ.get("FRAME_METRICS_DATA"):
        pytest.skip("FRAME_METRICS_DATA is not set")
    return request.param


# Samples of these lack their population's rare large values. docs/statistics.md has the figures.
RESISTING = {
    *(("t(3)", "corr", units) for units in (30, 200)),
    *(("car parts", "nrmse", units) for units in (30, 200)),
    ("M4", "wape", 200),
}


@pytest.mark.parametrize("units", [10, 30, 200])
def test_intervals(name, units):
    found = simulation.intervals(name, units, 500 if (name, units) == ("M4", 200) else 2000)
    for metric, (missed, shown) in found.items():
        assert missed <= (12 if (name, metric, units) in RESISTING else 10), metric
        # Counts and car parts have samples with no event, or with no variance.
        assert shown == 100 or name in ("counts", "car parts", "wine"), metric


@pytest.mark.parametrize(
    ("case", "choice"),
    [(case, own) for case, (_, choices) in simulation.HARD_CASES.items() for own in choices],
)
def test_hard_cases(case, choice):
    missed, shown = simulation.HARD_CASES[case][0](choice)
    assert missed <= 10
    assert shown >= (100 if choice == "ae_ratio" else 90)


@pytest.mark.parametrize("metric", ["mae", "rmse"])
def test_false_verdicts_at_the_tolerance(name, metric):
    assert simulation.at_the_tolerance(name, metric) <= 5


def test_the_gate_passes_equal_models(name):
    # By RMSE, the totals of these three differ by over 5% in many runs, which no test excuses.
    least = {"t(3)": 65, "car parts": 55, "M4": 35}.get(name, 75)
    assert simulation.gate(name, runs=40) >= least


@pytest.mark.parametrize("metric", simulation.TESTED)
def test_false_winners(name, metric):
    assert simulation.winners(name, 10, metric)[0] <= 7
    false, power = simulation.winners(name, 200, metric, 100 if name == "M4" else 600)
    assert false <= 7
    assert power >= (10 if name == "M4" else 80)


@pytest.mark.parametrize("metric", simulation.TESTED)
def test_false_segments(name, metric):
    false, power = simulation.segments(name, simulation.sizes(name, True)[-1], metric, runs=60)
    assert false <= 7
    # Among series whose sizes differ a thousandfold, only relative errors show.
    assert power >= 20 or (name, metric) in (("M4", "mae"), ("M4", "rmse"))


def test_false_verdicts_in_many_segments(name):
    false, power = simulation.verdicts_in_segments(name, runs=20 if name == "M4" else 150)
    assert false <= 7
    assert power >= 40 or name == "M4"


def test_a_bad_store_beside_a_worse_one():
    assert simulation.hidden_store() >= 90


def test_biases_that_mirror_each_other():
    assert simulation.mirrored_biases() <= 7


def test_one_series_in_blocks_of_time():
    assert simulation.one_series(5) <= 7 < simulation.one_series(False)
