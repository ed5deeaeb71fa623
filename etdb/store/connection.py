"""Open a database and start its transactions, upgrading an older format first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from etdb.errors import DatabaseError, UsageError
from etdb.notes import note, warn
from etdb.store import dialects, gaps, version
from etdb.store.sqlite.file import SqliteFile
from etdb.store.writer import Writer
from etdb.text.paths import redact


class Store:
    """A database, which need not exist yet. No lock is held between transactions."""

    def __init__(
        self, path: str | os.PathLike[str], backend: dialects.Location | None = None
    ) -> None:
        """With a `backend`, `path` is only its name."""
        self.location = os.fsdecode(path)
        #: For messages: it holds no password.
        self.name = redact(self.location)
        self._backend = backend or dialects.open_location(self.location)
        #: For an older file that is read-only: its time of change, and its upgraded copy.
        self._copy: tuple[int, SqliteFile] | None = None

    def open(self) -> None:
        """Reject a foreign database, or upgrade an old one, without waiting for its first use."""
        if not self._backend.exists():
            return
        with self._backend.reading() as connection:
            found = version.read(connection, self.name)
        if found not in (None, version.CURRENT):
            self._upgraded()

    def close(self) -> None:
        self._backend.engine.dispose()
        self._copy = None

    @contextmanager
    def reading(self, upgrade: bool = True) -> Iterator[sa.Connection]:
        """Start a read-only transaction. An older format is upgraded, or else rejected."""
        with _valid_text(), self._backend.reading() as connection:
            if self._format_of(connection) == version.CURRENT:
                yield connection
                return
        if not upgrade:
            raise DatabaseError(f"{self.name}: it has an older format; run `etdb upgrade`")
        with _valid_text(), self._upgraded().reading() as connection:
            yield connection

    @contextmanager
    def writing(self, create: bool = False) -> Iterator[Writer]:
        """Start a write transaction, which is stored whole or not at all."""
        had_passwords: list[str] = []
        is_upgraded = False
        with _valid_text(), self._backend.writing(create) as connection:
            if create and version.read(connection, self.name) is None:
                version.create(connection)
            elif self._format_of(connection) != version.CURRENT:
                had_passwords = version.migrate(connection, self.name)
                is_upgraded = True
            writer = Writer(connection)
            yield writer
            writer.flush()
            if is_upgraded:
                gaps.tell(connection, None)
                gaps.tell_of_comparisons(connection)
        if had_passwords:
            warn(
                f"{self.name}: a URL's password was taken out of {', '.join(had_passwords)}. "
                "Change that password, as the database's earlier copies still hold it"
            )
            self.reclaim_space()  # Changed rows leave their old bytes behind.

    def upgrade(self) -> tuple[str, str]:
        """Bring the file to the current format, and return its format before and after."""
        with self._backend.reading() as connection:
            before = self._format_of(connection)
        if before != version.CURRENT:
            with self.writing():
                pass
        return before, version.CURRENT

    def _upgraded(self) -> dialects.Location:
        """Upgrade the database and return it. For a read-only file, return an upgraded copy."""
        file = self._backend
        if not isinstance(file, SqliteFile) or file.is_writable():
            before, after = self.upgrade()
            note(f"{self.name}: upgraded from format {before} to {after}")
            return file
        changed_at = file.path.stat().st_mtime_ns
        if self._copy is None or self._copy[0] != changed_at:
            from etdb.store.sqlite.memory import SqliteMemory

            copy = SqliteMemory.copy_of(file)
            with copy.writing(create=False) as connection:
                version.migrate(connection, self.name)
            self._copy = changed_at, copy
            note(
                f"{self.name}: it is read-only and has an older format, so a copy was upgraded in "
                "memory; with write access, `etdb upgrade` upgrades the file itself"
            )
        return self._copy[1]

    def reclaim_space(self) -> None:
        """Free the disk space of deleted rows. They stay deleted even if this fails."""
        try:
            self._backend.reclaim_space()
        except DatabaseError as error:
            cause = str(error).removesuffix("; nothing was changed")
            warn(f"the rows are gone, but their space is kept for later loads. {cause}")

    def _format_of(self, connection: sa.Connection) -> str:
        found = version.read(connection, self.name)
        if found is None:
            raise DatabaseError(f"{self.name}: the database is empty; `etdb load` fills it")
        return found


@contextmanager
def _valid_text() -> Iterator[None]:
    """Turn a driver's error on invalid text, such as a stray byte in argv, into a UsageError."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise UsageError(f"{error.object!r:.200} is not valid text") from error
