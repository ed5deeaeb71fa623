"""The limits in docs/limits.md on logs, C arrays, operator lists and prompts."""

import shutil

import pytest

from etdb.errors import InputError
from etdb.ingest.importers.failure_log.reader import MAX_MESSAGES
from etdb.ingest.inputs import read_inputs
from etdb.notes import collect_notes
from etdb.queries.check.operator_lists import read_operator_list
from etdb.runner.device.reply import Reply
from etdb.runner.llm.prompt import TokenOptions, given_prompt
from tests.fuzz.targets import SEEDS
from tests.support.cases import DATA

REJECTED = "WhyNoPartition: Node n{0} was not partitioned because rank {0} is too high. "
MISSING = "E 00:00:00.000155 executorch:method.cpp:822] Missing operator: [0] aten::op{}.out\n"


def contents(text):
    return [each.content for each in read_inputs([text.encode()], str)]


def numbered(template, count):
    return "".join(map(template.format, range(count)))


@pytest.fixture
def huge_log(write):
    """A log of over 1 GiB that ends in a failure. Most of it is a hole, which takes no room."""
    path = write(b"booting\n" * 200, "device.log")
    with path.open("r+b") as file:
        file.seek(1 << 30)
        file.write((b"running " * 128 + b"\n") * 4096 + MISSING.format(1).encode())
    return path


def test_a_log_that_is_too_large_is_refused_and_in_a_folder_skipped(huge_log):
    with pytest.raises(InputError, match=r"device\.log: a text of over 1 GiB.*Split a log"):
        read_inputs([huge_log], str)
    shutil.copy(DATA / "addmul_demo" / "model.pte", huge_log.parent)
    with collect_notes() as notes:
        [program] = read_inputs([huge_log.parent], str)
    assert program.importer.kind == "pte"
    assert f"skipped {huge_log}: a text of over 1 GiB" in "".join(notes)


def test_of_a_runner_s_log_that_is_too_large_the_end_is_read(huge_log):
    with collect_notes() as notes:
        [failure] = Reply(huge_log.parent, huge_log, status=1, timeout=1).failures()
    assert "aten::op1.out" in failure.messages
    assert "only the last 4 MiB" in "".join(notes)


@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_a_log_of_too_many_lines(ending):
    with pytest.raises(InputError, match="over 20,000,000 lines"):
        contents(ending * 20_000_001)


def test_xnnpack_s_messages_on_one_line_keep_their_own_reasons():
    [log] = contents(numbered(REJECTED, 20))
    found = [(each.node, each.reason) for each in log.rejections]
    assert found == [(f"n{number}", f"rank {number} is too high") for number in range(20)]


def test_a_partitioner_s_log_without_its_line_breaks():
    with pytest.raises(InputError, match="line 1 holds more than 20 of XNNPACK's messages"):
        contents(numbered(REJECTED, 5000))


def test_a_board_s_log_of_very_many_runs():
    line = "ethosu_pmu_cycle_cntr : {}\n"
    assert len(contents(numbered(line, 1000))) == 1000
    with pytest.raises(InputError, match="more than 1,000 runs"):
        contents(numbered(line, 1001))


def test_a_log_of_very_many_failures():
    with collect_notes() as notes:
        [failures] = contents(numbered(MISSING, 1001))
    assert len(failures) == 1000
    assert any("only 1,000 are stored" in note for note in notes)


def test_a_failure_of_very_many_long_messages():
    check = f"E 00:00:00.000665 executorch:op_embedding.cpp:43] Check failed (x): {'y' * 5000}\n"
    log = (DATA / "failures/embedding/kernel_index.log").read_text().splitlines(keepends=True)
    [[failure]] = contents("".join([log[0], check * 200, *log[1:]]))
    lines = failure.messages.splitlines()
    assert len(lines) == MAX_MESSAGES and max(map(len, lines)) <= 1000


def test_a_failure_s_log_whose_quotes_an_editor_has_curled():
    log = (DATA / "failures/embedding/missing_operators.log").read_text()
    assert "don't" in log
    assert contents(log.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}")) == contents(log)


def test_c_source_with_very_many_programs():
    with pytest.raises(InputError, match="more than 64 programs"):
        contents((SEEDS / "model_pte.h").read_text() * 65)


def _doubling(level):
    return "a0: &a0 {k: v}\n" + "".join(level.format(n + 1, n) for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("aten::add.out\n" * 80_000, "is over 1 MiB"),
        (_doubling("a{0}: &a{0} [*a{1}, *a{1}]\n"), "expand to over 1,000,000 items"),
        (_doubling("a{0}: &a{0} {{<<: [*a{1}, *a{1}]}}\n"), "expand to over 1,000,000 items"),
        ("operators: &itself {a: *itself}", "expand to over 1,000,000 items"),
        (
            f"- &one\n  op: a\n  type_alias: {{T: &all {['Int'] * 90}, U: *all}}\n"
            "  dim_order_alias: {D: [0]}\n  kernels: [{arg_meta: {x: [T, D], y: [U, D]}}]\n"
            + "- *one\n"
            * 1000,
            "over 1,000,000 numbers",
        ),
    ],
    ids=["size", "aliases", "merges", "cycle", "keys"],
)
def test_an_operator_list(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_operator_list(write(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_prompt_s_ids_in_any_encoding(write, encoding):
    file = write("[1, 20;\r\n300]\r\n".encode(encoding))
    assert given_prompt(TokenOptions(prompt_ids=file), 1000) == [1, 20, 300]


def test_a_prompt_that_is_too_large(write):
    with pytest.raises(InputError, match="over 8 MiB"):
        given_prompt(TokenOptions(prompt_ids=write("1 " * (5 << 20))), 1000)
