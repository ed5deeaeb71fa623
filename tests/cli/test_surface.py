"""What must hold for every command, including those yet to be added."""

import inspect
import re
import shlex

import click
import pytest

from etdb import Database
from etdb.cli import main
from etdb.cli.commands import HEADINGS

WITHOUT_METHOD = {"browse", "demo", "upgrade"}
METHOD_NAMES = {"list": "models"}
ONLY_ON_THE_COMMAND_LINE = {"db", "format", "output", "file", "text_params", "words"}
ONLY_IN_PYTHON = {"self", "progress"}


@pytest.mark.parametrize("name", main.commands)
def test_help_describes_every_option_and_fits(run, name):
    command = main.commands[name]
    assert command.help
    assert all(param.help for param in command.params if isinstance(param, click.Option))
    assert max(map(len, run(name, "--help").stdout.splitlines())) <= 80


@pytest.mark.parametrize("name", main.commands)
def test_help_has_examples_that_parse(run, name):
    examples = run(name, "--help").stdout.partition("Examples:\n")[2].splitlines()
    assert examples
    for example in examples:
        program, command, *words = shlex.split(example)
        assert (program, command) == ("etdb", name)
        main.commands[name].make_context(name, words)


def test_help_lists_each_command_once_under_a_task_with_its_whole_summary():
    context = click.Context(main, terminal_width=78)  # What click uses of 80 columns.
    blocks = [block.splitlines() for block in main.get_help(context).split("\n\n")]
    groups = {heading: rows for heading, *rows in blocks[-len(HEADINGS) :]}
    assert list(groups) == [f"{heading}:" for heading in HEADINGS.values()]
    assert sorted(row.split(maxsplit=1) for rows in groups.values() for row in rows) == sorted(
        [name, command.help.partition("\n")[0]] for name, command in main.commands.items()
    )
    assert "latency" in [row.split()[0] for row in groups["Find what is slow:"]]


@pytest.mark.parametrize("name", main.commands)
def test_help_says_which_options_can_be_repeated(name):
    for param in main.commands[name].params:
        if isinstance(param, click.Option):
            assert ("Repeatable" in param.help) == param.multiple, param.name


@pytest.mark.parametrize("name", sorted(main.commands.keys() - WITHOUT_METHOD))
def test_a_command_mirrors_its_method(name):
    method = inspect.signature(getattr(Database, METHOD_NAMES.get(name, name))).parameters
    command = {param.name: param for param in main.commands[name].params}
    extras = ONLY_ON_THE_COMMAND_LINE - method.keys()
    assert command.keys() - extras == method.keys() - ONLY_IN_PYTHON
    for option, parameter in method.items():
        if parameter.default not in (None, False, (), inspect.Parameter.empty):
            assert command[option].default == parameter.default


@pytest.mark.parametrize("name", ["profile", "record"])
def test_a_method_that_exports_describes_every_argument(name):
    method = getattr(Database, name)
    described = re.findall(r"^    (\w+): ", inspect.getdoc(method), re.MULTILINE)
    assert ["self", *described] == list(inspect.signature(method).parameters)
