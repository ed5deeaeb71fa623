"""FLOPs against torch's counter, and bytes against the tensors' own sizes."""

import copy
import io

import pytest
import torch
from torch import nn

from tests.support import llm as tiny
from tests.support.cache import on_disk
from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.models import Dynamic, instantiate
from tests.support.quantized import SCHEMES, quantized
from tests.support.work import Call, EveryProduct, Kernels, torch_flops


def by_module(db, **options):
    return db.roofline(**options).set_index("module")


def load(db, export, *more, **options):
    db.load(export.record, export.program, *more, model="m", **options)
    return db


@on_disk
def saved(model, seed=0):
    modules, inputs = instantiate({"forward": model}, seed)
    torch.export.save(
        torch.export.export(modules["forward"], inputs["forward"]), file := io.BytesIO()
    )
    return file.getvalue()


@pytest.mark.matrix
@pytest.mark.parametrize(("lowering", "seed"), [("portable", 0), ("xnnpack", 1), ("portable", 2)])
def test_every_product_of_an_export_has_torchs_flops(db, lowering, seed):
    export = build(EveryProduct, lowering, seed)
    expected = torch_flops(export.modules["forward"], *export.inputs["forward"])
    found = by_module(load(db, export)).flops
    assert found.sum() == expected.pop("")
    assert len(expected) == 19 and all(expected.values())
    assert found[found > 0].to_dict() == expected


@pytest.mark.matrix
@pytest.mark.parametrize("seed", range(3, 9))
def test_so_has_every_product_before_it_is_decomposed(db, seed):
    modules, inputs = instantiate({"forward": EveryProduct}, seed)
    expected = torch_flops(modules["forward"], *inputs["forward"])
    del expected[""]
    db.load(saved(EveryProduct, seed), model="m")
    assert by_module(db).flops.to_dict() == expected


@pytest.mark.matrix
@pytest.mark.parametrize("scheme", SCHEMES)
def test_quantizing_changes_no_flops_and_shrinks_the_bytes(db, scheme):
    export, model = quantized(scheme), SCHEMES[scheme]().eval()
    expected = torch_flops(model, *model.example())
    found = by_module(load(db, export))
    assert found.flops.sum() == expected[""]
    assert found.flops["head"] == expected["head"]
    assert not found.unknown_operators.any()
    db.load(export.float_record, export.float_program, model="float")
    if scheme in ("int8", "ethos_u", "a16w8", "cortex_m", "8da4w", "dynamic_int8"):
        assert found.bytes.sum() < 0.75 * db.roofline("float").bytes.sum()


def test_a_static_int8_layer_moves_integers_and_its_conversions_nothing(db):
    found = by_module(load(db, quantized("int8")))
    weights, scales, bias = 16 * 8 * 3 * 3, 4 * 16, 4 * 16
    assert found.bytes["down"] == 8 * 8 * 8 + weights + scales + bias + 16 * 4 * 4
    assert found.precision["down"] == "int8"


def test_grouped_weights_count_at_four_bits_with_the_scales_that_xnnpack_stores(db):
    found = by_module(load(db, quantized("8da4w")))
    weights = 128 * 64
    floats = 8 * 64 + 128 + 8 * 128  # The input, the bias and the result.
    assert found.bytes["block.up"] == weights // 2 + 2 * weights // 32 + 4 * floats
    assert found.precision["block.up"] == "dynamic a8w4"


@pytest.mark.parametrize(
    ("scheme", "row_bytes"),
    [("8da4w", 4 * 64), ("embedding_int8", 64 + 4), ("llm_embedding_int4", 32 + 2 * 4)],
)
def test_an_embedding_moves_only_the_rows_that_it_reads(db, scheme, row_bytes):
    found = by_module(load(db, quantized(scheme)))
    assert found.bytes["embedding"] == 8 * (8 + row_bytes + 4 * 64)


def test_views_and_fused_activations_move_nothing(db):
    rows = load(db, build(Kernels)).roofline(by="op_type").set_index("op_type")
    assert rows.bytes["aten_view_copy_default"] == rows.bytes["aten_relu_default"] == 0
    first = by_module(db).loc["first"]
    assert first.bytes == 4 * (2 * 32 * 16 * 16 + 32 * 32 * 3 * 3 + 32)


def test_other_arithmetic_is_one_for_each_element_and_apart_from_flops(db):
    rows = load(db, build(Dynamic, "portable")).roofline(by="op_type").set_index("op_type")
    relu = rows.loc["aten_relu_default"]
    assert (relu.flops, relu.other_flops, relu.bytes) == (0, 16 * 6, 2 * 4 * 16 * 6)


class Spectrum(nn.Module):
    def __init__(self):
        super().__init__()
        self.fourier = Call(torch.fft.fft)
        self.both = Call(lambda x: torch.cdist(x @ x, x))

    def forward(self, x):
        return self.fourier(x), self.both(x)

    def example_inputs(self):
        return (torch.randn(4, 4),)


def test_an_operator_with_no_rule_is_unknown_and_its_module_says_so(db):
    db.load(saved(Spectrum), model="m")
    found = by_module(db)
    assert found.flops.isna().to_dict() == {"fourier": True, "both": False}
    assert (found.flops["both"], found.unknown_operators["both"]) == (2 * 4**3, 1)
    assert "aten.cdist.default, aten.fft_fft.default is unknown" in found.attrs["warnings"][0]
    assert "a known 128 FLOP" in found.attrs["headline"]


def test_an_operator_in_a_branch_is_counted_once_and_has_no_rate(db):
    db.load(DATA / "control_flow", model="m")
    found = db.roofline(by="operator")
    inside = found[found.operator.str.contains("/")]
    assert set(inside.basis) == {"one pass"}
    assert inside.p50_ms.notna().any() and inside.gb_per_s.isna().all()


