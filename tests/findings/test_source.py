"""A finding's source line is the user's own wherever there is one."""

import pytest

from etdb.findings.finding import Finding
from etdb.ingest.decoding.stack_trace import is_users
from tests.findings.models import Layers, Packaged, only_torch
from tests.support.exports import build
from tests.support.llm import llm


@pytest.fixture
def about(db, monkeypatch):
    """Return a function that gives the row of a finding about a module."""

    def ask(module, source=None):
        found = Finding("cost", "It costs.", module=module, source=source, fix="Change it.")
        monkeypatch.setattr("etdb.findings.answer._RULES", [lambda _: [found]])
        return db.findings().iloc[0]

    return ask


def test_a_layer_of_torch_gets_the_line_that_calls_it(db, about):
    db.load(build(Layers, "portable").record)
    calls = {"front.0": "self.front(x)", "rnn": "self.rnn(x)", "encoder.linear1": "self.encoder(x)"}
    for module, code in calls.items():
        row = about(module)
        assert "models.py:" in row.source and code in row.code
        assert row.isna().library_source


def test_a_module_of_several_lines_gets_its_call_unless_a_rule_knows_the_line(db, about):
    db.load(build(Layers, "portable").record)
    assert about("gate").code == "return self.gate(x)"
    file, line = db.sql("select file, line from source where code like 'opened = %'").iloc[0]
    assert about("gate", f"{file}:{line}").code == "opened = x.sigmoid()"


def test_a_package_s_line_stands_beside_the_user_s(db, about, run, db_path):
    db.load(build(Packaged, "portable").record)
    file, line = db.sql("select file, line from source where code like '%self.weight%'").iloc[0]
    row = about("norm", f"{file}:{line}")
    assert (row.code, row.library_source) == ("return self.norm(x)", f"{file}:{line}")
    assert "self.weight" in row.library_code
    own, packaged = run("findings", db_path).stdout.splitlines()[1:3]
    assert "models.py:" in own
    assert packaged.strip().startswith(f"executorch/examples/models/llama/norm.py:{line}")


def test_a_model_that_is_all_a_package_s_keeps_that_line(db, about):
    db.load(llm().record)
    row = about("layers.*.feed_forward.w1")
    assert "feed_forward.py:" in row.source
    assert row.isna().library_source


def test_a_line_of_torch_itself_is_data_and_is_not_printed(db, about, run, db_path):
    db.load(*only_torch())
    assert "linear.py:" in about("0").source
    assert "linear.py" not in run("findings", db_path).stdout


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("/home/me/torch/model.py", True),
        ("/tmp/ipykernel_7/123.py", True),
        (r"C:\venv\Lib\site-packages\timm\models\resnet.py", False),
        ("/home/me/.cache/huggingface/modules/transformers_modules/phi/modeling.py", False),
        ("/src/executorch/examples/models/llama/attention.py", False),
        ("/src/pytorch/torch/nn/modules/conv.py", False),
    ],
)
def test_whose_a_file_is(file, expected):
    assert is_users(file) == expected
