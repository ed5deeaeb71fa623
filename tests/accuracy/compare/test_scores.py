import math

import numpy as np
import pytest

from etdb.accuracy.compare.metrics import measure
from etdb.accuracy.compare.overflow import overflow_level
from etdb.accuracy.compare.precision_index import roll_up
from etdb.accuracy.messages import headline
from etdb.errors import UsageError
from etdb.values.snapshots import CallNode
from tests.accuracy.compare.build import adopt, compared, layer, operator

MODES = ["real_data", "summary", "checksum"]
X = np.random.default_rng(0).normal(size=(8, 32)).astype(np.float32)
X -= X.mean()


def with_element(number):
    changed = X.copy()
    changed[0, 0] = number
    return changed


def outputs(ours, theirs, mode="real_data", **tolerance):
    sides = ([layer("a", "A", X, output, mode=mode)] for output in (ours, theirs))
    return compared(*sides, **tolerance)


def test_a_collection_takes_the_worst_index():
    assert roll_up([0.9, 0.6]) == 0.9
    assert roll_up([None, 0.0]) == 0


def test_metrics_of_a_worked_example():
    metrics = measure(np.array([3.0, 4.0, 1.002]), np.array([3.0, 2.0, 1.0])).metrics
    assert metrics._asdict() == pytest.approx(
        {
            "cosine": 18.002 / math.sqrt(26.004004 * 14),
            "max_abs_err": 2,
            "max_relative_err": 1,
            "one_thousandth_ratio": 1 / 3,
            "five_thousandths_ratio": 2 / 3,
            "euclidean_distance": math.sqrt(4.000004),
            "mse": 4.000004 / 3,
            "l1_distance": 2.002,
            "snr_db": 10 * math.log10(14 / 4.000004),
        }
    )


def test_metrics_at_the_edges():
    zeros, ones = np.zeros(2, np.float32), np.ones(2, np.float32)
    assert measure(zeros, zeros).metrics.cosine == 1
    assert math.isnan(measure(ones, zeros).metrics.cosine)
    assert measure(ones, zeros).metrics.max_relative_err == 2**23
    assert measure(np.uint8([0, 1]), np.uint8([255, 1])).metrics.max_abs_err == 255
    assert measure(np.array([1j, 1]), np.array([-1j, 1])).metrics.max_abs_err == 2
    assert measure(np.full(2, 1e200), np.full(2, 2e200)).metrics.cosine == 1
    assert measure(np.array([np.inf, 1]), np.array([1, np.inf])) is None


@pytest.mark.parametrize("mode", ["real_data", "summary"])
def test_rounding_is_no_cause_even_where_the_mean_is_near_zero(mode):
    noise = np.random.default_rng(1).normal(size=X.shape).astype(np.float32)
    assert outputs(X + 4e-7 * noise, X, mode).cause is None
    assert outputs(np.float32(3e-8), np.float32(-1e-8), mode).cause is None
    assert outputs(X + 4e-7 * noise, X, mode, rtol=0, atol=0).cause


@pytest.mark.parametrize("mode", MODES)
def test_a_small_fault_is_a_cause_unless_the_tolerance_allows_it(mode):
    assert outputs(X * 1.001, X, mode).cause.origin == "neither"
    assert outputs(X * 1.001, X, mode, rtol=0.01).cause is None
    assert outputs(X, X, mode).nodes[0].precision_index == 0


def test_the_tolerance_goes_by_dtype_and_is_inherited():
    half = X.astype(np.float16)
    ours = [layer("a", "A", X, half), layer("b", "B", half, half.astype(np.float32))]
    result = compared(ours, [layer("a", "A", X, X), layer("b", "B", X, X)])
    assert result.cause is None
    assert [node.precision_index for node in result.nodes] == [1, 1]
    assert outputs(half.astype(np.float32), X).cause
    assert outputs(np.array([10**6, 2]), np.array([10**6, 1])).cause


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_non_finite_values_are_a_cause_unless_both_sides_share_them(mode, bad):
    assert outputs(with_element(bad), with_element(bad), mode).cause is None
    assert outputs(with_element(bad), X, mode).cause
    assert outputs(X, with_element(bad), mode).cause


