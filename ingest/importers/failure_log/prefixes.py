"""Tell the runtime's messages from other lines, and take off the prefix that its platform adds."""

import re
from typing import NamedTuple

from etdb.ingest.decoding.device_log import Message

#: The runtime cuts a message at 255 characters. An exception's text can be longer.
_MAX_LENGTH = 1000
_LEVEL = r"(?<![\w/])(?P<level>[DIEF?])"
_FILE = r"(?P<file>[\w./-]{1,200}\.(?:cpp|cc|h|mm)):\d{1,9}"
_PREFIXES = [
    re.compile(pattern)
    for pattern in (
        # Linux, macOS, iOS, Windows and Cadence.
        rf"{_LEVEL} (?:\d+:\d\d:\d\d\.\d+ )?executorch:{_FILE}\] ?",
        # Zephyr, Arm's and Espressif's runners, and Arduino.
        rf"{_LEVEL} \[(?:executorch:|ET:)?{_FILE}(?: [^\]]{{1,100}})?\] ?",
        rf"\bET {_LEVEL} {_FILE} [^\s:]{{1,100}}: ",  # The CMSIS pack.
        rf"^\[{_FILE}\] ?",  # The Python bindings, which leave out the level.
        r"^\[(?P<level>[EIWD])[A-Z]{3,6}\] \[Qnn ExecuTorch\]: ?",
    )
]
#: Android repeats messages: an exception lists the latest ones and its cause, and a crash report
#: the last one.
_REPEATS = [
    re.compile(rf"^\[\d+ [^\]]{{0,100}}?{_FILE}\] (?P<level>[DIEF?]) "),
    re.compile(r"^Abort message: '|^Caused by: "),
]
_MAY_HAVE_PREFIX = re.compile(r":\d+[\] ]|Qnn Exec|^Abort mess|^Caused by")


class RuntimeLine(NamedTuple):
    number: int
    text: str
    process: str | None  # In logcat, like its tag.
    tag: str | None
    #: True if its prefix or its logcat tag shows that the runtime wrote it.
    is_marked: bool
    is_error: bool | None  # None if it has no level.
    file: str
    is_repeat: bool


def runtime_line(message: Message) -> RuntimeLine:
    text = message.text[:_MAX_LENGTH].strip()
    process, tag = message.writer
    repeat = prefix = None
    if _MAY_HAVE_PREFIX.search(text):
        repeat = next((found for each in _REPEATS if (found := each.match(text))), None)
        prefix = repeat or next((found for each in _PREFIXES if (found := each.search(text))), None)
    fields = prefix.groupdict() if prefix else {}
    level = fields.get("level") or (None if fields else message.level)
    text = text[prefix.end() :] if prefix else text
    return RuntimeLine(
        message.line,
        (text.removesuffix("'") if repeat and not fields else text).strip(),
        process,
        tag,
        bool(fields) or "executorch" in (tag or "").lower(),
        None if level is None else level in "EFA?",
        fields.get("file") or "",
        repeat is not None,
    )
