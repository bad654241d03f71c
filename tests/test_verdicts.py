"""How often intervals miss and tests find what is not there. docs/decisions.md has the figures."""

import os

import pytest
import simulation

pytestmark = pytest.mark.sweep


@pytest.fixture(params=simulation.GENERATED + simulation.REAL)
def name(request):
    if request.param in simulation.REAL and not os.environ.get("FRAME_METRICS_DATA"):
        pytest.skip("FRAME_METRICS_DATA is not set")
    return request.param


@pytest.mark.parametrize("units", [10, 30, 200])
def test_intervals(name, units):
    for metric, (missed, withheld) in simulation.intervals(
        name, units, 500 if units > 30 else 2000
    ).items():
        # The cases over 10%, which docs/decisions.md names, must get no worse.
        resists = (name, metric) in (
            ("t(3)", "corr"),
            ("t(3)", "r2"),
            ("car parts", "diff"),
            ("M4", "diff"),
        )
        assert missed <= (15 if resists else 10), metric
        if name in ("normal", "wine") and units >= 30:
            assert withheld < 5, metric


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
