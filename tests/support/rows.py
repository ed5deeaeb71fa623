"""A database's contents, in forms that can be compared."""

import hashlib
from functools import cache

from etdb.store import Store
from etdb.store.schema import metadata

#: Columns that tell how a load went, not what was loaded.
INCIDENTAL = {("artifact", "loaded_at"), ("artifact", "path")}


def snapshot(path):
    """Everything in the database, ids and all."""
    return _read_tables(path)


def canonical_rows(path):
    """Each table's rows, sorted, without ids, load times or file paths.

    A foreign key is replaced by a hash of the canonical row that it refers to.
    """
    stored = _read_tables(path)

    @cache
    def by_id(name):
        return {row["id"]: row for row in stored[name]}

    @cache
    def identity(name, row_id):
        row = canonical(name, by_id(name)[row_id])
        return f"{name}:{hashlib.sha256(repr(row).encode()).hexdigest()[:12]}"

    def cell(column, value):
        key = next(iter(column.foreign_keys), None)
        if key is None or value is None:
            return value
        target = key.column.table.name
        # Following a key that closes a cycle would never end.
        return by_id(target)[value]["name"] if key.use_alter else identity(target, value)

    def canonical(name, row):
        return {
            column.name: cell(column, row[column.name])
            for column in metadata.tables[name].columns
            if column.name != "id" and (name, column.name) not in INCIDENTAL
        }

    return {
        name: sorted((canonical(name, row) for row in rows), key=repr)
        for name, rows in stored.items()
    }


def assert_same_rows(actual, wanted):
    """Compare two results of `canonical_rows`, and show only the first rows that differ."""
    differences = {
        name: (_first_missing(actual[name], rows), _first_missing(rows, actual[name]))
        for name, rows in wanted.items()
        if actual[name] != rows
    }
    assert not differences, "\n".join(
        f"{name}:\n  actual {got}\n  wanted {want}" for name, (got, want) in differences.items()
    )


def _first_missing(rows, others):
    return next((row for row in rows if row not in others), f"{len(rows)} rows")


def _read_tables(path):
    with Store(path).reading() as connection:
        return {
            name: connection.execute(table.select().order_by(*table.primary_key)).mappings().all()
            for name, table in metadata.tables.items()
        }


def returned(db):
    """What the methods returned in every run, as arrays."""
    ids = db.sql("select tensor_id from logged_value where instruction_position is null order by 1")
    return [db.tensor(int(id_)) for id_ in ids.tensor_id]
