import io
import json
import math
import operator
import re
import zipfile

import msgspec
import pytest
import sympy
import torch
from executorch.exir import to_edge
from executorch.exir.serde.serialize import serialize
from torch.utils._sympy.functions import FloorDiv

from etdb.ingest.decoding.layout import pt2_dtype, record_dtype
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.export.graph_document import parse_program
from etdb.ingest.importers.export.graph_json import MAX_DEPTH, read_export
from etdb.ingest.importers.export.graph_metadata import ancestors, module_stack
from etdb.ingest.importers.export.symbols import readable
from etdb.ingest.records.graph import GraphOutput, Value
from tests.support import models
from tests.support.record_files import EDGE, export_at, members, record_of


def graph_of(document):
    data = document if isinstance(document, bytes) else json.dumps(document).encode()
    return read_export(Span.of_bytes(data), "edge", record_dtype).graph


def bare_graph(*arguments):
    inputs = [{"name": "", "arg": argument} for argument in arguments]
    node = {"target": "torch.ops.mine.op.default", "inputs": inputs, "outputs": []}
    return {"inputs": [], "outputs": [], "nodes": [node]}


def op_types(graph):
    return [re.sub(r"_\d+$", "", node.name) for node in graph.nodes]


@pytest.mark.parametrize("model", [models.Cnn, models.MultiOutput, models.Dynamic])
def test_graphs_agree_with_the_live_ones(model):
    module = model().eval()
    shapes = getattr(module, "dynamic_shapes", None)
    aten = torch.export.export(module, module.example_inputs(), dynamic_shapes=shapes)
    for program in (aten, to_edge(aten).exported_program()):
        document = json.loads(serialize(program).exported_program)
        graph = graph_of(document)
        calls = [node for node in program.graph.nodes if node.op == "call_function"]
        operators = [node for node in calls if node.target is not operator.getitem]
        for node, live in zip(graph.nodes, operators, strict=True):
            assert node.name == live.name
            assert node.debug_handle == live.meta.get("debug_handle")
            assert {name for _, name in node.inputs} == {n.name for n in live.all_input_nodes}
            assert node.getitem_count == sum(n.target is operator.getitem for n in live.users)
        for live in program.graph.nodes:
            if isinstance(tensor := live.meta.get("val"), torch.Tensor) and live.op != "output":
                value = graph.values[live.name]
                assert f"torch.{value.dtype}" == str(tensor.dtype)
                assert list(map(str, value.shape)) == list(map(str, tensor.shape))
        parameters = {
            v.name: v.qualified_name for v in graph.values.values() if v.kind == "parameter"
        }
        assert parameters == program.graph_signature.inputs_to_parameters

        for node in document["graph_module"]["graph"]["nodes"]:
            del node["name"]  # As before 1.0.
        unnamed = graph_of(document)
        assert op_types(unnamed) == op_types(graph)
        assert len({node.name for node in unnamed.nodes}) == len(graph.nodes)


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x, step):
        self.total.add_(step)
        return torch.full_like(x, -torch.inf, dtype=torch.float16), 7


def test_mutated_buffers_and_literals():
    program = torch.export.export(Counting(), (torch.ones(2), 3)).run_decompositions({})
    graph = graph_of(serialize(program).exported_program)
    assert list(graph.values.values())[:3] == [
        Value("b_total", "buffer", "float32", (2,), "total"),
        Value("x", "input", "float32", (2,)),
        Value("step", "input", "int", literal="3"),
    ]
    assert graph.outputs == [
        GraphOutput("add", role="buffer_mutation", target="total"),
        GraphOutput("full_like"),
        GraphOutput(None, "7"),
    ]
    assert graph.nodes[-1].arguments["fill_value"] == {"float": "-inf"}
    assert graph.nodes[-1].arguments["dtype"] == {"dtype": "float16"}


def test_a_pt2_graph_with_symbols():
    module = models.Dynamic()
    program = torch.export.export(
        module, module.example_inputs(), dynamic_shapes=module.dynamic_shapes
    )
    torch.export.save(program, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("models/model.json"))
        export = read_export(Span.of_bytes(archive.read(name)), "aten", pt2_dtype)
    (symbol,) = map(str, program.range_constraints)
    assert export.ranges == {symbol: (2, 16)}
    assert export.graph.values[export.graph.outputs[0].value].shape == (f"2*{symbol}", 3)


def test_the_unions_and_tensors_of_2023_read_the_same():
    def widen(item):
        if "sizes" in item:
            return {"meta": item}
        is_union = len(item) == 1 and next(iter(item)).startswith("as_")
        return {"as_none": None, "as_expr": None, **item} if is_union else item

    document = members("multi_output")[EDGE]
    assert graph_of(json.loads(document, object_hook=widen)) == graph_of(document)


def test_branches_and_bodies():
    nodes = export_at(record_of("control_flow"), "edge").graph.nodes
    assert {n.op: [(g.name, op_types(g)) for g in n.subgraphs] for n in nodes if n.subgraphs} == {
        "higher_order.cond": [
            ("submodule_0", ["aten_tan_default", "aten_sigmoid_default"]),
            ("submodule_1", ["aten_cumsum_default"]),
        ],
        "higher_order.map_impl": [("submodule_2", ["aten_erf_default", "aten_add_tensor"])],
    }
    assert [node.getitem_count for node in nodes if node.subgraphs] == [1, 1]


