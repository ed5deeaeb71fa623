"""A backend can log several steps of one operator, and only one of them is its result."""

from tests.support.cases import DATA


def test_the_cast_of_a_layers_input_is_not_taken_for_its_result(db):
    db.load(DATA / "backends" / "coreml", model="m")
    nodes = db.accuracy("m@values", fail=True)
    compared = nodes[nodes.verdict != "unmatched"]
    assert {"first", "act", "last"} <= set(compared.module)
    assert set(compared.verdict) == {"agrees"}
    assert not nodes.cause.any()
