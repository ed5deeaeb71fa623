"""Render an element as one line: its name, time, share and backend.

All of a model's text reaches the screen through `plain`, so none of it is markup or an escape.
"""

from rich.text import Text

from etdb.output.readable import MISSING
from etdb.output.terminal import visible
from etdb.queries.graph.stage_index import Element
from etdb.queries.outline.elements import CPU, Outline
from etdb.store.rows import Row
from etdb.text.numbers import counted, percent_cell, time_cell

DIM, HEADING, CODE, WARNING, ERROR = "#8b949e", "bold #79c0ff", "#e3b341", "#ffa657", "#ff7b72"
_DELEGATED, _BAR = "#7ee787", "#d2a8ff"
_TIME_WIDTH, _SHARE_WIDTH, _BAR_WIDTH, _BACKEND_WIDTH = 10, 7, 6, 12
_ROOM_FOR_BACKEND, _ROOM_FOR_BAR = 62, 72
AT_LEAST = "≥"


def plain(text: str, style: str = "") -> Text:
    return Text.assemble((visible(text), style))


def amount(value: float | None, unit: str) -> str:
    return MISSING if value is None else time_cell(value, unit)


def contents(element: Element) -> str:
    """Describe each result of an element, such as `float32[1, 8]`."""
    return ", ".join(
        (dtype or "")
        + ("" if shape is None else f"[{', '.join(map(str, shape))}]")
        + ("" if literal is None else f" = {literal}")
        for dtype, shape, literal in element.contents
    )


def label(element: Element, name: str | None = None) -> Text:
    """Render an element's name, followed by its type or shape."""
    if element.kind == "operator":
        what, style = contents(element), ""
    elif element.parent is None and element.kind != "root":
        what, style = f"{element.kind}, {counted(len(element.elements), 'instance')}", "italic"
    elif element.elements or element.kind == "module":
        what, style = element.op or element.kind, "bold"
    else:
        what, style = f"{element.kind} {contents(element)}", ""
    return plain(name or element.key or element.kind, style) + plain(f"  {what}", DIM)


def element_line(outline: Outline, element: Element, name: Text, width: int) -> Text:
    times = outline.times
    row = times.total.get(element)
    if row is None and not outline.backends_of(element):
        return name
    time = plain("shared", DIM) if element in times.shared else plain(MISSING, DIM)
    if element.parent is None and row is None:  # A type's time is that of a call, not of a run.
        time = Text()
    cells = _cells(outline, row, element in times.left_out) if row else [time, Text(), Text()]
    return _columns(outline, name, cells, _backends(outline, element), width)


def timed_line(outline: Outline, name: Text, row: Row, width: int) -> Text:
    return _columns(outline, name, _cells(outline, row, is_bound=False), Text(), width)


def _cells(outline: Outline, row: Row, is_bound: bool) -> list[Text]:
    """Render a row's median, share and bar."""
    times, mark = outline.times, AT_LEAST if is_bound else ""
    share = times.share(row)
    percentage = "" if share is None else percent_cell(share)
    if is_bound:
        percentage = mark + percentage if percentage[:1].isdigit() else ""
    time = mark + amount(times.shown(row, "p50"), times.unit)
    return [plain(time), plain(percentage), _bar(share or 0)]


def heading_line(outline: Outline, name: str, width: int) -> Text:
    times = outline.times
    basis = "p50 " if times.method and times.method.sample_count > 1 else ""
    is_estimated = times.is_estimated or any(row.has_estimates for row in times.total.values())
    cells = [plain(("est. " if is_estimated else basis) + times.unit), plain(f"{basis}%")]
    line = _columns(outline, plain(name), [*cells, Text()], plain("backend"), width)
    line.stylize(DIM)
    return line


def _columns(outline: Outline, name: Text, cells: list[Text], backend: Text, width: int) -> Text:
    """Lay out a line, omitting columns that have no data or do not fit."""
    time, share, bar = cells
    right = Text()
    if outline.times.total:
        time.pad_left(max(1, _TIME_WIDTH + 1 - time.cell_len))
        share.pad_left(_SHARE_WIDTH - share.cell_len)
        right += time + share
        if width >= _ROOM_FOR_BAR:
            right += Text(" ") + fitted(bar, _BAR_WIDTH)
    if width >= _ROOM_FOR_BACKEND and any(outline.backends_of(outline.root)):
        right += Text(" ") + fitted(backend, _BACKEND_WIDTH)
    return fitted(name, max(1, width - right.cell_len)) + right


def fitted(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(width, overflow="ellipsis", pad=True)
    return text


def _bar(share: float) -> Text:
    whole, eighths = divmod(round(min(max(share, 0), 100) / 100 * _BAR_WIDTH * 8), 8)
    return plain("█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip(), _BAR)


def _backends(outline: Outline, element: Element) -> Text:
    found = sorted(outline.backends_of(element), key=lambda name: (name is None, name == CPU, name))
    *first, last = [_backend(name) for name in found] or [Text()]
    for name in first:  # A long name must not hide that something stayed on the CPU.
        room = (_BACKEND_WIDTH - last.cell_len) // len(first) - 1
        name.truncate(max(2, room), overflow="ellipsis")
    return Text("+").join([*first, last])


def _backend(name: str | None) -> Text:
    if name is None:
        return plain("?", DIM)
    return plain(name.removesuffix("Backend"), WARNING if name == CPU else _DELEGATED)
