"""Alembic's entry point. `etdb.store.version` hands over a connection that is in a transaction."""

from alembic import context

from etdb.store.schema import with_indexes
from etdb.store.version import version_table

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=with_indexes(),
    version_table=version_table.name,
    render_as_batch=True,  # SQLite alters a table by rebuilding it.
    transactional_ddl=True,
)
context.run_migrations()
