import re
import runpy

import pytest

from etdb.queries.delegation import DELEGATION_BY
from etdb.queries.latency import LATENCY_BY
from etdb.queries.memory import MEMORY_BY
from etdb.queries.size import SIZE_BY
from etdb.store import views
from etdb.store.schema import metadata
from tests.docs.pages import DOCS, README, ROOT, SAMPLE, first_column, read, sections

PAGES = [README, *DOCS]


@pytest.fixture(scope="module")
def schema_doc():
    return runpy.run_path(str(ROOT / "scripts" / "schema_doc.py"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", read(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    ("page", "section", "groupings"),
    [
        ("delegation.md", "Groupings", DELEGATION_BY),
        ("latency.md", "Groupings", LATENCY_BY),
        ("size.md", "File size", SIZE_BY),
        ("memory.md", "Working memory", MEMORY_BY),
    ],
)
def test_every_grouping_has_a_row(page, section, groupings):
    text = sections(ROOT / "docs" / page)[section]
    assert sorted(first_column(text, "`--by`")) == sorted(groupings)


def test_the_sql_page_lists_exactly_the_views():
    listed = first_column(read(ROOT / "docs" / "sql.md"), "View")
    assert sorted(listed) == sorted(views.view_names())


def test_the_sql_page_lists_exactly_the_values_of_grouped_by(db):
    db.load(SAMPLE)
    listed = first_column(read(ROOT / "docs" / "sql.md"), "`grouped_by`")
    assert set(listed) == set(db.sql("select grouped_by from latency").grouped_by)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_page_is_listed_in_the_readme_or_in_its_folder_s_page():
    for page in DOCS:
        index = README if page.parent.name == "docs" else page.parent.with_suffix(".md")
        assert f"({page.relative_to(index.parent).as_posix()})" in read(index), page.name


def test_the_schema_page_is_current(schema_doc):
    assert read(schema_doc["PAGE"]) == schema_doc["page"](), "run `make schema`"


def test_the_schema_page_has_every_table_and_view_once(schema_doc):
    described = re.findall(r"^### `(\w+)`$", schema_doc["page"](), flags=re.MULTILINE)
    assert sorted(described) == sorted([*metadata.tables, *views.view_names()])


def test_every_column_of_a_view_is_described(db):
    db.load(SAMPLE / "run.etdp")
    for view in views.view_names():
        described = [name for name, _ in views.view_columns(view)]
        assert described == list(db.sql(f"select * from {view} limit 0").columns), view
