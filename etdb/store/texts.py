"""Keep one copy of each text that many rows repeat, such as a module's path or a source line."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import sqlalchemy as sa

_RECENT_TEXTS = 1024


@contextmanager
def equal_texts_shared(connection: sa.Connection) -> Iterator[None]:
    """Within the block, SQLite gives one string for equal texts that it reads near each other.

    This is for work that holds a whole graph's rows, whose texts are otherwise much of its memory.
    """
    driver = connection.connection.driver_connection
    if not isinstance(driver, sqlite3.Connection):
        yield
        return
    before, driver.text_factory = driver.text_factory, lru_cache(_RECENT_TEXTS)(bytes.decode)
    try:
        yield
    finally:
        driver.text_factory = before
