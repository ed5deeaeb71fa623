"""A temporary database on disk, which has no name and so cannot be left behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from etdb.store.sqlite.file import SqliteFile


class SqliteUnnamed(SqliteFile):
    """Lasts until its engine is disposed of, and holds a file open until then."""

    pool = sa.StaticPool  # Only the connection that made it can reach it.

    def __init__(self, name: str) -> None:
        super().__init__(Path.cwd(), name)
        self.uri = ""  # SQLite makes a file in TMPDIR, and unlinks it at once.

    def exists(self) -> bool:
        return True

    def _require_file(self, create: bool) -> None:
        """There is no file to check."""

    @contextmanager
    def _locked(self, opening: list[str], create: bool = False) -> Iterator[sa.Connection]:
        # The one connection is still read-only from its last read.
        with super()._locked(["PRAGMA query_only = OFF", *opening], create) as connection:
            yield connection
