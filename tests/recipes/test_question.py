"""Follow the recipe for adding a question, in a copy of the source, and use the result."""

import inspect
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name

import openpyxl
import pytest

from etdb import Database
from etdb.questions.registry import questions
from tests.report.viewer import sections, tables
from tests.support.cases import DATA

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

REGISTRY_LINE = '    "etdb.queries.toy_question",\n'
METHOD = '''
    def instructions(
        self, name: str | None = None, *, by: str = "kind", method: str | None = None
    ) -> pd.DataFrame:
        """Count a program's instructions."""
        from etdb.queries.toy_question.answer import instructions

        with self._store.reading() as connection:
            return instructions(connection, name, by, method)
'''
BROWSE = """
import asyncio
from tests.browser.driving import browsing

async def look():
    async with browsing("m.etdb") as user:
        await user.choose("a", "instructions --by method")
        return user.screen

print(asyncio.run(look()))
"""


class Checkout:
    """A copy of the source with the toy question added, and a database loaded with it."""

    def __init__(self, folder):
        self.folder = folder
        # Following the links in etdb/ gives the layout of an installed package.
        source = shutil.copytree(ROOT / "etdb", folder / "etdb")
        shutil.copytree(HERE / "toy_question", source / "queries" / "toy_question")
        registry, database = source / "questions" / "registry.py", source / "database.py"
        before, last, after = registry.read_text().partition('    "etdb.queries.check",\n')
        registry.write_text(before + last + REGISTRY_LINE + after)
        database.write_text(database.read_text() + METHOD)
        self.loaded = self.etdb("load", "m.etdb", DATA / "multi_method", "--model", "m")

    def python(self, *words):
        # The working folder comes first on the path, so its etdb is the one imported.
        env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
        done = subprocess.run(
            [sys.executable, *words], cwd=self.folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def etdb(self, *words):
        return self.python("-m", "etdb", *words)

    def select(self, query):
        with closing(sqlite3.connect(self.folder / "m.etdb")) as connection:
            return connection.execute(query).fetchall()


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return Checkout(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def counts(toy):
    """Each method's number of instructions, counted without the toy."""
    found = toy.select(
        "select m.name, count(*) from instruction join method m on m.id = method_id"
        " group by 1 order by 1"
    )
    assert len(found) > 1
    return found


def test_a_load_suggests_it(toy):
    assert "  etdb instructions m.etdb m\n" in toy.loaded


def test_help_lists_it_under_its_task_and_describes_it(toy):
    explore = toy.etdb("--help").partition("Explore:\n")[2].partition("\n\n")[0]
    assert "instructions  Count a program's instructions." in explore
    own = toy.etdb("instructions", "--help")
    assert "kind (the default), method" in own
    assert "etdb instructions models.etdb mv2 --by method" in own


def test_its_command_uses_its_display(toy, counts):
    lines = toy.etdb("instructions", "m.etdb").splitlines()
    assert lines[0].split() == ["kind", "instructions"]
    assert lines[-1] == f"{sum(count for _, count in counts)} in all"


def test_its_command_takes_the_usual_options(toy, counts):
    method, count = counts[0]
    options = ["--by", "method", "--method", method, "--format", "json", "-o", "rows.txt"]
    assert toy.etdb("instructions", "m.etdb", *options) == ""
    rows = json.loads((toy.folder / "rows.txt").read_text())
    assert rows == [{"method": method, "instructions": count}]


def test_its_view_is_in_the_database(toy, counts):
    query = "select method, sum(total) from instruction_count group by 1 order by 1"
    assert toy.select(query) == counts


def test_the_workbook_has_a_sheet_for_each_grouping(toy, counts):
    toy.etdb("export", "m.etdb", "book.xlsx")
    book = openpyxl.load_workbook(toy.folder / "book.xlsx")
    assert "Instructions by kind" in book.sheetnames
    assert list(book["Instructions by method"].values)[1:] == [("m", *row) for row in counts]


def test_the_report_has_its_tables(toy, counts):
    toy.etdb("report", "m.etdb")
    found = tables(sections(toy.folder / "report.html")["instructions"])
    assert list(found) == ["By kind", "By method"]
    methods, totals = found["By method"]["columns"]
    assert list(zip(methods["cells"], totals["numbers"], strict=True)) == counts


def test_the_browser_opens_its_table(toy, counts):
    lines = toy.python("-c", BROWSE).splitlines()
    assert lines[2 : 2 + len(counts)] == [f"{method} {count}" for method, count in counts]


@pytest.mark.parametrize("name", questions())
def test_a_registered_question_has_a_method_that_matches_its_options(name):
    question = questions()[name]
    _, *parameters = inspect.signature(getattr(Database, name)).parameters.values()
    parameters = [p for p in parameters if p.name != "progress"]  # The command passes its own.
    defaults = {p.name: None if p.default is p.empty else p.default for p in parameters}
    assert defaults == {each.keyword: each.default for each in question.parameters()}
    positional = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
    assert positional == [each.keyword for each in question.operands]


@pytest.mark.parametrize("name", [name for name, each in questions().items() if each.answer])
def test_a_registered_answer_takes_the_options_as_keywords(name):
    question = questions()[name]
    keywords = {each.keyword for each in question.parameters()}
    assert "name" in keywords
    # This raises if a keyword is not taken, or if another is required.
    inspect.signature(resolve_name(question.answer)).bind("connection", **dict.fromkeys(keywords))


def test_the_declarations_import_no_library():
    code = (
        "import sys; from etdb.questions.registry import questions; questions();"
        "assert not sys.modules.keys() & {'click', 'sqlalchemy', 'numpy', 'pandas', 'rich'}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
