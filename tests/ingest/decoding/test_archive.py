import random
import zipfile

import pytest

from etdb.ingest.decoding import archive
from etdb.ingest.decoding.archive import Archive
from etdb.ingest.decoding.span import FormatError, Span
from tests.support.record_files import zipped


def test_a_stored_member_is_a_range_of_the_file(tmp_path):
    path = tmp_path / "a.zip"
    path.write_bytes(zipped({"first": b"one", "second": b"two"}).read())
    whole = Span.of_file(path)
    member = Archive(whole).member("second")
    assert member.buffer is whole.buffer
    assert member.read() == b"two"


def test_a_changed_byte_fails_the_checksum():
    changed = zipped({"weights": b"abcdef"}).read().replace(b"abcdef", b"abcxef")
    with pytest.raises(FormatError, match="'weights' does not match its checksum"):
        Archive(Span.of_bytes(changed)).member("weights")


def test_the_limit_on_inflation_covers_all_members_together(monkeypatch):
    monkeypatch.setattr(archive, "MAX_INFLATED_BYTES", 1500)
    packed = Archive(zipped({"a": bytes(1000), "b": bytes(1000)}, zipfile.ZIP_DEFLATED))
    assert packed.member("a").read() == bytes(1000)
    with pytest.raises(FormatError, match="limit of 1,500 bytes"):
        packed.member("b")


def test_other_compression_says_what_to_do():
    with pytest.raises(FormatError, match="zip -0"):
        Archive(zipped({"a": b"text"}, zipfile.ZIP_BZIP2)).member("a")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_mutated_zip_gives_true_content_or_is_refused(compression):
    content = b"the same in every member" * 3
    whole = zipped({"a": content, "é/b": content}, compression).read()
    rng = random.Random(0)
    refused = 0
    for _ in range(3000):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 255, rng.randrange(256)])
        try:
            opened = Archive(Span.of_bytes(bytes(data)))
            assert all(opened.member(name).read() == content for name in opened.names)
        except FormatError:
            refused += 1
    assert 0 < refused < 3000
