"""A live record gives the rows of its saved form, and live objects give upstream's delegation."""

import copy
import io
import sqlite3

import pytest
import torch
from executorch.devtools.backend_debug import get_delegation_info
from executorch.devtools.etrecord import ETRecord, parse_etrecord
from executorch.exir import to_edge_transform_and_lower

import etdb
from tests.ingest.importers.live.models import PlainBranching, Stateful
from tests.support.exports import build
from tests.support.live_exports import PARTITIONERS, live_build
from tests.support.models import AddMul, Attention, Cnn, Dynamic, Mlp, MultiOutput
from tests.support.rows import assert_same_rows, canonical_rows

STRAIGHT = [
    (Cnn, "xnnpack"),
    (Mlp, "int8"),
    (Attention, "xnnpack"),
    (Dynamic, "portable"),
    (MultiOutput, "portable"),
    (MultiOutput, "xnnpack"),
    (AddMul, "addmul"),
    (Stateful, "portable"),
]


def rows_of(source, path):
    """The rows, as if every input were one and the same file."""
    with etdb.connect(path) as db:
        db.load(source, model="m")
    with sqlite3.connect(path) as connection:
        connection.execute("update artifact set kind = '', sha256 = '', size_bytes = 0")
        connection.execute("update artifact_part set content_sha256 = ''")
    connection.close()
    return canonical_rows(path)


def counts(info):
    by_type = {op: (n.delegated, n.non_delegated) for op, n in info.delegation_by_operator.items()}
    return (
        info.num_delegated_subgraphs,
        info.num_delegated_nodes,
        info.num_non_delegated_nodes,
        by_type,
    )


def lowered(model, lowering):
    module = model().eval()
    shapes = getattr(module, "dynamic_shapes", None)
    program = torch.export.export(module, module.example_inputs(), dynamic_shapes=shapes)
    return to_edge_transform_and_lower(program, partitioner=[p() for p in PARTITIONERS[lowering]])


@pytest.mark.parametrize(("model", "lowering"), [*STRAIGHT, (PlainBranching, "portable")])
@pytest.mark.slow
@pytest.mark.matrix
def test_a_record_gives_the_rows_of_its_file(model, lowering, tmp_path):
    built = live_build(model, lowering)
    live = rows_of(built.manager.get_etrecord(), tmp_path / "live")
    assert live["operator"]
    assert_same_rows(live, rows_of(built.record, tmp_path / "saved"))


@pytest.mark.slow
def test_so_does_one_of_several_methods(tmp_path):
    built = live_build(encode=Mlp, decode=MultiOutput)
    live = rows_of(built.manager.get_etrecord(), tmp_path / "live")
    assert {row["name"] for row in live["method"]} == {"encode", "decode"}
    assert_same_rows(live, rows_of(built.record, tmp_path / "saved"))


@pytest.mark.parametrize("model", [Cnn, MultiOutput])
def test_so_does_one_that_was_parsed(model, tmp_path):
    record = build(model, "xnnpack").record
    live = rows_of(parse_etrecord(io.BytesIO(record)), tmp_path / "live")
    assert_same_rows(live, rows_of(record, tmp_path / "saved"))


@pytest.mark.slow
def test_a_lowered_record_also_knows_the_weights_inside_delegates(tmp_path):
    edge = lowered(Cnn, "xnnpack")
    record = ETRecord()
    record.add_edge_dialect_program(copy.deepcopy(edge))
    record.add_executorch_program(edge.to_executorch())
    record.save(tmp_path / "m.etrecord")
    live, saved = (
        rows_of(record, tmp_path / "live"),
        rows_of(tmp_path / "m.etrecord", tmp_path / "saved"),
    )
    assert {row["name"] for row in live["tensor"]} == set(Cnn().state_dict())
    assert all(row in live["tensor"] for row in saved["tensor"])
    assert any(row["kind"] == "delegate" for row in live["graph"])
    assert_same_rows(live, {t: rows for t, rows in saved.items() if t not in ("tensor", "blob")})


@pytest.mark.parametrize(("model", "lowering"), STRAIGHT)
@pytest.mark.slow
def test_a_manager_and_its_files_agree_with_upstream(model, lowering, db):
    built = live_build(model, lowering)
    db.load(built.manager, model="live")
    db.load(built.record, built.program, model="saved")
    upstream = counts(built.delegation["forward"])
    assert counts(db.delegation_info("live")) == counts(db.delegation_info("saved")) == upstream


@pytest.mark.parametrize(("model", "lowering"), [case for case in STRAIGHT if case[1] != "int8"])
@pytest.mark.slow
@pytest.mark.matrix
def test_managers_without_a_record_agree_with_upstream(model, lowering, db):
    edge = lowered(model, lowering)
    upstream = counts(get_delegation_info(edge.exported_program().graph_module))
    db.load(edge, model="before")
    db.load(edge, model="both")
    manager = edge.to_executorch()
    db.load(manager, model="both")
    db.load(manager, model="manager")
    db.load(edge, model="after")
    for name in ("before", "both", "manager", "after"):
        assert counts(db.delegation_info(name)) == upstream, name
