"""The operations and weights in real Core ML blobs."""

import random
from contextlib import suppress

import numpy as np
import pytest

from etdb.ingest.backends import backend_named
from etdb.ingest.backends.coreml.folder import read_folder
from etdb.ingest.decoding.span import FormatError, Span
from tests.support.cases import DATA
from tests.support.coreml import CASES, blobs

CORE_ML = backend_named("CoreMLBackend")
#: The float16 bytes of the CNN's layers. The batch norm is folded into `stem.0`, as a bias.
CNN = {"stem.0": 2 * 448, "a": 2 * 2320, "b": 2 * 2320, "norm": 2 * 32, "fc": 2 * 2720}
PACKAGE = "model.mlpackage/Data/com.apple.CoreML"


def tensors(db, case):
    db.load(CASES / case / "model.etrecord", CASES / case / "model.pte", model="m")
    table = db.size(by="tensor")
    assert table.bytes.sum() == (CASES / case / "model.pte").stat().st_size
    return table.set_index("tensor")


@pytest.mark.parametrize("case", ["cnn", "shared"])
def test_each_layer_gets_its_bytes(db, case):
    table = tensors(db, case)
    in_blob = table[table.dtype == "float16"]
    assert in_blob.groupby("module").bytes.sum().to_dict() == CNN
    assert {"stem.0.weight (folded bias)", "norm.weight", "norm.bias"} < set(in_blob.index)


def test_a_bare_program_gives_the_operations_of_each_method(db):
    db.load(CASES / "shared" / "model.pte", model="m")
    counts = db.delegation(by="backend_op").set_index(["method", "op"])["count"]
    layers = {"conv": 3, "relu": 2, "add": 1, "reduce_mean": 1, "layer_norm": 1, "linear": 1}
    assert counts["forward"].to_dict() == counts["big"].to_dict() == layers | {"cast": 1}
    assert set(db.delegation(by="delegate").target) == {"iOS 18"}
    assert db.size(by="tensor").set_index("tensor").bytes["(p_fc_weight)"] == 2 * 160 * 16
    sizes = {
        method: CORE_ML.read_ops(blobs(CASES / "shared" / "model.pte", method)[0])[0].shape
        for method in ("forward", "big")
    }
    assert sizes == {"forward": (1, 3, 8, 8), "big": (1, 3, 16, 16)}


@pytest.mark.parametrize("case", ["int8_weights", "int8"])
def test_a_quantized_weight_has_its_scales_and_zero_points(db, case):
    table = tensors(db, case)
    own = table[table.module == "fc"]
    assert {name: (row.bytes, row["dtype"]) for name, row in own.iterrows()} == {
        "fc.weight": (2560, "int8"),
        "fc.weight (scales)": (320, "float16"),
        "fc.weight (zero points)": (160, "int8"),
        "fc.bias": (320, "float16"),
    }


def test_packed_and_palettized_weights_have_their_stored_sizes(db):
    table = tensors(db, "packed")
    found = {(row.module, row["dtype"], row.bytes) for _, row in table.iterrows()}
    assert {("table", "int4", 512), ("blocks", "int4", 512), ("palette", "uint4", 256)} < found
    assert table.bytes["table.weight (scales)"] == 2 * 32 * 2
    assert table.bytes[table.index.str.endswith("(palette)")].tolist() == [2 * 16]


def test_a_weight_stays_with_its_layer_whatever_is_folded_into_it(db):
    table = tensors(db, "rewritten")
    assert table.module[table.dtype == "float16"].notna().all()
    for layer in ("scaled", "biased", "up", "lin", "c1"):
        assert table.module[f"{layer}.weight"] == layer
    assert table.module["emb.weight (precomputed)"] == "emb"


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("case", ["cnn", "int8", "rewritten"])
def test_coremltools_reads_the_same_operations_and_weights(case, tmp_path):
    from coremltools.converters.mil.frontend.milproto.load import load
    from coremltools.proto.Model_pb2 import Model

    [blob] = blobs(CASES / case / "model.pte")
    files = read_folder(blob)
    (tmp_path / "weight.bin").write_bytes(files[f"{PACKAGE}/weights/weight.bin"].read())
    model = Model.FromString(files[f"{PACKAGE}/model.mlmodel"].read())
    operations = load(model, model.specificationVersion, str(tmp_path)).functions["main"].operations
    expected = [op for op in operations if not op.op_type.startswith("const")]
    assert [(op.op, op.output_name, op.shape) for op in CORE_ML.read_ops(blob)] == [
        (op.op_type, op.outputs[0].name, op.outputs[0].shape) for op in expected
    ]
    filters = [each for each in CORE_ML.constants(blob) if each.role == "filter"]
    assert len(filters) == sum("weight" in op.inputs for op in expected)
    for found in filters:
        source = expected[found.op_position].weight.op
        stored = source.val if source.op_type == "const" else source.quantized_data
        assert found.data.read() == np.ascontiguousarray(stored.val).tobytes()


