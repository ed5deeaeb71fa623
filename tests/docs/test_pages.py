import re
import runpy

import pytest

from etdb.queries.delegation import DELEGATION_BY
from etdb.queries.latency import LATENCY_BY
from etdb.store import views
from etdb.store.schema import metadata
from tests.docs.pages import DOCS, README, ROOT, SAMPLE, read

PAGES = [README, *DOCS]


@pytest.fixture(scope="module")
def schema_doc():
    return runpy.run_path(str(ROOT / "scripts" / "schema_doc.py"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", read(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    ("page", "groupings"), [("delegation.md", DELEGATION_BY), ("latency.md", LATENCY_BY)]
)
def test_every_grouping_has_a_row(page, groupings):
    text = read(ROOT / "docs" / page)
    assert [by for by in groupings if f"\n| `{by}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in read(README)] == []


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
