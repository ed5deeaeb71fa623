"""Each fix for a model from transformers, applied as it is worded to a real export."""

import re

import pytest

from tests.support import runtime
from tests.support.hugging_face import calls_of
from tests.support.llm_fixes import code_in, findings_of
from tests.support.transformers_fixes import (
    PROMPT,
    VOCABULARY,
    WIDTH,
    exported,
    last_logits,
    through_export_llama,
    without_cache,
)

pytestmark = pytest.mark.slow
POSITIONS = list(range(len(PROMPT)))


@pytest.fixture(autouse=True)
def any_share(monkeypatch):
    """With no least share, what is found does not depend on the recorded times."""
    monkeypatch.setattr("etdb.findings.llm.export._NOTABLE_PCT", 1e-9)
    monkeypatch.setattr("etdb.findings.footprint.kv_cache._LEAST_PCT", 0)


def findings_of_run(db, name, files):
    dump = runtime.profile(files[1], [("forward", call) for call in calls_of(PROMPT, (7, 8, 9))])
    return findings_of(db, name, *files, dump, prompt_tokens=len(PROMPT))


def test_keeping_the_last_logits_leaves_them_as_they_were(db):
    [statement] = code_in(findings_of(db, "before", *exported())["full_logits"])
    after = exported(statement)
    assert "full_logits" not in findings_of(db, "after", *after)
    assert last_logits(after[1], POSITIONS) == pytest.approx(
        last_logits(exported()[1], POSITIONS), abs=1e-5
    )


def test_torchao_quantizes_the_linear_layers(db):
    [statement] = code_in(findings_of(db, "before", *exported())["float_linear_layers"])
    assert "float_linear_layers" not in findings_of_run(db, "after", exported(statement))


def test_layers_that_a_filter_left_out_are_quantized_without_it(db):
    [statement] = code_in(findings_of(db, "float", *exported())["float_linear_layers"])
    filtered = f"{statement[:-1]}, filter_fn=lambda _, name: name.endswith('_proj'))"
    found = findings_of_run(db, "before", exported(filtered))["float_linear_layers"]
    assert found.module == "model.lm_head"
    assert f"`{statement}` with no `filter_fn`" in found.fix
    assert "float_linear_layers" not in findings_of_run(db, "after", exported(statement))


def test_a_static_cache_is_a_kv_cache(db):
    found = findings_of(db, "before", *without_cache())["no_kv_cache"]
    assert {'cache_implementation="static"', "convert_and_export_with_cache"} < {*code_in(found)}
    after = findings_of(db, "after", *exported())
    assert "no_kv_cache" not in after
    assert "kv_cache" in after


def test_dynamic_shapes_let_a_call_take_many_tokens(db):
    found = findings_of(db, "before", *exported(is_dynamic=False))["serial_prefill"]
    assert code_in(found)[:2] == ["convert_and_export_with_cache", "dynamic_shapes"]
    assert "serial_prefill" not in findings_of_run(db, "after", exported())


def test_the_converted_checkpoint_gets_the_custom_kernels_and_the_same_logits(db):
    *converter, flags = code_in(findings_of(db, "before", *exported())["plain_attention"])
    assert converter == ["executorch.examples.models.qwen3", "convert_weights"]
    files, eager_logits = through_export_llama(*flags.split())
    assert "plain_attention" not in findings_of(db, "after", *files)
    assert last_logits(files[1], [0]) == pytest.approx(eager_logits, abs=1e-4)


def test_a_head_with_fewer_rows_scores_only_their_tokens(db):
    found = findings_of_run(db, "before", exported())["output_projection"]
    assert f"all {VOCABULARY} tokens" in found.finding
    assert "replace `model.lm_head` with a layer that has only the other rows" in found.fix
    after = exported(
        "rows = model.lm_head.weight[::4].detach().clone()",
        f"model.lm_head = torch.nn.Linear({WIDTH}, len(rows), bias=False)",
        "model.lm_head.weight.data = rows",
    )
    found = findings_of_run(db, "after", after)["output_projection"]
    assert f"all {VOCABULARY // 4} tokens" in found.finding
    assert last_logits(after[1], POSITIONS) == pytest.approx(
        last_logits(exported()[1], POSITIONS)[:, ::4], abs=1e-5
    )


def test_a_shorter_cache_that_is_updated_in_place_saves_what_it_says(db):
    found = findings_of(db, "before", *exported())["kv_cache"]
    assert "copies" in found.finding
    assert "ExecutorchBackendConfig(run_reinplace_pass=True)" in code_in(found)
    length, saved = re.search(r"`max_cache_len=(\d+)`.* saves ([\d,]+) bytes", found.fix).groups()
    files = exported(context_length=int(length), in_place=True)
    after = findings_of(db, "after", *files)["kv_cache"]
    assert f"{found.amount - after.amount:,.0f}" == saved
    assert "copies" not in after.finding
    assert last_logits(files[1], POSITIONS) == pytest.approx(
        last_logits(exported()[1], POSITIONS), abs=1e-5
    )
