from itertools import product

import pytest
from tabulate import tabulate

from etdb.ingest.decoding.span import CHUNK_BYTES, FormatError, Span
from etdb.ingest.importers.partition_log import PartitionLogImporter
from etdb.ingest.inputs import identify

WHY = "WhyNoPartition: Node aten_mean_dim was not partitioned because mean.dim needs 4D. Got 3."
ROWS = [
    ("aten_max_pool2d_with_indices_default", "Maxpool2d needs stride <= 3, got [4, 4]"),
    ("aten_sort", "Not included in BaseTOSASupportList or a registered tosa_support_check"),
    ("aten_add", "Input quantized_decomposed_dequantize_per_tensor_default_12 is not constant"),
    ("aten_mul", "This operator takes no floating-point input"),
    ("q" * 80, "需要 整数 " + "入" * 50 + " end"),
    ("aten_tan", "short"),
]


def table(rows=ROWS):
    """As ExecuTorch has tabulate draw it."""
    cells = [(name, "aten.op.default", "-", reason) for name, reason in rows]
    headers = ["Node name", "Target", "Torch func", "Reason"]
    return tabulate(cells, headers, tablefmt="fancy_grid", maxcolwidths=35) + "\n"


def read(text, encoding="utf-8", errors="strict"):
    return read_bytes(text.encode(encoding, errors))


def read_bytes(data):
    span = Span.of_bytes(data)
    assert identify(span) == "partition_log"
    return PartitionLogImporter().parse(span).rejections


@pytest.mark.parametrize(
    "line", ["{}", "DEBUG:executorch.x:{}", "[12:00 a.py:3] {} (a.py:3)", '{{"msg": "{}"}}']
)
def test_a_reason_is_found_in_any_logging_format_and_kept_once(line):
    text = f"other output\n{line.format(WHY)}\n" * 2
    assert read(text) == [("aten_mean_dim", "mean.dim needs 4D. Got 3", None)]


def test_pasted_spaces_and_a_stray_nul_change_nothing():
    assert read("\0" + WHY.replace(" ", "\N{NO-BREAK SPACE}")) == read(WHY)


def test_wrapped_cells_are_put_together_again():
    assert read(table()) == [(*row, 0) for row in ROWS]


def test_wide_characters_that_were_counted_as_two():
    text = table([("a", "X")]).replace("│ X", f"│ {'入' * 17} │\n│ │ │ │ {'入' * 3} end")
    assert read(text) == [("a", "入" * 20 + " end", 0)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_several_tables_as_a_terminal_saves_them(encoding):
    text = f"{table(ROWS[:2])}No nodes rejected.\n{WHY}\n{table(ROWS[2:])}"
    saved = "".join(f"12:00:01 | \x1b[32m{line}\x1b[0m\r\nnoise\r\n" for line in text.splitlines())
    assert read(saved, encoding) == read(text)
    assert [found.table for found in read(text)] == [None, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("encoding", "filler"),
    [
        *product(["utf-16", "utf-16-le", "utf-16-be"], ["lowering größe\n", "正在导出模型 step\n"]),
        ("utf-16", "─" * 70 + "\n"),
    ],
)
def test_a_table_in_a_middle_chunk_of_a_large_utf16_log(encoding, filler):
    chunk = filler * (CHUNK_BYTES // 2 // len(filler) + 1000)
    assert read(f"Exporting\n{chunk}{table()}{chunk}", encoding) == read(table())


@pytest.mark.parametrize("noise", [b"\xff", b"\xe9t\xe9", b"\xe2\x94", b"\0", b"\0\xfe\0\0"])
@pytest.mark.parametrize("later", [b"", b"\0" * 4096], ids=["short", "a page of NULs"])
def test_stray_bytes_in_a_utf8_log_garble_nothing_else(noise, later):
    first, rest = f"{WHY} größe.\n", table()
    data = b"log " + noise + b"\n" + (first + rest).encode() + later + noise + b"\n"
    assert read_bytes(data) == read(first + rest)
    assert read_bytes(data)[0].reason.endswith("größe")


def test_a_table_that_stderr_escaped():
    assert read(table(ROWS[:4]), "cp1252", "backslashreplace") == read(table(ROWS[:4]))


def test_a_damaged_table_is_refused():
    with pytest.raises(FormatError, match="line 2 is cut short"):
        read(table().rpartition("╘")[0] + table())
    with pytest.raises(FormatError, match="lost its borders"):
        read(table(), "ascii", "replace")


def test_text_about_logs_is_not_a_log():
    source = b'f"WhyNoPartition: Node {node} was not partitioned because {reason}."'
    assert identify(Span.of_bytes(source)) is None