def test_nesting_is_limited():
    graph = bare_graph()
    for _ in range(MAX_DEPTH + 1):
        graph = bare_graph({"as_graph": {"name": "body", "graph": graph}})
    with pytest.raises(FormatError, match="nested more than"):
        graph_of({"graph_module": {"graph": graph}})


@pytest.mark.parametrize(
    ("saved", "plain"),
    [
        ({"as_novelty": {"a": 1}}, {"text": '{"as_novelty": {"a": 1}}'}),
        ({"as_floats": [0.5, "NaN"]}, [0.5, {"float": "nan"}]),
        ({"as_int": 2**64}, {"text": str(2**64)}),
        ({"as_string": "a\0\ud800"}, "a\ufffd\ufffd"),
        ({"as_device": {"type": "cuda", "index": 0}}, {"device": "cuda:0"}),
        ({"as_memory_format": 2}, {"memory_format": "channels_last"}),
        ({"as_sym_ints": [{"as_name": "n"}, {"as_int": 2}]}, [{"value": "n"}, 2]),
        ({"as_optional_tensors": [{"as_none": []}, {"as_tensor": "x"}]}, [None, {"value": "x"}]),
    ],
)
def test_arguments(saved, plain):
    graph = graph_of({"graph_module": {"graph": bare_graph(saved)}})
    assert graph.nodes[0].arguments == {"0": plain}
    assert all(name in graph.values for _, name in graph.nodes[0].inputs)


@pytest.mark.parametrize("key", ["L__self__cells.0,1", "L__self___cells_0_1"])
def test_a_module_whose_name_has_a_comma(key):
    assert module_stack(f"{key},cells.0,1,a.Cell") == (("cells.0,1", "a.Cell", 0),)


@pytest.mark.parametrize("key", ["L__self__heads.a;b", "140247660730256"])
def test_a_module_whose_name_has_a_semicolon(key):
    assert module_stack(f"L,,a.Net;{key},heads.a;b,a.Head;{key}.0,heads.a;b.0,a.Cell") == (
        ("", "a.Net", 0),
        ("heads.a;b", "a.Head", 0),
        ("heads.a;b.0", "a.Cell", 0),
    )


def test_module_stacks():
    assert module_stack("L,,a.Net;k@1,b.0@1,a.Pair[int, str];s(0, 2),c.slice(0, 2).1,a.B") == (
        ("", "a.Net", 0),
        ("b.0", "a.Pair[int, str]", 1),
        ("c.slice(0, 2).1", "a.B", 0),
    )
    assert module_stack(",".join(["_empty_nn_module_stack_from_metadata_hook"] * 3)) == ()


def test_ancestors_come_nearest_first_and_are_spelt_like_operators():
    def source(name, target, *parents):
        return {"name": name, "target": target, "from_node": parents}

    far = source("é", "<built-in function mul>", source("a", "aten.linear.default"))
    tree = [
        source("a", "EDGE_DO_NOT_DECOMP.linear.default", far),
        source("b", "<EdgeOpOverload: aten.add.Tensor>: schema = aten::add.Tensor(int[] a)"),
    ]
    assert ancestors(json.dumps(tree)) == (
        ("a", "aten.linear.default"),
        ("b", "aten.add.Tensor"),
        ("é", "operator.mul"),
    )


def test_edge_nodes_lead_back_to_the_exported_ones():
    record = record_of("cnn_xnnpack")
    exported = {(node.name, node.op) for node in export_at(record, "aten").graph.nodes}
    assert all(exported & set(node.ancestors) for node in export_at(record, "edge").graph.nodes)


A, B = sympy.symbols("s0 s1", integer=True, positive=True)


@pytest.mark.parametrize(
    "expression",
    [
        A,
        2 * A,
        A - 1,
        A - B,
        A * (B + 1),
        A**2,
        sympy.Max(A, B),
        A / 2,
        A >= 2 * B,
        FloorDiv(A + 1, 2 * B),
    ],
    ids=str,
)
def test_srepr_becomes_an_equal_expression(expression):
    written = readable(sympy.srepr(expression))
    assert "Symbol" not in written
    sizes = {"s0": 21, "s1": 4}
    assert sympy.sympify(written).subs(sizes) == expression.subs({A: 21, B: 4})


@pytest.mark.parametrize("text", ["2*s27", "Symbol(", "Integer(" * 900 + ")" * 900], ids=len)
def test_other_expressions_are_kept(text):
    assert readable(text) == text


def test_infinite_numbers_leave_a_graph_to_the_quick_parser_and_text_as_it_is():
    words = '{"as_float": Infinity, "max_val": -Infinity}'
    graph = bare_graph({"as_float": -math.inf}, {"as_float": math.inf}, {"as_string": words})
    ranges = {"s0": {"min_val": 2, "max_val": math.inf}, "u0": {"min_val": -math.inf, "max_val": 3}}
    document = json.dumps({"graph_module": {"graph": graph}, "range_constraints": ranges})
    span = Span.of_bytes(document.encode())

    [node] = parse_program(span)["graph_module"]["graph"]["nodes"]
    assert isinstance(node, msgspec.Raw)
    export = read_export(span, "edge", record_dtype)
    arguments = list(export.graph.nodes[0].arguments.values())
    assert arguments == [{"float": "-inf"}, {"float": "inf"}, words]
    assert export.ranges == {"s0": (2, None), "u0": (None, 3)}
