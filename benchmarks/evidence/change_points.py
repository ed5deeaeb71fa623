"""Measure how often `etdb history` marks a lasting change in simulated series of runs.

The logarithm of each run's median has noise of scale 0.02, of one of these kinds:
normal; heavy (Student's t with 3 degrees of freedom); stalls (normal, and 5% of runs take 1.2 to 3
times as long); wandering (normal, with a correlation of 0.5 between neighbours).
"""

import argparse
from collections.abc import Callable

import numpy as np

from etdb.queries.history.change_points import Series, find_steps

SCALE = 0.02
LENGTHS = (10, 30, 100, 1000)
#: The size of a step in percent, the runs before it and the runs from it on.
STEPS = ((3, 50, 50), (5, 20, 20), (10, 30, 5), (20, 5, 5), (20, 30, 3))
#: How many runs from the true one a mark may be.
TOLERANCE = 2

Noise = Callable[[np.random.Generator, int], Series]


def stalls(random: np.random.Generator, runs: int) -> Series:
    factors = np.where(random.random(runs) < 0.05, random.uniform(1.2, 3, runs), 1)
    return random.normal(0, SCALE, runs) + np.log(factors)


def wandering(random: np.random.Generator, runs: int) -> Series:
    noise = random.normal(0, SCALE, runs)
    for run in range(1, runs):
        noise[run] = 0.5 * noise[run - 1] + 0.75**0.5 * noise[run]
    return noise


NOISES: dict[str, Noise] = {
    "normal": lambda random, runs: random.normal(0, SCALE, runs),
    "heavy": lambda random, runs: SCALE * random.standard_t(3, runs),
    "stalls": stalls,
    "wandering": wandering,
}


def marks(noise: Noise, pct: float, before: int, after: int, trials: int) -> list[list[int]]:
    """Return the runs at which a lasting change is detected, for each simulated series."""
    random = np.random.default_rng(0)
    levels = np.repeat([1, 1 + pct / 100], [before, after])
    series = (levels * np.exp(noise(random, levels.size)) for _ in range(trials))
    return [[step.start for step in find_steps(times) if step.is_lasting] for times in series]


def false_alarm_rate(noise: Noise, runs: int, trials: int) -> float:
    return sum(map(bool, marks(noise, 0, runs, 0, trials))) / trials


def detection_rate(noise: Noise, pct: float, before: int, after: int, trials: int) -> float:
    found = marks(noise, pct, before, after, trials)
    return sum(any(abs(start - before) <= TOLERANCE for start in one) for one in found) / trials


def print_table(headings: list[str], rates: Callable[[Noise], list[float]]) -> None:
    print("| Noise |", " | ".join(headings), "|")
    print("|---" + "|---:" * len(headings) + "|")
    for name, noise in NOISES.items():
        print(f"| {name} |", " | ".join(f"{rate:.1%}" for rate in rates(noise)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="series for each figure")
    trials = parser.parse_args().trials
    print("Series without a change that get any mark:\n")
    print_table(
        [f"{runs:,} runs" for runs in LENGTHS],
        lambda noise: [false_alarm_rate(noise, runs, trials) for runs in LENGTHS],
    )
    print(f"\nSteps that are marked within {TOLERANCE} runs of where they began:\n")
    print_table(
        [f"{pct}%, {before} + {after} runs" for pct, before, after in STEPS],
        lambda noise: [detection_rate(noise, *step, trials) for step in STEPS],
    )


if __name__ == "__main__":
    main()
