"""Draft the migration that takes the newest format to the tables as they now stand.

    python scripts/new_migration.py "Add the column x"

Read the draft, then set `CURRENT` in etdb/store/version.py to its number.
"""

import subprocess
import sys
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from etdb.store.version import MIGRATIONS


def main(message: str) -> None:
    with sa.create_engine("sqlite://").begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS.resolve()))
        newest = ScriptDirectory.from_config(config).get_current_head()
        command.upgrade(config, "head")
        number = f"{int(newest or 0) + 1:04}"
        script = command.revision(config, message, autogenerate=True, rev_id=number)
    assert script is not None and not isinstance(script, list)
    draft = Path(script.path)
    lines = draft.read_text(encoding="utf-8").splitlines(keepends=True)
    draft.write_text("".join(line for line in lines if "# ###" not in line), encoding="utf-8")
    subprocess.run([sys.executable, "-m", "ruff", "format", script.path], check=True)


if __name__ == "__main__":
    main(sys.argv[1])
