"""The pages that list the commands and the Python API leave nothing out, and add nothing."""

import dataclasses
import inspect
import re

import pytest

import etdb
from etdb.cli import main
from tests.docs.examples import examples
from tests.docs.pages import DOCS, README, ROOT, read

API = read(ROOT / "docs" / "python.md")
METHODS = {name for name in vars(etdb.Database) if not name.startswith("_")}
RESULTS = [name for name in etdb.__all__ if dataclasses.is_dataclass(getattr(etdb, name))]


def test_the_commands_page_shows_every_command():
    shown = {example.code.split()[1] for example in examples(ROOT / "docs" / "commands.md")}
    assert shown == set(main.commands)


def test_the_api_page_lists_exactly_the_public_names():
    assert set(re.findall(r"`etdb\.([A-Za-z]\w*)`", API)) - {"store"} == set(etdb.__all__)


def test_the_api_page_has_a_row_for_exactly_the_public_methods():
    assert set(re.findall(r"^\| `db\.(\w+)` \|", API, flags=re.MULTILINE)) == METHODS


@pytest.mark.parametrize("name", RESULTS)
def test_the_api_page_lists_a_results_members(name):
    result = getattr(etdb, name)
    members = [field.name for field in dataclasses.fields(result)]
    members += [f"{key}()" for key, _ in inspect.getmembers(result, callable) if key[0] != "_"]
    [row] = re.findall(rf"^\| `etdb\.{name}` \|.*", API, flags=re.MULTILINE)
    assert [member for member in members if f"`{member}`" not in row] == []


@pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)
def test_the_methods_that_a_page_mentions_exist(page):
    assert set(re.findall(r"(?<![\w.])db\.(\w+)", read(page))) - METHODS == set()


@pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)
def test_the_commands_and_options_that_a_page_mentions_exist(page):
    for name, rest in re.findall(r"`etdb ([a-z]+)([^`]*)`", read(page)):
        known = {option for param in main.commands[name].params for option in param.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) - known - {"--help"} == set(), name
