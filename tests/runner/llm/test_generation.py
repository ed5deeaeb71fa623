"""`etdb run` on LLMs. The oracles are eager models, and calls that the tests make themselves."""

from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.notes import collect_notes
from etdb.runner import child
from tests.runner.llm.exports import CHUNK, CONTEXT_LENGTH, Toy, Uncached, static_methods, uncached
from tests.support import hugging_face as hf
from tests.support.exports import build
from tests.support.llm import MAX_CONTEXT_LEN, MAX_SEQ_LEN, VOCABULARY, in_child, llm
from tests.support.models import Mlp
from tests.support.rows import snapshot

pytestmark = pytest.mark.usefixtures("run_in_process")

CALLS = """select method_name, phase, token_count, token_position, is_warmup, phase_basis
from iteration join pattern on pattern.id = pattern_id where kind = 'execute'
order by iteration.position"""
INPUTS = """select tensor.id from iteration_case join tensor using (test_case_id)
where tensor.kind = 'input' and tensor.position = {} order by iteration_case.iteration_id"""


@pytest.fixture
def llm_kernels(monkeypatch):
    """Run the child's code in the one process that has the LLM kernels."""
    monkeypatch.setattr(child, "main", partial(in_child, _child_main))


def _child_main(folder):
    child.main(folder)


def timed_calls(db):
    calls = db.sql(CALLS)
    return [tuple(call[:4]) for call in calls.to_numpy() if not call[4]]


def fed(db, position=0):
    """One input of every iteration, as a flat list."""
    return [db.tensor(id_).ravel().tolist() for id_ in db.sql(INPUTS.format(position)).id]


def reply(rows):
    return list(rows.next_token.dropna())


def prompt_of(chat):
    return [token for call in chat.calls if call.phase == "prefill" for token in call.tokens]


@pytest.mark.slow
@pytest.mark.matrix
@pytest.mark.parametrize(
    "variant", ["8da4w", "custom_attention", "plain_attention", "quantized_cache", "static"]
)
def test_it_makes_the_calls_of_a_runner_up_to_the_end_of_the_context(db, llm_kernels, variant):
    model, prompt_tokens = llm(variant), 2 * MAX_SEQ_LEN
    chat = model.record_chat([(prompt_tokens, MAX_CONTEXT_LEN - prompt_tokens)])
    db.load(model.program, model="m")
    rows = db.run(prompt_ids=prompt_of(chat), decode_tokens=MAX_CONTEXT_LEN - prompt_tokens)
    assert timed_calls(db) == [("forward", c.phase, len(c.tokens), c.position) for c in chat.calls]
    assert fed(db)[-len(chat.calls) :] == [call.tokens for call in chat.calls]
    assert fed(db, 1)[-len(chat.calls) :] == [[call.position] for call in chat.calls]
    assert reply(rows)[-1] == chat.calls[-1].logits.argmax()
    assert set(db.sql(CALLS).phase_basis) == {"etdb run"}


def test_a_hugging_face_model_gets_each_tokens_position(db):
    model = hf.hugging_face()
    db.load(model.program, model="m")
    rows = db.run(prompt_ids=hf.PROMPT, decode_tokens=2, intermediates=True)
    first = int(model.logits[0][0, -1].argmax())
    assert fed(db)[:2] == [list(hf.PROMPT), [first]]
    assert fed(db, 1) == [[0, 1, 2, 3, 4], [5], [6]]
    assert list(rows.inputs) == ["given", "generated", "generated"]
    assert not db.sql(CALLS).is_warmup.any()


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_real_child_loads_the_custom_and_quantized_kernels(db, monkeypatch):
    monkeypatch.undo()
    model = llm("8da4w")
    chat = model.record_chat()
    db.load(model.record, model.program, model="m")
    rows = db.run(prompt_ids=prompt_of(chat), decode_tokens=len(chat.calls) - 1, intermediates=True)
    assert reply(rows) == [call.logits.argmax() for call in chat.calls]
    outputs = "select tensor_id from logged_value where instruction_position is null order by 1"
    for id_, call in zip(db.sql(outputs).tensor_id, chat.calls, strict=True):
        np.testing.assert_array_equal(db.tensor(id_), call.logits)


