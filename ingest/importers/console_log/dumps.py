"""Read the dumps in a serial console's log. The Arm runner prints one as a shell command:

    echo "<base64>" | base64 -d >etdump.bin

The debug buffer, if there is one, comes just before it in the same form. The commands are only
ever matched as text.
"""

import base64
import re
import string
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from etdb.ingest.decoding.console_text import DIGIT, DUMP_HEAD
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
_ENDING_LINES = 5  # The most onto which a narrow terminal wraps an ending.
_WELL_FORMED = re.compile(r"[^=]*={0,2}")


class LoggedDump(NamedTuple):
    line: int
    span: Span  # The bytes that the base64 stands for.
    dump: Dump


class _Command(NamedTuple):
    """The quoted text of one `echo` command. Lines count from 1."""

    what: str | None  # None if nothing shows that the runner printed it.
    first_line: int
    last_line: int
    digits: str
    is_closed: bool


def read_dumps(lines: Sequence[str]) -> list[LoggedDump]:
    """Return each dump that the runner printed, with its debug buffer."""
    dumps = []
    buffer = None
    for command in _runner_commands(_with_whole_openings(list(lines))):
        data = Span.of_bytes(_decode(command))
        if command.what == _BUFFER:
            buffer = data
            continue
        try:
            dump = read_dump(data)
        except FormatError as error:
            raise _error_at(command.first_line, f"the dump cannot be read: {error}") from error
        dump.debug_buffer, buffer = buffer, None
        dumps.append(LoggedDump(command.first_line, data, dump))
    if not dumps:
        raise FormatError("a console log whose dump is too damaged to be found")
    return dumps


def _error_at(line: int, cause: str) -> FormatError:
    return FormatError(f"line {line}: {cause}")


def _with_whole_openings(lines: list[str]) -> list[str]:
    """Move `echo`, or its first letters, down to the quote from which a line break parted it."""
    for number in range(1, len(lines)):
        above = lines[number - 1].rstrip()
        for head in ("echo", "ech", "ec", "e") if '"' in lines[number] else ():
            tail = rf'(?<!\S){"echo".removeprefix(head)} ?"({DIGIT}+ *$|{DIGIT}{{4,}}"|$)'
            if above.endswith(head) and (found := re.search(tail, lines[number])):
                before, after = lines[number][: found.start()], lines[number][found.start() :]
                if "echo" not in before and not above.removesuffix(head)[-1:].isalnum():
                    lines[number - 1] = above.removesuffix(head)
                    lines[number] = before + head + after
    return lines


def _runner_commands(lines: list[str]) -> Iterator[_Command]:
    announced = 0  # The line that announces a dump that has not come yet.
    number = 0
    while number < len(lines):
        line = lines[number]
        number += 1
        if announced and (_BEGIN in line or _END in line):
            break
        if _BEGIN in line:
            announced = number
        command = _command_at(lines, number)
        if command is not None and (command.what or announced):
            yield command
            announced = 0 if command.what == _DUMP else announced or number
            number = command.last_line
        elif closing := _CLOSING.search(line):
            what = _DUMP if closing[1] == "etdump" else _BUFFER
            raise _error_at(number, f"{what} ends here, but its beginning is cut off or garbled")
    if announced:
        raise _error_at(announced, "the runner begins to print here, but its dump is missing")


def _command_at(lines: list[str], first: int) -> _Command | None:
    """Parse the `echo` on line `first`, with the lines that the terminal wrapped it onto."""
    opening = _OPENING.search(lines[first - 1])
    if opening is None:
        return None
    prefix = lines[first - 1][: opening.start()]
    chunks, rest, last = [opening[1]], opening[2].strip(), first
    for index in range(first, len(lines)):
        continued = None if rest else _continuation(lines[index], prefix)
        if continued is None:
            break
        chunk, rest = continued
        chunks.append(chunk)
        last = index + 1 if chunk or rest else last
    digits = "".join(chunks)
    is_closed = rest.startswith('"')
    what = _destination(rest[1:], lines[last : last + _ENDING_LINES]) if is_closed else None
    return _Command(_DUMP if DUMP_HEAD.match(digits) else what, first, last, digits, is_closed)


def _continuation(line: str, prefix: str) -> tuple[str, str] | None:
    """Split a wrapped line into base64 and what follows the quote. Return None for other output.

    The line may repeat the first one's `prefix`, with another time in it.
    """
    text, quote, rest = line.rstrip().partition('"')
    if text.endswith(("echo", "echo ")) and rest[:1].strip(" |"):
        return None
    if prefix and prefix[-1] in _DIGITS and _shape(text[: len(prefix)]) == _shape(prefix):
        before = text[: len(prefix)]  # No separator, so only its width tells where it ends.
    else:
        before = text.rstrip(_DIGITS)
    return (text[len(before) :], quote + rest) if _matches_prefix(before, prefix) else None


def _matches_prefix(text: str, prefix: str) -> bool:
    """Return whether `text` looks like the prefix's start. Stray output may precede `echo`."""
    return _shape(prefix).startswith(_shape(text))


@lru_cache(maxsize=8)  # One long prefix may be compared with very many lines.
def _shape(prefix: str) -> str:
    """Return a prefix without what varies from line to line: numbers, words and padding."""
    return re.sub(r"\w+", "0", "".join(prefix.split()))


def _destination(rest: str, following: list[str]) -> str | None:
    """Return what the command writes, dump or buffer. Its end may be wrapped too."""
    own = takewhile(lambda line: '"' not in line, following)  # The rest is another command's.
    rest, *following = ["".join(text.split()) for text in (rest, *own)]
    for ending, what in _ENDINGS.items():
        missing = "" if rest.startswith(ending) else ending.removeprefix(rest)
        for line in following if ending.startswith(rest) else ():
            # A line may have a prefix, so its end is compared.
            sizes = (n for n in range(len(missing), 0, -1) if line.endswith(missing[:n]))
            missing = missing[next(sizes, 0) :]
        if not missing:
            return what
    return None


def _decode(command: _Command) -> bytes:
    what, digits, line = command.what or "the base64", command.digits, command.first_line
    expected = _expected_digits(digits)
    if not command.is_closed:
        count = f"{len(digits):,}" + (f" of {expected:,}" if expected else "")
        cause = f"{what} breaks off after {count} characters: the log is cut short or garbled"
        raise _error_at(command.last_line, cause)
    if expected is not None and len(digits) != expected:
        change = "lost" if len(digits) < expected else "gained"
        cause = f"{what} has {len(digits):,} characters, not {expected:,}: the log {change} some"
        raise _error_at(line, cause)
    if len(digits) % 4 or not _WELL_FORMED.fullmatch(digits):
        raise _error_at(line, f"{what} is not whole: the log lost or changed some characters")
    if command.what is None:
        raise _error_at(line, "the end of the command is garbled, so what it holds is not known")
    return base64.b64decode(digits)


def _expected_digits(digits: str) -> int | None:
    """Return the base64 length that the dump's size prefix implies: a log's only check."""
    if not DUMP_HEAD.match(digits) or "=" in digits[:8]:
        return None
    size = 4 + int.from_bytes(base64.b64decode(digits[:8])[:4], "little")
    return -(-size // 3) * 4
