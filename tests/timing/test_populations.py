import runpy

import numpy as np
import pytest

from etdb.timing.populations import two_populations
from tests.docs.pages import ROOT

RUNS = runpy.run_path(str(ROOT / "benchmarks" / "evidence" / "mixed_iterations.py"))["RUNS"]


def split(times):
    found = two_populations(np.array(times, float), np.arange(len(times)))
    return found and (found.fast.iterations, found.slow.iterations)


@pytest.mark.parametrize(
    ("times", "picked"),
    [
        ([9] + [1] * 9 + [5] * 10, ("1-9", "10-19")),
        ([5] * 10 + [1] * 10, ("10-19", "1-9")),
        ([1, 1.4] * 5, ("2-8:2", "1-9:2")),
        ([1, 1, 3] * 6, ("1-16:3,3-15:3", "2-17:3")),
        ([1, 4] * 4 + [30, 4] + [1, 4] * 5, ("2-18:2", "1-19:2")),
    ],
)
def test_each_kind_is_named_as_iterations_takes_it(times, picked):
    assert split(times) == picked


@pytest.mark.parametrize(
    "times",
    [
        [50, 9, 4, 3] + [1] * 16,
        [1, 1, 12, 1, 1, 1, 1, 15, 1, 1, 1, 1, 1, 1, 1, 1, 14, 1, 1, 1],
        [1] * 10 + [1.6] * 10,
        [0, 1] * 10,
        [1, 9, 1, 9],
        [],
    ],
    ids=["cold start", "outliers", "throttled", "coarse clock", "too few", "none"],
)
def test_it_is_quiet_on_one_kind(times):
    assert split(times) is None


@pytest.mark.parametrize("name", RUNS)
def test_simulated_runs_are_seldom_misjudged(name):
    reported = sum(split(RUNS[name](20)) is not None for _ in range(200))
    assert reported <= 6 if name.startswith("One") else reported >= 170
