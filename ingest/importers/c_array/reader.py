"""Read arrays of bytes from C source. The text is only matched: nothing is compiled or included."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from etdb.ingest.decoding.span import FormatError, Span
from etdb.text.decoding import decode_text

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]{0,1000}"', re.DOTALL)
_INNERMOST_BRACES = re.compile(r"\{([^{}]*)(\}|\Z)")
_DECLARATOR = re.compile(r"(\w+)\s*\[\s*(\w*)\s*\][^;\[\]]*\Z")
_DECLARATOR_CHARACTERS = 400
_ELEMENT = re.compile(
    r"(?:\([\w ]+\)\s*)?(-?)(0[xX][0-9a-fA-F]{1,8}|0[0-7]{0,8}|[1-9]\d{0,8})[uU]?"
)
_HEAD_CHARACTERS = 4096  # More than an array's first eight elements take.
_CHUNK_CHARACTERS = 1 << 20
_MAX_ARRAYS = 64


class Array(NamedTuple):
    line: int
    data: bytes


def read_arrays(span: Span, identifiers: tuple[bytes, ...]) -> list[Array]:
    """Return the arrays whose fifth byte begins one of the identifiers."""
    text = _COMMENT_OR_STRING.sub(_line_breaks, decode_text(span.read()))
    if "{" not in text:  # As `xxd -i` writes from a pipe, for an #include between braces.
        text = f"{{{text}}}"
    arrays: list[Array] = []
    for braces in _INNERMOST_BRACES.finditer(text):
        start, end = braces.span(1)
        if not _head(text[start : min(end, start + _HEAD_CHARACTERS)]).startswith(identifiers, 4):
            continue
        if len(arrays) == _MAX_ARRAYS:
            raise FormatError(f"it holds more than {_MAX_ARRAYS} programs and .ptd files; split it")
        line = _line_at(text, start)
        if not braces[2]:
            raise FormatError(f"line {line}: the array has no closing brace; the file is cut short")
        data = b"".join(_chunks(text, start, end))
        stated = _stated_size(text, start, end)
        if stated is not None and stated != len(data):
            cause = (
                f"the array has {len(data):,} bytes, but the source gives its size as {stated:,}"
            )
            raise FormatError(f"line {line}: {cause}")
        arrays.append(Array(line, data))
    return arrays


def _line_breaks(found: re.Match[str]) -> str:
    return " " + "\n" * found[0].count("\n")


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


@lru_cache(maxsize=4096)
def _byte(element: str) -> int | None:
    """Return the value of one element, such as 0x3c, 60 or (char)-1; or None if it is no byte."""
    found = _ELEMENT.fullmatch(element)
    if found is None:
        return None
    digits = found[2]
    value = int(digits, 8) if digits.isdigit() and digits[0] == "0" else int(digits, 0)
    if value > (128 if found[1] else 255):
        return None
    return -value % 256 if found[1] else value


def _head(text: str) -> bytes:
    values = [_byte(element.strip()) for element in text.split(",", 8)[:8]]
    return b"" if None in values else bytes(value or 0 for value in values)


def _chunks(text: str, start: int, end: int) -> Iterator[bytes]:
    """Yield an array's bytes in pieces, since its elements as objects would take far more room."""
    while start < end:
        comma = text.find(",", start + _CHUNK_CHARACTERS, end)
        stop = end if comma < 0 else comma + 1
        yield _decode(text, start, stop)
        start = stop


def _decode(text: str, start: int, stop: int) -> bytes:
    elements = text[start:stop].rstrip().removesuffix(",")
    if not elements:
        return b""
    if (data := _plain_hex("".join(elements.split()))) is not None:
        return data
    values = []
    for element in elements.split(","):
        value = _byte(element.strip())
        if value is None:
            line = _line_at(text, start + len(element) - len(element.lstrip()))
            raise FormatError(f"line {line}: {element.strip()[:40]!r} is not a byte")
        values.append(value)
        start += len(element) + 1
    return bytes(values)


def _plain_hex(elements: str) -> bytes | None:
    """Decode the usual `0x3c,0x00` many times faster. Return None for any other form."""
    count = len(elements) // 5 + 1
    if (elements[::5], elements[1::5]) == ("0" * count, "x" * count):
        with suppress(ValueError):
            data = bytes.fromhex(elements[2:].replace(",0x", ""))
            return data if len(data) == count else None
    return None


def _stated_size(text: str, start: int, end: int) -> int | None:
    """Return the size in the array's brackets, or else in a constant named after it."""
    declarator = _DECLARATOR.search(text[max(0, start - _DECLARATOR_CHARACTERS) : start])
    if declarator is None:
        return None
    if declarator[2].isdecimal():
        return int(declarator[2][:20])
    after = text[end : end + _DECLARATOR_CHARACTERS]
    constant = re.search(rf"\b{declarator[1]}_(?:len|length|size)\s*=\s*(\d{{1,20}})[uU]?;", after)
    return int(constant[1]) if constant else None
