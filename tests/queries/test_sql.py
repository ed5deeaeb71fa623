import pandas as pd
import pytest

from etdb import UsageError
from tests.support.cases import DATA


@pytest.fixture(autouse=True)
def _loaded(db):
    db.load(DATA / "cnn_xnnpack" / "model.pte", model="cnn")


def test_integers_beside_nulls_stay_exact(db):
    column = db.sql("select 9007199254740993 as n union all select null")["n"]
    assert column.dtype == "Int64"
    assert column[0] == 9007199254740993
    assert pd.isna(column[1])


@pytest.mark.parametrize("values", [[1, 0.5], [1, "1", b"1", None], [b"\0", b""]])
@pytest.mark.sqlite_only
def test_mixed_columns_stay_as_they_are(db, values):
    query = " union all ".join(["select ? as x"] * len(values))
    assert repr(db.sql(query, values)["x"].tolist()) == repr(values)


def test_columns_of_one_name_are_all_kept(db):
    result = db.sql("select 1 as id, 'a' as id")
    assert list(result.columns) == ["id", "id"]
    assert result.iloc[0].tolist() == [1, "a"]


def test_no_rows_still_has_columns(db):
    result = db.sql("select name from model where name = :name", {"name": "cnn' or '1"})
    assert (list(result.columns), len(result)) == (["name"], 0)


@pytest.mark.parametrize("query", ["delete from model", "select * from nowhere", "-- empty"])
def test_writes_and_faulty_queries_are_refused(db, query):
    with pytest.raises(UsageError):
        db.sql(query)
    assert db.sql("select name from model")["name"].tolist() == ["cnn"]
