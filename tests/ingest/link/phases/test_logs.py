"""A runner's log with the dump that it describes."""

from itertools import permutations

import pytest

import etdb
from etdb.errors import ConflictError
from tests.support.cases import DATA
from tests.support.chats import LOAD_MS, generations, report, session, stored_calls
from tests.support.llm import llm
from tests.support.rows import assert_same_rows, canonical_rows

TURNS = ((30, 9), (8, 6))


@pytest.fixture
def files(tmp_path):
    """The paths of a dump and its log."""
    chat = session(*TURNS, warmup=TURNS[:1])
    paths = tmp_path / "chat.etdp", tmp_path / "chat.log"
    for path, content in zip(paths, (chat.dump, chat.log), strict=True):
        path.write_bytes(content)
    return paths


def loaded(path, *loads):
    with etdb.connect(path) as db:
        for inputs in loads:
            db.load(*inputs, model="m")
    return path


def test_the_real_runner_s_log_finds_the_dump_of_the_same_execution(db, caplog):
    """It warmed up with 13 tokens and 3 steps, and then took two turns: 13 and 3, 13 and 2."""
    extra = DATA / "llm" / "extra"
    db.load(extra / "profiled.etdp", model="m")
    db.load(DATA / "llm" / "chat.etdp", model="other")
    assert db.load(extra / "profiled.log").model == "m"
    assert not caplog.text
    columns = "is_warmup", "prompt_tokens", "generated_tokens", "token_position"
    assert generations(db, "basis", *columns)[:3] == [
        ("runner log", *turn) for turn in ((True, 13, 3, 0), (False, 13, 3, 0), (False, 13, 2, 16))
    ]


@pytest.mark.parametrize(
    ("turns", "options"),
    [
        (TURNS, {}),
        (TURNS, {"warmup": TURNS[:1]}),
        (TURNS, {"warmup": TURNS}),
        (((6, 9), (3, 4)), {"chunk": 1, "warmup": ((6, 9),)}),
        (((30, 0),), {}),
    ],
)
def test_a_log_loaded_later_divides_its_dump(db, caplog, turns, options):
    chat = session(*turns, **options)
    db.load(chat.dump, model="m", run="chat")
    result = db.load(chat.log, model="m")
    assert result.runs == ("chat",)
    assert "from the runner's log" in result.phases[0]
    assert stored_calls(db, "runner log") == chat.calls
    assert not caplog.text


def test_a_log_and_its_dump_are_one_run_in_any_order(tmp_path, files):
    wanted = canonical_rows(loaded(tmp_path / "together", files))
    assert [run["name"] for run in wanted["run"]] == ["chat"]
    assert sorted(row["load_ms"] or 0 for row in wanted["generation"]) == [0, 0, LOAD_MS]
    for number, order in enumerate(permutations(files)):
        path = loaded(tmp_path / str(number), *([file] for file in order))
        assert_same_rows(canonical_rows(path), wanted)
        assert_same_rows(canonical_rows(loaded(path, files, files[1:])), wanted)


@pytest.mark.parametrize("ours", ["l", "", "d", "dl"])
@pytest.mark.parametrize("theirs", ["dl", "d", "l"])
@pytest.mark.matrix
def test_merging_gives_the_rows_of_a_load(db, db_path, tmp_path, files, ours, theirs):
    def chosen(letters):
        return [file for letter, file in zip("dl", files, strict=True) if letter in letters]

    if ours:
        db.load(*chosen(ours), model="m")
    other = loaded(tmp_path / "other", chosen(theirs))
    outcomes = db.merge(other)
    wanted = canonical_rows(loaded(tmp_path / "wanted", chosen(ours + theirs)))
    assert_same_rows(canonical_rows(db_path), wanted)
    [(name, outcome)] = outcomes[outcomes.kind == "run"][["name", "outcome"]].to_numpy()
    assert name == "chat"
    assert (outcome == "already there") == (set(theirs) <= set(ours))
    assert set(db.merge(other).outcome) == {"already there"}


def test_merging_brings_the_prompt_s_length(db, db_path, tmp_path):
    dump = session((30, 9)).dump
    etdb.connect(tmp_path / "other").load(dump, model="m", prompt_tokens=30)
    db.load(dump, model="m")
    db.merge(tmp_path / "other")
    assert_same_rows(canonical_rows(db_path), canonical_rows(tmp_path / "other"))


