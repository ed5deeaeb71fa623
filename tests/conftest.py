import logging
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import etdb

pytest_plugins = [
    "tests.support.command_line",
    "tests.support.cache",  # Early, since it notes when the run began.
    "tests.support.next_format",
    "tests.support.programs",
    "tests.support.server",
]

# ExecuTorch looks for flatc on PATH, which lacks it if the environment was not activated.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


#: Tests in these folders that use a database run on both engines, always or in `make test-all`.
ALWAYS_ON_BOTH = ("queries", "findings", "merge", "upkeep", "store/engines")
ON_BOTH_ENGINES = (*ALWAYS_ON_BOTH, "ingest", "output", "export", "docs", "accuracy", "runner")


def pytest_generate_tests(metafunc):
    folder = metafunc.definition.path.parent.relative_to(Path(__file__).parent).as_posix()
    if "engine" not in metafunc.fixturenames or not folder.startswith(ON_BOTH_ENGINES):
        return
    if not metafunc.definition.get_closest_marker("sqlite_only"):
        marks = [pytest.mark.postgresql]
        marks += [] if folder.startswith(ALWAYS_ON_BOTH) else [pytest.mark.exhaustive]
        metafunc.parametrize("engine", ["sqlite", pytest.param("postgresql", marks=marks)])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol():
    if torch := sys.modules.get("torch"):
        # A test draws the same random tensors whatever ran before it.
        torch.default_generator.manual_seed(0)
        # pytest gives a handler to each logger that does not propagate, and when this one has a
        # handler, torch prints every graph of every export.
        trace = logging.getLogger("torch.__trace")
        trace.handlers, trace.propagate = [], True


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def db_path(engine, tmp_path, request):
    """Where the `db` fixture is: a path, or a URL."""
    return tmp_path / "test.etdb" if engine == "sqlite" else request.getfixturevalue("server_url")


@pytest.fixture
def db(engine, db_path):
    """An empty database, which must still be sound when the test ends."""
    with etdb.connect(db_path) as database:
        yield database
    if engine == "sqlite" and db_path.exists():
        with closing(sqlite3.connect(db_path)) as connection:
            assert connection.execute("pragma foreign_key_check").fetchall() == []
            assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
