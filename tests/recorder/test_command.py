"""`etdb record`, with real processes. Only the last two tests start ExecuTorch, which is slow."""

import os
import pty
import signal
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest

import etdb
from tests.recorder.export_script import plain_export, run_export
from tests.support.llm import llm

ROOT = Path(__file__).parents[2]
RECORD = [sys.executable, "-m", "etdb", "record", "models.etdb"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*words, **options):
    options = {
        "env": ENVIRONMENT,
        "stdin": None if "input" in options else subprocess.DEVNULL,
    } | options
    return subprocess.run(words, capture_output=True, text=True, timeout=600, **options)


SURROUNDINGS = """
import os, sys
print(sys.argv, __name__, sys.path, sys.stdin.read(), sys.modules["sitecustomize"].OWN)
print(sorted(sys.modules), [value for value in os.environ.values() if "models.etdb" in value])
print("to stderr", file=sys.stderr)
os.write(int(os.environ["EXTRA"]), b"to a descriptor")
sys.exit(7)
"""


def test_a_script_sees_what_it_would_without_etdb():
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("OWN = 'own sitecustomize'")
    Path("script.py").write_text(SURROUNDINGS)
    words = [sys.executable, "script.py", "--model", "$(touch x); *", "--", ""]
    with Path("extra").open("wb") as extra:
        path = os.pathsep.join(["own", str(ROOT)])
        env = ENVIRONMENT | {"PYTHONPATH": path, "EXTRA": str(extra.fileno())}
        plain, recorded = (
            call(*before, *words, input="typed", env=env, pass_fds=[extra.fileno()])
            for before in ([], [*RECORD, "--"])
        )
    assert "typed own sitecustomize" in plain.stdout
    assert (recorded.returncode, recorded.stdout) == (7, plain.stdout)
    assert recorded.stderr.startswith("to stderr\nwarning: nothing was stored: no call of to_exec")
    assert Path("extra").read_text() == "to a descriptor" * 2 and not Path("x").exists()


def test_the_hook_loads_with_only_the_standard_library():
    done = call(sys.executable, "-S", "-c", "import etdb.recorder.hook.watcher")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.postgresql
def test_a_password_reaches_neither_the_script_nor_the_output(server_url):
    done = call(*RECORD[:-1], server_url, "--", "sh", "-c", 'echo "$0" "$@"; env')
    assert "hunter2" in server_url and done.returncode == 0 and "PYTHONPATH" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr


def test_a_python_that_ignores_the_hook_is_explained(run):
    said = run("record", "models.etdb", "--", sys.executable, "-I", "-c", "").stderr
    assert "started no Python that loaded etdb's hook" in said and "-I" in said


def test_an_executorch_that_cannot_be_watched_is_explained(run):
    module = Path("executorch/exir/program/_program.py")
    module.parent.mkdir(parents=True)
    Path("executorch/__init__.py").touch()
    module.touch()
    script = "import executorch.exir.program._program"
    said = run("record", "models.etdb", "--", sys.executable, "-c", script).stderr
    assert "could not be watched (AttributeError" in said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["no/such/folder.etdb", "--"], "no/such/folder.etdb"),
        (["notes.txt", "--"], "notes.txt"),
        (["models.etdb", "--model", "a@b", "--"], "cannot be empty or hold '@'"),
        (["models.etdb"], "Put -- before the command"),
        (["models.etdb", "--", "no-such-program"], "cannot run 'no-such-program'"),
    ],
)
def test_a_mistake_is_found_before_the_command_runs(run, words, cause):
    Path("notes.txt").write_text("not a database")
    assert cause in run("record", *words, "touch", "ran", status=2).stderr
    assert not Path("ran").exists()


def test_a_failure_to_store_leaves_the_status_as_it_is(run, monkeypatch):
    def fail(*arguments):
        raise etdb.DatabaseError("the disk is full")

    monkeypatch.setattr("etdb.recorder.storing.store_exports", fail)
    said = run("record", "models.etdb", "--", "sh", "-c", "exit 3", status=3).stderr
    assert [line.strip() for line in said.splitlines()] == [
        "error: the exports could not all be stored: the disk is full",
        "The exit status is still the command's own.",
    ]


WAITING = [sys.executable, "-c", "import time; print('ready', flush=True); time.sleep(600)"]


@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)], ids=["all", "etdb"]
)
def test_a_signal_ends_the_script_and_then_etdb(number, send):
    with subprocess.Popen(
        [*RECORD, "--", *WAITING],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=ENVIRONMENT,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        send(process.pid, number)
        assert b"nothing was stored" in process.communicate(timeout=60)[1]
    assert process.returncode == -number


def test_ctrl_c_at_a_terminal_reaches_the_script_once():
    script = "trap 'echo caught' INT; echo ready; read a; sleep 1.5; exit 5"

    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.close(os.open(os.ttyname(0), os.O_RDWR))

    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*RECORD, "--", "sh", "-c", script],
        stdin=terminal,
        stdout=subprocess.PIPE,
        env=ENVIRONMENT,
        start_new_session=True,
        preexec_fn=take_terminal,
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        os.write(screen, b"\x03\n")
        assert process.communicate(timeout=60)[0] == b"caught\n"
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 5


@pytest.mark.slow
def test_an_unchanged_script_is_stored_and_does_the_same(tmp_path):
    start = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import etdb.__main__ as m; m.start()"
    record = [sys.executable, "-c", start, "record", "../models.etdb", "--"]
    status, out, err, files = run_export(tmp_path, *record)
    plain_status, plain_out, plain_err, plain_files = plain_export()
    assert (status, out, files) == (plain_status, plain_out, plain_files)
    assert status == 1 and "RuntimeError: out of registers" in plain_err
    assert err[: len(plain_err)] == plain_err
    assert "etdb: stored in ../models.etdb as model lowered:" in err[len(plain_err) :]

    db = etdb.connect("models.etdb")
    assert set(db.models().model) == {"lowered", "portable", "int8", "Net-failed"}
    [fallback] = db.fallbacks("lowered").itertuples()
    assert "softmax" in fallback.op and "dim" in fallback.reason and "script.py" in fallback.source
    assert "linear" in set(db.quantization("int8", "lowered").module)


@pytest.mark.exhaustive
def test_the_stock_llm_exporter_is_stored():
    script = "from tests.support import llm; llm._load_kernels(); "
    script += "llm._run_exporter(llm.VARIANTS['8da4w'], 0)"
    done = call(*RECORD, "--model", "llama", "--", sys.executable, "-c", script)
    assert done.returncode == 0 and "warning: llama" not in done.stderr, done.stderr
    db, model = etdb.connect("models.etdb"), llm("8da4w")
    assert sha256(model.program).hexdigest() in set(db.sql("select sha256 from artifact").sha256)
    db.load(model.record, model.program, model="files")
    for name in ("llama", "files"):
        db.load(model.record_chat().dump, model=name)
    assert db.latency("llama", by="module").equals(db.latency("files", by="module"))
