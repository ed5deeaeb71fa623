"""An LLM runner's log, alone."""

import json
import re
import textwrap

import pytest

from etdb.errors import InputError
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.runner_log import reader
from etdb.ingest.inputs import identify
from tests.support.cases import DATA
from tests.support.chats import LOAD_MS, generations, report

LOG = DATA / "llm" / "extra" / "runner.log"
TEXT = LOG.read_text(encoding="utf-8")
PRINTED = [json.loads(found) for found in re.findall(r"PyTorchObserver (.*)", TEXT)]
FIGURES = (
    "prompt_tokens",
    "generated_tokens",
    "load_ms",
    "first_token_ms",
    "prefill_ms",
    "decode_ms",
)
LOGCAT = {
    "threadtime": "12-31 10:43:14.123  4242  4250 I ExecuTorch: ",
    "year and uid": "2026-12-31 10:43:14.123456 +0100 u0_a7  4242  4250 I ExecuTorch: ",
    "time": "12-31 10:43:14.123 I/ExecuTorch( 4242): ",
    "brief": "I/System.out( 4242): ",
    "tag": "I/llama   : ",
    "epoch": "         1798713912.123  4242  4250 I llama   : ",
    "studio": "2026-12-31 10:43:14.123  4242-4250  ExecuTorch     com.example.llama     I  ",
    "ci": "2026-12-31T10:43:14.1234567Z ",
}


def read(text):
    return reader.read_reports(
        Span.of_bytes(text.encode() if isinstance(text, str) else text), "log"
    )


def test_the_rates_are_those_that_the_runner_printed(db):
    result = db.load(LOG, model="m")
    assert result.runs == ("runner",)
    assert result.files[0].contents == "2 generations, 102 prompt tokens, 138 generated"
    rates = generations(
        db, "1e3 * prompt_tokens / prefill_ms", "1e3 * generated_tokens / decode_ms"
    )
    for (prefill, decode), printed in zip(rates, PRINTED, strict=True):
        assert prefill == pytest.approx(printed["prefill_token_per_sec"], rel=1e-5)
        assert decode == pytest.approx(printed["decode_token_per_sec"], rel=1e-5)
    assert db.sql("select * from iteration").empty


def test_totals_that_carry_over_are_shared_among_the_turns(db):
    db.load(LOG, model="m")
    # After each prefill the runner logged its position, which etdb does not read.
    after_prefill = [(int(found),) for found in re.findall(r"given pos_ (\d+)", TEXT)]
    assert generations(db, "token_position + prompt_tokens") == after_prefill
    assert generations(db, "load_ms", "sampling_ms") == [(162, 14), (None, 1)]


@pytest.mark.parametrize("prefix", LOGCAT.values(), ids=LOGCAT)
def test_a_prefixed_and_wrapped_log_gives_the_same_reports(prefix):
    other = "12-31 10:43:14.124   900   901 W wifi    : scan {3}\n"
    pieces = [piece for line in TEXT.splitlines() for piece in textwrap.wrap(line, 90)]
    assert read("".join(f"{prefix}{piece}\n{other}" for piece in pieces)) == read(TEXT)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.matrix
def test_a_log_saved_another_way_is_the_same_run(db, encoding):
    db.load(LOG, model="m")
    again = db.load(TEXT.replace("\n", "\r\n").encode(encoding), model="m")
    assert (again.runs, again.files[0].is_new) == (("runner",), False)


def test_logcat_without_standard_output_gives_the_same_figures(db):
    lines = [line for line in TEXT.splitlines() if "stats.h" in line]
    logcat = "".join(f"{LOGCAT['threadtime']}{line}\n" for line in lines)
    db.load(logcat.encode(), model="m")
    assert not db.load(logcat.replace(" ", "\xa0").encode(), model="m").files[0].is_new
    db.load(LOG, model="m")
    worded, exact = generations(db, *FIGURES)[:2], generations(db, *FIGURES)[2:]
    assert worded == exact


