"""What a release offered, and what it wrote, works in every later one."""

import hashlib
import json

import pytest

import etdb
from etdb.questions.registry import questions
from etdb.store import version
from etdb.store.schema import metadata
from tests.docs.pages import SAMPLE
from tests.releases import surface
from tests.releases.sample import ask, open_copy, recorded, released

each_release = pytest.mark.parametrize("path", released(), ids=lambda path: path.stem)


def test_nothing_public_has_gone_and_nothing_is_public_by_accident():
    now, pinned = surface.surface(), surface.pinned()
    assert sorted(pinned - now) == [], "these were promised"
    assert sorted(now - pinned) == [], "if they are meant: python -m tests.releases.surface"


def test_the_columns_of_every_question_and_grouping_are_pinned():
    asked = {line.partition(":")[0] for line in surface.pinned() if line.startswith("column ")}
    for name, question in questions().items():
        wanted = {f"column {name} {question.by_keyword}={by}" for by in question.by or ()}
        assert wanted <= asked
        assert name in {each.split()[1] for each in asked}


def test_the_current_format_has_a_database_that_fills_every_table():
    newest = released()[-1]
    counts = json.loads(newest.with_suffix(".counts.json").read_text())
    assert newest.stem == version.CURRENT
    assert {name for name in counts if counts[name]} == {*metadata.tables, "etdb_version"}


def corrected_columns(release, question):
    """Return the columns of an answer that the release had wrong; None if its rows were wrong."""
    name, operands, options = question
    if release == "0001" and operands == ["arm"]:  # Quantize nodes had no module or source.
        if name == "graph" or options.get("by") == "module":
            return None
        return {"module", "source"}
    if release == "0001" and name == "diff":  # The interval left out the timer's resolution.
        return {"change_low_ms", "change_high_ms"}
    return set()


def assert_same_findings(db, then):
    """Findings are in order of their stakes, so a released row is found by its kind."""
    _, operands, options = then["question"]
    now = db.findings(*operands, **options)
    assert len(now) >= then["count"]
    for wanted in then["first"]:
        cells = dict(zip(then["columns"], wanted, strict=True))
        [row] = json.loads(
            now[now.kind == cells["kind"]].to_json(orient="records", double_precision=15)
        )
        assert row["details"].startswith(cells.pop("details"))  # It may have gained an option.
        assert {column: row[column] for column in cells} == pytest.approx(cells)


def assert_same_answers(db, path):
    for then in recorded(path):
        if then["question"][0] == "findings":
            assert_same_findings(db, then)
            continue
        now, corrected = ask(db, *then["question"]), corrected_columns(path.stem, then["question"])
        if corrected is None:
            assert set(then["columns"]) <= set(now["columns"]), then["question"]
            continue
        assert now["count"] == then["count"], then["question"]
        for row, wanted in zip(now["first"], then["first"], strict=True):
            cells = dict(zip(now["columns"], row, strict=True))
            for column, cell in zip(then["columns"], wanted, strict=True):
                same = pytest.approx(cell) if isinstance(cell, float) else cell
                assert cells[column] == same or column in corrected, (then["question"], column)


@each_release
def test_a_released_database_opens_whole_and_gives_its_answers(path, tmp_path):
    db = open_copy(path, tmp_path)
    for table, count in json.loads(path.with_suffix(".counts.json").read_text()).items():
        assert db.sql(f"select count(*) as n from {table}").n[0] == count, table
    assert db.sql("pragma foreign_key_check").empty
    assert_same_answers(db, path)
    [sha256] = db.sql(
        "select sha256 from artifact join model on model.id = model_id"
        " where kind = 'pte' and name = 'cnn'"
    ).sha256
    assert hashlib.sha256(db.program("cnn")).hexdigest() == sha256


@each_release
def test_a_released_database_can_be_added_to_and_merged(path, tmp_path):
    db = open_copy(path, tmp_path)
    before = len(db.models())
    db.load(SAMPLE, model="later")
    merged = etdb.connect(tmp_path / "merged.etdb")
    merged.merge(path)
    assert (len(db.models()), len(merged.models())) == (before + 1, before)
