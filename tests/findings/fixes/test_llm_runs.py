"""The fixes for findings that depend on an LLM's times, on recordings from before and after."""

import json

from tests.support.llm_builds import runner_log
from tests.support.llm_fixes import code_in, findings_of, recordings
from tests.support.phased import CHAT

PROMPT_TOKENS = 32


def recorded(path):
    return recordings("export_llama")[path]


def profiled(db, build, dump="run.etdp", prompt_tokens=PROMPT_TOKENS):
    files = (recorded(f"{build}/{name}") for name in ("model.etrecord", "model.pte", dump))
    return findings_of(db, f"{build}-{prompt_tokens}", *files, prompt_tokens=prompt_tokens)


def logged(db, folder, name):
    log = folder / f"{name}.log"
    log.write_bytes(recorded(f"plain/{name}.log"))
    return findings_of(db, name, log)


def decode_rate(db, name):
    return db.llm(name).set_index("phase").tokens_per_s["decode"]


def test_a_window_stops_the_growth(db):
    options = code_in(profiled(db, "plain")["decode_growth"])[-1]
    before, after = (recorded(f"{name}/options.txt").decode() for name in ("plain", "window"))
    assert after == f"{before.strip()} {options}\n"
    assert "decode_growth" not in profiled(db, "window")


def test_a_shorter_history_makes_a_step_faster(db):
    found = profiled(db, "plain", "long_history.etdp", 11 * PROMPT_TOKENS)["decode_growth"]
    assert "a shorter prompt and history" in found.fix
    profiled(db, "plain")
    long, short = (
        db.llm(name, by="module").set_index("module").p50_ms[found.module]
        for name in ("plain-352", "plain-32")
    )
    assert short < long / 2


def test_a_temperature_of_zero_ends_the_sampling(db, tmp_path):
    found = logged(db, tmp_path, "sampling")["outside_model"]
    assert "Set `temperature` to 0" in found.fix
    assert "outside_model" not in logged(db, tmp_path, "greedy")
    assert decode_rate(db, "greedy") > 2 * decode_rate(db, "sampling")


def test_drawing_on_another_thread_frees_the_runner(db, tmp_path):
    """The finding needs a dump of the same execution, which the runner in Python cannot write.

    So the fix is read from another run, and its effect from the runner's own account of its time.
    """
    log = runner_log(tmp_path, (40, 25, 12, 10, 0))
    found = findings_of(db, "other", *CHAT, log)["outside_model"]
    assert "`token_callback` and onto another thread" in found.fix
    assert outside_pct("drawing_on_a_thread") < 15 < outside_pct("drawing")


def outside_pct(name):
    report = json.loads(recorded(f"plain/{name}.log").split(maxsplit=1)[1])
    whole_ms = report["inference_end_ms"] - report["inference_start_ms"]
    return 100 * (1 - report["aggregate_model_execution_time_ms"] / whole_ms)
