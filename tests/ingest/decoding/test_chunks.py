"""Reading a mapped file in chunks leaves none of it resident, however large it is."""

import pytest

from etdb.ingest.decoding.span import CHUNK_BYTES, Span


@pytest.mark.parametrize(("offset", "first"), [(0, 0), (100, 0), (3 << 20, 1 << 20)])
def test_what_lies_just_before_a_chunk_is_released_with_it(offset, first, tmp_path, monkeypatch):
    content = bytes(range(256)) * (CHUNK_BYTES // 128)
    (tmp_path / "large").write_bytes(content)
    span = Span.of_file(tmp_path / "large").part(offset, CHUNK_BYTES + 5000)
    released, release = [], Span.release

    def record(span, start, end):
        released.append((offset + start, offset + end))
        release(span, start, end)

    monkeypatch.setattr(Span, "release", record)
    assert b"".join(span.chunks()) == content[offset : offset + span.size]
    middle = offset + CHUNK_BYTES
    assert released == [(first, middle), (middle - (2 << 20), middle + 5000)]
