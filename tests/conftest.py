import gc
import logging
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import etdb

pytest_plugins = [
    "tests.support.cache",  # Early, since it notes when the run began.
    "tests.support.command_line",
    "tests.support.in_process",
    "tests.support.next_format",
    "tests.support.programs",
    "tests.support.selection",
    "tests.support.server",
]

# ExecuTorch looks for flatc on PATH, which lacks it if the environment was not activated.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
# The workers already fill the cores, and the models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")


#: In these folders, `make test-all` repeats on PostgreSQL each test that uses a database.
#: `make test` runs all of the repeats in the first, a sample in the second, and none in the third.
ALWAYS_ON_BOTH = ("store/engines",)
SAMPLED_ON_BOTH = ("queries", "findings", "merge", "upkeep")
EXHAUSTIVELY_ON_BOTH = (
    *("ingest", "output", "export", "docs"),
    *("accuracy", "recorder", "runner", "diagram"),
)
#: These check advice, on queries that other tests repeat.
ONLY_ON_SQLITE = ("findings/fixes",)


def pytest_generate_tests(metafunc):
    if "engine" not in metafunc.fixturenames:
        return
    folder = metafunc.definition.path.parent.relative_to(Path(__file__).parent).as_posix()
    if metafunc.definition.get_closest_marker("sqlite_only") or folder.startswith(ONLY_ON_SQLITE):
        return
    for folders, marks in (
        (ALWAYS_ON_BOTH, []),
        (SAMPLED_ON_BOTH, [pytest.mark.sampled]),
        (EXHAUSTIVELY_ON_BOTH, [pytest.mark.exhaustive]),
    ):
        if folder.startswith(folders):
            repeat = pytest.param("postgresql", marks=[pytest.mark.postgresql, *marks])
            metafunc.parametrize("engine", ["sqlite", repeat])


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the collector from scanning, over and over, all that importing torch creates."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol():
    # Importing some of ExecuTorch's modules lowers this level, and with it that of etdb's logger.
    logging.root.setLevel(logging.WARNING)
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
