import json

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.store import Store, schema
from tests.ingest.importers.partition_log.test_reader import table
from tests.support.cases import DATA, expected, files
from tests.support.exports import build
from tests.support.models import AddMul
from tests.support.quantized import quantized
from tests.support.rejected import Aside, Scaled, Sorted, lower, lowered, xnnpack
from tests.support.rows import snapshot

LOG = DATA / "multi_method" / "extra" / "xnnpack_partitioner.log"
COPY = "dim_order_ops__to_dim_order_copy_default"


def why(node, reason):
    return f"WhyNoPartition: Node {node} was not partitioned because {reason}.\n".encode()


def filled(frame, column, by="operator"):
    return frame.set_index(by)[column].dropna().to_dict()


@pytest.mark.parametrize("case", ["cnn_xnnpack", "multi_method", "multi_output", "dynamic_shapes"])
def test_the_rows_are_what_executorch_counts_outside_delegates(db, case):
    db.load(*files(case))
    for method, counts in expected(case)["delegation"].items():
        outside = sum(n for op, (_, n) in counts["by_op"].items() if op != "getitem")
        assert len(db.fallbacks(method=method)) == outside


@pytest.mark.parametrize("warmup", [0, 1])
def test_the_costliest_comes_first_with_the_time_that_latency_gives(db, warmup):
    db.load(*files("control_flow"))
    rows = db.fallbacks(warmup=warmup)
    assert list(rows)[:6] == ["op", "module", "source", "p50_ms", "share_pct", "reason"]
    assert rows.p50_ms.is_monotonic_decreasing
    times = filled(db.latency(by="operator", warmup=warmup), "p50_ms")
    assert filled(rows, "p50_ms") == {name: times[name] for name in rows.operator}
    assert rows.reason.isna().all()


def test_cycles_stay_out_of_the_milliseconds(db):
    db.load(*files("multi_method"), time_unit="cycles")
    rows = db.fallbacks()
    assert rows.p50_ms.isna().all()
    assert rows.p50_cycles.is_monotonic_decreasing
    assert rows.p50_cycles.min() > 0


def test_a_method_that_did_not_run_has_no_time_and_says_so(db):
    made = build(first=AddMul, second=AddMul, lowering="portable")
    db.load(made.record, made.program, made.profile(["second"]), method="second")
    rows = db.fallbacks()
    assert list(rows.method) == ["second"] * 5 + ["first"] * 5
    assert list(filled(rows, "p50_ms", "method")) == ["second"]
    assert filled(rows, "time_note", "method") == {"first": "not timed in this run"}


class Flattened(AddMul):
    def forward(self, a, x, b):
        return (a + x).view(4).tan() + b.sum()


def test_a_view_that_needs_no_instruction_has_no_time(db):
    made = build(Flattened, lowering="portable")
    db.load(made.record, made.program, made.dump)
    rows = db.fallbacks()
    assert filled(rows, "time_note") == {"aten_view_copy_default": "has no instruction of its own"}
    assert list(rows.p50_ms.isna()) == [False] * 4 + [True]


def test_unplaced_operators_are_named(db, caplog):
    db.load(*files("control_flow", "model.etrecord"))
    assert "submodule_0/aten_tan_default" not in set(db.fallbacks().operator)
    assert "may have more fallbacks" in caplog.text
    assert "submodule_0/aten_tan_default" in caplog.text


def test_a_program_alone_gives_its_kernels_and_their_times(db):
    db.load(*files("multi_method"), model="whole")
    db.load(*files("multi_method", "model.pte", "run.etdp"), model="bare")
    assert list(db.fallbacks("bare").p50_ms) == list(db.fallbacks("whole").p50_ms)
    assert "aten::cumsum.out" in set(db.fallbacks("bare").op)


@pytest.mark.parametrize("source", ["record", "program", "lowered"])
def test_only_a_fallback_on_the_path_splits_a_delegate(db, source):
    if source == "lowered":
        db.load(lower(xnnpack, record=False, forward=Aside)[0])
    else:
        db.load(lowered(xnnpack, forward=Aside).files[source == "program" :])
    rows = db.fallbacks()
    assert len(rows) == 3
    [split] = rows.dropna(subset="splits").itertuples()
    assert "cumsum" in split.op
    assert (split.splits, split.input_shapes, split.output_dtypes) == ("0->1", "[2, 4]", "float32")


def test_with_no_run_the_order_is_the_graphs(db):
    db.load(lowered(xnnpack, forward=Aside).files)
    rows = db.fallbacks()
    assert list(rows.op) == ["aten.tan.default", "aten.cumsum.default", "aten.erf.default"]
    assert rows.p50_ms.isna().all()


@pytest.mark.parametrize("log_first", [True, False])
def test_logs_load_in_any_order_and_again(db, db_path, log_first):
    for given in [[LOG], files("multi_method")][:: 1 if log_first else -1]:
        db.load(given, model="m")
    assert filled(db.fallbacks(), "reason") == {COPY: "invalid dtype"}
    before = snapshot(db_path)
    db.load(LOG, model="m")
    assert snapshot(db_path) == before


