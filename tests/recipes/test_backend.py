"""The recipe for a new backend: a subclass and its registry line are all that it takes."""

import pytest
import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.backend.canonical_partitioners.all_node_partitioner import AllNodePartitioner
from executorch.exir.backend.test.backend_with_compiler_demo import BackendWithCompilerDemo

from etdb.ingest import backends
from tests.recipes.toy_backend import REGISTRY_LINE
from tests.support.recordings import inner, one_call

OPS = "select op, dtype from backend_op order by position"
PARTS = "select part from byte_range where part is not null order by offset_bytes"


class SinOfSum(torch.nn.Module):
    def forward(self, x, y):
        return torch.sin(x + y)


@pytest.fixture(scope="module")
def export():
    exported = torch.export.export(SinOfSum(), (torch.ones(4), torch.zeros(4)))
    partitioner = AllNodePartitioner(BackendWithCompilerDemo.__name__, [])
    edge = to_edge_transform_and_lower(exported, partitioner=[partitioner], generate_etrecord=True)
    return edge.to_executorch()


@pytest.fixture
def program(export):
    return export.buffer


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setattr(backends, "BACKENDS", backends.BACKENDS | REGISTRY_LINE)


def test_without_its_line_the_delegate_is_counted_but_not_read(db, program):
    db.load(program)
    assert db.sql("select backend from delegate").backend.tolist() == list(REGISTRY_LINE)
    assert db.sql(OPS).empty
    assert db.sql(PARTS).empty


def test_with_its_line_the_blob_is_read(db, program, registered):
    db.load(program)
    assert db.sql(OPS).values.tolist() == [
        ["demo::aten.add.Tensor", "float32"],
        ["demo::aten.sin.default", "float32"],
    ]
    assert db.sql(PARTS).part.tolist() == ["version", "commands"]


def test_a_blob_that_it_cannot_read_does_not_stop_the_load(db, program, registered):
    db.load(program.replace(b"version:", b"garbled:"))
    [note] = db.sql("select note from delegate").note
    assert note == "its blob cannot be read: it does not start with a version"


def test_with_its_line_its_events_are_tied_to_operators(db, export, registered):
    db.load(
        export, one_call([inner("op 0", 1_000_000, 1_200_000), inner("op 1", 1_200_000, 1_700_000)])
    )
    times = db.latency(by="operator").set_index("operator").mean_ms
    assert times[["aten_add_tensor", "aten_sin_default"]].tolist() == pytest.approx([0.2, 0.5])


def test_events_that_do_not_fit_stay_unattributed(db, export, registered):
    db.load(export, one_call([inner("op 1", 1_200_000, 1_700_000)]))
    [note] = db.sql("select note from event where note is not null").note
    assert note == "it did not write one event for each operation"
