"""Inputs that were once mishandled, each at its smallest."""

import io
import struct

import numpy as np
import pytest

import etdb
from etdb.accuracy.compare.mapping_file import read_mapping
from etdb.ingest.decoding.arrays import read_arrays
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.vela.origins import read_debug_xml
from etdb.ingest.inputs import identify
from tests.fuzz import bad_files as bad
from tests.fuzz.targets import SEEDS
from tests.support.damage import Writer
from tests.support.dumps import block, dump_of, in_backend, timed

HEADER = "{{'descr': {}, 'fortran_order': False, 'shape': {}}}"


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': (",
        HEADER.format("'<f4'", f"({'9' * 5000},)"),
        HEADER.format("'<f4'", (2**63, 2**63)),
        HEADER.format("'<f4'", (-1,)),
        HEADER.format("'f4,,'", (1,)),
        HEADER.format("'O'", (1,)),
    ],
    ids=["unclosed", "digits", "overflow", "negative", "dtype", "pickled"],
)
def test_a_bad_npy_header(header):
    with pytest.raises(FormatError):
        read_arrays(Span.of_bytes(bad.npy(header, bytes(8))))


@pytest.mark.parametrize(("field", "value"), [(6, 255), (8, 1), (10, 99)])
def test_an_npz_of_a_later_version_or_encrypted_or_packed_otherwise(field, value):
    data = bytearray((SEEDS / "input.npz").read_bytes())
    struct.pack_into("<H", data, data.rindex(b"PK\1\2") + field, value)
    with pytest.raises(FormatError):
        read_arrays(Span.of_bytes(bytes(data)))


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_sound_arrays_read_as_numpy_wrote_them(save):
    grid = np.arange(6).reshape(2, 3)
    for array in (grid.T, grid.astype(">f8"), grid > 2, grid[:0], np.array(1.5, "f2")):
        save(buffer := io.BytesIO(), array)
        [read] = read_arrays(Span.of_bytes(buffer.getvalue()))
        assert read.dtype == array.dtype and np.array_equal(read, array)


@pytest.mark.parametrize("escape", [r"\U00999999", r"\UFFFFFFFF"])
def test_a_yaml_escape_that_names_no_character(write, escape):
    with pytest.raises(etdb.InputError):
        read_mapping(write(f'A: {{b: "{escape}"}}'))


def test_a_key_of_very_many_digits_in_velas_xml():
    source = f'<table name="source">id,ext_key\n0,{"9" * 5000}</table>'
    xml = f'<debug>{source}<table name="perf">name,source_id\na,0</table></debug>'
    assert read_debug_xml(xml.encode()) == [("a", None)]


def test_a_log_of_over_a_mebibyte_that_is_mostly_the_rules_of_tables():
    log = (SEEDS / "partition_report.txt").read_bytes() * 1000
    assert identify(Span.of_bytes(log)) == "partition_log"


def test_an_event_whose_length_overflows_is_not_stored_as_negative(db, tmp_path):
    out = Writer()

    def block(end):
        timed = {0: out.CreateString("Method::execute"), 6: ("Uint64", 10), 7: ("Uint64", end)}
        events = out.offsets([out.table({0: out.table(timed)})])
        return out.table({0: out.CreateString("Execute"), 3: events})

    db.load(out.span({1: out.offsets([block(20), block(2**64 - 2**33)])}, b"ED00").read())
    assert db.sql("select duration_ticks from sample").duration_ticks.tolist() == [10]
    db.export(tmp_path / "run.pftrace")


@pytest.mark.parametrize(("start", "iterations"), [(120, 1), (0, 2)])
def test_a_backend_s_event_whose_length_overflows(db, tmp_path, start, iterations):
    def call(start, end):
        around = [timed("DELEGATE_CALL", 110, 190, 0), timed("Method::execute", 100, 200)]
        return block([in_backend("work", start, end), *around])

    db.load(dump_of(call(120, 130), call(start, 2**64 - 2**33)))
    assert len(db.sql("select 1 from iteration")) == iterations
    db.export(tmp_path / "run.pftrace")
