"""Measure how often `etdb diff --fail-above 10` fails simulated pairs of runs.

Timings are log-normal with sigma 0.1, and 5% of iterations are five times slower.
"""

import argparse

import numpy as np
from numpy.typing import NDArray

from etdb.queries.diff.medians import shift

LIMIT_PCT = 10
SLOWDOWNS_PCT = (0, 5, 10, 15, 25)


def timings(random: np.random.Generator, iterations: int) -> NDArray[np.float64]:
    stalls = np.where(random.random(iterations) < 0.05, 5, 1)
    return random.lognormal(0, 0.1, iterations) * stalls


def failure_rate(slowdown_pct: float, iterations: int, trials: int) -> float:
    random = np.random.default_rng(0)
    factor = 1 + slowdown_pct / 100
    failures = sum(
        shift(timings(random, iterations), factor * timings(random, iterations)).fails(LIMIT_PCT)
        for _ in range(trials)
    )
    return failures / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50_000, help="pairs for each figure")
    trials = parser.parse_args().trials
    print("| Iterations a side |", " | ".join(f"{pct}% slower" for pct in SLOWDOWNS_PCT), "|")
    print("|---:" * (1 + len(SLOWDOWNS_PCT)) + "|")
    for iterations in (10, 30, 100):
        rates = (failure_rate(pct, iterations, trials) for pct in SLOWDOWNS_PCT)
        print(f"| {iterations} |", " | ".join(f"{rate:.2%}" for rate in rates), "|")


if __name__ == "__main__":
    main()
