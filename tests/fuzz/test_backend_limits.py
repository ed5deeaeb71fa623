"""The limits in docs/limits.md on backends' blobs and events."""

import json

import pytest

from etdb.ingest.backends import backend_named, base
from etdb.ingest.backends.base import EventMismatchError
from etdb.ingest.backends.vulkan.alignment import calls_of_shaders
from etdb.ingest.backends.xnnpack.alignment import EventSlot, align
from etdb.ingest.backends.xnnpack.names import read_name
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.records.program import BackendOp
from tests.fuzz import bad_files as bad

pytestmark = pytest.mark.sqlite_only


def core_ml_blob(program="func main<ios18>() {", padding=0, name="model.mil"):
    """A compiled model that is only its text, with an index that `padding` makes longer."""
    file = {"kind": 0, "dataRegion": {"offset": 0, "size": len(program)}}
    folders = [{"kind": 1, "children": {name: 0}}, {"kind": 1, "children": {"m": 1}}]
    index = json.dumps({"nodes": [file, *folders], "more": [0] * (padding // 3)})
    return (program + index[::-1]).encode()


@pytest.mark.parametrize(("calls", "unread"), [(3, 0), (100, 100)])
def test_a_long_index_of_core_ml_is_not_read_very_many_times(db, calls, unread):
    db.load(bad.delegating(core_ml_blob(padding=200_000), calls, backend="CoreMLBackend"))
    assert (
        db.sql("select count(note) as n from delegate where note like '%not read%'").n[0] == unread
    )


@pytest.mark.parametrize(
    ("more", "cause"),
    [({"padding": 300_000}, "does not end with the index"), ({"name": "a" * 1001}, "too long")],
)
def test_core_ml_s_index(more, cause):
    read_ops = backend_named("CoreMLBackend").read_ops
    assert read_ops(Span.of_bytes(core_ml_blob())) == []
    with pytest.raises(FormatError, match=cause):
        read_ops(Span.of_bytes(core_ml_blob(**more)))


def _align_xnnpack(count):
    slots = [EventSlot(node, frozenset({"add"})) for node in range(count)]
    return align([read_name(f"Unknown #{number}") for number in range(count)], slots)


def _align_vulkan(count):
    return calls_of_shaders(["concat"] * count, [BackendOp("aten.cat.default")] * count)


@pytest.mark.parametrize("aligned", [_align_xnnpack, _align_vulkan])
def test_events_that_fit_a_blob_in_very_many_ways(monkeypatch, aligned):
    monkeypatch.setattr(base, "MAX_PAIRINGS", 10_000)
    assert [len(options) for options in aligned(20)] == [1] * 20
    with pytest.raises(EventMismatchError, match="too many ways"):
        aligned(5000)
