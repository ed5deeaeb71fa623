"""QNN: a real lowering, with dumps that are made to the conventions of its runtime."""

import json
import logging

import numpy as np
import pytest
from executorch.backends.qualcomm.serialization import qc_schema
from executorch.backends.qualcomm.serialization.qc_schema_serialize import option_to_flatbuffer

from etdb.ingest.backends import backend_named
from etdb.ingest.backends.base import BackendCall
from etdb.ingest.backends.qnn import options
from etdb.ingest.decoding.span import Span
from etdb.ingest.records.ops import Op
from tests.support.cases import DATA
from tests.support.recordings import dump_of, inner, one_call, timed, whole_method

CASE = DATA / "backends" / "qnn"
RECORD, PROGRAM = CASE / "model.etrecord", CASE / "model.pte"
#: By instruction, each node that the compiler was given, and its module; None if a pass added it.
NODES = {int(at): own for at, own in json.loads((CASE / "nodes.json").read_text()).items()}
QNN = backend_named("QnnBackend")
UNATTRIBUTED, CONVERSIONS = "(QnnBackend unattributed)", "(QnnBackend conversions)"
CYCLES, MICROSECONDS = "Accelerator (execute) time (cycles)", "Accelerator (execute) time (us)"
THREADS, BYTES = "Number of HVX threads used (count)", "Peak memory (bytes)"
CALL_NS, INPUT_CYCLES = 1_000_000, 20_000


def cycles_of(at):
    return {name: 10_000 * number for number, name in enumerate(NODES[at], 1)}


def htp(at, hz=1e9, has_totals=True):
    nodes = {f"{name}:OpId_{n} (cycles)": c for n, (name, c) in enumerate(cycles_of(at).items(), 9)}
    nodes["Input OpId_2 (cycles)"] = INPUT_CYCLES
    total = sum(nodes.values())
    totals = {THREADS: 4, BYTES: 8 << 20, CYCLES: total, MICROSECONDS: round(1e6 * total / hz)}
    return (totals if has_totals else {}) | nodes


def iteration(amounts):
    """The events of one execution, in which each delegate reports `amounts(instruction)`."""
    events, start = [], 5_000_000
    for at in range(3):
        end = start + (CALL_NS if at in NODES else 1000)
        if at in NODES:
            events += [inner(name, 0, value, at) for name, value in amounts(at).items()]
        else:
            events.append(timed("native_call_sigmoid.out", start, end, at))
        events.append(timed("DELEGATE_CALL" if at in NODES else "OPERATOR_CALL", start, end, at))
        start = end
    return [*events, whole_method(5_000_000, start)]


@pytest.fixture(scope="module")
def profiled():
    return dump_of([iteration(htp)] * 3)


@pytest.fixture(scope="module")
def unprofiled():
    return dump_of([iteration(lambda at: {})] * 3)


def means(db, by="module"):
    table = db.latency(by=by)
    assert table.mean_ms.sum() == pytest.approx(2.001)
    return dict(zip(table[by], table.mean_ms, strict=True))


def true_times(hz):
    times = {CONVERSIONS: 2e3 * INPUT_CYCLES / hz}
    for at, modules in NODES.items():
        for name, cycles in cycles_of(at).items():
            label = CONVERSIONS if modules[name] is None else modules[name] or "(top level)"
            times[label] = times.get(label, 0) + 1e3 * cycles / hz
    return pytest.approx(times)


def layer_times(db):
    others = (UNATTRIBUTED, "gate", "(runtime overhead)")
    return {name: time for name, time in means(db).items() if name not in others}


def test_nodes_land_on_their_layers_at_the_rate_that_the_totals_imply(db, profiled, caplog):
    db.load(RECORD, PROGRAM, profiled)
    assert layer_times(db) == true_times(1e9)
    assert "at 1 GHz, the rate that its totals imply" in caplog.text
    assert "unattributed" not in caplog.text


def test_a_given_rate_converts_only_the_accelerator_s_cycles(db, profiled, caplog):
    db.load(RECORD, PROGRAM, profiled, clock_hz=2e9)
    assert layer_times(db) == true_times(2e9)
    assert "imply" not in caplog.text


def test_a_rate_given_later_replaces_the_implied_one(db, profiled):
    db.load(RECORD, PROGRAM, profiled, model="m")
    db.load(profiled, model="m", clock_hz=2e9)
    assert layer_times(db) == true_times(2e9)
    assert db.sql("select 1 from event where implied_clock_hz is not null").empty


@pytest.mark.parametrize(
    "ask",
    [
        lambda db: db.findings("m@a"),
        lambda db: db.diff("m@a", "m@b"),
        lambda db: db.history(module="d"),
    ],
    ids=["findings", "diff", "history"],
)
def test_the_implied_rate_is_stated_wherever_those_times_appear(db, profiled, caplog, ask):
    db.load(RECORD, PROGRAM, profiled, model="m", run="a")
    db.load(dump_of([iteration(htp)] * 2), model="m", run="b")
    caplog.clear()
    ask(db)
    assert "the rate that its totals imply" in caplog.text


