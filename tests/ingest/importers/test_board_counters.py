import pytest

import etdb
from etdb.ingest.decoding.console_text import log_lines
from etdb.ingest.decoding.device_log import as_messages
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.console_log.reports import read_reports
from etdb.ingest.inputs import identify
from etdb.notes import collect_notes
from tests.support import wrapping
from tests.support.boards import BOOT, NEW, OLD, WRAPPED, logged, pools, whole_run
from tests.support.cases import DATA
from tests.support.rows import assert_same_rows, canonical_rows

CASE = DATA / "cnn_xnnpack"
DUMP = (CASE / "run.etdp").read_bytes()
NPU, TOTAL = "ethosu_pmu_cycle_cntr", "Inference runtime"


def runs(text):
    """Each run's counters by name."""
    span = Span.of_bytes(text.encode() if isinstance(text, str) else text)
    assert identify(span) == "console_log"
    reports = read_reports(as_messages(log_lines(span)), [], "uart.log")
    return [{counter.name: counter for counter in report.counters} for report in reports]


def counters(text):
    [only] = runs(text)
    return only


def figure(counter):
    return counter.value, counter.unit, counter.iteration_count


def saved(folder, text, name="uart.log"):
    (folder / name).write_text(text)
    return folder / name


def test_a_report_gives_sums_over_its_inferences_and_names_the_events():
    found = counters(whole_run())
    assert figure(found[NPU]) == (3 * 2 * 2_400_500, "cycles", 3)
    assert figure(found[TOTAL]) == (3 * 4_900_002, "cycles", 3)
    assert figure(found["ethosu_pmu_cntr2 (EXT_RD_DATA_BEAT_RECEIVED)"]) == (1_399_998, "beats", 3)
    assert figure(found["ethosu_pmu_cntr5 (MAC_ACTIVE)"]) == (699_996, "cycles", 3)
    assert figure(found["method_allocator_planned"]) == (64, "bytes", None)
    assert (found["peak_temp_allocator"].value, found["peak_temp_allocator"].capacity) == (96, 2048)
    assert len(found) == 22
    assert {counter.method_name for counter in found.values()} == {"forward"}


def test_older_releases_count_calls_of_the_npu_as_inferences():
    found = counters(OLD)
    assert figure(found["NPU Inferences"]) == (2, "count", 1)
    assert figure(found[NPU]) == (2 * 2_400_500, "cycles", 1)


@pytest.mark.parametrize("report", [OLD, NEW], ids=["old", "new"])
@pytest.mark.parametrize("wrap", wrapping.WRAPS)
def test_wrapping_changes_nothing_even_inside_a_number(report, wrap):
    text = whole_run(report)
    wanted = counters(text)
    for width in range(76, 90):
        copy = wrapping.COPIES[width % len(wrapping.COPIES)]
        with collect_notes() as notes:
            assert counters(wrapping.wrapped(text, wrap, width, copy)) == wanted, (width, copy)
        assert not notes


@pytest.mark.parametrize(
    "stamp",
    [
        "12:00:01.123 -> ",  # Arduino
        "12:00:01.123 > ",  # PlatformIO
        "[2026-03-01 12:00:01.123] ",  # minicom, Tera Term
        "[12:00:01:123] ",  # CuteCom
        "[   12.345678 0.000123] ",  # grabserial
        "[00:00:01.123,456] <inf> app: ",  # Zephyr
        "1767225600.123 ",
        "I (1234) runner: ",  # ESP-IDF
    ],
)
def test_time_stamps_are_not_part_of_a_number(stamp):
    text = whole_run(OLD)
    assert counters("".join(f"{stamp}{line}\r\n" for line in text.splitlines())) == counters(text)


def test_each_boot_or_repeat_is_a_run_but_a_servers_requests_add_up():
    assert [run[NPU].iteration_count for run in runs(whole_run(OLD) + whole_run())] == [1, 3]
    assert [run[NPU].value for run in runs(NEW + NEW)] == [14_403_000] * 2
    assert [len(run) for run in runs(BOOT + OLD + BOOT + pools())] == [10, 8]
    served = counters(whole_run(NEW + logged("SERVER_INFERENCE_DONE 0") + NEW))
    assert figure(served[NPU]) == (2 * 14_403_000, "cycles", 6)


def test_a_log_that_begins_late_still_knows_its_inferences():
    assert figure(counters(NEW[NEW.index("Ethos-U PMU report") :])[NPU]) == (
        14_403_000,
        "cycles",
        3,
    )


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (NEW.replace(": 14403000", ": 1440300"), NPU),
        (NEW[: NEW.index(": 14403000") + 6], NPU),
        (OLD.replace(": 4801000", ": 48Info: stopped"), NPU),
        (OLD.replace(": 4801000", ": 4,801,000"), NPU),
        (OLD + pools().replace("344 /", "34 /"), "method_allocator_used"),
        (NEW.replace("Inferences : 3", f"Inferences : {2**63}"), "NPU Inferences"),
    ],
    ids=["lost digit", "cut", "interrupted", "separators", "pool", "absurd count"],
)
def test_a_damaged_figure_is_left_out_with_a_warning(text, name):
    with collect_notes() as notes:
        found = counters(text)
    assert name not in found
    assert TOTAL in found
    [warning] = notes
    assert "left out 1 damaged figure" in warning
    assert name in warning


