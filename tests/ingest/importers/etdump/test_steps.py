"""Inferences that were run with `Method::step`, as the real aarch64 runtime records them.

Each dump is of the case `control_flow`. `stepped` takes the branches true, false and true, and then
stops inside a loop; `executed` has the first three with `Method::execute`.
"""

from dataclasses import replace
from unittest.mock import patch

import pytest
from executorch.devtools.etdump import schema_flatcc as schema
from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)

import etdb
from etdb.ingest.importers.etdump import patterns, steps
from tests.support.cases import DATA, files

STEPS = DATA / "backends" / "method_step"
MODEL = files("control_flow", "model.etrecord", "model.pte")
VALUES = """
select tensor.name, dtype, shape, literal, mean_value, role, logged_value.operator_id
from tensor join logged_value on tensor_id = tensor.id join iteration on iteration.id = iteration_id
join run on run.id = run_id where run.name = '{}' and iteration.position <= 3 order by tensor.id
"""


def counts(db):
    query = "select method_name from iteration join pattern on pattern.id = pattern_id"
    return db.sql(f"{query} where kind = 'execute'").method_name.value_counts().to_dict()


@pytest.fixture(scope="module")
def inferences():
    """The profile events of each inference in `stepped`."""
    dump = deserialize_from_etdump_flatcc((STEPS / "stepped.etdp").read_bytes())
    inferences = [[]]
    for event in filter(None, (event.profile_event for event in dump.run_data[-1].events)):
        if event.chain_index >= 0:
            previous = inferences[-1][-1] if inferences[-1] else None
            if previous and previous.instruction_id > 0 == event.instruction_id:
                inferences.append([])
            inferences[-1].append(event)
    return inferences


def dump_of(*events):
    """One block of profile and allocation events."""
    wrapped = [
        schema.Event(each, None, None)
        if isinstance(each, schema.ProfileEvent)
        else schema.Event(None, each, None)
        for each in events
    ]
    block = schema.RunData("Default", -1, [schema.Allocator("pool")], wrapped)
    return serialize_to_etdump_flatcc(schema.ETDumpFlatCC(0, [block]))


def test_each_inference_is_an_iteration_that_takes_the_sum_of_its_steps(db, inferences):
    db.load(*MODEL, STEPS / "stepped.etdp")
    methods = db.latency(by="method")
    assert methods[["method", "count"]].to_numpy().tolist() == [["forward", 3], ["(unfinished)", 1]]
    assert methods.load_ms.notna().tolist() == [True, False]
    stepped = [[e for e in own if e.name == "Method::step"] for own in inferences]
    times = [sum(e.end_time - e.start_time for e in own) / 1e6 for own in stepped[:3]]
    figures = methods.loc[0, ["coldstart_ms", "mean_ms", "min_ms"]].tolist()
    assert figures == pytest.approx([times[0], sum(times) / 3, min(times)])
    starts = db.sql("select start_ticks from iteration order by position").start_ticks
    assert starts.tolist()[1:] == [own[0].start_time for own in stepped]


def test_stepping_gives_the_operators_and_values_that_executing_does(db):
    db.load(*MODEL, STEPS / "stepped.etdp", STEPS / "executed.etdp", model="m")
    stepped, executed = (db.sql(VALUES.format(run)) for run in ("stepped", "executed"))
    assert len(executed) > 40
    assert executed.name.str.contains("/output/").sum() == 3
    assert stepped.equals(executed)
    stepped, executed = (
        db.latency(f"m@{run}", by="event", method="forward") for run in ("stepped", "executed")
    )
    stepped, executed = (
        sorted(own[["instruction", "name", "count"]].dropna().to_numpy().tolist())
        for own in (stepped, executed)
    )
    assert stepped == executed


def test_a_dump_alone_shows_which_inference_stopped_early(db):
    db.load(STEPS / "stepped.etdp", model="m")
    assert counts(db) == {"(unknown method)": 3, "(unfinished)": 1}
    db.load(*MODEL, model="m")
    assert counts(db) == {"forward": 3, "(unfinished)": 1}


