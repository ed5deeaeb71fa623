"""An LLM's fallbacks and delegation: kinds of operator, phases, and folded layers."""

import numpy as np
import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.support.cases import files
from tests.support.llm import DECODE_TOKENS, LAYERS, PROMPT_TOKENS, llm

CUSTOM = {"llama.custom_sdpa.default": LAYERS, "llama.update_cache.default": 2 * LAYERS}


@pytest.fixture
def chat(db):
    model = llm()
    dump = model.record_chat().dump
    db.load(model.record, model.program, dump, model="m", prompt_tokens=PROMPT_TOKENS)
    return db


def test_custom_kernels_and_bookkeeping_are_told_from_fallbacks(chat):
    rows = chat.fallbacks(phase="decode")
    ops = {kind: own.op.value_counts().to_dict() for kind, own in rows.groupby("kind")}
    assert ops["custom"] == CUSTOM
    assert {"aten._assert_scalar.default", "operator.le"} <= ops["bookkeeping"].keys()
    assert ops["ordinary"]["aten.mean.dim"] == 2 * LAYERS + 1
    assert rows[rows.kind == "custom"].p50_ms.gt(0).all()
    counts = rows.kind.value_counts().to_dict()
    assert f"for {counts['ordinary']} fallbacks is inferred" in rows.attrs["missing_reasons"][0]
    in_sql = chat.sql("select kind, count(*) as n from fallback group by kind")
    assert dict(zip(in_sql.kind, in_sql.n, strict=True)) == counts
    for by in ("method", "module"):
        totals = chat.delegation(by=by)[["fallbacks", "custom", "bookkeeping"]].sum()
        assert list(totals) == [counts[kind] for kind in ("ordinary", "custom", "bookkeeping")]


def test_each_phase_has_its_own_rows_with_the_times_of_latency(chat):
    rows = chat.fallbacks()
    assert list(rows)[-1] == "phase"
    assert list(rows.phase.unique()) == ["decode", "prefill"]
    for phase, own in rows.dropna(subset="p50_ms").groupby("phase"):
        times = chat.latency(by="operator", phase=phase).set_index("operator").p50_ms
        assert list(own.p50_ms) == list(times[own.operator])
        assert own.p50_ms.is_monotonic_decreasing
    assert set(chat.fallbacks(phase="prefill").phase) == {"prefill"}


def test_a_folded_time_is_the_median_of_the_instances_sums(chat):
    rows = chat.fallbacks(phase="decode", fold=True)
    assert not rows.module.str.match(r"layers\.\d").any()
    assert rows.operators.sum() == len(chat.fallbacks(phase="decode"))
    [row] = rows[rows.op == "llama.custom_sdpa.default"].itertuples()
    assert (row.module, row.operators, row.instances) == ("layers.*.attention.SDPA", LAYERS, LAYERS)
    sums = chat.sql(
        "select sum(duration_ticks) as ticks from sample "
        "join event on event.id = event_id join iteration on iteration.id = iteration_id "
        "where event.kind = 'instruction' and kernel = 'llama::custom_sdpa.out' "
        "and phase = 'decode' group by iteration.id"
    ).ticks.astype(float)
    assert len(sums) == DECODE_TOKENS
    assert row.p50_ms == pytest.approx(np.median(sums) / 1e6)


def test_without_a_record_the_kernels_have_kinds_and_fold_by_name(db):
    model = llm()
    db.load(model.program, model.record_chat().dump, model="m", prompt_tokens=PROMPT_TOKENS)
    rows = db.fallbacks(phase="decode", fold=True).query("kind == 'custom'").set_index("op")
    wanted = {"llama::custom_sdpa.out": LAYERS, "llama::update_cache.out": 2 * LAYERS}
    assert rows.operators.to_dict() == wanted
    times = db.latency(phase="decode").set_index("op_type").p50_ms
    assert list(rows.p50_ms) == pytest.approx(list(times[rows.index]))


def test_folded_delegation_adds_up_its_instances(chat):
    each, folded = (chat.delegation(by="module", fold=fold) for fold in (False, True))
    row = folded.set_index("module").loc["layers.*.attention_norm"]
    own = each[each.module.str.fullmatch(r"layers\.\d\.attention_norm")]
    assert (row.instances, row.fallbacks) == (LAYERS, LAYERS)
    assert row.delegated_nodes == own.delegated_nodes.sum()
    assert folded.non_delegated_nodes.sum() == each.non_delegated_nodes.sum()
    with pytest.raises(etdb.UsageError, match="module"):
        chat.delegation(fold=True)


def test_a_printed_table_only_counts_the_bookkeeping(chat, db_path):
    count = (chat.fallbacks(phase="decode").kind == "bookkeeping").sum()
    printed = CliRunner().invoke(main, ["fallbacks", str(db_path), "--fold"]).output
    assert printed.index("Decode") < printed.index("Prefill")
    assert f"not shown: {count} bookkeeping operators" in printed
    assert "_assert_scalar" not in printed
    data = CliRunner().invoke(main, ["fallbacks", str(db_path), "--format", "csv"]).output
    assert "_assert_scalar" in data


def test_a_phase_is_an_error_where_the_run_has_none(db):
    db.load(*files("control_flow"))
    assert "phase" not in db.fallbacks()
    with pytest.raises(etdb.UsageError, match="--prompt-tokens"):
        db.fallbacks(phase="decode")
