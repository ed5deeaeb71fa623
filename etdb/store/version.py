"""Read a database's format, create the current format, and migrate to it."""

from importlib import import_module
from pathlib import Path

import sqlalchemy as sa

from etdb.errors import DatabaseError
from etdb.store import views
from etdb.store.passwords import remove_stored_passwords
from etdb.store.schema import with_indexes
from etdb.store.sqlite.tables import create_tables

#: The newest migration. Written here because importing Alembic would double a load's time.
CURRENT = "0002"
MIGRATIONS = Path(__file__).parents[1] / "migrations"

# Alembic's own table, under a name that no other application's file has.
version_table = sa.Table(
    "etdb_version",
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name="etdb_version_pkc"),
)


def read(connection: sa.Connection, name: str) -> str | None:
    """Return the database's format, or None if it is empty. Reject a foreign or newer one."""
    inspector = sa.inspect(connection)
    tables = inspector.get_table_names()
    if not tables and not inspector.get_view_names():
        return None
    found = connection.scalar(sa.select(version_table)) if version_table.name in tables else None
    if not isinstance(found, str) or not found.isdigit():
        raise DatabaseError(f"{name}: not an etdb database; it was left untouched")
    if int(found) > int(CURRENT):
        raise DatabaseError(
            f"{name}: written by a newer etdb (format {found}; this one reads up to {CURRENT}). "
            "Upgrade etdb to open it"
        )
    return found


def create(connection: sa.Connection) -> None:
    """Create the current format without migrations. A test checks that the results are equal."""
    if connection.dialect.name == "sqlite":
        create_tables(connection)
    else:
        with_indexes().create_all(connection, checkfirst=False)
    version_table.create(connection)
    connection.execute(version_table.insert().values(version_num=CURRENT))
    views.create_views(connection)


def migrate(connection: sa.Connection, name: str) -> list[str]:
    """Upgrade inside the caller's transaction: change the tables, then derive the new rows.

    Return the columns that a password was taken out of.
    """
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    pending = ScriptDirectory.from_config(config).iterate_revisions(CURRENT, read(connection, name))
    new_views = {view for step in pending for view in getattr(step.module, "new_views", ())}
    inspector = sa.inspect(connection)
    existing = map(str.lower, [*inspector.get_table_names(), *inspector.get_view_names()])
    if taken := sorted(new_views.intersection(existing)):
        raise DatabaseError(
            f"{name}: cannot be upgraded to format {CURRENT}, whose views need the name of a table "
            f"or view that was added to it: {', '.join(taken)}. Rename that; nothing was changed"
        )
    views.drop_views(connection)
    command.upgrade(config, CURRENT)
    views.create_views(connection)
    had_passwords = remove_stored_passwords(connection)
    # These are layers above the store, so they are named here and not imported.
    import_module("etdb.ingest.importers.program.upgrade").reread_programs(connection)
    import_module("etdb.ingest.link.upgrade").derive_after_upgrade(connection)
    return had_passwords
