import logging
import shutil

import pytest
import torch
import yaml
from executorch.codegen.tools.gen_oplist import gen_oplist
from executorch.exir._serialize._program import deserialize_pte_binary
from torch import nn

from etdb.errors import UsageError
from tests.support.cases import DATA, files
from tests.support.exports import build
from tests.support.models import Cnn, Dynamic, Mlp

GROUPINGS = ("section", "tensor", "module", "delegate")


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 4)
        self.head = nn.Linear(4, 10, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.embed(tokens))

    def example_inputs(self):
        return (torch.tensor([[1, 2]]),)


class Normed(nn.Module):
    """Convolutions of one shape, which folding leaves equal to no weight of the state dict."""

    def __init__(self):
        super().__init__()
        self.left, self.right = (
            nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4)) for _ in range(2)
        )
        nn.init.normal_(self.left[1].running_mean)
        nn.init.normal_(self.right[1].running_mean)

    def forward(self, x):
        return self.left(x) * self.right(x)

    def example_inputs(self):
        return (torch.randn(1, 3, 4, 4),)


def sizes(db, by):
    frame = db.size(by=by)
    return frame.groupby(by)["bytes"].sum().to_dict()


def named(db, by="tensor"):
    return {name: size for name, size in sizes(db, by).items() if not name.startswith("(")}


def state_sizes(built):
    return {name: t.nbytes for name, t in built.modules["forward"].state_dict().items()}


@pytest.mark.parametrize("program", sorted(DATA.glob("*/model.pte")), ids=lambda p: p.parent.name)
def test_every_grouping_adds_up_once_the_files_are_gone(db, tmp_path, program):
    copies = [shutil.copy(file, tmp_path) for file in program.parent.glob("model.pt[ed]")]
    db.load(*copies)
    for file in tmp_path.glob("model.*"):
        file.unlink()
    for by in GROUPINGS:
        frame = db.size(by=by)
        assert frame["bytes"].sum() == sum(
            file.stat().st_size for file in program.parent.glob("model.pt[ed]")
        )
        assert frame["bytes"].is_monotonic_decreasing
        assert frame["share_pct"].sum() == pytest.approx(100)
    assert "unreferenced" not in sizes(db, "section")


def test_sections_are_those_that_executorch_reads(db):
    built = build(Cnn)
    db.load(built.program)
    file = deserialize_pte_binary(built.program)
    got = sizes(db, "section")
    assert got["delegate"] == sum(len(blob.data) for blob in file.program.backend_delegate_data)
    assert got["named data"] == sum(map(len, file.named_data.buffers))
    assert got["constants"] == 2 * 4 * 4  # The GroupNorm's.


def test_a_bundle_counts_as_its_program(db):
    built = build(Mlp)
    db.load(built.bundle({"forward": [built.inputs["forward"]]}))
    assert db.size()["bytes"].sum() == len(built.program)


@pytest.mark.parametrize("order", [("model.bpte", "model.pte"), ("model.pte", "model.bpte")])
def test_a_pte_is_preferred_to_a_bundle(db, order):
    for file in files("et0.4.0_cnn", *order):
        db.load(file, model="m")
    assert sizes(db, "section")["header"] == 32
    assert db.size().groupby("file")["bytes"].sum().to_dict() == {
        "model.pte": (DATA / "et0.4.0_cnn" / "model.pte").stat().st_size
    }


def test_appended_bytes_are_unreferenced(db):
    db.load(build(Mlp).program + b"signature")
    assert sizes(db, "section")["unreferenced"] == 9


@pytest.mark.parametrize("lowering", ["portable", "xnnpack"])
@pytest.mark.parametrize("step", [1, -1])
def test_weights_have_the_names_and_sizes_of_the_state_dict(db, lowering, step):
    built = build(Cnn, lowering)
    for file in (built.program, built.record)[::step]:
        db.load(file, model="m")
    assert named(db) == state_sizes(built)
    assert named(db, "module") == {
        name: sum(weight.nbytes for weight in module.parameters())
        for name, module in built.modules["forward"].named_modules()
        if hasattr(module, "weight")
    }


