"""The stored quantizers, against the calls that torch makes when it runs the same model."""

import io
import zipfile
from collections import Counter

import pytest
import torch

import etdb
from tests.ingest.link import quantized_graphs as graphs
from tests.support.cases import DATA
from tests.support.quantized import SCHEMES, quantized
from tests.support.rows import assert_same_rows, canonical_rows

QUANTIZERS = """
select quantizer.* from quantizer join stage on stage.id = stage_id
where stage.name = coalesce(:stage, stage.name) order by quantizer.id
"""
OPERATORS = """
select operator.*, graph.module as graph_module from operator
join stage on stage.id = operator.stage_id join graph on graph.id = graph_id
where stage.name = coalesce(:stage, stage.name) order by operator.id
"""
#: The precision of each scheme's layers with weights, in its linked stage.
PRECISIONS = {
    **dict.fromkeys(("int8", "int8_per_tensor", "ethos_u", "cortex_m"), "int8"),
    "a16w8": "a16w8",
    "dynamic_int8": "dynamic a8w8",
    "8da4w": "dynamic a8w4",
    "weight_only_int4": "float32",  # XNNPACK dequantizes them as it compiles.
}


def quantizers(db, stage=None):
    return db.sql(QUANTIZERS, {"stage": stage})


def operators(db, stage=None):
    return db.sql(OPERATORS, {"stage": stage})


def rows(frame, *columns):
    cells = frame[list(columns)].astype(object)
    return list(cells.where(cells.notna(), None).itertuples(index=False, name=None))


def load(db, scheme):
    build = quantized(scheme)
    db.load(build.record, build.program, model="m")
    return build


def without_first_stage(record):
    """Return the record as `generate_etrecord` writes it when it is given only the edge program."""
    with (
        zipfile.ZipFile(io.BytesIO(record)) as whole,
        zipfile.ZipFile(file := io.BytesIO(), "w") as part,
    ):
        for name in whole.namelist():
            if not name.startswith("exported_program"):
                part.writestr(name, whole.read(name))
    return file.getvalue()


def as_torch_ran_it(calls):
    """Return each distinct tensor that was dequantized: its size, and its extreme scales."""
    found = {}
    for op, given in calls:
        integers = given.get("input", given.get("weight"))
        scales = next(given[key] for key in ("scale", "scales", "weight_scales") if key in given)
        scales = torch.as_tensor(scales, dtype=torch.float64)
        count = integers.numel() * (2 if "4bit" in op else 1)
        key = (integers.contiguous().numpy().tobytes(), integers.shape, float(scales.sum()))
        found[key] = (count, float(scales.min()), float(scales.max()))
    return list(found.values())


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_tensor_that_torch_dequantizes_is_a_quantizer(db, scheme, caplog):
    ran = as_torch_ran_it(load(db, scheme).calls)
    assert "left out" not in caplog.text
    found = quantizers(db, "edge")
    static = Counter(rows(found[found.is_dynamic == 0], "element_count", "min_scale", "scale"))
    assert static and not static - Counter(ran)
    dynamic = {count for count, _, _ in Counter(ran) - static}
    assert dynamic == set(found[found.is_dynamic == 1].element_count)

    layers = dict(SCHEMES[scheme]().named_modules())
    weights = found[found.role == "weight"]
    for name, module, count in rows(weights, "name", "module", "element_count"):
        assert (name, count) == (f"{module}.weight", layers[module].weight.numel())
    for stage in set(db.sql("select name from stage").name):
        other = quantizers(db, stage)
        columns = ("kind", "role", "module", "dtype", "granularity", "group_size", "is_dynamic")
        assert Counter(rows(other, *columns)) == Counter(rows(found, *columns))

    nodes = operators(db)
    assert (nodes.op.str.contains("quantize|qparams") == nodes.quantizer_id.notna()).all()
    assert nodes.module.tolist() == nodes.graph_module.tolist()
    edge = operators(db, "edge")
    products = edge[edge.op.str.contains("convolution|linear|addmm")]
    assert scheme not in PRECISIONS or set(products.precision) == {PRECISIONS[scheme]}

    sizes = db.size(by="tensor")
    assert not sizes.tensor.str.contains("_frozen|parametrizations|_scale_").any()
    assert not sizes.module.str.contains("parametrizations", na=False).any()


def test_a_quantize_node_follows_its_producer_and_a_dequantize_node_its_reader(db):
    load(db, "int8")
    found, nodes = quantizers(db, "quantized"), operators(db, "quantized")
    assert rows(found[found.role == "input"], "name", "module") == [("x", "stem")]
    [shared] = [own for _, own in nodes.groupby("quantizer_id") if len(own) > 2]
    # It is `relu(self.down(x))`, which the block reads twice: in conv1, and in its addition.
    assert sorted(shared.module) == ["block", "block.conv1", "down"]
    results = found[found.role == "result"].module.tolist()
    assert results == ["stem", "down", "block.conv1", "block.conv2", "block", "", "head"]
    modules = dict(rows(nodes, "id", "module"))
    assert [modules[id_] for id_ in found.operator_id] == found.module.tolist()


def test_a_dynamic_quantizer_belongs_to_the_layers_that_read_it(db):
    load(db, "dynamic_int8")
    found = quantizers(db, "edge")
    # Query, key and value share one.
    wanted = ["block", "block.out", "block.up", "block.down", "head"]
    assert found[found.is_dynamic == 1].module.tolist() == wanted


