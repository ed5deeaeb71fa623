"""Paths and names that mean something to a shell, a URL, a terminal or a markup language."""

import html.parser
import io
import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from zipfile import ZipFile

import click
import pytest

import etdb
from etdb.cli import main
from tests.robust.commands import (
    OWN_MODELS,
    PROGRAM,
    SLOW,
    TWIN,
    WITH_DATABASE,
    choices_of,
    ordinary,
    words_for,
)
from tests.robust.forked import Ending
from tests.support.cases import DATA, files

QUICK = [name for name in WITH_DATABASE if name not in SLOW]
ESCAPES = "\x1b[31m\x1b]0;title\x07\x9b2J\r\u202e"
MARKUP = """'"; -- [/bold][red]<img src=x></script>*a*|`b`$(c)\\ %s {0} :p é模"""
MODEL, RUN, TAG = f"-m {MARKUP}{ESCAPES}", f"=1+r {MARKUP}{ESCAPES}\n", f"+t {ESCAPES}[/]<img>"
NAME = f"{MODEL}@{RUN}"
INVALID = os.fsdecode(b"caf\xe9")
PATH = f"~a b?mode=ro#c%20%s é'\"[*]{ESCAPES}{INVALID}"


class Terminal(io.BytesIO):
    def isatty(self):
        return True


