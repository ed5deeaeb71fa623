"""Arm's programs and .tosa files as they were saved, against Vela's own output."""

import struct
from itertools import permutations

import numpy as np
import pytest

from etdb.errors import CheckError, ConflictError, InputError, UsageError
from etdb.ingest.backends import backend_named
from etdb.ingest.backends.arm.tosa_reader import read_tosa
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.importers.tosa import TosaImporter
from tests.support.cases import DATA
from tests.support.damage import Writer, read_mutants

CNN, SELECT = DATA / "arm_cnn_u55", DATA / "arm_select_tosa_int"
PROGRAM = CNN / "model.pte"
TAG0, TAG1 = sorted(CNN.glob("extra/arm/*.tosa"))
TAGS = ("tag1", "tag0")  # In the order in which the program calls them.


def delegates(path):
    return read_program(Span.of_file(path)).methods[0].delegates


def stream(**blocks):
    blocks = {"vela_bin_stream": b"", **blocks, "vela_end_stream": b""}
    return Span.of_bytes(
        b"".join(
            struct.pack("<16sI12x", name.encode(), len(data)) + data + bytes(-len(data) % 16)
            for name, data in blocks.items()
        )
    )


def test_sections_and_scratch_are_what_vela_wrote(db):
    db.load(PROGRAM)
    stored = db.sql("select scratch_bytes from delegate order by position").scratch_bytes
    for tag, delegate, scratch in zip(TAGS, delegates(PROGRAM), stored, strict=True):
        sections = backend_named(delegate.backend).sections(delegate.blob)
        assert b"".join(span.read() for _, span in sections) == delegate.blob.read()
        with np.load(next(CNN.glob(f"extra/vela_{tag}/*.npz"))) as vela:
            assert dict(sections)["commands"].read() == vela["cmd_data"].tobytes()
            assert dict(sections)["weights"].read() == vela["weight_data"].tobytes()
            assert scratch == vela["scratch_shape"][0]


def test_an_early_stream_holds_its_scratch_area():
    blob, backend = stream(cmd_data=b"abc", scratch_data=bytes(40)), backend_named("ArmBackend")
    assert backend.scratch_bytes(blob) == dict(backend.sections(blob))["scratch"].size == 40
    flags = {"compile_flags": b"--accelerator-config=ethos-u55-64 --output-format=raw"}
    assert backend.target(flags, blob) == "ethos-u55-64"


def test_the_key_of_external_weights_is_not_counted_as_weights():
    data = bytearray(stream(weight_data=b"k" * 64).read())
    data[32 + 20] = 1
    sections = backend_named("EthosUBackend").sections(Span.of_bytes(bytes(data)))
    assert [(name, span.size) for name, span in sections] == [("headers", len(data))]


def test_delegates_show_their_target_and_compile_specs(db):
    db.load(PROGRAM)
    table = db.delegation(by="delegate")
    assert list(table.target) == ["ethos-u55-128"] * 2
    assert "output_format=vela; " in table.compile_specs[0]


def test_a_compile_spec_that_is_not_text_is_hex(db):
    db.load(PROGRAM.read_bytes().replace(b"ethos-u55-128", b"\x04\0\0\0\xff" + bytes(8)))
    specs = db.sql("select content, is_hex from compile_spec where name = 'target'")
    assert specs.to_numpy().tolist() == [["04000000ff" + "00" * 8, 1]] * 2


@pytest.mark.parametrize("order", list(permutations([PROGRAM, TAG0, TAG1])))
def test_files_are_tied_to_their_delegates_in_any_order(db, order):
    for path in order:
        db.load(path, model="m")
    assert list(db.delegation(by="delegate").tosa_stage) == [f"tosa:{tag}" for tag in TAGS]
    assert db.delegation(by="backend_op").set_index("op")["count"]["CONV2D"] == 3


def test_two_files_that_fit_one_delegate_are_not_tied(db, caplog):
    db.load(PROGRAM, TAG0, TAG1, TAG1.read_bytes() + bytes(8))
    assert list(db.delegation(by="delegate").tosa_stage.isna()) == [True, False]
    last = db.delegation(by="backend_op").iloc[-1]
    assert last.op == "(unknown)" and last.isna()["count"]
    assert "1 EthosUBackend delegate in forward" in caplog.text


