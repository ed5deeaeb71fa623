"""Serial console logs, in which the Arm runner prints its dump as a shell command:

    echo "<base64>" | base64 -d >etdump.bin

The debug buffer, if there is one, comes just before it in the same form. The commands are only
ever matched as text.
"""

from __future__ import annotations

import base64
import re
import string
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from etdb.ingest.decoding.console_text import DIGIT, DUMP_HEAD, log_lines
from etdb.ingest.decoding.span import FormatError, Span
from etdb.ingest.importers.etdump.reader import read_dump
from etdb.ingest.records.dump import Dump

_DUMP, _BUFFER = "the dump", "the debug buffer"
#: What follows the closing quote, less its spaces.
_ENDINGS = {"|base64-d>etdump.bin": _DUMP, "|base64-d>debug_buffer.bin": _BUFFER}
_BEGIN, _END = "#[RUN THIS]", "#[END]"  # Release 0.7 prints neither.
_DIGITS = string.ascii_letters + string.digits + "+/="
_OPENING = re.compile(rf'echo *"({DIGIT}*)(.*)')
_CLOSING = re.compile(rf'"(?<={DIGIT}") *\| *base64 -d >(etdump|debug_buffer)\.bin')
_WELL_FORMED = re.compile(r"[^=]*={0,2}")


class LoggedDump(NamedTuple):
    line: int
    span: Span  # The bytes that the base64 stands for.
    dump: Dump


class _Printed(NamedTuple):
    """One command's quoted text. Lines count from 1."""

    what: str | None  # None if nothing shows that the runner printed it.
    first_line: int
    last_line: int
    digits: str
    is_closed: bool


def read_log(span: Span) -> list[LoggedDump]:
    """A dump for each time that the runner printed one."""
    dumps = []
    buffer = None
    for printed in _printed_by_runner(log_lines(span)):
        data = Span.of_bytes(_decoded(printed))
        if printed.what == _BUFFER:
            buffer = data
            continue
        try:
            dump = read_dump(data)
        except FormatError as error:
            raise _fault(printed.first_line, f"the dump cannot be read: {error}") from error
        dump.debug_buffer, buffer = buffer, None
        dumps.append(LoggedDump(printed.first_line, data, dump))
    if not dumps:
        raise FormatError("a console log whose dump is too damaged to be found")
    return dumps


def _fault(line: int, cause: str) -> FormatError:
    return FormatError(f"line {line}: {cause}")


def _printed_by_runner(lines: list[str]) -> Iterator[_Printed]:
    announced = 0  # The line that promises a dump which has not come yet.
    number = 0
    while number < len(lines):
        line = lines[number]
        number += 1
        if announced and (_BEGIN in line or _END in line):
            break
        if _BEGIN in line:
            announced = number
        printed = _command_at(lines, number)
        if printed is not None and (printed.what or announced):
            yield printed
            announced = 0 if printed.what == _DUMP else announced or number
            number = printed.last_line
        elif closing := _CLOSING.search(line):
            what = _DUMP if closing[1] == "etdump" else _BUFFER
            raise _fault(number, f"{what} ends here, but its beginning is cut off or garbled")
    if announced:
        raise _fault(announced, "the runner begins to print here, but its dump is missing")


def _command_at(lines: list[str], first: int) -> _Printed | None:
    """The `echo` on that line, with the lines that the terminal wrapped it onto."""
    opening = _OPENING.search(lines[first - 1])
    if opening is None:
        return None
    prefix = lines[first - 1][: opening.start()]
    pieces, rest, last = [opening[1]], opening[2].strip(), first
    for index in range(first, len(lines)):
        continued = None if rest else _continuation(lines[index], prefix)
        if continued is None:
            break
        piece, rest = continued
        pieces.append(piece)
        last = index + 1 if piece or rest else last
    digits = "".join(pieces)
    is_closed = rest.startswith('"')
    what = _destination(rest[1:], lines[last : last + 2]) if is_closed else None
    return _Printed(_DUMP if DUMP_HEAD.match(digits) else what, first, last, digits, is_closed)


def _continuation(line: str, prefix: str) -> tuple[str, str] | None:
    """A wrapped line's base64, and the rest from the closing quote. None for any other output.

    The line may repeat the first one's `prefix`, with another time in it.
    """
    text, quote, rest = line.rstrip().partition('"')
    if text.endswith(("echo", "echo ")) and rest[:1].strip(" |"):
        return None
    if prefix and prefix[-1] in _DIGITS and _shape(text[: len(prefix)]) == _shape(prefix):
        before = text[: len(prefix)]  # No separator, so only its width tells where it ends.
    else:
        before = text.rstrip(_DIGITS)
    return (text[len(before) :], quote + rest) if _is_like(before, prefix) else None


def _is_like(text: str, prefix: str) -> bool:
    """Stray output may stand between the prefix and `echo`, so a leading part is enough."""
    return _shape(prefix).startswith(_shape(text))


@lru_cache(maxsize=8)  # One long prefix may be compared with very many lines.
def _shape(prefix: str) -> str:
    """What stays the same from line to line: not its numbers and words, nor their padding."""
    return re.sub(r"\w+", "0", "".join(prefix.split()))


def _destination(rest: str, following: list[str]) -> str | None:
    """What the command writes. The terminal may have wrapped that part as well."""
    rest, *following = ["".join(text.split()) for text in (rest, *following)]
    for ending, what in _ENDINGS.items():
        missing = ending.removeprefix(rest)
        is_wrapped = ending.startswith(rest) and any(line.endswith(missing) for line in following)
        if rest.startswith(ending) or is_wrapped:
            return what
    return None


def _decoded(printed: _Printed) -> bytes:
    what, digits, line = printed.what or "the base64", printed.digits, printed.first_line
    expected = _expected_digits(digits)
    if not printed.is_closed:
        count = f"{len(digits):,}" + (f" of {expected:,}" if expected else "")
        cause = f"{what} breaks off after {count} characters: the log is cut short or garbled"
        raise _fault(printed.last_line, cause)
    if expected is not None and len(digits) != expected:
        change = "lost" if len(digits) < expected else "gained"
        cause = f"{what} has {len(digits):,} characters, not {expected:,}: the log {change} some"
        raise _fault(line, cause)
    if len(digits) % 4 or not _WELL_FORMED.fullmatch(digits):
        raise _fault(line, f"{what} is not whole: the log lost or changed some characters")
    if printed.what is None:
        raise _fault(line, "the end of the command is garbled, so what it holds is not known")
    return base64.b64decode(digits)


def _expected_digits(digits: str) -> int | None:
    """A dump begins with its length, which is the only check that a log offers."""
    if not DUMP_HEAD.match(digits) or "=" in digits[:8]:
        return None
    size = 4 + int.from_bytes(base64.b64decode(digits[:8])[:4], "little")
    return -(-size // 3) * 4
