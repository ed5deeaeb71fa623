import json

import pytest

import etdb
from tests.support.boards import NEW, OLD, whole_run
from tests.support.cases import DATA

PROGRAM = DATA / "arm_cnn_u55" / "model.pte"


def test_the_command_leads_with_the_npu_and_doubts_the_cpu(run, tmp_path):
    (tmp_path / "uart.log").write_text(whole_run())
    loaded = run("load", "m.etdb", "uart.log", "--model", "m", "--clock-hz", "400e6")
    assert "etdb counters m.etdb m@uart" in loaded.stdout
    result = run("counters", "m.etdb")
    assert result.stdout.splitlines()[:4] == [
        "NPU time: 4,801,000 cycles an iteration, or 12 ms at 400 MHz.",
        "The method's pool: 344 of 512 bytes used (67.2%).",
        "The temporary pool's peak: 96 of 2,048 bytes used (4.7%).",
        "Whole inference, by the CPU: 4,900,002 cycles an iteration, or 12.3 ms at 400 MHz, "
        "but see the warning.",
    ]
    assert "CPU cycles mean little" in result.stderr
    rows = {
        row["counter"]: row
        for row in json.loads(run("counters", "m.etdb", "--format", "json").stdout)
    }
    assert (rows["NPU delegations"]["value"], rows["NPU delegations"]["per_iteration"]) == (6, 2)
    assert rows["method_allocator_used"]["per_iteration"] is None


def test_the_latest_run_is_the_default_and_the_view_has_all(db):
    db.load(OLD.encode(), model="m", run="old")
    db.load(whole_run(NEW).encode(), model="m", run="new")
    assert list(db.counters().columns[:4]) == ["counter", "value", "unit", "per_iteration"]
    assert (len(db.counters()), len(db.counters("m@old"))) == (22, 10)
    found = db.sql("select per_iteration from counter where counter = 'ethosu_pmu_cycle_cntr'")
    assert found.per_iteration.tolist() == [4_801_000] * 2
    assert len(db.counters(method="forward")) == 22
    with pytest.raises(etdb.NoDataError, match="forward"):
        db.counters(method="decode")


@pytest.mark.parametrize("extra", [0, 16])
def test_a_log_of_a_program_of_another_size_is_doubted(db, extra):
    db.load(PROGRAM, model="m")
    with pytest.raises(etdb.NoDataError, match="has no counters; load a board's console log"):
        db.counters()
    db.load(whole_run(program_bytes=PROGRAM.stat().st_size + extra).encode(), model="m")
    assert any("another build" in text for text in db.counters().attrs["caveats"]) == bool(extra)


def test_a_log_with_no_dump_is_a_finding_and_latency_points_to_it(db):
    db.load(whole_run().encode(), model="m", run="uart")
    found = db.findings()
    [row] = found.itertuples()
    assert (row.kind, row.details) == ("counters", "counters m@uart")
    assert row.finding.startswith("NPU time: 4,801,000 cycles an iteration. The method's pool")
    assert any("CPU cycles mean little" in text for text in found.attrs["warnings"])
    for name in "m", "m@uart":
        with pytest.raises(etdb.NoDataError, match=r"only a board's counters.*`etdb counters`"):
            db.latency(name)
