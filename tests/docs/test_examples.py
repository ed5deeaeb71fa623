"""Every page's examples, in order, in a fresh copy of the workspace."""

import logging
import os
import re
import shutil
from pathlib import Path

import pytest

import etdb
from etdb.cli import main
from tests.docs.examples import examples, is_excerpt, parse_command, run_command
from tests.docs.pages import DOCS, README, read
from tests.docs.workspace import make_workspace, python_names

#: Examples that need files of their own, by page and section (None for all), and what runs them.
RUN_ELSEWHERE = {
    ("README.md", ""): "tests/docs/test_readme.py",
    ("README.md", "From a module to what to change"): "tests/docs/test_readme.py",
    ("tutorial.md", None): "tests/docs/test_tutorial.py",
    ("sql.md", "Recipes"): "tests/docs/test_recipes.py",
    ("regressions.md", "A CI recipe"): "tests/docs/test_ci_recipe.py",
    ("export.md", "Parquet"): "tests/export/test_parquet.py",  # In DuckDB; Spark's is compiled.
}
#: An example that matches is parsed by the real command, or compiled, and is never run.
CANNOT_RUN = {
    r"\w+://": "it needs that server",
    r"^etdb browse ": "it needs a terminal",
    r"^etdb record ": "it needs the reader's script",
    r"^etdb run .* --runner ": "it needs the reader's runner",
    r"\bspark\.": "it needs Spark",
}


def is_only_parsed(page, example):
    elsewhere = {(page.name, None), (page.name, example.section)} & RUN_ELSEWHERE.keys()
    cannot_run = any(re.search(pattern, example.code) for pattern in CANNOT_RUN)
    return elsewhere or cannot_run or is_repeated_run(page, example)


def is_repeated_run(page, example):
    """Whether the list of commands repeats an `etdb run`, which is slow, from the accuracy page."""
    if page.name != "commands.md" or not example.code.startswith("etdb run "):
        return False
    there = [other.code for other in examples(page.with_name("accuracy.md"))]
    return any(other.split("#")[0].split() == example.code.split("#")[0].split() for other in there)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    make_workspace(folder)
    return folder


def copy_or_link(source, target):
    """Link the LLM's builds, which are large and only read."""
    is_build = Path(source).parent.name in ("before", "after")
    (os.link if is_build else shutil.copy2)(source, target)


@pytest.fixture
def in_workspace(workspace, tmp_path, monkeypatch, caplog):
    shutil.copytree(workspace, tmp_path, copy_function=copy_or_link, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    caplog.set_level(logging.NOTSET, "etdb")  # So that the level is put back afterwards.


@pytest.mark.slow
@pytest.mark.usefixtures("run_in_process")
@pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)
def test_the_examples_run(page, request):
    to_run = []
    for example in examples(page):
        if is_only_parsed(page, example):
            parse(example)
        else:
            to_run.append(example)
    if to_run:
        request.getfixturevalue("in_workspace")
        with etdb.connect("models.etdb") as db:
            session = {}
            for example in to_run:
                run(example, db, session)


def parse(example):
    if example.language == "sh":
        parse_command(example.code)
    elif example.language == "python":
        compile(example.code, example.section, "exec")


def run(example, db, session):
    if example.language == "python":
        if not session:
            session.update(python_names(db))
        exec(example.code, session)
    elif example.language == "sql":
        db.sql(example.code)
    else:
        status, printed = run_command(example.code)
        assert status == 0, f"{example.code}\n{printed}"
        assert not example.shown or is_excerpt(example.shown, printed), printed


@pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)
def test_no_command_is_in_a_block_that_is_not_run(page):
    run_blocks = r"^( *)```(sh|console)\n.*?^\1```"
    rest = re.sub(run_blocks, "", read(page), flags=re.MULTILINE | re.DOTALL)
    commands = "|".join(main.commands)
    assert re.findall(rf"^ *(?:\$ )?etdb (?:{commands}) \S+\.etdb.*", rest, re.MULTILINE) == []


def test_an_excerpt_must_be_what_is_printed():
    assert is_excerpt("a  b\n...\nd\n", "a b\nc\nd\n")
    assert not is_excerpt("a b\nd\n", "a b\nc\nd\n")
    assert not is_excerpt("a b\n...\ne\n", "a b\nc\nd\n")
