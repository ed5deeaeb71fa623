"""Results are shared within a block, with their notes, and never beyond it."""

import logging

import pytest

from etdb.errors import NoDataError
from etdb.notes import collect_notes, warn
from etdb.store.sharing import shared, sharing


def listed(*arguments):
    warn(f"given {arguments}")
    return list(arguments)


def test_a_result_is_kept_until_the_outermost_block_ends():
    with sharing():
        with sharing():
            first = shared(listed, 1)
        assert shared(listed, 1) is first
        assert shared(listed, 2) == [2]
    assert shared(listed, 1) is not first
    with sharing():
        assert shared(listed, 1) is not first


def test_each_caller_gets_the_notes():
    with sharing():
        for _ in range(2):
            with collect_notes() as notes:
                shared(listed, 1)
            assert notes == {"given (1,)": logging.WARNING}


def test_each_caller_gets_the_error_and_the_notes_before_it():
    def failing():
        warn("about to fail")
        raise NoDataError("nothing is loaded")

    with sharing():
        for _ in range(2):
            with collect_notes() as notes, pytest.raises(NoDataError, match="nothing is loaded"):
                shared(failing)
            assert list(notes) == ["about to fail"]
