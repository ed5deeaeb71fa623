"""Phases from each source other than a runner's log."""

import pytest

from etdb.errors import UsageError
from tests.support.cases import DATA
from tests.support.chats import generations, session, stored_calls
from tests.support.dumps import block, dump_of, timed
from tests.support.hugging_face import hugging_face
from tests.support.llm import MAX_CONTEXT_LEN, llm

CHAT = DATA / "llm"
TURNS = ((20, 5), (4, 3))


def made(chat):
    return [(c.phase, len(c.tokens), c.position, c.is_warmup) for c in chat.calls]


def phases(calls):
    return [(phase, is_warmup) for phase, _, _, is_warmup in calls]


def test_the_prompt_s_length_divides_a_real_dump(run):
    files = CHAT / "model.pte", CHAT / "chat.etdp"
    printed = run("load", "db", *files, "--model", "m", "--prompt-tokens", 40).stdout
    assert (
        "Phases of m@chat, from the prompt tokens given: prefill of 40 tokens in 1 call and 12 "
        "decode steps." in " ".join(printed.split())
    )
    query = "select phase, token_count, token_position from iteration where phase is not null"
    rows = run("sql", "db", query, "--format", "csv").stdout.split()[1:]
    assert rows == ["prefill,40,0", *(f"decode,1,{40 + step}" for step in range(12))]


def test_a_real_dump_alone_is_divided_by_its_times(db):
    [said] = db.load(CHAT / "chat.etdp", model="m").phases
    assert "inferred from the times" in said
    assert (
        stored_calls(db, "inferred")
        == [("prefill", None, 0, False)] + [("decode", 1, None, False)] * 12
    )


def test_a_list_and_a_repeated_option_are_the_same(run, tmp_path):
    (tmp_path / "chat.etdp").write_bytes(session((30, 9), (8, 6)).dump)
    listed = run("load", "a", "chat.etdp", "--prompt-tokens", "30,8").stdout
    repeated = run("load", "b", "chat.etdp", "--prompt-tokens", 30, "--prompt-tokens", 8).stdout
    assert "38 tokens" in listed
    assert listed.split("Phases")[1].split("Try")[0] == repeated.split("Phases")[1].split("Try")[0]
    assert (
        "not a valid integer"
        in run("load", "c", "chat.etdp", "--prompt-tokens", "3,", status=2).stderr
    )
    assert "Missing argument" in run("load", "c", status=2).stderr


@pytest.mark.parametrize("count", [0, -3, 2.5, True, "40", 2**31])
def test_a_prompt_s_length_is_a_positive_integer(db, count):
    with pytest.raises(UsageError, match="positive integer"):
        db.load(CHAT / "chat.etdp", prompt_tokens=count)


@pytest.mark.parametrize("variant", ["custom_attention", "static"])
def test_the_program_says_how_many_calls_a_prompt_took(db, variant):
    chat = llm(variant).record_chat(turns=((20, 5),), metadata=True)
    db.load(llm(variant).program, chat.dump, model="m", prompt_tokens=20)
    assert stored_calls(db, "prompt tokens") == made(chat)


@pytest.mark.parametrize("variant", ["custom_attention", "plain_attention"])
@pytest.mark.matrix
def test_logged_values_give_every_call_s_tokens_and_position(db, variant):
    chat = llm(variant).record_chat(turns=TURNS, warmup=True, metadata=True, logged=True)
    db.load(chat.dump, llm(variant).program, model="m", debug_buffer=chat.buffer)
    assert stored_calls(db, "logged inputs") == made(chat)
    wanted = [(warm, *turn) for warm in (True, False) for turn in ((20, 5, 0), (4, 3, 25))]
    assert (
        generations(db, "is_warmup", "prompt_tokens", "generated_tokens", "token_position")
        == wanted
    )


def test_a_program_from_transformers_is_known_for_an_llm_without_its_record(db):
    build = hugging_face()
    dump, buffer = build.logged
    db.load(build.program, dump, model="m", debug_buffer=buffer)
    wanted = [(ids.shape[1], int(positions[0])) for ids, positions in build.calls]
    assert [call[1:3] for call in stored_calls(db, "logged inputs")] == wanted


def test_logged_values_overrule_a_wrong_length(db, caplog):
    chat = llm().record_chat(logged=True)
    db.load(chat.dump, model="m", debug_buffer=chat.buffer, prompt_tokens=5)
    assert "--prompt-tokens 5 is not used: the logged values show no prompt" in caplog.text
    assert stored_calls(db, "logged inputs") == made(chat)


def test_logged_positions_show_a_warmup_of_one_token_a_call(db):
    chat = llm("static").record_chat(turns=((3, 2),), warmup=True, logged=True)
    [said] = db.load(chat.dump, model="m", debug_buffer=chat.buffer).phases
    assert "none. Nothing says which calls are prefill" in said
    db.load(model="m", prompt_tokens=3)
    assert stored_calls(db, "prompt tokens") == made(chat)


@pytest.mark.parametrize(
    ("turns", "options", "basis"),
    [
        (((30, 9),), {"warmup": ((30, 9),)}, "prompt tokens"),
        (((30, 9),), {"interrupted": 5}, "prompt tokens"),
        (((30, 9), (4, 6)), {"interrupted": 5}, "inferred"),
        (((30, 9), (8, 6)), {"warmup": ((30, 9), (8, 6))}, "inferred"),
        (((6, 9),), {"chunk": 1, "cold": 2}, "inferred"),
    ],
)
def test_prompt_lengths_without_a_program(db, turns, options, basis):
    chat = session(*turns, **options)
    db.load(chat.dump, model="m", prompt_tokens=[prompt for prompt, _ in turns])
    assert stored_calls(db, basis) == chat.calls


