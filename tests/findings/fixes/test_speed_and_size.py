"""Each fix about time, quantization or an LLM, applied to a real model, removes its finding.

Those of the LLM exporter's other options are in test_llm.py and test_kv_cache.py.
"""

import pytest

from etdb.quantization.advice.tools import Tool, lines
from tests.findings.mistakes.found import agrees_with_eager, with_slow_kernel
from tests.findings.models import Filter, LoudChannel, Stack, exported, keeping_one_logit, pruned
from tests.support import hugging_face, llm
from tests.support.kv_caches import stock
from tests.support.mistaken import export
from tests.support.mistaken_models import Remembers
from tests.support.quantized_models import ConvNet, Transformer
from tests.support.recordings import edited


def in_float(*layers):
    return lines(list(layers), [Tool.XNNPACK])


def fixes(db, name, *files, **options):
    """Load the files as a model, and return the fix of each kind of finding that has one."""
    db.load(*files, model=name, **options)
    table = db.findings(name).dropna(subset="fix")
    return dict(zip(table.kind, table.fix, strict=True))


def test_quantizing_the_slowest_layer(db, monkeypatch):
    monkeypatch.setattr("etdb.findings.time.slowest._HOT_MS", 0)
    monkeypatch.setattr("etdb.findings.time.slowest._HOT_PCT", 0)
    assert "XNNPACKQuantizer" in fixes(db, "a", *exported(Filter, is_run=True))["slowest_layer"]
    assert "slowest_layer" not in fixes(db, "b", *exported(Filter, "int8", is_run=True))
    assert "slowest layer conv" in db.findings("b").attrs["summary"]


def test_quantizing_an_instance_like_its_siblings(db):
    def slow_down_floats(events):
        """Give each matrix product 1 ms, or 9 ms in float, and the rest of the call none."""
        clock = start = min(event.start_time for event in events)
        for event in (event for event in events if event.delegate_debug_id_str):
            name = event.delegate_debug_id_str
            event.start_time = clock
            event.end_time = clock = clock + 10**6 * ("GEMM" in name) * (9 if "F32" in name else 1)
        for event in (event for event in events if not event.delegate_debug_id_str):
            event.start_time, event.end_time = start, clock

    def with_slow_floats(record, program, dump):
        return record, program, edited(dump, slow_down_floats)

    before = with_slow_floats(*exported(Stack, "int8", code=in_float("layers.2"), is_run=True))
    assert "Give layers.2 its siblings' quantization" in fixes(db, "a", *before)["slow_instance"]
    after = with_slow_floats(*exported(Stack, "int8", is_run=True))
    assert not fixes(db, "b", *after).keys() & {"slow_instance", "float_weights"}


def test_updating_a_buffer_in_place(db):
    def of(name, made):
        dump = with_slow_kernel(made.program, Remembers, "copy_", 10**6)
        return fixes(db, name, *made, dump)

    assert "run_reinplace_pass=True" in of("a", export(Remembers))["write_back"]
    in_place = export(Remembers, change="run_reinplace_pass")
    assert "write_back" not in of("b", in_place)
    assert agrees_with_eager(in_place.program, Remembers)


def test_a_scale_for_each_channel(db):
    before = fixes(db, "a", *exported(LoudChannel, "int8_per_tensor"))
    assert "is_per_channel=True" in before["quantization"]
    assert "quantization" not in fixes(db, "b", *exported(LoudChannel, "int8"))


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("fault", "layers"),
    [
        ({"weight_outlier": "block.conv2"}, ("block.conv2",)),
        ({"activation_outlier": "block.conv1"}, ("block.conv1", "block.conv2")),
    ],
    ids=["weight", "activation"],
)
def test_keeping_the_layer_with_an_outlier_in_float(db, fault, layers):
    fix = fixes(db, "a", *exported(ConvNet, "int8", **fault))["quantization"]
    assert fix.startswith("Keep the layer")
    assert ("those that read its result" in fix) == (len(layers) > 1)
    after = exported(ConvNet, "int8", code=in_float(*layers), **fault)
    assert "quantization" not in fixes(db, "b", *after)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("before", "words", "after"),
    [
        (["int8"], "IntxWeightOnlyConfig", ["embedding_int8", "int8"]),
        (["llm_embedding_int8"], "filter_fn", ["llm_embedding_int8", "8da4w"]),
        (["weight_only_int4"], "Int8DynamicActivationIntxWeightConfig", ["8da4w"]),
    ],
    ids=["an embedding", "skipped layers", "dequantized"],
)
def test_quantizing_weights_that_are_in_float(db, monkeypatch, before, words, after):
    if before == ["int8"]:
        monkeypatch.setattr("etdb.findings.quantization._FLOAT_BYTES", 1)  # The table is tiny.
    assert words in fixes(db, "a", *exported(Transformer, *before))["float_weights"]
    assert "float_weights" not in fixes(db, "b", *exported(Transformer, *after))


@pytest.mark.exhaustive
def test_the_llm_exporter_s_quantization(db):
    in_float, quantized = llm.llm(), llm.llm("8da4w")
    assert "8da4w" in fixes(db, "a", in_float.record, in_float.program)["float_linear_layers"]
    halfway = fixes(db, "b", *stock("--quantization_mode", "8da4w", "--group_size", "32"))
    assert "float_linear_layers" not in halfway
    assert "--embedding-quantize 8,0" in halfway["float_weights"]
    assert "float_weights" not in fixes(db, "c", quantized.record, quantized.program)


@pytest.mark.exhaustive
def test_pruning_the_output_layer(db, monkeypatch):
    monkeypatch.setattr("etdb.findings.llm.export._NOTABLE_PCT", 1e-9)  # This layer is tiny.

    def of(name, model):
        files = model.record, model.program, model.record_chat().dump
        return fixes(db, name, *files, prompt_tokens=llm.PROMPT_TOKENS)

    assert "--output_prune_map" in of("a", llm.llm())["output_projection"]
    assert "output_projection" not in of("b", pruned())


@pytest.mark.exhaustive
def test_keeping_only_the_last_logits(db):
    whole = hugging_face.hugging_face()
    assert "logits_to_keep=1" in fixes(db, "a", whole.record, whole.program)["full_logits"]
    after = fixes(db, "b", *keeping_one_logit())
    assert "plain_attention" in after
    assert "full_logits" not in after