#: The first layers of `backends/coreml` as the compiler writes them, with a split and a state.
COMPILED = """program(1.3)
[buildInfo = dict<string, string>({{"coremlc-component-MIL", "3405.2.1"}})]
{
    func other<ios18>(tensor<fp32, [4, 8]> x) {
            tensor<fp32, [4, 8]> y = relu(x = x)[name = string("y")];
        } -> (y);
    func main<ios18>(tensor<fp32, [4, 8]> input_1, state<tensor<fp16, [4, 8]>> cache) {
            string dtype_0 = const()[name = string("dtype_0"), val = string("fp16")];
            tensor<fp16, [4, 8]> input_1_to_fp16 = cast(dtype = dtype_0, x = input_1)[name = \
string("cast_1")];
            tensor<fp16, [8, 8]> p_first_weight_to_fp16 = const()[name = string("w"), val = \
tensor<fp16, [8, 8]>(BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = \
uint64(64)))];
            tensor<fp16, [2]> b = const()[name = string("b"), val = tensor<fp16, [2]>([0x1p-2, 0])];
            tensor<fp16, [4, 8]> linear_0_cast_fp16 = linear(bias = b, weight = \
p_first_weight_to_fp16, x = input_1_to_fp16)[name = string("linear_0_cast_fp16")];
            tensor<fp16, [4, 4]> s_0, tensor<fp16, [4, 4]> s_1 = split(x = linear_0_cast_fp16)\
[name = string("s")];
            tensor<fp16, [?, 8]> c = concat(axis = b, values = (s_1, input_1_to_fp16))[name = \
string("c")];
            write_state(data = c, input = cache)[name = string("write")];
        } -> (c);
}"""
#: Up to iOS 17, a scalar is written as a tensor.
OLDER = COMPILED.replace(" string(", " tensor<string, []>(").replace(
    "uint64(", "tensor<uint64, []>("
)


def compiled_blob(text, folder):
    from executorch.backends.apple.coreml import executorchcoreml

    files = read_folder(blobs(DATA / "backends" / "coreml" / "model.pte")[0])
    (folder / "model.mlmodelc" / "weights").mkdir(parents=True, exist_ok=True)
    (folder / "model.mlmodelc" / "model.mil").write_text(text)
    weights = files[f"{PACKAGE}/weights/weight.bin"].read()
    (folder / "model.mlmodelc" / "weights" / "weight.bin").write_bytes(weights)
    (folder / "debug_info.json").write_bytes(files["debug_info.json"].read())
    return Span.of_bytes(executorchcoreml.flatten_directory_contents(str(folder)))


@pytest.mark.matrix
@pytest.mark.parametrize("text", [COMPILED, OLDER], ids=["ios18", "ios17"])
def test_a_compiled_model_is_read_from_its_text(text, tmp_path):
    blob = compiled_blob(text, tmp_path)
    assert [(op.op, op.debug_handle, op.shape, op.inputs) for op in CORE_ML.read_ops(blob)] == [
        ("cast", 1, (4, 8), ()),
        ("linear", 1, (4, 8), (0,)),
        ("split", None, (4, 4), (1,)),
        ("concat", None, None, (0, 2)),
        ("write_state", None, None, (3,)),
    ]
    [found] = CORE_ML.constants(blob)
    expected = CORE_ML.constants(blobs(DATA / "backends" / "coreml" / "model.pte")[0])[0]
    assert found[1:] == expected[1:] == ("filter", 1, (8, 8), "float16", "p_first_weight")
    assert found.data.read() == expected.data.read()


@pytest.mark.parametrize(
    ("case", "old", "new", "why"),
    [
        ("cnn", b'"sedon"', b'"sedoN"', "does not end with the index"),
        ("shared", b'"key": "c', b'"key": "C', "which the program does not hold"),
        ("shared", b'Name": "big', b'Name": "bag', "no function 'bag'"),
    ],
)
def test_a_blob_that_cannot_be_read_is_counted_whole(db, tmp_path, case, old, new, why):
    content = (CASES / case / "model.pte").read_bytes()
    (tmp_path / "model.pte").write_bytes(content.replace(old, new))
    db.load(tmp_path / "model.pte", model="m")
    assert any(why in warning for warning in db.delegation(by="backend_op").attrs["warnings"])
    assert db.size().bytes.sum() == len(content)


def test_damage_to_any_file_raises_only_a_format_error(tmp_path):
    chance = random.Random(0)
    for blob in blobs(CASES / "packed" / "model.pte")[0], compiled_blob(COMPILED, tmp_path):
        content, parts = blob.read(), [span for _, span in CORE_ML.sections(blob)]
        assert sum(part.size for part in parts) == blob.size
        for _ in range(150):
            changed, part = bytearray(content), chance.choice(parts)
            for _ in range(chance.choice((1, 4))):
                changed[part.offset - blob.offset + chance.randrange(part.size)] = chance.choice(
                    (0, 255, ord("9"), chance.randrange(256))
                )
            for read in CORE_ML.sections, CORE_ML.constants, CORE_ML.read_ops:
                with suppress(FormatError):
                    read(Span.of_bytes(bytes(changed)))
