"""Whatever the record's delegate map holds, it only adds to what is known without it."""

import json

import pytest
import sqlalchemy as sa
from hypothesis import example, given, settings
from hypothesis import strategies as st

import etdb
from etdb.ingest.backends import BACKENDS
from etdb.ingest.link.facts import Step
from etdb.ingest.link.runs.delegates import split_call
from etdb.ingest.link.runs.events import read_events
from etdb.ingest.records.ops import Op
from etdb.store import schema as s
from tests.support.recordings import inner, one_call

CALL_TICKS = 1000
#: In the styles of the backends, so that each finds some to link by itself.
NAMES = [
    "0",
    "1",
    "x:relu",
    "relu_1:OpId_7",
    "Clamp (NC) #1",
    json.dumps({"kernel_name": "nchw_to_image_float", "dispatch_id": 0}),
]
OPERATORS = [Op(handle, f"relu_{handle}", "aten.relu.default", handle, 0) for handle in (1, 2, 3)]

spans = st.lists(
    st.tuples(st.integers(0, 8), st.integers(0, 6)).map(lambda p: (100 * p[0], 100 * p[1])),
    min_size=len(NAMES),
    max_size=len(NAMES),
)
#: The handles 4 and 5 are no operator's.
maps = st.dictionaries(
    st.sampled_from([*NAMES, "relu_1@0"]), st.sets(st.integers(1, 5), max_size=2)
)


class Call:
    """A stored delegate call, whose events can be moved about."""

    def __init__(self, writer):
        self.connection = writer.connection
        self.run = self.connection.execute(sa.select(s.run)).one()
        self.events = [e for e in read_events(writer, self.run) if e.kind == "backend"]
        self.spans = {}

    def place(self, spans):
        for event, (start, length) in zip(self.events, spans, strict=True):
            self.spans[event.id] = start, length
            change = s.sample.update().where(s.sample.c.event_id == event.id)
            self.connection.execute(change.values(offset_ticks=start, duration_ticks=length))

    def links(self, backend, handles):
        step = Step(0, "delegate", backend=backend, handles=[1, 2, 3], event_handles=handles)
        return split_call(self.connection, self.run, self.events, step, OPERATORS).links

    def fits(self, links):
        return sum(self.spans[id_][1] for id_ in links) <= CALL_TICKS

    def contains(self, outer, inner):
        (start, length), (inner_start, inner_length) = self.spans[outer], self.spans[inner]
        return start <= inner_start and inner_start + inner_length <= start + length


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    with etdb.connect(tmp_path_factory.mktemp("map") / "call.etdb") as db:
        events = [inner(name, 1_000_000, 1_000_001) for name in NAMES]
        db.load(one_call(events, length=CALL_TICKS, iterations=1))
        with db._store.writing() as writer:
            yield Call(writer)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(spans=spans, handles=maps)
@example(  # The mapped events overlap and outlast the call, and those within them do not.
    spans=[(0, 600), (300, 600), (0, 100), (700, 100), (0, 0), (0, 0)], handles={"0": {1}, "1": {2}}
)
def test_a_map_never_gives_less_than_none(call, spans, handles):
    call.place(spans)
    for backend in (*BACKENDS, "NewBackend"):
        without, with_map = call.links(backend, {}), call.links(backend, handles)
        if not call.fits(without):
            continue  # None of these events would be counted.
        assert call.fits(with_map) or not without
        for id_, link in without.items():
            if link.operators or link.is_conversion:
                assert with_map[id_] == link
            elif id_ not in with_map:
                assert any(o.operators and call.contains(at, id_) for at, o in with_map.items())


@pytest.mark.parametrize(
    ("handles", "linked"),
    [
        ({"0": {1}, "1": {2, 3}}, [[1], [2, 3]]),
        ({"0": {1}, "1": set()}, [[1], []]),
        ({"relu_1@0": {1}}, [[], []]),
        ({"0": {1}, "1": {9}}, [[], []]),
    ],
)
def test_an_unknown_backend_s_map_is_used_only_if_its_handles_fit(call, handles, linked):
    call.place([(100 * number, 100) for number in range(len(NAMES))])
    links = list(call.links("NewBackend", handles).values())
    assert len(links) == len(NAMES)
    assert [[op.handle for op in link.operators] for link in links[:2]] == linked


def test_a_foreign_handle_in_a_trusted_map_costs_one_event(call):
    call.place([(100 * number, 100) for number in range(len(NAMES))])
    first, second, *_ = call.links("NeutronBackend", {"0": {1}, "1": {9}}).values()
    assert (first.operators, second.operators) == (OPERATORS[:1], ())
