import pytest

from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.models import Attention

ORIGINS = """
select later.name, later.op, later.module, origin.op as origin_op, origin.module as origin_module
from operator as later
join stage on stage.id = later.stage_id and stage.name = :stage
left join operator_origin on operator_origin.operator_id = later.id
left join operator as origin on origin.id = operator_origin.origin_id
"""


@pytest.mark.parametrize("case", ["cnn_xnnpack", "et0.4.0_cnn", "et1.0.1_cnn", "et1.6.0_cnn"])
def test_each_edge_operator_comes_from_its_own_layer(db, case):
    db.load(DATA / case)
    rows = db.sql(ORIGINS, {"stage": "edge"})
    assert rows.name.is_unique
    assert rows.origin_module.tolist() == rows.module.tolist()
    assert set(rows[rows.op == "aten.convolution.default"].origin_op) == {"aten.conv2d.default"}


def test_the_pieces_of_a_decomposed_operator_share_their_origin(db):
    db.load(build(Attention).record)
    rows = db.sql(ORIGINS, {"stage": "edge"})
    pieces = rows[rows.origin_op == "aten.scaled_dot_product_attention.default"]
    assert {"aten.bmm.default", "aten._softmax.default"} <= set(pieces.op)
    assert "aten.linear.default" not in set(pieces.op)


def test_lowered_operators_come_from_the_edge_graph(db):
    case = DATA / "lowered_record"
    db.load(case / "extra" / "after_lowering.etrecord", case / "model.etrecord", model="m")
    rows = db.sql(ORIGINS, {"stage": "lowered"})
    computing = rows[~rows.op.str.contains("delegate")]
    assert len(computing) == 4
    assert computing.origin_op.tolist() == computing.op.tolist()
