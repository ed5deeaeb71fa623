"""Finding a page's examples, and running them."""

import os
import re
import shlex
import subprocess
import textwrap
from typing import NamedTuple

import click
from click.testing import CliRunner

from etdb.cli import main
from tests.docs.pages import sections

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"(\w+=\$\()?etdb ")


class Example(NamedTuple):
    section: str
    language: str  # `sh` is one command; `python` and `sql` are whole blocks.
    code: str
    shown: str = ""  # The output under a command in a `console` block.


def examples(page):
    for section, text in sections(page).items():
        for _, language, indented in _BLOCK.findall(text):
            code = textwrap.dedent(indented)
            if language in ("python", "sql"):
                yield Example(section, language, code)
            elif language in ("sh", "console"):
                pairs = _commands(code.replace("\\\n", ""), language)
                yield from (Example(section, "sh", *p) for p in pairs if _COMMAND.match(p[0]))


def _commands(code, language):
    if language == "sh":
        return [(line.strip(), "") for line in code.splitlines()]
    return [part.split("\n", 1) for part in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]]


def _words(line):
    return shlex.split(os.path.expandvars(line), comments=True)[1:]


def run_command(line):
    """Its exit status, and all that it printed."""
    if not line.startswith("etdb ") or {"|", ">", "<", "&&"} & set(_words(line)):
        shell = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(shell, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return done.returncode, done.stdout
    result = CliRunner().invoke(main, _words(line), catch_exceptions=False)
    return result.exit_code, result.output


def parse_command(line):
    name, *words = _words(line)
    main.commands[name].make_context(name, words, parent=click.Context(main))


def is_excerpt(shown, printed):
    """Whether it has those lines, with any others at each `...`. Spacing does not count."""
    pieces = re.split(r"^\.\.\.$", shown, flags=re.MULTILINE)
    pattern = ".*".join(re.escape(_squeezed(piece)) for piece in pieces)
    return re.fullmatch(pattern, _squeezed(printed)) is not None


def _squeezed(text):
    return re.sub(r"\s+|-{2,}", "", text)
