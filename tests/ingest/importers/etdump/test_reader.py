import numpy as np
import pytest
from executorch.devtools.etdump import schema_flatcc as schema
from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)

from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.etdump.reader import read_dump
from etdb.ingest.records.dump import Block
from tests.support.cases import DATA
from tests.support.damage import Writer, assert_cuts_are_refused, read_mutants

DAMAGED = DATA / "multi_output_half/extra/damaged.etdp"
STEPPED = DATA.glob("backends/method_step/*")  # Their blocks are split: see test_steps.py.
DUMPS = sorted(set(DATA.rglob("*.etdp")) - {DAMAGED, *STEPPED})
WITH_VALUES = DATA / "multi_output/run.etdp"


def contents(dump):
    keys = [dump.keys[index] for index in dump.key_index]
    samples = list(zip(keys, dump.start.tolist(), dump.end.tolist(), strict=True))
    return [(b.name, b.bundled_input, samples[b.first : b.end]) for b in dump.blocks]


def upstream_contents(dump):
    def sample(event):
        number = None if event.delegate_debug_id_int == -1 else event.delegate_debug_id_int
        identifier = event.delegate_debug_id_str or number
        key = event.chain_index, event.instruction_id, event.name or None, identifier
        return key, event.start_time, event.end_time

    return [
        (
            run.name,
            None if run.bundled_input_index == -1 else run.bundled_input_index,
            [sample(event.profile_event) for event in run.events or [] if event.profile_event],
        )
        for run in dump.run_data
    ]


def profile(name, number=-1, text=None):
    event = schema.ProfileEvent(name, 0, 3, number, text, None, 5, 2**64 - 1)
    return schema.Event(event, None, None)


def serialized(*runs):
    return serialize_to_etdump_flatcc(schema.ETDumpFlatCC(0, list(runs)))


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: str(path.relative_to(DATA)))
def test_real_dumps_match_upstream(path):
    dump = read_dump(Span.of_file(path))
    data = path.read_bytes()
    theirs = deserialize_from_etdump_flatcc(data, size_prefixed=data[8:12] == b"ED00")
    assert contents(dump) == upstream_contents(theirs)
    assert list(dict.fromkeys(dump.key_index.tolist())) == list(range(len(set(dump.keys))))


def test_the_python_serializers_dumps_are_normalised():
    allocation = schema.Event(None, schema.AllocationEvent(1, 64), None)
    events = [profile("op"), profile("op", -1, ""), allocation, profile("", 0), profile(None, 0)]
    events += [profile(None, 7, "7"), profile(None, -1, "7"), profile(None, 7)]
    data = serialized(
        schema.RunData("Empty", -1, None, None),
        schema.RunData("Execute", 0, [schema.Allocator("arena")], events),
    )
    dump = read_dump(Span.of_bytes(data))
    assert dump.blocks == [Block("Empty", None, 0, 0), Block("Execute", 0, 0, 7)]
    assert dump.keys == [(0, 3, "op", None), (0, 3, None, 0), (0, 3, None, "7"), (0, 3, None, 7)]
    assert dump.key_index.tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert dump.end.tolist() == [2**64 - 1] * 7


def test_padding_after_a_dump_is_ignored():
    data = WITH_VALUES.read_bytes()
    padded = read_dump(Span.of_bytes(data + b"\xaa" * 1001))
    assert contents(padded) == contents(read_dump(Span.of_bytes(data)))


def written(sizes, allocators_slot=2, events_slot=3):
    """A dump with blocks of these sizes, whose samples start at 0, 1, 2 and so on."""
    out = Writer()
    names = [out.CreateString(name) for name in ("even", "odd")]
    runs = []
    for end, size in zip(np.cumsum(sizes).tolist(), sizes, strict=True):
        profiles = [out.table({0: names[n % 2], 6: ("Uint64", n)}) for n in range(end - size, end)]
        fields = {
            0: out.CreateString("Execute"),
            allocators_slot: out.offsets([out.table({0: names[0]})]),
            events_slot: out.offsets([out.table({0: event}) for event in profiles]),
        }
        runs.append(out.table(fields))
    return out.span({1: out.offsets(runs)}, b"ED00")


def test_more_blocks_and_events_than_fit_in_a_batch():
    sizes = [0, 2, 1] * 200 + [17_000, 0, 3]
    dump = read_dump(written(sizes))
    assert [block.end - block.first for block in dump.blocks] == sizes
    assert dump.start.tolist() == list(range(sum(sizes)))
    assert (dump.key_index == dump.start % 2).all()


def test_the_layout_of_release_0_1_is_detected():
    old = read_dump(written([0, 3, 2], allocators_slot=1, events_slot=2))
    assert len(old.start) == 5
    assert contents(old) == contents(read_dump(written([0, 3, 2])))


def test_allocators_are_not_taken_for_the_events_of_release_0_1():
    data = serialized(schema.RunData("Default", 4, [schema.Allocator("arena")], None))
    assert read_dump(Span.of_bytes(data)).blocks == [Block("Default", 4, 0, 0)]


def test_a_dump_without_blocks_says_why():
    with pytest.raises(FormatError, match=r"holds no events.*event tracer"):
        read_dump(Span.of_bytes(serialized()))


def test_a_dump_damaged_by_half_precision_logging_says_so():
    with pytest.raises(FormatError, match="float16 or bfloat16"):
        read_dump(Span.of_file(DAMAGED))


def test_a_damaged_logged_value_is_refused():
    sizes = np.array([11, 13], "<i8").tobytes()
    out = Writer()
    tensor = out.table({1: out.CreateNumpyVector(np.frombuffer(sizes, "<i8"))})
    value = out.table({2: out.table({0: out.offsets([tensor])})})
    run = out.table({3: out.offsets([out.table({2: out.table({2: value})})])})
    data = out.span({1: out.offsets([run])}, b"ED00").read()
    assert len(read_dump(Span.of_bytes(data)).blocks) == 1
    with pytest.raises(FormatError, match="does not hold"):
        read_dump(Span.of_bytes(data.replace(b"\2\0\0\0" + sizes, b"\3\0\0\0" + sizes)))


def test_shared_events_cannot_make_a_small_dump_huge():
    out = Writer()
    run = out.table({3: out.offsets([out.table({0: out.table({})})] * 5000)})
    with pytest.raises(FormatError, match="far more data"):
        read_dump(out.span({1: out.offsets([run] * 5000)}, b"ED00"))


def test_cut_dumps_are_refused():
    data = WITH_VALUES.read_bytes()
    assert_cuts_are_refused(read_dump, data)
    unprefixed = serialize_to_etdump_flatcc(deserialize_from_etdump_flatcc(data))
    assert_cuts_are_refused(read_dump, unprefixed)


@pytest.mark.parametrize("path", [WITH_VALUES, DATA / "renamed_method/run.etdp"])
def test_mutated_dumps_are_refused_or_consistent(path):
    for dump in read_mutants(read_dump, path.read_bytes()):
        assert sum(len(samples) for _, _, samples in contents(dump)) == len(dump.start)
