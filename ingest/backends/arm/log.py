"""Read the tables of rejected nodes that Arm's partitioner logs."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from etdb.ingest.backends.partitioners import Partitioner
from etdb.ingest.backends.refusals import Remedy
from etdb.ingest.decoding.log_lines import Line, without_spaces
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.partition_log import PartitionLog, Rejection

_HEADER = re.compile(r"Node name +\S+ +Target +\S+ +Torch func +\S+ +Reason")
_BAR, _ROW_END, _TABLE_START, _TABLE_END = "│", "├─", "╒═", "╘═"
#: A top border and the first headings, which a wrapped or truncated table still has.
_TOP = re.compile(r"╒([═╤]{1,400})(╕?)│Nodename│Target")
_TOP_LINES = 40
_CELL_WIDTH = 35
_NONE_REJECTED = "No nodes rejected."


class ArmPartitioner(Partitioner):
    title = "Arm"
    loggers = ("executorch.backends.arm.tosa.partitioner",)
    hints = (_TABLE_START,)
    remedies = (
        Remedy(
            "Pool with a stride of at most 3, and then subsample: for a stride of 4, "
            "`MaxPool2d(kernel, 2)` and then `MaxPool2d(1, 2)`.",
            ops="max_pool2d_with_indices max_pool2d",
            reason="stride <= 3",
        ),
        Remedy(
            "Replace `{call}` with operators that {backend} supports, or target a later NPU that "
            'may take it, such as `EthosUCompileSpec("ethos-u85-128")`.',
            reason=r"U55|torch\.bool .*\+u55",  # A comparison gives bool, whatever it is given.
        ),
    )

    def wrote(self, text: str) -> bool:
        if _NONE_REJECTED in text or _HEADER.search(text):
            return True
        return _TABLE_START in text and _TOP.search(without_spaces(text)) is not None

    def read(self, lines: Sequence[Line]) -> PartitionLog:
        texts = [line.text for line in lines]
        says_none_rejected = any(_NONE_REJECTED in text for text in texts)
        return PartitionLog(list(_read_tables(texts)), says_none_rejected=says_none_rejected)


def _read_tables(lines: Sequence[str]) -> Iterator[Rejection]:
    lines = _with_whole_rows(lines)
    starts = [number for number, line in enumerate(lines) if _HEADER.search(line)]
    for table, (start, end) in enumerate(pairwise([*starts, len(lines)])):
        for row in _rows(lines[start:end], start + 1):
            names, _, _, reasons = zip(*row, strict=True)
            yield Rejection(without_spaces("".join(names)), _unwrap(reasons), table)


def _with_whole_rows(lines: Sequence[str]) -> list[str]:
    """Join the table lines that a terminal wrapped. Blank lines keep the numbering."""
    joined = list(lines)
    tops = [number for number, line in enumerate(lines) if _TABLE_START in line]
    for start, limit in pairwise([*tops, len(lines)]):
        head = lines[start : min(limit, start + _TOP_LINES)]
        top = _TOP.search(without_spaces("".join(head)))
        if top is None or next(line for line in head if _BAR in line).count(_BAR) > 4:
            continue
        if not top[2]:
            raise _damaged(start + 1, "has lost its right side; save the log with whole lines")
        widths = [len(rule) for rule in top[1].split("╤")]
        first, bars = start, 0
        for number in range(start, limit):
            if _TABLE_END in lines[number]:
                break
            first = first if bars else number
            bars += lines[number].count(_BAR)
            if bars > len(widths):
                row = _join_row(lines[first : number + 1], widths, first + 1)
                joined[first : number + 1], bars = [row, *[""] * (number - first)], 0
    return joined


def _join_row(lines: Sequence[str], widths: Sequence[int], line_number: int) -> str:
    """Join one line of a table. A cell that is short of its width lost a space at the break."""
    from rich.cells import cell_len

    cells = "\n".join(line.strip() for line in lines).split(_BAR)[1:-1]
    if len(cells) != len(widths) or any(
        len(cell.replace("\n", "")) > width for cell, width in zip(cells, widths, strict=True)
    ):
        raise _damaged(line_number, "is wrapped and mixed with other output; save it unwrapped")
    whole = cells[-1].replace("\n", "")
    if widths[-1] not in (len(whole), cell_len(whole)):
        if cells[-1].count("\n") > 1:
            raise _damaged(line_number, "is wrapped too narrowly to be read; save it unwrapped")
        whole = cells[-1].replace("\n", " ")
    if without_spaces(cells[0]) == "Nodename":
        return "│ Node name │ Target │ Torch func │ Reason │"
    return _BAR.join(["", *(cell.replace("\n", "") for cell in cells[:-1]), whole, ""])


def _damaged(line_number: int, how: str) -> FormatError:
    return FormatError(f"the table of rejected nodes at line {line_number} {how}")


def _rows(lines: Sequence[str], line_number: int) -> Iterator[list[list[str]]]:
    """Yield each row of the table whose header is the first line, as the cells of its lines."""
    if _BAR not in lines[0]:
        raise _damaged(line_number, "has lost its borders; save the log as UTF-8")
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
    raise _damaged(line_number, "is cut short")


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
