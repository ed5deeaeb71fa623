import shutil

import pytest

import etdb
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.c_array import reader
from etdb.ingest.inputs import identify, read_inputs
from etdb.notes import collect_notes
from tests.fuzz.targets import SEEDS
from tests.support.cases import DATA
from tests.support.rows import assert_same_rows, canonical_rows

CASE = DATA / "external_weights"
PROGRAM = (CASE / "model.pte").read_bytes()
OTHER = (DATA / "arm_cnn_u55" / "model.pte").read_bytes()
XXD = (SEEDS / "model_pte.h").read_text()  # The output of `xxd -i model.pte`.


def rows(data=PROGRAM, element="0x{:02x}, ".format, line="{elements}\n", width=16):
    chunks = ((at, data[at : at + width]) for at in range(0, len(data), width))
    return "".join(line.format(at=at, elements="".join(map(element, own))) for at, own in chunks)


def array(elements, head="const unsigned char model_pte[]", tail=""):
    return f"{head} = {{\n{elements}}};\n{tail}"


SOURCES = {
    "xxd": XXD,
    "xxd from a pipe": XXD[XXD.index("{") + 1 : XXD.index("}")],
    "arm": array(
        rows(), '__attribute__((section("network_model_sec"), aligned(16))) char model_pte[]'
    ),
    "arduino": array(
        rows(element="0x{:02x},".format),
        "// Don't edit { this }\n#pragma once\nalignas(16) static const uint8_t model_pte[]",
        f"static const size_t model_pte_size = {len(PROGRAM)};\n",
    ),
    "sketch": array("1.5f, 2.0f", "float input[]")
    + f"namespace {{\n{array(rows(), f'const byte m[{len(PROGRAM)}] PROGMEM')}}}\n"
    + 'void setup() { Serial.println("/* {"); }\n',
    "decimal": array(rows(element="{}, ".format)),
    "upper case": array(rows(element="0X{:02X}U, ".format)),
    "short": array(rows(element="{:#x},".format)),
    "signed": array(rows(element=lambda b: f"{b}, " if b < 128 else f"(char){b - 256}, ")),
    "comments": array(rows(line="/* {at:06x} */ {elements} // 1, 2 }}\n")),
    "crlf": XXD.replace("\n", "\r\n"),
    "utf-16": XXD.encode("utf-16"),
    "old array commented out": f"/*\n{array(rows(OTHER))}*/\n{XXD}",
}


def decoded(source):
    inputs = read_inputs([source.encode() if isinstance(source, str) else source], str)
    return [(item.importer.kind, item.span.read()) for item in inputs]


def test_an_array_gives_the_rows_of_its_program(tmp_path):
    for name, file in (("array", SEEDS / "model_pte.h"), ("file", CASE / "model.pte")):
        with etdb.connect(tmp_path / name) as db:
            db.load(file, CASE / "model.etrecord", CASE / "run.etdp", model="m")
            assert db.program() == PROGRAM
    assert_same_rows(canonical_rows(tmp_path / "array"), canonical_rows(tmp_path / "file"))


@pytest.mark.parametrize("name", SOURCES)
def test_ways_of_writing_it(name, monkeypatch):
    assert decoded(SOURCES[name]) == [("pte", PROGRAM)]
    monkeypatch.setattr(reader, "_CHUNK_CHARACTERS", 100)
    assert decoded(SOURCES[name]) == [("pte", PROGRAM)]


def test_bundles_and_weights_too():
    bundle, weights = (
        next(DATA.glob("[!l]*/model.bpte")).read_bytes(),
        (CASE / "model.ptd").read_bytes(),
    )
    both = array(rows(bundle)) + array(rows(weights), "char weights[]")
    assert decoded(both) == [("bundle", bundle), ("ptd", weights)]


LINES = XXD.splitlines(keepends=True)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("".join(LINES[:9]), "line 1: the array has no closing brace"),
        ("".join(LINES[:9] + LINES[10:]), f"gives its size as {len(PROGRAM):,}"),
        ("".join([*LINES[:9], "  0x100,\n", *LINES[9:]]), "line 10: '0x100' is not a byte"),
        ("".join([*LINES[:9], "  0x01 0x02,\n", *LINES[9:]]), "line 10: '0x01 0x02' is not a byte"),
        ("".join([*LINES[:9], "#if BIG\n", *LINES[9:]]), "line 10: '#if BIG"),
        (array(rows(PROGRAM[:300])), "line 1: the array cannot be read"),
    ],
    ids=["cut", "lost line", "too large", "lost comma", "directive", "short program"],
)
def test_damage_is_refused_with_its_line(source, cause):
    with pytest.raises(etdb.InputError, match=cause):
        decoded(source)


def test_other_arrays_are_not_claimed():
    assert identify(Span.of_bytes(array(rows(bytes(range(256)))).encode())) is None


@pytest.mark.parametrize(
    ("header", "said"),
    [(XXD, None), (array(rows(OTHER)), "holds another program"), (XXD[:900], "no closing brace")],
    ids=["same", "stale", "damaged"],
)
def test_in_a_folder_the_program_itself_wins(db, tmp_path, header, said):
    folder = tmp_path / "firmware"
    folder.mkdir()
    shutil.copy(CASE / "model.pte", folder / "net.pte")
    (folder / "model_pte.h").write_text(header)
    with collect_notes() as notes:
        assert [file.name for file in db.load(folder).files] == [str(folder / "net.pte")]
    assert [said in text for text in notes if "model_pte.h" in text] == ([True] if said else [])
