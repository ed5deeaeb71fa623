import codecs
import sqlite3
import sys
from contextlib import closing

import pandas as pd
import pytest

from etdb import UsageError
from etdb.output.destination import Output
from etdb.output.files import write_text

PLAIN = pd.DataFrame({"name": ["cafe"]})
ACCENTED = pd.DataFrame({"name": ["café"]})


@pytest.mark.parametrize(
    ("asked", "file", "chosen"),
    [
        (None, None, "table"),
        (None, "a.CSV", "csv"),
        (None, "a.json", "json"),
        (None, "a.md", "markdown"),
        ("json", "a.csv", "json"),
        ("csv", "a.dat", "csv"),
    ],
)
def test_the_extension_picks_the_format_unless_one_is_asked_for(asked, file, chosen):
    assert Output.choose(asked, file).format == chosen


def test_an_unknown_extension_is_not_guessed_at():
    with pytest.raises(UsageError, match=r"a\.xlsx.*--format"):
        Output.choose(None, "a.xlsx")


def test_a_csv_file_is_always_marked_as_utf8(tmp_path):
    Output("csv", tmp_path / "a.csv").show(PLAIN)
    assert (tmp_path / "a.csv").read_bytes() == codecs.BOM_UTF8 + b"name\ncafe\n"


@pytest.mark.parametrize(
    ("table", "is_terminal", "is_marked"),
    [(PLAIN, False, False), (ACCENTED, False, True), (ACCENTED, True, False)],
)
def test_csv_on_stdout_is_marked_only_where_needed(
    capsysbinary, monkeypatch, table, is_terminal, is_marked
):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    Output("csv", None).show(table)
    assert capsysbinary.readouterr().out.startswith(codecs.BOM_UTF8) == is_marked


def test_csv_on_a_terminal_spells_out_escapes(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    Output("csv", None).show(pd.DataFrame({"name": ["\x1b[2J"]}))
    assert capsys.readouterr().out == "name\n\\x1b[2J\n"


def test_a_table_in_a_file_keeps_every_column(tmp_path):
    table = pd.DataFrame({f"column{n}": [n] for n in range(20)})
    Output("table", tmp_path / "a.txt").show(table, expendable=["column3"])
    assert (tmp_path / "a.txt").read_text().splitlines()[0].split() == list(table.columns)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def pieces():
        yield "new"
        raise KeyboardInterrupt

    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_text(path, pieces())
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_database_is_never_replaced(tmp_path):
    path = tmp_path / "a.csv"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("create table precious (x)")
    before = path.read_bytes()
    with pytest.raises(UsageError, match="is a database"):
        write_text(path, ["x"])
    assert path.read_bytes() == before


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    path, link = tmp_path / "a.csv", tmp_path / "link.csv"
    path.touch(mode=0o600)
    link.symlink_to(path)
    write_text(link, ["new"])
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(("name", "cause"), [("no/a.csv", "folder does not exist"), (".", "Is a")])
def test_a_path_that_cannot_be_written_is_explained(tmp_path, name, cause):
    with pytest.raises(UsageError, match=cause):
        write_text(tmp_path / name, ["x"])