@pytest.mark.parametrize("lowering", ["portable", "xnnpack"])
def test_names_do_not_depend_on_content(db, lowering):
    built = build(Cnn, lowering)
    db.load(built.program, build(Cnn, lowering, seed=1).record)
    assert named(db) == state_sizes(built)


def test_int8_weights_belong_to_their_layers(db):
    built = build(Cnn, "int8")
    db.load(built.program, built.record)
    frame = db.size(by="tensor")
    filters = frame[frame["shape"].str.contains(",", na=False)]
    assert dict(zip(filters["module"], filters["bytes"], strict=True)) == {
        name.removesuffix(".weight"): weight.numel()
        for name, weight in built.modules["forward"].state_dict().items()
        if weight.dim() > 1
    }
    assert "(unnamed)" not in set(frame["tensor"])


def test_a_folded_batch_norm_belongs_to_its_convolution(db):
    built = build(Normed)
    db.load(built.program, built.record)
    got = named(db)
    for side in ("left", "right"):
        assert got[f"{side}.0.weight"] == state_sizes(built)[f"{side}.0.weight"]
        assert got[f"{side}.0.weight (folded bias)"] == 16


def test_tied_weights_count_once(db):
    built = build(Tied, "portable")
    db.load(built.program, built.record)
    assert list(named(db).values()) == [160]
    ((label, size),) = named(db, "module").items()
    assert (set(label.split(" + ")), size) == ({"embed", "head"}, 160)


def test_a_row_names_the_methods_that_share_it(db):
    class Same(Mlp):
        def __init__(self):
            torch.manual_seed(0)
            super().__init__()

    built = build(None, "portable", one=Same, two=Same)
    db.load(built.program)
    row = db.size().set_index("section").loc["constants"]
    assert row["bytes"] == sum(weight.nbytes for weight in built.modules["one"].parameters())
    assert row["shared_by"] == "one, two"


def test_weights_inside_an_old_blob_are_named(db):
    db.load(*files("et0.4.0_cnn", "model.pte", "model.etrecord"))
    assert named(db)["features.1.conv.weight"] == 4 * 4 * 3 * 3 * 4
    assert "XnnpackBackend forward#0 weights" in set(db.size()["name"])


def test_a_blob_that_cannot_be_read_is_counted_whole(db):
    program = build(Mlp).program
    db.load(program.replace(b"XN01", b"XN99"))
    assert db.size()["bytes"].sum() == len(program)
    assert "XnnpackBackend forward#0" in set(db.size()["name"])


def test_a_missing_ptd_is_warned_of_until_it_is_loaded(db, caplog):
    program, data = files("external_weights", "model.pte", "model.ptd")
    db.load(program, model="m")
    assert db.size()["bytes"].sum() == program.stat().st_size
    assert "reads from a .ptd" in caplog.text
    db.load(data, model="m")
    caplog.clear()
    assert named(db)
    assert "reads from a .ptd" not in caplog.text


def test_names_go_with_the_record_that_gave_them(db):
    db.load(build(Mlp).program, build(Mlp).record, model="m")
    db.load(build(Cnn).program, model="m", replace=True)
    assert named(db) == {}
    db.remove("m")
    assert db.sql("select id from byte_use union select id from byte_range").empty


@pytest.mark.parametrize("model", [Cnn, Dynamic])
def test_kernels_are_those_that_a_selective_build_finds(db, tmp_path, caplog, model):
    program = tmp_path / "model.pte"
    program.write_bytes(build(model, "portable").program)
    gen_oplist(tmp_path / "ops.yaml", model_file_path=str(program))
    wanted = sorted(yaml.safe_load((tmp_path / "ops.yaml").read_text())["operators"])
    db.load(program)
    with caplog.at_level(logging.INFO, "etdb"):
        calls = db.size(by="kernel").set_index("kernel")["calls"]
    assert sorted(calls.index) == wanted
    assert f"EXECUTORCH_SELECT_OPS_LIST={','.join(wanted)}" in caplog.messages
    assert calls["aten::relu.out"] == (2 if model is Cnn else 1)


@pytest.mark.parametrize("by", ["section", "kernel"])
def test_a_record_alone_has_no_size(db, by):
    db.load(*files("cnn_xnnpack", "model.etrecord"))
    with pytest.raises(UsageError, match=r"load its \.pte"):
        db.size(by=by)
