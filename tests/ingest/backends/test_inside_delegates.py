"""A backend's own events, linked to operators: on the real XNNPACK, and by others' conventions."""

import json
from dataclasses import replace

import pytest
import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.backend.canonical_partitioners.all_node_partitioner import AllNodePartitioner
from executorch.exir.backend.test.backend_with_delegate_mapping_demo import (
    BackendWithDelegateMappingDemo,
)

import etdb
from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.models import Cnn, ConvBlock, Mlp, SigmoidMlp
from tests.support.networks import (
    LAYERS,
    MobileNet,
    ResNet,
    SwishNet,
    Transformer,
    Zoo,
    with_slow_layer,
)
from tests.support.recordings import edited, inner, one_call, relabelled

UNATTRIBUTED = "(XnnpackBackend unattributed)"
LINKS = """
select event.kernel, event.part_name, operator.op, operator.module
from event left join event_operator on event_operator.event_id = event.id
left join operator on operator.id = operator_id where event.kind = 'backend' order by event.id
"""


def means(db, by):
    table = db.latency(by=by)
    assert table.mean_ms.sum() == pytest.approx(db.latency(by="method").mean_ms.sum())
    return dict(zip(table[by], table.mean_ms, strict=True))


def load(db, model, lowering="xnnpack", change=None):
    built = build(model, lowering)
    db.load(built.record, built.program, edited(built.dump, change) if change else built.dump)


@pytest.mark.parametrize("lowering", ["xnnpack", "int8"])
@pytest.mark.parametrize("slow", range(LAYERS))
def test_the_slow_layer_is_named(db, slow, lowering):
    built = build(with_slow_layer(slow), lowering)
    # A new profile, since the cache would keep one that a busy machine had distorted.
    db.load(built.record, built.program, built.profile(["forward"] * 5))
    modules = [name for name in db.latency(by="module").module if not name.startswith("(")]
    assert modules[0] == f"layers.{slow}"


@pytest.mark.parametrize("lowering", ["xnnpack", "int8"])
@pytest.mark.parametrize("model", [MobileNet, Transformer, Zoo])
def test_every_event_lands_on_an_operator_or_a_conversion(db, model, lowering, caplog):
    load(db, model, lowering)
    links = db.sql(LINKS)
    assert len(links) > 20
    assert (links.op.notna() | (links.part_name == "(XnnpackBackend conversions)")).all()
    means(db, "module")
    assert "unattributed" not in caplog.text


@pytest.mark.parametrize("lowering", ["xnnpack", "int8"])
def test_each_convolution_gets_its_own_event_in_order(db, lowering):
    load(db, MobileNet, lowering)
    links = db.sql(LINKS)
    convolutions = links[links.op == "aten.convolution.default"]
    layers = [n for n, m in MobileNet().named_modules() if isinstance(m, torch.nn.Conv2d)]
    assert convolutions.module.tolist() == layers
    is_depthwise = convolutions.kernel.str.contains("DWConv")
    assert is_depthwise.tolist() == ["depthwise" in name for name in layers]


@pytest.mark.parametrize("lowering", ["xnnpack", "int8"])
def test_an_activation_that_the_runtime_splits_from_a_sum_gets_its_event(db, lowering):
    load(db, ResNet, lowering)
    links = db.sql(LINKS)
    assert links[links.kernel.str.match("Add|Clamp")][["op", "module"]].to_numpy().tolist() == [
        ["aten.add.Tensor", "blocks.0"],
        ["aten.relu.default", "blocks.0.act"],
        ["aten.add.Tensor", "blocks.1"],
        ["aten.relu.default", "blocks.1.act"],
    ]


def test_a_lookup_table_is_linked_to_all_that_it_replaces(db):
    load(db, SwishNet, "int8")
    links = db.sql(LINKS)
    tables = links[links.kernel == "Invalid Unary Op"]
    assert sorted(zip(tables.module, tables.op, strict=True)) == [
        (module, op)
        for module in ("layers.1", "layers.3")
        for op in ("aten.mul.Tensor", "aten.sigmoid.default")
    ]


def test_a_node_without_a_handle_is_found_by_elimination(db):
    load(db, Zoo)
    links = db.sql(LINKS)
    assert links[links.kernel.str.contains("DWConv")].module.tolist() == ["lone_norm"]


