"""Running programs in the test's own process, which has already imported ExecuTorch."""

import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def run_in_process(monkeypatch):
    """Make `Database.run` call its child's code directly, which saves seconds of imports a run.

    It suits tests of what comes of a run. Tests of the child itself, such as which kernels it
    registers or what an abort does, need the real process.
    """
    from etdb.runner import child

    real_run = subprocess.run

    def run(command, *arguments, **options):
        if child.__name__ not in command:
            return real_run(command, *arguments, **options)
        child.main(Path(command[-1]))
        return subprocess.CompletedProcess(command, 0, b"", b"")

    monkeypatch.setattr(subprocess, "run", run)
