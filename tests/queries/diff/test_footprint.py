"""`diff --of size` and `--of memory`, on real exports."""

import json
from pathlib import Path

import pytest

import etdb
from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.llm import LAYERS, llm
from tests.support.models import Cnn
from tests.support.tied_weights import TABLE_BYTES, load, size_of, tied_head, two_methods

UNTIED = "(not tied to a layer)"
ONE_PTD = {"kernels_in": "weights", "delegate_in": "weights"}
SUBJECTS = ["size", "memory"]


@pytest.fixture
def tied(db):
    load(db, tied_head(xnnpack=False), "once")
    load(db, tied_head(), "twice")
    return db


def load_build(db, built, model):
    db.load(built.record, built.program, model=model)


def whole(db, of, model, **options):
    table = db.size(model) if of == "size" else db.memory(model, by="part", **options)
    return table.bytes.sum()


def test_a_weight_that_is_stored_again_is_the_first_row_and_the_cause(tied):
    table = tied.diff("once", "twice", of="size")
    assert list(table.columns[:4]) == ["module", "base_bytes", "new_bytes", "change_bytes"]
    assert list(table.iloc[0, :4]) == ["head + embed", TABLE_BYTES, 2 * TABLE_BYTES, TABLE_BYTES]
    change = size_of(tied_head()) - size_of(tied_head(xnnpack=False))
    assert table.change_bytes.sum() == change
    headline = table.attrs["headline"]
    assert headline.startswith(f"From once to twice: the size grew by {change:,} bytes")
    assert "because twice stores weights twice; most of that is in head + embed" in headline


@pytest.mark.parametrize("of", SUBJECTS)
@pytest.mark.parametrize("options", [{}, {"depth": 1}, {"fold": True}], ids=str)
def test_the_rows_add_up_to_each_build(db, of, options):
    for lowering in ("portable", "xnnpack", "int8"):
        load_build(db, build(Cnn, lowering), lowering)
    db.load(build(Cnn).program, model="bare")
    for base, new in (("portable", "xnnpack"), ("xnnpack", "int8"), ("int8", "bare")):
        table = db.diff(base, new, of=of, **options)
        assert table.base_bytes.sum() == whole(db, of, base)
        assert table.new_bytes.sum() == whole(db, of, new)
        assert table.change_bytes.abs().is_monotonic_decreasing
        assert table.module.is_unique


def test_layers_that_only_one_build_ties_are_one_row(db):
    load(db, tied_head(xnnpack=False), "tied")
    load(db, tied_head(xnnpack=False, is_tied=False), "apart")
    table = db.diff("tied", "apart", of="size").set_index("module")
    assert table.change_bytes.iloc[0] == TABLE_BYTES
    assert set(table.index[0].split(" + ")) == {"head", "embed"}
    assert not {"head", "embed"} & set(table.index)


def test_quantizing_an_llm_is_named_as_the_cause(db):
    load_build(db, llm(), "float")
    load_build(db, llm("8da4w"), "int4")
    table = db.diff("float", "int4", of="size", fold=True)
    assert "shrank" in table.attrs["headline"]
    assert "weights went from float32 to int4" in table.attrs["headline"]
    assert "went from int4 to float32" in db.diff("int4", "float", of="size").attrs["headline"]
    row = table.set_index("module").loc["layers.*.feed_forward.w1"]
    sizes = db.size("int4", by="module", fold=True).set_index("module").bytes
    assert (row.new_bytes, row.instances) == (sizes["layers.*.feed_forward.w1"], LAYERS)
    assert "layers" in set(db.diff("float", "int4", of="size", depth=1).module)


@pytest.mark.parametrize("of", SUBJECTS)
def test_layers_do_not_vanish_from_a_build_without_its_record(db, caplog, of):
    caplog.set_level("INFO", "etdb")
    load(db, tied_head(), "named")
    load(db, tied_head(), "bare", without=["model.etrecord"])
    table = db.diff("named", "bare", of=of)
    assert not table.change_bytes.any()
    assert table.set_index("module").new_bytes[UNTIED] >= 2 * TABLE_BYTES
    assert "the files of bare do not tie all bytes to layers" in caplog.text


@pytest.mark.parametrize("without", [["weights.ptd"], ["weights.ptd", "model.etrecord"]], ids=str)
def test_a_ptd_that_is_not_loaded_is_no_saving(db, without):
    load(db, tied_head(**ONE_PTD), "whole")
    load(db, tied_head(**ONE_PTD), "part", without=without)
    table = db.diff("whole", "part", of="size", fail_above=5)
    assert table.change_bytes.isna().any()
    assert not table.change_bytes.dropna().any()
    assert "cannot tell how the size changed, because part reads" in table.attrs["headline"]
    assert table.attrs["gate"] == "cannot judge"
    with pytest.raises(etdb.CheckError, match="cannot judge the size"):
        db.diff("whole", "part", of="size", fail_above=5, strict=True)
    # The program alone says what it loads into RAM.
    ram = db.diff("whole", "part", of="memory", fail_above=0)
    assert (ram.change_bytes.sum(), ram.attrs["gate"]) == (0, "passes")
    assert not (ram.change_bytes < -TABLE_BYTES / 4).any()


