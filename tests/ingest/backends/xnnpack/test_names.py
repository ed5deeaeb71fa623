"""The names of XNNPACK's events and nodes, against ExecuTorch's own library and schema."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from etdb.ingest.backends.xnnpack import Xnnpack, blob, kinds, names
from etdb.ingest.records.program import BackendOp
from tests.support.cases import DATA

EXECUTORCH = Path(find_spec("executorch").submodule_search_locations[0])


def test_a_packed_int8_kernel_is_not_taken_for_a_float_one(db):
    db.load(DATA / "backends" / "xnnpack_sme2")
    assert db.latency(by="method")["count"].tolist() == [3]
    assert db.latency(by="event")["name"].str.contains("PQS8").sum() == 2


def test_every_name_in_the_installed_library_is_known():
    [library] = EXECUTORCH.glob("lib/libexecutorch_backend_xnnpack.*")
    shape = rb"(?<=\0)([A-Z][\w -]+ \(N[A-Z0-9]+(?:, \w+)*\)|Invalid \w+ Op)\0"
    found = {name.decode() for name in re.findall(shape, library.read_bytes())}
    assert len(found) > 150
    for name in found:
        event = names.read_name(f"{name} #1")
        assert event.operator in names.OPERATORS, name
        assert len(event.types) == len(set(name.rstrip(")").split(", ")[1:])), name


def test_every_node_and_type_of_the_installed_schema_is_known():
    schema = (EXECUTORCH / "backends/xnnpack/serialization/schema.fbs").read_text(encoding="utf-8")
    union = re.search(r"union XNodeUnion \{(.*?)\}", schema, re.DOTALL)[1]
    nodes = re.findall(r"^\s*XNN(\w+)", union, re.MULTILINE)
    assert nodes == [node for node, _ in blob._NODES]
    assert set(nodes) == kinds.KINDS.keys()
    assert kinds.WRITTEN <= names.OPERATORS
    assert re.findall(r"xnn_datatype_(\w+) = [1-9]", schema) == list(blob._DTYPES[1:])


@pytest.mark.parametrize(
    ("kernel", "dtype", "contradiction"),
    [
        ("Fully Connected (NC, PF32) GEMM", "fp32", None),
        ("Fully Connected (NC, PF32) GEMM", "qint8", "floating-point"),
        ("Fully Connected (NC, PQS8, QC8W) GEMM", "fp32", "quantized kernels"),
        ("Fully Connected (NC, F32, QC8W) GEMM", "fp32", None),  # Only its weights are quantized.
        ("Fully Connected (NC, XQ3, QC8W) GEMM", "qint8", None),
        ("Fully Connected (NC, XQ3, QC8W) GEMM", "fp32", None),
        ("Fully Connected (NC, QS8) GEMM", "unknown(15)", None),
        ("Dense Layer (NC, F32)", "qint8", None),
        ("Softmax (NC, F32)", "fp32", "ran 0 convolutions"),
    ],
)
def test_only_what_is_known_can_contradict_a_blob(kernel, dtype, contradiction):
    events = [f"{kernel} #{number}" for number in (1, 2, 3)]
    found = Xnnpack().contradiction(events, [BackendOp("FullyConnected", 1, dtype)] * 3)
    assert contradiction in found if contradiction else found is None
