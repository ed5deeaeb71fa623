"""Arguments as people pass them to the Python API."""

from datetime import date, datetime, timezone

import numpy as np
import pytest

import etdb
from etdb.text.quantities import parse_bytes, parse_moment


def test_an_id_from_a_frame_finds_its_row(cnn):
    with etdb.connect(cnn) as db:
        number = db.sql("select id from model")["id"][0]
        assert isinstance(number, np.integer)
        for mark, params in (("?", [number]), ("?", np.array([number])), (":n", {"n": number})):
            assert list(db.sql(f"select name from model where id = {mark}", params).name) == ["cnn"]


def test_numpy_scalars_keep_their_values(cnn):
    with etdb.connect(cnn) as db:
        found = db.sql("select ?, ?, ?", (np.float32(0.5), np.True_, b"\x01"))
    assert list(found.iloc[0]) == [0.5, 1, b"\x01"]


def test_a_decimal_size_is_exact():
    assert parse_bytes("4.1MB") == 4_100_000


def test_an_absurd_size_is_refused():
    with pytest.raises(etdb.UsageError, match="not a size"):
        parse_bytes("9" * 400)


def test_a_date_is_its_midnight_in_utc():
    assert parse_moment(date(2026, 1, 31)) == datetime(2026, 1, 31, tzinfo=timezone.utc)
