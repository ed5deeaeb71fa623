import math

import numpy as np
import pytest

from benchmarks.evidence import gate
from etdb.queries.diff.time import medians
from etdb.queries.diff.time.medians import Timings


def shift(*sides):
    return medians.shift(*(None if each is None else Timings(each) for each in sides))


def failure_rate(source, iterations, factor):
    return gate.rates(source(iterations), factor, trials=1500)[0]


def test_the_gate_passes_equal_pairs_and_fails_slower_ones():
    assert failure_rate(gate.simulated, 31, 1) <= 0.01
    assert failure_rate(gate.simulated, 31, 1.25) >= 0.95


@pytest.mark.parametrize("iterations", [1, 2, 3, 4, 6])
def test_short_real_runs_fail_on_plain_evidence_and_seldom_otherwise(iterations):
    assert failure_rate(gate.two_runs, iterations, 1) <= 0.1  # Their medians differ up to twofold.
    assert iterations == 1 or failure_rate(gate.one_run, iterations, 1) <= 0.02
    assert failure_rate(gate.two_runs, iterations, 1000) >= 0.95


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
        ([1] * 5, [9] * 50, "slower"),
        ([1] * 5, [1.2] * 50, "cannot tell"),
        ([1], [9] * 50, "slower"),
        ([1] * 50, [13], "cannot tell"),  # One stall.
        ([1], [30], "slower"),
        ([30], [1], "faster"),
        ([1, 1], [5, 6], "slower"),
        ([1, 1], [1, 600], "cannot tell"),
        ([1, 1.01, 1.02], [1.5, 1.51, 1.52], "slower"),
        ([0.8, 1, 1.2], [1.6, 1.8, 2], "cannot tell"),
        ([1] * 5 + [40], [10] * 6, "slower"),  # The stall stretches the base's interval.
        ([], [9] * 50, "cannot tell"),
    ],
)
def test_verdicts(base, new, verdict):
    found = shift(np.array(base, float), np.array(new, float))
    assert found.verdict == verdict
    assert found.fails(10) == (verdict == "slower")


@pytest.mark.parametrize(("time", "verdict"), [(90, "cannot tell"), (1000, "slower")])
def test_a_cold_start_alone_must_be_far_slower(time, verdict):
    cold = Timings(np.array([time], float), starts_cold=True)
    assert medians.shift(Timings(np.ones(9)), cold).verdict == verdict


@pytest.mark.parametrize(("steps", "verdict"), [(12, "within noise"), (13, "slower")])
def test_one_step_of_the_timer_is_no_change(steps, verdict):
    base, new = (Timings(np.full(9, n * 0.001), resolution=0.001) for n in (11, steps))
    assert medians.shift(base, new).verdict == verdict


def test_the_gate_needs_both_size_and_certainty():
    steady = np.ones(9)
    assert shift(steady, steady * 1.1).fails(9.9)
    assert not shift(steady, steady * 1.1).fails(10)
    noisy = shift(steady, np.linspace(0.1, 3, 9))
    assert noisy.change_pct > 50
    assert not noisy.fails(10)
    assert not noisy.passes(10)
    assert shift(steady, steady * 1.1).passes(10)