def test_counts_of_cpu_cycles_beyond_32_bits():
    wrapped = counters(WRAPPED)[TOTAL]
    assert wrapped.value == 3 * 4_900_002
    assert "wrapped" in wrapped.note
    signed = NEW.replace(
        "14700006 CPU cycles total (4900002", "-1294967296 CPU cycles total (1000000000"
    )
    assert counters(signed)[TOTAL].value == 3_000_000_000


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (OLD, "the log does not show"),
        (
            "telnetterminal0: Listening for serial connection on port 5000\n" + OLD,
            "simulator's log",
        ),
        (OLD.replace("4802000 CPU", "729 CPU"), "4,801,000 cycles while the CPU counted 729"),
        (OLD.replace("4802000", "0").replace("4810002", "0").replace("4900002", "0"), "no PMU"),
    ],
    ids=["unknown", "banner", "implausible", "zero"],
)
def test_cpu_cycles_say_when_they_mean_little(text, said):
    found = counters(text)
    assert said in found[TOTAL].note
    assert found[TOTAL].is_main == (text == OLD)
    assert found[NPU].note is None


def test_other_reports():
    failed = counters(
        whole_run(OLD + logged("Execution of method forward failed with status 0x21"))
    )
    assert "status 0x21," in failed[NPU].note
    unknown = logged("model_pte_program_size: 268435456 bytes. (pte size unknown when not baked)")
    assert "model_pte_program_size" not in counters(OLD + unknown)
    delegate = logged("Ethos-U delegate 1 PMU cycles: 900", "Ethos-U delegate 1 PMU counter 4: 30")
    assert figure(counters(NEW + delegate)["Ethos-U delegate 1 PMU counter 4 (NPU_IDLE)"])[0] == 30
    espressif = counters(
        logged(
            "Number of inferences: 4",
            "Total CPU cycles: 1000 (250.00 per inference)",
            "Total wall time: 10 us (2.50 us per inference)",
        )
    )
    assert figure(espressif["Total wall time"]) == (10, "us", 4)
    assert espressif["Total CPU cycles"].note is None


def test_counters_go_with_the_dump_that_follows_them(db, tmp_path):
    result = db.load(saved(tmp_path, whole_run(OLD) + whole_run(NEW, dump=DUMP)), model="m")
    assert result.runs == ("uart", "uart-2")
    assert [file.kind for file in result.files] == ["console_log", "board_log"]
    found = db.sql(f"select run, iterations from counter where counter = '{NPU}' order by run")
    assert found.values.tolist() == [["uart", 3], ["uart-2", 1]]
    assert not db.latency("m@uart").empty
    assert db.load(tmp_path / "uart.log", model="named", run="mine").runs == ("mine",)


def test_a_stored_dump_gains_its_counters_from_a_load_or_a_merge(tmp_path):
    log = saved(tmp_path, whole_run(dump=DUMP))
    with etdb.connect(tmp_path / "log.etdb") as db:
        db.load(log, model="m")
        wanted = db.counters("m")
    for add in (lambda db: db.load(log, model="m"), lambda db: db.merge(tmp_path / "log.etdb")):
        with etdb.connect(":memory:") as db:
            db.load(DUMP, model="m")
            add(db)
            add(db)
            assert db.counters("m").equals(wanted)


def test_a_run_that_wrote_its_dump_to_a_file_is_one_with_it(db, tmp_path):
    folder = tmp_path / "fvp"
    folder.mkdir()
    saved(folder, whole_run() + logged("Writing etdump to file: etdump.bin"))
    (folder / "etdump.bin").write_bytes(DUMP)
    assert db.load(folder).runs == ("etdump",)
    assert len(db.counters("fvp@etdump")) == 22
    assert db.sql("select time_unit from run").time_unit.tolist() == ["cycles"]


def test_a_log_joins_the_model_whose_program_has_its_size_in_any_order(tmp_path):
    program = CASE / "model.pte"
    log = saved(tmp_path, whole_run(program_bytes=program.stat().st_size))
    for name, order in (("a", [program, log]), ("b", [log, program])):
        with etdb.connect(tmp_path / name) as db:
            for file in order:
                db.load(file, model="cnn")
    assert_same_rows(canonical_rows(tmp_path / "a"), canonical_rows(tmp_path / "b"))
    with etdb.connect(":memory:") as db:
        db.load(program, model="cnn")
        db.load(DATA / "arm_cnn_u55" / "model.pte", model="other")
        assert db.load(log).model == "cnn"
        assert db.load(saved(tmp_path, whole_run(), "third.log")).model == "third"


def test_the_source_of_a_runner_is_no_log_and_a_log_without_a_sound_figure_is_refused(db, tmp_path):
    assert identify(Span.of_bytes(b'ET_LOG(Info, "ethosu_pmu_cycle_cntr : %" PRIu64);')) is None
    with pytest.raises(etdb.InputError, match=r"uart\.log: .*too damaged"):
        db.load(saved(tmp_path, "ethosu_pmu_cycle_cntr : 12x\n"))
