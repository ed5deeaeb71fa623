"""What etdb does with a runner's command. Shell scripts stand in, and return saved recordings."""

import os
import select
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import etdb
from etdb.runner.device.command import RunnerCommand
from tests.docs.pages import ROOT, code_blocks, read
from tests.support.cases import DATA
from tests.support.device_models import ChannelsLast, Cosine, RunningSum, Scaled, Sine
from tests.support.exports import build
from tests.support.llm_builds import PROMPT_TOKENS, build_files, load_build, runner_log
from tests.support.models import Dynamic, Mlp, MultiOutput
from tests.support.rows import returned, snapshot

CNN = DATA / "cnn_xnnpack"
COPY = "cp run.etdp {etdump}"


def script(text):
    return ["sh", "-c", f": {{program}}; {text}"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cnn(db):
    db.load(CNN / "model.pte", model="m")
    Path("run.etdp").write_bytes((CNN / "run.etdp").read_bytes())
    return db


def load_built(db, made, *cases):
    db.load(made.bundle({"forward": list(cases)}) if cases else made.program, model="m")
    Path("run.etdp").write_bytes(made.dump)


def tags(db):
    return dict(db.sql("select name, tag_value from tag").values)


def test_a_dump_alone_is_enough_and_needs_no_torch(cnn, db_path):
    code = "import sys; sys.modules.update(torch=None, executorch=None)\n"
    code += "from etdb.cli import main; main()"
    command = [sys.executable, "-c", code, "run", db_path, "--runner", COPY]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "has no {program}" in done.stderr
    assert not cnn.latency("m@device").empty
    assert tags(cnn) == {"runner": "cp"}
    assert cnn.sql("select * from artifact where path like '%.etdb-%'").empty


def test_words_are_split_before_they_are_filled_and_reach_no_shell(db, tmp_path, monkeypatch):
    db.load(CNN / "model.pte", model="a b; $(touch made) {etdump}")
    (scratch := tmp_path / "with space {method}").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    Path("runner").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >words\ncp {CNN}/run.etdp "$1"\n')
    Path("runner").chmod(0o755)
    db.run(runner="./runner {etdump} -m={program} {method} '{a: 1}' {} {model} $HOME; > made *")
    dump, program, *rest = Path("words").read_text().splitlines()
    assert Path(dump).is_relative_to(scratch)
    assert program == f"-m={Path(dump).with_name('program.pte')}"
    assert rest == ["forward", "{a: 1}", "{}", "{model}", "$HOME;", ">", "made", "*"]
    assert not Path("made").exists()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("name", ["a b", "$(x)", "-rf", "a;b", "a\n"])
def test_a_method_s_name_is_filled_in_only_if_it_is_plain(name):
    with pytest.raises(etdb.UsageError, match="not safe to put in a command"):
        RunnerCommand("ssh board runner {method}").words({"method": name})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"runner": " "}, "needs a command"),
        ({"runner": []}, "needs a command"),
        ({"runner": "a 'b"}, "cannot be split into words"),
        ({"runner": "a {threads}"}, "so give threads="),
        ({"threads": 2}, "unless the command has {threads}"),
        ({"iterations": 2}, "unless the command has {iterations}"),
        ({"inputs": [np.ones(1)]}, "unless the command has {inputs}"),
        ({"atol": 1.0}, "unless the command has {outputs}"),
        ({"intermediates": True}, "cannot make your runner log"),
        ({"prompt_tokens": 4}, "give the prompt in its command"),
        ({"time_unit": "days"}, "the time unit"),
        ({"runner": None, "clock_hz": 1e6}, "describe the clock of a runner"),
    ],
)
def test_options_that_cannot_reach_the_runner_are_refused(cnn, options, words):
    with pytest.raises(etdb.UsageError, match=words):
        cnn.run(**{"runner": "touch started"} | options)
    assert not Path("started").exists()


@pytest.mark.parametrize(
    ("runner", "words"),
    [
        ("no-such-runner", "'no-such-runner' cannot be started: there is no such command"),
        ("run.etdp", r"write \./run\.etdp"),
        ("./run.etdp", "Permission denied"),
        (script("echo done; : {etdump}"), "wrote no dump.*EVENT_TRACER.*last line is: done"),
        ("true {program}", "printed no dump or statistics"),
        (script("echo text > {etdump}"), "is not an ETDump"),
        (script("head -c 200 run.etdp > {etdump}"), "the runner's dump cannot be read"),
        (script(f"cp {DATA}/multi_output/run.etdp {{etdump}}"), "not a recording of model 'm'"),
    ],
)
def test_a_command_that_gives_no_usable_dump_stores_nothing(cnn, db_path, runner, words):
    before = snapshot(db_path)
    with pytest.raises(etdb.EtdbError, match=words):
        cnn.run(runner=runner)
    assert snapshot(db_path) == before


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("echo no route >&2; exit 255", "error", "status 255; its last line is: no route"),
        (r"printf 'a\0\377b'; exit 1", "error", "status 1; its last line is: a"),
        ("kill -SEGV $$", "crash", "the runner got SIGSEGV"),
        ("exit 134", "crash", "status 134, as after SIGABRT"),
        ("kill -KILL $$", "out_of_memory", "the runner got SIGKILL"),
    ],
)
def test_a_bad_ending_is_stored_as_a_failed_run(cnn, text, kind, words):
    with pytest.raises(etdb.RunError, match=words):
        cnn.run(runner=script(f"{COPY}; {text}"), run="pixel")
    assert cnn.sql("select run, kind from failure").values.tolist() == [["pixel-failed", kind]]
    assert cnn.sql("select * from iteration").empty


