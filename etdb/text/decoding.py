"""Text files, however an editor or a shell saved them."""

import codecs

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BYTES_TO_SNIFF = 1024


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or else Windows-1252, to text whose lines end in `\\n`.

    It never fails: a byte that means nothing becomes U+FFFD.
    """
    # DOS tools end a file with Ctrl-Z.
    text = _decode(data).lstrip("\ufeff").removesuffix("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def spelt(path: str) -> str:
    """A path as valid text, with any bytes that are not UTF-8 spelt out."""
    return path.encode("utf-8", "backslashreplace").decode("utf-8")


def _decode(data: bytes) -> str:
    if encoding := _evident_encoding(data):
        return data.decode(encoding, "replace")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _evident_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Unmarked UTF-16 shows in the zero byte beside each ASCII character.
    head = data[:_BYTES_TO_SNIFF]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
