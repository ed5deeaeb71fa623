import pytest
from click.testing import CliRunner

from etdb.cli import main
from tests.docs.pages import SAMPLE
from tests.support.quantized import quantized


def printed(db_path, *words):
    result = CliRunner().invoke(main, [words[0], str(db_path), *words[1:]], env={"COLUMNS": "250"})
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_mixed_model_shows_each_layers_precision(db, db_path, tmp_path, run_in_process):
    db.load(quantized("dynamic_int8").write(tmp_path).quantized)
    db.run()
    operators = db.graph().set_index("Name").Precision
    assert operators["aten_linear_default"] == "dynamic a8w8"
    assert operators["aten_embedding_default"] == "float32"
    assert db.latency(by="module").set_index("module").precision["block.norm1"] == "float32"
    assert "precision" in printed(db_path, "latency", "--by", "module")
    shares = db.latency(by="precision").set_index("precision").share_pct
    assert "float32" in shares
    assert shares.sum() == pytest.approx(100)
    in_sql = db.sql("select sum(share_pct) as s from operator_latency where precision = 'float32'")
    assert shares["float32"] == pytest.approx(in_sql.s[0])


def test_one_precision_is_in_the_data_but_not_printed(db, db_path):
    db.load(SAMPLE)
    assert set(db.latency(by="module").precision.dropna()) == {"float32"}
    assert "precision" not in printed(db_path, "latency", "--by", "module")
    assert "Precision" not in db.graph()
