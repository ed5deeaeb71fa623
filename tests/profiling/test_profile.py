"""`Database.profile`, with real exports and the real runtime."""

import copy
import logging
import random
import sys
from typing import NamedTuple

import numpy as np
import pytest
import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from executorch.export import ExportRecipe, LoweringRecipe, QuantizationRecipe
from executorch.runtime import Runtime
from torch import nn

import etdb

pytestmark = pytest.mark.usefixtures("run_in_process")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.drop = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout()
        self.head = nn.Linear(16, 5).requires_grad_(False)

    def forward(self, x):
        x = self.drop(self.norm(self.conv(x)).relu())
        return self.head(torch.add(x, x, alpha=2).flatten(1))  # XNNPACK refuses that alpha.


class Profiled(NamedTuple):
    db: etdb.Database
    table: object
    lines: list
    net: nn.Module
    x: torch.Tensor
    before: tuple
    after: tuple


def state_of(net, x):
    tensors = {name: value.tolist() for name, value in net.state_dict().items()}
    flags = [(m.training, len(m._forward_hooks)) for m in net.modules()]
    flags += [p.requires_grad for p in net.parameters()]
    generators = torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())
    return tensors, flags, x.tolist(), generators


@pytest.fixture(scope="module")
def profiled():
    """A module in training mode, by four recipes, calibrated by a generator of labelled batches."""
    torch.manual_seed(0)
    net, x, lines = Net(), torch.randn(1, 3, 4, 4), []
    batches = ((torch.randn(4, 3, 4, 4), np.random.rand(4) + random.random()) for _ in range(3))
    quantizer = xnnpack.XNNPACKQuantizer().set_global(xnnpack.get_symmetric_quantization_config())
    broken = ExportRecipe(aten_transform_passes=[lambda method, program: 1 / 0])
    recipes = ["xnnpack", {"broken": broken}, "vulkan", {"own": [quantizer, XnnpackPartitioner()]}]
    before = state_of(net, x)
    with etdb.connect(":memory:") as db:
        options = {"calibration": batches, "iterations": 3, "threads": 1, "tags": {"commit": "a"}}
        table = db.profile(net, x, recipes=recipes, progress=lines.append, **options)
        yield Profiled(db, table, lines, net, x, before, state_of(net, x))


def linear():
    return nn.Linear(4, 2).eval()


def profile(db, module, inputs=(), recipes="portable", **options):
    options = {"model": "m", "iterations": 1, "progress": lambda line: None} | options
    return db.profile(module, inputs, recipes=recipes, **options)


