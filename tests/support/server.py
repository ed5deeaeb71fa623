"""A real, throw-away PostgreSQL server that listens only on a socket of its own."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.programs import postgresql

#: Every URL in the tests holds it, so any output can be searched for it.
PASSWORD = "hunter2-s3cret"
_numbers = count()


class Server:
    def __init__(self):
        # Not under pytest's folder: a socket's path must be short, and open to the server's user.
        self.folder = Path(tempfile.mkdtemp(prefix="etdb-pg-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        login = ["--username=etdb", "--auth=password", "--pwfile=password"]
        self._run("initdb", "data", "--no-sync", "--encoding=UTF8", "--locale=C", *login)

    def _run(self, program, *words):
        command = [postgresql() / program, *words]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, capture_output=True)

    def start(self, *settings):
        options = "".join(f" -c {each}" for each in ("listen_addresses=", *settings))
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-k {self.folder}{options}")

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "--mode=immediate")

    def discard(self):
        self.stop()
        shutil.rmtree(self.folder)

    @property
    def url(self):
        return f"postgresql://etdb:{PASSWORD}@/postgres?host={quote(str(self.folder))}&port=5432"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_url(self):
        """That of a new, empty schema."""
        schema = f"test{next(_numbers)}"
        self.execute(f"create schema {schema}")
        return f"{self.url}&options=-csearch_path%3D{schema}"


@pytest.fixture(scope="session")
def server():
    made = Server()
    made.start("fsync=off", "port=5432")
    yield made
    made.discard()


@pytest.fixture
def server_url(server):
    url = server.new_url()
    yield url
    server.execute(f"drop schema {url.rpartition('%3D')[2]} cascade")