def test_an_early_release_loses_the_handle_of_its_linear(db):
    db.load(DATA / "et0.4.0_cnn")
    assert db.sql(LINKS).module.tolist()[-1] == "head.fc"


def test_a_row_is_its_events_as_recorded(db):
    load(db, with_slow_layer(1))
    events = db.latency(by="event")
    slow = events[events.name.str.startswith("Convolution")].mean_ms.sum()
    transposes = events[events.name.str.startswith("Transpose")].mean_ms.sum()
    modules = means(db, "module")
    assert modules["layers.1"] == pytest.approx(slow)
    assert modules["(XnnpackBackend conversions)"] == pytest.approx(transposes)


def drop(events):
    del events[2]


def rename(events):
    events[1].delegate_debug_id_str = "Sigmoid (NC) #1"


def repeat(events):
    events.insert(1, replace(events[1], end_time=events[1].start_time))


def stretch(events):
    events[1].end_time += 10**10


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (drop, "matches no node"),
        (rename, "'Sigmoid (NC) #1' matches no node"),
        (repeat, "called 5 times, but its event"),
        (stretch, "more than the whole call"),
    ],
)
def test_events_that_disagree_with_the_blob_stay_unattributed(db, caplog, change, why):
    load(db, with_slow_layer(1), change=change)
    assert means(db, "module").keys() == {UNATTRIBUTED, "(runtime overhead)"}
    assert why in caplog.text
    assert db.sql(LINKS).op.isna().all()


def test_without_the_program_the_time_is_shown_by_kernel(db, caplog):
    built = build(with_slow_layer(1))
    db.load(built.record, built.dump)
    assert means(db, "module").keys() == {UNATTRIBUTED, "(runtime overhead)"}
    assert "load the .pte" in caplog.text
    assert "(XnnpackBackend Convolution (NHWC, F32) IGEMM)" in means(db, "op_type")
    db.load(built.program)
    assert "layers.1" in means(db, "module")


def test_a_damaged_blob_loads_and_says_so(db, caplog):
    built = build(with_slow_layer(1))
    db.load(built.record, built.program.replace(b"XN01", b"XN99"), built.dump)
    assert "layers.1" not in means(db, "module")
    assert "its blob cannot be read" in caplog.text


@pytest.mark.parametrize(
    ("other", "lowering", "why"),
    [(Mlp, "xnnpack", "matrix products"), (with_slow_layer(1), "int8", "quantized kernels")],
)
def test_the_dump_of_another_blob_is_refused(db, other, lowering, why):
    db.load(build(with_slow_layer(1)).program, model="m")
    with pytest.raises(etdb.MismatchError, match=f"instruction 0 .*{why}"):
        db.load(build(other, lowering).dump, model="m")


def test_methods_that_are_one_delegate_each_are_told_apart(db):
    built = build(plain=Mlp, squashed=SigmoidMlp)
    db.load(built.program, built.profile(["plain", "squashed", "squashed"]))
    table = db.latency(by="method")
    assert dict(zip(table.method, table["count"], strict=True)) == {"plain": 1, "squashed": 2}


def test_methods_that_cannot_be_told_apart_still_name_the_backend_that_they_share(db):
    db.load(build(plain=Mlp, squashed=SigmoidMlp).program, one_call([]))
    assert db.latency(by="method").method.tolist() == ["(plain or squashed)"]
    assert means(db, "op_type")[UNATTRIBUTED] == pytest.approx(1)


