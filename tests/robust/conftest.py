import shutil

import pytest

import etdb
from tests.robust.commands import TWIN
from tests.support.cases import DATA, files
from tests.support.next_format import MIGRATION


@pytest.fixture(scope="session")
def filled(tmp_path_factory):
    """A database of three models, to be copied or only read."""
    path = tmp_path_factory.mktemp("robust") / "filled.etdb"
    with etdb.connect(path) as db:
        db.load(DATA / "multi_output", model="first")
        db.load(DATA / "multi_output", model=TWIN)
        db.load(files("control_flow"), model="second")
    return path


@pytest.fixture
def path(filled, tmp_path):
    return shutil.copy(filled, tmp_path / "models.etdb")


@pytest.fixture
def long_migration(release):
    """Call it to add a migration that rebuilds a table, rewrites rows and makes the file grow."""
    changes = (
        "create table copied as select a.*, b.id as other from operator a, method b, stage c",
        "update operator set name = name || '_migrated'",
    )
    return lambda: release(MIGRATION + "".join(f"    op.execute({sql!r})\n" for sql in changes))