def test_steps_and_whole_executions_of_a_method_are_pooled(db):
    db.load(*MODEL, STEPS / "mixed.etdp")
    assert counts(db) == {"forward": 4}


def test_the_only_inference_may_stop_early_but_must_be_of_this_model(db):
    db.load(*MODEL, STEPS / "begun.etdp")
    assert counts(db) == {"(unfinished)": 1}
    db.load(*files("multi_output", "model.pte"), model="other")
    with pytest.raises(etdb.MismatchError, match="instruction 0"):
        db.load(STEPS / "begun.etdp", model="other")


@pytest.mark.parametrize("model", [MODEL, []])
@pytest.mark.parametrize("length", [20, 5, 3, 9, 11, 13, -1])
@pytest.mark.matrix
def test_a_last_inference_that_stops_or_fails_anywhere_is_kept_apart(db, inferences, model, length):
    db.load(*model, dump_of(*inferences[0], *inferences[1], *inferences[2][:length]))
    assert counts(db) == {"forward" if model else "(unknown method)": 2, "(unfinished)": 1}


def test_a_failure_in_the_first_step_is_not_added_to_the_inference_before(db, inferences):
    db.load(*MODEL, dump_of(*inferences[0], *inferences[1][:2]))
    assert counts(db) == {"forward": 1, "(unfinished)": 1}


def test_a_runtime_that_times_only_the_steps(db, inferences):
    db.load(*MODEL, dump_of(*(e for own in inferences for e in own if e.name == "Method::step")))
    assert counts(db) == {"forward": 3, "(unfinished)": 1}


def test_steps_that_lack_their_start_are_no_iteration_of_the_method(db, inferences):
    db.load(*MODEL, dump_of(*(e for e in inferences[0] if e.instruction_id > 2), *inferences[1]))
    assert counts(db) == {"forward": 1, "(unfinished)": 1}


def test_a_counter_that_wraps_between_steps(db, inferences):
    events = [*inferences[1], *inferences[2]]
    shift = 2**32 - events[20].start_time
    wrapped = [
        replace(e, start_time=(e.start_time + shift) % 2**32, end_time=(e.end_time + shift) % 2**32)
        for e in events
    ]
    db.load(dump_of(*events), model="plain")
    db.load(dump_of(*wrapped), model="wrapped")
    samples = db.sql("select offset_ticks, duration_ticks from sample order by event_id, 1, 2")
    plain, wrapped = samples.to_numpy().reshape(2, -1).tolist()
    assert plain == wrapped


def test_an_allocation_belongs_to_the_inference_that_made_it(db, inferences):
    first, second = (schema.AllocationEvent(1, size) for size in (16, 32))
    db.load(dump_of(*inferences[0][:4], first, *inferences[0][4:], second, *inferences[1]))
    query = "select i.position from allocation join iteration i on i.id = iteration_id"
    assert db.sql(f"{query} order by size_bytes").position.tolist() == [0, 1]


def test_outputs_that_are_numbers_are_not_taken_for_the_last_instruction_s(db):
    """This dump is of one delegate call, twice, in a method that returns 3, its result and 0.5."""
    db.load(STEPS / "scalars.etdp")
    values = db.sql("select name, literal from tensor order by id").fillna("").to_numpy().tolist()
    one = [["0/0", ""], ["0/1", ""], ["output/0", "3"], ["output/1", ""], ["output/2", "0.5"]]
    assert values == [[f"{number}/{name}", text] for number in (1, 2) for name, text in one]


def test_steps_that_the_first_format_stored_as_one_iteration_are_no_method_s_time(db):
    """That format gave each step its instruction, and left it in the block of the method's load."""

    def classify(key, calls):
        if key.name == "Method::step":
            return patterns.DumpEvent(key.name, "other", key.instruction)
        return real(key, calls)

    real = patterns._classify
    with patch.object(steps, "split_inferences"), patch.object(patterns, "_classify", classify):
        db.load(STEPS / "stepped.etdp", model="m")
    db.load(*MODEL, model="m")
    assert counts(db) == {"(several inferences)": 1}
