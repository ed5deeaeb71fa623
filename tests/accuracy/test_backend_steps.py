"""A backend can log several steps of one operator, and only one of them is its result."""

import shutil

import numpy as np
import pytest

from etdb.ingest.backends.coreml.values import altered_events
from etdb.ingest.records.ops import Op
from tests.support.cases import DATA
from tests.support.coreml import CASES


def test_the_cast_of_a_layers_input_is_not_taken_for_its_result(db):
    db.load(DATA / "backends" / "coreml", model="m")
    nodes = db.accuracy("m@values", fail=True)
    compared = nodes[nodes.verdict != "unmatched"]
    assert {"first", "act", "last"} <= set(compared.module)
    assert set(compared.verdict) == {"agrees"}
    assert not nodes.cause.any()


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("case", "files"), [("rewritten", "*"), ("int8", "*"), ("rewritten", "*[!e]")]
)
def test_no_correct_layer_is_blamed_for_float16_or_for_a_rewrite(db, case, files):
    """coremltools transposes and rescales some values. The last case leaves out the .pte."""
    db.load(*sorted((CASES / case).glob(files)), model="m")
    nodes = db.accuracy("m@values", fail=True)
    compared = nodes[nodes.verdict != "unmatched"]
    assert set(compared.verdict) == {"agrees"}
    assert len(compared) > len(nodes) / 2


def test_a_wrong_layer_is_still_blamed(db, tmp_path):
    folder = shutil.copytree(CASES / "rewritten", tmp_path / "case")
    logged = np.fromfile(folder / "values.debug.bin", np.float32)
    start = 3 * 8 * 8 + 304  # After the cast of the input and its padding: the first convolution.
    logged[start + 8 * 8 * 8 : start + 2 * 8 * 8 * 8] *= 1.05  # Its activation.
    logged.tofile(folder / "values.debug.bin")
    db.load(folder, model="m")
    nodes = db.accuracy("m@values")
    [cause] = nodes[nodes.cause].node
    assert cause.startswith("aten_relu_default ")


def test_a_transpose_that_took_its_neighbours_handle_is_not_compared():
    view = Op(1, "aten_view_copy_default", "aten.view_copy.default", 7, 0)
    handles = {"aten_view_copy_default_cast_fp16:reshape": {7}, "transpose_25:transpose": {7}}
    assert altered_events(handles, [view]) == {"transpose_25:transpose"}
