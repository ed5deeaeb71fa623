"""A load's other threads save time, and change no result whatever becomes of them."""

import _thread
import hashlib
import io
import threading
import zipfile
from unittest.mock import Mock

import pytest

import etdb
from etdb.ingest.decoding import ahead
from etdb.ingest.decoding.archive import Archive
from etdb.ingest.decoding.span import FormatError, Span, hash_ahead, hash_all
from etdb.ingest.importers.program import ProgramImporter

pytestmark = pytest.mark.sqlite_only

LARGE = bytes(range(256)) * 1000
PATIENCE_SECONDS = 60


def endless_chunks(began, ended):
    try:
        while True:
            began.set()
            yield LARGE
    finally:
        ended.set()


@pytest.mark.parametrize(
    "start",
    [_thread.start_new_thread, Mock(side_effect=RuntimeError), Mock()],
    ids=["a thread", "no room for its stack", "no room for its first call"],
)
def test_each_span_gets_its_own_hash(start, monkeypatch):
    monkeypatch.setattr(_thread, "start_new_thread", start)
    contents = [bytes([n]) * (n * 100_000) for n in range(6)]
    spans = list(map(Span.of_bytes, contents))
    hash_all(spans)
    assert [vars(span)["sha256"] for span in spans] == [
        hashlib.sha256(content).hexdigest() for content in contents
    ]


@pytest.mark.parametrize("error", [None, MemoryError])
def test_a_result_is_computed_again_only_if_the_thread_failed(error):
    began, callers = threading.Event(), []

    def size(chunks):
        callers.append(threading.get_ident())
        began.set()
        if error and len(callers) == 1:
            raise error
        return sum(map(len, chunks))

    span = Span.of_bytes(LARGE)
    with ahead.working_ahead():
        ahead.begin(size, [span])
        assert began.wait(PATIENCE_SECONDS)
        assert ahead.result(size, span) == len(LARGE)
    is_own = [caller == threading.get_ident() for caller in callers]
    assert is_own == ([False, True] if error else [False])


def test_nobody_waits_for_a_span_that_the_thread_has_not_reached():
    began, ended = threading.Event(), threading.Event()
    endless = Mock(size=1 << 40, chunks=lambda: endless_chunks(began, ended))
    span = Span.of_bytes(LARGE)

    def size(chunks):
        return sum(map(len, chunks))

    with ahead.working_ahead():
        ahead.begin(size, [endless, span])
        assert began.wait(PATIENCE_SECONDS)
        assert ahead.result(size, span) == len(LARGE)
        assert not ended.is_set()


def test_many_files_do_not_start_as_many_threads(monkeypatch):
    monkeypatch.setattr(_thread, "start_new_thread", start := Mock())
    spans = [Span.of_bytes(LARGE + bytes([n])) for n in range(50)]
    with ahead.working_ahead():
        for span in spans:
            hash_ahead([span])
        assert spans[-1].sha256 == hashlib.sha256(LARGE + bytes([49])).hexdigest()
    assert start.call_count == 4


def test_damage_is_reported_when_the_member_is_read_and_not_before():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as written:
        for name in ("moved", "whole", "changed"):
            written.writestr(name, LARGE + name.upper().encode())
    damaged = file.getvalue().replace(b"CHANGED", b"chANGED").replace(b"PK\3\4", b"pk\3\4", 1)
    archive = Archive(Span.of_bytes(damaged))
    with ahead.working_ahead():
        archive.check_ahead([*archive.names, "absent"])
        assert archive.member("whole").read() == LARGE + b"WHOLE"
        with pytest.raises(FormatError, match="'changed' does not match its checksum"):
            archive.member("changed")
        with pytest.raises(FormatError, match="'moved' is not where the archive lists it"):
            archive.member("moved")


def test_nothing_goes_on_reading_a_file_that_was_refused(db, monkeypatch):
    """Were it now written anew, reading the old mapping would end in a bus error."""
    began, ended = threading.Event(), threading.Event()

    def refuse(importer, span):
        assert began.wait(PATIENCE_SECONDS)
        raise FormatError("refused")

    monkeypatch.setattr(Span, "chunks", lambda span: endless_chunks(began, ended))
    monkeypatch.setattr(ProgramImporter, "parse", refuse)
    with pytest.raises(etdb.InputError, match="refused"):
        db.load(b"\xff\xff\xff\xffET12" + LARGE)
    assert ended.is_set()
