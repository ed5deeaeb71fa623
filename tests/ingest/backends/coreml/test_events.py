"""Core ML's events, in dumps made to its runtime's conventions for real exports."""

import pytest

import etdb
from etdb.ingest.backends.coreml.sources import find_sources
from etdb.ingest.link.facts import read_facts
from tests.support.coreml import ALL_UNITS, CASES, PLAN, profile

OFF_ENGINE = {":layer_norm": ("CPU", ["CPU", "GPU"]), "conv2d_default_2": ("GPU", ALL_UNITS)}


def load(db, case="cnn", run="r", **options):
    program = CASES / case / "model.pte"
    dump = profile(program, **options)
    db.load(CASES / case / "model.etrecord", program, dump, model="m", run=run)


def test_each_compute_unit_has_a_row(db):
    load(db, placed=OFF_ENGINE, iterations=1)
    times = db.latency(by="backend").set_index("backend").mean_ms
    assert times["CoreMLBackend (Neural Engine)"] == pytest.approx(0.34)
    assert times["CoreMLBackend (GPU)"] == pytest.approx(0.1)
    assert times["CoreMLBackend (CPU)"] == pytest.approx(0.03)  # The layer norm and two casts.
    assert db.fallbacks().empty


def test_a_finding_names_the_layers_off_the_engine_and_says_whether_it_supports_them(db):
    load(db, placed=OFF_ENGINE)
    findings = db.findings()
    chosen, refused = findings[findings.kind == "off_accelerator"].itertuples()
    assert (chosen.module, refused.module) == ("b", "norm")
    assert "on the GPU: conv in b. That is 21% of the time" in chosen.finding
    assert "by Core ML's estimate). The Neural Engine supports each such" in chosen.finding
    assert "on the CPU: layer_norm in norm." in refused.finding
    assert "The Neural Engine does not support the operation" in refused.finding
    assert "ComputeUnit.CPU_AND_NE" in chosen.fix
    fixes = db.sql("select placement_fix from event where stated_op = 'layer_norm'").placement_fix
    assert fixes[0].startswith("Give `layer_norm` float16 tensors")
    assert (chosen.stake, refused.stake) == ("cost", "fact")  # The layer norm takes 2%.


def test_the_casts_around_a_delegate_are_no_finding(db):
    load(db)
    assert "off_accelerator" not in set(db.findings().kind)


def test_a_device_without_an_engine_is_not_taken_for_unsupported_layers(db):
    load(db, placed={":": ("GPU", ["CPU", "GPU"])})
    [words] = db.findings().query("kind == 'off_accelerator'").finding
    assert words.endswith("supports none of the delegate, or the device has none.")
    [fix] = db.findings().query("kind == 'off_accelerator'").fix
    assert fix.startswith("Profile on a device that has a Neural Engine.")


@pytest.mark.parametrize("case", ["cnn", "int8_weights"], ids=["mapped", "without_a_map"])
def test_layers_get_their_times_and_not_that_of_loading_the_plan(db, case):
    load(db, case)
    modules = db.latency(by="module")
    first = modules.set_index("module").coldstart_ms
    assert first[["stem.0", "a", "b", "fc"]].tolist() == pytest.approx([0.1] * 4)
    assert first["(CoreMLBackend conversions)"] == pytest.approx(0.02)
    assert first["(CoreMLBackend unattributed)"] == pytest.approx(PLAN / 1e6)
    assert any("300 ms of the first iteration" in each for each in modules.attrs["warnings"])


def test_a_dump_alone_gives_operations_and_units(db):
    db.load(profile(CASES / "cnn" / "model.pte", OFF_ENGINE), model="m")
    types = db.latency()
    assert types.set_index("op_type").coldstart_ms["conv"] == pytest.approx(0.3)
    assert any("Core ML's layers in m@" in warning for warning in types.attrs["warnings"])
    assert "CoreMLBackend (GPU)" in set(db.latency(by="backend").backend)
    assert "(CoreMLBackend conversions)" in set(types.op_type)


