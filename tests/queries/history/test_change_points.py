"""Finding steps in noisy series."""

import runpy

import numpy as np
import pytest

from etdb.queries.history.change_points import find_steps
from tests.docs.pages import ROOT

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "evidence" / "change_points.py"))


def series(*levels, noise=0.005):
    times = np.concatenate([np.full(runs, float(level)) for level, runs in levels])
    return times * np.random.default_rng(1).lognormal(0, noise, times.size)


def starts(times, lasting=True):
    return [step.start for step in find_steps(times) if step.is_lasting == lasting]


@pytest.mark.parametrize("noise", [0, 0.005])
def test_several_small_steps_are_found_with_their_sizes(noise):
    steps = find_steps(series((100, 30), (103, 30), (150, 8), (120, 30), noise=noise))
    assert [step.start for step in steps] == [30, 60, 68]
    assert [step.pct for step in steps] == pytest.approx([3, 45.6, -20], abs=1)


@pytest.mark.parametrize(("runs", "found"), [(1, []), (2, []), (4, []), (8, [20, 28])])
def test_a_short_blip_is_not_a_change(runs, found):
    assert starts(series((1, 20), (3, runs), (1, 20))) == found


def test_an_outlier_just_before_a_step_does_not_take_its_mark():
    assert starts(series((1, 20), (9, 1), (2, 20))) == [21]


@pytest.mark.parametrize(
    ("runs", "lasting", "recent"), [(1, [], [20]), (2, [], [20]), (3, [20], [])]
)
def test_a_change_in_the_last_two_runs_is_unconfirmed(runs, lasting, recent):
    times = series((1, 20), (1.5, runs))
    assert (starts(times), starts(times, lasting=False)) == (lasting, recent)


@pytest.mark.parametrize("times", [[], [1], [1, 2, 3], [5] * 9, [1] * 9 + [1.005] * 9])
def test_too_few_runs_or_too_small_a_step_give_nothing(times):
    assert find_steps(times) == []


@pytest.mark.parametrize("kind", ["normal", "heavy", "stalls", "wandering"])
def test_false_alarms_are_rare_and_steps_are_found(kind):
    noise = BENCHMARK["NOISES"][kind]
    assert BENCHMARK["false_alarm_rate"](noise, 100, trials=50) <= 0.06
    assert BENCHMARK["detection_rate"](noise, 10, 30, 5, trials=50) >= 0.85
