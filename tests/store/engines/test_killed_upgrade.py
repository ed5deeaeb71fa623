"""SIGKILL during the upgrade of a released database leaves it as it was, and ready to try again."""

import os
import signal
from collections import Counter
from functools import partial
from itertools import count

import pytest
import sqlalchemy as sa

import etdb
from etdb.store.schema import metadata
from tests.robust.forked import Forked, on_connecting
from tests.support.first_format import all_rows

#: In the migration, among the views, in reading programs again, and in the link step.
POINTS = [
    ("ALTER TABLE", 3),
    ("UPDATE etdb_version", 1),
    (" VIEW ", 30),
    ("DELETE FROM byte_range", 2),
    ("DELETE FROM summary", 2),
]
#: What the first release derived wrongly: quantize nodes had no module, and two links were unsure.
CORRECTED = {"operator.module", "instruction_operator.is_certain"}


def die_after(words, times):
    """In a child. A small cache makes SQLite write to the file long before it commits."""
    seen = count(1)

    def watch(connection, cursor, statement, *_):
        if words in statement and next(seen) == times:
            os.kill(os.getpid(), signal.SIGKILL)

    on_connecting(lambda driver: driver.execute("pragma cache_size = 4"))
    sa.event.listen(sa.Engine, "after_cursor_execute", watch)


@pytest.mark.slow
def test_it_is_whole_after_each_kill_and_then_upgrades_with_nothing_lost(old, engine):
    before = all_rows(old)
    for point in POINTS:
        ending = Forked("upgrade", old, prepare=partial(die_after, *point)).end()
        assert ending.status == -signal.SIGKILL, point
        assert engine != "sqlite" or old.with_name(f"{old.name}-journal").exists()
        assert all_rows(old) == before, point
    etdb.connect(old)
    after = all_rows(old)
    changed = {
        f"{name}.{column.name}"
        for name, table in metadata.tables.items()
        for column in (table.c[key] for key in before.get(name, [()])[0])
        if column.name != "id" and not column.foreign_keys  # Derived rows get new ids.
        if Counter(row[column.name] for row in before[name])
        != Counter(row[column.name] for row in after[name])
    }
    assert changed == CORRECTED
