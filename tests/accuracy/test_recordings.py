"""Real msprobe dumps, against what msprobe made of them."""

import json
import logging
import shutil

import pandas as pd
import pytest

from etdb import CheckError, UsageError
from etdb.errors import NoDataError
from tests.support.cases import DATA

DUMPS = DATA / "msprobe"
CASES = sorted(path.parent.name for path in DUMPS.glob("*/expected.json"))


def load(db, case, target=None):
    db.load(target or DUMPS / case / "target", model="target")
    db.load(DUMPS / case / "reference", model="reference")
    return json.loads((DUMPS / case / "expected.json").read_text(encoding="utf-8"))


def ask(db, **options):
    return db.accuracy("target", "reference", **options)


def cells(frame, *columns):
    rows = frame[list(columns)].itertuples(index=False)
    return [tuple(None if pd.isna(cell) else cell for cell in row) for row in rows]


def copy_of_target(case, tmp_path):
    return shutil.copytree(DUMPS / case / "target", tmp_path / "target")


@pytest.mark.parametrize("case", sorted(set(CASES) - {"level_L1"}))
def test_matches_indices_and_overflow_are_msprobes(db, case):
    for rule, recorded in load(db, case)["runs"].items():
        options = {"match": "fuzzy" if rule == "fuzzy" else "exact"}
        if rule == "mapping":
            options["mapping"] = DUMPS / case / "layer_mapping.yaml"
        columns = "iteration", "node", "matched", "precision_index", "overflow"
        keys = "step", "name", "matched", "precision_index", "overflow_level"
        wanted = {tuple(node[key] for key in keys) for node in recorded["nodes"] if node["parent"]}
        assert wanted
        assert wanted - set(cells(ask(db, **options), *columns)) == set()


def test_tensor_metrics_are_msprobes(db):
    tensors = load(db, "tensor_mode")["runs"]["exact"]["tensors"]
    frame = ask(db, by="tensor").set_index("name")
    assert tensors
    for tensor in tensors:
        for metric in tensor.keys() - {"name", "result"}:
            found, wanted = frame.loc[tensor["name"], metric], tensor[metric]
            if wanted == "unsupported":
                assert pd.isna(found)
            else:
                assert found == pytest.approx(wanted, rel=1e-5, abs=1e-9), (tensor["name"], metric)


@pytest.mark.parametrize("case", sorted(set(CASES) - {"fuzzy", "permuted_summary"}))
def test_the_planted_fault_is_the_cause(db, case):
    planted = load(db, case)["planted_fault"]
    frame = ask(db)
    node = planted["api_node"] or planted["module_node"]
    origin = "inputs" if case == "level_L1" else "parameters"
    found = cells(frame[frame["cause"]], "iteration", "node", "origin")
    assert found == [(planted["step"], node, origin)]


@pytest.mark.parametrize("case", ["permuted_summary", "summary_mode"])
def test_a_cause_that_reordered_inputs_would_explain_says_so(db, case):
    load(db, case)
    said = ask(db).attrs["headline"], db.findings("target", baseline="reference").finding[0]
    assert {"reordered elements" in text for text in said} == {case == "permuted_summary"}


@pytest.mark.parametrize("case", ["renamed_layers", "permuted_summary"])
def test_auto_pairs_every_node_rightly(db, case):
    load(db, case)
    frame = ask(db)
    names = frame["node"]
    for new, old in ((".stack.", ".blocks."), (".classifier.", ".head."), (".up.", ".fc1.")):
        names = names.str.replace(new, old, regex=False)
    assert list(frame["matched"]) == list(names)
    assert ask(db, by="unmatched").empty


def test_auto_leaves_out_only_an_inserted_operator_from_either_side(db, caplog):
    load(db, "fuzzy")
    assert cells(ask(db), "node", "matched") == cells(ask(db, match="fuzzy"), "node", "matched")
    assert not ask(db, fail=True)["cause"].any()
    assert cells(db.accuracy("reference", "target", by="unmatched"), "side", "node") == [
        ("reference", "Torch.mul.0.forward"),
        ("reference", "Torch.mul.0.backward"),
    ]
    assert "0 nodes of the target and 2 of the reference" in caplog.text


