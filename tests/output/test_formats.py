import csv
import io
import json
import math

import numpy as np
import pandas as pd
import pytest

from etdb.output.formats import as_csv, as_json, as_markdown
from etdb.values.frames import frame


def column(values, kind=object, name="x"):
    return frame([(value,) for value in values], {name: kind})


def read_csv(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def json_column(values, kind=object):
    return [row["x"] for row in json.loads(as_json(column(values, kind)))]


def test_json_keeps_every_digit_and_has_null_for_what_is_not_finite():
    values = [0.1 + 0.2, 1e-300, None, math.nan, math.inf, -math.inf]
    assert json_column(values, float) == [0.1 + 0.2, 1e-300, None, None, None, None]


def test_json_keeps_integers_beside_nulls():
    assert repr(json_column([2**62 + 1, None], int)) == repr([2**62 + 1, None])


def test_json_keeps_each_cells_own_type():
    values = [True, 3, 0.5, "3", b"\x00\xff", np.int64(4), np.bool_(False), (1, math.inf), None]
    assert repr(json_column(values)) == repr([True, 3, 0.5, "3", "00ff", 4, False, [1, None], None])


def test_json_loses_no_column_to_a_repeated_name():
    table = pd.DataFrame([[1, 2, 3, 4]], columns=["id", "id", "id_2", "id"])
    assert json.loads(as_json(table)) == [{"id": 1, "id_3": 2, "id_2": 3, "id_4": 4}]


def test_no_rows_is_still_well_formed():
    assert json.loads(as_json(column([]))) == []
    assert as_csv(column([])) == "x\n"


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", "\r=1", " =1", "-"])
def test_csv_keeps_formulas_as_text_in_cells_and_headers(text):
    assert read_csv(as_csv(column([text], str, name=text))) == [["'" + text], ["'" + text]]


def test_csv_keeps_numbers_as_numbers():
    table = frame(
        [(-1, -1e-7, "-2.5"), (None, 0.1 + 0.2, None)], {"int": int, "float": float, "text": str}
    )
    assert as_csv(table) == "int,float,text\n-1,-1e-07,-2.5\n,0.30000000000000004,\n"


def test_csv_gives_back_awkward_text():
    texts = ["a,b", 'say "hi"', "two\nlines", "lone\rreturn", "ends\r\n", "café 模型"]
    assert read_csv(as_csv(column(texts, str)))[1:] == [[text] for text in texts]


def test_csv_spells_out_bytes():
    assert as_csv(column([b"\x01\xab", "a\0b"])) == "x\n01ab\na\\x00b\n"


def test_markdown_is_a_table_with_numbers_on_the_right():
    table = frame([("aten_add", 2), (None, None)], {"op_type": str, "count": int})
    assert as_markdown(table) == (
        "| op_type | count |\n| --- | ---: |\n| aten_add | 2 |\n| - | - |\n"
    )


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("a|b", r"a\|b"),
        ("<b>&amp;", r"\<b\>\&amp;"),
        ("[a](b)", r"\[a\](b)"),
        ("__init__ *x* `y`", r"\_\_init\_\_ \*x\* \`y\`"),
        ("a\nb", r"a\\nb"),
    ],
)
def test_markdown_escapes_cells_and_headers(text, escaped):
    header, _, row = as_markdown(column([text], str, name=text)).splitlines()
    assert header == row == f"| {escaped} |"
