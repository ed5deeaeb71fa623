"""Read XNNPACK's WhyNoPartition lines and Arm's tables from a log, among any other output."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from etdb.ingest.decoding.console_text import may_be_text
from etdb.ingest.decoding.span import CHUNK_BYTES, FormatError, Span
from etdb.ingest.importers.partition_log.collecting import HEADING
from etdb.ingest.records.partition_log import PartitionLog, Rejection
from etdb.text.decoding import decode_text

#: These identify a log that rejects nothing.
_MARKERS = ("No nodes rejected.", HEADING)
_WHY = re.compile(r"WhyNoPartition: Node (\w+) was not partitioned because (.+)")
#: The message ends in a full stop, after which a logging format may have put more.
_SENTENCE = re.compile(r"(.+)\.(?=$|[\s\"'])")
_HEADER = re.compile(r"Node name +\S+ +Target +\S+ +Torch func +\S+ +Reason")
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
#: How Python writes the table's lines to a stderr that cannot encode them.
_ESCAPED_LINE = re.compile(r"\\u(25[0-7][0-9a-f])")
_BAR, _ROW_END, _TABLE_END = "│", "├─", "╘═"
_CELL_WIDTH = 35
_HEAD_BYTES = 512
_MAX_STRAY_NULS = 4  # With more in its head, a file is taken to be binary and is not searched.
_OVERLAP_BYTES = 4096


def is_partition_log(span: Span) -> bool:
    head = decode_text(span.read(0, _HEAD_BYTES))
    if head.count("\0") > _MAX_STRAY_NULS or not may_be_text(span):
        return False
    for start in range(0, span.size, CHUNK_BYTES):
        text = _plain_text(span.read(start, CHUNK_BYTES + _OVERLAP_BYTES))
        if any(marker in text for marker in _MARKERS) or _WHY.search(text) or _HEADER.search(text):
            return True
    return False


def read_partition_log(span: Span) -> PartitionLog:
    lines = _plain_text(span.read()).split("\n")
    rejections = [_rejection_in(found) for found in map(_WHY.search, lines) if found]
    starts = [number for number, line in enumerate(lines) if _HEADER.search(line)]
    for table, (start, end) in enumerate(zip(starts, [*starts[1:], len(lines)], strict=False)):
        for row in _rows(lines[start:end], start + 1):
            names, _, _, reasons = zip(*row, strict=True)
            rejections.append(Rejection("".join(names), _unwrap(reasons), table))
    return PartitionLog([found for found in dict.fromkeys(rejections) if found.reason])


def _plain_text(data: bytes) -> str:
    text = _COLOUR.sub("", decode_text(data)).replace("\0", "").replace("\N{NO-BREAK SPACE}", " ")
    return _ESCAPED_LINE.sub(lambda found: chr(int(found[1], 16)), text)


def _rejection_in(message: re.Match[str]) -> Rejection:
    node, rest = message.groups()
    sentence = _SENTENCE.match(rest)
    return Rejection(node, (sentence[1] if sentence else rest).strip())


def _rows(lines: Sequence[str], line_number: int) -> Iterator[list[list[str]]]:
    """Yield each row of the table whose header is the first line, as the cells of its lines."""
    if _BAR not in lines[0]:
        raise FormatError(
            f"the table of rejected nodes at line {line_number} has lost its borders; "
            "save the log as UTF-8"
        )
    row: list[list[str]] = []
    for line in lines[1:]:
        cells = line.split(_BAR)[-5:-1]
        if line.count(_BAR) > 4:
            row.append([cell.strip() for cell in cells])
        elif row and (_ROW_END in line or _TABLE_END in line):
            yield row
            row = []
        if _TABLE_END in line:
            return
    raise FormatError(f"the table of rejected nodes at line {line_number} is cut short")


def _unwrap(cell: Sequence[str]) -> str:
    """Join a cell's lines, putting back the spaces at which it was wrapped."""
    from rich.cells import cell_len

    lines = [line for line in cell if line]
    # Wide characters were counted as two only if the exporter had wcwidth installed.
    width: Callable[[str], int] = len
    if all(cell_len(line) <= _CELL_WIDTH for line in lines):
        width = cell_len
    fragments = lines[:1]
    word = ""  # The last one so far, or as much of it as tells that it is long.
    for above, line in pairwise(lines):
        # A word is cut only if no line could hold it, and then it fills the line that it is on.
        is_full = width(above + line[0]) > _CELL_WIDTH
        *earlier, last = fragments[-1].split()
        word = last if earlier or fragments[-1][0] == " " else word[-_CELL_WIDTH * 2 :] + last
        is_long = width(word + line.split()[0]) > _CELL_WIDTH
        at_hyphen = re.search(r"[^\W\d]-$", above) and line[0].isalpha()
        fragments.append(line if (is_full and is_long) or at_hyphen else f" {line}")
    return "".join(fragments)
