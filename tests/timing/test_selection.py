import numpy as np
import pytest

from etdb.errors import UsageError
from etdb.timing.selection import IterationSelection, condensed


def chosen(iterations, warmup=0, count=12):
    return np.flatnonzero(IterationSelection.parse(warmup, iterations).mask(count)).tolist()


@pytest.mark.parametrize(
    ("iterations", "numbers"),
    [
        ("3-6", [3, 4, 5, 6]),
        ("0", [0]),
        ("9-", [9, 10, 11]),
        ("4, 0,2", [0, 2, 4]),
        ("1-7:3", [1, 4, 7]),
        ("1-:5,0", [0, 1, 6, 11]),
        ("10-99", [10, 11]),
        (0, [0]),
        (range(3, 6), [3, 4, 5]),
        (range(4, -1, -2), [0, 2, 4]),
        (range(9, 10**12), [9, 10, 11]),
        ([7, 1, 7], [1, 7]),
        (np.array([2, 3]), [2, 3]),
    ],
)
def test_iterations_count_from_0_and_include_both_ends(iterations, numbers):
    assert chosen(iterations) == numbers


def test_an_iteration_must_also_be_past_the_warmup():
    assert chosen("0-4", warmup=3) == [3, 4]
    assert chosen(None, warmup=10) == [10, 11]


@pytest.mark.parametrize(
    "bad", ["", "-3", "5-2", "1-9:0", "3:2", "1,,2", "a", "1.5", [], [-1], [1.5], True, range(0)]
)
def test_what_names_no_iterations_is_refused(bad):
    with pytest.raises(UsageError, match="iterations="):
        chosen(bad)


def test_condensed_numbers_read_back_as_themselves():
    assert ",".join(map(str, condensed([0, 1, 2, 5, 7, 9, 20]))) == "0-2,5-9:2,20"
    random = np.random.default_rng(0)
    for _ in range(100):
        numbers = np.flatnonzero(random.random(30) < 0.5).tolist()
        assert chosen(",".join(map(str, condensed(numbers))), count=30) == numbers
