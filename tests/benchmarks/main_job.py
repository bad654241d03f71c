"""`regr_eval`'s four default metrics, by shape and interface."""

import subprocess
import sys

import rivals
from frames import Shape
from measuring import header, peak_memory, race, row, summary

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
    header("frame", "shape", "ours, ms", "fastest library", "ratio", "fastest by hand", "ratio")
    against_libraries, against_hand = [], []
    for interface, shape in cases:
        times, answers = race(rivals.contenders(shape, interface))
        rivals.check_answers(answers, shape)
        ours = times.pop("ours")
        library = min((name for name in times if name in rivals.LIBRARIES), key=times.get)
        hand = min((name for name in times if name not in rivals.LIBRARIES), key=times.get)
        against_libraries.append(times[library] / ours)
        against_hand.append(times[hand] / ours)
        row(interface, shape, ours, library, against_libraries[-1], hand, against_hand[-1])
    summary("Against the fastest library", against_libraries)
    summary("Against the fastest query by hand", against_hand)


def pandas(most_rows):
    cases = [("pandas", shape) for shape in SHAPES if shape.chunks == 1]
    cases += [(f"pandas {kind}", shape) for kind in ("nullable", "Arrow") for shape in FEWER_SHAPES]
    cases += [("pandas Arrow", shape) for shape in SHAPES if shape.chunks > 1]
    _table(case for case in cases if case[1].rows <= most_rows)


def polars(most_rows):
    _table(("polars", shape) for shape in SHAPES if shape.rows <= most_rows)


def lazy(most_rows):
    interfaces = ("polars lazy", "polars expressions")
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


def growth(most_rows):
    header("frame", "keys", *(f"{most_rows / n:.0e} rows, ms" for n in (100, 10, 1)), "worst step")
    for interface in ("pandas", "polars"):
        for key in ("int", "string"):
            shapes = (Shape(most_rows / n, 1e4, key) for n in (100, 10, 1))
            times = [race({0: rivals.contenders(s, interface)["ours"]})[0][0] for s in shapes]
            row(interface, f"1e4 {key}", *times, max(times[1] / times[0], times[2] / times[1]))

    def import_time(setup, module):
        code = f"import time{setup}; t = time.time(); import {module}; print(time.time() - t)"
        return 1000 * min(
            float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)
        )

    ours, theirs = import_time(", pandas, polars", "frame_metrics"), import_time("", "pandas")
    print(f"\nImport: {ours:.0f} ms, {ours / theirs:.2f} of pandas' {theirs:.0f} ms")