@pytest.mark.parametrize("ending", ["exit 0", "exit 1", "sleep 600"])
def test_the_runtime_s_messages_explain_any_ending(db, ending):
    folder = DATA / "failures" / "embedding"
    db.load(folder / "model.pte", folder / "model.etrecord", model="m")
    timeout = 2 if "sleep" in ending else 600
    with pytest.raises(etdb.RunError, match="Fix: Keep the indices within the table"):
        db.run(runner=script(f"cat {folder}/kernel_index.log; {ending}"), timeout=timeout)


def test_a_runner_that_goes_on_after_a_failure_keeps_its_profile(cnn):
    with pytest.raises(etdb.RunError, match="method allocator is too small"):
        cnn.run(runner=script(f"cat {DATA}/failures/embedding/method_pool.log; {COPY}"))
    assert list(cnn.sql("select name from run order by id").name) == ["device", "failed"]


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_no_process_of_the_command_outlives_a_timeout_or_etdb(cnn, db_path, ending):
    """A grandchild ignores SIGTERM, and holds a FIFO, which closes when it ends."""
    os.mkfifo("held")
    runner = """sh -c '(trap "" TERM; echo up; sleep 600) > held & wait'"""
    command = [sys.executable, "-m", "etdb", "run", db_path, "--runner", runner]
    command += ["--timeout", "600" if ending else "2"]

    def hear_ctrl_c():  # A shell has its background jobs ignore it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, preexec_fn=hear_ctrl_c) as process, Path("held").open() as held:
        assert held.readline() == "up\n"
        if ending:
            process.send_signal(ending)
        assert select.select([held], [], [], 60)[0]
        assert held.read() == ""
    assert process.returncode == {None: 2, signal.SIGINT: 130, signal.SIGKILL: -9}[ending]
    assert list(cnn.sql("select kind from failure").kind) == ([] if ending else ["timeout"])


def test_the_same_dump_twice_is_a_new_run_with_a_warning(cnn, caplog):
    cnn.run(runner=script(COPY), run="first")
    cnn.run(runner=script(COPY), run="second", time_unit="us")
    assert "identical to that of m@first" in caplog.text
    runs = cnn.sql("select name, time_unit from run order by id")
    assert runs.values.tolist() == [["first", "ns"], ["second", "us"]]


def test_the_threads_are_those_in_the_log_or_else_those_asked_for(cnn):
    cnn.run(runner=script(f"test {{threads}} = 3 && {COPY}"), threads=3)
    assert tags(cnn)["threads"] == "3"
    cnn.remove("m@device")
    cnn.run(runner=script(f"echo 'threadpool.cpp:66] Resetting threadpool to 6 threads.'; {COPY}"))
    assert tags(cnn)["threads"] == "6"


@pytest.mark.parametrize("has_dump", [True, False])
def test_a_board_s_log_gives_its_dump_and_counters(db, has_dump):
    board, counters = DATA / "console_log", DATA / "backends" / "arm_runner" / "1.4.1-u85.log"
    db.load(board / "model.pte", model="m")
    dump = f"grep -v '^[a-z]* [a-z]*$' {board}/console.log" if has_dump else ":"
    db.run(
        runner=script(f"grep -v 'base64\\|^#\\|^echo' {counters}; {dump}"), clock_hz=1e8, run="fvp"
    )
    [run] = db.sql("select name, time_unit, clock_hz from run").values.tolist()
    assert run == ["fvp", "cycles", 1e8]
    assert not db.counters().empty
    assert db.sql("select * from iteration").empty != has_dump


@pytest.mark.parametrize("has_dump", [True, False])
def test_an_llm_runner_s_statistics_join_its_dump_or_are_the_run(db, tmp_path, has_dump):
    load_build(db, "after")
    times = db.llm().set_index("phase")
    steps = int(times.tokens["decode"])
    prefill_ms, decode_ms = (int(times.time_ms[phase]) + 1 for phase in ("prefill", "decode"))
    log = runner_log(tmp_path, (PROMPT_TOKENS, prefill_ms, steps, decode_ms, 0))
    db.remove("after@run")
    Path("run.etdp").write_bytes(build_files()["after/run.etdp"])
    db.run(runner=script(f"cat {log}; {COPY if has_dump else ':'}"))
    assert list(db.sql("select name from run").name) == ["device"]
    assert dict(db.llm()[["phase", "tokens"]].values) == {"prefill": PROMPT_TOKENS, "decode": steps}
    assert db.sql("select * from iteration where phase = 'prefill'").empty != has_dump


