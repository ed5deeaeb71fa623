import pytest

from tests.support.llm import llm
from tests.support.quantized import quantized

KINDS = ["quantization", "float_weights"]


def found(db, kind):
    table = db.findings()
    return list(table[table.kind == kind].itertuples())


@pytest.mark.parametrize("scheme", ["int8", "int8_per_tensor", "8da4w"])
def test_a_sound_model_has_none(db, tmp_path, scheme):
    db.load(quantized(scheme).write(tmp_path).quantized)
    assert not db.findings().kind.isin(KINDS).any()


def test_an_outlier_is_a_suspicion_until_its_harm_is_saved(db, tmp_path):
    files = quantized(weight_outlier="block.conv2").write(tmp_path)
    db.load(files.quantized, model="m")
    [suspected] = found(db, "quantization")
    assert (suspected.Index, suspected.module, suspected.unit) == (0, "block.conv2", "levels")
    assert "This is a suspicion" in suspected.finding
    assert suspected.details == "quantization m"

    db.quantization(inputs=[files.inputs], save=True)
    [measured] = found(db, "quantization")
    error = db.quantization(inputs=[files.inputs], by="output").relative_error[0]
    assert (measured.module, measured.amount) == ("block.conv2", pytest.approx(error))
    assert "suspicion" not in measured.finding


def test_a_small_saved_error_is_no_finding(db, tmp_path):
    files = quantized().write(tmp_path)
    db.load(files.quantized)
    db.quantization(inputs=[files.inputs], save=True)
    assert found(db, "quantization") == []


def test_agreeing_with_a_quantized_graph_does_not_hide_a_suspect(db, tmp_path, run_in_process):
    db.load(quantized(activation_outlier="block.conv1").write(tmp_path).quantized)
    db.run(intermediates=True)
    table = db.findings()
    assert table.kind[0] == "quantization"
    [agreement] = found(db, "accuracy")
    assert "says nothing of the error that quantization adds" in agreement.finding


@pytest.mark.parametrize("files", [["model.etrecord", "model.pte"], ["model.etrecord"]])
def test_layers_that_the_quantizer_skipped(db, tmp_path, files):
    folder = quantized("llm_embedding_int8").write(tmp_path).quantized
    db.load(*(folder / name for name in files))
    [finding] = found(db, "float_weights")
    assert finding.amount == 4 * 64 * (4 * 64 + 2 * 128 + 48)  # Every linear layer.
    assert finding.module in ("block.up", "block.down")
    assert "add its layer to the quantizer" in finding.fix


def test_scales_are_not_weights_left_in_float(db, monkeypatch):
    monkeypatch.setattr("etdb.findings.quantization._FLOAT_BYTES", 1)
    monkeypatch.setattr("etdb.findings.quantization._FLOAT_PCT", 0)
    db.load(llm("8da4w").record)
    assert found(db, "float_weights") == []
    db.load(llm("8da4w").program, model="program")  # Its RoPE tables have no names.
    [finding] = db.findings("program").query("kind == 'float_weights'").finding
    assert "may also be a table" in finding


def test_weights_that_lowering_turned_back_into_float(db, tmp_path):
    db.load(quantized("weight_only_int4").write(tmp_path).quantized)
    [finding] = found(db, "float_weights")
    assert "the program stores it dequantized" in finding.finding


def test_a_float_model_has_none(db, tmp_path):
    db.load(quantized("8da4w").write(tmp_path).float)
    assert not db.findings().kind.isin(KINDS).any()


def test_a_word_of_the_saved_headline_is_not_taken_for_a_layer(db, tmp_path, monkeypatch):
    files = quantized(weight_outlier="block.conv2").write(tmp_path)
    db.load(files.quantized)
    spread = ["Quantization changes the head of the outputs. No layer stands out.", "See below."]
    monkeypatch.setattr("etdb.quantization.verdict.of_ranking", lambda *_: (spread, ()))
    db.quantization(inputs=[files.inputs], save=True)
    table = db.findings()
    [finding] = found(db, "quantization")
    assert finding.finding.startswith(spread[0])
    assert table[table.kind == "quantization"].module.isna().all()


def test_conversions_around_an_npu_need_no_partitioner_log(db, tmp_path):
    db.load(quantized("ethos_u").write(tmp_path).quantized)
    [finding] = found(db, "fallback")
    assert finding.finding.startswith("Converting the model's inputs and outputs")
    assert "QuantizeInputs" in db.fallbacks(by="cause").fix[0]
    assert "No reason is known" not in finding.finding


def test_cortex_m_kernels_are_not_taken_for_a_lack_of_delegation(db, tmp_path):
    db.load(quantized("cortex_m").write(tmp_path).quantized)
    assert not found(db, "nothing_delegated")
    [finding] = found(db, "fallback")
    assert finding.finding.startswith(
        "The only operator that falls back from Cortex-M's optimised kernels to the portable ones "
        "is dim_order_ops._clone_dim_order.default."
    )
    kernels = db.sql("select kernel from instruction").kernel.dropna()
    assert db.delegation(by="method").fallbacks[0] == sum(~kernels.str.startswith("cortex_m::"))
