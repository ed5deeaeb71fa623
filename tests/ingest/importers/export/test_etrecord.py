import json
import random
import re
import zipfile
from collections import Counter
from fractions import Fraction

import pytest
import torch
from executorch.devtools import generate_etrecord
from executorch.exir import to_edge

from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.export.etrecord import read_record
from etdb.ingest.records.graph import MappedInstruction, Record
from tests.support.cases import DATA, expected
from tests.support.models import Mlp
from tests.support.record_files import EDGE, export_at, holds, members, record_of, saved, zipped

CASES = sorted(path.parent.name for path in DATA.glob("*/model.etrecord"))
AFTER_LOWERING = ("lowered_record", "extra/after_lowering.etrecord")


def places(record):
    return [(export.stage, export.method) for export in record.exports]


@pytest.mark.parametrize("case", CASES)
def test_every_field_holds_its_type(case):
    record = record_of(case)
    assert record.exports
    assert holds(record, Record)


@pytest.mark.parametrize("case", [case for case in CASES if expected(case).get("delegation")])
def test_nodes_add_up_to_what_executorch_counted(case):
    record = record_of(case)
    graphs = {export.method: export.graph for export in record.exports if export.stage == "edge"}
    for method, graph in graphs.items():
        wanted = {
            op: sum(pair) for op, pair in expected(case)["delegation"][method]["by_op"].items()
        }
        found = Counter(re.sub(r"_\d+$", "", node.name) for node in graph.nodes)
        found["getitem"] = sum(node.getitem_count for node in graph.nodes)
        # Each delegate of the 0.4 case, which records no counts, has one output.
        found["getitem"] += sum(i.output_count or 1 for i in record.maps[method] if i.backend)
        assert +found == wanted
    assert graphs


@pytest.mark.parametrize(
    ("case", "wanted"),
    [
        ("cnn_xnnpack", [("aten", "forward"), ("edge", "forward")]),
        ("arm_select_tosa_int", [("quantized", "forward"), ("edge", "forward")]),
        ("multi_method", [("edge", "decode"), ("edge", "encode")]),
        ("renamed_method", [("edge", "predict")]),
        ("et0.4.0_cnn", [("edge", "forward")]),
    ],
)
def test_stages_and_methods(case, wanted):
    assert places(record_of(case)) == wanted


@pytest.mark.parametrize(
    ("handle_map", "method"),
    [
        ({"predict": {"0": 1}, "get_size": {}}, "predict"),
        ({"a": {"0": 1}, "forward": {"0": 1}}, "forward"),
        ({"a": {"0": 1}, "b": {"0": 1}}, None),
        ({}, None),
    ],
)
def test_unnamed_graphs_take_their_method_from_the_maps(handle_map, method):
    graph = members("addmul_demo")[EDGE]
    names = ["exported_program", "edge_dialect_exported_program", "mine/forward"]
    contents = {"ETRECORD_V0": b"", "debug_handle_map": handle_map, **dict.fromkeys(names, graph)}
    assert places(read_record(zipped(contents))) == [(s, method) for s in ("aten", "edge", "mine")]


def test_a_method_may_be_named_like_a_companion():
    contents = members("multi_method")
    renamed = {name.replace("encode", "get_constants"): data for name, data in contents.items()}
    assert places(read_record(zipped(renamed))) == [("edge", "decode"), ("edge", "get_constants")]


def test_a_fresh_record_with_extra_graphs_and_its_weights(tmp_path):
    model = Mlp()
    exported = torch.export.export(model, model.example_inputs())
    path = tmp_path / "model.etrecord"
    extras = {"mine": exported, "final": exported}
    edge, program = to_edge(exported), to_edge(exported).to_executorch()
    generate_etrecord(path, edge, program, extra_recorded_export_modules=extras)
    record = read_record(Span.of_file(path))
    assert places(record) == [(stage, "forward") for stage in ("edge", "extra_final", "mine")]
    weights = export_at(record, "edge").weights
    assert {name: tensor.data.read() for name, tensor in weights.items()} == {
        name: tensor.numpy().tobytes() for name, tensor in model.state_dict().items()
    }
    assert all(tensor.data.path == path.resolve() for tensor in weights.values())


def test_maps():
    first, second, _ = record_of("addmul_demo").maps["forward"]
    assert first == MappedInstruction(0, [1, 2], "BackendWithCompilerDemo", 1, {"1": [1], "2": [2]})
    assert second == MappedInstruction(1, [3])


