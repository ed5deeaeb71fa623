import numpy as np
import pytest

from etdb.queries.llm.growth import (
    DRIFTS,
    GROWS,
    STEADY,
    TOO_SHORT,
    UNCLEAR,
    DecodeSteps,
    judge_growth,
)
from etdb.queries.llm.headline import describe_growth
from etdb.store.folding import Folding
from tests.support.llm_builds import load_build

SDPA = "layers.*.attention.SDPA"


def test_real_growth_is_put_down_to_the_attention(db):
    rows = load_build(db, "after").llm(by="module")
    [layer] = rows[rows.grows].itertuples()
    assert (layer.module, layer.instances) == (SDPA, 3)
    first, last = (
        db.latency(by="module", fold=True, iterations=span).set_index("module").p50_ms[SDPA]
        for span in ("1-20", "173-192")
    )
    assert layer.gain_low_ms < layer.gain_ms < layer.gain_high_ms
    assert layer.gain_ms == pytest.approx(100 * (last - first) / 172, rel=0.2)
    assert "an estimated" in rows.attrs["lines"][0]
    bands = db.llm(by="position")
    assert (bands.first_position.min(), bands.last_position.max()) == (32, 223)
    assert bands.steps.sum() == 192


def test_a_dump_alone_names_the_kernel_and_estimates_nothing(db):
    rows = load_build(db, "after", ["run.etdp"]).llm(by="module")
    assert list(rows[rows.grows].module) == ["(llama::custom_sdpa.out)"]
    assert "estimated" not in rows.attrs["lines"][0]


def test_attention_over_the_whole_cache_does_not_grow(db):
    assert not load_build(db, "before").llm(by="module").grows.any()


def judged(seed, count=200, slope=0.0, machine=1.0, stalls=0.0, is_absolute=True):
    """Five layers of 1 to 5 ms with 5% of noise. The first gains `slope` ms at each position."""
    random, positions = np.random.default_rng(seed), np.arange(count, dtype=float)
    layers = {}
    for index in range(5):
        times = (index + 1 + slope * positions * (index == 0)) * random.lognormal(0, 0.05, count)
        layers[f"layer{index}", "module"] = times * machine + 4 * (random.random(count) < stalls)
    steps = DecodeSteps("forward", "ms", positions, is_absolute, sum(layers.values()))
    return judge_growth(steps, layers, Folding({}))


@pytest.mark.parametrize("stalls", [0, 0.4])
def test_planted_growth_lies_within_its_bounds(stalls):
    for seed in range(5):
        growth = judged(seed, slope=0.01, stalls=stalls)
        assert [layer.name for layer in growth.layers if layer.grows] == ["layer0"]
        assert growth.line.low <= 0.0098 <= growth.line.high  # The lower quartile of the noise.


def test_a_machine_that_heats_up_blames_no_layer():
    growth = judged(0, machine=np.linspace(1, 1.5, 200))
    assert growth.verdict == DRIFTS
    assert "may be the device" in describe_growth(growth, 1024)[1]


def test_growth_is_told_apart_from_heat():
    growth = judged(0, slope=0.01, machine=np.linspace(0.75, 1.25, 200))
    assert growth.verdict == GROWS
    assert growth.line.slope == pytest.approx(0.01, rel=0.1)


def test_without_growth_none_is_claimed():
    assert {judged(seed).verdict for seed in range(10)} == {STEADY}
    assert {judged(seed, 32, stalls=0.4).verdict for seed in range(10)} == {UNCLEAR}
    sudden = np.repeat([1, 2], 100)  # Another program starts half-way.
    assert {judged(seed, machine=sudden).verdict for seed in range(10)} == {UNCLEAR}
    assert judged(0, count=23, slope=1).verdict == TOO_SHORT


def test_a_line_is_extended_only_as_far_as_it_bears():
    def evidence(context_length, **options):
        return describe_growth(judged(0, slope=0.01, **options), context_length)[1]

    assert "an estimated 11 ms at 1,024, the context's end" in evidence(1024)
    assert "at 1,592." in evidence(100_000)
    assert "estimated" not in evidence(210) + evidence(None) + evidence(1024, is_absolute=False)
