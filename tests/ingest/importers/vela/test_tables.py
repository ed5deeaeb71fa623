"""Vela's per-layer table, as its older compiler heads it."""

import pytest

from etdb.ingest.importers.vela.tables import read_layers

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
