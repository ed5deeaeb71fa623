import re
import shlex
from pathlib import Path

from tests.docs.pages import ROOT, read


def test_each_answer_stands_under_the_command_that_gives_it(run):
    _, *sections = run("demo", "my tour").stdout.split("\n\n# ")
    assert len(sections) >= 3
    for section in sections:
        _, command, answer = section.split("\n", 2)
        words = shlex.split(command.removeprefix("$ etdb "))
        assert run(*words).stdout.rstrip() == answer.rstrip()


def test_it_ends_with_a_finding_its_source_line_and_the_next_commands(run):
    result = run("demo")
    _, summary, first_finding = re.split(r"\$ etdb findings .*\n|\n\n(?=1\. )", result.stdout)
    assert "slowest layer backbone.context.conv" in " ".join(summary.split())
    assert "-> fix: " in first_finding
    number, code = re.search(r"scripts/make_sample.py:(\d+)  (.*)", first_finding).groups()
    assert read(ROOT / "scripts/make_sample.py").splitlines()[int(number) - 1].strip() == code
    *_, browse, report = result.stderr.splitlines()
    assert browse.split() == ["etdb", "browse", "etdb-demo/demo.etdb", "demo"]
    run(*shlex.split(report)[1:])
    assert Path("etdb-demo/report.html").exists()


def test_a_note_is_not_repeated(run):
    assert run("demo").stderr.count("nanoseconds") == 1


def test_it_can_be_run_twice(run):
    first, second = (run("demo").stdout for _ in range(2))
    assert first.partition("# ")[2] == second.partition("# ")[2] != ""
    assert Path("etdb-demo/demo.etdb").exists()


def test_it_leaves_a_users_file_alone(run, tmp_path):
    mine = tmp_path / "model.pte"
    mine.write_text("mine")
    assert "model.pte" in run("demo", ".", status=2).stderr
    assert mine.read_text() == "mine"
    assert list(tmp_path.iterdir()) == [mine]