def test_a_clock_that_varies_does_not_lose_the_layers(db):
    """At the median rate, the last iteration's cycles would take longer than its call."""

    def slow(at):
        return {
            name: value // (1 if name == MICROSECONDS else 4) for name, value in htp(at).items()
        }

    db.load(RECORD, PROGRAM, dump_of([*[iteration(slow)] * 2, iteration(htp)]), model="varied")
    table = db.latency("varied", by="module").set_index("module")
    assert table.min_ms["d"] > 0
    assert table.min_ms[UNATTRIBUTED] >= 0


def test_a_rate_that_is_too_low_is_named_as_the_likely_cause(db, profiled, caplog):
    db.load(RECORD, PROGRAM, profiled, clock_hz=1e8)
    assert "d" not in means(db)
    assert "`--clock-hz` may be too low" in caplog.text


def test_cycles_of_no_known_rate_stay_out_of_milliseconds(db, caplog):
    db.load(RECORD, PROGRAM, dump_of([iteration(lambda at: htp(at, has_totals=False))]))
    events = db.latency(by="event").set_index("name")
    assert events.mean_cycles["aten_convolution_default:OpId_10 (cycles)"] == 20_000
    assert means(db)[UNATTRIBUTED] == pytest.approx(2)
    assert "--clock-hz" in caplog.text


@pytest.mark.parametrize(
    ("names", "units"),
    [
        (["QNN (execute) time (us)", "aten_relu_default"], ["us", "us"]),
        ([MICROSECONDS, CYCLES, "aten_relu_default"], ["us", "cycles", "cycles"]),
        ([MICROSECONDS, "aten_relu_default:OpId_7"], ["us", "cycles"]),
        (["Something new", "aten_relu_default:OpId_7 (cycles)"], ["count", "cycles"]),
    ],
)
def test_an_event_with_no_unit_in_its_name(db, names, units):
    db.load(one_call([inner(name, 0, 5) for name in names]))
    query = "select time_unit from event where kind = 'backend' order by id"
    assert db.sql(query).time_unit.tolist() == units


def test_counts_and_bytes_are_never_times(db, profiled, tmp_path):
    db.load(RECORD, PROGRAM, profiled, clock_hz=2e9)
    assert not {THREADS, BYTES} & set(db.latency(by="event").name)
    samples = db.sql("select * from event_sample where kind = 'backend'")
    assert set(samples.event[samples.duration_ms.isna()]) == {THREADS, BYTES}
    db.export(tmp_path / "trace.json", to="perfetto")
    trace = (tmp_path / "trace.json").read_text()
    assert "OpId_10" in trace and "HVX" not in trace


def test_sql_converts_cycles_at_the_implied_rate(db, profiled):
    db.load(RECORD, PROGRAM, profiled)
    query = "select duration_ms from event_sample where event like 'Input %'"
    assert db.sql(query).duration_ms.tolist() == pytest.approx([0.02] * 6)


def test_totals_are_counters_whatever_the_order_of_loading(db, profiled):
    db.load(profiled, model="m")
    db.load(RECORD, PROGRAM, model="m")
    table = db.counters()
    assert set(table.method) == {"forward"}
    first = table[table.instruction == 0].set_index("counter")
    assert first.unit.to_dict() == {
        THREADS: "count",
        BYTES: "bytes",
        CYCLES: "cycles",
        MICROSECONDS: "us",
        "Implied clock rate": "Hz",
    }
    assert first.value.tolist() == [4, 8 << 20, 690_000, 690, 1e9]
    assert first.per_iteration.dropna().tolist() == [230_000, 230]


@pytest.mark.parametrize("order", [("model", "dump"), ("dump", "model")])
@pytest.mark.parametrize("model", [RECORD, PROGRAM], ids=["record", "program"])
def test_with_profiling_off_a_rate_never_rescales_the_runtime(db, unprofiled, model, order):
    for what in order:
        given = {"model": (model, {}), "dump": (unprofiled, {"clock_hz": 1.5e9})}[what]
        db.load(given[0], model="m", **given[1])
    assert db.latency(by="method").mean_ms.tolist() == pytest.approx([2.001])
    db.load(unprofiled, model="m", clock_hz=3e9)
    assert db.latency(by="method").mean_ms.tolist() == pytest.approx([2.001])


@pytest.mark.parametrize(("unit", "ms"), [("us", 2001), ("cycles", 1.0005)])
def test_a_stated_unit_outlasts_a_rate(db, unprofiled, unit, ms):
    db.load(unprofiled, model="m", time_unit=unit)
    db.load(PROGRAM, unprofiled, model="m", clock_hz=2e9)
    assert db.latency(by="method").mean_ms.tolist() == pytest.approx([ms])


