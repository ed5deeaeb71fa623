"""Ctrl-C ends a command and stores nothing, and locks are waited for aloud."""

import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial

import pytest

import etdb
from etdb.store import Store, waiting
from etdb.store.sqlite import file
from tests.robust.commands import WITH_DATABASE, ordinary
from tests.robust.forked import Forked, on_connecting, until
from tests.robust.soundness import contents
from tests.support.cases import DATA

WAITING = "waiting for another process"
HOLDER = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute(sys.argv[2])
connection.execute("select * from model").fetchall()
print(flush=True)
sys.stdin.read()
"""
#: Raises SIGINT as a module is looked for.
INTERRUPTING_START = """
import runpy, signal, sys
module = sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)

class Finder:
    def find_spec(self, name, *_):
        if name == module:
            signal.raise_signal(signal.SIGINT)

sys.meta_path.insert(0, Finder())
runpy.run_module("etdb", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(file, "_BUSY_TIMEOUT_SECONDS", 0.01)


@contextmanager
def held(path, begin):
    """Another process holds a lock. A fork must not inherit SQLite's record of one."""
    words = [sys.executable, "-S", "-c", HOLDER, path, begin]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        try:
            yield
        finally:
            holder.kill()


def assert_interrupted(process):
    status, _, err = process.end()
    assert (status, err.splitlines()[-1]) == (130, "interrupted"), err


@pytest.mark.parametrize("module", ["etdb.errors", "etdb.database", "click", "sqlalchemy"])
def test_ctrl_c_during_imports(filled, module):
    words = [sys.executable, "-c", INTERRUPTING_START, module, "list", filled]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (130, "")
    assert done.stderr.strip() in ("", "interrupted")


@pytest.mark.parametrize("is_first", [True, False])
def test_ctrl_c_during_a_load_stores_nothing(path, is_first, monkeypatch):
    if is_first:
        path.unlink()
    before = contents(path)
    monkeypatch.setattr("etdb.ingest.load.link", lambda *_: signal.raise_signal(signal.SIGINT))
    assert_interrupted(Forked("load", path, DATA / "counter_wrap"))
    assert list(path.parent.iterdir()) == [path]
    assert contents(path) == before


def test_ctrl_c_ends_a_query_that_never_would(path):
    def is_being_read():
        probe = [sys.executable, "-S", "-c", HOLDER.replace("=None", "=None, timeout=0")]
        done = subprocess.run([*probe, path, "begin exclusive"], input=b"", capture_output=True)
        return b"locked" in done.stderr

    endless = "with recursive n(i) as (select 1 union all select i from n) select count(*) from n"
    process = Forked("sql", path, endless)
    until(lambda: is_being_read() and is_being_read())
    assert_interrupted(process.send(signal.SIGINT))


def test_ctrl_c_during_a_report_keeps_the_earlier_one(filled, tmp_path, monkeypatch):
    page = tmp_path / "report.html"
    page.write_text("earlier")
    monkeypatch.setattr("shutil.copymode", lambda *_: signal.raise_signal(signal.SIGINT))
    assert_interrupted(Forked("report", filled, "second", "-o", page))
    assert (list(tmp_path.iterdir()), page.read_text()) == ([page], "earlier")


def test_ctrl_c_during_run_leaves_no_runtime_behind(path, tmp_path, monkeypatch):
    scratch, before, record = tmp_path / "scratch", contents(path), tmp_path / "pid"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    communicate = subprocess.Popen.communicate

    def communicate_and_tell(self, *arguments, **options):
        record.with_suffix(".new").write_text(str(self.pid))
        record.with_suffix(".new").rename(record)
        return communicate(self, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "communicate", communicate_and_tell)
    process = Forked("run", path, "first")
    until(record.exists)
    assert_interrupted(process.send(signal.SIGINT))
    until(lambda: not is_running(record.read_text()))
    assert (list(scratch.iterdir()), contents(path)) == ([], before)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("command", [name for name in WITH_DATABASE if name != "browse"])
def test_every_command_says_that_it_waits_and_can_be_stopped(command, path, tmp_path):
    with held(path, "begin exclusive"):
        process = Forked(*ordinary(command, path, "first", tmp_path)).until_it_says(WAITING)
        assert_interrupted(process.send(signal.SIGINT))


@pytest.mark.parametrize("lock", ["begin immediate", "begin"], ids=["writer", "reader"])
def test_a_load_waits_for_a_lock(path, lock, monkeypatch):
    """A writer holds up its start, and a reader its commit, though pages are due to spill."""
    spill = partial(on_connecting, lambda driver: driver.execute("pragma cache_size = 8"))
    load = partial(Forked, "load", path, DATA / "counter_wrap", prepare=spill)
    before = contents(path)
    with held(path, lock):
        assert_interrupted(load().until_it_says(WAITING).send(signal.SIGINT))
        assert contents(path) == before
        with monkeypatch.context() as patch:
            patch.setattr(file, "LOCK_WAIT_SECONDS", 0.05)
            status, _, err = load().end()
        assert status == 2 and "the database is locked by another process" in err
        assert contents(path) == before
        patient = load().until_it_says(WAITING)
    assert patient.end().status == 0
    assert "counter_wrap" in set(etdb.connect(path).models().model)


@pytest.mark.postgresql
def test_a_wait_for_a_server_is_announced_and_can_be_stopped(server_url):
    etdb.connect(server_url).load(DATA / "counter_wrap")
    with Store(server_url).writing():
        process = Forked("tag", server_url, "counter_wrap", "a=1").until_it_says(WAITING)
        assert_interrupted(process.send(signal.SIGINT))
