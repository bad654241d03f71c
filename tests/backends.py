"""Builds the same frame on each backend, and reads any result back as plain lists."""

import logging
import math
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from numbers import Real
from unittest import mock

import pandas as pd
import polars as pl
import pytest

import frame_metrics as fm
from frame_metrics._groups.thresholds import THRESHOLDS

LOCAL = ["pandas", "polars", "lazy"]
REMOTE = ["duckdb", "dask", "spark"]
# A script that lists the cells of a page that are cut off, or lie beyond the window.
CLIPPED = """[...document.querySelectorAll('td, th')].filter(cell => cell.offsetWidth && (
    cell.scrollWidth > cell.clientWidth + 1 || cell.getBoundingClientRect().right > innerWidth
)).map(cell => cell.innerText)"""
# A script that lists the words and numbers of a page that break across lines, except at a hyphen.
SPLIT = """(() => {
    const split = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        if (texts.currentNode.parentElement.closest('svg, style, script')) continue;
        for (const word of texts.currentNode.data.matchAll(/[\\w.,%]*\\w/g)) {
            const range = document.createRange();
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            const tops = [...range.getClientRects()].filter(box => box.width).map(box => box.top);
            if (new Set(tops).size > 1) split.push(word[0]);
        }
    }
    return split;
})()"""
COMPILED = ["pandas, compiled", "polars, compiled"]


@dataclass(frozen=True)
class Backend:
    name: str
    engine: object = None
    # Every loop over rows in memory is compiled, however few the rows.
    is_compiled: bool = False

    def frame(self, data):
        if self.name == "pandas":
            return pd.DataFrame(data)
        if self.name == "dask":
            return self._partitioned(pd.DataFrame(data))
        table = pl.DataFrame(data, strict=False)
        if self.name == "duckdb":
            return self.engine.from_arrow(table.to_arrow())
        if self.name == "spark":
            if not table.height:  # Connect reads no types from an empty table.
                return self.frame(table.clear(1).to_dict()).limit(0)
            arrow = table.to_arrow(compat_level=pl.CompatLevel.oldest())
            return self.engine.createDataFrame(arrow).repartition(3)
        # With a step of its own, a LazyFrame runs as a query and not in memory.
        return table.lazy().head(table.height + 1) if self.name == "lazy" else table

    def _partitioned(self, frame):
        """Every group is split across partitions, and one partition is empty."""
        import dask
        import dask.dataframe as dd

        parts = [frame.iloc[0::2], frame.iloc[:0], frame.iloc[1::2]]
        with dask.config.set({"dataframe.convert-string": False}):  # It makes text of any object.
            return dd.from_map(pd.DataFrame, parts, meta=frame.iloc[:0], enforce_metadata=False)

    def call(self, function, data, *args, **options):
        with compiled() if self.is_compiled else nullcontext():
            return as_lists(function(self.frame(data), *args, **options))

    def eval(self, data, actual="y", predicted="p", **options):
        return self.call(fm.regr_eval, data, actual, predicted, **options)


PANDAS = Backend("pandas")


def as_lists(table):
    """Columns by name, with None for a null or an undefined score."""
    if isinstance(table, pl.LazyFrame):
        promised, table = table.collect_schema(), table.collect()
        assert table.schema == promised
    if isinstance(table, pl.DataFrame):
        columns = table.to_dict(as_series=False)
        made = [name for name in columns if name not in ("y", "p")]
        assert not any(isinstance(v, float) and math.isnan(v) for n in made for v in columns[n])
        return columns
    return {name: [None if pd.isna(v) else v for v in table[name].tolist()] for name in table}


def close(expected, rel=1e-9, abs=1e-12):
    if isinstance(expected, list):
        return [close(value, rel, abs) for value in expected]
    return pytest.approx(expected, rel=rel, abs=abs) if isinstance(expected, Real) else expected


def check(table, **expected):
    for name, values in expected.items():
        assert table[name] == close(values if isinstance(values, list) else [values]), name


def check_same(table, other, rel=1e-9):
    assert list(table) == list(other)
    for name in table:
        assert table[name] == close(other[name], rel=rel), name


def thresholds(**values):
    """Moves the sizes at which the work takes another route."""
    return mock.patch.multiple(THRESHOLDS, **values)


@contextmanager
def must_run(module, name):
    """Fails unless the block calls this function, so that a forced route is known to have run."""
    with mock.patch.object(module, name, wraps=getattr(module, name)) as spy:
        yield
    assert spy.called, f"{name} did not run"


@contextmanager
def must_use(engine):
    with mock.patch.object(logging.getLogger("frame_metrics"), "debug") as debug:
        yield
    assert engine in [call.args[1] for call in debug.call_args_list]


def compiled(**values):
    pytest.importorskip("llvmlite")
    return thresholds(compiled_rows=0, **values)


def in_child(code, seconds=90, **environment):
    """Runs code in a new interpreter, which cannot hang the tests, and returns what it prints."""
    imports = "import numpy as np, pandas as pd, frame_metrics as fm\n"
    done = subprocess.run(
        [sys.executable, "-c", imports + textwrap.dedent(code)],
        env=os.environ | environment, timeout=seconds, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
