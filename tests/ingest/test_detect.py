import gzip
import lzma
import zipfile

import pytest

from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers import importers
from etdb.ingest.inputs import identify, why_unknown
from tests.support.cases import DATA
from tests.support.record_files import members, zipped

CASE = DATA / "control_flow"


@pytest.mark.parametrize(
    ("path", "kind", "result"),
    [
        (CASE / "model.etrecord", "etrecord", "Record"),
        (CASE / "model.pte", "pte", "Program"),
        (CASE / "run.etdp", "etdump", "Dump"),
        (next((DATA / "legacy_bundle_BP07").glob("*.bp*")), "bundle", "Bundle"),
    ],
)
def test_files_are_known_by_content(path, kind, result):
    span = Span.of_bytes(path.read_bytes())
    assert identify(span) == kind
    assert type(importers()[kind].parse(span)).__name__ == result


def test_a_dump_needs_no_size_prefix():
    assert identify(Span.of_bytes((CASE / "run.etdp").read_bytes()[4:])) == "etdump"


def test_a_record_zipped_again_under_a_folder_is_known():
    moved = {f"record/{name}": data for name, data in reversed(members("addmul_demo").items())}
    assert identify(zipped(moved, zipfile.ZIP_DEFLATED)) == "etrecord"


def test_an_lfs_pointer_says_how_to_fetch_the_file():
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
    with pytest.raises(FormatError, match="git lfs pull"):
        identify(Span.of_bytes(pointer))


def test_a_record_cut_anywhere_is_refused():
    whole = (CASE / "model.etrecord").read_bytes()
    for size in [*range(41, len(whole), 97), len(whole) - 1]:
        with pytest.raises(FormatError, match="cut short"):
            identify(Span.of_bytes(whole[:size]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(b"model", mtime=0), "gzip; unpack it first"),
        (lzma.compress(b"model"), "xz; unpack it first"),
        (b"\x20\0\0\0ET13" + bytes(40), "a program with the identifier ET13"),
        (bytes(8) + b"ED01" + bytes(40), "an ETDump with the identifier ED01"),
        (b"some notes", "ETRecords, programs"),
        (zipped({"notes": b"text"}).read(), "ETRecords, programs"),
        (zipped({"notes": b"text"}).read(0, 50), "zip archive that is cut short"),
    ],
    ids=["empty", "gzip", "xz", "program", "dump", "text", "zip", "cut zip"],
)
def test_an_unknown_file_gets_its_cause(content, cause):
    span = Span.of_bytes(content)
    assert identify(span) is None
    assert cause in why_unknown(span)