def test_the_statistics_differences(db):
    load(db, "summary_mode")
    rows = ask(db, by="tensor").set_index("name")
    weight = rows.loc["Module.blocks.1.fc1.Linear.forward.0.parameters.weight"]
    assert list(weight.filter(like="_diff_relative")) == pytest.approx([2] * 4, rel=1e-4)
    assert weight["min_diff"] < 0 < weight["max_diff"]


def test_unlike_dumps_are_compared_by_their_statistics(db, caplog):
    load(db, "summary_mode", DUMPS / "tensor_mode" / "reference")
    assert set(ask(db, fail=True)["mode"]) == {"summary"}
    assert "only their statistics are compared" in caplog.text


@pytest.mark.parametrize("files", ["*.pt", "Functional.linear.1.forward.output.0.pt"])
def test_missing_tensor_files_do_not_pass_the_gate(db, tmp_path, files):
    copy = shutil.copytree(DUMPS / "tensor_mode" / "reference", tmp_path / "copy")
    for file in copy.rglob(files):
        file.unlink()
    load(db, "tensor_mode", copy)
    with pytest.raises(CheckError, match="compared") as raised:
        ask(db, fail=True)
    rows = cells(raised.value.results, "node", "verdict", "precision_index")
    assert ("Functional.linear.1.forward", "not compared", None) in rows


def test_no_match_at_all_does_not_pass_the_gate(db):
    load(db, "level_L0", DUMPS / "level_L1" / "reference")
    with pytest.raises(CheckError, match="Nothing could be compared"):
        ask(db, fail=True)


def test_a_step_that_one_side_lacks_is_mentioned(db, tmp_path, caplog):
    copy = copy_of_target("two_steps", tmp_path)
    shutil.rmtree(copy / "step0")
    load(db, "two_steps", copy)
    with caplog.at_level(logging.WARNING):
        assert set(ask(db)["iteration"]) == {1}
    assert "only reference@reference has it: step 0 rank 0" in caplog.text


def test_a_step_that_the_reference_lacks_does_not_pass_the_gate(db, tmp_path):
    copy = copy_of_target("two_steps", tmp_path)
    shutil.rmtree(copy / "step1")  # The step with the fault.
    load(db, "two_steps", copy)
    assert not ask(db, fail=True)["cause"].any()
    with pytest.raises(CheckError, match="nothing could be compared in step 1"):
        db.accuracy("reference", "target", fail=True)


def test_each_rank_has_its_own_cause(db, tmp_path):
    for side in ("target", "reference"):
        for rank, case in enumerate(["summary_mode", "level_L0"]):
            (source,) = (DUMPS / case / side / "step0").iterdir()
            shutil.copytree(source, tmp_path / side / "step0" / f"rank{rank}")
        db.load(tmp_path / side, model=side)
    frame = ask(db)
    assert cells(frame[frame["cause"]], "rank", "kind") == [(0, "operator"), (1, "module")]


def test_requests_that_cannot_be_answered(db, tmp_path):
    copy = copy_of_target("summary_mode", tmp_path)
    (copy / "step0").rename(copy / "step7")
    load(db, "summary_mode", copy)
    db.load(DATA / "control_flow" / "run.etdp", model="timed")
    for names, kind, message in (
        (["target", "reference"], NoDataError, "no step and rank is in both"),
        (["target", "target"], UsageError, "both sides"),
        (["target"], UsageError, "name a reference"),
        (["target", "timed"], NoDataError, "no recorded values"),
    ):
        with pytest.raises(kind, match=message) as raised:
            db.accuracy(*names)
        assert raised.type is kind


@pytest.mark.parametrize("removed", ["target@target", "reference"])
def test_saved_results_outlast_a_failed_gate_and_go_with_either_run(db, removed):
    load(db, "tensor_mode")
    tensors = ask(db, by="tensor", save=True)
    with pytest.raises(CheckError, match="Cause"):
        ask(db, save=True, fail=True)
    assert len(db.sql("select * from comparison")) == 1
    saved = db.sql("select name, mse from tensor_result order by id")
    assert cells(saved, "name", "mse") == cells(tensors, "name", "mse")
    cause = db.sql("select op from node_result join operator o on o.id = operator_id and is_cause")
    assert list(cause["op"]) == ["Functional.linear"]
    db.remove(removed)
    for table in ("comparison", "node_result", "tensor_result"):
        assert db.sql(f"select * from {table}").empty
