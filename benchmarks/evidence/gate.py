"""Measure how often `etdb diff --fail-above 10` fails a pair of runs, and how often it passes one.

A slowdown is planted by scaling every time of the second run. The pairs come from three sources:

- simulated: log-normal with sigma 0.1, with 5% of iterations, and the cold start, 5 times slower;
- one run: both sides are drawn, with replacement, from the warm iterations of one recorded run;
- two runs: the first iterations of two recorded runs of one program, so with real cold starts.

`benchmarks.evidence.record_timings` made the recorded runs, in `timings.json`.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import islice, permutations
from pathlib import Path

import numpy as np

from etdb.queries.diff.time.medians import Timings, shift
from etdb.timing.measure import Series

LIMIT_PCT = 10
FACTORS = (1, 1.05, 1.15, 1.25, 2, 10, 1000)
ITERATIONS = (1, 2, 3, 4, 5, 6, 7, 11, 31)

#: Each side's times, from the cold start on.
Pairs = Iterator[tuple[Series, Series]]


def recorded_runs() -> list[Series]:
    """Return a matrix for each program, with a row for each run."""
    runs = json.loads(Path(__file__).with_name("timings.json").read_text(encoding="utf-8"))
    return [np.array(own) for own in runs.values()]


def simulated(iterations: int) -> Pairs:
    random = np.random.default_rng(0)
    while True:
        is_slow = (random.random((2, iterations)) < 0.05) | (np.arange(iterations) == 0)
        base, new = random.lognormal(0, 0.1, (2, iterations)) * np.where(is_slow, 5, 1)
        yield base, new


def one_run(iterations: int) -> Pairs:
    random = np.random.default_rng(0)
    runs = [run for program in recorded_runs() for run in program]
    while iterations > 1:  # A run has only one cold start to draw.
        for run in runs:
            base, new = (np.append(run[0], random.choice(run[1:], iterations - 1)) for _ in "ab")
            yield base, new


def two_runs(iterations: int) -> Pairs:
    for program in recorded_runs():
        yield from permutations(program[:, :iterations], 2)


def after_warmup(times: Series) -> Timings:
    """Drop the cold start as `diff` does by default: unless it is all that there is."""
    return Timings(times[1:]) if times.size > 1 else Timings(times, starts_cold=True)


def rates(pairs: Pairs, factor: float, trials: int) -> tuple[float, float]:
    """Return the share of pairs that fail the gate, and the share that pass it even if strict."""
    shifts = [
        shift(after_warmup(base), after_warmup(factor * new)) for base, new in islice(pairs, trials)
    ]
    outcomes = [(each.fails(LIMIT_PCT), each.passes(LIMIT_PCT)) for each in shifts]
    failed, passed = np.mean(outcomes, axis=0)
    return failed, passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5_000, help="the most pairs for a figure")
    trials = parser.parse_args().trials
    for source in (simulated, one_run, two_runs):
        fails = ["Fails, unchanged", *(f"{factor:,}x" for factor in FACTORS[1:])]
        print(f"\n{source.__name__}\n")
        print("| Iterations |", " | ".join(fails), "| Passes, unchanged | 1.25x |")
        print("|---:" * (3 + len(FACTORS)) + "|")
        for iterations in ITERATIONS[source is one_run :]:
            found = {factor: rates(source(iterations), factor, trials) for factor in FACTORS}
            shares = [*(failed for failed, _ in found.values()), found[1][1], found[1.25][1]]
            print(f"| {iterations} |", " | ".join(f"{share:.1%}" for share in shares), "|")


if __name__ == "__main__":
    main()
