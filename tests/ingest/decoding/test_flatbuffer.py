import numpy as np
import pytest

from etdb.ingest.decoding.flatbuffer import F64, I32, I64, U64, root_table
from etdb.ingest.decoding.flatbuffer_columns import Buffer, Texts
from etdb.ingest.decoding.span import FormatError, Span
from tests.support.damage import Writer


def sample():
    out = Writer()
    return out.span(
        {
            0: out.CreateString(b"caf\xc3\xa9\0 \xff"),
            1: ("Uint64", 2**64 - 1),
            2: ("Float64", 0.25),
            3: out.CreateNumpyVector(np.array([-1, 2**40])),
            4: out.CreateByteVector(b"abc"),
            6: out.offsets([out.table({0: ("Int32", n)}) for n in (7, 8)]),
        }
    )


def read_sample(span):
    root = root_table(span)
    numbers = root.integer(1, U64), root.real(2, F64), root.integers(3, I64)
    children = [table.integer(0, I32) for table in root.tables(6)]
    return root.string(0), numbers, root.blob(4).read(), children


def test_fields_read_as_written():
    assert read_sample(sample()) == ("café \ufffd", (2**64 - 1, 0.25, (-1, 2**40)), b"abc", [7, 8])


@pytest.mark.parametrize("slot", [5, 99])
def test_absent_fields_read_as_defaults(slot):
    root = root_table(sample())
    assert (root.has(slot), root.integer(slot, I32, -1), root.table(slot)) == (False, -1, None)
    assert (root.string(slot), root.integers(slot, I32), root.tables(slot)) == ("", (), [])
    with pytest.raises(FormatError, match="a part is missing"):
        root.required(slot, "a part")


def test_a_span_does_not_reach_the_bytes_beyond_it():
    whole = sample()
    for size in range(whole.size):
        with pytest.raises(FormatError, match="cut short"):
            read_sample(whole.part(0, size))


def test_a_vtable_before_the_start_is_refused():
    span = Span.of_bytes(b"\4\0\0\0" + b"\x08\0\0\0" + b"\4\0\4\0")  # Not counted from the end.
    with pytest.raises(FormatError):
        root_table(span)
    with pytest.raises(FormatError):
        Buffer(span).root()


def test_shared_offsets_exhaust_the_budget():
    out = Writer()
    table = out.table({})
    for _ in range(12):
        table = out.table({0: out.offsets([table] * 10)})
    span = out.span({0: out.offsets([table])})

    def walk(table):
        for child in table.tables(0):
            walk(child)

    def walk_columns(tables):
        for _, children in tables.table_vectors(0).batches():
            walk_columns(children)

    with pytest.raises(FormatError, match="far more data"):
        walk(root_table(span))
    with pytest.raises(FormatError, match="far more data"):
        walk_columns(Buffer(span).root())


def test_columns_run_across_vectors_and_batches():
    groups = [[], ["a", "bb", "", "a", "ab"], [], [None], ["bb", "a\0b", "x" * 99]]
    out = Writer()

    def item(name):
        return out.table({} if name is None else {0: out.CreateString(name), 2: ("Int32", 5)})

    parents = [out.table({0: out.offsets([item(name) for name in names])}) for names in groups]
    [(_, tables)] = Buffer(out.span({0: out.offsets(parents)})).root().table_vectors(0).batches()
    texts = Texts()
    rows = []
    for owners, items in tables.table_vectors(0).batches(2):
        numbers = texts.numbers(items.strings(0))
        rows += zip(owners, numbers, items.scalars(2, I32, -1), strict=True)
    assert [(owner, texts.decoded()[text], value) for owner, text, value in rows] == [
        (owner, (name or "").replace("\0", ""), -1 if name is None else 5)
        for owner, names in enumerate(groups)
        for name in names
    ]


@pytest.mark.parametrize("shift", [0, 1, 4])
def test_many_strings_of_any_length_keep_their_text(shift):
    names = ["x" * length for length in range(120)] * 5 + ["é\0", "xy", "x\0x", "last"]
    out = Writer()
    items = [out.table({0: out.CreateString(name)}) for name in reversed(names)][::-1]
    data = out.span({0: out.offsets(items)}).read()
    span = Span(bytes(shift) + data, shift, len(data))
    texts, numbers = Texts(), []
    for _, batch in Buffer(span).root().table_vectors(0).batches(400):
        numbers += texts.numbers(batch.strings(0)).tolist()
    decoded = texts.decoded()
    assert [decoded[number] for number in numbers] == [name.replace("\0", "") for name in names]


@pytest.mark.parametrize("offset", range(8))
@pytest.mark.parametrize("step", [1, 8], ids=["unaligned", "aligned"])
def test_values_are_gathered_up_to_the_last_byte(offset, step):
    data = bytes(range(64))
    buffer = Buffer(Span(data, offset, len(data) - offset))
    starts = np.arange(8, 57, step)
    wanted = [int.from_bytes(data[start : start + 8], "little") for start in starts]
    assert buffer.gather(U64, starts - offset).tolist() == wanted
    with pytest.raises(FormatError, match="bytes that it does not hold"):
        buffer.gather(U64, starts + step - offset)
