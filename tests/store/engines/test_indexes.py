import sqlalchemy as sa


def test_a_new_database_indexes_its_foreign_keys(db):
    with db._store.writing(create=True) as writer:
        indexes = sa.inspect(writer.connection).get_indexes("event")
    assert {"ix_event_run_id", "ix_event_pattern_id"} <= {index["name"] for index in indexes}
