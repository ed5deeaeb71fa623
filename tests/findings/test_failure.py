"""A failed run is the first finding, and disturbs no other answer."""

import pandas as pd
import pytest

import etdb
from etdb.errors import CheckError, NoDataError
from etdb.notes import collect_notes
from tests.support.cases import files
from tests.support.failures import FAILURES, build_of, failure_rows, load_failure, log_of, text_of

RECORD, PROGRAM, DUMP = files("cnn_xnnpack")


def failures(db, name="m"):
    found = db.findings(name)
    return list(found[found["kind"] == "failure"].itertuples())


def test_a_failure_is_first_with_its_layer_line_check_code_and_fix(db):
    load_failure(db, "kernel_index", run="pixel")
    first = db.findings("m").iloc[0]
    assert (first["kind"], first["method"], first["module"]) == ("failure", "forward", "place")
    assert first["source"] == "/home/dev/gen_mistakes.py:129"
    assert "self.place(positions)" in first["code"]
    for words in ("m@pixel", "8 >= weight.size(0) 8", "0x12 is InvalidArgument: a value"):
        assert words in first["finding"]
    assert "indices" in first["fix"]


@pytest.mark.parametrize(
    ("name", "said", "fix"),
    [
        ("kernel_temp", "in best, at instruction 0 of rank, as the temp", "at least 1,024 bytes"),
        ("kernel_repeated", "(3 times)", "indices"),
        ("method_pool_quiet", "method allocator is too small", "by at least 160 bytes"),
        ("planned_pool", "plans 144 bytes", "memory_planned_buffer_size"),
        ("missing_backend", "lacks the backend XnnpackBackend", "-DEXECUTORCH_BUILD_XNNPACK=ON"),
        ("missing_kernel", "which bins calls", "run_decompositions"),
        ("missing_operators", "first in word. It also lacks aten::add.out", "portable_ops_lib"),
        ("excluded_dtype", "left float32 out of the kernel aten::full.out", "SELECT_OPS_MODEL"),
        ("input_dtype", "The program takes int64 [3]", ".to(torch.int64)"),
        ("input_bound", "takes float32 up to [8]", "max=N"),
        ("no_method", "It has add, flip, places", "dict of programs"),
        ("data_absent", "was not loaded", "ptd_path"),
    ],
)
def test_what_a_failure_says_and_advises(db, name, said, fix):
    load_failure(db, name)
    [found] = failures(db)
    assert said in found.finding
    assert fix in found.fix


def test_a_log_alone_explains_itself(db):
    logs = [path.read_bytes() for path in sorted(FAILURES.glob("*/*.log"))]
    written = (FAILURES / "written.txt").read_text(encoding="utf-8").split("# ")[1:]
    db.load(*logs, *(text.encode() for text in written), model="m")
    found = failures(db)
    assert len(found) > len(logs)
    for each in found:
        assert pd.isna(each.module)
        assert "None" not in each.finding + each.fix
        assert "{" not in each.fix
    assert sum("Load the program and its ETRecord" in each.finding for each in found) > 5


def test_a_log_of_another_build_blames_no_layer_and_comes_after_one_that_fits(db):
    load_failure(db, "kernel_index")
    db.load(log_of("missing_kernel"), model="m")
    own, other = failures(db)
    assert own.module == "place"
    assert pd.isna(other.module)
    assert "The log is of another build" in other.finding


def test_the_same_failure_in_several_runs_is_one_finding(db):
    load_failure(db, "kernel_index", run="first")
    db.load(text_of("kernel_index").replace("] 8 >=", "] 9 >=").encode(), model="m", run="second")
    [found] = failures(db)
    assert "m@second failed, as did 1 earlier run" in found.finding
    assert found.amount == 2
    assert "m@first failed." in failures(db, "m@first")[0].finding


@pytest.mark.parametrize(
    ("devices", "stands"), [(("a", "a"), False), (("a", "b"), True), ((None, None), True)]
)
def test_only_a_later_run_on_the_same_device_clears_a_failure(db, devices, stands):
    failed, later = ({"device": device} if device else {} for device in devices)
    load_failure(db, "missing_backend", run="bad", tags=failed)
    db.load(DUMP, model="m", run="good", tags=later)
    with collect_notes() as notes:
        found = failures(db)
    assert ["The later run good did not fail" in each.finding for each in found] == [True] * stands
    assert any("m@bad failed, but the later run good" in text for text in notes) != stands
    assert (len(failures(db, "m@bad")), len(failures(db, "m@good"))) == (1, 0)


