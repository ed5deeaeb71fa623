"""What a merge says of the names and tags that it changed."""

import pytest

import etdb
from etdb.notes import collect_notes
from tests.support.cases import DATA
from tests.support.dumps import block, dump_of, timed


@pytest.fixture
def other(db, tmp_path):
    """Both sides have six models, each with its own run called `run`."""
    made = etdb.connect(tmp_path / "other.etdb")
    for length, side in enumerate((db, made), 1):
        dump = dump_of(block([timed("Method::execute", 0, length)]))
        for number in range(6):
            side.load(dump, model=f"m{number}", run="run")
    return tmp_path / "other.etdb"


def test_many_notes_of_a_kind_are_counted(db, other):
    with collect_notes() as said:
        db.merge(other)
    assert sum("its name was taken" in message for message in said) == 3
    assert "and 3 more runs were renamed, which `etdb list` shows" in said


def test_a_run_that_gains_a_device_from_our_model_is_named(db, other):
    db.tag("m0", {"device": "pixel"})
    with collect_notes() as said:
        db.merge(other)
    [gain] = [message for message in said if " gains " in message]
    assert gain.startswith("m0@run-")
    assert gain.endswith("gains device=pixel from its model")


def test_a_merge_that_fails_does_not_say_that_runs_are_stored(db, other):
    db.load(DATA / "addmul_demo" / "model.pte", model="z")
    etdb.connect(other).load(DATA / "control_flow" / "model.pte", model="z")
    with collect_notes() as said, pytest.raises(etdb.ConflictError):
        db.merge(other)
    assert not said
