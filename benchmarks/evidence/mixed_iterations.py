"""Measure how often a run is said to have two kinds of iteration, rightly and wrongly.

Simulated runs are judged by their total times alone, as a run with one event is. Each ETDump that
is given must have had one input size. It is cut into shorter runs, so every report is a false one.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np

import etdb
from etdb.queries.choice import choose_run
from etdb.store.rows import grouped
from etdb.store.samples import read_samples
from etdb.timing.measure import Measurements, Series
from etdb.timing.populations import populations_in, two_populations
from etdb.timing.recording import Recording
from etdb.timing.selection import IterationSelection, IterationSpan

LENGTHS = (10, 20, 50, 200)
TRIALS = 1000

random = np.random.default_rng(0)


def noise(count: int, sigma: float = 0.05) -> Series:
    return random.lognormal(0, sigma, count)


def stalls(count: int, chance: float) -> Series:
    """Return factors that make some iterations 3 to 30 times as long."""
    return np.where(random.random(count) < chance, random.uniform(3, 30, count), 1)


def sizes(is_large: np.ndarray, ratio: float) -> Series:
    return np.where(is_large, ratio, 1) * noise(is_large.size)


RUNS: dict[str, Callable[[int], Series]] = {
    "One kind: 5% noise": noise,
    "One kind: 30% noise": lambda n: noise(n, 0.3),
    "One kind: warms up over 3 iterations": lambda n: noise(n) * np.where(np.arange(n) < 3, 5, 1),
    "One kind: slows steadily to half speed": lambda n: noise(n) * np.linspace(1, 2, n),
    "One kind: 5% of iterations stall": lambda n: noise(n) * stalls(n, 0.05),
    "One kind: 15% of iterations stall": lambda n: noise(n) * stalls(n, 0.15),
    "Two kinds: 1.5 times, alternating": lambda n: sizes(np.arange(n) % 2 == 1, 1.5),
    "Two kinds: 4 times, alternating, 5% stall": (
        lambda n: sizes(np.arange(n) % 2 == 1, 4) * stalls(n, 0.05)
    ),
    "Two kinds: 4 times, in two halves": lambda n: sizes(np.arange(n) >= n / 2, 4),
    "Two kinds: 4 times, shuffled": lambda n: sizes(random.permutation(n) >= n / 2, 4),
}


def reports(dump: Path) -> Iterator[tuple[int, bool]]:
    """Yield the length of each stretch of the dump's iterations, and whether it is reported."""
    with etdb.connect(":memory:") as database:
        database.load(dump, model="model")
        with database._store.reading() as connection:
            _, run = choose_run(connection, None, None)
            recording, samples = Recording(connection, run), read_samples(connection, run.id)
            methods = Measurements(recording, samples=samples).iteration_ids
            for (method, ids), length in product(methods.items(), LENGTHS):
                for first in range(0, len(ids) - length + 1, length):
                    stretch = IterationSelection(spans=(IterationSpan(first, first + length - 1),))
                    found = populations_in(Measurements(recording, stretch, samples), method)
                    yield length, found is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="*", type=Path, metavar="ETDUMP")
    dumps = parser.parse_args().dumps
    logging.disable(logging.WARNING)
    print("| Runs reported, by iterations |", " | ".join(map(str, LENGTHS)), "|")
    print("|---" * (len(LENGTHS) + 1) + "|")
    for name, simulate in RUNS.items():
        found = [
            sum(two_populations(simulate(n), np.arange(n)) is not None for _ in range(TRIALS))
            for n in LENGTHS
        ]
        print(f"| {name} |", " | ".join(f"{count / TRIALS:.1%}" for count in found), "|")
    if dumps:
        real = grouped(each for dump in dumps for each in reports(dump))
        cells = (f"{sum(real[n])} of {len(real[n])}" for n in LENGTHS)
        print("| One kind: recorded |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
