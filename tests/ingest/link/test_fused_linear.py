"""The LLM exporter fuses each linear layer on the CPU into one kernel, after taking its record."""

import pytest

import etdb
from tests.support.fused_linear import exported


@pytest.mark.usefixtures("run_in_process")
def test_each_fused_kernel_belongs_to_its_layer(db):
    db.load(*exported())
    layers = db.sql(
        "select o.module from instruction i"
        " join instruction_operator x on x.instruction_id = i.id"
        " join operator o on o.id = x.operator_id"
        " where i.kernel = 'aten::linear.out' order by i.position"
    )
    assert list(layers.module) == ["query", "key", "output"]
    with pytest.raises(etdb.CheckError, match="none in the graph, but the program calls"):
        db.check(stage="lowered", has_not="aten.linear")
    db.run(intermediates=True)
    db.accuracy(fail=True)
