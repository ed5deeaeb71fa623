import pytest

import etdb
from etdb.ingest import opening
from etdb.ingest.opening import OpenedFile, opened_early
from tests.support.cases import DATA
from tests.support.rows import assert_same_rows, canonical_rows

pytestmark = pytest.mark.sqlite_only

CNN = DATA / "cnn_xnnpack"
FILES = [str(CNN / name) for name in ("model.etrecord", "model.pte", "run.etdp")]


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(opening, "CHUNK_BYTES", 1)


def test_files_that_were_opened_early_load_as_their_paths_do(db, db_path, tmp_path):
    with opened_early(FILES) as inputs:
        assert all(isinstance(each, OpenedFile) for each in inputs)
        result = db.load(*inputs)
    with etdb.connect(tmp_path / "plain.etdb") as plain:
        assert plain.load(*FILES) == result
    assert_same_rows(canonical_rows(db_path), canonical_rows(tmp_path / "plain.etdb"))


def test_what_is_no_file_is_left_for_the_load_to_judge():
    names = [str(CNN), str(CNN / "absent.pte"), "x" * 5000, "a\0b"]
    with opened_early(names) as inputs:
        assert inputs == names
