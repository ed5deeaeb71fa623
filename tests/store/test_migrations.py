"""The migrations, and upgrading a file to a next format that these tests make up."""

import re
import sqlite3
from contextlib import closing

import pytest
from alembic.script import ScriptDirectory
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.store import Store, version, views
from etdb.store.schema import with_indexes
from etdb.store.sqlite.file import SqliteFile
from tests.support.cases import files
from tests.support.next_format import MIGRATION, NEXT, OLD
from tests.support.rows import assert_same_rows, canonical_rows


def query(path, statement, *params):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement, params).fetchall()


def definitions(path):
    """The lines that define each table, index and view. Constraints come in no fixed order."""
    found = {}
    for name, sql in query(path, "select name, sql from sqlite_master where sql not null"):
        sql = sql.replace("*/, ", "*/,\n")  # An added column goes on the line of the last one.
        # Its foreign key can only go in its own definition.
        sql = re.sub(
            r"(\w+) INTEGER (CONSTRAINT \w+) (REFERENCES .*) (/\*.*\*/)",
            r"\1 INTEGER \4\n\2 FOREIGN KEY(\1) \3",
            sql,
        )
        lines = [re.sub(r",?\s*$", "", line).strip() for line in sql.splitlines() if line.strip()]
        constraints = sorted(line for line in lines if line.startswith("CONSTRAINT"))
        found[name] = [line for line in lines if line not in constraints] + constraints
    return found


def format_of(path):
    return query(path, "select version_num from etdb_version")[0][0]


@pytest.fixture
def old_file(db, db_path):
    db.load(files("cnn_xnnpack"), model="cnn")
    return db_path


def by_opening(path):
    etdb.connect(path).close()


def by_command(path):
    result = CliRunner().invoke(main, ["upgrade", str(path)], catch_exceptions=False)
    assert f"from format {OLD} to {NEXT}" in " ".join(result.output.split())


def test_the_current_format_is_the_last_migration():
    assert ScriptDirectory(str(version.MIGRATIONS)).get_heads() == [version.CURRENT]


def test_a_new_database_equals_a_migrated_one(tmp_path):
    new, migrated = tmp_path / "new.etdb", tmp_path / "migrated.etdb"
    with Store(new).writing(create=True):
        pass
    with SqliteFile(migrated, migrated.name).writing(create=True) as connection:
        version.migrate(connection, migrated.name)

    made = definitions(new)
    assert made == definitions(migrated)
    assert format_of(new) == format_of(migrated) == version.CURRENT
    # The text that was compared does say all of this.
    assert set(views.view_names()) < set(made)
    for name, table in with_indexes().tables.items():
        text = "\n".join(made[name])
        assert all(column.comment in text for column in table.columns)
        assert text.count(" REFERENCES ") == len(table.foreign_key_constraints)
        assert ("WITHOUT ROWID" in text) != table.dialect_options["sqlite"]["with_rowid"]
        assert {index.name for index in table.indexes} < set(made)


@pytest.mark.parametrize("upgrade", [by_opening, by_command])
def test_an_older_file_is_upgraded_and_keeps_its_rows(old_file, release, upgrade):
    rows, latency = canonical_rows(old_file), query(old_file, "select * from latency")
    release(MIGRATION)
    upgrade(old_file)
    assert format_of(old_file) == NEXT
    assert query(old_file, "select name, added from model") == [("cnn", None)]
    assert_same_rows(canonical_rows(old_file), rows)
    assert query(old_file, "select * from latency") == latency


@pytest.mark.parametrize("upgrade", [by_opening, by_command])
def test_a_migration_that_fails_midway_changes_nothing(old_file, release, upgrade):
    before = old_file.read_bytes()
    release(MIGRATION + '    op.execute("delete from sample")\n    raise RuntimeError("midway")\n')
    with pytest.raises(RuntimeError, match="midway"):
        upgrade(old_file)
    assert old_file.read_bytes() == before
    assert list(old_file.parent.glob(f"{old_file.name}*")) == [old_file]


def test_upgrading_a_current_file_changes_nothing(old_file):
    before = old_file.read_bytes()
    result = CliRunner().invoke(main, ["upgrade", str(old_file)])
    assert "is up to date" in " ".join(result.output.split())
    assert old_file.read_bytes() == before
