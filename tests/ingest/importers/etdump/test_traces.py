import pytest
from executorch.devtools import Inspector

from etdb.errors import EtdbError, InputError
from tests.support.cases import files
from tests.support.dumps import allocated, block, dump_of, in_backend, timed, traced_dump


def rows(db, query):
    frame = db.sql(query)
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def test_metadata_stays_with_its_sample(db):
    db.load(traced_dump())
    columns = "iteration, event, pass_number, duration_ticks, content"
    assert rows(db, f"select {columns} from event_metadata order by 1, 3") == [
        [0, "conv", 0, 10, b"\0\xff\0"],
        [0, "conv", 1, 30, b"second"],
        [1, "conv", 1, 30, b"last"],
    ]


def test_metadata_matches_the_inspector(db):
    blocks = [
        block([in_backend(name, 5, 9, metadata=bytes([n, ord(name)])) for name in "ab"])
        for n in range(3)
    ]
    data = dump_of(*blocks)
    db.load(data)
    [upstream] = Inspector(etdump_data=len(data).to_bytes(4, "little") + data).event_blocks
    assert rows(db, "select event, content from event_metadata order by event, iteration") == [
        [event.name, bytes(content)]
        for event in upstream.events
        for content in event.raw_delegate_debug_metadatas
    ]


def test_metadata_and_allocations_beyond_the_first_batch_of_events(db):
    filler = [timed("tick", 1, 2)] * 17_000
    last = [allocated(1, 7), in_backend("late", 3, 4, metadata=b"x")]
    db.load(dump_of(block(filler), block(last, allocators=["arena"])))
    assert rows(db, "select iteration, event, content from event_metadata") == [[1, "late", b"x"]]
    assert rows(db, "select iteration, allocator from run_allocation") == [[1, "arena"]]


def test_allocations_keep_their_allocator_iteration_and_order(db):
    db.load(traced_dump())
    columns = "block_position, position, block_name, iteration, allocator, size_bytes"
    assert rows(db, f"select {columns} from run_allocation order by 1, 2") == [
        [0, 0, "Setup", None, "planned", 10],
        [0, 1, "Setup", None, None, 20],
        [1, 0, "Execute", 0, "temp", 64],
        [1, 1, "Execute", 0, "method", 2**40],
        [2, 0, "Execute", 1, "temp", 64],
        [2, 1, "Execute", 1, "method", 2**40],
    ]


def test_a_dump_of_allocations_alone_is_a_run_without_latency(db):
    db.load(dump_of(block([allocated(1, 8)], allocators=["arena"])), model="m", run="memory")
    assert rows(db, "select run, allocator from run_allocation") == [["memory", "arena"]]
    with pytest.raises(EtdbError):
        db.latency("m@memory")


def test_an_impossible_size_is_refused(db):
    with pytest.raises(InputError, match="allocation of 9,223,372,036,854,775,808 bytes"):
        db.load(dump_of(block([allocated(1, 2**63)])))


def test_they_go_with_their_run_and_cost_other_runs_nothing(db):
    counts = "select (select count(*) from sample_metadata), (select count(*) from allocation)"
    db.load(*files("cnn_xnnpack"))
    db.load(traced_dump(), model="m", run="traced")
    assert rows(db, counts) == [[3, 6]]
    db.remove("m@traced")
    assert rows(db, counts) == [[0, 0]]
