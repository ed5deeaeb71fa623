"""A next format, made up so that there is something to migrate to."""

import shutil

import pytest

from etdb.store import version

OLD = version.CURRENT
NEXT = f"{int(OLD) + 1:04}"
# Views read `model` and other tables refer to it, which makes it the hardest to rebuild.
MIGRATION = f"""
import sqlalchemy as sa
from alembic import op

revision = "{NEXT}"
down_revision = "{OLD}"

def upgrade():
    with op.batch_alter_table("model", recreate="always") as batch:
        batch.add_column(sa.Column("added", sa.Text))
"""


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Turn etdb into a later release, which has one more migration."""

    def install(migration):
        folder = shutil.copytree(version.MIGRATIONS, tmp_path / "migrations")
        (folder / "versions" / f"{NEXT}_next.py").write_text(migration)
        monkeypatch.setattr(version, "MIGRATIONS", folder)
        monkeypatch.setattr(version, "CURRENT", NEXT)

    return install