def test_logged_values_make_the_times_mean_little(db, tmp_path):
    program = CASES / "cnn" / "model.pte"
    for run, slowdown in ("before", 1), ("after", 2):
        dump = profile(program, slowdown=slowdown, logs_values=True)
        (tmp_path / f"{run}.etdp").write_bytes(dump)
        (tmp_path / f"{run}.debug.bin").write_bytes(bytes(64))
    db.load(program, tmp_path, model="m")
    warnings = db.latency("m@before").attrs["warnings"]
    assert any("Core ML runs the model again inside each call" in each for each in warnings)
    assert "cannot tell" in db.diff("m@before", "m@after").attrs["headline"]


def test_names_and_data_flow_agree_with_the_handles(db):
    db.load(CASES / "rewritten" / "model.etrecord", CASES / "rewritten" / "model.pte", model="m")
    with db._store.reading() as connection:
        [method] = read_facts(connection, int(db.sql("SELECT id FROM model").id[0]))
    step, operators = method.steps[0], method.root.all_ops()
    stripped = [op._replace(debug_handle=None) for op in step.backend_ops]
    known, inferred = (
        find_sources(ops, operators, step.handles) for ops in (step.backend_ops, stripped)
    )
    pairs = [(set(a), set(b)) for a, b in zip(known, inferred, strict=True)]
    assert all(a & b for a, b in pairs)
    assert sum(a == b for a, b in pairs) > 0.8 * len(pairs)


def test_sql_marks_the_estimated_rows_and_not_the_measured_ones(db):
    load(db)
    rows = db.sql("SELECT grouped_by, name, has_estimates FROM latency")
    marked = rows.set_index(["grouped_by", "name"]).has_estimates.astype(bool)
    assert marked["module", "a"] and marked["module_total", "stem"]
    assert marked["backend", "CoreMLBackend (Neural Engine)"]
    assert not marked["method", "forward"] and not marked["instruction", "CoreMLBackend"]


def test_diff_judges_no_compute_unit_and_says_which_layers_moved(db):
    load(db, run="before")
    load(db, run="after", placed=OFF_ENGINE, slowdown=2)
    units = db.diff("m@before", "m@after", by="backend").set_index("backend")
    assert units.attrs["headline"].endswith(": slower")
    assert units.verdict["CoreMLBackend (Neural Engine)"] == "cannot tell"
    [where] = db.diff("m@before", "m@after").attrs["slowdowns"]
    assert where.endswith(
        "only estimates the time of each layer. Moved from the Neural Engine to the CPU: norm. "
        "Moved from the Neural Engine to the GPU: b."
    )


def test_delegation_of_a_bare_program_points_to_its_operations(run):
    for file, is_noted in ("model.pte", True), ("model.etrecord", False):
        run("load", "m.etdb", CASES / "cnn" / file, "--model", "m")
        assert ("--by backend_op lists" in run("delegation", "m.etdb").stderr) == is_noted


def test_loading_the_plan_is_no_slowdown(db):
    load(db, run="many")
    load(db, run="one", iterations=1)
    for sides in ("m@many", "m@one"), ("m@one", "m@many"):
        assert "cannot tell" in db.diff(*sides).attrs["headline"]


def test_a_dump_of_another_model_is_refused(db):
    other = profile(CASES / "rewritten" / "model.pte", iterations=1)
    with pytest.raises(etdb.InputError, match=r"not a recording of .* its model lacks"):
        db.load(CASES / "cnn" / "model.pte", other, model="m")


def test_loading_the_plan_is_no_cold_start_and_findings_say_what_it_took(db):
    load(db, run="many")
    load(db, run="one", iterations=1, placed=OFF_ENGINE)
    assert "cold_start" not in set(db.findings("m@many").kind)
    timed = db.findings("m@one").query("unit == 'ms'").finding
    assert len(timed) > 2
    assert timed.str.contains("with 300 ms spent setting up its profiling").all()
