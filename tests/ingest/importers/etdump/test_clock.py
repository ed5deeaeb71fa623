import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etdb.ingest.importers.etdump.clock import WRAP, Clock
from etdb.ingest.records.dump import Block, Dump, EventKey
from tests.support.dumps import block, dump_of, in_backend, timed


def execution(start, lengths, gap=10):
    """Each event's name, instruction, start and end on a clock that does not wrap."""
    events, now = [], start + gap
    for position, length in enumerate(lengths):
        events.append(("layer", position, now + length // 4 + 1, now + length // 2 + 1))
        events.append(("DELEGATE_CALL", position, now, now + length))
        now += length + gap
    return [*events, ("Method::execute", None, start, now)]


def recorded(events, wrap=WRAP):
    return block(
        [
            (in_backend if name == "layer" else timed)(name, start % wrap, end % wrap, position)
            for name, position, start, end in events
        ]
    )


def stored(db):
    query = """select iteration.position, name, offset_ticks, duration_ticks from sample
        join event on event.id = event_id join iteration on iteration.id = iteration_id"""
    return sorted(map(tuple, db.sql(query).to_numpy().tolist()))


def truth(*executions):
    return sorted(
        (number, name, start - events[-1][2], end - start)
        for number, events in enumerate(executions)
        for name, _, start, end in events
    )


def test_wraps_in_a_gap_an_instruction_a_backend_and_between_iterations(db, caplog):
    befores = [5, 20, 45, 115, 300, -7]
    runs = [execution(n * WRAP - before, [100, 100]) for n, before in enumerate(befores, 1)]
    db.load(dump_of(*map(recorded, runs)))
    assert stored(db) == truth(*runs)
    assert "32-bit" not in caplog.text


def test_an_iteration_that_outlasts_the_counter_is_corrected(db, caplog):
    runs = [execution(1000, [3_000_000_000] * 4), execution(50, [100] * 4)]
    db.load(dump_of(*map(recorded, runs)))
    assert stored(db) == truth(*runs)
    assert "1 iteration outlasted the 32-bit counter" in caplog.text


def test_a_long_iteration_on_a_wide_counter_is_left_alone(db, caplog):
    run = execution(1000, [5_000_000_000] * 2)
    db.load(dump_of(recorded(run, wrap=2**64)))
    assert stored(db) == truth(run)
    assert "32-bit" not in caplog.text


def test_instructions_that_overlap_are_not_taken_for_a_turn(db, caplog):
    run = [("DELEGATE_CALL", n, WRAP - 90, WRAP + 90) for n in range(2)]
    run.append(("Method::execute", None, WRAP - 100, WRAP + 100))
    db.load(dump_of(recorded(run)))
    assert stored(db) == truth(run)
    assert "may have wrapped unseen" in caplog.text


@pytest.mark.parametrize("start", [1000, WRAP + 20])
def test_an_event_before_the_outermost_keeps_its_negative_offset(db, start):
    load = [("Program::load", None, start - 90, start - 50)]
    load.append(("Program::load_method", None, start, start + 40))
    run = execution(2 * WRAP - 50, [100])
    db.load(dump_of(recorded(load), recorded(run)))
    assert stored(db) == truth(load, run)


def test_a_backends_narrow_counter_wraps_beside_a_wide_one(db):
    events = [in_backend("layer", WRAP - 3, 4), timed("Method::execute", 9 * WRAP, 9 * WRAP + 50)]
    db.load(dump_of(block(events)))
    assert [duration for *_, duration in stored(db)] == [50, 7]


def test_a_wide_clock_that_is_set_back_is_no_wrap(db, caplog):
    good = execution(9 * WRAP, [100])
    db.load(dump_of(recorded(good, 2**64), block([timed("Method::execute", 500, 400)])))
    assert stored(db) == truth(good)
    assert "left out 1 iteration" in caplog.text


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.integers(0, WRAP - 1),
    st.lists(st.integers(4, WRAP - 1), min_size=1, max_size=5),
    st.integers(0, WRAP // 2 - 1),
)
def test_any_execution_is_recovered(start, lengths, gap):
    events = execution(start, lengths, gap)
    keys = [
        EventKey(0, position or 0, *((None, name) if name == "layer" else (name, None)))
        for name, position, _, _ in events
    ]
    starts, ends = np.array([event[2:] for event in events], np.int64).T
    ticks = [(column % WRAP).astype(np.uint64) for column in (starts, ends)]
    indices = np.arange(len(keys), dtype=np.int32)
    clock = Clock(Dump([Block("Execute", None, 0, len(keys))], keys, indices, *ticks))
    is_span = ticks[0] > 0  # A backend's event that starts at 0 is taken for an amount.
    assert (clock.end - clock.start).tolist() == (ends - starts).tolist()
    assert clock.start[is_span].tolist() == starts[is_span].tolist()
