"""A way to call every command, so that a command that is added later is tried too."""

import click

from etdb.cli import main
from tests.support.cases import DATA
from tests.support.llm_builds import build_files

PROGRAM = DATA / "counter_wrap" / "model.pte"
TWIN = "twin"
#: Functions that give what some commands need in place of the float model that the others get.
OWN_MODELS = {
    "quantization": lambda: [DATA / "arm_cnn_u55"],
    "counters": lambda: [DATA / "backends" / "arm_runner" / "1.4.1-u85.log"],
    "llm": lambda: [data for name, data in build_files().items() if name.startswith("after/")],
}

#: `browse` needs a terminal, `record` a script and `run` the runtime, so they stop at a bad word.
SLOW = ("browse", "record", "run")
WITH_DATABASE = [name for name, command in main.commands.items() if command.params[0].name == "db"]
#: What a command needs besides its database and its arguments.
_NEEDED = {"check": ["--max-delegates", "99"], "remove": ["--dry-run"]}


def words_for(command, db, options=(), **values):
    """`values` fills arguments and options by their names in the code, where a command has them."""
    arguments, options = [db], [*_NEEDED.get(command, ()), *options]
    for parameter in main.commands[command].params[1:]:
        if (value := values.get(parameter.name)) is None:
            continue
        if isinstance(parameter, click.Argument):
            arguments.append(value)
        else:
            options += [parameter.opts[-1], value]
    return list(map(str, [command, *options, "--", *arguments]))


def ordinary(command, db, model, folder, options=(), /, **values):
    """Words that work, if `db` has this model and its twin, with runs that logged their values."""
    usual = dict.fromkeys(("name", "base"), model) | dict.fromkeys(("new", "reference"), TWIN)
    usual |= {"name": None} if command == "export" else {}
    usual |= {"reference": None} if command == "quantization" else {}
    usual |= {"query": "select * from model", "others": db, "out": folder / "out"}
    usual |= {"words": "true"} if command == "record" else {}
    usual |= {"inputs": PROGRAM} if command == "load" else {}
    usual |= {"output": folder / "report.html"} if command == "report" else {}
    return words_for(command, db, options, **usual | values)


def choices_of(command):
    """Each value of each option that has a fixed set of them, one at a time."""
    return [
        [parameter.opts[-1], choice]
        for parameter in main.commands[command].params
        if isinstance(parameter.type, click.Choice) and command != "load"
        for choice in parameter.type.choices
    ]
