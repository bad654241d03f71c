"""This module holds every size at which the work takes another route. No route changes a score."""

from dataclasses import dataclass


@dataclass(slots=True)
class Thresholds:
    # Rows in a block, so that its scratch arrays fit the processor's cache.
    block_rows: int = 3 << 16
    # The fewest rows that NumPy gets a thread for.
    part_rows: int = 1 << 18
    # The same for finding the range of integers, which takes far less time a row.
    range_part_rows: int = 1 << 19
    # A running sum starts afresh before it has three times this many rows, which keeps its
    # rounding error under 5e-10.
    longest_sum: int = 1 << 20

    # Windows are combined for whole series, about this many entries at a time.
    window_entries: int = 1 << 17

    # How many keys are looked at to choose the way of factorizing them.
    probe_rows: int = 1 << 10
    # Runs of equal keys pay from this mean length.
    shortest_run: int = 8
    # The smallest sample that keys are factorized through.
    sample_rows: int = 1 << 11
    # With fewer texts, a polars column is factorized by a dict, and Arrow sorts pandas' labels.
    sorted_texts: int = 1 << 12
    # On fewer rows, starting a polars query costs more than the work.
    polars_kernel_rows: int = 1 << 17
    # Fewer values are sorted whole to find their quantiles.
    bucketed_rows: int = 1 << 16

    # From this many rows, loops are compiled if llvmlite is there.
    compiled_rows: int = 1 << 13
    # The fewest rows that a compiled loop gets a thread for.
    compiled_part_rows: int = 1 << 17
    # Rows for one call of a compiled loop: alone, and beside other work on the same rows.
    compiled_block_rows: int = 1 << 20
    shared_block_rows: int = 1 << 16
    # A column whose chunks are shorter than this, on average, is joined into one first.
    shortest_chunk: int = 1 << 13
    # A larger table may not fit the processor's cache, so its entries are prefetched.
    cached_bytes: int = 1 << 19
    # The compiled hash table starts with 2 to this power of slots.
    first_table_bits: int = 15

    # From this many threads and rows, polars' own query beats NumPy's two threads.
    query_threads: int = 5
    query_rows: int = 1 << 19
    # A polars scan is read for the compiled loops in batches of this many rows.
    batch_rows: int = 1 << 20
    # Dask merges this many partitions' stats in one task.
    merged_partitions: int = 16
    # The rows of a history that are worked on at a time: to find scales, and to sum series.
    history_rows: int = 1 << 18
    summed_history_rows: int = 1 << 22


THRESHOLDS = Thresholds()
