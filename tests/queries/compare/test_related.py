"""Which models count as other builds of one, where nobody named them."""

from etdb.notes import collect_notes
from etdb.queries.compare import related
from etdb.store import names
from tests.support.cases import files


def others(db, name):
    with db._store.reading() as connection, collect_notes() as notes:
        model, _ = names.find(connection, name)
        return related.unnamed_builds(connection, model.id, [name]), " ".join(notes)


def test_a_shared_test_case_is_enough_and_another_one_is_not(db):
    for name, case in (("a", "multi_output"), ("b", "multi_output"), ("c", "multi_output_half")):
        db.load(*files(case, "model.bpte"), model=name)
    assert others(db, "a") == (["b"], "b is here as it has the same test case as a")


def test_programs_without_modules_are_not_taken_for_one_network(db):
    for name in "ab":
        db.load(*files("addmul_demo", "model.pte"), model=name)
    assert others(db, "a") == ([], "")


def test_only_the_latest_builds_are_kept(db, monkeypatch):
    monkeypatch.setattr(related, "_MOST_BUILDS", 2)
    for name in "dcba":
        db.load(*files("control_flow", "model.etrecord", "model.pte"), model=name)
    found, notes = others(db, "c")
    assert found == ["b", "a"]
    assert "the last 2 of 3" in notes