def test_the_program_may_come_before_or_after_the_dump(tmp_path):
    paths = tmp_path / "before", tmp_path / "after"
    program, dump = DATA / "llm" / "model.pte", DATA / "llm" / "chat.etdp"
    for path, order in zip(paths, ((program, dump), (dump, program)), strict=True):
        for file in order:
            etdb.connect(path).load(file, model="m", prompt_tokens=40 if file is dump else None)
    assert_same_rows(*map(canonical_rows, paths))


def test_removing_the_run_removes_its_log(db, db_path, files):
    db.load(*files, model="m")
    db.remove("m@chat")
    assert [name for name, rows in canonical_rows(db_path).items() if rows] == ["model"]


def test_a_log_finds_its_dump_among_others_and_brings_its_tags(db):
    fast, slow = (session((30, 9), step_ms=ms) for ms in (20, 24))
    db.load(fast.log, model="m", run="early", tags={"device": "a"})
    db.load(slow.dump, model="m", run="slow")
    db.load(fast.dump, model="m", run="fast")
    assert db.load(slow.log).runs == ("slow",)
    runs = db.models().fillna("")
    assert sorted(zip(runs.run, runs.tags, strict=True)) == [("fast", "device=a"), ("slow", "")]


def test_a_dump_s_chunks_and_a_shorter_warmup_are_found_by_the_log_s_times(db):
    chunked, warmed = session((50, 9), chunk=20), session((30, 9), warmup=((30, 4),))
    db.load(chunked.dump, warmed.dump, chunked.log, warmed.log, model="m")
    calls = stored_calls(db, "runner log")
    wanted = chunked.calls + warmed.calls
    assert [(call[0], call[3]) for call in calls] == [(call[0], call[3]) for call in wanted]
    assert calls[-10:] == wanted[-10:]


@pytest.mark.parametrize("variant", ["custom_attention", "static"])
@pytest.mark.matrix
def test_counts_are_enough_if_the_two_come_together(db, caplog, variant):
    chat = llm(variant).record_chat(turns=((20, 5),), metadata=True)
    db.load(llm(variant).program, chat.dump, report(20, 5), model="m")
    wanted = [(call.phase, len(call.tokens), call.position, False) for call in chat.calls]
    assert stored_calls(db, "runner log") == wanted
    assert "the log's times are not the dump's" in caplog.text


def test_a_log_fits_logged_values(db):
    turns = ((20, 5), (4, 3))
    chat = llm().record_chat(turns=turns, warmup=True, metadata=True, logged=True)
    log = report(20, 5) + report(4, 3, 5000, 5100, 6000)
    db.load(chat.dump, log, model="m", debug_buffer=chat.buffer)
    wanted = [(c.phase, len(c.tokens), c.position, c.is_warmup) for c in chat.calls]
    assert stored_calls(db, "runner log") == wanted


@pytest.mark.parametrize(
    "counts", [(30, 8), (30, 10), (30, 4), (4, 6)], ids=["fewer", "more", "half", "same sum"]
)
def test_a_log_that_does_not_fit_stays_a_run_of_its_own(db, caplog, counts):
    chat = session((30, 9))
    result = db.load(chat.dump, session(counts).log, model="m", run="chat", prompt_tokens=30)
    assert result.runs == ("run", "chat")
    assert "does not fit the run chat" in caplog.text
    assert "the dump's 10 calls cannot be those" in caplog.text
    assert stored_calls(db, "prompt tokens") == chat.calls


def test_a_log_of_another_execution_joins_only_the_run_that_is_named(db, caplog):
    caplog.set_level("INFO")
    db.load(session((30, 9)).dump, model="m", run="chat")
    other = session((12, 9)).log
    assert db.load(other, model="m", run="other").runs == ("other",)
    assert "its counts fit, but its times are not the dump's" in caplog.text
    with pytest.raises(ConflictError, match="does not go with the run m@chat"):
        db.load(session((12, 3)).log, model="m", run="chat")
    assert db.load(other, model="m", run="chat").runs == ("chat",)
    assert generations(db, "basis", "prompt_tokens") == [("runner log", 12)]


def test_a_dump_may_take_the_name_of_its_log_s_run(db):
    chat = session((30, 9))
    db.load(chat.log, model="m", run="phone")
    assert db.load(chat.dump, model="m", run="phone").runs == ("phone",)
    assert list(db.models().run) == ["phone"]


def test_a_model_s_only_log_and_dump_go_together_unless_the_prompts_differ(db, caplog):
    dump, log = session((30, 9)).dump, report(30, 9)
    db.load(dump, model="same", run="chat")
    assert db.load(log, model="same").runs == ("chat",)
    db.load(dump, model="other", run="chat", prompt_tokens=31)
    assert db.load(log, model="other").runs == ("run",)
    assert "nor its prompts those that were given" in caplog.text
