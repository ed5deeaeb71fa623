"""The report keeps an LLM's phases apart, and folds repeated blocks."""

import pytest

from etdb.queries.latency.placement import folded_operators
from tests.queries.history.test_llm import load_logs
from tests.report.viewer import figures, sections, tables, words
from tests.support.exports import build
from tests.support.phased import load_chat
from tests.support.repeated_blocks import ThreeLayers

PHASES = ["forward (decode)", "forward (prefill)"]


def test_each_phase_has_its_own_figures(db, tmp_path):
    report = sections(load_chat(db).report(baseline="llama", output=tmp_path / "r.html"))
    for anchor in ("time-by-module", "timeline", "fallbacks", "change-from-the-baseline"):
        assert list(figures(report[anchor])) == PHASES
    operators = db.latency(by="operator")
    for phase, figure in zip(
        ("decode", "prefill"), figures(report["time-by-module"]).values(), strict=True
    ):
        wanted = operators[operators.phase == phase].p50_ms.sum()
        assert sum(figure["data"][0]["values"]) == pytest.approx(wanted, rel=0.05)
    assert "custom or optimised kernel" in dict(figures(report["fallbacks"])[PHASES[0]]["legend"])
    [steps] = figures(report["iterations"]).values()
    assert steps["data"][-1]["x"] == list(range(1, 13))

    rates, bands = report["llm"], db.llm(by="position")
    assert db.llm().attrs["headline"] in words(rates)
    medians = figures(rates[rates.rindex('<div class="chart"') :])["decode"]["data"][-1]
    assert medians["y"] == list(bands.p50_ms)
    assert 40 <= medians["x"][0] < medians["x"][-1] <= 51


def test_repeated_blocks_are_folded_first(db, tmp_path):
    built = build(ThreeLayers, "portable")
    db.load(built.record, built.program, built.dump, model="m")
    report = sections(db.report(baseline="m", output=tmp_path / "r.html"))
    assert "llm" not in report
    folded, each = (figure["data"][0] for figure in figures(report["time-by-module"]).values())
    assert "layers.*" in folded["labels"]
    assert "layers.2" in each["labels"]
    with db._store.reading() as connection:
        merged = folded_operators(connection, "m")
    assert sum(folded["values"]) == pytest.approx(merged.p50_ms.sum(), rel=1e-4)
    for anchor in ("time-by-module", "size", "delegation", "change-from-the-baseline"):
        [modules, *_] = tables(report[anchor])["By folded module"]["columns"]
        assert "layers.*.fc1" in modules["cells"]
    assert "layers.*" in figures(report["size"])["all files"]["data"][0]["labels"]


def test_logs_alone_give_rates_a_change_and_a_history(db, tmp_path):
    load_logs(db, [20, 25])
    report = sections(db.report("m@r1", baseline="m@r0", output=tmp_path / "r.html"))
    assert "40" in words(report["llm"])
    assert list(figures(report["change-from-the-baseline"])) == ["decode", "prefill"]
    assert next(iter(figures(report["history"]))) == "a decode token in the runner's log"


def test_a_folded_operator_s_box_is_the_median_of_its_instances_sum(db):
    steps = load_chat(db).sql(
        "select sum(duration_ms) as ms from event_sample join event on event.id = event_id "
        "where phase = 'decode' and event.kind = 'instruction' and event.kernel like '%sdpa%' "
        "group by iteration"
    )
    with db._store.reading() as connection:
        rows = folded_operators(connection, "llama").query("phase == 'decode'")
    [box] = rows[rows.operator.str.contains("sdpa")].itertuples()
    assert (box.module, len(steps)) == ("layers.*.attention.SDPA", 12)
    assert box.p50_ms == pytest.approx(steps.ms.median())
    whole = db.latency(by="operator", phase="decode")
    assert box.p50_ms != pytest.approx(whole[whole.operator.str.contains("sdpa")].p50_ms.sum())
