"""The fix for a stopped clock, applied to the real runtime, removes its finding."""

import subprocess
import sys

import pytest

from tests.findings.fixes.change_models import Tower
from tests.support.exports import build

STOPPED = 'extern "C" unsigned long et_pal_current_ticks() { return 0; }'
RUNNING = """
#include <chrono>
extern "C" unsigned long et_pal_current_ticks() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}
"""


def fixes(db):
    return db.findings().dropna(subset="fix").set_index("kind").fix


@pytest.mark.exhaustive
@pytest.mark.sqlite_only
@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
def test_giving_the_runtime_a_clock_that_runs(db, tmp_path, monkeypatch):
    """The runtime's own function is weak, and is replaced here as a port to a board does it."""

    def run_with(name, source):
        library = tmp_path / f"{name}.so"
        command = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        with monkeypatch.context() as patch:
            patch.setenv("LD_PRELOAD", str(library))
            db.run(run=name)

    db.load(build(Tower).record, build(Tower).program)
    run_with("stopped", STOPPED)
    assert "et_pal_current_ticks()" in fixes(db)["stopped_clock"]
    run_with("running", RUNNING)
    assert "stopped_clock" not in fixes(db)
    assert db.latency(by="method").p50_ms[0] > 0
