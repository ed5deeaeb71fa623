"""Read Vela's per-layer and summary CSV files, as it writes them or as a spreadsheet saves them."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.vela import Figures, Layer, Partition
from etdb.text.decoding import UNREADABLE, decode_text

LAYERS, SUMMARY = "per-layer", "summary"

# Each stored column's heading in the file.
_LAYER_TEXTS = {"name": "Name", "source_op": "Original Operator", "op": "NNG Operator"}
_LAYER_NUMBERS = {
    "cycles": "Op Cycles",
    "npu_cycles": "NPU",
    "sram_access_cycles": "SRAM AC",
    "dram_access_cycles": "DRAM AC",
    "on_chip_flash_access_cycles": "OnFlash AC",
    "off_chip_flash_access_cycles": "OffFlash AC",
    "mac_count": "MAC Count",
    "staging_bytes": "Staging Usage",
}
_SUMMARY_TEXTS = {
    "name": "network",
    "accelerator": "accelerator_configuration",
    "system_config": "system_config",
    "memory_mode": "memory_mode",
    "weights_area": "weights_storage_area",
    "feature_map_area": "feature_map_storage_area",
}
_AREAS = ("sram", "dram", "on_chip_flash", "off_chip_flash")
_SUMMARY_NUMBERS = {
    "cycles": "cycles_total",
    "npu_cycles": "cycles_npu",
    "mac_count": "nn_macs",
    "clock_hz": "core_clock",
    "original_weights_bytes": "total_original_weights",
    "encoded_weights_bytes": "total_npu_encoded_weights",
    **{f"{area}_access_cycles": f"cycles_{area}_access" for area in _AREAS},
    **{f"{area}_used_bytes": f"{area}_memory_used" for area in _AREAS},
    **{f"{area}_traffic_bytes": f"{area}_total_bytes" for area in _AREAS},
    **{f"{area}_gib_per_s": f"{area}_bandwidth" for area in _AREAS},
}
#: Vela's older, Python compiler has other headings for two columns.
_RENAMED = {
    "tfliteoperator": "originaloperator",
    "tosaoperator": "originaloperator",
    "sramusage": "stagingusage",
}
_SIGNATURES = {
    LAYERS: {"nngoperator", "opcycles"},
    SUMMARY: {"acceleratorconfiguration", "systemconfig"},
}
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_MAX_FIGURE = 2**53  # Beyond this, sums of ticks are no longer exact.
_NUMBERS = {
    mark: re.compile(
        rf"\+?(\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{2,3}})*[{group} '\u2019]\d{{3}})"
        rf"(?:[{mark}](\d*))?([eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}

_Row = tuple[int, dict[str, str]]  # Its line, and its cells by heading.


def csv_kind(head: str) -> str | None:
    """Return LAYERS or SUMMARY if the text starts like one of them, or else None."""
    found = _find_header(head.split("\n"))
    return found[0] if found else None


def read_layers(data: bytes) -> list[Layer]:
    return [
        Layer(texts["name"], texts["source_op"], texts["op"], figures)
        for texts, figures in _read(data, _LAYER_TEXTS, _LAYER_NUMBERS)
    ]


def read_summary(data: bytes) -> Partition:
    rows = _read(data, _SUMMARY_TEXTS, _SUMMARY_NUMBERS)
    if len(rows) != 1:
        raise FormatError(f"a Vela summary has one row of figures, and this has {len(rows)}")
    [(texts, figures)] = rows
    return Partition(texts.pop("name"), {**texts, **figures}, [])


def _normalise_spaces(cell: str) -> str:
    """Normalise spaces: spreadsheets write no-break ones, and in a Windows code page."""
    return " ".join(cell.replace(UNREADABLE, " ").split())


def _key(heading: str) -> str:
    key = re.sub(r"[^a-z0-9%]", "", heading.lower())
    return _RENAMED.get(key, key)


def _find_header(lines: Sequence[str]) -> tuple[str, int, str] | None:
    """Return the kind of file, the index of its header line, and its delimiter."""
    for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for delimiter in _DELIMITERS:
            headings = {_key(cell) for cell in line.split(delimiter)}
            for kind, signature in _SIGNATURES.items():
                if signature <= headings:
                    return kind, index, delimiter
    return None


def _rows(data: bytes, needed: Sequence[str]) -> list[_Row]:
    lines = decode_text(data).replace("\0", "").split("\n")
    found = _find_header(lines)
    if found is None:
        raise FormatError("it lacks the headings of Vela's CSV files")
    _, start, delimiter = found
    text = io.StringIO("\n".join(lines[start:]))
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    try:
        table = [(start + reader.line_num, [*map(_normalise_spaces, row)]) for row in reader]
    except csv.Error as error:
        raise FormatError(f"line {start + reader.line_num}: {error}") from error
    headings = [_key(cell) for cell in table[0][1]]
    for heading in needed:
        if (count := headings.count(_key(heading))) != 1:
            raise FormatError(f"it needs one column {heading!r}, and has {count or 'none'}")
    width = max(index for index, heading in enumerate(headings, 1) if heading)
    rows = []
    for line, cells in table[1:]:
        if not any(cells) or [_key(cell) for cell in cells] == headings:
            continue
        if len(cells) < width or any(cells[width:]):
            raise FormatError(f"line {line} has {len(cells)} cells under {width} headings")
        rows.append((line, dict(zip(headings, cells, strict=False))))
    return rows


def _read(
    data: bytes, texts: Mapping[str, str], numbers: Mapping[str, str]
) -> list[tuple[dict[str, str], Figures]]:
    rows = _rows(data, [*texts.values(), *numbers.values()])
    marks = _decimal_marks(rows)
    found = []
    for line, cells in rows:
        words = {column: cells[_key(heading)] for column, heading in texts.items()}
        if not all(words.values()):
            blank = next(texts[column] for column in words if not words[column])
            raise FormatError(f"line {line} has no {blank!r}; remove any row that was added")
        figures: Figures = {
            column: _figure(column, cells[_key(heading)], marks, f"line {line}: {heading}")
            for column, heading in numbers.items()
        }
        found.append((words, figures))
    return found


def _number(cell: str, mark: str) -> Decimal | None:
    found = _NUMBERS[mark].fullmatch(cell.removeprefix("'"))
    if found is None:
        return None
    return Decimal(f"{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}{found[3] or ''}")


def _decimal_marks(rows: Sequence[_Row]) -> list[str]:
    """Return the decimal mark of the file's unambiguous numbers, or both if that is unclear."""
    shown: set[str] = set()
    for _, cells in rows:
        for cell in cells.values():
            fitting = [mark for mark in _NUMBERS if _number(cell, mark) is not None]
            shown.update(fitting if len(fitting) == 1 else ())
    return list(shown if len(shown) == 1 else _NUMBERS)


def _figure(column: str, cell: str, marks: Sequence[str], where: str) -> int | float:
    is_rate = column.endswith("_per_s")
    scale = 1024 if column.endswith("_used_bytes") else 1  # Vela gives those in KiB.
    readings = {number * scale for mark in marks if (number := _number(cell, mark)) is not None}
    if not is_rate and scale == 1:  # A count is whole, so 4,032 is no fraction.
        readings = {number for number in readings if number == int(number)} or readings
    if len(readings) > 1:
        raise FormatError(f"{where} is {cell!r}, which is ambiguous; save it without separators")
    if not readings or max(readings) >= _MAX_FIGURE:
        raise FormatError(f"{where} is {cell!r}, which is not a number that Vela writes")
    return float(readings.pop()) if is_rate else round(readings.pop())
