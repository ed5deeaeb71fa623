"""`latency --fold`, and the layers that an LLM's time belongs to."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from etdb import UsageError
from etdb.store.labels import PROFILING
from tests.support.cases import DATA
from tests.support.llm import PROMPT_TOKENS, llm
from tests.support.phased import load_chat

UNATTRIBUTED = "(XnnpackBackend unattributed)"


def folded(path):
    return re.sub(r"^layers\.\d+", "layers.*", path)


@pytest.mark.parametrize("depth", [None, 3])
def test_a_folded_median_is_that_of_each_iteration_s_sum(db, depth):
    table = load_chat(db).latency(by="module", iterations="1-4", depth=depth, fold=True)
    steps = [db.latency(by="module", iterations=n, depth=depth) for n in range(1, 5)]
    for column in ("p50_ms", "total_p50_ms"):
        sums = [step.groupby(step.module.map(folded))[column].sum() for step in steps]
        # A block's total also has the delegates that it shares with the next, once folded.
        rows = table[table.module != "layers.*"] if column == "total_p50_ms" else table
        wanted = [np.median([each[name] for each in sums]) for name in rows.module]
        assert list(rows[column]) == pytest.approx(wanted)
    assert list(table.columns[-2:]) == ["instances", "phase"]
    assert list(table.instances) == [2 if "*" in name else 1 for name in table.module]
    assert "layers.*.feed_forward" in set(table.module)


def test_the_view_has_the_command_s_means(db):
    load_chat(db).load(DATA / "cnn_xnnpack", model="cnn")
    for model in ("llama", "cnn"):
        table = db.latency(model, by="module", fold=True)
        rows = db.sql("select * from folded_latency where model = :m", {"m": model})
        keys = [key for key in ("phase", "module") if key in table]
        table, rows = (each.sort_values(keys) for each in (table, rows))
        assert list(rows.module) == list(table.module)
        for column in ("instances", "mean_ms", "share_pct"):
            assert list(rows[column]) == pytest.approx(list(table[column]))


def test_only_modules_fold(db):
    with pytest.raises(UsageError, match='give by="module"'):
        load_chat(db).latency(fold=True)


def test_an_update_of_the_cache_is_named_after_its_kernel(db):
    assert "llama_update_cache_default" in set(load_chat(db).latency().op_type)
    calls = db.graph(table="summary").set_index("Op (Module if annotated)")
    assert calls["Mean (ms)"]["llama.update_cache.default"] > 0


def test_copying_the_cache_back_is_time_of_its_module(db):
    model = llm("plain_attention")
    db.load(model.record, model.program, model.record_chat().dump, prompt_tokens=PROMPT_TOKENS)
    operators = db.latency(by="operator", phase="prefill")
    copies = operators[operators.operator.str.startswith("(write-back of ")]
    assert list(copies.module.map(folded)) == ["layers.*.attention"] * 4
    assert copies.source.notna().all()
    modules = db.latency(by="module", phase="prefill").set_index("module")
    assert "(unknown module)" not in modules.index
    for module, time in copies.groupby("module").p50_ms.sum().items():
        assert modules.total_p50_ms[module] >= modules.p50_ms[module] > time
    by_type = db.latency(phase="prefill").set_index("op_type")
    assert by_type.p50_ms["aten::copy_"] == pytest.approx(copies.p50_ms.sum())


def test_a_phase_charges_a_delegate_call_to_the_one_layer_that_holds_it(db):
    calls = load_chat(db).sql(
        "select min(module) as first, max(module) as last, min(duration_ms) as ms "
        "from event_sample join event on event.id = event_id "
        "join instruction_operator using (instruction_id) "
        "join operator on operator.id = operator_id "
        "where phase = 'prefill' and event.kind = 'instruction' and event.backend <> 'CPU' "
        "group by event_id"
    )
    modules = db.latency(by="module", phase="prefill").set_index("module").p50_ms
    [output] = calls[(calls["first"] == "output") & (calls["last"] == "output")].ms
    assert modules["output"] == pytest.approx(output)
    assert "layers" not in modules  # A call that spans two blocks is charged to neither.
    apart = db.latency(phase="prefill").set_index("op_type").p50_ms
    assert 0 < modules[UNATTRIBUTED] < apart[UNATTRIBUTED] / 2


def test_a_note_says_how_much_is_charged_to_modules_and_to_no_operator(db, caplog):
    def unattributed_pct(by):
        return db.latency(by=by, phase="decode").set_index(by).share_pct[UNATTRIBUTED]

    load_chat(db)
    with caplog.at_level("INFO", "etdb"):
        share = unattributed_pct("op_type") - unattributed_pct("module")
    [words] = [each for each in caplog.messages if "in none of their operators" in each]
    assert words.startswith(f"{share:.0f}% of the time of forward (decode)")


@pytest.mark.sqlite_only
def test_the_cost_of_profiling_a_call_is_charged_to_no_layer(db, db_path):
    load_chat(db)
    with closing(sqlite3.connect(db_path)) as connection, connection:
        connection.execute(
            "update event set part_kind = ? where part_name = ? and kind = 'instruction'",
            (PROFILING, UNATTRIBUTED),
        )
    by_module, by_type = (
        db.latency(by=by, iterations=1).set_index(by).p50_ms for by in ("module", "op_type")
    )
    assert by_module[UNATTRIBUTED] == pytest.approx(by_type[UNATTRIBUTED])
