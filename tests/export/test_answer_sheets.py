"""The workbook's sheets on an LLM, the roofline, the RAM, failures and builds side by side."""

import openpyxl
import pytest

from tests.export.test_workbook import records
from tests.support.cases import files
from tests.support.failures import load_failure
from tests.support.phased import load_chat


def test_each_answer_has_its_commands_rows(db, tmp_path):
    load_chat(db)
    book = openpyxl.load_workbook(db.export(tmp_path / "a.xlsx")[0])
    for title, frame, column in [
        ("Llm by phase", db.llm(), "tokens_per_s"),
        ("Llm by position", db.llm(by="position"), "p50_ms"),
        ("Roofline by module", db.roofline(), "flops"),
        ("Memory by part", db.memory(by="part"), "bytes"),
    ]:
        assert [row[column] for row in records(book[title])] == pytest.approx(list(frame[column]))
        assert frame.attrs["headline"] in book[title]["A1"].comment.text


def test_builds_of_one_network_are_compared_once(db, tmp_path):
    for name in "ab":
        db.load(*files("cnn_xnnpack"), model=name)
    failure = load_failure(db, "kernel_index", model="other")
    book = openpyxl.load_workbook(db.export(tmp_path / "a.xlsx")[0])
    wanted = db.compare("a", "b")
    rows = records(book["Compare"])
    assert [(row["name"], row["bytes"]) for row in rows] == list(
        zip("ab", wanted.bytes, strict=True)
    )
    assert wanted.attrs["headline"] in book["Compare"]["A1"].comment.text
    assert {"a_ms", "b_ms"} < records(book["Compare by module"])[0].keys()
    notes = {r["model"]: r["note"] for r in records(book["Contents"]) if r["sheet"] == "Compare"}
    assert notes["b"] == "it is in the rows of a"
    assert "no other model" in notes["other"]
    assert records(book["Failures"])[0]["failed_check"] == failure.failed_check
