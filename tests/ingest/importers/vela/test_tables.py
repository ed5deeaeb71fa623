"""Vela's per-layer table, as its older compiler heads it."""

import pytest

from etdb.ingest.decoding.span import FormatError
from etdb.ingest.importers.vela.tables import read_layers, read_summary
from tests.support.cases import DATA
from tests.support.wrapping import WRAPS, wrapped

COLUMNS = (
    "NNG Operator,SRAM Usage,Peak%,Op Cycles,Network%,NPU,SRAM AC,DRAM AC,OnFlash AC,OffFlash AC,"
    "MAC Count,Network%,Util%,Name"
)
ROW = "CONV2D,Conv2DBias,2048,100.0,640.0,100.0,600.0,128.0,0.0,0.0,32.0,9216,100.0,11.25,conv"


@pytest.mark.parametrize("first", ["TOSA_operator", "TFLite_operator"])
def test_the_older_headings(first):
    [layer] = read_layers(f"{first},{COLUMNS}\r\n{ROW}\r\n".encode())
    assert (layer.name, layer.source_op, layer.op) == ("conv", "CONV2D", "Conv2DBias")
    assert (layer.figures["staging_bytes"], layer.figures["cycles"]) == (2048, 640)


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize(("role", "read"), [("per-layer", read_layers), ("summary", read_summary)])
def test_a_table_that_a_terminal_wrapped_is_refused_or_whole(wrap, role, read):
    [path] = (DATA / "arm_cnn_u55" / "extra" / "vela_tag0").glob(f"*{role}*.csv")
    text, refused = path.read_text(), 0
    clean = read(text.encode())
    for width in range(20, max(map(len, text.splitlines())) + 1, 3):
        try:
            assert read(wrapped(text, wrap, width).encode()) == clean, width
        except FormatError:
            refused += 1
    assert refused or wrapped(text, wrap, 20) == text
