import os
import pty
import sys
from select import select
from subprocess import Popen

import pytest
from click.testing import CliRunner

from etdb.cli import main


def error_of(*words):
    result = CliRunner().invoke(main, ["browse", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 2
    return result.output


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "needs a terminal"),
        (["other"], "no model is called 'other'"),
        (["demo@other"], "no run is called"),
        (["--method", "other"], "the choices are: forward"),
        (["--stage", "other"], "the choices are: aten, edge"),
    ],
)
def test_refusals(demo, words, cause):
    assert cause in error_of(demo, *words)


def test_a_missing_database_is_not_created(tmp_path):
    assert "no such database" in error_of(tmp_path / "none.etdb")
    assert list(tmp_path.iterdir()) == []


def test_without_the_extra(demo, monkeypatch):
    monkeypatch.setitem(sys.modules, "textual", None)
    assert 'pip install ".[browse]"' in error_of(demo)


def wait_for(terminal, text):
    shown = b""
    while text not in shown:
        assert select([terminal], [], [], 60)[0], f"{text} was never shown"
        shown += terminal.read(65536)


def test_in_a_terminal_keys_that_arrive_at_once_are_not_lost(demo):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "etdb", "browse", demo]
    env = os.environ | {"COLUMNS": "80", "LINES": "24"}
    with Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        with os.fdopen(ours, "r+b", buffering=0) as terminal:
            wait_for(terminal, b"self.conv(x)")
            terminal.write(b"/refine.norm\r")
            wait_for(terminal, b"self.norm(x)")
            terminal.write(b"q")
            wait_for(terminal, b"\x1b[?1049l")  # Back to the shell's screen.
            assert process.wait(60) == 0
