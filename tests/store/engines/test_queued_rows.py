"""The writer gathers rows by column, a batch at a time, and rows need not name the same columns."""

import sqlalchemy as sa

from etdb.store import schema as s

COUNT = 450  # Two whole batches and a part of one.


def add_sources(writer, columns_of):
    for number in range(COUNT):
        writer.add(s.source, sha256=str(number), stack_trace="", **columns_of(number))


def stored(writer):
    query = sa.select(*s.source.c["file", "line", "code"]).order_by(s.source.c.id)
    return [tuple(row) for row in writer.connection.execute(query)]


def test_a_column_that_only_some_rows_name_is_null_in_the_others(db):
    named = {0: {"file": "first.py"}, 250: {"line": 7}, COUNT - 1: {"code": "x + 1"}}
    with db._store.writing(create=True) as writer:
        add_sources(writer, lambda number: named.get(number, {}))
        found = stored(writer)
    assert len(found) == COUNT
    assert {number: row for number, row in enumerate(found) if any(row)} == {
        0: ("first.py", None, None),
        250: (None, 7, None),
        COUNT - 1: (None, None, "x + 1"),
    }


def test_an_update_clears_what_it_omits_and_keeps_what_it_never_names(db):
    with db._store.writing(create=True) as writer:
        add_sources(writer, lambda number: {"file": "old.py", "line": 1, "code": "kept"})
        rows = ({"id": id_, "line": 9} if id_ == 300 else {"id": id_} for id_ in range(2, COUNT))
        writer.update_many(s.source, rows, cleared=["file"])
        first, *changed, last = stored(writer)
    assert first == last == ("old.py", 1, "kept")
    assert changed == [(None, 9 if id_ == 300 else None, "kept") for id_ in range(2, COUNT)]
