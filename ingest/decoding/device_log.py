"""Split a device's log into messages, without the prefixes of logcat, terminals or CI systems."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from etdb.ingest.decoding.console_text import log_lines
from etdb.ingest.decoding.span import Span

_TIME = r"(?:(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d|\d{1,10})\.\d{3,9}(?: [+-]\d{4})?"
_LEVEL = r"(?P<level>[VDIWEFA])"
_TAG = r"(?P<tag>[^\s:(][^:(]{0,127}?) {0,32}"
#: The formats of `adb logcat -v`, and Android Studio's.
_LOGCAT = [
    re.compile(pattern)
    for pattern in (
        rf"{_TIME} +(?:\w+:? +)?(?P<pid>\d+) +\d+ {_LEVEL} {_TAG}:(?: |$)",  # threadtime
        rf"(?:{_TIME}:? )?{_LEVEL}/{_TAG}(?:\( *(?P<pid>\d+)\))?:(?: |$)",  # time, brief, tag
        rf"{_TIME} +(?P<pid>\d+)-\d+ +(?P<tag>\S+) +(?:\S+ +)?{_LEVEL} {{2}}",  # Android Studio
    )
]
#: The formats thread and process, which have no tag before the message; and long, which has its
#: header on a line of its own.
_UNTAGGED = re.compile(rf"{_LEVEL}\( *(?P<pid>\d+)(?:(?P<thread>: *\d+))?\) ")
_LAST_TAG = re.compile(r" {2}\((?P<tag>[^()]{1,128})\)$")
_HEADER = re.compile(rf"\[ {_TIME} +(?:\w+: *)?(?P<pid>\d+): *\d+ {_LEVEL}/{_TAG} \]$")
_CLOCK = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,:]\d+){0,2}Z?"
#: The time of day, as CI systems and serial terminals put it before a line; or seconds in brackets.
_STAMP = re.compile(rf"(?:\[?{_CLOCK}\]?(?: -?>|:)?|\[(?: *\d+\.\d{{1,9}}){{1,2}}\]) ")
_CONTAINER = re.compile(r"[\w.-]{1,64} {1,64}\| ")  # As Docker Compose names each line's source.


class Message(NamedTuple):
    line: int  # From 1.
    text: str
    #: In logcat, which mixes the output of all processes, the process and tag that wrote it.
    writer: tuple[str | None, str | None] = (None, None)
    level: str | None = None  # In logcat, its letter.


def as_messages(lines: Sequence[str]) -> list[Message]:
    """Return a message for each of a log's lines, whether it is plain or from logcat."""
    messages, header = [], None
    for number, line in enumerate(lines, 1):
        if found := _HEADER.match(line):
            header, line = found, ""
        elif not line:
            header = None
        if header:
            messages.append(Message(number, line, (header["pid"], header["tag"]), header["level"]))
        else:
            messages.append(_message(number, line))
    return messages


def read_messages(span: Span) -> list[Message]:
    return as_messages(log_lines(span))


def _message(number: int, line: str) -> Message:
    stamp = _STAMP.match(line) or _CONTAINER.match(line)
    unstamped = line[stamp.end() :] if stamp else line
    # Logcat's own time can look like a stamp, so the whole line is tried first.
    for text in (line, unstamped) if stamp else (line,):
        text = text.lstrip()
        for pattern in _LOGCAT:
            if found := pattern.match(text):
                writer = found["pid"], found["tag"]
                return Message(number, text[found.end() :], writer, found["level"])
    if found := _UNTAGGED.match(unstamped):
        text = unstamped[found.end() :]
        tag = None if found["thread"] else _LAST_TAG.search(text)
        writer = found["pid"], tag["tag"] if tag else None
        return Message(number, text[: tag.start()] if tag else text, writer, found["level"])
    return Message(number, unstamped)