def on_terminal(*words, status=0):
    """Run a command, and see that the terminal gets none of the escapes that names hold."""
    out, err = (io.TextIOWrapper(Terminal(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ending:
        main.main(list(map(str, words)), "etdb")
    ending = Ending(ending.value.code, *(each.buffer.getvalue().decode() for each in (out, err)))
    assert ending.status in (status if isinstance(status, tuple) else [status]), (words, ending)
    assert "\x1b" not in ending.out
    assert not re.search("\x1b]|\x1b.31m|[\x07\x9b\u202e]", ending.out + ending.err), words
    return ending


def pasted(line):
    """The words that bash makes of a suggested command."""
    script = f'etdb() {{ printf "%s\\0" "$@"; }}; {line}'
    done = subprocess.run(["bash", "-c", script], capture_output=True, check=True)
    return os.fsdecode(done.stdout).split("\0")[:-1]


def suggestions(text):
    return re.findall(r"(?m)^(?: +|\$ | +more: )(etdb .*)$", text)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def odd_database(tmp_path_factory):
    """Its model, runs, tags, files, modules and source lines all have odd names."""
    folder = tmp_path_factory.mktemp("odd") / PATH
    shutil.copytree(DATA / "cnn_xnnpack", folder)
    odd = json.dumps((MARKUP + ESCAPES).replace(";", ""))[1:-1].encode()
    record = folder / "model.etrecord"
    with ZipFile(files("cnn_xnnpack")[0]) as old, ZipFile(record, "w") as new:
        for entry in old.namelist():
            content = old.read(entry)
            for place in (b",norm", b"self.norm(") if content.startswith(b"{") else ():
                content = content.replace(place, place + odd)
            new.writestr(entry, content)
    (folder / "model.pt2").unlink()
    with etdb.connect(folder.parent / f"{PATH}.etdb") as db:
        db.load(folder, model=MODEL, run=RUN, tags={TAG: MARKUP + ESCAPES})
        db.load(folder, model=TWIN)
        assert any("<img src=x>" in name for name in db.latency(NAME, by="module").module)
    return folder.parent / f"{PATH}.etdb"


@pytest.mark.parametrize("command", QUICK)
def test_every_command_in_every_form(command, odd_database, tmp_path):
    db, name = shutil.copy(odd_database, PATH), NAME
    if command in OWN_MODELS:
        name = f"{MODEL}, {command}"
        with etdb.connect(db) as opened:
            opened.load(*OWN_MODELS[command](), model=name)
    folder = Path(f"{PATH}.d")
    folder.mkdir()
    for options in [[], *choices_of(command)]:
        out = folder / "-".join(["out", *options])
        values = {"out": out, "by": TAG} if command == "history" else {"out": out}
        values |= {"name": NAME} if command == "export" and options[1:] not in ([], ["csv"]) else {}
        values |= {"baseline": TWIN}
        ending = on_terminal(*ordinary(command, db, name, folder, options, **values))
        if "markdown" in options:
            assert not re.search(r"(?<!\\)(<img|\[red|`b)", ending.out)
        if "json" in options:
            json.loads(ending.out)
        if "csv" in options:
            assert not re.search(r'(?m)(^|,)"?(=1\+r|-m |\+t )', ending.out)
    if any(option.name == "format" for option in main.commands[command].params):
        on_terminal(*ordinary(command, db, name, folder, output=folder / f"{PATH}.csv"))
        assert (folder / f"{PATH}.csv").exists()
    assert {each.name for each in tmp_path.iterdir()} == {PATH, folder.name}


def test_a_merge_counts_what_an_odd_path_gave(odd_database):
    assert re.search(r"2 models, .* added", on_terminal("merge", "new", odd_database).out)


def test_a_report_holds_names_only_as_text(odd_database):
    on_terminal("report", "--baseline", TWIN, "--", odd_database, NAME)
    tags, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page := Path("report.html").read_text(encoding="utf-8"))
    assert "&lt;img src=x&gt;" in page and "img" not in tags


def test_a_terminal_named_as_the_output_gets_no_escape(odd_database):
    screen, terminal = pty.openpty()
    query = "select name from model"
    on_terminal("sql", odd_database, query, "--format", "csv", "-o", os.ttyname(terminal))
    shown = b""
    while b"2J" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"\\x1b" in shown and b"\x1b" not in shown


@pytest.mark.parametrize("text", [ESCAPES + MARKUP, INVALID], ids=["markup", "invalid"])
@pytest.mark.parametrize("command", WITH_DATABASE)
def test_any_word_may_be_odd(command, text, path, tmp_path):
    """Whether it is taken or refused, there is no traceback and no escape."""
    if command in SLOW:
        on_terminal(*words_for(command, path, name=text), status=2)
        return
    on_terminal(*ordinary(command, path, "first", tmp_path), text, "@", status=2)
    on_terminal(command, f"--{text}", status=2)
    for parameter in main.commands[command].params[1:]:
        if isinstance(parameter, click.Option) and parameter.is_flag:
            continue
        values = [f"{text}=1", f"k={text}"] if parameter.callback else [text]
        for value in values + [f"first@{text}"] * (parameter.name == "name"):
            words = ordinary(command, path, "first", tmp_path, **{parameter.name: value})
            on_terminal(*words, status=(0, 1, 2))


@pytest.mark.parametrize("db", [PATH, "-x", "file:x?mode=memory", "a b/c'd é"], ids=ascii)
def test_suggested_commands_can_be_pasted(db):
    Path("a b").mkdir()
    stored = on_terminal("load", "--model", MODEL, "--run", RUN, "--", db, *files("counter_wrap"))
    found = on_terminal("findings", "--", db)
    lines = suggestions(stored.out), suggestions(found.out)
    assert all(lines) and Path(db).exists()
    for line in {*lines[0], *lines[1]}:
        assert db in pasted(line)
        on_terminal(*pasted(line))


def test_the_demo_suggests_commands_that_can_be_pasted():
    _, out, err = on_terminal("demo", PATH)
    assert len(suggestions(err)) == 2
    for line in suggestions(out + err):
        assert f"{PATH}/demo.etdb" in pasted(line)


def test_inputs_may_have_any_path():
    shutil.copytree(DATA / "msprobe" / "renamed_layers", PATH)
    for side in ("target", "reference"):
        on_terminal("load", "db", f"{PATH}/{side}")
    mapping = f"{PATH}/layer_mapping.yaml"
    on_terminal("accuracy", "db", "target", "reference", "--mapping", mapping, "--save")
    for suffix in (".etdp", ".debug.bin"):
        shutil.copy(DATA / "multi_output" / f"run{suffix}", PATH + suffix)
    on_terminal("load", "db", f"{PATH}.etdp")
    for case in ("arm_cnn_u55", "external_weights", "console_log", "dynamic_shapes"):
        folder = Path(shutil.copytree(DATA / case, f"{case}{PATH}"))
        for each in folder.rglob("*.*"):
            each.rename(each.with_name(PATH + each.name))
        has_extra = case in ("arm_cnn_u55", "dynamic_shapes")
        on_terminal("load", "db", folder, *[folder / "extra"] * has_extra)
    Path(f"{PATH}.sql").write_text("select count(*) as n from model")
    assert on_terminal("sql", "db", "--file", f"{PATH}.sql", "--format", "csv").out == "n\n7\n"


@pytest.mark.parametrize("db", ["x" * 300, "loop", os.devnull, f"{PROGRAM}/db", "no/folder", "."])
@pytest.mark.parametrize("command", ["load", "list", "upgrade"])
def test_a_path_that_cannot_be_a_database_is_named(command, db, tmp_path):
    Path("loop").symlink_to("loop")
    assert on_terminal(*ordinary(command, db, None, tmp_path), status=2).err.count(f"error: {db}: ")


def test_an_ascii_locale_reaches_the_same_files():
    """Without Python's own switch to UTF-8, every accent arrives as bytes that mean nothing."""
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    shutil.copy(PROGRAM, f"{PATH}.pte")
    done = subprocess.run(
        [sys.executable, "-m", "etdb", "load", PATH, f"{PATH}.pte"],
        env=os.environ | ascii_only,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    lines = suggestions(done.stdout.decode("ascii"))
    assert lines
    for line in lines:
        on_terminal(*pasted(line))
