"""Each layer's time under each name, and what the command prints."""

import csv
import io

import pytest

import etdb
from etdb.queries.compare.layers import REST
from tests.queries.diff.test_diff import CASE, STEADY, load, slowed_module
from tests.queries.diff.test_gate import NOISY
from tests.support.cases import files
from tests.support.exports import build
from tests.support.models import Cnn, Mlp
from tests.support.phased import CHAT
from tests.support.retimed import retimed


@pytest.mark.parametrize("depth", [None, 1])
def test_a_column_has_the_times_of_latency_and_adds_up_to_the_median(db, depth):
    for lowering in ("portable", "xnnpack"):
        made = build(Cnn, lowering)
        db.load(made.record, made.program, made.dump, model=lowering)
    table = db.compare(by="module", depth=depth).set_index("module")
    for name, median in db.compare().set_index("name").p50_ms.items():
        column = table[f"{name}_ms"].dropna()
        wanted = db.latency(name, by="module", depth=depth).set_index("module").p50_ms
        assert column.drop(REST, errors="ignore").to_dict() == pytest.approx(wanted.to_dict())
        assert column.sum() == pytest.approx(median)


def test_a_layer_with_no_time_of_its_own_says_why(db):
    for name, made in {
        "portable": build(Cnn, "portable"),
        "xnn": build(Cnn),
        "mlp": build(Mlp),
    }.items():
        db.load(made.record, made.program, made.dump, model=name)
    row = db.compare("portable", "xnn", "mlp", by="module").set_index("module").loc["stem.act"]
    assert list(row[["portable_ms", "xnn_ms", "mlp_ms"]].isna()) == [False, True, True]
    assert row.note.startswith("fused, removed or unattributed in xnn; not in mlp")


def test_odd_names_and_a_build_with_no_run_get_columns(db):
    load(db, "a b", retimed(CASE, STEADY), model="module")
    load(db, "run", retimed(CASE, STEADY, "group_norm", 1_000_000), model="note")
    db.load(*files(CASE, "model.pte"), model="=1+1")
    table = db.compare("module@a b", "note", "note", "=1+1", by="module")
    assert list(table) == ["module", "method", "module@a b_ms", "note_ms", "=1+1_ms", "note"]
    first = table.iloc[0]
    assert first.module == slowed_module(db)
    assert first.note_ms - first["module@a b_ms"] == pytest.approx(1)
    assert table["=1+1_ms"].isna().all()
    with pytest.raises(etdb.NoDataError, match="timed its layers"):
        db.compare("=1+1", by="module")


def test_an_llm_is_folded_by_phase(db):
    db.load(*CHAT[:3], model="m", prompt_tokens=40)
    assert list(db.compare(by="module").phase.unique()) == ["decode", "prefill"]
    table = db.compare(by="module", fold=True, phase="decode").set_index("module")
    wanted = db.latency(by="module", fold=True, phase="decode").set_index("module")
    assert table.m_ms.drop(REST).to_dict() == pytest.approx(wanted.p50_ms.to_dict())
    assert table.instances["layers.*.attention.SDPA"] == 2
    with pytest.raises(etdb.UsageError, match="merges the rows of repeated modules"):
        db.compare(fold=True)


def test_the_command_prints_the_pick_first_and_fits_the_terminal(run):
    with etdb.connect("m.etdb") as db:
        for number in range(8):
            load(db, "run", retimed(CASE, NOISY), model=f"a-long-name-of-build-{number}")
    for by in ("name", "module"):
        lines = run("compare", "m.etdb", "--by", by).stdout.splitlines()
        assert lines[0].startswith("Pick a-long-name-of-build-0")
        assert max(map(len, lines)) <= 80
    result = run("compare", "m.etdb", "a-long-name-of-build-3", "--format", "csv")
    assert [row["name"][-1] for row in csv.DictReader(io.StringIO(result.stdout))] == ["3"]
    assert "nothing to compare it with" in result.stderr
