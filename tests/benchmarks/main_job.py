"""`regr_eval`'s four default metrics, by shape and interface."""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import rivals
from frames import Shape
from measuring import header, peak_memory, race, row, summary, with_setting

SHAPES = [
    Shape(1e2, 1e1),
    Shape(1e3, 1e1, "string"),
    Shape(1e4, 1e2, "string"),
    Shape(1e5, 1e2),
    Shape(1e5, 1e3, "string"),
    Shape(1e6, 1e3, "date"),
    Shape(1e6, 1e4, "sparse int"),
    Shape(1e6, 1e3, models=20),
    Shape(1e6, 1e3, unused=200),
    Shape(1e7, 1e2),
    Shape(1e7, 1e5),
    Shape(1e7, 1e6),
    Shape(1e7, 1e3, "string"),
    Shape(1e7, 1e5, "string"),
    Shape(1e7, 1e6, "string"),
    Shape(1e7, 1e5, "string", "sorted"),
    Shape(1e7, 1e3, "category"),
    Shape(1e7, 1e4, "string and int"),
    Shape(1e7, 1e5, order="skewed"),
    Shape(1e7, 1e4, missing=0.3),
    Shape(1e7, 1e4, chunks=100),
    Shape(1e8, 1e4),
]
FEWER_SHAPES = [Shape(1e3, 1e1, "string"), Shape(1e6, 1e3, "string"), Shape(1e7, 1e4, missing=0.3)]


def _table(cases):
    header(
        "frame", "shape", "ours, ms", "on one thread", "without `fast`", "fastest library", "ratio",
        "fastest by hand", "ratio",
    )  # fmt: skip
    ratios = defaultdict(list)
    for interface, shape in cases:
        runs = rivals.contenders(shape, interface)
        runs["one thread"] = with_setting("FRAME_METRICS_THREADS", "1", runs["ours"])
        runs["base"] = with_setting("FRAME_METRICS_COMPILE", "0", runs["ours"])
        times, answers = race(runs)
        rivals.check_answers(answers, shape)
        ours, alone, base = (times.pop(name) for name in ("ours", "one thread", "base"))
        library = min((name for name in times if name in rivals.LIBRARIES), key=times.get)
        hand = min((name for name in times if name not in rivals.LIBRARIES), key=times.get)
        row(
            interface, shape, ours, alone, base, library, times[library] / ours, hand,
            times[hand] / ours,
        )  # fmt: skip
        size = "from" if shape.rows >= 1e6 else "under"
        ratios["Against the fastest library"].append(times[library] / ours)
        ratios["Against the fastest library, without `fast`"].append(times[library] / base)
        ratios["By hand"].append(times[hand] / ours)
        ratios["By hand, without `fast`"].append(times[hand] / base)
        ratios[f"By hand, {size} 1e6 rows"].append(times[hand] / ours)
    for name in sorted(ratios):
        summary(name, ratios[name])


def pandas(most_rows):
    cases = [("pandas", shape) for shape in SHAPES if shape.chunks == 1]
    cases += [(f"pandas {kind}", shape) for kind in ("nullable", "Arrow") for shape in FEWER_SHAPES]
    cases += [("pandas Arrow", shape) for shape in SHAPES if shape.chunks > 1]
    _table(case for case in cases if case[1].rows <= most_rows)


def polars(most_rows):
    _table(("polars", shape) for shape in SHAPES if shape.rows <= most_rows)


def lazy(most_rows):
    interfaces = ("polars lazy", "polars lazy with a step", "polars expressions")
    _table(
        (name, shape) for name in interfaces for shape in FEWER_SHAPES if shape.rows <= most_rows
    )


def _contender(shape, interface, name):
    rivals.contenders(Shape(1e5, 1e1, shape.key), interface)[name]()  # Starts the thread pools.
    return rivals.contenders(shape, interface)[name]


def memory(most_rows):
    rows = min(most_rows, 1e7)
    header("frame", "shape", "columns read, MB", "ours", "utilsforecast", "by hand", "DuckDB")
    for shape in (Shape(rows, 1e2), Shape(rows, 1e3, "string"), Shape(rows, rows / 10)):
        size = shape.polars().estimated_size("mb")
        for interface in ("pandas", "polars"):
            names = ("ours", "utilsforecast", interface, "DuckDB")
            row(
                interface,
                shape,
                size,
                *(peak_memory(_contender, shape, interface, n) for n in names),
            )


_FIRST_CALL = """
import time, pandas, polars
from frames import Shape
frame = Shape(1e6, 1e3, "string").frame("{host}")
start = time.perf_counter()
import frame_metrics
imported = time.perf_counter()
frame.metrics.regr_eval("y", "p0", "k")
print(imported - start, time.perf_counter() - imported)
"""


def start(_):
    def in_new_process(host, compiles):
        printed = subprocess.check_output(
            [sys.executable, "-c", _FIRST_CALL.format(host=host)],
            cwd=Path(__file__).parent,
            env=os.environ | {"FRAME_METRICS_COMPILE": compiles},
        )
        return [1000 * float(seconds) for seconds in printed.split()]

    header("frame", "import, ms", "first call, ms", "without `fast`")
    for host in ("pandas", "polars"):
        imports, firsts = zip(*(in_new_process(host, "1") for _ in range(5)), strict=True)
        row(host, min(imports), min(firsts), min(in_new_process(host, "0")[1] for _ in range(5)))
