"""What must hold of a database after anything at all."""

import hashlib
import sqlite3
from contextlib import closing

import etdb
from tests.support.cases import files

NOTHING = {}


def contents(path):
    """A digest of each table but for its load times, once SQLite has found the file sound."""
    if not path.exists():
        return NOTHING
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert connection.execute("pragma foreign_key_check").fetchall() == []
        found = {}
        for name, kind in connection.execute("select name, type from sqlite_master").fetchall():
            digest = hashlib.sha256()
            if kind == "table":
                names = [row[1] for row in connection.execute(f'pragma table_info("{name}")')]
                kept = ", ".join(f'"{each}"' for each in names if each != "loaded_at")
                rows = connection.execute(f'select {kept} from "{name}"').fetchall()
                digest.update(repr((names, rows)).encode())
            found[name] = digest.hexdigest()
        return found


def assert_the_next_load_works(path):
    with etdb.connect(path) as db:
        db.load(files("counter_wrap", "model.pte"), model="next")
        assert len(db.sql("select * from model where name = 'next'")) == 1
    assert list(path.parent.glob(f"{path.name}?*")) == []
