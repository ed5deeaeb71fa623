import re
import shlex
from importlib.metadata import files

import pytest

from etdb.findings.llm.exporters import EXPORT_LLAMA
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.load import load
from tests.support.hugging_face import hugging_face
from tests.support.llm import llm
from tests.support.llm_builds import load_build, runner_log
from tests.support.phased import CHAT, load_calls, load_chat, turn

OVERSIGHTS = {"no_kv_cache", "serial_prefill", "plain_attention", "full_logits"}


def by_kind(db, *name, **options):
    return {row.kind: row for row in db.findings(*name, **options).iloc[::-1].itertuples()}


def test_oversights_go_once_they_are_fixed(db):
    found = by_kind(load_build(db, "before"))
    prefill, attention = found["serial_prefill"], found["plain_attention"]
    assert prefill.Index == 0
    assert "drop `--disable_dynamic_shape`" in prefill.fix
    assert "pass `--use_sdpa_with_kv_cache`" in attention.fix
    assert attention.module == "layers.*.attention.SDPA"
    found = by_kind(load_build(db, "after"), "after")
    assert not found.keys() & {*OVERSIGHTS, "float_linear_layers"}
    assert found["decode_growth"].amount == db.llm("after", by="module").gain_ms[0]
    assert found["output_projection"].module == "output"
    assert "all 8,192 tokens" in found["output_projection"].finding
    [slowest] = db.findings("after").query("kind == 'slowest_layer' and phase == 'decode'").index
    assert db.findings("after").explained_by[slowest] == "output_projection"


def test_phases_are_apart_and_a_prefill_is_no_cold_start(db):
    rows = load_chat(db).findings()
    assert not {"cold_start", "mixed_iterations"} & set(rows.kind)
    slowest = rows[rows.kind == "slowest_layer"]
    assert sorted(slowest.phase) == ["decode", "prefill"]
    for row in slowest.itertuples():
        timed = db.latency(by="module", fold=True, phase=row.phase).set_index("module")
        assert row.amount == timed.p50_ms[row.module]
        assert "cold" not in row.finding
    assert by_kind(db)["token_rate"].amount == db.llm().tokens_per_s[0]


def test_prompts_of_two_lengths_are_not_mixed_iterations(db):
    calls = [call for _ in range(6) for size in (4, 40) for call in turn([size], 1)]
    found = by_kind(load_calls(db, calls, lambda call: call.token_count))
    assert not {"cold_start", "mixed_iterations"} & found.keys()


def test_a_change_is_reported_for_each_phase(db):
    load_chat(db).load(*CHAT, model="slow", prompt_tokens=40, time_unit="us")
    rows = db.findings("slow", baseline="llama")
    changes = rows[rows.kind == "time_change"]
    assert list(changes.phase) == ["decode", "prefill"]
    assert changes.finding.iloc[0].startswith("forward (decode) is slower than in llama")
    assert list(rows[rows.kind == "slowdown"].phase) == ["decode"]


def test_skipped_quantization_and_full_logits_are_named(db):
    found = by_kind(load_build(db, "careless"))
    in_float, logits = found["float_linear_layers"], found["full_logits"]
    assert (in_float.kind, in_float.module) == ("float_linear_layers", "output")
    assert "`--group_size 32`" in in_float.fix
    assert (logits.kind, logits.module, logits.phase) == ("full_logits", "output", "prefill")
    assert "drop `--generate_full_logits`" in logits.fix


@pytest.mark.parametrize(
    ("build", "kinds"),
    [
        ("before", {"serial_prefill", "plain_attention"}),
        ("no_cache", {"no_kv_cache"}),
        ("careless", {"full_logits"}),
        ("after", set()),
    ],
)
def test_a_program_alone_shows_its_oversights(db, build, kinds):
    assert by_kind(load_build(db, build, ["model.pte"])).keys() & OVERSIGHTS == kinds


def test_a_float_build_needs_no_run_to_be_told_what_to_change(db):
    db.load(hugging_face().record, hugging_face().program, model="hf")
    found = by_kind(db, "hf")
    assert "logits_to_keep=1" in found["full_logits"].fix
    assert "quantize_(model, " in found["float_linear_layers"].fix
    db.load(llm("8da4w").record, llm("8da4w").program, model="stock")
    assert not by_kind(db, "stock").keys() & {"full_logits", "float_linear_layers"}


def test_a_runner_that_feeds_one_token_a_call_is_told_that_the_program_takes_more(db):
    options = LoadOptions(model="m", calls=tuple(turn([1] * 8, 5)))
    load(db._store, CHAT, options, lambda _: None, lambda *_: ())
    found = by_kind(db)["serial_prefill"]
    assert "8 calls" in found.finding
    assert re.search("takes up to \\d+ tokens", found.fix)


@pytest.mark.parametrize(
    ("sampling_ms", "kinds"), [(10, ["token_rate"]), (600, ["outside_model", "token_rate"])]
)
def test_a_log_alone_gives_its_rates_and_slow_sampling(db, tmp_path, sampling_ms, kinds):
    db.load(runner_log(tmp_path, (40, 200, 50, 2000, sampling_ms)))
    assert list(db.findings().kind) == kinds


def test_a_log_beside_a_dump_borrows_none_of_its_times(db, tmp_path):
    load_chat(db).load(runner_log(tmp_path, (7, 200, 50, 2000, 10)), model="llama", run="log")
    found = by_kind(db, "llama@log")
    assert found["token_rate"].amount == 25
    assert not {"slowest_layer", "fallback"} & found.keys()
    assert {"slowest_layer", "fallback"} < by_kind(db, "llama").keys()


def test_time_outside_the_model_is_reported(db, tmp_path):
    db.load(*CHAT, runner_log(tmp_path, (40, 25, 12, 10, 0)))
    assert by_kind(db)["outside_model"].amount == pytest.approx(67.5, abs=0.1)


@pytest.mark.sqlite_only
@pytest.mark.matrix
@pytest.mark.parametrize("build", ["after", "before"])
def test_every_command_for_more_can_be_run(db, db_path, run, build):
    load_build(db, build)
    printed = re.findall(r"more: etdb (.*)", run("findings", db_path).stdout)
    assert printed
    for command in set(printed):
        run(*shlex.split(command))
    for name, *words in map(shlex.split, set(db.findings().details.dropna())):
        run(name, db_path, *words)


def test_the_options_are_those_of_the_installed_exporter():
    [file] = [each for each in files("executorch") if each.match("llama/export_llama_lib.py")]
    named = re.findall(r"--\w+", " ".join(EXPORT_LLAMA))
    assert len(named) == 8
    assert [flag for flag in named if f'"{flag}",' not in file.read_text()] == []