@pytest.mark.parametrize("mode", MODES)
def test_a_fault_shows_beside_a_shared_mask(mode):
    assert outputs(with_element(-np.inf) * 2, with_element(-np.inf), mode).cause


@pytest.mark.parametrize("mode", MODES)
def test_another_shape_is_an_error_and_a_cause(mode):
    result = outputs(X[:4], X, mode)
    assert result.nodes[0].precision_index == 1
    assert "[4, 32] and [8, 32]" in result.cause.output.note


def test_uninitialised_and_unread_outputs_are_no_cause():
    result = compared([operator("Torch.empty", [], X)], [operator("Torch.empty", [], X * 9)])
    assert (result.cause, result.nodes[0].precision_index) == (None, 0)
    ours = layer("a", "A", X, X * 9)
    ours.values[-1].is_unread = True
    assert compared([ours], [layer("a", "A", X, X)]).cause is None


def test_a_missing_tensor_is_never_a_pass_nor_is_its_collection():
    def side():
        members = [operator("Torch.abs", [X], X), operator("Torch.neg", [X], X)]
        return adopt(CallNode("Apis_Between_Modules.0", "collection"), members)

    ours = side()
    ours.children[1].values[-1].read, ours.children[1].values[-1].missing = None, "it is gone"
    found = [(node.verdict, node.precision_index) for node in compared([ours], [side()]).nodes]
    assert found == [("agrees", 0), ("not compared", None), ("not compared", None)]


@pytest.mark.parametrize(
    ("op", "before", "after", "level"),
    [
        ("Torch.exp", X, with_element(np.inf), "critical"),
        ("Torch.exp", with_element(np.nan), with_element(np.nan), "high"),
        ("Torch.exp", with_element(-np.inf), X, "medium"),
        ("Torch.exp", X, X * 101, "high"),
        ("Torch.exp", X, X * 99, None),
        ("Torch.logical_not", np.zeros(20_000, bool), np.ones(20_000, bool), None),
        ("Tensor.masked_fill_", with_element(np.nan), X, None),
        ("Distributed.recv", with_element(np.nan), X, None),
        ("Torch.empty_like", X, with_element(np.nan), None),
    ],
)
def test_overflow_levels(op, before, after, level):
    assert overflow_level(operator(op, [before], after)) == level


def test_growth_is_not_judged_without_the_inputs():
    assert overflow_level(operator("Torch.exp", [], X * 101)) is None
    assert overflow_level(operator("Torch.exp", [X], X * 101), has_all_inputs=False) is None
    assert overflow_level(operator("Torch.exp", [], with_element(np.inf))) == "critical"


def test_own_error_is_told_from_inherited_error():
    ours = [layer("a", "A", X, X * 1.5), layer("b", "B", X * 1.5, X * 1.5)]
    first, second = compared(ours, [layer("a", "A", X, X), layer("b", "B", X, X)]).nodes
    assert (first.input_error, first.own_error) == pytest.approx((0, 0.5))
    assert (second.input_error, second.own_error) == pytest.approx((0.5, 0))


def test_a_module_shows_the_worst_index_beneath_it():
    def side(inner):
        return [layer("a", "A", X, X, children=[layer("a.b", "B", X, inner)])]

    outer = compared(side(X * 2), side(X)).nodes[-1]
    assert (outer.precision_index, outer.worst_index_beneath) == (0, 1)


def test_an_input_that_no_recorded_node_made_is_not_blamed_on_the_models_inputs():
    ours = [layer("a", "A", X, X), layer("b", "B", X * 2, X * 2)]
    result = compared(ours, [layer("a", "A", X, X), layer("b", "B", X, X)])
    assert (result.cause, result.divergence.origin) == (None, "inputs")
    assert "between Module.a.A.forward.0 and Module.b.B.forward.0" in headline([result])


@pytest.mark.parametrize("bad", [-1, math.nan, math.inf])
def test_a_senseless_tolerance_is_refused(bad):
    with pytest.raises(UsageError, match="rtol"):
        outputs(X, X, rtol=bad)
