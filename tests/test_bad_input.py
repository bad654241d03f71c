"""Each error names the argument, the cause and the fix."""

import datetime as dt

import pandas as pd
import polars as pl
import pytest

import frame_metrics as fm

DATA = {"store": ["a"], "sales": [1], "forecast": [2], "n": [1], "day": [dt.datetime(2024, 1, 1)]}


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        (
            {"actual": "Sale"},
            KeyError,
            "actual: the frame has no column 'Sale'. Did you mean 'sales'",
        ),
        ({"predicted": ["forecast", "zzz"]}, KeyError, "predicted: .*The columns are 'store', "),
        ({"predicted": ("sales", "forecast")}, KeyError, "for several, pass the list"),
        ({"by": ["stor"]}, KeyError, "by: .*Did you mean 'store'"),
        ({"weights": "w"}, KeyError, "weights: the frame has no column 'w'"),
        ({"metrics": ["rsme"]}, ValueError, "no metric named 'rsme'. Did you mean 'rmse'"),
        ({"metrics": "huber"}, ValueError, r"Pass fm.huber\(...\)"),
        ({"metrics": [fm.huber]}, TypeError, "Call a metric that has a parameter"),
        ({"metrics": ["mae", "MAE"]}, ValueError, "metrics has 'mae' twice"),
        ({"metrics": []}, ValueError, "metrics is empty"),
        ({"predicted": []}, ValueError, "predicted is empty"),
        ({"zeros": "omitt"}, ValueError, "zeros='omitt' is not known. Did you mean 'omit'"),
        ({"missing": "drop"}, ValueError, "The choices are 'omit', 'common'"),
        ({"layout": None}, ValueError, "layout=None is not known"),
        ({"zero_tol": -1}, ValueError, "zero_tol must be a finite number at least 0"),
        ({"percent": "yes"}, TypeError, "percent must be True or False"),
        ({"ci": 95}, ValueError, "ci must be a finite number above 0 and below 1"),
        ({"totals": "store"}, TypeError, "totals must be True, False or a list"),
        ({"actual": ["sales", "n"]}, TypeError, "actual takes one column, not several"),
        ({"by": len}, TypeError, "by takes a column's name here, not a builtin_function"),
        ({"by": [["store"]]}, TypeError, "by takes one flat list of keys"),
        ({"metrics": "rmae"}, ValueError, r"'rmae'. For relative MAE, call compare"),
        ({"metrics": "bias_pct"}, ValueError, "'bias_pct'. Bias as a share .* is 'pbias'"),
        ({"metrics": "mnae2"}, ValueError, "'mnae2'. The metrics are mae, "),
        ({"ci": 0.9}, ValueError, "ci: .* Pass cluster= with the keys .* or cluster=False"),
        ({"weights": "n", "sum_to": "store"}, ValueError, "pass price= .* add average_over"),
        ({"actual": "store"}, TypeError, "actual: column 'store' holds text, not numbers"),
        ({"predicted": "day"}, TypeError, "predicted: column 'day' holds (dates|zoned times), not"),
        ({"by": "n"}, ValueError, "the key 'n' is named like a column of the result"),
        ({"by": ["store", "store"]}, ValueError, "two keys are named 'store'"),
        ({"metrics": "mase"}, ValueError, "Pass history=fm.History"),
        ({"history": DATA}, TypeError, "history takes fm.History"),
    ],
)
def test_refused_before_any_work(backend, options, kind, message):
    with pytest.raises(kind, match=message):
        fm.regr_eval(backend.frame(DATA), **{"actual": "sales", "predicted": "forecast", **options})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2,5"], "such as '2,5'. That looks like a decimal comma:"),
        (["1.234,50"], "a decimal comma or a thousands separator"),
        (["1,234"], "a decimal comma or a thousands separator"),
        (["12", "1,234,567.5"], "such as '1,234,567.5'. That looks like a thousands separator"),
        ([None, "1", "2"], "such as '1'. Convert the column"),
        (["12", "0", "1.250"], "such as '1.250'. That may be a thousands separator"),
        (["3", "n/a"], "such as 'n/a'. Remove any units or symbols, read missing-value markers"),
    ],
)
def test_text_shows_the_offending_value(eager, values, message):
    with pytest.raises(TypeError, match=message):
        eager.eval({"y": values, "p": [1] * len(values)})