def test_a_record_may_hold_no_graph_and_null_handles():
    handles = {"forward": {"10": [4, None, 4], "2": None}}
    assert read_record(zipped({"ETRECORD_V0": b"", "debug_handle_map": handles})) == Record(
        [], {"forward": [MappedInstruction(2, []), MappedInstruction(10, [4, 4])]}
    )


def test_a_record_saved_after_lowering_agrees_with_the_live_graph():
    graph = export_at(record_of(*AFTER_LOWERING), "lowered").graph
    found = {(None, None, node.name, node.debug_handle) for node in graph.nodes} | {
        (body.name, body.backend, node.name, node.debug_handle)
        for call in graph.nodes
        for body in call.subgraphs
        for node in body.nodes
    }
    live = json.loads((DATA / "lowered_record/extra/live.json").read_bytes())["nodes"]["forward"]
    assert found == {
        (node["delegate"], node["backend"], node["name"], node["debug_handle"])
        for node in live
        if node["target"] != "getitem"
    }
    assert sum(node.getitem_count for node in graph.nodes) == 3
    assert graph.nodes[0].op == "higher_order.executorch_call_delegate"
    assert graph.nodes[0].arguments == {
        "lowered_module_0": {"graph": "lowered_module_0"},
        "delegate_arg_0": {"value": "input_1"},
    }


def test_zipping_again_changes_nothing():
    contents = {"my record/": b"", "my record/.DS_Store": b"\0"}
    for name, data in reversed(members("cnn_xnnpack").items()):
        contents |= {f"my record/{name}": data, f"__MACOSX/my record/._{name}": b"\0"}
    records = record_of("cnn_xnnpack"), read_record(zipped(contents, zipfile.ZIP_DEFLATED))
    for export in (export for record in records for export in record.exports):
        export.weights = {name: tensor.data.read() for name, tensor in export.weights.items()}
    for case in (case for record in records for cases in record.cases.values() for case in cases):
        case.inputs = [tensor.data.read() for tensor in case.inputs]
        case.expected_outputs = [tensor.data.read() for tensor in case.expected_outputs]
    assert records[0] == records[1]


def test_refused_weights_are_left_out_with_one_warning(caplog):
    contents = members("addmul_demo")
    contents[f"{EDGE}_state_dict"] = saved({"odd": Fraction(1, 3), "plain": torch.ones(2)}).read()
    contents["exported_program_constants"] = b"not a pickle"
    assert list(export_at(read_record(zipped(contents)), "edge").weights) == ["plain"]
    (message,) = caplog.messages
    assert "'exported_program_constants'" in message
    assert "and 1 more" in message


def test_damage_names_the_member():
    contents = members("addmul_demo")
    with pytest.raises(FormatError, match=f"damaged graph '{EDGE}': not valid JSON"):
        read_record(zipped(contents | {EDGE: contents[EDGE][:500]}))
    with pytest.raises(FormatError, match="nested too deeply"):
        read_record(zipped(contents | {"delegate_map": b"[" * 1_000_000}))


ODD_VALUES = [
    *(None, True, -1, 2**70, 1.5, float("nan"), "", "x", "a\0\ud800", "9" * 30, [], {}, [[]]),
    *([None], {"as_new": 1}, {"as_none": []}, {"as_int": 1}, {"as_tensor": {"name": "x"}}),
]


def slots(document):
    """Each (container, key) in a JSON document."""
    for key in document if isinstance(document, dict) else range(len(document)):
        yield document, key
        if isinstance(document[key], dict | list):
            yield from slots(document[key])


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (("control_flow",), EDGE),
        (("dynamic_shapes",), EDGE),
        (("et0.4.0_cnn",), "edge_dialect_exported_program"),
        (AFTER_LOWERING, EDGE),
        (("addmul_demo",), "delegate_map"),
        (("addmul_demo",), "debug_handle_map"),
    ],
)
def test_mutated_json_is_read_soundly_or_refused(source, name):
    document = json.loads(members(*source)[name])
    choices = list(slots(document))
    rng = random.Random(0)
    refused = 0
    for _ in range(250):
        container, key = rng.choice(choices)
        original, container[key] = container[key], rng.choice(ODD_VALUES)
        try:
            assert holds(read_record(zipped({"ETRECORD_V0": b"", name: document})), Record)
        except FormatError:
            refused += 1
        container[key] = original
    assert 0 < refused < 250
