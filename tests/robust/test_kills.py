"""SIGKILL at random points of a write leaves all of it or none."""

import ctypes
import os
import random
import resource
import shutil
import signal
import threading
import time
from collections import Counter
from functools import partial

import pytest
from click.testing import CliRunner

from etdb.cli import main
from etdb.store import Store
from etdb.store.sqlite.file import SqliteFile
from tests.robust.forked import Forked, on_connecting
from tests.robust.soundness import assert_the_next_load_works, contents
from tests.support.cases import DATA

HOT_JOURNAL = bytes.fromhex("d9d505f920a163d7")  # SQLite writes this just before it needs it.
#: For each of three writes, which makes 102 kills.
PLAN = {"statement": 7, "spilled": 8, "commit": 10, "clock": 7, "committed": 2}


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


die_in_c = ctypes.CFUNCTYPE(None, ctypes.c_int)(die)


class Watcher:
    """Follows a write from inside its process. As it is, it only measures."""

    def __init__(self, last_step=None, last_byte=None, seconds=None, cache_pages=None):
        self.last_step, self.last_byte, self.seconds = last_step, last_byte, seconds
        self.cache_pages = cache_pages
        self.steps, self.began = 0, None

    def attach(self, driver):
        driver.set_trace_callback(self._statement)
        driver.set_progress_handler(self._step, 50)
        if self.cache_pages:  # So that pages spill to the file, as they do in a large load.
            driver.execute(f"pragma cache_size = {self.cache_pages}")

    def _statement(self, text):
        if text == "BEGIN IMMEDIATE":
            self.began = time.perf_counter()
            if self.seconds is not None:
                threading.Timer(self.seconds, die).start()
        elif text == "COMMIT" and self.last_byte:
            # A commit writes the file in order. Writing past this limit raises a signal, whose
            # handler has to be C's: Python's would wait for the commit to return.
            ctypes.CDLL(None).signal(signal.SIGXFSZ, die_in_c)
            resource.setrlimit(resource.RLIMIT_FSIZE, (self.last_byte, self.last_byte))

    def _step(self):
        self.steps += self.began is not None
        if self.steps == self.last_step:
            die()


def arm(watcher):
    """If nothing killed the write, die as soon as it is committed."""
    on_connecting(watcher.attach)
    original = SqliteFile._execute_waiting

    def in_turn(self, connection, statement):
        original(self, connection, statement)
        if statement == "COMMIT":
            die()

    SqliteFile._execute_waiting = in_turn


def rehearse(words, monkeypatch):
    """Write undisturbed, which also imports all that the children need. Give steps and seconds."""
    watcher = Watcher()
    with monkeypatch.context() as patch:
        patch.setattr(SqliteFile, "_open", SqliteFile._open)
        on_connecting(watcher.attach)
        assert CliRunner().invoke(main, words, catch_exceptions=False).exit_code == 0
    return watcher.steps, time.perf_counter() - watcher.began


@pytest.mark.parametrize("write", ["first load", "later load", "migration"])
@pytest.mark.slow
@pytest.mark.matrix
def test_a_killed_write_leaves_all_or_nothing(write, filled, path, long_migration, monkeypatch):
    def reset():
        path.unlink()
        if write != "first load":
            shutil.copy(filled, path)

    words = ["load", str(path), str(DATA / "cnn_xnnpack")]
    if write == "migration":
        long_migration()
        words = ["upgrade", str(path)]
    reset()
    old_bytes, before = path.read_bytes() if path.exists() else b"", contents(path)
    steps, seconds = rehearse(words, monkeypatch)
    size, after = path.stat().st_size, contents(path)
    assert before != after

    chance = random.Random(write)
    watchers = {
        "statement": lambda: Watcher(last_step=chance.randrange(1, steps)),
        "spilled": lambda: Watcher(last_step=chance.randrange(1, steps), cache_pages=8),
        "commit": lambda: Watcher(last_byte=chance.randrange(8192, size)),
        "clock": lambda: Watcher(seconds=chance.uniform(0, seconds)),
        "committed": Watcher,
    }
    seen = Counter()
    for point in Counter(PLAN).elements():
        reset()
        ending = Forked(*words, prepare=partial(arm, watchers[point]())).end()
        assert ending.status == -signal.SIGKILL
        journal = path.with_name(f"{path.name}-journal")
        is_hot = journal.exists() and journal.read_bytes().startswith(HOT_JOURNAL)
        is_torn = is_hot and path.read_bytes() != old_bytes
        # etdb is the first to open it, and only reads, so the recovery is its own.
        with Store(path)._backend.reading():
            pass
        assert not (is_hot and journal.exists())
        found = contents(path)
        assert found in (before, after), point
        seen[point, "all" if found == after else "rolled back" if is_torn else "untouched"] += 1
        assert_the_next_load_works(path)

    assert seen["statement", "untouched"] == PLAN["statement"], seen
    assert seen["spilled", "rolled back"] > PLAN["spilled"] / 2, seen
    assert seen["commit", "rolled back"] > PLAN["commit"] / 2, seen
    assert seen["committed", "all"] == PLAN["committed"], seen