@pytest.mark.parametrize("values", [[1, "2"], [1.0, dt.date(2024, 1, 1)], [1j, 2j], [[1], [2]]])
def test_pandas_objects_that_are_not_numbers(values):
    with pytest.raises(TypeError, match="actual: column 'y' holds .*, not numbers, such as"):
        pd.DataFrame({"y": values, "p": 1}).metrics.regr_eval("y", "p")


def test_ambiguous_labels():
    with pytest.raises(ValueError, match="predicted: 'p' is ambiguous.*more than one column"):
        pd.DataFrame([[1, 2, 3]], columns=["y", "p", "p"]).metrics.regr_eval("y", "p")
    frame = pd.DataFrame({"k": [1], "y": [1], "p": [1]}, index=pd.Index([2], name="k"))
    with pytest.raises(ValueError, match="both a column and an index level"):
        frame.metrics.regr_eval("y", "p", "k")
    assert len(frame.set_index("k", drop=False).metrics.regr_eval("y", "p", "k")) == 1
    with pytest.raises(ValueError, match=r"Pass the whole tuple, such as \('s', 'y'\)"):
        pd.DataFrame({("s", "y"): [1], ("s", "p"): [1]}).metrics.regr_eval("s", ("s", "p"))


def test_misspelt_keys_as_many_as_the_rows(eager):
    with pytest.raises(fm.ColumnNotFoundError, match="no column 'a'"):
        eager.eval({"y": [1, 2], "p": [1, 2]}, by=["a", "b"])


def test_keys_that_are_not_single_values():
    with pytest.raises(TypeError, match="Cannot group by 'k'"):
        pd.DataFrame({"k": [[1], [2]], "y": 1, "p": 1}).metrics.regr_eval("y", "p", "k")


def test_a_file_read_with_the_wrong_separator(eager):
    with pytest.raises(KeyError, match="need the separator ';'"):
        eager.eval({"y;p": ["1;2"]})


def test_not_a_frame():
    with pytest.raises(TypeError, match="frame must be a pandas, polars, .* not a dict"):
        fm.regr_eval(DATA, "sales", "forecast")


def test_nested_keys_in_sql(duckdb):
    with pytest.raises(TypeError, match="Cannot group by 'k': it holds nested values"):
        fm.regr_eval(duckdb.sql("SELECT [1] AS k, 1 AS y"), "y", "y", "k")


@pytest.mark.parametrize("value", [dt.timedelta(1), dt.datetime(2024, 1, 1)], ids=str)
def test_times_as_values_get_their_conversion(backend, value):
    with pytest.raises(TypeError, match="holds (durations|dates|zoned times), .* some unit, as in"):
        fm.regr_eval(backend.frame({"y": [value], "p": [1]}), "y", "p")


def test_a_nested_column_is_named_in_one_line():
    with pytest.raises(TypeError, match=r"^actual: column 'y' holds List\(Int64\) values, [^\n]*$"):
        fm.regr_eval(pl.DataFrame({"y": [[1, 2]], "p": [1]}), "y", "p")


def test_a_near_frame_gets_the_call_that_converts_it():
    table = pytest.importorskip("pyarrow").table({"y": [1]})
    with pytest.raises(TypeError, match=r"not a pyarrow Table. Convert it with polars.from_arrow"):
        fm.regr_eval(table, "y", "y")


def test_limits_are_refused_at_once():
    frame = pd.DataFrame({"y": [1]})
    with pytest.raises(ValueError, match="2,001 models are over the limit"):
        fm.regr_eval(frame, "y", dict.fromkeys(range(2001), "y"))
    with pytest.raises(ValueError, match="1,001 quantiles are over the limit"):
        fm.quantile_eval(frame, "y", {i / 1000: "y" for i in range(1001)})
