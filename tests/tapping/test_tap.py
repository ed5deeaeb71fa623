"""`etdb.tap`, and faults inside one XNNPACK delegate that only the real runtime has."""

import re
import struct
from functools import cache

import numpy as np
import pytest
import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from executorch.devtools.etdump import serialize as etdump
from executorch.exir._serialize._program import deserialize_pte_binary
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import etdb
from tests.support import runtime
from tests.support.exports import Build
from tests.tapping.lowering import Accumulator, lower, net_and_input

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("run_in_process")]

NET, X = net_and_input()
#: Not the example input, which the record holds.
OTHER = X.flip(-1).contiguous()
FUSED = "block.conv1 (fused with block.bn1 and block.act1)"


@cache
def exported(kind):
    if kind == "float":
        return torch.export.export(NET, (X,))
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    module = torch.export.export(NET, (X,)).module()
    prepared = prepare_pt2e(module, xnnpack.XNNPACKQuantizer().set_global(config))
    prepared(X), prepared(OTHER)
    return torch.export.export(convert_pt2e(prepared), (X,))


@cache
def tapped(kind, pattern="*"):
    return etdb.tap(exported(kind), pattern)


@cache
def files(kind, pattern="*"):
    return lower(tapped(kind, pattern) if pattern else exported(kind))


def with_reversed_weight(kind, layer, pattern="*", sign=1):
    """Reverse a weight in the .pte. With its sign kept, its sorted elements are the record's."""
    record, program = files(kind, pattern)
    dtype = np.dtype("float32" if kind == "float" else "int8")
    size = NET.get_submodule(layer).weight.numel() * dtype.itemsize
    buffers = deserialize_pte_binary(program).named_data.buffers
    # An int8 weight may be as large as some layer's float scales, or its int32 bias.
    [weight] = [b for b in buffers if len(b) == size and (kind == "float" or is_int8(b, layer))]
    return record, program.replace(weight, (sign * np.frombuffer(weight, dtype)[::-1]).tobytes())


def is_int8(data, layer):
    rows = np.frombuffer(data, "int8").reshape(len(NET.get_submodule(layer).weight), -1)
    return (abs(rows.astype(int)).max(axis=1) >= 127).all()


def accuracy(db, *sources):
    db.load(*sources, model="m")
    db.run(inputs=[OTHER], intermediates=True)
    return db.accuracy()


def only_outputs(dump):
    """The dump that a runtime writes when it logs only the program's outputs."""
    content = etdump.deserialize_from_etdump_flatcc(dump)
    for block in content.run_data:
        block.events = [
            event
            for event in block.events or ()
            if not event.debug_event or event.debug_event.debug_entry.output
        ]
    data = etdump.serialize_to_etdump_flatcc(content)
    return struct.pack("<I", len(data)) + data


@pytest.mark.parametrize(
    ("kind", "layer", "cause"),
    [
        ("float", "block.conv1", FUSED),
        ("float", "block.conv2", "block.conv2 (fused with block.bn2)"),
        ("float", "stem", "stem"),
        ("float", "head", "head"),
        ("int8", "block.conv1", "block.conv1"),
        ("int8", "block.conv2", "block.conv2"),
        ("int8", "head", "head"),
    ],
)
def test_the_faulty_layer_inside_a_delegate_is_named(db, kind, layer, cause):
    rows = accuracy(db, *with_reversed_weight(kind, layer))
    assert rows.attrs["headline"] == f"Cause: {cause}, in XnnpackBackend 0"
    assert list(rows[rows.cause].module) == [layer]
    assert rows[rows.cause].own_error.item() > 0.1 > rows[~rows.cause].own_error.max()


def test_an_int8_weight_that_differs_from_the_records_is_named_without_taps(db):
    rows = accuracy(db, *with_reversed_weight("int8", "block.conv2", pattern=None, sign=-1))
    assert any("differ from the record's: block.conv2.weight" in s for s in rows.attrs["lines"])


def test_taps_hold_the_modules_values_and_the_original_is_unchanged():
    program = torch.export.export(NET, (X,))
    before = str(program), str(program.module_call_graph)
    returned = etdb.tap(program, ["block.conv2"]).module()(X)
    assert (str(program), str(program.module_call_graph)) == before
    block = NET.block
    inner = block.act1(block.bn1(block.conv1(NET.stem(X))))
    wanted = {"block.act1": inner, "block.bn2": block.bn2(block.conv2(inner)), "x": X}
    torch.testing.assert_close(returned, {"outputs": NET(X), "etdb_taps": wanted})


