"""Parse JSON, and check the type of each value that is taken from it."""

import json
import re
from typing import Any

import msgspec.json

from etdb.ingest.decoding.span import FormatError

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

#: The longest name allowed where it is stored again with each of many values.
MAX_NAME = 1000
Object = dict[str, Any]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_DECIMAL = re.compile(r"-?[0-9]{1,19}")
_KINDS = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "a boolean",
    int: "an integer",
    float: "a fraction",
    type(None): "nothing",
}


def parse(document: bytes | bytearray | str) -> object:
    """Parse with msgspec, or else `json`, which also accepts `Infinity`, `NaN`, BOMs and UTF-16."""
    try:
        return msgspec.json.decode(document)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return _parse_leniently(document)


def _parse_leniently(document: bytes | bytearray | str) -> object:
    try:
        return json.loads(document)
    except RecursionError as error:
        raise FormatError("its JSON is nested too deeply") from error
    except ValueError as error:
        raise FormatError(f"not valid JSON: {error}") from error


def unexpected(value: object, wanted: str) -> FormatError:
    return FormatError(f"found {_KINDS.get(type(value), 'something else')} in place of {wanted}")


def mapping(value: object, what: str) -> Object:
    if not isinstance(value, dict):
        raise unexpected(value, what)
    return value


def optional_mapping(value: object, what: str) -> Object:
    return {} if value is None else mapping(value, what)


def sequence(value: object, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise unexpected(value, what)
    return value


def text(value: object, what: str = "text") -> str:
    """Return a string that a database can store: NUL and lone surrogates become U+FFFD."""
    if not isinstance(value, str):
        raise unexpected(value, what)
    if value.isascii() and "\0" not in value:
        return value
    return _UNSTORABLE.sub("\ufffd", value)


def optional_text(value: object, what: str) -> str | None:
    if value is None or (isinstance(value, str) and value.isascii() and "\0" not in value):
        return value
    return text(value, what)


def short_name(name: str) -> str:
    if len(name) > MAX_NAME:
        raise FormatError(f"the name {name[:40]!r}... is longer than {MAX_NAME:,} characters")
    return name


def integer(value: object, what: str) -> int:
    if type(value) is not int:
        raise unexpected(value, what)
    if not INT64_MIN <= value <= INT64_MAX:
        raise FormatError(f"{what} does not fit in 64 bits")
    return value


def decimal(value: object, what: str) -> int:
    """Return an integer that may be written as text, as the keys of JSON objects must be."""
    is_digits = isinstance(value, str) and _DECIMAL.fullmatch(value)
    return integer(int(str(value)) if is_digits else value, what)


def union(value: object, what: str) -> tuple[str, Any]:
    """Return a union's one set alternative and its content. Old releases write the rest as null."""
    if isinstance(value, dict) and len(value) == 1:
        [only] = value.items()
        return only
    chosen = [item for item in mapping(value, what).items() if item[1] is not None]
    if len(chosen) != 1:
        raise FormatError(f"{what} is of {len(chosen)} kinds at once")
    return chosen[0]