def test_separate_methods_prefill_in_whole_chunks_and_then_by_token(db, caplog):
    db.load(*static_methods(prefill=CHUNK, decode=1), model="m")
    prompt = list(range(3, 13))
    rows = db.run(prompt_ids=prompt, decode_tokens=4)
    assert timed_calls(db) == [
        *[("prefill", "prefill", CHUNK, position) for position in (0, CHUNK)],
        *[("decode", "prefill", 1, position) for position in (8, 9)],
        *[("decode", "decode", 1, position) for position in range(10, 14)],
    ]
    assert prompt + reply(rows) == Toy().greedy(prompt, 5)
    assert "share" not in caplog.text


def test_methods_with_the_same_events_are_told_apart(db):
    db.load(build(first=Mlp, second=Mlp).program, model="m")
    db.run(iterations=2)
    assert list(db.sql(CALLS).method_name) == ["first", "first", "second", "second"]


def test_methods_are_paired_by_shape_if_their_names_say_nothing(db):
    db.load(static_methods(step=1, batch=CHUNK)[1], model="m")
    assert list(db.run(prompt_tokens=CHUNK, decode_tokens=1).method) == ["batch", "step"]
    assert set(db.run(method="step", prompt_tokens=CHUNK).method) == {"step"}


def test_methods_that_do_not_share_a_cache_get_a_warning(db, caplog):
    db.load(*static_methods(shares_cache=False, prefill=CHUNK, decode=1), model="m")
    db.run(prompt_tokens=CHUNK, decode_tokens=1)
    assert "prefill and decode do not share a KV cache" in caplog.text


def test_a_model_without_a_cache_is_given_all_the_tokens_again(db):
    db.load(*uncached(), model="m")
    db.run(prompt_ids="3, 9", decode_tokens=3, intermediates=True)
    tokens = Uncached().greedy([3, 9], 3)
    assert fed(db) == [tokens[:stop] for stop in (2, 3, 4, 5)]


def test_a_plain_run_warms_up_and_then_generates_within_the_context(db):
    db.load(*static_methods(forward=1), model="m")
    rows = db.run(iterations=2)
    assert list(rows.phase) == ["prefill"] * 10 + ["decode"] * 6
    calls = db.sql(CALLS)
    assert list(calls.token_position) == [
        *range(12),
        *range(CONTEXT_LENGTH),
        *range(CONTEXT_LENGTH),
    ]
    assert list(calls.is_warmup) == [True] * 12 + [False] * 32
    tokens = [token for [token] in fed(db)[-CONTEXT_LENGTH:]]
    assert tokens == Toy().greedy(tokens[:10], 6)
    assert len(set(tokens[:10])) > 2
    rates = db.llm().set_index("phase")
    assert rates.tokens.to_dict() == {"decode": 12, "prefill": 20}
    assert rates.load_ms.max() > 0


def test_given_inputs_are_repeated_and_not_generated_from(db):
    db.load(*static_methods(forward=1), model="m")
    assert "phase" not in db.run(inputs=[[[7]], [3]], iterations=4)
    assert (fed(db), fed(db, 1)) == ([[7]] * 4, [[3]] * 4)
    assert "inferred" not in set(db.sql(CALLS).phase_basis)


def test_half_precision_is_logged_with_the_same_tokens(db):
    db.load(*static_methods(dtype="bfloat16", forward=1), model="m")
    rows = db.run(prompt_tokens=2, decode_tokens=2, intermediates=True)
    outputs = "select tensor_id from logged_value where instruction_position is null order by 1"
    assert [db.tensor(id_).argmax() for id_ in db.sql(outputs).tensor_id][1:] == reply(rows)


def test_nan_logits_get_a_warning(db, caplog):
    db.load(*static_methods(is_nan=True, forward=1), model="m")
    db.run(prompt_tokens=2, decode_tokens=8)
    assert f"NaN, first in the decode call at position {CHUNK + 1}" in caplog.text