def test_a_wrong_clamp_is_found(db):
    record, program = files("float")
    six = struct.pack("<f", 6)
    assert program.count(six) == 1
    rows = accuracy(db, record, program.replace(six, struct.pack("<f", 0.5)))
    assert rows.attrs["headline"] == f"Cause: {FUSED}, in XnnpackBackend 0"


@pytest.mark.parametrize("kind", ["float", "int8"])
def test_a_sound_build_keeps_its_layers_in_one_delegate_and_passes_with_caveats(db, kind):
    rows = accuracy(db, *files(kind))
    assert re.match(r"No cause: .*all \d+ operators.*can change fusion", rows.attrs["headline"])
    assert len(db.sql("select * from delegate")) == 1
    assert list(db.sql("select op from operator where not is_delegated").op) == [
        "aten.alias_copy.default"  # Of the input.
    ]
    assert any("is a tapped build" in each for each in db.latency().attrs["warnings"])


@pytest.mark.parametrize("kind", ["float", "int8"])
def test_a_devices_dump_of_the_outputs_alone_is_enough(db, kind):
    record, program = with_reversed_weight(kind, "block.conv2")
    dump, buffer = runtime.log_values(program, [("forward", (OTHER,))])
    db.load(record, program, only_outputs(dump), debug_buffer=buffer, model="m")
    assert db.sql("select * from logged_value where instruction_position is not null").empty
    assert re.match(r"Cause: block.conv2\b.*, in XnnpackBackend 0", db.accuracy().attrs["headline"])


def test_taps_are_told_apart_beside_state_and_dynamic_shapes(db):
    torch.manual_seed(0)
    shapes = [{0: torch.export.Dim("rows", max=8)}]
    program = torch.export.export(Accumulator(), (torch.randn(3, 4),), dynamic_shapes=shapes)
    db.load(*lower(etdb.tap(program, "*")), model="m")
    db.run(inputs=[torch.randn(5, 4)])
    rows = db.accuracy()
    assert rows.attrs["headline"].startswith("No cause: ")
    assert list(rows.node) == [
        "copy of x",
        "first",
        "aten_add_tensor_1",
        "second",
    ]


def test_two_runs_of_tapped_builds_are_compared_layer_by_layer(db):
    for name, sources in ("good", files("float")), ("bad", with_reversed_weight("float", "stem")):
        db.load(*sources, model=name)
        db.run(name, inputs=[OTHER])
    assert db.accuracy("bad", "good").attrs["headline"] == "Cause: stem, in XnnpackBackend 0"


def test_a_region_gives_the_call_that_divides_it(db):
    rows = accuracy(db, *with_reversed_weight("float", "block.conv1", "head"))
    assert rows.attrs["headline"].startswith("Cannot name one layer")
    assert "stem" in rows.attrs["suspects"] and "head" not in rows.attrs["suspects"]
    assert 'etdb.tap(program, modules=["stem", "block.*"' in rows.attrs["lines"][2]


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("expects_taps", [False, True])
def test_a_bundle_is_judged_on_the_models_own_outputs(db, has_record, expects_taps):
    def with_taps(x):
        return torch.utils._pytree.tree_leaves(tapped("float").module()(x))

    record, program = files("float")
    made = Build({}, 0, record, program, (), b"")
    bundle = made.bundle({"forward": [(OTHER,)]}, {"forward": with_taps if expects_taps else NET})
    db.load(bundle, *[record] * has_record, model="m")
    assert list(db.run().verdict) == ["passed"]
    assert db.accuracy().attrs["headline"].startswith("No cause: ")


@pytest.mark.parametrize(
    ("make", "modules", "words"),
    [
        (exported, ["stem", "blok.conv1"], r"matches 'blok.conv1'; the nearest are block.conv1, "),
        (exported, [], "give the paths"),
        (tapped, "stem", "tapped already"),
        (lambda _: NET, "stem", "not a Net"),
    ],
)
def test_what_cannot_be_tapped_is_refused(make, modules, words):
    with pytest.raises(etdb.UsageError, match=words):
        etdb.tap(make("float"), modules)
