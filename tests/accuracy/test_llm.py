"""An LLM's prefill and decode steps are checked against the graph, with its cache carried along."""

import numpy as np
import pytest

from etdb import CheckError
from tests.runner.llm.exports import static_methods
from tests.support import llm_faults as faults
from tests.support.exports import build
from tests.support.hugging_face import PROMPT, REPLY, hugging_face
from tests.support.llm import llm
from tests.support.quantized import quantized
from tests.support.stateful_models import StartsAtOne, UsedCache

pytestmark = pytest.mark.sqlite_only


def more(*values):
    """A case that only `make test-all` runs."""
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def files(variant):
    if variant == "ring_cache":
        return faults.ring_cache()
    made = hugging_face() if variant == "hugging_face" else llm(variant)
    return made.record, made.program


def calls(variant, prompt=PROMPT):
    """A prefill and the steps of a reply. The ring's prompt is longer than its 32 positions."""
    steps = [[token] for token in REPLY]
    chunks = {"static": steps, "ring_cache": [*[prompt * 3] * 3, *steps]}.get(
        variant, [prompt, *steps]
    )
    found, start = [], 0
    for chunk in chunks:
        count = len(chunk) if variant == "hugging_face" else 1
        found.append(("forward", ([list(chunk)], list(range(start, start + count)))))
        start += len(chunk)
    return found


def load(db, variant, program=None, edit=None, model="m", prompt=PROMPT):
    """Load a dump from ExecuTorch's own runtime, which does not hold the calls' inputs."""
    record, sound = files(variant)
    dump, buffer = faults.record_calls(program or sound, calls(variant, prompt))
    dump = edit[0](dump, *edit[1:]) if edit else dump
    db.load(record, program or sound, dump, debug_buffer=buffer, model=model)


def failure(db, *names):
    """The first cause of a comparison that must fail the gate, and all that is said of it."""
    with pytest.raises(CheckError):
        db.accuracy(*names, fail=True)
    rows = db.accuracy(*names)
    causes = rows[rows.cause]
    assert not (rows[rows.iteration < causes.iteration.min()].verdict == "differs").any()
    return causes.iloc[0], "\n".join([rows.attrs["headline"], *rows.attrs["lines"]])


def damaged(db, program, weight, change):
    """A program that is in the database, with `change` applied to the bytes of a weight."""
    [(start, size)] = db.sql(
        "select distinct r.offset_bytes, r.size_bytes from byte_use u"
        " join byte_use held on held.id = u.id or held.data_key = u.data_key"
        " join byte_range r on r.id = held.byte_range_id"
        f" where u.weight_name = '{weight}'"
    ).to_numpy()
    changed = change(program[start : start + size])
    assert len(changed) == size
    return program[:start] + changed + program[start + size :]


def scaled(factor):
    return lambda data: (np.frombuffer(data, np.float32) * np.float32(factor)).tobytes()


