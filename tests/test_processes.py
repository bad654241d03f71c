"""Forks, exits and thread limits. What could hang runs in a child process, with a time limit."""

import sys
import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from backends import in_child

import frame_metrics as fm
from frame_metrics._groups import threads

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")


@on_linux
@pytest.mark.parametrize("compiles", "01")
def test_a_forked_worker_scores_text_keys(compiles):
    code = """
        import multiprocessing

        keys = np.random.default_rng(0).integers(0, 6000, 600_000).astype(str)
        frame = pd.DataFrame({"k": keys, "y": 1.0, "p": 3.0})

        def score(_):
            return len(fm.regr_eval(frame, "y", "p", "k"))

        score(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map_async(score, [1, 2]).get(40))
    """
    assert in_child(code, FRAME_METRICS_COMPILE=compiles) == "[6000, 6000]"


@on_linux
def test_a_fork_during_a_compile():
    pytest.importorskip("llvmlite")
    code = """
        import itertools, os, signal, sys, threading

        def score(actual, predicted):
            frame = pd.DataFrame({"y": np.ones(9000, actual), "p": np.full(9000, 3, predicted)})
            return fm.regr_eval(frame, "y", "p")["mae"][0]

        def keep_compiling():
            for types in itertools.product(["i1", "i2", "i4", "u1", "u2", "f4"], repeat=2):
                score(*types)
                # Frees LLVM's objects, as a full cache does.
                sys.modules["frame_metrics._engines.compiled.kernel"].kernel_for.kept.cache_clear()

        (thread := threading.Thread(target=keep_compiling)).start()
        codes = set()
        for _ in range(20):
            if not (child := os.fork()):
                signal.alarm(20)
                os._exit(int(score("f8", "u8")))
            codes.add(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        print(codes)
    """
    assert in_child(code) == "{2}"


@pytest.mark.parametrize(
    "start",
    ["atexit.register(score)", "threading.Timer(0.3, score).start()", "Last()"],
    ids=["atexit", "thread", "finalizer"],
)
def test_a_call_that_outlives_the_main_script(start):
    code = f"""
        import atexit, threading

        frame = pd.DataFrame(dict(k=np.arange(600_000) % 2, y=1.0, p=3.0))

        def score():
            print(fm.regr_eval(frame, "y", "p", "k")["mae"].tolist())

        class Last:
            def __init__(self):
                self.cycle = fm.regr_eval(frame, "y", "p", "k"), self

            def __del__(self):
                score()

        {start}
    """
    assert in_child(code) == "[2.0, 2.0]"


@pytest.mark.parametrize(
    ("environment", "files", "cores"),
    [
        ({}, {"cpu.max": "max 100000"}, 16),
        ({"OMP_NUM_THREADS": "1"}, {}, 1),
        ({"OMP_NUM_THREADS": "4,2"}, {"cpu.max": "800000 100000"}, 4),
        ({"OMP_NUM_THREADS": "many"}, {"cpu.max": "150000 100000"}, 2),
        ({}, {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({}, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        ({"OMP_NUM_THREADS": "1", "FRAME_METRICS_THREADS": "6"}, {"cpu.max": "1 1"}, 6),
    ],
)
def test_limits_on_threads(environment, files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    with (
        mock.patch.dict("os.environ", environment, clear=True),
        mock.patch("os.process_cpu_count", return_value=16),
        mock.patch.object(threads, "_CGROUP", tmp_path),
        mock.patch.object(threads, "_cpu_quota", threads._cpu_quota.__wrapped__),
    ):
        assert threads.usable_cores() == cores


def test_a_few_ids_far_apart_take_no_more_memory(loop):
    def peak(spacing):
        frame = pd.DataFrame({"k": np.arange(400_000) % 10 * spacing, "y": 1.0, "p": 3.0})
        tracemalloc.start()
        fm.regr_eval(frame, "y", {f"m{i}": frame["p"] + i for i in range(5)}, "k")
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    close, far = (peak(spacing)[0] for spacing in (1, 10_000))
    assert far < 1.3 * close


def test_idle_threads_end_and_hold_no_frame():
    printed = in_child(
        """
        import gc, threading, weakref
        from unittest import mock
        from frame_metrics._groups import threads

        gc.disable()
        y, k = np.ones(600_000), np.arange(600_000) % 9
        k[-7] = 99  # The worker meets a key that the sample missed.
        with mock.patch.object(threads, "usable_cores", return_value=2):
            fm.regr_eval(pd.DataFrame({"k": k, "y": y, "p": 3.0}, copy=False), "y", "p", "k")
        [worker] = (own for own in threading.enumerate() if own.name == "frame_metrics")
        held, y = weakref.ref(y), None
        print(held() is None)
        worker.join()
        """
    )
    assert printed == "True"
