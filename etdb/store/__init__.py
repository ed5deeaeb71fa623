"""The database itself: its tables, connections and bulk writing."""

from etdb.store.connection import Store

__all__ = ["Store"]