def test_a_mistyped_runner_is_no_finding_once_a_command_has_worked(db):
    db.load(RECORD, PROGRAM, model="m")
    with pytest.raises(etdb.RunError, match="first check the command"):
        db.run(runner="false {program}")
    assert len(failures(db)) == 1
    db.run(runner=["cp", DUMP, "{etdump}"])
    assert failures(db) == []


def test_an_earlier_run_clears_nothing(db):
    db.load(RECORD, PROGRAM, DUMP, model="m", tags={"device": "a"})
    db.load(log_of("missing_backend"), model="m", tags={"device": "a"})
    assert db.findings("m")["kind"][0] == "failure"


def test_what_only_this_machine_lacks_is_a_note(db):
    load_failure(db, "missing_backend", tags={"device": "host"})
    with collect_notes() as notes:
        assert failures(db) == []
    assert any("says nothing of a device" in text for text in notes)
    load_failure(db, "missing_kernel", model="bins", tags={"device": "host"})
    assert len(failures(db, "bins")) == 1


@pytest.mark.parametrize(("tags", "count"), [({}, 0), ({"device": "host"}, 1)])
def test_no_note_repeats_that_the_only_run_failed(db, tags, count):
    load_failure(db, "missing_backend", run="bad", tags=tags)
    with collect_notes() as notes:
        db.findings("m")
    assert sum("m@bad failed" in text for text in notes) == count


def test_a_failed_run_is_listed_with_its_messages(db):
    load_failure(db, "kernel_index", run="bad")
    db.load(RECORD, PROGRAM, DUMP, model="sound")
    assert db.models()["failure"].fillna("").tolist() == ["kernel", ""]
    items = db.models("m@bad")
    assert items[items["kind"] == "run"]["detail"].tolist() == ["failed (kernel)"]
    printed = [line.partition("] ")[2] for line in text_of("kernel_index").splitlines()]
    assert (
        items[items["kind"] == "message"]["detail"].tolist()
        == printed[printed.index("Method loaded.") + 1 :]
    )


def test_a_failed_run_changes_no_answer_about_times(db):
    db.load(RECORD, PROGRAM, DUMP, model="m", run="good")
    questions = [lambda: db.latency("m"), lambda: db.diff("m@good", "m"), db.history]
    before = [ask() for ask in questions]
    db.load(log_of("missing_backend"), model="m", run="bad")
    with collect_notes() as notes:
        assert all(ask().equals(old) for ask, old in zip(questions, before, strict=True))
    assert "using m@good, as the later run bad failed" in notes


@pytest.mark.parametrize("question", ["latency", "llm", "counters", "accuracy", "diff", "check"])
def test_a_question_to_a_failed_run_says_that_it_failed_and_why(db, question):
    db.load(RECORD, PROGRAM, DUMP, model="m", run="good")
    db.load(log_of("missing_backend"), model="m", run="bad")
    names = ("m@good", "m@bad") if question == "diff" else ("m@bad",)
    options = {"max_latency": 1000} if question == "check" else {}
    with pytest.raises(
        CheckError if options else NoDataError,
        match=r"m@bad failed.*lacks the backend XnnpackBackend",
    ):
        getattr(db, question)(*names, **options)


@pytest.mark.parametrize("ours", [0, 1, 2])
def test_a_merge_ties_a_log_to_the_build_of_either_side(db, tmp_path, ours):
    paths = [log_of("kernel_index"), *build_of("kernel_index")]
    mine = [[], paths[:1], paths[1:]][ours]
    db.load(DUMP, model="other")
    if mine:
        db.load(*mine, model="m")
    with etdb.connect(tmp_path / "theirs.etdb") as theirs:
        theirs.load(*(path for path in paths if path not in mine), model="m")
    for _ in range(2):
        db.merge(tmp_path / "theirs.etdb")
        [row] = failure_rows(db)
        assert (row.method, row.instruction, row.module) == ("forward", 1, "place")
        assert "self.place" in row.code


def test_a_failed_run_is_exported_and_removed(db, tmp_path):
    load_failure(db, "kernel_index", run="bad")
    db.export(tmp_path / "csv", to="csv")
    db.export(tmp_path / "farm", to="parquet")
    assert pd.read_csv(tmp_path / "csv/failure.csv")["module"].tolist() == ["place"]
    stored = pd.read_parquet(tmp_path / "farm/failure")
    assert stored[["failed_module", "line"]].to_numpy().tolist() == [["place", 129]]
    db.remove("m@bad")
    assert db.sql("select * from run_failure").empty
    assert failures(db) == []