def test_the_loaded_part_alone_can_fail_the_gate(db):
    load(db, {"model.pte": build(Cnn).program}, "small")
    load(db, tied_head(kernels_in="a"), "part", without=["a.ptd"])
    with pytest.raises(etdb.CheckError, match="the size grew by at least"):
        db.diff("small", "part", of="size", fail_above=5)


@pytest.mark.parametrize("of", SUBJECTS)
def test_the_gate_is_on_the_whole(tied, of):
    small, large = "once", "twice"
    growth = 100 * (whole(tied, of, large) / whole(tied, of, small) - 1)
    assert tied.diff(small, large, of=of, fail_above=growth + 0.01).attrs["gate"] == "passes"
    assert tied.diff(large, small, of=of, fail_above=0).attrs["gate"] == "passes"
    with pytest.raises(etdb.CheckError, match="above the limit") as failed:
        tied.diff(small, large, of=of, fail_above=growth - 0.01)
    assert failed.value.results.attrs["gate"] == "fails"


def test_a_layers_ram_is_its_weights_and_its_tensors_at_the_peak(db):
    load_build(db, build(Cnn, "portable"), "m")
    rows = db.diff("m", "m", of="memory").set_index("module").new_bytes
    weights = db.size(by="module").set_index("module").bytes
    live = db.memory(by="module").set_index("module").bytes
    expected = weights.add(live, fill_value=0).filter(regex=r"^[^(]")
    assert expected.size > 1
    assert rows[expected.index].to_dict() == expected.to_dict()


def test_one_method_has_the_ram_that_it_needs_alone(db):
    load(db, two_methods("portable", "xnnpack"), "mixed")
    load(db, two_methods("xnnpack", "xnnpack"), "delegated")
    for method in ("first", "second", None):
        table = db.diff("mixed", "delegated", of="memory", method=method)
        assert table.base_bytes.sum() == whole(db, "memory", "mixed", method=method)
        assert table.new_bytes.sum() == whole(db, "memory", "delegated", method=method)
    with pytest.raises(etdb.UsageError, match="third"):
        db.diff("mixed", "delegated", of="memory", method="third")


def test_ram_that_a_backend_does_not_state_is_no_saving(db):
    load_build(db, build(Cnn), "cpu")
    db.load(DATA / "backends" / "qnn" / "model.pte", model="npu")
    table = db.diff("cpu", "npu", of="memory", fail_above=1000)
    assert "cannot tell how the estimated RAM changed" in table.attrs["headline"]
    assert table.attrs["gate"] == "cannot judge"
    assert table.set_index("module").change_bytes.isna()[UNTIED]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"of": "size", "method": "forward"}, "compares whole files"),
        ({"of": "size", "by": "backend"}, "has a row for each module"),
        ({"of": "memory", "phase": "decode"}, 'not runs; leave out phase="decode"'),
        ({"of": "memory", "warmup": 3}, "leave out warmup=3"),
        ({"of": "size", "iterations": "1-2"}, "leave out iterations="),
        ({"of": "weight"}, "time, size"),
    ],
    ids=str,
)
def test_options_that_do_not_apply_are_refused(cnn, options, words):
    with etdb.connect(cnn) as db, pytest.raises(etdb.UsageError, match=words):
        db.diff("cnn", "cnn", **options)


@pytest.mark.parametrize("of", SUBJECTS)
def test_a_build_needs_its_program(tied, of):
    tied.load(tied_head()["model.etrecord"], model="graph")
    with pytest.raises(etdb.NoDataError, match=r"'graph' has no program; load its \.pte"):
        tied.diff("once", "graph", of=of)


def test_the_command_leads_with_the_headline_and_its_short_table_adds_up(run, monkeypatch):
    monkeypatch.setattr("etdb.queries.diff.footprint.display._MAX_ROWS", 1)
    with etdb.connect("m.etdb") as db:
        load(db, tied_head(xnnpack=False), "once")
        load(db, tied_head(), "twice")
    words = ("diff", "m.etdb", "once", "twice", "--of", "size")
    lines = run(*words, "--fail-above", 10, status=1).stdout.splitlines()
    assert lines[0].startswith("From once to twice: the size grew by")
    printed = [line.split() for line in lines if line.startswith(("head", "("))]
    rows = json.loads(run(*words, "--format", "json").stdout)
    assert len(printed) == 3 < len(rows)
    assert sum(int(row[-2]) for row in printed) == sum(row["change_bytes"] for row in rows)
    run(*words, "-o", "comment.md")
    text = Path("comment.md").read_text(encoding="utf-8")
    assert text.startswith("### From once to twice")
    assert f"<summary>All {len(rows)} rows</summary>" in text


def test_findings_report_a_notable_growth(tied):
    found = tied.findings("twice", baseline="once").set_index("kind")
    for of, kind in (("size", "size_change"), ("memory", "ram_change")):
        assert found.amount[kind] == tied.diff("once", "twice", of=of).change_bytes.sum()
    assert found.fix["size_change"].startswith("Store each weight once")
    load(tied, tied_head(**ONE_PTD), "fixed")
    assert "size_change" not in set(tied.findings("fixed", baseline="once").kind)
    assert not {"size_change", "ram_change"} & set(tied.findings("once", baseline="twice").kind)