def half_zeroed(data):
    return bytes(len(data) // 2) + data[len(data) // 2 :]


@pytest.mark.parametrize(
    "variant",
    [
        *("custom_attention", "quantized_cache", "hugging_face"),
        *map(more, ("plain_attention", "8da4w", "static", "ring_cache")),
    ],
)
def test_a_sound_build_passes_in_every_call(db, variant):
    load(db, variant)
    rows = db.accuracy(fail=True)
    assert "token ids and positions were read from its values" in rows.attrs["headline"]
    assert rows.iteration.nunique() == len(calls(variant))
    assert set(rows[rows.module.str.contains("layers.1")].verdict) >= {"agrees"}
    assert set(rows.verdict) == {"agrees"}
    assert rows.own_error.max() < (0.01 if variant == "8da4w" else 1e-5)


FLAG, POSITION = "with is_causal=False where the record has True", "with start_pos fixed at 0"
UNLOGGED, STALE = "whose writes the runtime does not log", "what iteration 0 of forward left in"
HF_LAYER = "model.model.layers.1.self_attn"


@pytest.mark.parametrize(
    ("variant", "fault", "module", "iteration", "words"),
    [
        ("custom_attention", (faults.clear_causal_flag, 1), "layers.1.attention.SDPA", 0, FLAG),
        ("custom_attention", (faults.write_at_position_zero, 3), "layers.1.attention", 1, POSITION),
        ("quantized_cache", (faults.overlap_caches,), "layers.0.attention", 1, UNLOGGED),
        more(
            "plain_attention",
            (faults.write_back_nothing, -2),
            "layers.1.attention",
            0,
            "write-back",
        ),
        ("hugging_face", (faults.drop_last_write_back,), HF_LAYER, 1, STALE),
        more("quantized_cache", (faults.clear_causal_flag, 1), "layers.1.attention.SDPA", 0, FLAG),
        more("8da4w", (faults.clear_causal_flag, 1), "layers.1.attention.SDPA", 0, FLAG),
        more("8da4w", (faults.write_at_position_zero, 3), "layers.1.attention", 1, POSITION),
        more("8da4w", (faults.overlap_caches,), "layers.0.attention", 1, STALE),
        more("plain_attention", (faults.drop_last_write_back,), "layers.1.attention", 1, STALE),
        more("hugging_face", (faults.write_back_nothing, -2), HF_LAYER, 0, "of key_cache_1"),
    ],
)
def test_broken_attention_names_its_layer_and_first_call(
    db, variant, fault, module, iteration, words
):
    load(db, variant, faults.planted(files(variant)[1], *fault))
    cause, text = failure(db)
    assert (cause.module, cause.iteration) == (module, iteration)
    assert module in text.partition("\n")[0]
    assert f"in iteration {iteration} of forward" in text.partition("\n")[0]
    assert words in text


@pytest.mark.parametrize(
    ("variant", "weight", "change"),
    [
        # Far below the tolerance of a quantized graph, but nothing on its way is quantized.
        ("8da4w", "rope.freqs_sin", scaled(1.01)),
        more("8da4w", "layers.1.attention.wk.weight", half_zeroed),
        more("custom_attention", "tok_embeddings.weight", scaled(1.1)),
        more("custom_attention", "rope.freqs_cos", scaled(-1)),
        more("static", "rope.freqs_cos", scaled(-1)),
        more("plain_attention", "layers.1.feed_forward.w2.weight", half_zeroed),
        more("quantized_cache", "layers.0.attention.wv.weight", half_zeroed),
        more("hugging_face", "model.model.layers.1.mlp.up_proj.weight", half_zeroed),
    ],
)
def test_a_damaged_weight_or_table_is_named(db, variant, weight, change):
    db.load(*files(variant), model="sound")
    load(db, variant, damaged(db, files(variant)[1], weight, change))
    cause, text = failure(db, "m")
    assert (cause.module, cause.iteration) == (weight.rpartition(".")[0], 0)
    assert f"the program's weights differ from the record's: {weight}" in text


@pytest.mark.parametrize(
    ("variant", "edit"),
    [
        ("custom_attention", (faults.from_block, 2)),
        more("custom_attention", (faults.without_values, 2)),
        more("quantized_cache", (faults.from_block, 2)),
    ],
)
def test_attention_over_a_cache_that_unlogged_calls_wrote_is_not_checked(db, variant, edit):
    load(db, variant, edit=edit)
    with pytest.raises(CheckError, match="No cause found, but only") as error:
        db.accuracy(fail=True)
    rows = error.value.results
    assert "differs" not in set(rows.verdict)
    assert "layers.1.attention.SDPA" in rows.attrs["unchecked"]
    assert all(name.endswith(("attention", "SDPA")) for name in rows.attrs["unchecked"])
    assert "from calls that the dump has no values of" in rows.attrs["lines"][-1]


@pytest.mark.exhaustive
def test_a_prefill_from_position_zero_needs_no_earlier_state(db):
    load(db, "custom_attention", edit=(faults.from_block, 1))  # Without the method's load.
    assert "State" not in db.accuracy(fail=True).attrs["headline"]
    broken = faults.planted(llm().program, faults.write_at_position_zero, 3)
    load(db, "custom_attention", broken, (faults.from_block, 1), model="broken")
    assert failure(db, "broken")[0].iteration == 1


@pytest.mark.exhaustive
def test_a_cache_that_is_logged_whole_is_taken_from_the_device_only_once(db):
    load(db, "plain_attention", edit=(faults.from_block, 2))
    assert "State that no logged call wrote" in db.accuracy(fail=True).attrs["headline"]
    stale = faults.planted(llm("plain_attention").program, faults.drop_last_write_back)
    load(db, "plain_attention", stale, (faults.from_block, 2), model="stale")
    cause, _ = failure(db, "stale")
    assert (cause.module, cause.iteration) == ("layers.1.attention", 1)


# The first shares its delegate with other layers.
@pytest.mark.parametrize("layer", ["layers.1.attention.wq", more("layers.1.attention.wo")])
def test_one_dynamically_quantized_layer_may_add_only_rounding(db, layer):
    def larger(data):  # By three steps of bfloat16, or about 2%.
        return (np.frombuffer(data, np.uint16) + 3).tobytes()

    record, program = files("8da4w")
    db.load(record, program, model="sound")
    load(db, "8da4w", damaged(db, program, f"{layer}.weight (scales)", larger))
    cause, _ = failure(db, "m")
    assert cause.module == layer
    assert 0.01 < cause.own_error < 0.05


@pytest.mark.usefixtures("run_in_process")
@pytest.mark.exhaustive
def test_a_layer_with_one_scale_for_all_tokens_keeps_the_wider_tolerance(db, monkeypatch):
    # XNNPACK's scale for each token puts a pretrained layer 0.018 from such a graph.
    monkeypatch.setattr("etdb.accuracy.device.own_error.MAX_ROUNDING", 1e-5)
    made = quantized("dynamic_int8")
    db.load(made.record, made.program)
    db.run(inputs=made.inputs[0], intermediates=True)
    assert db.accuracy(fail=True).own_error.max() > 1e-3


def test_rounding_that_dynamic_quantization_amplifies_is_no_fault(db, monkeypatch):
    # Two layers amplify it less than a real model's, so the default tolerance is scaled to match.
    monkeypatch.setattr("etdb.accuracy.compare.tolerance._BOTH_QUANTIZED_RTOL", 0.006)
    load(db, "8da4w")
    rows = db.accuracy(fail=True)
    assert "dynamic quantization amplifies that rounding" in rows.attrs["headline"]
    assert rows[rows.module == "output"].output_error.max() > 0.006
    with pytest.raises(CheckError, match="error builds up"):
        db.accuracy(fail=True, rtol=0.006)


@pytest.mark.usefixtures("run_in_process")
@pytest.mark.exhaustive
def test_outputs_alone_cannot_tell_amplified_rounding_from_a_small_fault(db, monkeypatch, caplog):
    monkeypatch.setattr("etdb.accuracy.compare.tolerance._BOTH_QUANTIZED_RTOL", 1e-4)
    made = quantized("8da4w")
    db.load(made.record, made.program, model="sound")
    broken = damaged(db, made.program, "block.query.weight", half_zeroed)
    db.load(made.record, broken, model="broken")
    for model in ("sound", "broken"):
        db.run(model, inputs=made.inputs[0], iterations=1)
    with pytest.raises(CheckError, match="Nothing could be compared"):
        db.accuracy("sound", fail=True)
    assert "amplify rounding beyond the tolerance" in caplog.text
    assert "block.query" in db.accuracy("broken").attrs["suspects"]


@pytest.mark.slow
def test_metadata_calls_and_a_warm_up_do_not_fail_the_gate(db):
    chat = llm().record_chat(metadata=True, warmup=True, logged=True)
    db.load(llm().record, llm().program, chat.dump, debug_buffer=chat.buffer)
    assert db.accuracy(fail=True).iteration.nunique() == len(chat.calls)


@pytest.mark.exhaustive
def test_runs_with_other_prompts_are_not_blamed_for_their_caches(db, caplog):
    load(db, "custom_attention", model="first")
    load(db, "custom_attention", model="other", prompt=PROMPT[::-1])
    assert not db.accuracy("other", "first").cause.any()
    assert "not known to have made the same calls before it" in caplog.text
    broken = faults.planted(llm().program, faults.write_at_position_zero, 3)
    load(db, "custom_attention", broken, model="broken")
    cause, _ = failure(db, "broken", "first")
    assert (cause.module, cause.iteration) == ("layers.1.attention", 1)


@pytest.mark.usefixtures("run_in_process")
@pytest.mark.parametrize("intermediates", [True, False])
def test_methods_share_a_cache(db, intermediates):
    db.load(*static_methods(prefill=4, decode=1))
    db.run(prompt_tokens=4, decode_tokens=4, intermediates=intermediates)
    rows = db.accuracy(fail=True)
    assert set(rows.method) == {"prefill", "decode"}
    assert "calls: 5 (1 prefill, 4 decode), with state carried" in rows.attrs["lines"][-1]
    assert "taken from the device" not in rows.attrs["headline"]


@pytest.mark.usefixtures("run_in_process")
def test_methods_that_each_have_a_cache_get_a_warning(db, caplog):
    db.load(*static_methods(shares_cache=False, prefill=4, decode=1))
    db.run(prompt_tokens=4, decode_tokens=1, intermediates=True)
    db.accuracy()
    assert "decode has its own copy of k_cache, and so does not see what prefill" in caplog.text


@pytest.mark.usefixtures("run_in_process")
@pytest.mark.exhaustive
def test_what_calibration_left_in_the_records_cache_is_no_fault(db):
    made = build(UsedCache, "portable")
    db.load(made.program, made.record)
    db.run(inputs=made.inputs["forward"], iterations=2, intermediates=True)
    assert "was taken from the device" in db.accuracy(fail=True).attrs["headline"]


@pytest.mark.usefixtures("run_in_process")
def test_state_that_the_program_starts_without_is_a_cause(db):
    made = build(StartsAtOne, "portable")
    db.load(made.program, made.record)
    db.run(iterations=2, intermediates=True)
    cause, text = failure(db)
    assert (cause.node, cause.iteration) == ("start of total", 0)
    assert "Cause: the .pte does not store the start of total" in text