class Mapped(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.block = ConvBlock(3, 4)

    def forward(self, x):
        return self.block(x).tan()


def test_a_delegate_map_links_fused_and_decomposed_events(db):
    partitioner = AllNodePartitioner(BackendWithDelegateMappingDemo.__name__, [])
    exported = torch.export.export(Mapped(), Cnn().example_inputs())
    edge = to_edge_transform_and_lower(exported, partitioner=[partitioner], generate_etrecord=True)
    ends = [1_000_000, 1_400_000, 1_500_000, 1_600_000, 1_700_000]
    events = [inner(number, *ends[number : number + 2]) for number in range(4)]
    db.load(edge.to_executorch(), one_call([*events, inner("everything", ends[0], ends[-1])]))
    by_type = means(db, "op_type")
    assert by_type["aten_convolution_default + aten_relu_default"] == pytest.approx(0.4)
    assert by_type["aten_tan_default"] == pytest.approx(0.3)
    assert by_type["(BackendWithDelegateMappingDemo unattributed)"] == pytest.approx(0.3)
    assert means(db, "module")["block"] == pytest.approx(0.4)


def test_an_unknown_backend_counts_only_its_innermost_spans(db):
    events = [inner("a", 1_100_000, 1_200_000), inner("b", 1_200_000, 1_500_000)]
    dump = one_call([*events, inner("both", 1_050_000, 1_600_000)])
    db.load(relabelled(build(Mlp).record, "NewBackend"), dump)
    assert means(db, "op_type") == pytest.approx(
        {
            "(NewBackend a)": 0.1,
            "(NewBackend b)": 0.3,
            "(NewBackend unattributed)": 0.6,
            "(runtime overhead)": 0,
        }
    )


def shader(kernel, number, length):
    name = json.dumps({"kernel_name": kernel, "dispatch_id": number})
    return inner(name, 77 + number * 200_000, 77 + number * 200_000 + length)


@pytest.mark.parametrize("with_record", [True, False])
def test_vulkan_is_shown_by_kernel_and_its_spans_count_once(db, with_record):
    events = [
        inner("ETVK_COPY_INPUTS", 1_000_000, 1_050_000),
        inner("ETVK_COMPUTE_GRAPH_EXECUTE", 1_050_000, 1_900_000),
        shader("nchw_to_image_float", 0, 10_000),
        shader("matmul_float", 1, 200_000),
        shader("matmul_float", 2, 100_000),
        inner("ETVK_EXECUTE", 1_000_000, 1_950_000),
    ]
    db.load(one_call(events), *[relabelled(build(Mlp).record, "VulkanBackend")] * with_record)
    backend = "VulkanBackend" if with_record else "delegate"
    by_type = means(db, "op_type")
    assert by_type[f"({backend} matmul_float)"] == pytest.approx(0.3)
    assert by_type[f"({backend} conversions)"] == pytest.approx(0.06)
    listed = db.latency(by="event").set_index("name")
    assert listed.kernel[events[3].delegate_debug_id_str] == "matmul_float"


QNN_EVENTS = [
    inner("QNN (execute) time (us)", 0, 900),
    inner("Accelerator (execute) time (cycles)", 0, 800_000),
    inner("aten_linear_default:OpId_17", 0, 600_000),
]


def test_qnn_cycles_stay_out_of_milliseconds(db, caplog):
    db.load(relabelled(build(Mlp).record, "QnnBackend"), one_call(QNN_EVENTS))
    events = db.latency(by="event").set_index("name")
    assert events.mean_ms["QNN (execute) time (us)"] == pytest.approx(0.9)
    assert events.mean_cycles["aten_linear_default:OpId_17"] == 600_000
    assert events.mean_ms.isna().sum() == 2
    assert means(db, "module")["(QnnBackend unattributed)"] == pytest.approx(1)
    assert "--clock-hz" in caplog.text


def test_a_clock_rate_converts_only_the_backend_s_cycles(db):
    db.load(relabelled(build(Mlp).record, "QnnBackend"), one_call(QNN_EVENTS), clock_hz=2e9)
    by_operator = means(db, "operator")
    assert by_operator["aten_linear_default"] == pytest.approx(0.3)
    assert by_operator["(QnnBackend unattributed)"] == pytest.approx(0.7)


def test_a_delegate_in_a_branch_counts_zero_when_it_is_not_taken(db):
    db.load(DATA / "control_flow")
    rows = db.latency(by="operator").set_index("operator")
    sigmoid = db.latency(by="event").set_index("name").loc["Sigmoid (NC) #1"]
    assert sigmoid["count"] == 3
    row = rows.loc["submodule_0/aten_sigmoid_default"]
    assert (row["count"], row.min_ms) == (5, 0)
    assert row.mean_ms == pytest.approx(sigmoid.mean_ms * 3 / 5)


def test_a_dump_alone_calls_a_delegate_of_unknown_backend_just_that(db):
    db.load(DATA / "cnn_xnnpack" / "run.etdp")
    assert "(delegate unattributed)" in set(db.latency().op_type)
