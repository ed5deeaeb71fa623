import json
from pathlib import Path

import pytest

import etdb
from tests.support.cases import files
from tests.support.retimed import retimed

FACTORS = tuple(1 + step / 500 for step in range(10))
ODD = "<b>|*\x1b"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A database with the runs m@base and m@new, of which the second is slower."""
    path = tmp_path_factory.mktemp("diff") / "runs.etdb"
    with etdb.connect(path) as db:
        db.load(*files("cnn_xnnpack", "model.etrecord", "model.pte"), model="m")
        db.load(retimed("cnn_xnnpack", FACTORS), model="m", run="base", tags={"device": ODD})
        db.load(retimed("cnn_xnnpack", FACTORS, "group_norm", 10**6), model="m", run="new")
    return path


def test_the_report_is_printed_whether_or_not_the_gate_fails(run, runs):
    failed = run("diff", runs, "m@base", "m@new", "--fail-above", 10, status=1)
    assert "failed: forward is" in failed.stderr
    passed = run("diff", runs, "m@new", "m@base", "--fail-above", 10)
    for result in (failed, passed):
        assert "base_ms" in result.stdout
        assert "median time of forward in ms: " in result.stdout
        assert "\x1b" not in result.output


def test_data_formats_keep_the_summary_on_stderr(run, runs):
    result = run("diff", runs, "m@base", "m@new", "--format", "json")
    assert json.loads(result.stdout)[0]["change_ms"] == pytest.approx(1)
    assert "note: delegates in forward: " in result.stderr


def test_markdown_puts_what_matters_first(run, runs):
    text = run("diff", runs, "m@base", "m@new", "--format", "markdown").stdout
    shown, _, folded = text.partition("<details>")
    assert shown.startswith("### From m@base to m@new: slower\n")
    assert r"> **Warning:** the runs differ in device tag: m@base has \<b\>\|\*\\x1b" in shown
    assert "| slower |" in shown
    assert "within noise" not in shown
    assert "| within noise |" in folded
    run("diff", runs, "m@base", "m@new", "-o", "comment.md")
    assert Path("comment.md").read_text(encoding="utf-8") == text


def test_a_text_file_holds_the_table_and_the_summary(run, runs):
    run("diff", runs, "m@base", "m@new", "--fail-above", 10, "-o", "out.txt", status=1)
    text = Path("out.txt").read_text(encoding="utf-8")
    assert "interval_ms" in text
    assert "fails the 10% gate" in text


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_builds_without_runs_give_the_changes_alone(run, db, db_path, format):
    for case in ("cnn_xnnpack", "addmul_demo"):
        db.load(*files(case, "model.etrecord", "model.pte"), model=case)
    result = run("diff", db_path, "cnn_xnnpack", "addmul_demo", "--format", format)
    assert "fallbacks in forward: " in result.stdout
    assert "No rows" not in result.stdout
    assert "times are not compared" in result.stderr


@pytest.mark.parametrize("kinds", [("model.etrecord", "model.pte"), ("model.pte",)])
def test_many_changed_fallbacks_do_not_bury_the_totals(run, db, db_path, kinds, monkeypatch):
    monkeypatch.setattr("etdb.queries.diff.display._MAX_DETAILS", 1)
    builds = ("cnn_xnnpack", "control_flow")
    for case in builds:
        db.load(*files(case, *kinds), model=case)
    lines = db.diff(*builds).attrs["lines"]
    printed = run("diff", db_path, *builds).stdout
    rest = [line for line in lines if line not in printed]
    assert len(rest) > 1
    assert all(line.startswith(("fallback ", "CPU kernel ")) for line in rest)
    assert printed.count("  fallback ") + printed.count("  CPU kernel ") == 1
    more = f"and {len(rest)} more changes; --format markdown has all\n"
    assert printed.endswith(more)
    assert run("diff", db_path, *builds, "--format", "csv").stderr.endswith(more)
    shown, _, folded = run("diff", db_path, *builds, "--format", "markdown").stdout.partition("<de")
    assert "size in bytes" in shown
    assert folded.count("\n- ") == len(rest)
    run("diff", db_path, *builds, "-o", "all.txt")
    assert all(line in Path("all.txt").read_text(encoding="utf-8") for line in lines)
