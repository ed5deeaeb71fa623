"""Export a folder with a CSV file for each table and view."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from etdb.errors import UsageError
from etdb.output.files import make_folder, replacing
from etdb.output.formats import BOM, csv_lines
from etdb.output.scratch import scratch_path
from etdb.store.schema import metadata
from etdb.store.views import view_names
from etdb.text.arguments import option

#: Whole programs and weights, which no spreadsheet cell could hold.
_LEFT_OUT = {("blob", "content"), ("piece", "content")}
_ROWS_AT_A_TIME = 10_000


def export(connection: sa.Connection, folder: Path, name: str | None) -> list[Path]:
    if name:
        raise UsageError(
            f"a CSV export is of the whole database, and cannot be narrowed to {name!r}; "
            f"leave the name out, or use {option('to', 'xlsx')}"
        )
    queries = {f"{name}.csv": query for name, query in _table_queries()}
    with _replacing_in(folder) as draft_of:
        for file_name, query in queries.items():
            with (
                draft_of(file_name).open(
                    "w", encoding="utf-8", errors="backslashreplace", newline=""
                ) as file,
                connection.execute(query.execution_options(yield_per=_ROWS_AT_A_TIME)) as rows,
            ):
                file.write(BOM)
                file.writelines(csv_lines(list(rows.keys()), rows))
    return [folder / name for name in queries]


def _table_queries() -> Iterator[tuple[str, sa.Executable]]:
    """Yield each table's and view's name, and the query that reads it."""
    for table in metadata.sorted_tables:
        names = [column.name for column in table.c if (table.name, column.name) not in _LEFT_OUT]
        # Untyped columns give the values as stored, which is how `etdb sql` shows them.
        columns: list[sa.ColumnClause[object]] = [sa.column(name) for name in names]
        yield table.name, sa.select(*columns).select_from(table).order_by(*table.primary_key)
    for view in view_names():
        yield view, sa.select(sa.text("*")).select_from(sa.table(view))


@contextmanager
def _replacing_in(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Yield a function from file name to temporary path. Replace all the files, or none."""
    # Closing `drafts` renames the files. If one rename fails, `undoing` reverts the others.
    with ExitStack() as undoing, ExitStack() as drafts:
        undoing.enter_context(_new_folder(folder))

        def draft_of(name: str) -> Path:
            path = folder / name
            draft = drafts.enter_context(replacing(path))
            if draft != path:
                undoing.enter_context(_restored_on_failure(Path(os.path.realpath(path))))
            return draft

        yield draft_of


@contextmanager
def _new_folder(folder: Path) -> Iterator[None]:
    new = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        make_folder(folder)
        yield
    except BaseException:
        for path in new:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def _restored_on_failure(target: Path) -> Iterator[None]:
    """Restore `target` on failure: a later rename can fail, as when Excel has that file open."""
    existed = target.exists()
    with scratch_path(target.parent) as kept:
        if existed:
            _link_or_copy(target, kept)
        try:
            yield
        except BaseException:
            with suppress(OSError):  # If it cannot be restored, it was never replaced either.
                kept.replace(target) if existed else target.unlink()
            raise


def _link_or_copy(source: Path, copy: Path) -> None:
    try:
        os.link(source, copy)
    except OSError:
        shutil.copy2(source, copy)
