"""The one database of a process's cases. Opening another would compile every statement anew."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import etdb
from etdb.store import Store


class Bench:
    def __init__(self):
        self._path = Path(tempfile.mkdtemp()) / "fuzz.etdb"
        self.store = Store(self._path)
        with self.store.writing(create=True):
            self.db = etdb.connect(self._path)
        self._saved = {(): self._path.read_bytes()}

    def start_with(self, files, **options):
        """Leave nothing in the database but these sound files."""
        key = tuple(files)
        self._path.write_bytes(self._saved.get(key, self._saved[()]))
        if key not in self._saved:
            self.db.load(*files, model="m", **options)
            self._saved[key] = self._path.read_bytes()

    def load(self, files, **options):
        """Whether they loaded. If they were refused, the database must be as it was."""
        before = self._rows()
        try:
            self.db.load(*files, model="m", **options)
        except etdb.EtdbError as error:
            assert not isinstance(error, etdb.DatabaseError), f"the database was blamed: {error}"
            assert self._rows() == before, "a refused load changed the database"
            return False
        with closing(sqlite3.connect(self._path)) as connection:
            assert connection.execute("pragma foreign_key_check").fetchall() == []
        return True

    def _rows(self):
        """Not the file's bytes, since a rollback does not restore free pages."""
        with closing(sqlite3.connect(self._path)) as connection:
            tables = connection.execute("select name from sqlite_master where type = 'table'")
            names = [name for (name,) in tables]
            return [connection.execute(f'select * from "{name}"').fetchall() for name in names]
