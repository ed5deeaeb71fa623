"""Reading the runtime's messages, and loading them as a failed run."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from etdb.errors import InputError
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers import failure_log
from etdb.ingest.importers.failure_log.patterns import PATTERNS, Role
from etdb.ingest.importers.failure_log.reader import MAX_MESSAGES, read_failures
from etdb.ingest.inputs import identify
from etdb.notes import collect_notes
from etdb.values.failures import ERROR_CODES
from tests.support.boards import whole_run
from tests.support.cases import DATA, files
from tests.support.failures import FAILURES, build_of, failure_rows, log_of, messages_of, text_of

#: For each recorded log: its kind, its cause, its error code, and words of its check.
RECORDED = {
    "kernel_index": ("kernel", "index", 0x12, "indices_ptr[0] 8 >= weight.size(0) 8"),
    "kernel_named": ("kernel", "index", 0x12, "9 >= weight.size(0) 8"),
    "kernel_repeated": ("kernel", "index", 0x12, "9 >= weight.size(0) 8"),
    "kernel_temp": ("kernel", "temp_pool", 0x21, "Bytes requested: 1024"),
    "kernel_dim_order": ("kernel", "dim_order", 0x12, "tensors_have_same_dim_order(in, out)"),
    "delegate_execute": ("delegate", None, 0x01, "xnn_status_invalid_parameter"),
    "delegate_init": ("delegate_init", "version", 0x30, "'XN09' != expected"),
    "missing_backend": ("missing_backend", None, 0x20, ""),
    "missing_kernel": ("missing_operator", None, 0x14, ""),
    "missing_operators": ("missing_operator", None, 0x14, ""),
    "excluded_dtype": ("excluded_dtype", None, None, ""),
    "registered_twice": ("abort", "registered_twice", None, "Re-registering aten::full.out"),
    "method_pool": ("pool", "method_pool", 0x21, "64B requested"),
    "method_pool_quiet": ("pool", "method_pool", 0x21, "224B requested"),
    "planned_pool": ("pool", "planned_pool", 0x21, ">= allocator size (64)"),
    "input_count": ("input", "count", 0x12, "Expected 2, but got 1"),
    "input_unset": ("input", "count", 0x12, "Input 0 has not been set"),
    "input_dtype": ("input", "dtype", 0x12, "expected Long but was Int"),
    "input_rank": ("input", "rank", 0x10, "old=1, new=2"),
    "input_shape": ("input", "static_shape", 0x10, "but received (5)"),
    "input_bound": ("input", "bound", 0x10, "8 elements to 9"),
    "program_new": ("program", "version", 0x23, "'ET13' != expected 'ET12'"),
    "program_cut": ("program", "damaged", 0x23, "File size is too small"),
    "program_other": ("program", "damaged", 0x23, "!= expected 'ET12'"),
    "program_absent": ("program", "unreadable", 0x22, "No such file or directory"),
    "no_method": ("program", "no_method", 0x12, "No method named 'forward'"),
    "data_absent": ("data_file", "missing_data", 0x02, "external_data_map is null"),
    "data_cut": ("data_file", "damaged", 0x24, "File size is too small"),
    "data_other": ("data_file", "other_data", 0x20, "for key 0.weight"),
}
#: How each platform or viewer writes a message.
FORMS = {
    "bare": "{text}",
    "python": "[{file}] {text}",
    "arm 0.4": "{level} executorch:{file}] {text}",
    "arm 0.6": "{level} [executorch:{file}] {text}",
    "zephyr": "\x1b[1;32muart:~$ \x1b[m{level} [executorch:{file} operator()()] {text}\r",
    "arduino": "10:43:14.123 -> {level} [ET:{file}] {text}",
    "cmsis pack": "ET {level} {file} init: {text}",
    "os_log": "2026-12-31 10:43:14.123456+0100 0x1f3a Error 0x0 412 0 App: "
    "{level} 10:43:14.123456 executorch:{file}] {text}",
    "ci": "2026-12-31T10:43:14.1234567Z {level} 00:00:00.000001 executorch:{file}] {text}",
    "threadtime": "12-31 10:43:14.123  4242  4250 {level} ExecuTorch: {text}",
    "time": "12-31 10:43:14.123 {level}/ExecuTorch( 4242): {text}",
    "ddms": "12-31 10:43:14.123: {level}/ExecuTorch(4242): {text}",
    "brief": "{level}/ExecuTorch( 4242): {text}",
    "tag": "{level}/ExecuTorch: {text}",
    "process": "{level}( 4242) {text}  (ExecuTorch)",
    "thread": "{level}( 4242: 4250) {text}",
    "long": "[ 12-31 10:43:14.123  4242: 4250 {level}/ExecuTorch ]\n{text}\n",
    "studio": "2026-12-31 10:43:14.123  4242-4250  ExecuTorch    com.example    {level}  {text}",
    "stderr in logcat": "W/stderr( 4242): {level} 00:00:00.000001 executorch:{file}] {text}",
}
ASSERT = "In function main(), assert failed"
#: Messages of other releases, runners and bindings, each with its kind and cause.
WRITTEN = re.findall(r"# (.*)\n([^#]*)", (FAILURES / "written.txt").read_text(encoding="utf-8"))
NOISE = """\
E 00:00:00.000001 executorch:cpuinfo_utils.cpp:87] Failed to open midr file /sys/devices/soc0
[program.cpp:136] InternalConsistency verification requested but not available
E 00:00:00.000002 executorch:program.cpp:67] No method named 'get_bos_id' in program
E 00:00:00.000003 executorch:method.cpp:9] Output 0 is memory planned, or is a constant. Cannot
E 00:00:00.000004 executorch:operator_registry.cpp:277] kernel 'aten::add.out' not found.
E 00:00:00.000005 executorch:memory_allocator.h:105] Memory allocation failed: 96B requested \
(adjusted for alignment), 0B available
E 00:00:00.000006 executorch:kernel_runtime_context.h:94] Failed to allocate temp memory. \
Bytes requested: 96
E 00:00:00.000007 executorch:kernel_runtime_context.h:88] No temp allocator provided
E tokenizers:hf_tokenizer.cpp:60] Error parsing json file
12-31 10:43:14.123   900   901 F chromium: Check failed (size > 0): no surface
12-31 10:43:14.123   900   901 E Camera: input 0 is none
12-31 10:43:14.123   900   901 E Updater: Verification failed; data may be truncated or corrupt
12-31 10:43:14.123   900   901 E GLRenderer: loading program failed with error 0x502
12-31 10:43:14.123   900   901 E Vpn: Backend wireguard is not available
Backend TkAgg is not available
Execution of method forward failed with status 0x0
"""


def read(text):
    return read_failures(Span.of_bytes(text.encode()))


def written(name, form):
    lines = (form.format(level=x, file=file, text=text) for x, file, text in messages_of(name))
    return "\n".join(lines) + "\n"


def facts(failure):
    cause = failure.cause and failure.cause.value
    return failure.kind.value, cause, failure.error_code


@pytest.mark.parametrize("name", RECORDED)
def test_each_recorded_failure_is_recognised(name):
    assert identify(Span.of_file(log_of(name))) == "failure_log"
    found = read(text_of(name))
    assert len(found) == (2 if name == "missing_operators" else 1)
    assert facts(found[0]) == RECORDED[name][:3]
    assert RECORDED[name][3] in (found[0].failed_check or "")
    assert found[0].occurrences == (3 if name == "kernel_repeated" else 1)


@pytest.mark.parametrize("form", FORMS)
def test_every_platform_and_viewer_gives_the_same_failures(form):
    for name in RECORDED:
        expected, found = read(text_of(name)), read(written(name, FORMS[form]))
        assert list(map(facts, found)) == list(map(facts, expected)), name
        assert [(x.logged_method, x.logged_op, x.occurrences) for x in found] == [
            (x.logged_method, x.logged_op, x.occurrences) for x in expected
        ]
        # Without a prefix or a tag, a backend's own words cannot be told from other output.
        if form not in ("bare", "thread"):
            assert found[0].failed_check == expected[0].failed_check


@pytest.mark.parametrize(("what", "text"), WRITTEN, ids=[what for what, _ in WRITTEN])
def test_the_wording_of_other_releases_and_bindings(text, what):
    assert identify(Span.of_bytes(text.encode())) == "failure_log"
    [found] = read(text)
    assert "/".join(part or "" for part in facts(found)[:2]) == what


def test_every_pattern_that_can_be_a_failure_has_an_example():
    lines = [text for name in RECORDED for _, _, text in messages_of(name)]
    lines += [line for _, text in WRITTEN for line in text.splitlines()]
    used = {next((p for p in PATTERNS if p.regex.match(line)), None) for line in lines}
    deciding = (Role.FATAL, Role.SITE, Role.SEQUEL, Role.REPORT)
    assert [p.regex.pattern for p in PATTERNS if p.role in deciding and p not in used] == []
    assert {path.stem for path in FAILURES.glob("*/*.log")} == set(RECORDED)


def test_harmless_errors_are_no_failure_and_no_part_of_one(db):
    assert read(NOISE) == []
    with pytest.raises(InputError, match="runtime that shows no failure"):
        db.load(NOISE.encode())
    for name in RECORDED:
        noisy, clean = read(NOISE + text_of(name) + NOISE), read(text_of(name))
        assert [(*facts(x), x.failed_check, x.logged_method) for x in noisy] == [
            (*facts(x), x.failed_check, x.logged_method) for x in clean
        ], name


def test_a_probe_just_before_a_failure_is_not_its_check():
    without_progress = text_of("kernel_index").partition("Method loaded.\n")[2]
    [found] = read(NOISE + without_progress)
    assert found.failed_check == read(without_progress)[0].failed_check
    assert (found.logged_method, found.requested_bytes) == ("forward", None)


def test_a_probe_for_a_setting_does_not_explain_a_bare_error_code():
    probe = "No method named 'get_bos_id' in program\n"
    [found] = read(f"{probe}[ExecuTorch Error 0x12] Invalid argument\n")
    assert (*facts(found), found.logged_method) == ("error", None, 0x12, None)
    [found] = read(f"{probe}Execution of method get_bos_id failed with status 0x12\n")
    assert facts(found) == ("program", "no_method", 0x12)


@pytest.mark.parametrize(
    "site",
    [
        "KernelCall failed at instruction 0:1 in operator aten::add.out: 0x12",
        "CALL_DELEGATE execute failed at instruction 1: 0x1",
        "Error copying tensor data at input 0",
    ],
)
def test_an_earlier_attempt_to_load_is_not_the_cause_of_a_failed_call(site):
    load, call = read(f"Program identifier 'ET13' != expected 'ET12'\n{site}\n")
    assert facts(load) == ("program", "version", 0x23)
    assert (call.cause, call.messages) == (None, site)


def test_a_log_may_begin_with_a_colour_code():
    form = "\x1b[31m{level} [executorch:{file}] {text}\x1b[0m"
    [found] = read(written("delegate_init", form))
    assert found.failed_check == read(text_of("delegate_init"))[0].failed_check
    [found] = read(form.format(level="E", file="method.cpp:1", text="Input 0 has not been set"))
    assert facts(found) == ("input", "count", 0x12)


def test_logcat_keeps_processes_and_other_libraries_apart():
    own = written("kernel_index", FORMS["threadtime"]).splitlines()
    other = written("input_bound", FORMS["threadtime"].replace("4242", "7777")).splitlines()
    foreign = "12-31 10:43:14.123  4242  4251 E libwebview: Check failed (ready): no surface"
    mixed = [x for pair in zip(own, other + [""] * 99, strict=False) for x in (*pair, foreign)]
    kernel, wrong_input = sorted(read("\n".join(mixed)), key=lambda x: x.kind != "kernel")
    assert kernel.failed_check == read(text_of("kernel_index"))[0].failed_check
    assert (kernel.logged_method, wrong_input.logged_method) == ("forward", "add")


def test_what_android_repeats_in_an_exception_and_a_crash_report_counts_once():
    lines = [each for each in messages_of("kernel_index") if "run.cpp" not in each[1]]
    error = "[ExecuTorch Error 0x12] Invalid argument: Execution failed for method: forward"
    exception = [f"org.pytorch.executorch.ExecutorchRuntimeException: {error}", "Detailed logs:"]
    exception += [f"[1798713912 run {file}] {level} {text}" for level, file, text in lines]
    exception += [f"Caused by: java.lang.Exception: {error}"]
    logcat = [f"E/ExecuTorch( 42): {text}" for _, _, text in lines]
    logcat += [f"E/AndroidRuntime( 42): {line}" for line in exception]
    for log in (exception, logcat):
        [found] = read("\n".join(log))
        assert (found.kind, found.logged_method, found.occurrences) == ("kernel", "forward", 1)
    abort = f"{ASSERT}: n > 0"
    [found] = read(f"F/ExecuTorch( 42): {abort}\nF/DEBUG( 50): Abort message: '{abort}'")
    assert (found.failed_check, found.occurrences) == (abort, 1)


@pytest.mark.parametrize("name", RECORDED)
def test_repeats_are_one_failure_with_a_count(name):
    once, thrice = read(text_of(name)), read(text_of(name) * 3)
    assert [(x.messages, x.occurrences) for x in thrice] == [
        (x.messages, 3 * x.occurrences) for x in once
    ]


def test_different_failures_in_a_row_stay_apart():
    names = [name for name in RECORDED if name not in ("kernel_repeated", "method_pool_quiet")]
    names.remove("program_other")  # Like the pool's, its cause is that of another.
    names.remove("input_unset")
    expected = [(*facts(x), x.logged_method) for name in names for x in read(text_of(name))]
    found = read("".join(map(text_of, names)))
    assert [(*facts(x), x.logged_method) for x in found] == expected


def test_a_load_that_lacks_many_kernels_lists_each_once():
    listing = "".join(f"Missing operator: [{n}] aten::op{n}.out\n" for n in range(100))
    found = read(listing * 2 + "Loading of method decode failed with status 0x14")
    assert [(x.logged_method, x.occurrences) for x in found] == [("decode", 1)] * 100


def test_a_refused_allocation_does_not_explain_a_kernels_wrong_argument():
    refused = "Memory allocation failed: 96B requested (adjusted for alignment), 0B available\n"
    [found] = read(refused + text_of("kernel_index").partition("Method loaded.\n")[2])
    assert (found.cause, found.requested_bytes) == ("index", None)


def test_the_limits_on_messages_and_failures(db, monkeypatch):
    flood = "".join(f"E [executorch:a.cpp:1] step {number} is odd\n" for number in range(500))
    call = "KernelCall failed at instruction 0:{} in operator aten::add.out: 0x12\n"
    [found] = read(flood + call.format(0) + "arg 0 with type id 1\n" * 500)
    assert len(found.messages.splitlines()) == MAX_MESSAGES
    assert found.failed_check == "step 497 is odd; step 498 is odd; step 499 is odd"
    monkeypatch.setattr(failure_log, "MAX_FAILURES", 2)
    with collect_notes() as notes:
        db.load("".join(map(call.format, range(3))).encode(), model="m")
    assert [row.instruction for row in failure_rows(db)] == [0, 1]
    assert any("has 3 failures; only 2 are stored" in text for text in notes)


def test_a_log_is_the_same_run_however_it_was_saved_but_not_on_another_day(db):
    text = text_of("kernel_index")
    [run] = db.load(text.encode(), model="m").runs
    for saved in (text.encode("utf-16"), f"boot\n{text}".replace("\n", "\r\n").encode()):
        assert db.load(saved, model="m").runs == (run,)
    assert db.load(text.replace(" 00:00:", " 01:00:").encode(), model="m").runs != (run,)


def test_source_code_that_prints_the_messages_is_no_log():
    code = 'ET_LOG(Error, "KernelCall failed at instruction %zu:%zu in operator %s.%s: 0x%x");'
    code += '\nif "Missing operator: [0] aten::add.out" in log:\n'
    code += 'match="Failed to execute method forward, error: 0x12",\n'
    assert identify(Span.of_bytes(code.encode())) is None


def test_a_log_alone_joins_the_one_model_that_it_fits(db):
    db.load(*build_of("kernel_index"), model="tables")
    db.load(*build_of("missing_kernel"), model="bins")
    assert db.load(log_of("missing_kernel")).model == "bins"
    assert db.load(log_of("kernel_index")).model == "tables"
    assert db.load(log_of("delegate_init").read_bytes()).model == "bins"
    assert db.load(log_of("kernel_temp")).model == "kernel_temp"


def test_a_log_with_a_dump_and_a_failure_is_two_runs(db):
    record, program, dump = files("cnn_xnnpack")
    log = whole_run(program_bytes=program.stat().st_size, dump=dump.read_bytes())
    log += text_of("missing_backend")
    result = db.load(record, program, log.encode(), model="m", run="board", tags={"device": "a"})
    assert result.runs == ("board", "board-failed")
    assert [(row.run, row.kind) for row in failure_rows(db)] == [
        ("board-failed", "missing_backend")
    ]
    assert db.latency("m").equals(db.latency("m@board"))


def test_a_runners_statistics_still_join_their_dump_beside_a_failure(db):
    log, dump = (DATA / "llm/extra" / name for name in ("profiled.log", "profiled.etdp"))
    db.load(log, dump, model="sound")
    both = log.read_text(encoding="utf-8") + text_of("input_bound")
    assert len(db.load(both.encode(), dump, model="m").runs) == 2
    assert db.llm("m").equals(db.llm("sound"))
    assert [row.kind for row in failure_rows(db)] == ["input"]


def test_the_error_codes_are_those_of_the_installed_runtime():
    home = Path(find_spec("executorch").submodule_search_locations[0])
    header = (home / "include/executorch/runtime/core/error.h").read_text(encoding="utf-8")
    declared = {int(code, 16): name for name, code in re.findall(r"(\w+) = (0x\w+),", header)}
    assert {0: "Ok"} | {code: each.name for code, each in ERROR_CODES.items()} == declared
