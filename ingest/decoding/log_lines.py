"""Split a log into lines, without the colours and the time stamps that were added to them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from etdb.text.decoding import decode_text

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\]8;[^\x1b\n]*\x1b\\")
#: How Python writes a table's lines to a stderr that cannot encode them.
_ESCAPED_LINE = re.compile(r"\\u(25[0-7][0-9a-f])")
#: The column that Rich's logging handler puts beside a message's first line.
_SOURCE_COLUMN = re.compile(r" \w+\.py:\d+ *$")
#: One field of a stamp, such as a date, a job's name or a bar.
_FIELD = re.compile(r" {0,8}(\[[^\]\n]{1,80}\]|[^\s\u2500-\u257f]{1,80}(?!\S))[ \t]?")
_MAX_FIELDS = 12
_MAX_MESSAGE = 100_000  # Characters. A node may have hundreds of operands.


class Line(NamedTuple):
    text: str  # Without its stamp and its trailing spaces.
    width: int  # With its stamp.
    ends_in_space: bool

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())


def plain_text(data: bytes) -> str:
    text = _COLOUR.sub("", decode_text(data)).replace("\0", "").replace("\N{NO-BREAK SPACE}", " ")
    return _ESCAPED_LINE.sub(lambda found: chr(int(found[1], 16)), text)


def split_lines(text: str, openings: Sequence[str]) -> list[Line]:
    """Split the text. A field that holds one of `openings` begins a message, and is no stamp."""
    raw = [_SOURCE_COLUMN.sub(" ", line) for line in text.split("\n")]
    return [
        Line(line[start:].rstrip(), len(line.rstrip()), line[start:].endswith(" "))
        for line, start in zip(raw, _stamp_widths(raw, openings), strict=True)
    ]


def wrapped(words: str) -> str:
    """Return a pattern that matches these words wherever a terminal broke them."""
    return r"\s*".join(map(re.escape, without_spaces(words)))


def messages(lines: Sequence[Line], opening: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Yield the line number of each opening, and the text that follows it, up to the next one."""
    text = "\n".join(line.text for line in lines)
    line_number, counted = 1, 0
    for found, following in pairwise([*opening.finditer(text), None]):
        assert found is not None
        line_number += text.count("\n", counted, found.start())
        counted = found.start()
        end = following.start() if following else len(text)
        yield line_number, text[found.end() : min(end, found.end() + _MAX_MESSAGE)]


def shape(text: str) -> str:
    """Return text without what varies from one time stamp to the next."""
    return re.sub(r"\d+", "0", without_spaces(text))


def without_spaces(text: str) -> str:
    return "".join(text.split())


def _stamp_widths(lines: list[str], openings: Sequence[str]) -> list[int]:
    """Return the width of each line's stamp: the fields with which most lines begin.

    CI stamps each line after it was wrapped, so a stamp may lie in the middle of a message.
    """
    widths = [0] * len(lines)
    stamped = [number for number, line in enumerate(lines) if line.strip()]
    needed = len(stamped) * 2 / 3
    for _ in range(_MAX_FIELDS):
        fields = {n: found for n in stamped if (found := _FIELD.match(lines[n], widths[n]))}
        shapes = {number: shape(found[1]) for number, found in fields.items()}
        [(common, count)] = Counter(shapes.values()).most_common(1) or [("", 0)]
        if count <= needed or any(opening in common for opening in openings):
            break
        stamped = [number for number in shapes if shapes[number] == common]
        for number in stamped:
            widths[number] = fields[number].end()
    return widths
