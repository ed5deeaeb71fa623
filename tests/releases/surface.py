"""The public surface as lines of text. To pin what was added: python -m tests.releases.surface"""

import dataclasses
import inspect
import tempfile
from itertools import chain
from pathlib import Path

import click

import etdb
from etdb.cli import main
from etdb.questions.registry import questions
from tests.releases.sample import open_copy, recorded, released
from tests.support.phased import load_calls, turn

PINNED = Path(__file__).with_name("surface.txt")


def python_lines():
    for name in etdb.__all__:
        thing = getattr(etdb, name)
        if not inspect.isclass(thing):
            yield from _function(f"etdb.{name}", thing)
            continue
        yield f"class etdb.{name}({', '.join(base.__name__ for base in thing.__bases__)})"
        for field in dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ():
            yield f"field etdb.{name}.{field.name}"
        for key, member in vars(thing).items():
            if not key.startswith("_") and inspect.isfunction(member):
                yield from _function(f"etdb.{name}.{key}", member)


def _function(name, function):
    yield f"function {name}"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, p in enumerate(parameters):
        how = {p.KEYWORD_ONLY: "by keyword", p.VAR_POSITIONAL: "any number"}.get(p.kind)
        default = "" if p.default is p.empty else f" = {p.default!r}"
        yield f"argument {name}: {p.name}{default}, {how or f'at {place}'}"


def command_lines():
    for name, command in main.commands.items():
        yield f"command {name}"
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        for place, p in enumerate(arguments):
            yield f"operand {name}: {p.name} at {place}"
            if not p.required:  # A line of its own, since making an operand optional breaks nobody.
                yield f"operand {name}: {p.name} at {place}, optional"
        for p in command.params:
            for flag in p.opts if isinstance(p, click.Option) else ():
                is_plain = type(p.default) in (str, int, float)
                default = f" = {p.default}" if is_plain else ""
                yield f"option {name}: {flag}{default}{', repeatable' if p.multiple else ''}"
            for choice in getattr(p.type, "choices", ()):
                yield f"choice {name}: {p.opts[-1]} {choice}"


def database_lines(db):
    """From a real database, as a user of the sqlite3 shell would see it."""
    columns = db.sql(
        "select m.type, m.name as owner, c.name from sqlite_master as m"
        " join pragma_table_info(m.name) as c where m.type in ('table', 'view')"
    )
    for kind, owner, name in columns.itertuples(index=False):
        yield f"{kind} {owner}: {name}"


def further_questions(db):
    """Those of which only the columns are kept, and not the answers."""
    load_calls(db, turn([8], 140), lambda call: 1)  # Model m: long enough to look for growth.
    runs = ["cnn@run", "cnn@rerun"]
    operands = {"llm": ["m"], "compare": runs, "diff": runs, "quantization": ["arm"]}
    for method, arguments in (operands | {"fallbacks": ["demo"]}).items():
        yield from ((method, arguments, {"by": by}) for by in questions()[method].by)
    yield from (("diff", ["demo", "cnn"], {"of": of}) for of in ("size", "memory"))
    yield "quantization", ["arm"], {"list_only": True}
    yield "quantization", ["arm"], {"target": 0.004}


def frame_lines(db):
    answered = [then["question"] for then in recorded(released()[-1])]
    for method, arguments, options in chain(answered, further_questions(db)):
        asked = "".join(f" {key}={value}" for key, value in options.items())
        for column in getattr(db, method)(*arguments, **options).columns:
            yield f"column {method}{asked}: {column}"


def surface():
    with tempfile.TemporaryDirectory() as folder:
        db = open_copy(released()[-1], Path(folder))
        return {*python_lines(), *command_lines(), *database_lines(db), *frame_lines(db)}


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    # Lines are only ever added.
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | surface())), "utf-8")