def test_a_size_that_the_run_does_not_give_is_a_bound_with_no_rate(db):
    export = build(Dynamic, "portable")
    found = by_module(load(db, export, export.dump))
    linear = found.loc["linear"]
    assert (linear.flops, linear.basis) == (2 * 16 * 4 * 6, "upper bound")
    assert found[["gflops_per_s", "gb_per_s", "roof_pct"]].isna().all(axis=None)
    assert "at most 768 FLOP" in found.attrs["headline"]
    view = db.sql("SELECT basis, gflops_per_s FROM roofline WHERE flops > 0")
    assert list(view.basis) == ["upper bound"] and view.gflops_per_s.isna().all()


def test_logged_shapes_give_the_sizes_of_the_median_call(db):
    export = build(Dynamic, "portable")
    dump, buffer = export.logged([(torch.ones(batch, 4),) for batch in (9, 3, 5)])
    linear = by_module(load(db, export, dump, debug_buffer=buffer)).loc["linear"]
    assert (linear.flops, linear.basis) == (2 * 5 * 4 * 6, "run")


def test_the_inputs_of_etdb_run_give_the_sizes(db, run_in_process):
    load(db, build(Dynamic, "portable")).run(inputs=[torch.ones(7, 4).numpy()], iterations=2)
    found = by_module(db)
    assert (found.flops["linear"], found.basis["linear"]) == (2 * 7 * 4 * 6, "run")
    assert "(x [7, 4])" in " ".join([found.attrs["headline"], *found.attrs["lines"]])


def attention_flops(tokens, keys):
    width = tiny.DIM // tiny.HEADS
    query, cache = (
        torch.ones(1, tiny.HEADS, tokens, width),
        torch.ones(1, tiny.KV_HEADS, keys, width),
    )
    attend = Call(torch.nn.functional.scaled_dot_product_attention, enable_gqa=True)
    return torch_flops(attend, query, cache, cache)[""]


@pytest.mark.matrix
@pytest.mark.parametrize("variant", ["custom_attention", "plain_attention", "quantized_cache"])
def test_an_llms_phases_give_its_tokens_and_its_position(db, variant):
    export = tiny.llm(variant)
    load(db, export, export.record_chat().dump, prompt_tokens=tiny.PROMPT_TOKENS)
    # The median of six steps is the third, and plain attention reads the whole cache.
    calls = {"prefill": (tiny.PROMPT_TOKENS, 0), "decode": (1, tiny.PROMPT_TOKENS + 2)}
    for phase, (tokens, position) in calls.items():
        found = by_module(db, phase=phase, fold=True)
        keys = tiny.MAX_CONTEXT_LEN if variant == "plain_attention" else position + tokens
        assert found.flops["layers.*.attention.SDPA"] == tiny.LAYERS * attention_flops(tokens, keys)
        assert found.flops["layers.*.attention.wq"] == tiny.LAYERS * 2 * tokens * tiny.DIM**2
        assert set(found.basis) <= {"fixed", "run"} and not found.unknown_operators.any()
        view = db.sql(f"SELECT sum(flops) AS flops FROM roofline WHERE phase = '{phase}'")
        assert view.flops[0] == found.flops.sum()


def test_attention_reads_only_the_filled_cache_also_if_the_phases_come_later(db):
    export = tiny.llm()
    dump = export.record_chat().dump
    load(db, export, dump)
    db.load(dump, model="m", prompt_tokens=tiny.PROMPT_TOKENS)
    found = db.roofline(by="op_type", phase="decode").set_index("op_type").bytes / tiny.LAYERS
    entry = 4 * tiny.DIM * tiny.KV_HEADS // tiny.HEADS
    keys = tiny.PROMPT_TOKENS + 3
    assert found["llama_custom_sdpa_default"] == 2 * keys * entry + 2 * 4 * tiny.DIM
    assert found["llama_update_cache_default"] == 2 * 2 * entry


class ForCortexM(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 6, (3, 2), stride=2)
        self.depthwise = nn.Conv2d(6, 6, (2, 3), groups=6)
        self.transposed = nn.ConvTranspose2d(6, 5, (2, 3), stride=2)
        self.linear = nn.Linear(5 * 6 * 7, 3)

    def forward(self, x):
        return self.linear(self.transposed(self.depthwise(self.conv(x))).flatten(1))


@on_disk
def cortex_m_graph(model):
    """The graph after Cortex-M's passes, which calls its kernels by name."""
    from executorch import exir
    from executorch.devtools import generate_etrecord

    from tests.support import quantizing

    module = model().eval().to(memory_format=torch.channels_last)
    inputs = (torch.randn(1, 4, 9, 10).to(memory_format=torch.channels_last),)
    converted = quantizing.convert(module, "cortex_m", [inputs])
    program = quantizing._for_cortex_m(torch.export.export(converted, inputs)).exported_program()
    edge = exir.EdgeProgramManager(program, compile_config=quantizing.UNCHECKED)
    generate_etrecord(file := io.BytesIO(), edge, copy.deepcopy(edge).to_executorch())
    return file.getvalue()


def test_cortex_ms_own_operators_have_the_flops_of_the_layers_that_they_replace(db):
    db.load(cortex_m_graph(ForCortexM), model="m")
    found = db.sql("SELECT op, flops FROM operator_work WHERE flops > 0 ORDER BY operator_id")
    expected = torch_flops(ForCortexM(), torch.randn(1, 4, 9, 10))
    assert found.op.str.startswith("cortex_m.").all()
    assert list(found.flops) == [expected[name] for name, _ in ForCortexM().named_children()]
