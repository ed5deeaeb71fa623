import subprocess

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.support.cases import DATA


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("completion") / "models.etdb"
    db = etdb.connect(path)
    db.load(DATA / "multi_method", model="codec", run="pixel")
    db.load(DATA / "addmul_demo", model="add")
    db.load(DATA / "addmul_demo", model="a; touch $(x)")
    return str(path)


def offered(*words):
    """What bash is given to complete the last of the words."""
    env = {"COMP_WORDS": "\n".join(["etdb", *words]), "COMP_CWORD": str(len(words))}
    result = CliRunner().invoke(main, env={**env, "_ETDB_COMPLETE": "bash_complete"})
    assert result.exit_code == 0
    return [line.removeprefix("plain,") for line in result.output.split()]


def test_commands_options_and_choices():
    assert offered("lat") == ["latency"]
    assert offered("latency", "db", "--warm") == ["--warmup"]
    assert offered("latency", "db", "--by", "m") == ["module", "method"]


def test_models_and_runs_but_no_name_that_a_shell_would_run(path):
    assert offered("latency", path, "") == ["add", "codec", "codec@pixel"]
    assert offered("compare", path, "add", "c") == ["codec", "codec@pixel"]
    assert offered("diff", path, "add", "c") == ["codec", "codec@pixel"]
    assert offered("findings", path, "add", "--baseline", "codec@") == ["codec@pixel"]
    assert offered("load", path, "x.etdp", "--model", "c") == ["codec"]


def test_a_name_that_bash_has_split_at_the_at_sign(path):
    assert offered("latency", path, "codec", "@", "p") == ["@pixel"]
    assert offered("latency", path, "codec", "@") == ["@pixel"]
    assert offered("latency", path, "codec", "@", "pixel", "--method", "e") == ["encode"]


def test_methods_and_stages_are_those_of_the_model(path):
    assert offered("latency", path, "codec", "--method", "") == ["decode", "encode", "latent_size"]
    assert offered("graph", path, "add", "--stage", "") == ["aten", "edge"]


def test_a_missing_or_foreign_database_offers_nothing(tmp_path):
    (tmp_path / "notes").write_text("not a database")
    assert offered("latency", str(tmp_path / "notes"), "") == []
    assert offered("latency", str(tmp_path / "new"), "") == []
    assert list(tmp_path.iterdir()) == [tmp_path / "notes"]


def test_the_line_in_the_help_sets_bash_up(run, path):
    [line] = [line for line in run("--help").stdout.splitlines() if "_ETDB_COMPLETE" in line]
    press_tab = 'COMP_WORDS=(etdb size "$0" ad); COMP_CWORD=3; _etdb_completion etdb'
    script = f'{line}; {press_tab}; echo "${{COMPREPLY[@]}}"'
    done = subprocess.run(["bash", "-c", script, path], capture_output=True, text=True, check=True)
    assert done.stdout == "add\n"
