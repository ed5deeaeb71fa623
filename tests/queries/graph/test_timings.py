"""The graph tables' timings, against the raw samples."""

import numpy as np
import pytest
import torch
from torch import nn

from etdb.ingest.link.runs.summary import write_summary
from etdb.store import schema as s
from tests.support import models
from tests.support.cases import files
from tests.support.exports import ITERATIONS, build
from tests.support.phased import load_chat

OP = "Op (Module if annotated)"
TIMES = ["Mean (ms)", "Min (ms)", "P10 (ms)", "P90 (ms)", "Max (ms)"]


class Pair(nn.Module):
    """XNNPACK takes all of `chain` in one delegate, and does not take `norm`."""

    def __init__(self):
        super().__init__()
        self.chain = nn.Sequential(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), nn.Linear(4, 4))
        self.norm = nn.LayerNorm(4)

    def forward(self, x):
        return self.norm(self.chain(x))

    def example_inputs(self):
        return (torch.randn(2, 4),)


def samples(db, where):
    """The instructions' timings in milliseconds, with their iterations."""
    return db.sql(
        "select iteration_id, duration_ticks / 1e6 as ms from sample "
        "join event on event.id = event_id "
        f"where kind = 'instruction' and ({where})"
    )


def totals(db, where):
    return samples(db, where).groupby("iteration_id")["ms"].sum()


def statistics(times):
    return pytest.approx([np.mean(times), *np.percentile(times, [0, 10, 90, 100])])


def operators(db, **options):
    return db.graph(verbose=True, **options).set_index("Name")[TIMES]


def summary(db):
    return db.graph(table="summary").set_index(OP)[TIMES]


def test_modules_include_what_they_call_and_the_summary_pools_calls(db):
    made = build(models.Cnn, "portable")
    db.load(made.record, made.program, made.dump)
    of_modules = (
        "event.id in (select event_id from event_operator "
        "join operator on operator.id = operator_id where module like '{}%')"
    ).format
    rows = operators(db)
    assert rows.loc["body"].tolist() == statistics(totals(db, of_modules("body")))
    convolutions = samples(db, "kernel = 'aten::convolution.out'")["ms"]
    assert len(convolutions) == 2 * ITERATIONS
    assert summary(db).loc["aten.convolution.default"].tolist() == statistics(convolutions)
    blocks = [*totals(db, of_modules("stem")), *totals(db, of_modules("body.1"))]
    assert summary(db).loc["[Sub Module] ConvBlock"].tolist() == statistics(blocks)
    assert operators(db, stage="aten").isna().all(axis=None)


def test_a_delegate_counts_only_for_a_module_that_holds_all_of_it(db):
    made = build(Pair)
    db.load(made.record, made.dump)  # Without the program, nothing splits the delegate's time.
    rows = operators(db)
    assert rows.loc["chain"].tolist() == statistics(totals(db, "name = 'DELEGATE_CALL'"))
    assert rows.loc["norm"].tolist() == statistics(totals(db, "name = 'OPERATOR_CALL'"))
    assert rows.loc[["chain.0", "chain.1", "aten_linear_default"]].isna().all(axis=None)
    assert summary(db).loc[["aten.linear.default", "[Sub Module] Linear"]].isna().all(axis=None)


@pytest.mark.parametrize("is_relu_linked", [False, True])
def test_a_backends_linked_events_time_the_modules_in_its_delegate(db, is_relu_linked):
    made = build(Pair)
    db.load(made.record, made.dump)
    first, second = db.sql("select id from event where kind = 'backend' order by id")["id"]
    ids = db.sql("select name, id from operator").set_index("name")["id"]
    links = [(first, "aten_linear_default"), (second, "aten_linear_default_1")]
    links += [(first, "aten_relu_default")] * is_relu_linked
    with db._store.writing() as writer:
        for event, name in links:
            writer.update(s.event, event, is_part=True)
            writer.add_keyed(s.event_operator, event_id=event, operator_id=int(ids[name]))
        write_summary(writer, writer.connection.execute(s.run.select()).one())
    fused = db.sql(f"select duration_ticks / 1e6 as ms from sample where event_id = {first}")["ms"]
    rows = operators(db)
    assert rows.loc["chain"].tolist() == statistics(totals(db, "name = 'DELEGATE_CALL'"))
    assert rows.loc["chain.0"].tolist() == statistics(fused)
    assert rows.loc[["chain.0.1", "aten_relu_default"]].isna().all(axis=None)
    assert rows.loc[["chain.0.0", "aten_linear_default"]].isna().all(axis=None) == is_relu_linked


def test_a_loops_passes_are_calls_and_a_branch_not_taken_is_none(db):
    db.load(*files("control_flow"))
    erf = "kernel = 'aten::erf.out'"
    assert len(samples(db, erf)) == 3 * len(totals(db, erf))
    rows, pooled = operators(db), summary(db)
    assert rows.loc["submodule_2/aten_erf_default"].tolist() == statistics(totals(db, erf))
    assert pooled.loc["aten.erf.default"].tolist() == statistics(samples(db, erf)["ms"])
    assert rows.loc["submodule_0/aten_tan_default", "Min (ms)"] == 0
    tan = samples(db, "kernel = 'aten::tan.out'")["ms"]
    assert pooled.loc["aten.tan.default"].tolist() == statistics(tan)
    loop = totals(db, "instruction_position in (10, 11, 14, 15, 16, 17, 18)")
    assert pooled.loc["higher_order.map_impl"].tolist() == statistics(loop)


def test_cycles_have_their_own_headings(db):
    db.load(*files("control_flow"), time_unit="cycles")
    pooled = db.graph(table="summary").set_index(OP)
    ticks = samples(db, "kernel = 'aten::erf.out'")["ms"] * 1e6
    assert pooled.loc["aten.erf.default", "Mean (cycles)"] == pytest.approx(ticks.mean())


def test_an_llm_s_times_are_those_of_one_phase(db):
    load_chat(db)
    for asked, shown in [(None, "decode"), ("prefill", "prefill")]:
        table = db.graph(verbose=True, phase=asked)
        timed = table.dropna(subset="Mean (ms)").set_index("Name")["Mean (ms)"]
        wanted = db.latency(by="operator", phase=shown).set_index("operator").mean_ms
        name = "llama_custom_sdpa_default"
        assert timed[name] == pytest.approx(wanted[name])
        assert set(table.Phase) == {shown}
