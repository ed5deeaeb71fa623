"""The README's examples, run as they are written."""

import shlex
import shutil

import pytest
from click.testing import CliRunner

from etdb.cli import main
from tests.docs.pages import README, SAMPLE, code_blocks, sections

FIRST_SCREEN = sections(README)[""]


@pytest.fixture
def beside_the_sample(tmp_path, monkeypatch):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


def test_the_commands_print_what_is_shown(beside_the_sample):
    lines = "".join(code_blocks(FIRST_SCREEN, "sh")).splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("etdb ")]
    results = {words[0]: CliRunner().invoke(main, words) for words in commands}
    assert {result.exit_code for result in results.values()} == {0}
    (shown,) = code_blocks(FIRST_SCREEN, "text")
    assert shown in results["latency"].output


def test_the_python_example_prints_three_answers(beside_the_sample):
    (example,) = code_blocks(FIRST_SCREEN, "python")
    printed = []
    exec(example, {"print": printed.append})
    delegation, latency, convolutions = printed
    assert "Total" in set(delegation.op_type)
    assert "backbone.refine.norm" in set(latency.module)
    assert "stem.conv" in set(convolutions.module)
