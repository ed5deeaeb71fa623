"""Runs are in the order of their load times, which a merge keeps while it changes their ids."""

import re

import sqlalchemy as sa

from etdb.store import names
from etdb.store import schema as s
from tests.support.cases import DATA
from tests.support.retimed import retimed


def test_the_latest_run_is_the_one_loaded_last_whatever_its_id(db):
    db.load(DATA / "cnn_xnnpack" / "model.pte", model="m")
    for factor, run in enumerate("abc", 1):
        db.load(retimed("cnn_xnnpack", (factor,)), model="m", run=run)
    times = list(db.models()["loaded_at"])
    assert times == sorted(set(times))
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{6}\+00:00", time) for time in times)

    with db._store.writing() as writer:
        last = sa.select(s.run.c.id).where(s.run.c.name == "c").scalar_subquery()
        earlier = sa.update(s.artifact).values(loaded_at="2001-01-01T00:00:00.000000+00:00")
        writer.connection.execute(earlier.where(s.artifact.c.run_id == last))

    assert list(db.models()["run"]) == ["c", "a", "b"]
    assert db.latency("m", by="method").equals(db.latency("m@b", by="method"))
    with db._store.reading() as connection:
        model, _ = names.find(connection, "m")
        assert [run.name for run in names.runs_of(connection, model.id)] == ["c", "a", "b"]
