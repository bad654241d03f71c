"""Timing, peak memory and Markdown tables."""

import gc
import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean


def race(contenders, seconds=0.3):
    """Each contender's best time in ms, and its answer.

    They take turns, so that a noisy moment on the machine slows them all. One that takes
    seconds runs twice; the others at least four times.
    """
    best, answers = {}, {}
    for turn in range(4):
        for name, run in contenders.items():
            if turn > 1 and best[name] > 2000:
                continue
            deadline = time.perf_counter() + seconds / 4
            while True:
                start = time.perf_counter()
                answers[name] = run()
                end = time.perf_counter()
                best[name] = min(best.get(name, float("inf")), 1000 * (end - start))
                if end > deadline:
                    break
    return best, answers


def duel(job, ours, peers):
    """Prints a row for us and the fastest of `peers`, and returns our answer and all of theirs."""
    with warnings.catch_warnings(action="ignore"):
        times, answers = race({"ours": ours, **peers})
    peer = min(peers, key=times.get)
    row(job, times["ours"], peer, times[peer], times[peer] / times["ours"])
    return answers.pop("ours"), *answers.values()


def duel_header():
    header("job", "ours, ms", "peer", "theirs, ms", "ratio")


def with_setting(name, value, run):
    def under_setting():
        before = os.environ.pop(name, None)
        os.environ[name] = value
        try:
            return run()
        finally:
            del os.environ[name]
            if before is not None:
                os.environ[name] = before

    return under_setting


def _megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def _peak(prepare, args, beyond_input):
    run = prepare(*args)
    gc.collect()
    time.sleep(1.5)  # The allocators return freed memory after a delay.
    Path("/proc/self/clear_refs").write_text("5")
    before = _megabytes("VmRSS") if beyond_input else 0
    run()
    return _megabytes("VmHWM") - before


def peak_memory(prepare, *args, beyond_input=True):
    """Peak resident MB of the call that `prepare(*args)` returns, in a new process. Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_peak, prepare, args, beyond_input).result()


def figure(value):
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def header(*names):
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)


def row(*values):
    print(f"| {' | '.join(map(figure, values))} |", flush=True)


def summary(name, ratios):
    if ratios:
        print(f"\n{name}: geometric mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")
