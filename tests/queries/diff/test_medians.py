import math
import runpy
from pathlib import Path

import numpy as np
import pytest

from etdb.queries.diff.medians import shift

GATE = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "gate.py"))


def test_the_gate_passes_equal_pairs_and_fails_slower_ones():
    assert GATE["failure_rate"](0, iterations=30, trials=2000) <= 0.01
    assert GATE["failure_rate"](25, iterations=30, trials=2000) >= 0.95


@pytest.mark.parametrize("count", [6, 7, 19, 30, 100, 2001])
def test_a_median_is_bounded_by_the_binomial_ranks(count):
    ways = rank = 0
    while 40 * (ways := ways + math.comb(count, rank)) <= 2**count:
        rank += 1
    found = shift(None, np.arange(count, 0, -1.0))
    assert found == (0, (count + 1) / 2, rank, count + 1 - rank, "added")


@pytest.mark.parametrize("count", [6, 30, 300])
@pytest.mark.parametrize("noise", ["skewed", "ties"])
def test_equal_series_seldom_get_a_verdict(noise, count):
    random = np.random.default_rng(1)
    size = (1000, 2, count)
    pairs = random.lognormal(0, 1, size) if noise == "skewed" else random.integers(0, 2, size) * 1.0
    assert np.mean([shift(*pair).verdict != "within noise" for pair in pairs]) <= 0.06


@pytest.mark.parametrize(
    ("base", "new", "verdict"),
    [
        ([0] * 9, [0] * 9, "within noise"),
        ([0] * 9, [3] * 9, "slower"),
        ([0] * 5 + [1] * 4, [0] * 4 + [1] * 5, "within noise"),
        ([10] * 19 + [9000], [12] * 20, "slower"),
        ([12] * 6, [10] * 6, "faster"),
        ([1] * 5, [9] * 50, "cannot tell"),
        ([], [9] * 50, "cannot tell"),
    ],
)
def test_verdicts(base, new, verdict):
    found = shift(np.array(base, float), np.array(new, float))
    assert found.verdict == verdict
    assert found.fails(10) == (verdict == "slower")


def test_the_gate_needs_both_size_and_certainty():
    steady = np.ones(9)
    assert shift(steady, steady * 1.1).fails(9.9)
    assert not shift(steady, steady * 1.1).fails(10)
    noisy = shift(steady, np.linspace(0.1, 3, 9))
    assert noisy.change_pct > 50
    assert not noisy.fails(10)
