"""Keys are matched by their typed values: in histories, in lookups and in stored rules."""

import datetime as dt
import json
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import as_lists, check

import frame_metrics as fm

LONDON = ZoneInfo("Europe/London")
BOTH_ONE_OCLOCKS = pd.to_datetime(["2024-10-27 00:00", "2024-10-27 01:00"], utc=True).tz_convert(
    LONDON
)
NANOSECONDS = np.array(["2024-01-01T00:00:00.000002001", "2024-01-01T00:00:00.000002500"], "M8[ns]")
DAYS = [dt.date(2024, 1, 1), dt.date(2024, 1, 2)]


def zoned(zone):
    return (
        pl.Series(BOTH_ONE_OCLOCKS.tz_convert(None).to_numpy())
        .dt.replace_time_zone("UTC")
        .dt.convert_time_zone(zone)
    )


def frame_of(key, rows, **columns):
    if isinstance(key, pl.Series):
        return pl.DataFrame({"k": key.gather(rows), **columns})
    return pd.DataFrame({"k": key.take(rows).reset_index(drop=True), **columns})


# Each list has the same two values in several types.
SAME = {
    "instants": [
        pd.Series(BOTH_ONE_OCLOCKS),
        pd.Series(BOTH_ONE_OCLOCKS.tz_convert("UTC")),
        zoned("Europe/London"),
        zoned("Asia/Tokyo"),
    ],
    "nanoseconds": [pd.Series(NANOSECONDS), pl.Series(NANOSECONDS)],
    "days": [
        pd.Series(DAYS),
        pd.Series(np.array(DAYS, "M8[s]")),
        pd.Series(np.array(DAYS, "M8[ns]")),
        pl.Series(DAYS),
    ],
    "durations": [
        pd.Series(np.array([-90_000, 1], "m8[s]")),
        pl.Series([dt.timedelta(seconds=s) for s in (-90_000, 1)]),
    ],
    "fine durations": [
        pd.Series(np.array([1, 2], "m8[ns]")),
        pl.Series(np.array([1, 2], "m8[ns]")),
    ],
    "integers": [pd.Series([1, 2], dtype=t) for t in ("int8", "Int64", float, object, "category")]
    + [pl.Series([1, 2], dtype=pl.UInt8)],
    "large integers": [pd.Series([2**62, 2**62 + 1], dtype=t) for t in ("int64", "uint64")]
    + [pl.Series([2**62, 2**62 + 1], dtype=pl.Int128)],
    "halves": [
        pd.Series([0.5, 1.5]),
        pd.Series([Decimal("0.50"), Decimal("1.50")]),
        pl.Series([0.5, 1.5], dtype=pl.Float32),
    ],
    "texts": [pd.Series(["a", None], dtype=t) for t in (object, "string", "category")]
    + [pl.Series(["a", None], dtype=pl.Categorical)],
}


@pytest.mark.parametrize("kind", SAME)
def test_each_series_gets_its_own_scale(kind):
    for ours in SAME[kind]:
        history = fm.History(
            frame_of(ours, [0, 0, 1, 1], t=[1, 2, 1, 2], y=[0, 1, 0, 10]), "k", "t", 1
        )
        for theirs in SAME[kind]:
            test = frame_of(theirs, [1, 0], row=[0, 1], y=[10, 10], p=[0, 0])
            check(
                as_lists(fm.regr_eval(test, "y", "p", "row", metrics="mase", history=history)),
                mase=[1, 10],
            )


def test_near_values_do_not_match():
    train = pd.DataFrame({"k": np.repeat([2**53 + 1, -1, 7], 2), "t": [1, 2] * 3, "y": [0, 1] * 3})
    options = {"metrics": "mase", "history": fm.History(train, "k", "t", 1)}
    for keys in (np.array([2.0**53, 7]), np.array([2**64 - 1, 7], "uint64")):
        check(
            as_lists(fm.regr_eval(pd.DataFrame({"k": keys, "y": 1, "p": 0}), "y", "p", **options)),
            n_unscaled=1,
        )


