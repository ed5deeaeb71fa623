import codecs

import pytest

from etdb.text.decoding import decode_text

TEXT = "select 'café'\nfrom model\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (b"", "utf-32-le"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF8 * 2, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (codecs.BOM_UTF32_BE, "utf-32-be"),
    ],
)
def test_text_reads_the_same_however_it_was_saved(mark, encoding, line_end):
    assert decode_text(mark + TEXT.replace("\n", line_end).encode(encoding)) == TEXT


@pytest.mark.parametrize(
    ("data", "text"),
    [(b"", ""), (b"a\x81", "a\ufffd"), (b"a\r\n\x1a", "a\n"), (b"\xff\xfea\0b", "a\ufffd")],
)
def test_odd_bytes_do_not_fail(data, text):
    assert decode_text(data) == text


@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.parametrize("stray", [b"\xe9", b"\xff", b"\x81"])
def test_a_stray_byte_harms_nothing_around_it(stray, padding):
    before = "-- x\n" * padding + "größe "
    assert decode_text(before.encode() + stray + " größe".encode()) == f"{before}\ufffd größe"


def test_a_query_may_have_a_stray_byte_only_in_a_comment(run, cnn, tmp_path):
    file = tmp_path / "query.sql"
    file.write_bytes(b"-- caf\xe9\n/* \xff */" + "select 'größe' as word".encode())
    assert "größe" in run("sql", cnn, "--file", file).stdout
    assert "\ufffd" in run("sql", cnn, stdin="select '\ufffd' as word".encode()).stdout
    file.write_bytes("select\n'-- größe'".encode("cp1252"))
    said = run("sql", cnn, "--file", "query.sql", status=2).stderr
    assert "query.sql: line 2 has a byte that is not UTF-8" in said
