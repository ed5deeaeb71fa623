"""What the browser reads, against the answers of the commands."""

import pytest

import etdb
from etdb.browser.page import sections
from etdb.browser.rows import amount, element_line, label
from etdb.ingest.link.runs.summary import write_summary
from etdb.queries.outline.elements import Outline
from etdb.queries.outline.viewpoint import Viewpoint, locate
from etdb.store import Store
from etdb.store import schema as s
from tests.browser.conftest import SAMPLE


def outline_of(path, *wanted):
    with Store(path).reading() as connection:
        return Outline(connection, Viewpoint(*wanted))


def viewpoints(connection, at, fields=Viewpoint._fields):
    if not fields:
        yield at
        return
    choices = locate(connection, at).choices[fields[0]]
    for each in [at.choosing(fields[0], choice) for choice in choices] or [at]:
        yield from viewpoints(connection, each, fields[1:])


def test_every_element_of_every_choice_is_described(zoo):
    with Store(zoo).reading() as connection:
        outlines = [Outline(connection, at) for at in viewpoints(connection, Viewpoint())]
    assert {outline.viewpoint.model for outline in outlines} == set(
        etdb.connect(zoo).models().model
    )
    for outline in outlines:
        for element in outline.elements.values():
            assert sections(outline, element)[0].entries[0].plain.startswith(element.key)
            assert element.key[:20] in element_line(outline, element, label(element), 80).plain


@pytest.mark.parametrize("model", ["cnn", "branches"])
def test_times_are_those_of_the_graph_table(zoo, model):
    outline = outline_of(zoo, model, "run")
    table = etdb.connect(zoo).graph(f"{model}@run", verbose=True).dropna(subset="Mean (ms)")
    timed = {e.name: row.mean_ms for e, row in outline.times.whole.items() if e.parent}
    assert timed == dict(zip(table["Name"], table["Mean (ms)"], strict=True))


def test_layers_rank_as_latency_ranks_them(demo):
    ranked = [name for name in etdb.connect(demo).latency(by="module").module if name[0] != "("]
    outline = outline_of(demo)
    assert [module.path for module in outline.times.own] == ranked
    assert outline.slowest.path == ranked[0]


def test_sources_and_origins_are_those_of_node(demo):
    outline, db = outline_of(demo), etdb.connect(demo)
    assert outline.origins
    for operator in outline.operators_in(outline.root):
        node = db.node(operator.key)
        assert outline.sources[operator] == (node.source, node.code)
        assert tuple(outline.origins.get(operator, ())) == node.origins
        assert operator.backend == (node.backend or "CPU")


def test_operators_that_share_an_event_have_no_time_of_their_own(db, db_path):
    db.load(SAMPLE)
    ids = db.sql("select operator, operator_id from operator_detail where is_linked")
    ids = ids.set_index("operator").operator_id
    conv, relu = "aten_convolution_default_1", "aten_relu_default_1"
    [event] = db.sql(
        f"select event_id from event_operator where operator_id = {ids[conv]}"
    ).event_id
    with db._store.writing() as writer:
        writer.add_keyed(s.event_operator, event_id=event, operator_id=int(ids[relu]))
        write_summary(writer, writer.connection.execute(s.run.select()).one())
    outline = outline_of(db_path)
    for name in (conv, relu):
        operator = outline.elements["operator", name]
        assert "shared" in element_line(outline, operator, label(operator), 80).plain
        [time] = [section for section in sections(outline, operator) if section.title == "Time"]
        assert time.entries[1].row.name == f"{conv} + {relu}"
    assert outline.slowest.key == "backbone.context"


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.4765, "ms", "0.4765"),
        (0.000012, "ms", "0.000012"),
        (0.0, "ms", "0.0000"),
        (123456.78, "ms", "123456.8"),
        (1234567.0, "cycles", "1,234,567"),
        (None, "ms", "-"),
    ],
)
def test_amounts(value, unit, text):
    assert amount(value, unit) == text