def test_chunks_of_an_unknown_size_have_no_token_counts(db):
    chat = session((50, 9), chunk=20)
    [said] = db.load(chat.dump, model="m", prompt_tokens=50).phases
    assert "nothing says how the prompt's tokens were shared" in said
    chunks = [("prefill", None, position, False) for position in (0, None, None)]
    assert stored_calls(db) == chunks + chat.calls[3:]


def test_a_prompt_that_was_not_stated_is_pointed_out(db):
    [said] = db.load(session((30, 9), (40, 6)).dump, model="m", prompt_tokens=30).phases
    assert "Iteration 10 counts as decode, but is as slow as a prefill" in said


@pytest.mark.parametrize(
    ("prompts", "cause"),
    [(26, "takes 26 calls, and the dump has only 25"), ([10, 10], "only the runner's log can say")],
)
def test_lengths_that_cannot_divide_the_dump_are_not_used(db, caplog, prompts, cause):
    chat = llm("static").record_chat(turns=((20, 5),), metadata=True)
    db.load(llm("static").program, chat.dump, model="m", prompt_tokens=prompts)
    assert cause in caplog.text
    assert stored_calls(db) == []


@pytest.mark.parametrize("turns", [((30, 9), (1, 6)), ((30, 4), (90, 9), (14, 6))])
def test_turns_that_the_times_do_not_show_are_not_guessed(db, caplog, turns):
    db.load(session(*turns).dump, model="m", prompt_tokens=[30, turns[-1][0]])
    assert "the times do not show where each turn begins" in caplog.text
    assert stored_calls(db) == []


def test_positions_beyond_the_cache_are_unknown(db):
    chat = llm("static").record_chat(turns=((20, MAX_CONTEXT_LEN - 44), (1, 1)), warmup=True)
    [said] = db.load(llm("static").program, chat.dump, model="m", prompt_tokens=20).phases
    assert f"do not fit the cache of {MAX_CONTEXT_LEN}" in said
    assert {position for _, _, position, _ in stored_calls(db)} == {None}


@pytest.mark.parametrize(
    ("turns", "options"),
    [
        (((30, 9),), {"interrupted": 5}),
        (((50, 12),), {"chunk": 20}),
        (((30, 9), (24, 6)), {}),
        (((8, 9),), {"warmup": ((8, 9),)}),
    ],
)
def test_a_clear_split_in_the_times_is_inferred(db, turns, options):
    chat = session(*turns, **options)
    db.load(chat.dump, model="m")
    assert phases(stored_calls(db, "inferred")) == phases(chat.calls)


@pytest.mark.parametrize(
    "options", [{"kernel": "native_call_add.out", "cold": 30}, {"cold": 2}, {"interrupted": 0}]
)
def test_a_cold_start_is_no_prefill(db, options):
    db.load(session((1, 9), **options).dump, model="m")
    assert stored_calls(db) == []


@pytest.mark.parametrize("names", [("prefill", "decode"), ("prefill_forward", "kv_forward")])
@pytest.mark.matrix
def test_methods_are_named_for_their_phases(db, names):
    chat = session((5, 4), (3, 2), chunk=2, two_methods=True, kernel="native_call_add.out")
    db.load(chat.dump, model="m", method=names)
    assert phases(stored_calls(db, "method name")) == phases(chat.calls)
    db.load(model="m", prompt_tokens=[5, 3])
    decode = [call for call in stored_calls(db, "prompt tokens") if call[0] == "decode"]
    assert decode == [call for call in chat.calls if call[0] == "decode"]


def test_an_embedding_method_shares_the_phase_of_the_call_that_it_feeds(db):
    chat = session((30, 4), embeds=True)
    db.load(chat.dump, model="m", method=["token_embedding", "text_decoder"], prompt_tokens=30)
    calls = stored_calls(db, "prompt tokens")
    assert calls[1::2] == chat.calls
    assert calls[::2] == [(phase, 0, position, False) for phase, _, position, _ in chat.calls]


def test_metadata_calls_alone_have_no_phases(db):
    times = [(0, 900), *((1000 * n, 1000 * n + 50) for n in range(1, 6))]
    calls = [block([timed("Method::execute", *each)]) for each in times]
    db.load(CHAT / "model.pte", dump_of(*calls), model="m")
    assert stored_calls(db) == []


def test_a_codec_s_decode_is_no_phase(db):
    assert db.load(DATA / "multi_method").phases == ()
    assert stored_calls(db) == []


@pytest.mark.parametrize("file", [None, "record", "program"])
@pytest.mark.matrix
def test_metadata_calls_are_no_unknown_method(db, file):
    chat = llm().record_chat(turns=((20, 5),), metadata=True)
    files = [getattr(llm(), file)] if file else []
    db.load(chat.dump, *files, model="m", method=None if file else "forward")
    query = (
        "select method_name, count(*) from iteration join pattern on pattern.id = pattern_id "
        "where kind = 'execute' group by 1"
    )
    assert dict(db.sql(query).to_numpy()) == {"(constant method)": 4, "forward": len(chat.calls)}


def test_a_stored_run_takes_its_lengths_without_its_file(db):
    chat = session((30, 9))
    db.load(chat.dump, model="m", run="a", prompt_tokens=12)
    assert db.load(prompt_tokens=30).runs == ("a",)
    assert stored_calls(db, "prompt tokens") == chat.calls
    db.load(session((30, 8)).dump, model="m", run="b")
    with pytest.raises(UsageError, match="which run the prompts are of: a, b"):
        db.load(prompt_tokens=30)
    db.load(run="b", prompt_tokens=31)
    assert generations(db, "prompt_tokens") == [(30,), (31,)]
