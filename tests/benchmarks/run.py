"""Runs the benchmarks, checks that the answers agree, and prints Markdown tables.

A ratio is the other's time over ours, so above 1 we are faster.
"""

import argparse

import aligning
import calls
import everyday
import features
import main_job
import remote
import scaling

SUITES = {
    suite.__name__: suite
    for suite in (
        *(main_job.pandas, main_job.polars, main_job.lazy, main_job.memory, main_job.start),
        *(everyday.everyday, features.features, features.quantiles, features.scaled),
        *(calls.calls, calls.nested),
        *(aligning.align, features.report, scaling.growth, remote.engines),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; default: all")
    parser.add_argument("--rows", type=float, default=1e8, help="the most rows in a frame")
    arguments = parser.parse_args()
    for name in arguments.suites or SUITES:
        print(f"\n## {name}")
        SUITES[name](arguments.rows)