def test_a_file_under_another_name_is_stored_once(db):
    db.load(TAG0, model="m")
    db.load(TAG0.read_bytes(), model="m")
    assert list(db.sql("select name from stage").name) == ["tosa:tag0"]


def test_another_graph_for_the_same_tag_is_refused(db, tmp_path):
    (tmp_path / TAG0.name).write_bytes(TAG1.read_bytes())
    db.load(TAG0, model="m")
    with pytest.raises(ConflictError, match="tosa:tag0"):
        db.load(tmp_path / TAG0.name, model="m")


def test_replacing_the_program_drops_its_tosa_files(db):
    db.load(PROGRAM, TAG0, model="m")
    db.load(SELECT / "model.pte", model="m", replace=True)
    assert list(db.sql("select name from stage").name) == ["tosa:0"]


def test_a_tosa_stage_is_the_default_only_if_it_is_alone(db):
    db.load(SELECT / "model.pte", model="m")
    db.check("m", has="tosa.SLICE")
    db.load(SELECT / "model.pt2", model="m", stage="zebra")
    with pytest.raises(CheckError):
        db.check("m", has="tosa.SLICE")
    db.check("m", stage="tosa:0", has="tosa.SLICE")
    assert db.sql("select * from stage where is_linked").empty
    db.load(TAG0, TAG1, model="two")
    with pytest.raises(UsageError, match="stage="):
        db.graph("two")


def test_a_user_cannot_take_a_tosa_stages_name(db):
    with pytest.raises(UsageError, match="may begin with"):
        db.load(SELECT / "model.pt2", stage="tosa:0")


@pytest.mark.parametrize(
    ("path", "magic"), [(PROGRAM, b"vela_bin"), (SELECT / "model.pte", b"\0TOSA")]
)
def test_an_unreadable_blob_is_a_note(db, caplog, path, magic):
    data = bytearray(path.read_bytes())
    at = data.index(magic, delegates(path)[0].blob.offset)
    data[at : at + len(magic)] = bytes(len(magic))
    db.load(bytes(data))
    assert list(db.delegation(by="backend_op").op) == ["(unknown)"]
    assert "its blob cannot be read" in caplog.text


def test_xnnpacks_nodes_are_counted(db):
    db.load(DATA / "cnn_xnnpack/model.pte")
    table = db.delegation(by="backend_op")
    assert table["count"].sum() == len(db.sql("select * from backend_op"))
    assert ("Conv2d", "fp32") in zip(table.op, table.dtype, strict=True)


def test_a_damaged_file_is_refused_by_name(db, tmp_path):
    (tmp_path / "cut.tosa").write_bytes(TAG0.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"cut\.tosa.*cut short"):
        db.load(tmp_path)


def test_whatever_is_read_of_a_damaged_file_can_be_stored(db):
    mutants = read_mutants(
        lambda span: TosaImporter().parse(span) and span.read(), TAG1.read_bytes(), 60
    )
    for number, data in enumerate(mutants):
        assert db.load(data, model=f"m{number}").files[0].kind == "tosa"


@pytest.mark.parametrize(
    ("major", "minor", "op", "dtype"),
    [(0, 80, "FULLY_CONNECTED", "INT8"), (1, 0, "FFT2D", "INT16")],
)
def test_the_version_decides_what_numbers_mean(major, minor, op, dtype):
    w = Writer()
    name = w.CreateString("y")
    tensors = w.offsets([w.table({0: name, 2: ("Uint32", 4)})])
    operators = w.offsets([w.table({0: ("Uint32", 6), 4: w.offsets([name])})])
    region = w.table({1: w.offsets([w.table({1: operators, 2: tensors})])})
    version = w.table({0: ("Int32", major), 1: ("Int32", minor)})
    [found] = read_tosa(w.span({0: version, 1: w.offsets([region])}, b"TOSA")).operators
    assert (found.op, found.outputs[0].dtype) == (op, dtype)
