"""Read the kernels, backends, libraries and .ptd files that a program needs."""

from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.queries.choice import timed_methods
from etdb.store import gaps, names
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, rows_with
from etdb.store.views import view
from etdb.values import libraries

KERNEL, BACKEND = "kernel", "backend"
#: The library that reads a .ptd, and the option that builds it.
_DATA_LIBRARY = "extension_flat_tensor", "EXECUTORCH_BUILD_EXTENSION_FLAT_TENSOR"


class Library(NamedTuple):
    library: str
    build_option: str | None
    kernels: int
    backends: str | None


class WeightFile(NamedTuple):
    file: str | None
    is_loaded: bool
    #: The weights that the program looks up in it, and the name of one.
    weights: int
    first_weight: str
    bytes: int | None


def read_needs(connection: sa.Connection, model: Row, method: str | None) -> list[Row]:
    """Return the rows of the view `need`, those that no library has first.

    Raises:
        NoDataError: The model has no program, or the method is not in it.
    """
    methods = names.methods_of(connection, model.id, method)
    method_ids = [row.id for row in methods if row.program_id is not None]
    if not method_ids:
        what = f"model {model.name!r}" if method is None else f"method {method!r}"
        raise NoDataError(f"{what} has no program; load its .pte")
    c = view("need").c
    rows = connection.execute(sa.select(*c).where(c.method_id.in_(method_ids))).all()
    if not rows and (unread := gaps.advice(connection, gaps.PROGRAM, model.id)):
        raise NoDataError(unread[0])
    order = (libraries.MISSING, libraries.UNLISTED, libraries.CUSTOM, libraries.STANDARD)
    return sorted(
        rows, key=lambda r: (order.index(r.availability), r.method, r.kind, r.library or "", r.name)
    )


def read_weight_files(
    connection: sa.Connection, model: Row, method: str | None
) -> list[WeightFile]:
    """Return each .ptd that the program reads, after one entry for the weights that none holds."""
    c = view("needed_weight").c
    query = sa.select(*c).where(c.model_id == model.id)
    if method is not None:
        query = query.where(c.method == method)
    by_file = grouped((row.artifact_id or 0, row) for row in connection.execute(query))
    files = []
    for _, rows in sorted(by_file.items()):
        first, keys = rows[0], {row.data_key for row in rows}
        name = first.file and PureWindowsPath(first.file).name  # It splits at either slash.
        files.append(WeightFile(name, first.is_loaded, len(keys), min(keys), first.file_bytes))
    return files


def methods_that_ran(connection: sa.Connection, model: Row) -> set[str]:
    """Return the methods that a stored run executed, and so found all their kernels."""
    runs = [
        run for run in rows_with(connection, s.run.c.model_id, model.id) if not run.is_estimated
    ]
    return {method for run in runs for method in timed_methods(connection, model, run)}


def libraries_of(needs: Sequence[Row], files: Sequence[WeightFile]) -> list[Library]:
    """Return the libraries to link, the runtime first."""
    by_library = grouped(((row.library, row.build_option), row) for row in needs if row.library)
    found = []
    runtime = (libraries.RUNTIME, None)
    for key in [runtime, *sorted(set(by_library) - {runtime})]:
        kernels, backends = (names_of(by_library[key], kind) for kind in (KERNEL, BACKEND))
        found.append(Library(*key, len(kernels), ", ".join(backends) or None))
    return [*found, Library(*_DATA_LIBRARY, 0, None)] if files else found


def names_of(needs: Sequence[Row], kind: str | None = None) -> list[str]:
    """Return the distinct names of the kernels or the backends, or of both."""
    return list(dict.fromkeys(row.name for row in needs if kind in (None, row.kind)))


def having(needs: Sequence[Row], availability: str) -> list[Row]:
    return [row for row in needs if row.availability == availability]
