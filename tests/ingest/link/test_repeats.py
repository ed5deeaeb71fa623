"""Only real repeats fold, whether their modules are known from a graph or from weights' names."""

import pytest

import etdb
from etdb.store.folding import Folding
from tests.support.repeated_blocks import exported


@pytest.fixture(scope="module", params=["graph", "names"])
def modules(request):
    with etdb.connect(":memory:") as db:
        db.load(exported()[request.param], model="zoo")
        rows = db.sql("SELECT path, folded_path, instances FROM module")
    return {row.path: (row.folded_path, row.instances) for row in rows.itertuples()}


def test_numbered_siblings_of_one_kind_fold(modules):
    expected = {
        "layers.1.fc2": ("layers.*.fc2", 2),
        "layers.1.experts.0.up": ("layers.*.experts.*.up", 4),
        "named.block_1.fc1": ("named.block_*.fc1", 2),
        "resnet.layer1.0": ("resnet.layer1.*", 2),
        "resnet.layer2.1.fc1": ("resnet.layer2.*.fc1", 2),
        "resnet.layer2.0.downsample": ("resnet.layer2.*.downsample", 1),
        "heads.1": ("heads.*", 2),
        "features.2": ("features.*", 3),
        "stages.0.0.fc1": ("stages.*.*.fc1", 3),
    }
    assert {path: modules[path] for path in expected} == expected


def test_modules_with_jobs_of_their_own_do_not_fold(modules):
    for path in ("mlp.0", "mlp.2", "unlike.0", "unlike.1", "features.0", "features.4.up"):
        assert modules[path] == (path, 1)


def test_two_kinds_in_one_list_fold_apart(modules):
    names = [modules[f"hybrid.{number}"] for number in range(4)]
    assert names[:2] == names[2:]
    assert names[:2] in (
        [("hybrid.*(Block)", 2), ("hybrid.*(Mixer)", 2)],
        [("hybrid.*(like 0)", 2), ("hybrid.*(like 1)", 2)],
    )


def test_a_weight_folds_with_its_module_and_other_labels_stay():
    folding = Folding({f"h.{number}": "h.*" for number in (10, 9)})
    assert folding.fold("h.9.mlp.weight") == "h.*.mlp.weight"
    assert folding.members("h.*.mlp.weight") == ["h.9.mlp.weight", "h.10.mlp.weight"]
    for label in ("(top level)", "h", "h.1", "h.90", ""):
        assert (folding.fold(label), folding.instances(label)) == (label, 1)
