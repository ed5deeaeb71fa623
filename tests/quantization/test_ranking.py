"""The ranking of quantizers by harm, and what its headline claims."""

from contextlib import ExitStack

import pytest
import torch

from etdb import NoDataError
from etdb.quantization.answer import QuantizationOptions, open_simulator
from etdb.quantization.harm import harm
from etdb.store import Store
from tests.quantization import builds
from tests.quantization.builds import cases, load_build, load_chain, make, relative_error


@pytest.fixture
def simulate(db_path):
    with ExitStack() as stack:

        def open_(inputs):
            connection = stack.enter_context(Store(db_path).reading())
            return open_simulator(connection, "quantized", QuantizationOptions(inputs=inputs))

        yield open_


def test_an_outlier_in_an_activation_comes_first_and_is_explained(db):
    load_chain(db)
    frame = db.quantization("quantized", inputs=cases(builds.Chain))
    first = frame.iloc[0]
    assert (first["module"], first["kind"]) == ("b", "activation")
    assert frame["harm_pct"].sum() == pytest.approx(100)
    assert frame["harm_pct"].is_monotonic_decreasing
    assert frame.attrs["headline"].startswith("Quantization hurts most in b: about ")
    assert "Channel 3 of the output of b is" in frame.attrs["lines"][1]
    # The outlier makes the tensor's own SQNR look as good as any other's.
    assert first["sqnr_db"] > 35 > 15 > first["worst_channel_sqnr_db"]
    assert set(frame.module[frame.is_cause.fillna(False)]) == {"b"}
    assert frame.attrs["warnings"] == []


def test_a_sound_model_has_no_layer_named_and_no_warning(db):
    build = load_build(db)
    frame = db.quantization("quantized", "float", inputs=build.inputs)
    assert "hurts" not in frame.attrs["headline"]
    assert frame.attrs["warnings"] == []
    assert frame["harm_pct"].notna().all()
    assert frame["clipped_pct"].max() < 1  # Half of a ReLU's values lie on its range's boundary.
    wanted = relative_error(build.outputs, build.float_outputs)
    assert frame.attrs["relative_error"] == pytest.approx(wanted, rel=0.02)


def test_an_outlier_in_a_weight_comes_first(db):
    build = load_build(db, "int8_per_tensor", weight_outlier="block.conv2")
    frame = db.quantization("quantized", "float", inputs=build.inputs)
    assert frame["name"][0] == "block.conv2.weight"
    assert frame.attrs["headline"].startswith("Quantization hurts most in block.conv2:")
    modules = db.quantization("quantized", "float", inputs=build.inputs, by="module")
    own = frame[frame["module"] == "block.conv2"]
    assert (modules["module"][0], modules["weights"][0]) == ("block.conv2", 1)
    assert modules["harm_pct"][0] == pytest.approx(own["harm_pct"].sum())


def test_narrow_calibration_is_named_with_the_share_that_is_clipped(db):
    build = load_build(db, narrow=True)
    frame = db.quantization("quantized", inputs=build.inputs)
    [warning] = frame.attrs["warnings"]
    assert warning.startswith("the calibration looks too narrow")
    assert "The calibration looks too narrow" in frame.attrs["headline"]
    [row] = frame[frame["name"] == "x"].itertuples()
    x, margin = torch.cat([x for (x,) in build.inputs]), row.scale / 2
    outside = (x < row.range_min - margin) | (x > row.range_max + margin)
    assert row.clipped_pct == pytest.approx(100 * float(outside.float().mean()), abs=0.2)


def test_a_tensors_figures_match_torchs_own_fake_quantization(db):
    load_chain(db)
    inputs = cases(builds.Chain)
    frame = db.quantization("quantized", inputs=inputs)
    [row] = frame.query("module == 'b' and kind == 'activation'").itertuples()
    model = make(builds.Chain)
    exact = model.b(model.a(torch.cat([x for (x,) in inputs]))).detach()
    noise = (
        torch.fake_quantize_per_tensor_affine(exact, row.scale, row.zero_point, -128, 127) - exact
    )
    channels = 20 * (exact.norm(dim=0) / noise.norm(dim=0)).log10()
    assert row.sqnr_db == pytest.approx(20 * float((exact.norm() / noise.norm()).log10()), abs=0.01)
    assert row.worst_channel == channels.argmin()
    assert row.worst_channel_sqnr_db == pytest.approx(float(channels.min()), abs=0.01)


def test_the_shares_are_close_to_those_of_each_quantizer_alone(db, simulate):
    load_build(db, "dynamic_int8")
    torch.manual_seed(0)
    simulator = simulate([torch.randint(48, (1, 8)) for _ in range(6)])
    found, ids = harm(simulator), set(simulator.quantizers)
    alone = {id_: simulator.errors(ids - {id_}).relative_error ** 2 for id_ in ids}
    assert found.is_from_gradients
    wanted = {id_: error / sum(alone.values()) for id_, error in alone.items()}
    assert found.shares == pytest.approx(wanted, abs=0.05)
    assert max(wanted.values()) > 0.15


def test_the_number_of_evaluations_does_not_depend_on_that_of_quantizers(db, simulate, monkeypatch):
    build = load_build(db)
    simulator, calls = simulate(build.inputs), []
    evaluate = simulator.evaluate
    monkeypatch.setattr(simulator, "evaluate", lambda *a, **k: calls.append(1) or evaluate(*a, **k))
    harm(simulator, sums=simulator.tensor_errors())
    assert len(calls) == 3 * len(build.inputs)


def test_a_reader_can_bypass_a_quantizer_that_stays_on_for_another(db, simulate):
    build = load_build(db)
    simulator = simulate(build.inputs)
    [site] = [site for site in simulator.sites if len(site.readers) == 2]
    id_ = site.quantizer.id
    others = set(simulator.quantizers) - {id_}
    edges = [(id_, reader) for reader in site.readers]
    both, one, none = (simulator.errors(others, edges[:n]).relative_error for n in range(3))
    assert both != one > none == 0


@pytest.mark.parametrize(
    ("model", "basis"),
    [
        (builds.Staircase, "measured one after another"),
        (builds.Classifies, "estimated from gradients"),
        (builds.OneNumber, "they are rough"),
        (builds.ManyOutputs, "estimated from gradients"),
        (builds.Counting, "estimated from gradients"),
    ],
)
def test_the_outlier_is_found_whatever_follows_it(db, model, basis):
    load_chain(db, model)
    frame = db.quantization("quantized", inputs=cases(model))
    assert (frame["module"][0], frame["kind"][0]) == ("b", "activation")
    assert frame["harm_pct"][0] > 50
    assert basis in frame.attrs["lines"][-1]


def test_an_operator_that_cannot_be_evaluated_is_named(db):
    load_chain(db, builds.Dropping)
    with pytest.raises(NoDataError, match=r"aten\.rand_like\.default could not be evaluated"):
        db.quantization("quantized", inputs=cases(builds.Dropping))
