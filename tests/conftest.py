import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import etdb

pytest_plugins = ["tests.support.programs"]

# ExecuTorch looks for flatc on PATH, which lacks it if the environment was not activated.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


@pytest.fixture
def db_path(tmp_path):
    """Where the `db` fixture keeps its file."""
    return tmp_path / "test.etdb"


@pytest.fixture
def db(db_path):
    """An empty database, which must still be sound when the test ends."""
    with etdb.connect(db_path) as database:
        yield database
    if db_path.exists():
        with closing(sqlite3.connect(db_path)) as connection:
            assert connection.execute("pragma foreign_key_check").fetchall() == []
            assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
