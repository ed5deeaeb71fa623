"""`--target`, checked by running its lines on the real quantizers."""

import pytest
import torch

from etdb import UsageError
from etdb.quantization.advice.tools import Tool, lines
from tests.support.quantized import quantized
from tests.support.quantized_models import ConvNet, Transformer
from tests.support.requantizing import Branches, requantized

OUTLIER = {"activation_outlier": "block.conv1"}


@pytest.fixture
def ask(db, tmp_path):
    """Load a build as `q`, and return a function that asks about it."""

    def load(scheme="int8", model=ConvNet, **faults):
        build = quantized(scheme, model, **faults)
        files = build.write(tmp_path)
        db.load(files.quantized, model="q")
        db.load(files.float, model="f")
        return lambda **options: db.quantization("q", "f", inputs=build.inputs, **options)

    return load


def test_an_outlier_needs_both_its_producer_and_its_reader_in_float(ask):
    steps = ask(**OUTLIER)(target=0.05)
    assert steps.attrs["layers"] == list(steps.module[1:]) == ["block.conv1", "block.conv2"]
    assert steps.attrs["headline"].startswith("Keep 2 of 6 layers in float")
    assert list(steps.extra_bytes) == [0, 3 * 16 * 16 * 9, 2 * 3 * 16 * 16 * 9]
    assert steps.relative_error[1] > 0.05 >= steps.relative_error[2]
    for step, predicted in enumerate(steps.relative_error):
        code = lines(steps.attrs["layers"][:step], [Tool.XNNPACK])
        assert requantized(code, "int8", ConvNet, **OUTLIER) == pytest.approx(predicted, rel=0.01)


def test_a_weight_outlier_needs_only_its_own_layer(ask):
    steps = ask(weight_outlier="down")(target=0.04)
    assert steps.attrs["layers"] == ["down"]
    real = requantized(steps.attrs["code"], "int8", ConvNet, weight_outlier="down")
    assert real == pytest.approx(steps.relative_error[1], rel=0.01)


@pytest.mark.slow
@pytest.mark.matrix
@pytest.mark.parametrize(
    ("scheme", "model", "fraction", "tool"),
    [
        ("int8", Branches, 0.6, "XNNPACKQuantizer"),
        ("int8", ConvNet, 0.4, "XNNPACKQuantizer"),
        ("int8", Transformer, 0.3, "XNNPACKQuantizer"),
        ("dynamic_int8", Transformer, 0.3, "XNNPACKQuantizer"),
        ("8da4w", Transformer, 0.4, "torchao's quantize_"),
        ("ethos_u", ConvNet, 0.7, "Arm's quantizers"),
        ("cortex_m", ConvNet, 0.7, "CortexMQuantizer"),
    ],
)
def test_requantizing_gives_the_predicted_error(ask, caplog, scheme, model, fraction, tool):
    caplog.set_level("INFO", "etdb")
    question = ask(scheme, model)
    target = fraction * question(by="output").attrs["relative_error"]
    steps = question(target=target)
    predicted = steps.relative_error.iloc[-1]
    assert 0 < predicted <= target
    assert requantized(steps.attrs["code"], scheme, model) == pytest.approx(predicted, rel=0.01)
    assert f"assuming {tool}, since" in caplog.text


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("scheme", "line"),
    [("embedding_int4", "torch.nn.Embedding"), ("llm_embedding_int4", "embedding_quantize")],
)
def test_an_embedding_has_lines_of_its_own(ask, scheme, line):
    steps = ask(scheme, Transformer)(target=0.001)
    assert steps.attrs["layers"] == ["embedding"]
    assert steps.extra_bytes[1] == 48 * 64 * 3.5
    assert line in steps.attrs["code"]
    assert "Linear" not in steps.attrs["code"]


def test_a_target_that_is_met_needs_no_layer(ask):
    steps = ask()(target=0.5)
    assert "is already within 0.5" in steps.attrs["headline"]
    assert (len(steps), steps.attrs["code"], steps.attrs["is_reached"]) == (1, None, True)


def test_the_quantizers_around_a_concatenation_cannot_be_removed(ask):
    steps = ask(model=Branches)(target=1e-4)
    assert steps.attrs["headline"].startswith("No list of layers was found that reaches 0.0001")
    assert "conv2d_1" in steps.attrs["lines"][1]
    assert (steps.attrs["code"], steps.attrs["is_reached"]) == (None, False)
    everything = ["stem.0", "left", "right", "mix", "pool", "head"]
    floor = requantized(lines(everything, [Tool.XNNPACK]), "int8", Branches)
    assert steps.attrs["headline"].endswith(f" to {floor:.3g}.")


@pytest.mark.parametrize("target", [0, -1, 5, float("nan")])
def test_a_target_must_be_a_fraction(db, target):
    with pytest.raises(UsageError, match="between 0 and 1"):
        db.quantization(target=target)


@pytest.mark.sqlite_only
def test_the_command_prints_lines_that_can_be_pasted(ask, run, db_path):
    code = ask(**OUTLIER)(target=0.05).attrs["code"]
    words = ("quantization", db_path, "q", "--input", "inputs", "--target", 0.05)
    assert run(*words).stdout.endswith(f"\n\n{code}\n")
    as_csv = run(*words, "--format", "csv")
    assert as_csv.stdout.startswith("step,module,relative_error,sqnr_db,extra_bytes")
    assert "set_filter_function" in as_csv.stderr


def test_module_names_stay_text():
    names = ["a'}; raise SystemExit #", 'b"\n\\', "\x1b[2J", ""]
    code = lines(names, [Tool.TORCHAO])
    scope = {"torch": torch, "model": None, "config": None, "quantize_": lambda *_, **__: None}
    exec(code, scope)
    assert scope["FLOAT_LAYERS"] == set(names)
    assert code.replace("\n", "").isprintable()
