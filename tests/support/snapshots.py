"""Reading snapshots back from a database."""

from contextlib import contextmanager

from etdb.store import Store, names
from etdb.store.snapshots import read_snapshots


@contextmanager
def stored(db_path, name):
    """The snapshots of `MODEL@RUN`, whose elements can be read inside the block."""
    store = Store(db_path)
    store.open()
    try:
        with store.reading() as connection:
            yield list(read_snapshots(connection, names.find(connection, name)[1]))
    finally:
        store.close()


def values_of(snapshot):
    return {value.name: value for node in (*snapshot.nodes, snapshot.root) for value in node.values}
