"""The workbook, read back with openpyxl."""

import math
import sys

import openpyxl
import pandas as pd
import pytest

from etdb import MissingExtraError
from etdb.export import workbook
from etdb.output.cells import column_values
from etdb.results import Answer
from tests.support.cases import DATA
from tests.support.timelines import HOSTILE


def records(page):
    header, *rows = page.values
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture
def exported(db, tmp_path):
    return lambda name=None: openpyxl.load_workbook(db.export(tmp_path / "a.xlsx", name)[0])


@pytest.fixture
def holding(tmp_path):
    """A workbook whose sheet T has these values in its column B."""

    def holding(values):
        answer = Answer(pd.DataFrame({"x": pd.Series(values, dtype=object)}))
        with (tmp_path / "a.xlsx").open("wb") as file:
            workbook.write_workbook(
                file, [workbook.Sheet("T", {workbook.WorkbookSubject("m", None): answer})]
            )
        return openpyxl.load_workbook(tmp_path / "a.xlsx")

    return holding


def test_sheets_hold_what_the_commands_answer(db, exported):
    db.load(DATA / "cnn_xnnpack", model="cnn")
    book = exported()
    answers = {
        "Findings": db.findings(),
        "Latency by operator": db.latency(by="operator"),
        "Delegation by op_type": db.delegation(),
        "Fallbacks": db.fallbacks(),
        "Size by tensor": db.size(by="tensor"),
        "Memory by instruction": db.memory(by="instruction"),
    }
    for title, frame in answers.items():
        header, *rows = book[title].values
        assert header == ("model", *frame.columns)
        assert rows
        for row, wanted in zip(rows, zip(*column_values(frame), strict=True), strict=True):
            near = [pytest.approx(v, rel=1e-14) if type(v) is float else v for v in wanted]
            assert row == ("cnn", *near), title
    for page in book:
        assert (page.freeze_panes, page.auto_filter.ref) == ("A2", page.dimensions)
    assert book["Latency by method"]["E2"].number_format == "#,##0.000000"
    assert any("assumed to be nanoseconds" in row["note"] for row in records(book["Notes"]))


def test_models_share_sheets_and_what_is_missing_is_explained(db, exported):
    db.load(DATA / "arm_cnn_u55", DATA / "arm_cnn_u55" / "extra", model="arm")
    db.load(DATA / "multi_output" / "model.pte", model="bare")
    db.load(DATA / "cnn_xnnpack", model="cnn")
    book = exported()
    arm, cnn = records(book["Latency by method"])
    assert (arm["p50_ms"], cnn["p50_cycles"]) == (None, None)
    assert arm["p50_cycles"] > 0 and cnn["p50_ms"] > 0
    contents = {(row["sheet"], row["model"]): row for row in records(book["Contents"])}
    assert "load an ETDump" in contents["Latency by method", "bare"]["note"]
    assert contents["Latency by method", "cnn"]["run"] == "run"
    assert any("not a measurement" in row["note"] for row in records(book["Notes"]))

    narrowed = exported("bare")
    assert {row["model"] for row in records(narrowed["Contents"])} == {"bare"}
    assert "Latency by method" not in narrowed


def test_text_stays_text(holding):
    cells = holding(HOSTILE)["T"]["B"][1:]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    # openpyxl leaves the format's own escape for an underscore in place.
    assert [cell.value.replace("_x005F", "") for cell in cells] == HOSTILE


def test_values_that_a_cell_cannot_hold(holding):
    pairs = [
        (10**15 - 1, 10**15 - 1),
        (2**53 + 1, "9007199254740993"),
        (-(2**63), "-9223372036854775808"),
        (1e300, 1e300),
        (math.inf, "inf"),
        (-math.inf, "-inf"),
        (math.nan, None),
        (True, True),
        (b"\0\xff", "00ff"),
        ("a\0\x1b\r\ud800\uffff", r"a\x00\x1b\r\ud800\uffff"),
    ]
    cells = holding([given for given, _ in pairs])["T"]["B"][1:]
    assert [(type(c.value), c.value) for c in cells] == [(type(v), v) for _, v in pairs]


def test_long_text_is_cut_and_that_is_said(holding, caplog):
    book = holding(["x" * 32_767, "x" * 32_768, "🙂" * 20_000])
    whole, *cut = (cell.value for cell in book["T"]["B"][1:])
    assert whole == "x" * 32_767
    assert all(t.endswith("[cut]") and len(t.encode("utf-16-le")) <= 2 * 32_767 for t in cut)
    assert "2 cells" in records(book["Notes"])[0]["note"] and "2 cells" in caplog.text


def test_passing_the_row_limit_is_said_everywhere(holding, monkeypatch, caplog):
    monkeypatch.setattr(workbook, "MAX_ROWS", 10)
    assert holding(range(9))["T"]["B10"].value == 8
    assert not caplog.text
    book = holding(range(10))
    words = "only the first 8 of 10 rows fit in a sheet"
    assert list(book["T"].values)[-2:] == [("m", 7), (words, None)]
    assert records(book["Contents"])[-1]["note"] == records(book["Notes"])[0]["note"] == words
    assert words in caplog.text


def test_without_the_extra_the_install_line_is_given(db, exported, monkeypatch):
    db.load(DATA / "cnn_xnnpack" / "model.pte")
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(MissingExtraError, match=r"\[xlsx\]"):
        exported()


def test_a_time_below_the_resolution_is_stored_as_0_and_shown_as_a_bound(db, exported):
    db.load(DATA / "control_flow", model="branches")
    page = exported()["Latency by module"]
    header = {cell.value: cell for cell in page[1]}
    [row] = [row for row in page.iter_rows() if row[1].value == "pre"]
    median = row[header["p50_ms"].column - 1]
    assert (median.value, median.number_format) == (0, '"<0.001"')
    assert "own time" in header["p50_ms"].comment.text
    assert page.column_dimensions[header["share_pct"].column_letter].hidden
    assert not page.column_dimensions[header["typical_share_pct"].column_letter].hidden


def test_a_warning_is_on_its_sheet_and_in_the_contents(db, exported):
    db.load(DATA / "arm_cnn_u55", DATA / "arm_cnn_u55" / "extra", model="arm")
    book = exported()
    contents = {row["sheet"]: row["note"] for row in records(book["Contents"])}
    for title in ("Findings", "Latency by method"):
        assert "not a measurement" in book[title]["A1"].comment.text
        assert "not a measurement" in contents[title]
    assert book["Size by tensor"]["A1"].comment is None


def test_accuracy_keeps_its_headline(db, exported):
    db.load(DATA / "multi_output", model="device")
    assert db.accuracy("device").attrs["headline"] in exported()["Accuracy"]["A1"].comment.text
