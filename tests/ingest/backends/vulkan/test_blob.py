"""The calls and weights in Vulkan blobs."""

import hashlib
import io
import struct
import zipfile

import pytest

import etdb
from etdb.ingest.backends.vulkan.blob import read_constants
from etdb.ingest.decoding.span import Span
from tests.ingest.backends.vulkan import recordings as r


def weights(db):
    rows = db.sql(
        "SELECT weight_name, module, dtype, sha256 FROM byte_use"
        " WHERE backend_op_position IS NOT NULL"
    )
    return rows.set_index("weight_name")


def test_a_bare_program_gives_its_calls(db):
    db.load(r.path("twins", "model.pte"))
    rows = db.delegation(by="backend_op").set_index("op")
    assert rows["count"][["aten.convolution.default", "aten.linear.default"]].tolist() == [2, 2]
    assert set(rows.index) == {origin["call"] for origin in r.origins("twins").values()}
    assert set(rows["dtype"]) == {"float16"}


def test_weights_that_were_cast_or_folded_are_named_by_their_calls(db):

    import torch

    db.load(*r.files("twins", "model.etrecord", "model.pte"))
    found = weights(db)
    with zipfile.ZipFile(r.path("twins", "model.etrecord")) as record:
        saved = record.read("exported_program_state_dict")
    state = torch.load(io.BytesIO(saved), weights_only=True)
    for layer in ("left", "right", "boxes", "scores"):
        for name in (f"{layer}.weight", f"{layer}.bias"):
            half = state[name].detach().half().numpy().tobytes()
            assert found["sha256"][name] == hashlib.sha256(half).hexdigest()
    assert found["module"][["stem.weight", "stem.weight (folded bias)"]].tolist() == ["stem"] * 2
    assert db.size(by="module").set_index("module")["bytes"]["stem"] == 2 * (8 * 4 * 9 + 8)


@pytest.mark.parametrize(
    ("case", "layer", "dtype", "parts"),
    [
        ("llama", "layers.0.attention.wk", "int4", ["weight (scales)", "weight (sums)"]),
        ("int8", "fc", "int8", ["weight (scales)", "weight (sums)", "bias"]),
        ("weight_only", "down", "int8", ["weight (scales)", "bias"]),
    ],
)
def test_a_quantized_layer_has_all_its_constants(db, case, layer, dtype, parts):
    db.load(*r.files(case, "model.etrecord", "model.pte"))
    found = weights(db)
    assert found["dtype"][f"{layer}.weight"] == dtype
    own = found.index[found["module"] == layer]
    assert set(own) == {f"{layer}.{part}" for part in ("weight", *parts)}
    assert found["module"].notna().all()


@pytest.mark.parametrize(
    ("mark", "offset", "data", "cause"),
    [
        (b"VK00", 0, b"VK99", "not a Vulkan graph of a version"),
        (b"VH00", 10, struct.pack("<I", 1 << 30), "cut short"),
    ],
)
def test_a_blob_that_cannot_be_read_still_loads(db, mark, offset, data, cause):
    program = bytearray(r.path("weight_only", "model.pte").read_bytes())
    start = program.index(mark) + offset
    program[start : start + len(data)] = data
    db.load(bytes(program))
    assert cause in db.sql("SELECT note FROM delegate")["note"].item()
    assert db.size(by="module")["bytes"].sum() == len(program)


def test_the_record_of_another_model_is_refused(db):
    with pytest.raises(etdb.MismatchError, match=r"holds a et_vk\.q8ta_conv2d"):
        db.load(r.path("weight_only", "model.etrecord"), r.path("int8", "model.pte"))


def test_weights_inside_the_blob_are_found_as_early_releases_store_them():
    import torch
    from executorch.backends.vulkan.serialization import vulkan_graph_schema as schema
    from executorch.backends.vulkan.serialization.vulkan_graph_serialize import (
        serialize_vulkan_graph,
    )

    def tensor(shape, constant=-1):
        return schema.VkValue(schema.VkTensor(schema.VkDataType.FLOAT32, shape, constant, -1))

    weight, bias = torch.arange(6.0).reshape(2, 3), torch.tensor([7.0, 8.0])
    values = [tensor([2, 3], 0), tensor([2], 1), tensor([1, 3]), tensor([1, 2])]
    chain = [schema.OperatorCall(0, "aten.linear.default", [2, 0, 1, 3])]
    graph = schema.VkGraph("0", chain, values, [2], [3], [], [])
    blob = Span.of_bytes(serialize_vulkan_graph(graph, [weight, bias], []))
    assert {found.role: found.data.read() for found in read_constants(blob)} == {
        "filter": weight.numpy().tobytes(),
        "bias": bias.numpy().tobytes(),
    }
