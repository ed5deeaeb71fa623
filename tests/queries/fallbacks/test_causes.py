"""`fallbacks --by cause` puts each fallback with the operator that it is there for."""

import numpy as np
import pytest
from click.testing import CliRunner
from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)

import etdb
from etdb.cli import main
from tests.support import refusals
from tests.support.cases import DATA
from tests.support.llm import PROMPT_TOKENS, llm
from tests.support.refusals import xnnpack

ARM = DATA / "arm_cnn_u55"
ATTENTION = "aten.scaled_dot_product_attention.default"


def load_repeated(db):
    record, program, *_ = xnnpack(refusals.Repeated)
    db.load(record, program, refusals.profile(program, refusals.Repeated), model="m")


def roots(db):
    """Return each fallback's module and base name, with those of its root."""
    rows = db.fallbacks().set_index("operator")
    names = rows.module + ":" + rows.op.str.split(".").str[1]
    return {(names[operator], names[root]) for operator, root in rows.root.items()}


@pytest.mark.parametrize("files", [[ARM], [ARM / "model.pte"]], ids=["record", "program"])
def test_conversions_go_with_their_operator_or_with_the_model_s_ends(db, files):
    db.load(*files)
    pool, ends = db.fallbacks(by="cause").itertuples()
    assert "max_pool2d_with_indices" in pool.op
    assert (pool.fallbacks, pool.splits, pool.max_merges) == (3, "0->1", 1)
    assert sorted(pool.includes.split(", ")) == [
        "dequantize_per_tensor",
        "max_pool2d_with_indices",
        "quantize_per_tensor",
    ]
    assert (ends.cause, ends.fallbacks, ends.max_merges) == ("boundary", 2, 0)
    assert "QuantizeInputs" in ends.fix
    assert np.isnan([pool.p50_ms, pool.max_saving_ms]).all()


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["lowered", "final"])
def test_a_delegate_s_call_in_a_later_graph_is_no_root(db, stage):
    from tests.support import arm

    lowering = arm.lower(*refusals.made(refusals.WidePool), arm.TARGETS["u55"])
    db.load(getattr(lowering, stage), model="m")
    pool, ends = db.fallbacks(by="cause").itertuples()
    assert (pool.module, pool.fallbacks, ends.cause, ends.fallbacks) == ("2", 3, "boundary", 2)


def test_the_pieces_of_a_call_are_one_cause_with_the_call_s_name(db):
    load_repeated(db)
    causes = db.fallbacks(by="cause")
    assert sorted(causes.module) == [f"blocks.{n}.attention" for n in range(3)]
    assert {*zip(causes.op, causes.source_call, strict=True)} == {
        (ATTENTION, "scaled_dot_product_attention")
    }
    assert set(causes.fallbacks) == {len(db.fallbacks()) / 3}
    assert all(piece in causes.reason[0] for piece in ("where.self", "eq.Scalar", "any.dim"))
    [folded] = db.fallbacks(by="cause", fold=True).itertuples()
    assert (folded.module, folded.causes, folded.instances) == ("blocks.*.attention", 3, 3)
    delegates = db.delegation(by="method").delegated_subgraphs[0]
    assert folded.max_merges == delegates - 1


@pytest.mark.parametrize("iterations", [None, "2-4"])
def test_a_cost_is_the_median_of_sums_and_its_bound_adds_the_calls_overhead(db, iterations):
    load_repeated(db)
    first, last = (0, 6) if iterations is None else (2, 4)
    samples = db.sql(
        """select iteration_id, event.id, event.name, event.kind, duration_ticks as ticks,
            (select count(*) from event_operator where event_id = event.id) as operators
        from sample join event on event.id = event_id where event.kind <> 'load'"""
    )
    samples = samples[samples.iteration_id.rank(method="dense").between(first + 1, last + 1)]

    def total(is_wanted):
        return samples[is_wanted].groupby("iteration_id").ticks.sum() / 1e6

    on_cpu = total(samples.name == "OPERATOR_CALL")
    inside = total((samples.kind == "backend") & (samples.operators > 0))
    overhead = total(samples.name == "DELEGATE_CALL") - inside
    [cause] = db.fallbacks(by="cause", fold=True, iterations=iterations).itertuples()
    assert cause.p50_ms == pytest.approx(on_cpu.median())
    assert cause.max_saving_ms == pytest.approx((on_cpu + overhead).median())
    assert cause.share_pct == pytest.approx(db.fallbacks(iterations=iterations).share_pct.sum())


