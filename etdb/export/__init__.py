"""Exports. Each key of `EXPORT_TO` is a module here, with `export(connection, out, name)`."""

import os
from importlib import import_module
from pathlib import Path

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.options import EXPORT_TO, require_choice
from etdb.output.files import output_path
from etdb.store import Store, names
from etdb.store import schema as s


def export(
    store: Store, out: str | os.PathLike[str], to: str | None, name: str | None
) -> list[Path]:
    """Write the files from one read transaction, and return their paths."""
    if not os.fspath(out):
        raise UsageError("the path to export to is empty")
    path = output_path(out)
    if to is None:
        to = next((key for key, own in EXPORT_TO.items() if path.suffix.lower() in own), "csv")
    require_choice("to", to, EXPORT_TO)
    module = import_module(f"{__name__}.{to.replace('-', '_')}")
    with store.reading() as connection:
        paths: list[Path] = module.export(connection, path, name)
    return paths


def names_in(connection: sa.Connection, name: str | None) -> list[str]:
    """Return `[name]` after checking that it exists, or every model's name if it is None."""
    every = list(connection.scalars(sa.select(s.model.c.name).order_by(s.model.c.name)))
    if name or not every:
        names.find(connection, name)
    return [name] if name else every