@pytest.mark.slow
class TestFourRecipes:
    def test_each_has_a_row_in_order(self, profiled):
        table = profiled.table.set_index("name")
        assert list(table.index) == ["Net-xnnpack", "Net-broken", "Net-vulkan", "Net-own"]
        assert list(table.p50_ms.notna()) == [True, False, False, True]
        assert table.relative_error["Net-xnnpack"] < 1e-5 < table.relative_error["Net-own"] < 0.1
        stored = profiled.db.compare("Net-xnnpack", "Net-own")
        assert list(stored.columns) == list(profiled.table.columns)
        assert list(stored.relative_error) == list(table.relative_error.dropna())

    def test_the_error_is_that_of_the_program_against_the_module_in_eval_mode(self, profiled):
        program = Runtime.get().load_program(data := profiled.db.program("Net-own"))
        [got] = program.load_method("forward").execute([profiled.x])
        wanted = copy.deepcopy(profiled.net).eval()(profiled.x).detach()
        row, error = profiled.table.iloc[3], float((got - wanted).norm() / wanted.norm())
        assert row.relative_error == pytest.approx(error, rel=1e-3)
        assert row.bytes == len(data)

    def test_a_failure_gives_its_reason_and_stores_nothing(self, profiled):
        assert profiled.table.note[1] == "lowering failed: ZeroDivisionError: division by zero"
        assert profiled.table.standing[1] == "failed"
        assert profiled.table.bytes.dtype == "Int64"
        assert "Traceback" in profiled.table.attrs["logs"]["Net-broken"]
        assert "Net-broken" not in set(profiled.db.models().model)

    def test_a_backend_that_is_not_here_has_all_but_a_time(self, profiled):
        row = profiled.table.iloc[2]
        assert row.note == "not run: this machine's runtime has no VulkanBackend"
        assert min(row.bytes, row.delegated_pct, row.ram_bytes) > 0
        assert "failure" not in set(profiled.db.findings("Net-vulkan").kind)

    def test_the_module_its_input_and_the_generators_are_as_they_were(self, profiled):
        assert profiled.after == profiled.before

    def test_it_warns_of_training_mode_and_not_of_calibration(self, profiled):
        warnings = " ".join(profiled.table.attrs["warnings"])
        assert "training mode" in warnings
        assert "optimistic" not in warnings

    def test_the_progress_shows_one_shared_export(self, profiled):
        steps = [line.partition(": ")[2] for line in profiled.lines if line.startswith("[4/4]")]
        assert steps[:-1] == ["quantizing", "lowering", "storing", "running"]
        assert profiled.lines[0] == "[1/4] Net-xnnpack: exporting"

    def test_a_build_has_its_modules_reasons_weights_and_tags(self, profiled):
        db = profiled.db
        assert db.fallbacks("Net-xnnpack").reason.str.contains("alpha").any()
        assert {"conv", "head"} <= set(db.latency("Net-xnnpack", by="module").module)
        ranked = db.quantization("Net-own")
        assert ranked[ranked.kind == "weight"].harm_pct.notna().sum() >= 2
        assert "agrees" in " ".join(db.findings("Net-xnnpack").finding)
        assert "commit=a" in " ".join(db.models("Net-own").detail.dropna())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipes": ["xnnpack", "xnpack"]}, "no recipe is called 'xnpack'.* xnnpack"),
        ({"recipes": "ethos-u55-100"}, "no recipe is called"),
        ({"recipes": []}, "no recipe to profile"),
        ({"recipes": ["xnnpack", XnnpackPartitioner()]}, "two recipes are called 'xnnpack'"),
        ({"recipes": {"q": xnnpack.XNNPACKQuantizer()}}, "needs a partitioner"),
        ({"recipes": [XnnpackPartitioner]}, "cannot hold the class XnnpackPartitioner"),
        ({"recipes": {"a@b": "portable"}}, "'@'"),
        ({"iterations": 0}, "iterations must be 1 or more"),
        ({"calibration": iter([])}, "calibration data is empty"),
        ({"calibration": [torch.ones(4)]}, r"item 0 has \[4\], where the example has \[1, 4\]"),
        ({"inputs": torch.ones(1, 3)}, "the module fails on these inputs: RuntimeError"),
        ({"module": len}, "takes a torch.nn.Module"),
    ],
)
def test_a_wrong_argument_fails_before_any_work(db, db_path, options, message):
    lines = []
    options = {"module": linear(), "inputs": torch.ones(1, 4), "progress": lines.append} | options
    with pytest.raises(etdb.UsageError, match=message):
        profile(db, **options)
    assert not lines
    assert not db_path.exists()


class Pair(NamedTuple):
    first: torch.Tensor
    rest: dict