def test_an_app_s_own_copy_of_a_report_counts_once():
    line = report(40, 50).decode()
    own = line.replace("PyTorchObserver", "onStats:")
    assert read(own) == read(line + own) == read(json.dumps({"message": line})) == read(line)


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({}, (LOAD_MS, 200, 200, 2000)),
        ({"model_load_start_ms": 0, "model_load_end_ms": 0}, (None, 200, 200, 2000)),
        ({"first_token_ms": 0}, (LOAD_MS, None, 200, 2000)),
        ({"prompt_eval_end_ms": 0}, (LOAD_MS, 200, None, None)),
        ({"inference_end_ms": 5}, (LOAD_MS, 200, 200, None)),
        ({"SCALING_FACTOR_UNITS_PER_SECOND": 10**6}, (LOAD_MS / 1000, 0.2, 0.2, 2)),
        ({"gpu_peak_usage_mb": 1.5, "future": "x"}, (LOAD_MS, 200, 200, 2000)),
    ],
)
def test_each_release_s_fields(fields, wanted):
    [found] = read(report(40, 50, **fields))
    times = (found.load_ms, found.first_token_ms, found.prefill_ms, found.decode_ms)
    assert times == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("second", "wanted"),
    [
        ({"aggregate_sampling_time_ms": 25}, (None, None, None)),
        ({"aggregate_sampling_time_ms": 8}, (0, 8, None)),
        (
            {"aggregate_sampling_time_ms": 25, "model_load_start_ms": 1_700_000_000_100},
            (0, 25, 600),
        ),
    ],
    ids=["kept or reset", "reset", "new process"],
)
def test_a_later_generation_s_position_is_known_only_if_the_log_shows_it(db, second, wanted):
    log = report(40, 50, aggregate_sampling_time_ms=10) + report(9, 50, 5000, 5100, 7000, **second)
    db.load(log, model="m")
    assert generations(db, "token_position", "sampling_ms", "load_ms")[1] == wanted


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (report(40, 50)[:-30], "line 2: the runner's statistics are cut short"),
        (report(-1, 50).replace(b"{", b'{"a":1,'), "line 2: prompt_tokens and generated_tokens"),
        (report(40, 50, first_token_ms="soon"), "line 2: first_token_ms is not a time"),
        (report(40, 50, first_token_ms=float("nan")), "line 2: first_token_ms is not a time"),
        (b"Prompt Tokens: 4  Generated Tokens: 5\n", "line 2: the runner's statistics are cut"),
    ],
)
def test_a_damaged_report_is_named(db, caplog, log, cause):
    with pytest.raises(InputError, match=cause):
        db.load(b"hello\n" + log, model="m")
    if b"Observer" in log:
        db.load(b"hello\n" + log + b"\n" + report(7, 8), model="m")
        assert f"left out 1 damaged report; {cause}" in caplog.text
        assert generations(db, "prompt_tokens") == [(7,)]


def test_too_many_reports_are_refused(db, monkeypatch):
    monkeypatch.setattr(reader, "MAX_REPORTS", 1)
    with pytest.raises(InputError, match="more than 1 reports"):
        db.load(LOG)


@pytest.mark.parametrize(
    "text", [b'if "PyTorchObserver {" in line:', b'"usage":{"prompt_tokens":4,"total_tokens":9}']
)
def test_text_that_only_resembles_a_report_is_not_claimed(text):
    assert identify(Span.of_bytes(text)) is None


def test_one_log_gives_each_kind_of_thing_that_it_holds(db, caplog):
    log = (DATA / "console_log" / "console.log").read_bytes() + report(40, 50)
    result = db.load(log, model="m", run="board")
    assert [file.kind for file in result.files] == ["console_log", "runner_log"]
    assert result.runs == ("run", "board")
    assert "does not fit the run board" in caplog.text


def test_the_hints_after_a_log_name_its_run_only_where_it_can_answer(run):
    run("load", "db", DATA / "llm" / "chat.etdp", "--model", "m")
    hints = run("load", "db", LOG, "--model", "m").stdout
    assert "etdb llm db m@runner\n" in hints
    assert "etdb latency db m\n" in hints


MULTIMODAL = b"I RSS after multimodal input processing: 512.0 MiB (0 if unsupported)\n"


@pytest.mark.parametrize(
    ("marker", "counts", "totals", "own"),
    [
        (MULTIMODAL, [600, 640, 700], [2100, 4200, 6300], [600, 20, 40]),
        (MULTIMODAL, [600, 600, 640], [2100, 2100, 4200], [600, 600, 20]),
        (MULTIMODAL, [600, 640], [2100, 2000], [600, 640]),  # It was reset.
        (b"", [600, 640], [2100, 4200], [600, 640]),
    ],
)
def test_a_multimodal_runner_counts_earlier_turns_as_prompt(marker, counts, totals, own):
    lines = (
        report(
            count,
            20,
            *(5000 * n + at for at in (2000, 2200, 4200)),
            aggregate_model_execution_time_ms=total,
        )
        for n, (count, total) in enumerate(zip(counts, totals, strict=True))
    )
    assert [each.prompt_tokens for each in read(marker + marker.join(lines))] == own
