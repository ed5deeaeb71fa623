"""The released database of format 0001, on either engine, and statements that do not upgrade it."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from etdb.store import dialects, version
from etdb.store.schema import metadata
from tests.releases.sample import released

OLDEST = released()[0]


def execute(location, statement, **values):
    with dialects.open_location(str(location)).writing(create=False) as connection:
        connection.execute(sa.text(statement), values)


def all_rows(location):
    """Every table's rows, whatever its format."""
    with dialects.open_location(str(location)).reading() as connection:
        select = "select * from {}".format
        return {
            name: sorted(connection.exec_driver_sql(select(name)).mappings(), key=repr)
            for name in sa.inspect(connection).get_table_names()
        }


@pytest.fixture
def old(engine, db_path):
    """The released file's tables, rows and views, on the engine under test."""
    return install(OLDEST, engine, db_path)


def install(path, engine, db_path):
    if engine == "sqlite":
        return shutil.copy(path, db_path)
    with dialects.open_location(db_path).writing(create=True) as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(version.MIGRATIONS))
        command.upgrade(config, OLDEST.stem)
        with closing(sqlite3.connect(path)) as file:
            file.row_factory = sqlite3.Row
            tables = sa.inspect(connection).get_table_names()
            for table in (table for table in metadata.sorted_tables if table.name in tables):
                if rows := file.execute(f"select * from {table.name} order by 1").fetchall():
                    connection.execute(table.insert(), list(map(dict, rows)))
            for (text,) in file.execute("select sql from sqlite_master where type = 'view'"):
                connection.exec_driver_sql(text)
    return db_path
