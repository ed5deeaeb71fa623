"""The README's examples, run as they are written."""

import shlex
import shutil

import pytest
from click.testing import CliRunner

from etdb.cli import main
from tests.docs.examples import examples, run_command
from tests.docs.pages import README, SAMPLE, code_blocks, sections

FIRST_SCREEN = sections(README)[""]
FROM_A_MODULE = "From a module to what to change"


@pytest.fixture
def beside_the_sample(tmp_path, monkeypatch):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


def test_the_commands_on_files_run(beside_the_sample):
    lines = "".join(code_blocks(FIRST_SCREEN, "sh")).splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("etdb ")]
    results = {words[0]: CliRunner().invoke(main, words) for words in commands}
    assert {result.exit_code for result in results.values()} == {0}
    assert "-> fix: Write `group_norm` out" in results["findings"].output
    assert "backbone.refine.norm" in results["latency"].output
    assert "stem.conv" in results["sql"].output


@pytest.mark.slow
@pytest.mark.usefixtures("run_in_process")
def test_five_lines_go_from_a_module_to_its_findings(tmp_path, monkeypatch):
    """A tiny model of the same architecture stands in for the download, so figures differ."""
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    tiny = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **sizes)).eval()
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", lambda name: tiny)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    (code,) = code_blocks(sections(README)[FROM_A_MODULE], "python")
    compare, findings = (
        each for each in examples(README) if each.section == FROM_A_MODULE and each.shown
    )
    assert len([line for line in code.splitlines() if line]) == 3
    exec(code, {})
    facts = {
        compare: ["Pick minilm-xnnpack", "minilm-xnnpack-int8", "delegated_pct", "relative_error"],
        findings: ["still in float", "embeddings.word_embeddings.weight", "-> fix: Backends'"],
    }
    for example, expected in facts.items():
        status, printed = run_command(example.code)
        assert status == 0, printed
        assert "[wrong output]" not in printed
        for text in (example.shown, printed):
            assert [fact for fact in expected if fact not in " ".join(text.split())] == []
