"""Constant methods' values, in the list of a model's items and in SQL."""

import sqlalchemy as sa

from etdb.ingest.importers.program.upgrade import reread_programs
from etdb.queries.catalog.models import for_reading
from etdb.store import schema as s
from tests.support.kv_caches import stateful

VALUES = "SELECT method, dtype, value FROM constant_method ORDER BY method, position"
EXPECTED = [
    ["get_ids", "int", "3"],
    ["get_ids", "int", "5"],
    ["get_name", "str", "it's"],
    ["get_rate", "float", "0.5"],
    ["is_chat", "bool", "false"],
]


def test_a_constant_method_shows_what_it_returns_on_one_line(db):
    db.load(*stateful(), model="m")
    assert db.sql(VALUES).to_numpy().tolist() == EXPECTED
    shown = for_reading(db.models("m"))
    assert shown.query("kind == 'method'").set_index("name").detail.to_dict() == {
        "forward": "stages: aten, edge",
        "get_ids": "returns 3, 5",
        "get_name": 'returns "it\'s"',
        "get_rate": "returns 0.5",
        "is_chat": "returns false",
    }
    assert shown.query("kind == 'output'").method.tolist() == ["forward"]


def test_an_upgrade_reads_the_values_from_the_stored_program(db):
    db.load(stateful()[1])
    with db._store.writing() as writer:
        writer.connection.execute(sa.update(s.signature).values(literal=None))
        reread_programs(writer.connection)
    assert db.sql(VALUES).to_numpy().tolist() == EXPECTED
