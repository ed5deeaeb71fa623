"""Checks of custom operators, of fallbacks and of speed."""

import json

import pytest

import etdb
from tests.support import mutating
from tests.support.cases import DATA, files
from tests.support.llm import LAYERS, llm
from tests.support.llm_builds import runner_log
from tests.support.phased import load_chat

CHAT = DATA / "llm"


def verdicts(db, *name, **assertions):
    try:
        return db.check(*name, **assertions)
    except etdb.CheckError as error:
        return error.results


def passes(db, **assertions):
    return bool(verdicts(db, **assertions).passed.all())


@pytest.mark.parametrize("stage", [None, "edge", "lowered"])
def test_a_wrapped_operator_is_seen_in_a_graph(db, stage):
    db.load(llm().record, llm().program)
    assert not passes(db, stage=stage, has_not="llama.update_cache")
    counts = {"llama.update_cache": 2 * LAYERS, "auto_functionalized_v2": 2 * LAYERS}
    db.check(stage=stage, has="torch.ops.llama.update_cache.default", count=counts)


@pytest.mark.parametrize("stage", [None, "lowered"])
def test_a_kernel_s_own_name_is_counted_in_the_program(db, stage):
    db.load(llm().record, model="m")
    [found] = verdicts(db, stage=stage, has_not="llama::update_cache.out").found
    assert "no .pte is loaded for forward" in found
    db.load(llm().program, model="m")
    for kernel in ("llama::update_cache.out", "llama.update_cache.out", "aten.mean.out"):
        assert not passes(db, stage=stage, has_not=kernel)
    # The graph's additions are all delegated.
    db.check(stage=stage, has_not="aten::add.out", count={"llama::update_cache.out": 2 * LAYERS})


def test_without_a_record_the_program_s_kernels_are_seen(db):
    db.load(mutating.saved()[1], model="m")
    for spelling in (
        "mine",
        "mine.push",
        "mine.push.default",
        "mine_push_default",
        "mine::push.out",
    ):
        assert not passes(db, has_not=spelling)
    db.check(has=["mine.track", "aten.sum.dim_IntList"])
    db.check(stage="lowered", has_not="aten.linear", count={"mine.push": len(mutating.ROWS)})
    for assertion in ({"has_not": "aten.linear"}, {"has": "aten.linear"}, {"count": {"sum": 3}}):
        with pytest.raises(etdb.UsageError, match="whether its delegates hold"):
            db.check(**assertion)


def test_only_ordinary_operators_count_as_fallbacks(db):
    db.load(*mutating.saved())
    [found] = db.check(max_fallbacks=3).found  # The sums.
    assert found == "3 fallbacks and 9 custom kernels"
    assert not passes(db, max_fallbacks=2)


def assert_limit_is(db, figure, keyword, **others):
    loose, tight = (1.001, 0.999) if keyword == "max_latency" else (0.999, 1.001)
    assert passes(db, **{keyword: figure * loose}, **others)
    assert not passes(db, **{keyword: figure * tight}, **others)


def test_each_phase_is_judged_by_its_own_figures(db):
    prompt = 20  # It takes two calls.
    dump = llm().record_chat(turns=((prompt, 6),)).dump
    db.load(llm().program, dump, model="m", prompt_tokens=prompt)
    rates = db.llm().set_index("phase")
    assert_limit_is(db, db.latency(by="method", phase="decode").p50_ms[0], "max_latency")
    assert_limit_is(db, rates.time_ms["prefill"], "max_latency", phase="prefill")
    assert_limit_is(db, rates.tokens_per_s["decode"], "min_tokens_per_s")
    assert_limit_is(db, rates.tokens_per_s["prefill"], "min_tokens_per_s", phase="prefill")
    assert list(db.check(min_tokens_per_s=1).check) == ["decode at least 1 tokens a second"]


def test_a_pooled_figure_never_passes_and_an_inferred_one_says_so(db):
    limits = {"max_latency": 1e9, "min_tokens_per_s": 1e-9}
    chat = [CHAT / "model.pte", CHAT / "chat.etdp"]  # Its prefill is plain to see in its times.
    db.load(*chat, model="stated", prompt_tokens=40)
    assert not db.check("stated", **limits).found.str.contains("inferred").any()
    db.load(*chat, model="inferred")
    results = db.check("inferred", **limits)
    assert results.found.str.contains("inferred").all()
    assert any("inferred" in warning for warning in results.attrs["warnings"])

    two_calls = llm().record_chat(turns=((1, 1),)).dump
    db.load(llm().program, two_calls, model="pooled")
    results = verdicts(db, "pooled", **limits)
    assert not results.passed.any()
    assert results.found.str.contains("--prompt-tokens").all()


def test_a_runner_s_log_alone_is_judged(db, tmp_path):
    stamps = {"model_load_start_ms": 1000, "model_load_end_ms": 1500, "inference_start_ms": 2000}
    stamps |= {"prompt_eval_end_ms": 2500, "first_token_ms": 2500, "inference_end_ms": 4500}
    line = json.dumps({"prompt_tokens": 100, "generated_tokens": 50, **stamps})
    (tmp_path / "runner.log").write_text(f"PyTorchObserver {line}\n")
    db.load(tmp_path / "runner.log", model="m")
    assert_limit_is(db, 25, "min_tokens_per_s")
    assert_limit_is(db, 200, "min_tokens_per_s", phase="prefill")
    assert_limit_is(db, 40, "max_latency")
    assert_limit_is(db, 500, "max_latency", phase="prefill")


def test_any_other_model_is_judged_by_its_slowest_method(db):
    db.load(*files("multi_method"), model="m")
    assert_limit_is(db, db.latency(by="method").p50_ms.max(), "max_latency")
    assert not passes(db, max_latency=1e9, phase="decode")
    assert not passes(db, min_tokens_per_s=1e-9)
    db.load(*files("control_flow"), model="cycles", time_unit="cycles")
    assert "--clock-hz" in verdicts(db, "cycles", max_latency=1e9).found[0]


@pytest.mark.parametrize(
    "assertions", [{"max_latency": 0}, {"min_tokens_per_s": float("nan")}, {"phase": "decode"}]
)
def test_a_limit_must_be_a_positive_number_and_a_phase_needs_one(db, assertions):
    with pytest.raises(etdb.UsageError, match=r"above 0|needs"):
        db.check(has="aten.add", **assertions)


def test_phases_from_a_doubtful_log_are_not_called_inferred(db, tmp_path):
    db.load(CHAT / "chat.etdp", runner_log(tmp_path, (40, 400, 12, 900, 0)))
    [found] = db.check(max_latency=1).found
    assert "inferred" not in found


def test_a_limit_on_latency_names_the_dump_that_it_takes_over_a_later_log(db, tmp_path, caplog):
    load_chat(db).load(runner_log(tmp_path, (7, 200, 50, 2000, 10)), model="llama", run="log")
    with caplog.at_level("INFO", "etdb"):
        db.check(max_latency=1)
    assert "using llama@chat, as the latest LLM run is only a runner's log" in caplog.messages