def test_a_lookup_finds_its_groups_on_every_engine(backend):
    times = [time.to_pydatetime() for time in BOTH_ONE_OCLOCKS.tz_convert("UTC")]
    keys = {
        "zoned": times,
        "day": DAYS,
        "decimal": [Decimal("0.10"), None],
        "flag": [True, None],
        "text": ['it\'s "x"\\', None],
        "bytes": [b"\\'\xff", b""],
        "float": [0.1, None],
        "duration": [dt.timedelta(1, 1), dt.timedelta(-2)],
    }
    for name, values in keys.items():
        test = {"k": values * 2, "y": [1, 10, 3, 30], "p": [1, 10, 2, 10]}
        assert sorted(backend.eval(test, by="k", metrics="r2")["r2"]) == pytest.approx([-1, 0.5]), (
            name
        )


@pytest.mark.parametrize("kind", SAME)
def test_a_rule_selects_its_rows_in_any_type(kind):
    for ours in SAME[kind]:
        frame = frame_of(ours, [0, 1] * 40, y=[0] * 80, p=[1, 9] * 40)
        [rule] = fm.worst_segments(frame, "y", "p", "k", cluster=False)["rule"]
        for theirs in SAME[kind]:
            assert list(fm.segment_rows(frame_of(theirs, [0, 1], row=[0, 1]), rule)["row"]) == [
                1
            ], rule


# The values that version 0.1.1 wrote for the second of each pair. They are stored data.
STORED = [
    ("2024-10-27 01:00:00+00:00", SAME["instants"]),
    ("2024-01-01 00:00:00.000002500", SAME["nanoseconds"]),
    ("2024-01-01 00:00:00.000002", [pl.Series(NANOSECONDS - np.array([1000, 0], "m8[ns]"))]),
    ("2024-01-02", [*SAME["days"], pd.Series(["2024-01-01", "2024-01-02"])]),
    ("2024-01-02 00:00:00", SAME["days"]),
    ("-2 days, 23:00:00", [own[::-1] for own in SAME["durations"]]),
    (2, SAME["integers"]),
    (4611686018427387905, SAME["large integers"]),
    (1.5, SAME["halves"]),
    ("1.50", SAME["halves"]),
    (
        0.10000000149011612,
        [pd.Series([1, 0.1], dtype="float32"), pl.Series([1, 0.1], dtype=pl.Float32)],
    ),
    ("inf", [pd.Series([1, np.inf]), pl.Series([1, np.inf], dtype=pl.Float64)]),
    (True, [pd.Series([False, True]), pd.Series([None, True]), pl.Series([False, True])]),
    (None, SAME["texts"]),
    ("b'b'", [pd.Series([b"a", b"b"]), pl.Series([b"a", b"b"])]),
    ("02:30:00", [make([dt.time(1), dt.time(2, 30)]) for make in (pd.Series, pl.Series)]),
    ("2024Q2", [pd.Series(pd.period_range("2024Q1", periods=2, freq="Q"))]),
    ("(1, 2]", [pd.Series(pd.interval_range(0, 2))]),
    ("{'a': 2}", [pl.Series([{"a": 1}, {"a": 2}])]),
    ("[1, 2]", [pl.Series([[1], [1, 2]])]),
]


@pytest.mark.parametrize(("value", "keys"), STORED, ids=[str(value) for value, _ in STORED])
def test_rules_of_version_1_still_select_their_rows(value, keys):
    rule = json.dumps([{"column": "k", "equals": value}])
    for key in keys:
        assert list(fm.segment_rows(frame_of(key, [0, 1], row=[0, 1]), rule)["row"]) == [1]


def test_stored_ranges_and_index_levels():
    frame = pd.DataFrame({"x": [1, 5, 5, np.nan]}, pd.Index(list("aabb"), name=0))
    rule = '[{"column": "0", "equals": "b"}, {"column": "x", "above": 1.0, "up_to": null}]'
    assert fm.segment_rows(frame, rule).to_dict() == {"x": {"b": 5}}


def test_a_rule_of_another_kind_is_refused(eager):
    with pytest.raises(TypeError, match="column 'k' holds text, and 5 is not one of those"):
        fm.segment_rows(eager.frame({"k": ["5"]}), '[{"column": "k", "equals": 5}]')
