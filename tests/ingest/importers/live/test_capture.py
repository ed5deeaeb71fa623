"""Recording an eager model."""

import copy
import json

import numpy as np
import pytest
import torch
from torch import nn

import etdb
from tests.support.cases import DATA, files
from tests.support.snapshots import stored, values_of


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.act, self.fc2 = nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)

    def forward(self, x):
        return self.fc2(self.act(self.fc1(x))) * 0.5 + x


class Net(nn.Module):
    """Shaped as the model of the recorded msprobe dumps."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(4, 8)
        self.blocks = nn.ModuleList([Block(), Block()])
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        x = self.embed(x)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


class Nested(nn.Module):
    def forward(self, pair, *, scale):
        return {"t": pair[0].t(), "more": [pair[1] * scale, None, torch.empty(0, 2)]}


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.relu, self.nested = nn.ReLU(inplace=True), Nested()

    def forward(self, x, scale):
        y = self.relu(self.relu(x.clone()).sub_(1))
        return self.nested([x, y], scale=scale)


def hook_count(model):
    kinds = ("_forward_hooks", "_forward_pre_hooks", "_forward_hooks_always_called")
    return sum(len(getattr(module, kind)) for module in model.modules() for kind in kinds)


def test_a_capture_is_named_and_nested_as_a_dump(db, db_path):
    model, x = Net(), torch.randn(5, 4, requires_grad=True)
    db.load(DATA / "msprobe/level_L0/target")
    db.capture(model, (x,), tags={"seed": 1})
    with stored(db_path, "target@target") as [dump], stored(db_path, "Net@capture") as [captured]:
        outlines = [
            [
                (n.name, n.parent.name, n.module, n.op, v.name, v.role, v.shape, v.requires_grad)
                for n in snapshot.nodes
                for v in n.values
                if not n.is_backward
            ]
            for snapshot in (dump, captured)
        ]
    assert outlines[0] == outlines[1]
    output, y = values_of(captured)["DefaultModel.output.0"], model(x).detach().double().numpy()
    assert output.statistics == pytest.approx([y.max(), y.min(), y.mean(), np.linalg.norm(y)])
    assert output.read is None
    assert captured.nodes[0].code == "x = self.embed(x)"
    assert captured.nodes[0].source.startswith(__file__)
    assert hook_count(model) == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_tensors_are_copied_as_they_occur(db, dtype):
    x = torch.tensor([[-2, 3, 0], [5, -1, 1]], dtype=dtype)
    db.capture(Awkward(), x, kwargs={"scale": 2}, tensors=True)
    want = {
        "DefaultModel.input.scale": 2,
        "Module.relu.ReLU.forward.0.input.0": [[-2, 3, 0], [5, -1, 1]],
        "Module.relu.ReLU.forward.0.output.0": [[0, 3, 0], [5, 0, 1]],
        "Module.relu.ReLU.forward.1.input.0": [[-1, 2, -1], [4, -1, 0]],
        "Module.nested.Nested.forward.0.input.0.1": [[0, 2, 0], [4, 0, 0]],
        "Module.nested.Nested.forward.0.output.0.t": [[-2, 5], [3, -1], [0, 1]],
        "DefaultModel.output.0.more.0": [[0, 4, 0], [8, 0, 0]],
    }
    assert {name: db.tensor(name).tolist() for name in want} == want
    assert db.tensor("DefaultModel.output.0.more.2").shape == (0, 2)


def test_statistics_are_of_all_elements(db, db_path):
    given = [torch.tensor([1, torch.inf]), torch.tensor([1, torch.nan]), torch.eye(2).to_sparse()]
    db.capture(nn.Identity(), (given,), model="m", run="r")
    with stored(db_path, "m@r") as [snapshot]:
        infinite, nan, sparse = snapshot.root.values[:3]
    assert infinite.statistics == (np.inf, 1, np.inf, np.inf)
    assert np.isnan(nan.statistics).all()
    assert "not a plain" in sparse.missing


def test_the_model_is_left_as_it_was(db):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout().eval())
    before = copy.deepcopy(model.state_dict())
    db.capture(model, torch.randn(5, 4))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert [module.training for module in model.modules()] == [True, True, True, False]


def test_an_error_removes_the_hooks_and_stores_nothing(db):
    model = Net()
    db.capture(model, torch.randn(5, 4))
    with pytest.raises(RuntimeError, match="shapes"):
        db.capture(model, torch.randn(5, 7), run="broken")
    assert hook_count(model) == 0
    assert list(db.models()["run"]) == ["capture"]


def test_an_error_that_the_model_catches_does_not_upset_the_nesting(db):
    class Forgiving(Block):
        def forward(self, x):
            try:
                return self.fc2(x)
            except RuntimeError:
                return self.fc1(x)

    db.capture(Forgiving(), torch.randn(8))
    assert list(db.graph(verbose=True)["Parent Group"]) == ["DefaultModel"] * 2


def test_runs_join_a_model_and_keep_their_names(db):
    model, x = Net(), torch.randn(5, 4)
    db.load(*files("cnn_xnnpack", "model.etrecord"), model="m")
    for run in ("a", "b", "a"):
        db.capture(model, x, model="m", run=run)
    assert list(db.models()["run"]) == ["a", "b"]
    with pytest.raises(etdb.ConflictError):
        db.capture(model, x + 1, model="m", run="a")
    db.capture(model, x + 1, model="m", run="a", replace=True)
    assert list(db.models()["run"]) == ["b", "a"]


def test_what_is_no_module_is_refused(db):
    with pytest.raises(etdb.UsageError, match=r"torch\.nn\.Module"):
        db.capture(torch.relu, torch.ones(1))


@pytest.mark.parametrize(
    "tensor",
    [torch.arange(6).bfloat16(), torch.arange(12.0).view(3, 4).t()[1:, ::2], torch.empty(0, 3)],
)
def test_a_dump_holds_what_torch_saves(db, tmp_path, tensor):
    folder = tmp_path / "dump/step0/rank0/dump_tensor_data"
    folder.mkdir(parents=True)
    torch.save(tensor, folder / "t.pt")
    value = {"type": "torch.Tensor", "dtype": str(tensor.dtype), "shape": tensor.shape}
    data = {"Torch.abs.0.forward": {"output": [value | {"data_name": "t.pt"}]}}
    (folder.parent / "dump.json").write_text(json.dumps({"level": "L1", "data": data}))
    db.load(tmp_path / "dump")
    found = db.tensor("Torch.abs.0.forward.output.0")
    np.testing.assert_array_equal(found, tensor.float().numpy(), strict=True)