def test_inputs_and_outputs_are_in_the_program_s_dim_order(db):
    made = build(ChannelsLast, "portable")
    [x] = made.inputs["forward"]
    load_built(db, made)
    y = made.modules["forward"](x).detach()
    y.permute(0, 2, 3, 1).contiguous().numpy().tofile("y")
    db.run(runner=script(f"cp {{inputs}} x; cp y {{outputs}}-0.bin; {COPY}"), inputs=[x])
    assert Path("x").read_bytes() == x.permute(0, 2, 3, 1).contiguous().numpy().tobytes()
    np.testing.assert_array_equal(returned(db)[0], y)


def test_a_scalar_input_has_a_file_too(db):
    load_built(db, build(Scaled, "portable"))
    db.run(runner=script(f"cat $(echo {{inputs}} | tr , ' ') > all; {COPY}"), inputs=[np.ones(4)])
    assert Path("all").read_bytes() == struct.pack("<4fq", 1, 1, 1, 1, 3)


def test_a_dynamic_output_takes_the_expected_shape(db, caplog):
    made, x = build(Dynamic, "portable"), torch.randn(3, 4)
    load_built(db, made, (x,))
    made.modules["forward"](x).detach().numpy().tofile("y")
    runner = script(f": {{inputs}}; cp y {{outputs}}-0.bin; {COPY}")
    assert list(db.run(runner=runner).verdict) == ["passed"]
    assert "only at its bound, [16, 4]" in caplog.text


def test_a_cut_output_fails_and_a_missing_one_is_not_checked(db):
    made = build(MultiOutput)
    load_built(db, made, made.inputs["forward"])
    cut = "head -c 8 /dev/zero > {outputs}-0.bin; printf abc > {outputs}-1.bin"
    with pytest.raises(etdb.CheckError) as raised:
        db.run(runner=script(f": {{inputs}}; {cut}; {COPY}"))
    assert list(raised.value.results.verdict) == ["failed", "failed", "not checked"]
    assert raised.value.results.note[0] == "it is float32 [2], not float32 [3, 2]"


def test_a_method_with_state_is_checked_only_after_a_single_call(db):
    made = build(RunningSum, "portable")
    [x] = made.inputs["forward"]
    db.load(made.bundle({"forward": [(x,)]}, {"forward": RunningSum()}), model="m")
    (x.sin() * 2).numpy().tofile("y")
    verdicts = []
    for calls in (2, 1):
        Path("run.etdp").write_bytes(made.profile(["forward"] * calls))
        verdicts += [
            *db.run(runner=script(f": {{inputs}}; cp y {{outputs}}-0.bin; {COPY}")).verdict
        ]
    assert verdicts == ["not checked", "passed"]


def test_one_of_several_methods_must_be_named_if_the_runner_is_told_about_it(db):
    made = build(sine=Sine, cosine=Cosine, lowering="portable")
    db.load(made.program, model="m")
    Path("run.etdp").write_bytes(made.profile(["sine"]))
    runner = script(f"echo {{method}} > called; {COPY}")
    with pytest.raises(etdb.UsageError, match="which method the runner calls: cosine, sine"):
        db.run(runner=runner)
    with pytest.raises(etdb.UsageError, match="can be that method; they fit sine"):
        db.run(runner=runner, method="cosine")
    assert list(db.run(runner=runner, method="sine").method) == ["sine"]
    assert Path("called").read_text() == "sine\n"


#: Stand-ins for a device's tools. Its file system is the folder `device`.
TOOLS = {
    "ssh": 'shift; HOME=$PWD/device TMPDIR=$PWD/device sh -c "$*"',
    "scp": 'shift; cp $(echo "$@" | sed "s/board://g")',
    "adb": """what=$1; shift
        if [ $what = shell ]; then sh -c "$(echo "$*" | sed "s| /data/local/tmp| $PWD/device|")"
        else cp -r "$@"; fi""",
    "device/executor_runner": """for word; do case $word in --*=*) eval "${word#--}";; esac; done
        test -f "./$model_path" && test -f "./$inputs" &&
        cp ../../run.etdp "./$etdump_path" && cp ../../y "./$output_file-0.bin" """,
}


@pytest.mark.parametrize("start", ["on-ssh.sh board", "on-android.sh"])
def test_the_documented_scripts_carry_the_files_both_ways(db, tmp_path, monkeypatch, start):
    made = build(Mlp)
    load_built(db, made, made.inputs["forward"])
    made.modules["forward"](*made.inputs["forward"]).detach().numpy().tofile("y")
    Path("device").mkdir()
    name, blocks = start.split()[0], code_blocks(read(ROOT / "docs" / "devices.md"), "bash")
    scripts = {tool: f"#!/bin/sh\n{text}\n" for tool, text in TOOLS.items()}
    [scripts[name]] = [block for block in blocks if f"Usage: {name}" in block]
    for file, text in scripts.items():
        Path(file).write_text(text)
        Path(file).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    flags = "--etdump_path={etdump} --inputs={inputs} --output_file={outputs}"
    assert list(db.run(runner=f"./{start} {{program}} {flags}").verdict) == ["passed"]
    assert [path.name for path in Path("device").iterdir()] == ["executor_runner"]
