"""The command in a process of its own, forked from this one so that it has nothing to import."""

import os
import signal
import sys
import tempfile
import time
import traceback
from typing import NamedTuple

from etdb.cli import main
from etdb.store.sqlite.file import SqliteFile

_GIVE_UP_SECONDS = 60  # Only so that a hang fails the test.


class Ending(NamedTuple):
    status: int  # Negative for a signal.
    out: str
    err: str


class Forked:
    """`prepare` runs in the child, just before the command."""

    def __init__(self, *words, prepare=lambda: None):
        self._files = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.pid = os.fork()
        if self.pid == 0:
            status = 1
            try:
                self._become(list(map(str, words)), prepare)
            except SystemExit as ending:
                status = ending.code
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)

    def _become(self, words, prepare):
        for number, file in enumerate(self._files, 1):
            os.dup2(file.fileno(), number)
        sys.stdout, sys.stderr = (stream_on(number) for number in (1, 2))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_GIVE_UP_SECONDS)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # Its pool of threads does not survive a fork.
        prepare()
        main(words, prog_name="etdb")

    def _said(self):
        return [os.pread(file.fileno(), 1 << 24, 0).decode() for file in self._files]

    def until_it_says(self, words):
        until(lambda: words in self._said()[1])
        return self

    def send(self, number):
        os.kill(self.pid, number)
        return self

    def end(self):
        ending = Ending(os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]), *self._said())
        for file in self._files:
            file.close()
        assert "Traceback" not in ending.err, ending.err
        return ending


def stream_on(number):
    return os.fdopen(number, "w", 1, "utf-8", "backslashreplace", closefd=False)


def until(condition):
    deadline = time.monotonic() + _GIVE_UP_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def on_connecting(hook):
    """In a child: show `hook` each connection to a database before etdb uses it."""
    original = SqliteFile._open

    def open_and_show(self):
        driver = original(self)
        hook(driver)
        return driver

    SqliteFile._open = open_and_show
