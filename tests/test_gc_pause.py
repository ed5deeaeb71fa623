import gc

import pytest

from tests.support.cases import DATA


@pytest.mark.parametrize("is_enabled", [True, False])
def test_a_callback_finds_the_collector_as_the_user_left_it(db, is_enabled):
    seen = set()
    if not is_enabled:
        gc.disable()
    try:
        db.load(DATA / "counter_wrap", progress=lambda step: seen.add(gc.isenabled()))
        seen.add(gc.isenabled())
    finally:
        gc.enable()
    assert seen == {is_enabled}


def test_a_callback_that_raises_leaves_the_collector_on(db):
    with pytest.raises(ZeroDivisionError):
        db.load(DATA / "counter_wrap", progress=lambda step: 1 / 0)
    assert gc.isenabled()
