"""Findings about where the time goes.

They compare medians, because a long cold start would dominate the means.
"""

from etdb.findings.time.rows import (
    FEWEST_ITERATIONS,
    median_of,
    rows_by,
    slowest_line,
    slowest_methods,
)
from etdb.findings.time.run import board_counters, cold_start, mixed_iterations, stopped_clock
from etdb.findings.time.slowest import slowest_layers
from etdb.findings.time.words import time_of

__all__ = [
    "FEWEST_ITERATIONS",
    "board_counters",
    "cold_start",
    "median_of",
    "mixed_iterations",
    "rows_by",
    "slowest_layers",
    "slowest_line",
    "slowest_methods",
    "stopped_clock",
    "time_of",
]
