"""What only a real process shows: imports, signals, pipes and terminals."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.cases import DATA

ETDB = [sys.executable, "-m", "etdb"]
MANY_ROWS = "with recursive n(i) as (select 1 union all select i + 1 from n limit 50000) "


def imported_by(*words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *ETDB[1:], *words], capture_output=True, check=True
    )
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "click" in modules
    return modules


def test_help_imports_nothing_heavy():
    assert not imported_by("--help") & {"pandas", "numpy", "sqlalchemy", "alembic", "rich"}


def test_load_imports_only_what_it_needs(db_path):
    modules = imported_by("load", db_path, DATA / "cnn_xnnpack")
    assert not modules & {"pandas", "alembic", "torch", "executorch", "rich", "google.protobuf"}


def test_load_shows_progress_on_a_terminal(db_path):
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*ETDB, "load", db_path, DATA / "cnn_xnnpack"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while piece := os.read(screen, 4096):
                shown += piece
        os.close(screen)
        assert process.stdout.read().startswith(b"Stored in")
    assert b"\x1b[2K" in shown  # The line was drawn, and wiped.


def test_a_closed_pipe_ends_quietly(cnn):
    words = [*ETDB, "sql", cnn, MANY_ROWS + "select i from n", "--format", "json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_ctrl_c_ends_without_a_traceback(cnn):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [*ETDB, "sql", cnn],
        stdin=terminal,
        stderr=subprocess.PIPE,
        # A test run in the background would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert b"type the query" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().strip() == b"interrupted"
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 130


@pytest.mark.parametrize(("format", "shown"), [("table", rb"\u6a21"), ("csv", "模".encode())])
def test_an_ascii_locale_loses_no_text(cnn, format, shown):
    done = subprocess.run(
        [*ETDB, "sql", cnn, "select char(27169)", "--format", format],
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    assert shown in done.stdout


def test_the_package_lists_its_names_before_it_imports_them():
    code = (
        "import sys, etdb\n"
        "assert not [name for name in sys.modules if name.startswith('etdb.')]\n"
        "assert [name for name in dir(etdb) if name[0] != '_'] == sorted(etdb.__all__)\n"
        "assert not hasattr(etdb, 'Answer')\n"
        "from etdb import *"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