def test_a_copy_or_a_cast_joins_a_cause_only_if_it_is_there_for_it(db):
    db.load(*xnnpack(refusals.Helped))
    cast = "_to_dim_order_copy"
    assert {pair for pair in roots(db) if pair[0] != pair[1]} == {
        ("index:unsqueeze_copy", "index:argmax"),
        (f"index:{cast}", "index:argmax"),
        (f"wide:{cast}", "first:cumsum"),  # Two read it, and this is the first.
        (f"narrow:{cast}", "first:cumsum"),
        (f"(top level):{cast}", "second:erf"),
    }
    causes = db.fallbacks(by="cause").set_index("module")
    # XNNPACK refuses the expand whatever reads it, and neither fix alone closes their gap.
    assert causes.fallbacks[["spread", "last"]].tolist() == [1, 1]
    assert causes.max_merges[["index", "spread", "last"]].tolist() == [1, 0, 0]


def test_an_unmeasured_overhead_is_left_out_of_the_bound_and_named(db):
    case = DATA / "cnn_xnnpack"
    dump = deserialize_from_etdump_flatcc((case / "run.etdp").read_bytes())
    for block in dump.run_data:
        timed = (event for event in block.events if event.profile_event)
        block.events = [event for event in timed if not event.profile_event.delegate_debug_id_str]
    db.load(case / "model.etrecord", case / "model.pte", serialize_to_etdump_flatcc(dump))
    [cause] = db.fallbacks(by="cause").itertuples()
    assert (cause.max_merges, cause.max_saving_ms) == (1, cause.p50_ms)
    assert (
        cause.saving_note
        == "plus the overhead of 2 delegate calls, which this run does not measure"
    )


@pytest.mark.parametrize(
    "case",
    ["control_flow", "multi_method", "et0.4.0_cnn", "lowered_record", "console_log", "reasons/arm"],
)
def test_the_command_and_the_view_count_each_fallback_once(db, case):
    db.load(DATA / case)
    columns = ["method", "op", "module", "fallbacks", "reason", "fix"]
    causes, view = db.fallbacks(by="cause"), db.sql("select * from fallback_cause")
    assert causes.fallbacks.sum() == len(db.fallbacks()) > 0
    shown, stored = (
        sorted(table[columns].to_csv(index=False).splitlines()) for table in (causes, view)
    )
    assert shown == stored


def test_each_phase_has_all_the_fallbacks(db):
    model = llm()
    db.load(model.record, model.program, model.record_chat().dump, prompt_tokens=PROMPT_TOKENS)
    count = len(db.fallbacks(phase="decode"))
    causes = db.fallbacks(by="cause", fold=True)
    assert causes.groupby("phase").fallbacks.sum().to_dict() == {"decode": count, "prefill": count}
    prefill = db.fallbacks(by="cause", fold=True, phase="prefill")
    assert list(prefill.p50_ms.dropna()) == list(causes[causes.phase == "prefill"].p50_ms.dropna())
    assert prefill.p50_ms.dropna().is_monotonic_decreasing


def test_a_method_that_was_not_lowered_has_one_cause(db):
    db.load(*xnnpack(refusals.Convolutions, lowered=False))
    [cause] = db.fallbacks(by="cause").itertuples()
    assert (cause.cause, cause.fallbacks, cause.includes) == ("not_lowered", 4, "4 convolution")


@pytest.mark.parametrize("options", [[], ["--iterations", "0"]], ids=["all", "one"])
def test_the_printed_table_labels_the_bound_and_gives_the_fix(tmp_path, options):
    with etdb.connect(tmp_path / "a.etdb") as db:
        db.load(DATA / "cnn_xnnpack")
        with pytest.raises(etdb.UsageError, match="cause"):
            db.fallbacks(by="root")
    words = ["fallbacks", str(tmp_path / "a.etdb"), "--by", "cause", *options]
    assert "max_saving_ms" in CliRunner().invoke(main, [*words, "--format", "markdown"]).stdout
    result = CliRunner().invoke(main, words)
    assert "max_saving is an upper bound" in result.stderr
    assert "group_norm: Write `group_norm` out" in result.stdout
