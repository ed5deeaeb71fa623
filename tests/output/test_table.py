import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from etdb.output.as_table import as_table, columns_to_leave_out, wrap
from etdb.values.frames import frame


def shown(name, values, kind=float):
    table = as_table(frame([(value,) for value in values], {name: kind}))
    return [line.strip() for line in table.splitlines()[2:]]


def test_text_is_on_the_left_and_numbers_on_the_right():
    table = frame(
        [("conv", 12, 1.25), ("add", None, 10.5), (None, 3, None)],
        {"op": str, "count": int, "mean_ms": float},
    )
    assert as_table(table, 80).splitlines() == [
        "op    count  mean_ms",
        "----  -----  -------",
        "conv     12     1.25",
        "add       -    10.50",
        "-         3        -",
    ]


@pytest.mark.parametrize(
    ("name", "values", "cells"),
    [
        ("p50_ms", [1.234567, 0.00016], ["1.23457", "0.00016"]),
        ("p50_ms", [1234.5678, 56.789], ["1234.6", "56.8"]),
        ("x", [1.0, 3e-9, 0.0], ["1.000000", "3.00e-09", "0.000000"]),
        ("x", [-0.5, math.inf, 1e300], ["-0.5", "inf", "1.00e+300"]),
        ("change_pct", [-0.04, -1.26], [">-0.1", "-1.3"]),
        ("share_pct", [100.0, 99.99, 12.34, 0.01, 0.0], ["100.0", ">99.9", "12.3", "<0.1", "0.0"]),
    ],
)
def test_precision_suits_the_values(name, values, cells):
    assert shown(name, values) == cells


def test_a_mixed_column_shows_each_value_as_it_is():
    assert shown("value", [True, 3, 0.5, b"\xff"], object) == ["True", "3", "0.5", "ff"]


def test_a_large_blob_is_abbreviated():
    assert shown("content", [bytes(5000)], object) == ["00" * 32 + "... (5,000 bytes)"]


def test_a_source_keeps_only_the_folders_that_tell_files_apart():
    sources = ["/a/net.py:18", "/a/net.py:2", "/a/b/m.py:1", r"C:\c\m.py:1", "(a/b overhead)"]
    cells = ["net.py:18", "net.py:2", "b/m.py:1", r"c\m.py:1", "(a/b overhead)"]
    assert shown("source", sources, str) == cells


def test_a_time_is_shown_to_the_minute():
    assert shown("loaded_at", ["2025-01-02T03:04:05+00:00"], str) == ["2025-01-02 03:04 UTC"]


def test_control_characters_are_spelled_out():
    assert shown("name", ["\x1b[2Ja\nb\x9b\u202eé"], str) == [r"\x1b[2Ja\nb\x9b\u202eé"]


def test_headers_wrap_at_underscores_before_text_does():
    table = pd.DataFrame({"op_type": ["a" * 20], "occurrences_in_delegated_graphs": [7]})
    assert as_table(table, 40).splitlines() == [
        "                       occurrences_in_",
        "op_type               delegated_graphs",
        "--------------------  ----------------",
        "aaaaaaaaaaaaaaaaaaaa                 7",
    ]


def test_long_text_wraps_between_its_parts():
    table = pd.DataFrame({"module": ["layers.0.attention.query_projection"], "n": [1]})
    assert as_table(table, 24).splitlines()[2:] == ["layers.0.attention.    1", "query_projection"]


def test_a_wide_table_continues_in_numbered_blocks_and_hides_nothing():
    table = pd.DataFrame({f"c{n}": [10**12 + n, -(10**12) - n] for n in range(30)})
    text = as_table(table, 80)
    assert max(map(len, text.splitlines())) <= 80
    assert set(text.split()) >= {*table.columns, *map(str, table.to_numpy().flat)}
    for block in text.split("\n\n"):
        assert [line.split()[0] for line in block.splitlines()] == ["#", "-", "1", "2"]


def test_a_number_is_never_broken():
    assert "1234567890123" in as_table(pd.DataFrame({"n": [1234567890123]}), 5)


@pytest.mark.parametrize(("width", "left_out"), [(22, []), (21, ["c"]), (13, ["c", "b"])])
def test_only_as_many_columns_go_as_must(width, left_out):
    table = pd.DataFrame({"a": [111111], "b": [222222], "c": [333333]})
    assert columns_to_leave_out(table, width, ["c", "b"]) == left_out


def test_no_rows_says_so():
    assert as_table(frame([], {"a": int}), 80) == "No rows.\n"


TEXTS = st.text("ab_. /,1模\x1b", max_size=90)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(TEXTS, TEXTS | st.floats()), min_size=1, max_size=8), st.integers(30, 99))
def test_any_table_fits(columns, width):
    names, cells = zip(*columns, strict=True)
    text = as_table(pd.DataFrame([cells], columns=names), width)
    assert max(map(cell_len, text.splitlines())) <= width


@settings(max_examples=100, derandomize=True, deadline=None)
@given(TEXTS, st.integers(2, 30))
def test_wrapping_loses_nothing_but_spaces(text, width):
    assert "".join(wrap(text, width)).replace(" ", "") == text.replace(" ", "")