def test_distinct_reasons_are_kept_and_those_of_delegated_nodes_are_not_shown(db):
    more = why(COPY, "invalid dtype") + why(COPY, "too big") + why("aten_linear_default", "no")
    db.load(*files("multi_method"), LOG, more)
    [(node, reasons)] = filled(db.fallbacks(), "reason").items()
    assert (node, sorted(reasons.split("; "))) == (COPY, ["invalid dtype", "too big"])


def test_a_name_that_fits_two_methods_is_marked_unless_its_table_settles_it(db, caplog):
    made = lowered(xnnpack, a=Scaled, b=Scaled, c=Sorted)
    db.load(made.files, why("aten_pow_tensor_scalar", "cubed"), model="line")
    assert filled(db.fallbacks("line", method="a"), "reason") == {
        "aten_pow_tensor_scalar": "cubed (unsure whether in a or b)"
    }
    assert "does not say which method" in caplog.text

    made = build(a=AddMul, b=SubThenTan, lowering="portable")
    report = table([("aten_sub_tensor", "no sub"), ("aten_tan_default", "no tan")])
    db.load(made.record, report.encode(), model="table")
    assert filled(db.fallbacks("table", method="a"), "reason") == {}
    assert filled(db.fallbacks("table", method="b"), "reason")["aten_sub_tensor"] == "no sub"


class SubThenTan(AddMul):
    def forward(self, a, x, b):
        return (a - x).tan() + b


def test_a_log_of_another_model_draws_a_warning(db, caplog):
    db.load(*files("multi_method"), why("aten_nothing", "no"))
    assert "names no node of model" in caplog.text


def test_a_report_that_rejects_nothing_loads_as_such(db, caplog):
    case = DATA / "arm_select_tosa_int"
    result = db.load(case / "model.etrecord", case / "extra" / "partition_report.txt")
    assert "no node rejected" in repr(result.files[1])
    assert "names no node" not in caplog.text


def test_replacing_the_build_drops_its_logs(db):
    db.load(*files("multi_method"), LOG, model="m")
    db.load(*files("cnn_xnnpack"), model="m", replace=True)
    assert db.sql("select * from rejection").empty


def test_a_negative_warmup_is_refused_even_with_no_run(db):
    db.load(*files("multi_method", "model.pte"))
    with pytest.raises(etdb.UsageError, match="negative"):
        db.fallbacks(warmup=-1)


def test_the_command_shows_reason_and_split_in_80_columns(db, db_path):
    made = lowered(xnnpack, forward=Scaled)
    db.load(made.files, made.reasons)

    def run(*words):
        runner = CliRunner(env={"COLUMNS": "80"})
        return runner.invoke(main, ["fallbacks", str(db_path), *words]).stdout

    assert max(map(len, run().splitlines())) <= 80
    assert "power == 2, got 3" in run()
    assert "0->1" in run()
    assert json.loads(run("--format", "json"))[1]["reason"] == "only support power == 2, got 3"


def test_an_instruction_of_either_of_two_operators_is_charged_to_neither(db, db_path):
    db.load(*files("control_flow"))
    timed = db.sql(
        "select event_id, operator_id from event_operator join event on event.id = event_id"
        " where kind = 'instruction' order by operator_id limit 2"
    )
    with Store(db_path).writing() as writer:
        event_id, operator_id = int(timed.event_id[0]), int(timed.operator_id[1])
        writer.add_keyed(schema.event_operator, event_id=event_id, operator_id=operator_id)
    rows = db.fallbacks(warmup=1)  # A warmup reads the events, and not the stored summary.
    shared = rows[rows.time_note.str.startswith("timed only as one of", na=False)]
    assert len(shared) == 2
    assert shared.p50_ms.isna().all()


def test_a_narrow_table_keeps_the_share_and_has_no_column_of_missing_reasons(tmp_path):
    path = str(tmp_path / "m.etdb")
    with etdb.connect(path) as db:
        db.load(*files("cnn_xnnpack", "model.pte", "run.etdp"))
    printed = CliRunner().invoke(main, ["fallbacks", path], env={"COLUMNS": "64"}).stdout
    assert "share_" in printed
    assert "0->1" in printed
    assert "reason" not in printed


def test_only_what_missed_cortex_m_s_kernels_is_printed(db, db_path, tmp_path):
    db.load(quantized("cortex_m").write(tmp_path).quantized)
    rows = db.fallbacks()
    [missed] = rows[rows.kind == "ordinary"].itertuples()
    assert missed.op == "dim_order_ops._clone_dim_order.default"
    assert "a change of layout" in missed.inferred_reason
    assert set(rows[rows.op.str.contains("relu")].kind) == {"fused"}
    assert "collect_reasons" not in rows.attrs["missing_reasons"][0]
    printed = CliRunner().invoke(main, ["fallbacks", str(db_path)]).stdout
    assert "_clone_dim_order" in printed
    assert "convolution" not in printed
