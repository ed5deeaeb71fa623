"""What the browser reads, against the answers of the commands."""

import pytest
from rich.text import Text

import etdb
from etdb.browser.page import sections
from etdb.browser.rows import amount, element_line, heading_line, label
from etdb.browser.search import SearchIndex
from etdb.ingest.link.runs.summary import write_summary
from etdb.queries.outline.elements import Outline
from etdb.queries.outline.viewpoint import Viewpoint, locate
from etdb.store import Store
from etdb.store import schema as s
from tests.browser.conftest import SAMPLE
from tests.support.cases import files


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
    totals = outline.times.total.items()
    timed = {e.name: row.mean_ms for e, row in totals if e.kind in ("module", "operator")}
    assert timed == dict(zip(table["Name"], table["Mean (ms)"], strict=True))


def test_layers_rank_as_latency_ranks_them(demo):
    table = etdb.connect(demo).latency(by="module")
    with_own_time = table[(table.max_ms > 0) | table.resolution_ms.notna()]
    ranked = [name for name in with_own_time.module if name[0] != "("]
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


def share_event(db, owner, other):
    """Load the sample, with the event of one operator timing another too."""
    db.load(SAMPLE)
    ids = db.sql("select operator, operator_id from operator_detail where is_linked")
    ids = ids.set_index("operator").operator_id
    query = f"select event_id from event_operator where operator_id = {ids[owner]}"
    with db._store.writing() as writer:
        for event in writer.connection.exec_driver_sql(query).scalars().all():
            writer.add_keyed(s.event_operator, event_id=event, operator_id=int(ids[other]))
        write_summary(writer, writer.connection.execute(s.run.select()).one())


def time_text(outline, element):
    [time] = [section for section in sections(outline, element) if section.title == "Time"]
    return " ".join(entry.plain for entry in time.entries if isinstance(entry, Text))


def test_a_module_that_is_timed_in_part_has_a_lower_bound(db, db_path):
    share_event(db, "aten_convolution_default_2", "aten_linear_default")
    outline = outline_of(db_path)
    backbone, conv = (outline.elements["module", m] for m in ("backbone", "backbone.refine.conv"))
    known = db.sql(
        "select sum(duration_ms) as ms from event_sample"
        " join event_operator using (event_id) join operator_detail d using (operator_id)"
        " where d.module like 'backbone.%' and d.module != 'backbone.refine.conv'"
        " and event_id in (select id from event where is_part) group by iteration"
    )
    assert outline.times.total[backbone].p50_ms == pytest.approx(known.ms.median())
    line = element_line(outline, backbone, label(backbone), 80).plain
    assert f"≥{known.ms.median():.4f}" in line
    assert f"at least {known.ms.median():.4f} ms" in time_text(outline, backbone)
    assert "a lower bound: 1 operator in it is untimed" in time_text(outline, backbone)
    assert "aten.convolution.default" in time_text(outline, backbone)
    assert outline.times.slowest_first(outline.root.elements)[0] is backbone
    assert time_text(outline, conv).startswith("unknown: 1 operator")
    stem = outline.elements["module", "stem"]
    assert "≥" not in element_line(outline, stem, label(stem), 80).plain
    found = SearchIndex(outline).elements
    assert found.index(backbone) < found.index(stem)
    assert found.index(outline.type_of(backbone)) < found.index(outline.type_of(stem))


def test_a_branch_has_the_time_of_its_operators(zoo):
    outline = outline_of(zoo, "branches")
    times = etdb.connect(zoo).latency("branches", by="operator")
    inside = times[times.operator.str.startswith("submodule_2/")]
    branch = outline.elements["branch", "submodule_2"]
    assert len(inside) == 2
    assert outline.times.total[branch].mean_ms == pytest.approx(inside.mean_ms.sum())
    assert branch not in outline.times.left_out


def test_operators_that_share_an_event_have_no_time_of_their_own(db, db_path):
    conv, relu = "aten_convolution_default_1", "aten_relu_default_1"
    share_event(db, conv, relu)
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


def test_shares_are_those_of_the_medians(zoo):
    outline = outline_of(zoo, "branches")
    table = etdb.connect(zoo).latency("branches", by="operator").set_index("operator")
    for operator, row in outline.times.total.items():
        if operator.kind == "operator" and row.p50_ms:
            assert outline.times.share(row) == pytest.approx(table.typical_share_pct[operator.name])
    slow_once = outline.elements["operator", "aten_sum_dim_int_list"]
    assert table.share_pct[slow_once.name] > 40
    assert "6.5% of the method" in time_text(outline, slow_once)


def test_a_time_below_the_resolution_is_not_shown_as_0(zoo):
    outline = outline_of(zoo, "branches")
    linear = outline.elements["operator", "aten_linear_default"]
    assert "<0.001" in element_line(outline, linear, label(linear), 80).plain
    for element in (linear, outline.type_of(linear), linear.parent):
        assert "<0.001 ms" in time_text(outline, element)
        assert "0.0000 " not in time_text(outline, element)
    assert "cannot be tied to a layer" in time_text(outline, linear)


def test_one_iteration_is_not_called_a_median(db, db_path):
    db.load(*files("multi_output"))
    outline = outline_of(db_path)
    assert "p50" not in heading_line(outline, "", 80).plain
    assert "median" not in time_text(outline, outline.root)
    assert "ran only once" in time_text(outline, outline.root)