@pytest.mark.parametrize("name", ["ids.npy", "ids.json", "ids.txt"])
def test_the_command_reads_a_prompt_from_a_file(db, db_path, tmp_path, name):
    db.load(*static_methods(forward=1), model="m")
    np.save(tmp_path / "ids.npy", [[5, 7, 11]])
    (tmp_path / "ids.json").write_text("[5, 7, 11]")
    (tmp_path / "ids.txt").write_text("5 7\n11\n")
    flags = ["--prompt-ids", tmp_path / name, "--prompt-tokens", 2, "--decode-tokens", 0]
    result = CliRunner().invoke(main, list(map(str, ["run", db_path, *flags])))
    assert result.exit_code == 0, result.output
    assert result.stdout.splitlines()[0] == db.llm().attrs["headline"]
    assert fed(db)[-2:] == [[5], [7]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prompt_tokens": 60, "decode_tokens": 5}, "need 65 positions, but the context holds 64"),
        ({"prompt_tokens": 2**31 - 1}, "but the context holds 64"),
        ({"decode_tokens": 64}, "need 65 positions"),
        ({"prompt_tokens": 0}, "must be an integer from 1"),
        ({"decode_tokens": 1.5}, "must be an integer from 0"),
        ({"prompt_ids": [1, VOCABULARY]}, "has the id 96, but the model's ids run from 0 to 95"),
        ({"prompt_ids": "1,-2"}, "has the id -2"),
        ({"prompt_ids": [1, 2], "prompt_tokens": 3}, "more than the 2"),
        ({"prompt_ids": [[1, 2], [3, 4]]}, "one row of integers"),
        ({"prompt_ids": [[1, 2], [3]]}, "one row of integers"),
        ({"prompt_ids": []}, "one row of integers"),
        ({"prompt_ids": __file__}, "test_generation.py: not a list of token ids"),
        ({"prompt_ids": "Tell me a story"}, "no such file"),
        ({"prompt_tokens": 1, "inputs": [[1]]}, "cannot be used to generate"),
        ({"prompt_tokens": 1, "method": "get_bos_id"}, r"get_bos_id\(\) -> int"),
    ],
)
def test_what_does_not_fit_is_refused(db, db_path, options, words):
    db.load(llm().program, model="m")
    before = snapshot(db_path)
    with pytest.raises(etdb.EtdbError, match=words):
        db.run(**options)
    assert snapshot(db_path) == before


def test_another_signature_is_refused_by_name(db):
    db.load(build(Mlp).program, model="m")
    with pytest.raises(etdb.UsageError, match=r"cannot generate.*forward\(float32 \[2, 4\]\) ->"):
        db.run(prompt_tokens=4)


def test_an_llm_that_cannot_decode_runs_on_random_inputs_only_with_a_warning(db, caplog):
    db.load(*static_methods(prefill=CHUNK, decode=1), model="m")
    with pytest.raises(etdb.UsageError, match="prefill takes exactly 4 tokens a call"):
        db.run(method="prefill", decode_tokens=1)
    assert "phase" not in db.run(method="prefill", iterations=1)
    assert "random inputs are no real prefill" in caplog.text


def test_a_context_that_the_program_does_not_state_fails_with_the_position(db):
    db.load(hf.hugging_face().program, model="m")
    assert len(db.run()) > 1
    words = f"with {hf.CONTEXT_LENGTH + 1} tokens in its context.*context may be too short"
    with pytest.raises(etdb.RunError, match=words):
        db.run(prompt_tokens=8, decode_tokens=hf.CONTEXT_LENGTH)


@pytest.mark.slow
def test_findings_do_not_evaluate_the_logits_of_a_dynamically_quantized_model(db, llm_kernels):
    db.load(llm("8da4w").record, llm("8da4w").program)
    db.run(prompt_tokens=2, decode_tokens=1)
    with collect_notes() as notes:
        assert "accuracy" not in set(db.findings().kind)
    assert any("logged only outputs" in note for note in notes)
    db.run(prompt_tokens=2, decode_tokens=1, intermediates=True)
    assert "accuracy" in set(db.findings().kind)