class Awkward(nn.Module):
    """Writes to its input and to a cache, takes None and a number, and nests its outputs."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x, mask=None, *, offset, gain=1):
        self.total.add_(x.sum((0, 1)))
        y = self.layer(x.mul_(gain)) + offset
        return Pair(y, {"none": mask, "total": self.total + 1, "index": y.argmax(-1)})


@pytest.mark.slow
def test_keywords_dynamic_shapes_state_and_nested_outputs(db):
    module, x, offset = Awkward().eval(), torch.ones(1, 3, 4), torch.tensor([9.0, 0, 0, 0])
    length = {1: torch.export.Dim("length", max=8)}
    table = profile(
        db,
        module,
        (x, None),
        recipes="xnnpack-int8",
        kwargs={"offset": offset, "gain": 2},
        dynamic_shapes={"x": length, "mask": None, "offset": None, "gain": None},
        calibration=[{"x": torch.rand(1, n, 4) * 2, "offset": offset, "label": n} for n in (2, 7)],
    )
    assert table.relative_error[0] < 0.2, table.note[0]
    assert (x.sum(), module.total.sum()) == (12, 0)
    assert not db.tensor("total", "m-xnnpack-int8").any()  # Calibration left no trace in it.
    longer = db.run("m-xnnpack-int8", inputs=[torch.ones(1, 8, 4), offset], iterations=1)
    assert len(longer) == 3


@pytest.mark.slow
def test_a_hugging_face_model_takes_a_tokenizers_output(db):
    from transformers import BatchEncoding, BertConfig, BertModel

    sizes = {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 9}
    bert = BertModel(BertConfig(num_hidden_layers=0, num_attention_heads=1, **sizes)).eval()
    ids = torch.tensor([[1, 2, 3]])
    table = profile(db, bert, BatchEncoding({"token_type_ids": ids % 2, "input_ids": ids}))
    assert table.relative_error[0] < 1e-5, table.note[0]
    assert "pooler.dense" in set(db.latency(by="module").module)


@pytest.mark.slow
def test_calibrating_on_the_example_is_called_optimistic_unless_it_is_dynamic(db):
    table = profile(db, linear(), torch.rand(1, 4), ["xnnpack-int8", "xnnpack-dynamic-int8"])
    [warning] = [text for text in table.attrs["warnings"] if "optimistic" in text]
    assert warning.startswith("the error of m-xnnpack-int8 is optimistic")
    assert table.relative_error.between(1e-6, 0.1).all()
    # Comparing only its outputs with the graph would raise false alarms at a real depth.
    assert not {"accuracy", "mismatch"} & set(db.findings("m-xnnpack-dynamic-int8").kind)


def test_a_later_run_keeps_the_builds_limits_unless_it_is_given_others(db):
    profile(db, linear(), torch.rand(1, 4), "xnnpack-int8")
    assert list(db.run(iterations=1).verdict) == ["passed"]
    with pytest.raises(etdb.CheckError):
        db.run(iterations=1, rtol=1e-9)


def test_a_second_call_adds_a_run_to_the_same_build_and_keeps_a_changed_one_apart(db):
    module, x = linear(), torch.ones(1, 4)
    names = [profile(db, module, x).name[0] for _ in range(2)]
    first = db.program("m-portable")
    with torch.no_grad():
        module.weight.add_(1)
    changed = profile(db, module, x)
    names += [changed.name[0], profile(db, module, 2 * x).name[0]]
    assert names == ["m-portable", "m-portable", "m-portable-2", "m-portable-3"]
    assert list(db.models().model) == names
    assert db.program("m-portable") == first != db.program("m-portable-2")
    assert "stored as 'm-portable-2'" in " ".join(changed.attrs["warnings"])


def test_ctrl_c_keeps_what_was_finished_and_restores_the_streams(db, capfd):
    def interrupt(method, program):
        raise KeyboardInterrupt

    recipes = ["portable", ExportRecipe("stopped", aten_transform_passes=[interrupt]), "xnnpack"]
    with pytest.raises(KeyboardInterrupt):
        profile(db, linear(), torch.ones(1, 4), recipes)
    assert list(db.models().model) == ["m-portable"]
    print("heard")
    assert capfd.readouterr().out == "heard\n"


def test_only_the_progress_is_printed(db, capfd):
    def noisy(method, program):
        print("from Python")
        sys.__stderr__.write("from the process\n")
        logging.warning("from a logger")
        return program

    # Vulkan does not run here. A run would print in this process, where a user's has its own.
    lowering = LoweringRecipe([VulkanPartitioner()])
    recipe = ExportRecipe("noisy", aten_transform_passes=[noisy], lowering_recipe=lowering)
    table = profile(db, linear(), torch.ones(1, 4), recipe, progress=None)
    out, err = capfd.readouterr()
    assert out == ""
    assert err.endswith(f"{table.attrs['headline']}\n")
    assert {line.partition(": ")[0] for line in err.splitlines()[:-1]} == {"[1/1] m-noisy"}
    assert "from Python\n" in table.attrs["logs"]["m-noisy"]
    assert "from the process\n" in table.attrs["logs"]["m-noisy"]


class Shifted(nn.Linear):
    def forward(self, x, index):
        return super().forward(x)[index * 2 + 1]


def test_quantizing_leaves_arithmetic_on_indices_in_integers(db):
    inputs = (torch.rand(4, 4), torch.tensor([0, 1]))
    table = profile(db, Shifted(4, 2).eval(), inputs, "xnnpack-int8")
    assert table.relative_error[0] < 0.1, table.note[0]


def test_a_calibration_item_that_does_not_fit_is_named(db):
    data = [torch.ones(1, 4), torch.ones(1, 5)]
    table = profile(db, linear(), data[0], "xnnpack-int8", calibration=data)
    assert table.note[0].startswith("quantizing failed: the export cannot take calibration item 1")


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_an_export_error_and_a_missing_package_are_rows(db, monkeypatch):
    monkeypatch.setitem(sys.modules, "executorch.backends.apple.coreml.recipes", None)
    table = profile(db, Branching().eval(), torch.ones(2), ["portable", "coreml", "xnnpack"])
    assert table.note[0].startswith("exporting failed: GuardOnDataDependentSymNode")
    assert table.note[1].startswith("it needs executorch.backends.apple.coreml.recipes")
    assert table.note[2] == table.note[0]
    assert table.bytes.isna().all()


class TwoFaced(nn.Module):
    """Its second output, which is far smaller than its first, is another when it is exported."""

    def forward(self, x):
        return 1000 * x, x + (0.5 if torch.compiler.is_exporting() else 0.0)


def test_a_wrong_output_is_named(db):
    table = profile(db, TwoFaced().eval(), torch.ones(2))
    assert table.note[0] == "output 1 is wrong: off by up to 0.5, where 0.01 is allowed"
    assert table.p50_ms.notna().all()
    assert table.standing[0] == "failed"


class TwoFacedCodec(TwoFaced):
    def __init__(self):
        super().__init__()
        self.quantizer = nn.Parameter(torch.ones(2))

    def forward(self, x):
        return super().forward(x * self.quantizer)


def test_a_build_is_quantized_by_its_operators_and_not_by_any_name(db):
    table = profile(db, TwoFacedCodec().eval(), torch.ones(2), "xnnpack-8da4w")
    assert table.note[0].startswith("output 1 is wrong")
    assert "m-xnnpack-8da4w is in float" in " ".join(table.attrs["warnings"])


class Classifier(nn.Module):
    """Its two scores are closer than int8 can tell."""

    def forward(self, x):
        return (scores := x + x), scores.argmax(-1)


def test_an_index_that_quantizing_changes_is_a_warning(db):
    table = profile(db, Classifier().eval(), torch.tensor([[1, 1.0001]]), "xnnpack-int8")
    assert table.relative_error[0] < 0.01
    assert "output 1 of m-xnnpack-int8 has other integers" in " ".join(table.attrs["warnings"])


def test_a_build_that_poor_calibration_ruins_says_so(db):
    module, x = nn.Linear(4, 2, bias=False).eval(), torch.ones(1, 4)
    table = profile(db, module, x, "xnnpack-int8", calibration=[x / 10])
    assert table.note[0] == "its outputs are off by 90%"


class Lookup(nn.Module):
    """Its index is out of range only in the program."""

    def forward(self, x, index):
        return torch.index_select(x, 0, index + (9 if torch.compiler.is_exporting() else 0))


def test_a_failure_of_the_runtime_is_a_row_with_a_size(db):
    table = profile(db, Lookup().eval(), (torch.ones(3), torch.tensor([0])))
    assert table.note[0].startswith("running failed: ")
    assert table.bytes[0] == len(db.program())
    assert "failure" in set(db.findings().kind)


def test_weights_are_kept_however_large_the_model(db, monkeypatch):
    monkeypatch.setattr("etdb.ingest.rows.tensors.STORED_FILE_BYTES", 0)
    module = nn.Linear(100, 100).eval()
    profile(db, module, torch.ones(1, 100))
    assert np.array_equal(db.tensor("weight"), module.weight.detach())


@pytest.mark.slow
def test_a_recipe_may_train_and_the_modules_weights_stay(db):
    def train(prepared):
        prepared(torch.ones(1, 4))
        for parameter in prepared.parameters():
            parameter.data.mul_(1.01)

    config = xnnpack.get_symmetric_quantization_config(is_qat=True)
    quantizers = [xnnpack.XNNPACKQuantizer().set_global(config)]
    recipe = ExportRecipe("qat", QuantizationRecipe(quantizers, is_qat=True, train_fn=train))
    module = nn.Sequential(linear()).eval()
    before = module[0].weight.tolist()
    table = profile(db, module, torch.ones(1, 4), recipe)
    assert 0 < table.relative_error[0] < 0.1, table.note[0]
    assert module[0].weight.tolist() == before


class Residual(nn.Module):
    def __init__(self, *sizes):
        super().__init__()
        self.layer = nn.Linear(*sizes)

    def forward(self, x):
        y = self.layer(x)
        y += x  # Arm's quantizer traces the graph again for this.
        return y


@pytest.mark.slow
@pytest.mark.matrix
@pytest.mark.parametrize(
    ("recipe", "backend"),
    [
        ("xnnpack-8da4w", "XnnpackBackend"),
        ("coreml", "CoreMLBackend"),
        ("ethos-u55", "EthosUBackend"),
        ("ethos-u85-512", "EthosUBackend"),
    ],
)
def test_the_other_built_in_recipes_delegate(db, recipe, backend):
    table = profile(db, Residual(32, 32).eval(), torch.rand(1, 32), recipe)
    assert table.delegated_pct[0] > 0, table.note[0]
    assert backend in set(db.delegation(by="backend").backend)
    assert table.p50_ms.notna()[0] or backend in table.note[0]
    assert table.standing[0] != "failed"
    assert "is in float" not in " ".join(table.attrs["warnings"])