def test_the_rarer_operators_requantizing_and_branches(db):
    db.load(graphs.odd(), model="m")
    columns = (
        "role",
        "name",
        "module",
        "dtype",
        "granularity",
        "group_size",
        "scale",
        "zero_point",
    )
    assert rows(quantizers(db), *columns) == [
        ("weight", "table.weight", "table", "int2", "group", 4, 0.5, 0),
        ("result", "embedding_2bit", "grouped", "int8", "token", None, None, None),
        ("weight", "grouped.weight", "grouped", "int4", "group", 4, 4.0, None),
        ("result", "relu", "act", "int8", "tensor", None, 0.5, 3),
        ("result", "relu", "act", "uint16", "tensor", None, 0.25, 7),
        ("weight", "choice.gain", "choice", "int8", "tensor", None, 0.125, 0),
        ("result", "sin", "choice", "int8", "tensor", None, 0.0625, 0),
    ]
    precision = dict(rows(operators(db), "name", "precision"))
    wanted = {"linear": "dynamic a8w4", "matmul": "weight-only int8", "tanh": "float32"}
    wanted |= {"embedding_2bit": "weight-only int2", "gt": "float32", "cond": None}
    assert {name: precision[name] for name in wanted} == wanted


def test_weights_are_named_without_their_float_originals(db):
    db.load(without_first_stage(quantized("int8").record), model="m")
    found = quantizers(db)
    assert set(db.sql("select name from stage").name) == {"edge"}
    layers = ("stem", "down", "block.conv1", "block.conv2", "head")
    assert set(found[found.kind == "weight"].name) == {f"{layer}.weight" for layer in layers}


@pytest.mark.parametrize("is_folded", [True, False])
def test_weights_of_one_shape_in_one_module_get_their_own_names(db, is_folded):
    db.load(graphs.functional(is_folded), model="m")
    found = quantizers(db).sort_values("operator_id")
    assert found[found.kind == "weight"].name.tolist() == ["0.first", "0.last", "1.weight"]


@pytest.mark.parametrize("is_functional", [True, False])
@pytest.mark.parametrize("is_custom", [True, False])
def test_a_quantized_cache_is_one_quantizer_and_no_weight(db, is_custom, is_functional):
    db.load(graphs.cached(is_custom, is_functional), model="m")
    assert rows(quantizers(db), "kind", "role", "name", "granularity") == [
        ("activation", "cache", f"cache.{name}_cache", "token") for name in "kv"
    ]
    assert operators(db).quantizer_id.value_counts().tolist() == [3, 3]


def test_external_weights_belong_to_their_layers_and_the_cpu_computes_in_float(db):
    record, program, data = graphs.on_cpu_with_external_weights()
    db.load(program, data, model="m")
    db.load(record, model="m")
    named = rows(db.size(by="tensor"), "tensor", "module")
    assert {("0.first", "0"), ("1.weight", "1"), ("1.weight (scales)", "1")} <= set(named)
    for stage, precision in (("quantized", "int8"), ("edge", "float32")):
        nodes = operators(db, stage)
        assert set(nodes[nodes.op.str.contains("linear|mm")].precision) == {precision}


def test_a_float_model_has_only_its_dtypes(db):
    db.load(DATA / "multi_output_half")
    assert quantizers(db).empty
    assert "float16" in set(operators(db).precision)


def test_a_live_object_has_the_quantizers_of_its_file(db, tmp_path):
    saved, other = graphs.functional(True), etdb.connect(tmp_path / "live.etdb")
    graphs.ops()
    db.load(saved, model="m")
    other.load(torch.export.load(io.BytesIO(saved)), model="m")
    columns = ("name", "module", "dtype", "scale", "min_scale", "zero_point")
    assert rows(quantizers(other), *columns) == rows(quantizers(db), *columns) != []


def test_the_order_of_files_and_merging_change_no_row(db, db_path, tmp_path):
    case = DATA / "arm_cnn_u55"
    files = [case / name for name in ("model.pt2", "model.etrecord", "model.pte")]
    db.load(*files, model="m")
    wanted = canonical_rows(db_path)
    assert wanted["quantizer"]

    singly = etdb.connect(tmp_path / "singly.etdb")
    for file in reversed(files):
        singly.load(file, model="m")
    assert_same_rows(canonical_rows(tmp_path / "singly.etdb"), wanted)

    merged = etdb.connect(tmp_path / "merged.etdb")
    merged.load(files[2], model="m")
    merged.merge(tmp_path / "singly.etdb", tmp_path / "singly.etdb")
    assert_same_rows(canonical_rows(tmp_path / "merged.etdb"), wanted)

    db.remove("m")
    assert quantizers(db).empty


def test_a_node_without_a_source_line_takes_that_of_the_operator_that_it_serves(db):
    load(db, "ethos_u")
    nodes = operators(db, "edge")
    assert nodes[nodes.quantizer_id.notna()].source_id.notna().all()
    lines = dict(rows(db.fallbacks(), "module", "source"))
    listed = db.quantization(list_only=True)
    assert lines == {
        name: listed[listed.module == name].source.iloc[0] for name in ("stem", "head")
    }


def test_the_graph_opens_a_module_at_its_layer_and_not_at_its_weight(db):
    load(db, "int8")
    ops = db.graph()["Op (Module if annotated)"].tolist()
    per_channel = "quantized_decomposed.dequantize_per_channel.default"
    assert ops[:5] == [per_channel] * 5
    steps = [op for op in ops if op in ("[Sub Module] Conv2d", "aten.convolution.default")]
    assert steps == ["[Sub Module] Conv2d", "aten.convolution.default"] * 4
