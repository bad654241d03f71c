"""Type checkers see which frame each call returns, and refuse what is not a frame."""

import subprocess
import sys
from pathlib import Path

import pytest

TABLES = [
    'regr_eval({}, "y", "p")',
    'quantile_eval({}, "y", {{0.5: "p"}})',
    'compare({}, "y", ["a", "b"])',
    'explain_change({}, "y", "p", "k", period="t")',
]
ROWS = ['errors({}, "y", "p")', 'worst_segments({}, "y", "p", "k")', 'segment_rows({}, "[]")']
LOCAL = {"pandas": "pd.DataFrame", "polars": "pl.DataFrame", "lazy": "pl.LazyFrame"}
REMOTE = {
    "dask": "dd.DataFrame",
    "duck": "duckdb.DuckDBPyRelation",
    "spark": "pyspark.sql.DataFrame",
}
HEAD = """\
from typing import assert_type
import dask.dataframe as dd, duckdb, pandas as pd, polars as pl, pyspark.sql
import frame_metrics as fm
"""
COMMANDS = {
    "mypy": ["mypy", "--cache-dir", "cache", "--follow-imports=silent"],
    "pyright": ["pyright", "--pythonpath", sys.executable],
}


@pytest.mark.parametrize("checker", COMMANDS)
def test_a_users_code(checker, tmp_path):
    for module in (checker, "pandas-stubs", "dask", "duckdb", "pyspark"):
        pytest.importorskip(module)
    good = [
        f"assert_type(fm.{call.format(name)}, {kind})"
        for call in TABLES + ROWS
        for name, kind in LOCAL.items()
    ]
    good += [
        f"assert_type(fm.{call.format(name)}, pd.DataFrame)" for call in TABLES for name in REMOTE
    ]
    good += [
        'assert_type(fm.report(duck, "y", "p"), fm.Report)',
        "assert_type(fm.list_metrics(), pd.DataFrame)",
    ]
    bad = [f"fm.{call.format(42)}" for call in TABLES + ROWS]
    bad += ['fm.errors(duck, "y", "p")', 'fm.regr_eval(pandas, "y", "p", zeros="drop")']
    arguments = ", ".join(f"{name}: {kind}" for name, kind in (LOCAL | REMOTE).items())
    lines = [
        *HEAD.splitlines(),
        f"def use({arguments}) -> None:",
        *(f"    {line}" for line in good + bad),
    ]
    (tmp_path / "use.py").write_text("\n".join(lines))
    (tmp_path / "frame_metrics").symlink_to(Path(__file__).parents[1] / "frame_metrics")
    command = [sys.executable, "-m", *COMMANDS[checker], "use.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {
        int(line.split("use.py:")[1].split(":")[0])
        for line in output.splitlines()
        if "use.py:" in line and "error" in line
    }
    assert [lines[number - 1].strip() for number in sorted(flagged)] == bad, output
