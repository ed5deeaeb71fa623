"""What keeps a large report small, and that the user's later answers are not touched by it."""

import gc

import pandas as pd
import pytest
import sqlalchemy as sa

import etdb
from etdb.diagram.nodes import DiagramNode
from etdb.gc_pause import collector_paused
from etdb.store.texts import equal_texts_shared
from tests.support.cases import files


@pytest.fixture
def in_memory():
    """A database whose one connection outlasts each answer."""
    with etdb.connect(":memory:") as db:
        db.load(*files("control_flow"))
        yield db


def test_equal_texts_are_one_string_only_within_the_block(in_memory):
    twice = sa.text("SELECT 'layers.0.größe', 'layers.0.größe'")
    with in_memory._store.reading() as connection:
        with equal_texts_shared(connection):
            first, second = connection.execute(twice).one()
        assert first == "layers.0.größe"
        assert first is second
        first, second = connection.execute(twice).one()
        assert first is not second


def test_a_report_leaves_the_types_of_later_answers_alone(in_memory, tmp_path):
    before = in_memory.delegation(by="operator")
    in_memory.report(output=tmp_path / "report.html")
    pd.testing.assert_frame_equal(in_memory.delegation(by="operator"), before)


def test_the_graph_is_freed_without_the_collector(in_memory, tmp_path):
    def nodes():
        return sum(type(each) is DiagramNode for each in gc.get_objects())

    with collector_paused():
        before = nodes()
        in_memory.report(output=tmp_path / "report.html")
        assert nodes() == before