def test_a_dump_alone_gives_the_ops_that_its_names_state(db, profiled):
    db.load(profiled)
    times = means(db, "op_type")
    assert times["aten_convolution_default"] == pytest.approx(0.02 + 0.05 + 0.02 + 0.04)
    assert times["(delegate conversions)"] == pytest.approx(0.04)  # A permute may be the model's.


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("aten_bmm_default_1_h_3", "aten_bmm_default_1"),
        ("aten_bmm_default_1_cast", "aten_bmm_default_1"),
        ("aten_permute_copy_default", "aten_permute_copy_default"),
        ("aten_permute_copy_default_1", CONVERSIONS),
        ("quantized_decomposed_quantize_per_tensor_default", CONVERSIONS),
        ("quantized_decomposed_dequantize_per_tensor_default_4", CONVERSIONS),
        ("aten__to_copy_default_2", CONVERSIONS),
        ("aten_bmm_default_12", None),
        ("aten_bmm_default", None),
    ],
)
def test_a_node_is_its_operator_or_a_part_of_it_or_a_conversion(node, expected):
    names = ("aten_bmm_default_1", "aten_permute_copy_default")
    operators = [Op(number, name, "", number, 0) for number, name in enumerate(names)]
    [link] = QNN.link_events(BackendCall([f"{node}:OpId_7 (cycles)"], operators=operators))
    found = CONVERSIONS if link.is_conversion else next((op.name for op in link.operators), None)
    assert found == expected


def test_dumping_tensors_keeps_the_times_and_blames_no_layer(db, caplog):
    """The convolutions' tensors are channels-last, and have the graph's shapes all the same."""
    caplog.set_level(logging.INFO)
    db.load(CASE)
    assert "in its own types and layouts" in caplog.text
    times = db.latency(by="module").set_index("module").mean_ms
    assert times[["a", "b", "c", "d"]].tolist() == pytest.approx([0.001] * 4)
    table = db.accuracy()
    assert not table.cause.any()
    assert table[table.verdict == "agrees"].node.tolist() == [
        "QnnBackend 0",
        "aten_sigmoid_default",
        "QnnBackend 1",
    ]


def test_a_fault_is_still_found_in_its_delegate(db, tmp_path):
    values = np.fromfile(CASE / "values.debug.bin", np.float32)
    values[-64:] += 1  # The method's output.
    values[-128:-64] += 1  # The same, as the second delegate's.
    values.tofile(tmp_path / "values.bin")
    db.load(RECORD, PROGRAM, CASE / "values.etdp", debug_buffer=tmp_path / "values.bin")
    table = db.accuracy()
    assert table[~table.verdict.isin(["agrees", "unmatched"])].node.tolist() == ["QnnBackend 1"]


def spec(chip, kind, level):
    backend = qc_schema.QnnExecuTorchBackendOptions(qc_schema.QnnExecuTorchBackendType[kind])
    soc = qc_schema._soc_info_table[qc_schema.QcomChipset[chip]]
    chosen = qc_schema.QnnExecuTorchOptions(soc, backend, dump_intermediate_outputs=True)
    chosen.profile_level = qc_schema.QnnExecuTorchProfileLevel(level)
    return {"qnn_compile_spec": option_to_flatbuffer(chosen)}


def target(specs):
    return QNN.target(specs, Span.of_bytes(b""))


def test_the_target_is_shown(db):
    db.load(PROGRAM)
    assert set(db.delegation(by="delegate").target) == {"SM8650, HTP v75, profiling detailed"}


def test_every_chip_has_executorch_s_number():
    known = {chip.value: chip.name for chip in qc_schema.QcomChipset if chip.value}
    assert known.items() <= options.CHIPS.items()


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        (("SM8450", "kHtpBackend", 0), "SM8450, HTP v69, profiling off"),
        (("SM8750", "kGpuBackend", 1), "SM8750, GPU, profiling basic"),
        (("SM8550", "kDspBackend", 2), "SM8550, DSP, profiling detailed"),
        (("SM8850", "kLpaiBackend", 3), "SM8850, LPAI v6, profiling optrace"),
    ],
)
def test_the_target_is_what_executorch_wrote(chosen, expected):
    assert target(spec(*chosen)) == expected


def test_older_releases_have_the_profile_level_in_another_place():
    for levels in json.loads((CASE / "older_specs.json").read_text()).values():
        for level, content in levels.items():
            found = target({"qnn_compile_spec": bytes.fromhex(content)})
            assert found == f"SM8550, HTP v73, profiling {level}"


def test_a_damaged_spec_gives_no_target_and_no_error():
    [content] = spec("SM8650", "kHtpBackend", 2).values()
    assert target({}) is None
    for length in range(len(content)):
        found = target({"qnn_compile_spec": content[:length]})
        assert found in (None, "SM8650, HTP v75, profiling detailed")


def test_a_run_without_layers_says_how_to_get_them(db, unprofiled, caplog):
    db.load(RECORD, unprofiled)
    means(db)
    assert "pass profile_level=2 to generate_qnn_executorch_compiler_spec()" in caplog.text
    first = db.findings().iloc[0]
    assert "QNN recorded no layers" in first.finding
    assert first.fix.startswith("To time them, pass profile_level=2")
    db.load(PROGRAM, model=db.models().model[0])
    means(db)
    assert "does not lower the option qnn_runtime_profile_level" in caplog.text
    off = QNN.how_to_profile(BackendCall([], compile_specs=spec("SM8650", "kHtpBackend", 0)))
    assert off.startswith("QNN's profiling is off; to time its layers, pass profile_level=2")
