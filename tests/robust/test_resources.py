"""Many files need few descriptors, a kill leaves nothing large, and a crash is no failed gate."""

import gc
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import sqlalchemy as sa
import torch

import etdb
from etdb.errors import EtdbError, OutOfMemoryError, UsageError, explaining_lack_of_memory
from etdb.ingest.decoding.span import Span
from etdb.merge import sources
from tests.robust.forked import Forked, on_connecting, until
from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.models import Mlp


def leave_descriptors(count):
    """In a child: use up every descriptor but `count`."""
    gc.collect()
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
    taken = []
    with suppress(OSError):
        while True:
            taken.append(os.open(os.devnull, os.O_RDONLY))
    for descriptor in taken[:count]:
        os.close(descriptor)


def test_a_load_takes_more_files_than_it_may_open(db_path, tmp_path):
    made, folder = build(Mlp, "portable"), tmp_path / "many"
    folder.mkdir()
    (folder / "model.pte").write_bytes(made.program)
    for number in range(20):
        dump, buffer = made.logged([made.inputs["forward"]])
        (folder / f"{number}.etdp").write_bytes(dump)
        (folder / f"{number}.debug.bin").write_bytes(buffer.ljust(1 << 17, b"\0"))
    status, _, err = Forked("load", db_path, folder, prepare=partial(leave_descriptors, 10)).end()
    assert status == 0, err
    runs = "select count(distinct run_id) n from iteration i join tensor t on t.iteration_id = i.id"
    assert etdb.connect(db_path).sql(runs).n[0] == 20


def test_a_mapped_file_outlives_its_name(tmp_path):
    path, content = tmp_path / "mapped-here", os.urandom((1 << 20) + 3)
    path.write_bytes(content)
    span = Span.of_file(path)
    path.unlink()
    assert not isinstance(span.buffer, bytes)
    assert span.read() == span.read() == bytes(span.view) == content  # A read releases its pages.


def test_a_merge_takes_more_files_than_it_may_open(filled, db_path, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_UNNAMED_COPIES", 2)

    def prepare():
        on_connecting(lambda driver: driver.execute("pragma cache_size = 8"))  # As if large.
        leave_descriptors(10)

    others = [shutil.copy(filled, tmp_path / f"{number}.etdb") for number in range(12)]
    status, _, err = Forked("merge", db_path, *others, prepare=prepare).end()
    assert status == 0, err
    assert list(etdb.connect(db_path).models().model) == list(etdb.connect(filled).models().model)


@pytest.mark.parametrize("spare", [0, 1])
def test_a_lack_of_descriptors_is_named(path, spare):
    etdb.connect(path).tag("first", {"a": "0"})  # Imports what the command needs.
    prepare = partial(leave_descriptors, spare)
    status, _, err = Forked("tag", path, "first", "a=1", prepare=prepare).end()
    assert status == 2 and "too many open files" in err.lower(), err


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def kill_in(function, *words, monkeypatch):
    """Run a command, and kill its whole process group as it calls `function`."""
    monkeypatch.setattr(function, lambda *_, **__: os.killpg(0, signal.SIGKILL))
    assert Forked(*words, prepare=os.setsid).end().status == -signal.SIGKILL


@pytest.mark.parametrize("unnamed", [1, 0])
def test_a_killed_merge_leaves_no_copy(filled, db_path, scratch, unnamed, monkeypatch):
    monkeypatch.setattr(sources, "_UNNAMED_COPIES", unnamed)
    if unnamed:  # It needs no other process.
        monkeypatch.setattr(subprocess, "Popen", None)
    kill_in("etdb.merge.merge_runs", "merge", db_path, filled, monkeypatch=monkeypatch)
    until(lambda: not any(scratch.iterdir()))


def test_a_killed_run_leaves_no_program(path, scratch, monkeypatch):
    kill_in("etdb.runner.process._run_child", "run", path, "first", monkeypatch=monkeypatch)
    until(lambda: not any(scratch.iterdir()))


def test_a_killed_export_leaves_no_draft(filled, tmp_path, monkeypatch):
    out = tmp_path / "odd * name\n" / "report.html"
    out.parent.mkdir()
    out.write_text("earlier")
    kill_in("shutil.copymode", "report", filled, "second", "-o", out, monkeypatch=monkeypatch)
    until(lambda: list(out.parent.iterdir()) == [out])
    assert out.read_text() == "earlier"


def test_a_killed_workbook_leaves_no_sheets(filled, tmp_path, scratch, monkeypatch):
    words = ["export", filled, "--to", "xlsx", tmp_path / "out.xlsx"]
    kill_in("xlsxwriter.Workbook.close", *words, monkeypatch=monkeypatch)
    until(lambda: list(tmp_path.rglob("*")) == [scratch])


def fill_sqlite():
    with sa.create_engine("sqlite://").connect() as connection:
        connection.exec_driver_sql("pragma hard_heap_limit = 50000000")
        connection.exec_driver_sql("select length(randomblob(100000000))")


ALLOCATIONS = {
    "python": lambda: bytes(1 << 55),
    "numpy": lambda: np.empty(1 << 55),
    "torch": lambda: torch.empty(1 << 55),
    "sqlite": fill_sqlite,
}


@pytest.mark.parametrize("library", ALLOCATIONS)
def test_running_out_of_memory_is_status_2(db_path, library, monkeypatch):
    monkeypatch.setattr("etdb.ingest.load.link", lambda *_: ALLOCATIONS[library]())
    status, _, err = Forked("load", db_path, DATA / "counter_wrap").end()
    assert status == 2 and "error: etdb ran out of memory" in err, err


def test_only_a_failure_to_allocate_is_called_one():
    with pytest.raises(OutOfMemoryError) as caught, explaining_lack_of_memory():
        raise UsageError("cannot be written") from MemoryError()
    assert isinstance(caught.value, EtdbError) and isinstance(caught.value, MemoryError)
    for error in (UsageError("no model is called 'std::bad_alloc'"), RuntimeError("no kernel")):
        with pytest.raises(type(error)), explaining_lack_of_memory():
            raise error


@pytest.mark.parametrize("error", ["KeyError", "EOFError"])
def test_a_bug_is_not_a_failed_gate(filled, error):
    script = (
        "import etdb.__main__, etdb.database\n"
        f"def fail(*_): raise {error}('planted')\n"
        "etdb.database.Database.__init__ = fail\n"
        "etdb.__main__.start()"
    )
    done = subprocess.run([sys.executable, "-c", script, "list", filled], capture_output=True)
    assert done.returncode == 2
    assert b"Traceback" in done.stderr and b"planted" in done.stderr
    assert done.stderr.splitlines()[-1].startswith(b"error: etdb failed unexpectedly")
