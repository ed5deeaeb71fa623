"""SQLite is sent several integers in one, and must unpack each as it was."""

import numpy as np
import pytest
import sqlalchemy as sa

from etdb.store.sqlite.bulk import insert_integers

LEAST, MOST = -(2**63), 2**63 - 1
RANGES = [(0, 0), (-7, -7), (0, 1), (10, 20), (0, 2**62 - 1), (0, MOST), (LEAST, -1), (LEAST, MOST)]


@pytest.mark.parametrize("first", RANGES)
def test_integers_of_any_range_are_stored_exactly(first):
    table = sa.table("numbers")
    with sa.create_engine("sqlite://").begin() as connection:
        connection.exec_driver_sql("CREATE TABLE numbers (a, b, c)")
        wanted = []
        for second in RANGES:
            for third in RANGES:
                rows = list(zip(first, second[::-1], third, strict=True))
                insert_integers(connection, table, np.array(rows, np.int64))
                wanted += rows
        assert connection.exec_driver_sql("SELECT * FROM numbers ORDER BY rowid").all() == wanted
