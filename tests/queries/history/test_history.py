import json
import re

import pandas as pd
import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from etdb import UsageError
from etdb.cli import main
from etdb.queries.history import display as shown
from tests.support.cases import files
from tests.support.retimed import retimed

CNN = "cnn_xnnpack"
BUILD = files(CNN, "model.etrecord", "model.pte")


def load_runs(db, factors, model="m", prefix="r", **options):
    for number, factor in enumerate(factors):
        dump = retimed(CNN, (factor * (1 + number / 1000),))
        db.load(dump, model=model, run=f"{prefix}{number}", **options)


def marked(history, column="change"):
    return history.dropna(subset=column)


@pytest.mark.parametrize("case", [CNN, "multi_method", "control_flow", "external_weights"])
def test_the_figures_are_those_of_the_other_commands(db, case):
    db.load(*files(case), model="m")
    history = db.history().set_index("method").sort_index()
    times = db.latency(by="method").set_index("method").sort_index()
    columns = ["count", "p10_ms", "p50_ms", "p90_ms"]
    assert history[columns].equals(times[columns])
    for method, row in history.iterrows():
        counts = db.delegation(by="method", method=method).iloc[0]
        assert row.delegated_pct == pytest.approx(counts.delegated_pct, nan_ok=True)
        assert row.delegates == counts.delegated_subgraphs
        assert row.memory_bytes == db.memory(method=method).bytes.sum()
        assert row.size_bytes == db.size().bytes.sum()


def test_a_step_is_marked_in_its_own_series_without_reading_samples(db, caplog):
    db.load(*BUILD, model="m", tags={"device": "a", "team": "x"})
    load_runs(db, [1, 1, 1, 1, 5, 1, 1, 2, 2, 2, 2])
    load_runs(db, [3, 3, 3, 3, 9], prefix="b", tags={"device": "b"})
    statements = []
    record = lambda connection, cursor, statement, *_: statements.append(statement)  # noqa: E731
    sa.event.listen(sa.Engine, "before_cursor_execute", record)
    try:
        db.history(by="device", where={"device": "b"})
        for_few = len(statements)
        history = db.history(by="device")
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record)
    assert any("summary" in statement for statement in statements)
    assert not any(re.search(r"\bsample\b", statement) for statement in statements)
    assert len(statements) - for_few == for_few < 25
    [step] = marked(history).itertuples()
    assert (step.series, step.run, step.tags) == ("a", "r7", "device=a, team=x")
    assert step.change_pct == pytest.approx(100, abs=2)
    assert list(marked(history, "unconfirmed_pct").run) == ["b4"]
    assert len(db.history(where={"device": "b", "team": "x"})) == 5
    assert "mixes" not in caplog.text
    db.history()
    assert "mixes the devices a, b" in caplog.text


def test_builds_are_compared_exactly_and_an_old_one_timed_again_is_no_change(db):
    db.load(*BUILD, retimed(CNN, (1,)), model="v1")
    db.load(*BUILD, model="v2")
    db.load(*files("control_flow"), model="v3")
    load_runs(db, [2], model="v1")
    history = db.history("v[123]")
    assert list(history.model) == ["v1", "v2", "v3", "v1"]
    assert list(history.run.isna()) == [False, True, False, False]
    assert list(marked(history).model) == ["v3"]
    old, new = history.iloc[1], history.iloc[2]
    assert new.size_change_bytes == new.size_bytes - old.size_bytes != 0
    assert new.memory_change_bytes == new.memory_bytes - old.memory_bytes != 0
    assert new.delegated_change_pct == new.delegated_pct - old.delegated_pct != 0


@pytest.mark.parametrize(
    ("cases", "file", "is_unlike"),
    [
        ([CNN, "et1.0.1_cnn"], "model.etrecord", True),
        (["et0.4.0_cnn", "et1.6.0_cnn"], "model.etrecord", False),
        (["external_weights", "multi_output"], "model.pte", True),
        (["et0.4.0_cnn", "et1.6.0_cnn"], "model.pte", False),
        ([CNN, "multi_output"], "model.pte", False),  # On other backends, kernels show nothing.
    ],
)
def test_a_series_of_different_networks_gets_a_warning(db, caplog, cases, file, is_unlike):
    for model, case in zip("ab", cases, strict=True):
        db.load(*files(case, file), model=model)
    db.history()
    assert ("may mean nothing: a and b." in caplog.text) == is_unlike


def test_the_warning_names_only_the_first_pairs(db, caplog):
    for model, case in zip("abcde", ["external_weights", "multi_output"] * 3, strict=False):
        db.load(*files(case, "model.pte"), model=model)
    db.history()
    assert "of 4 such pairs, a and b; b and c; c and d. " in caplog.text


def test_a_size_that_lacks_its_weights_is_not_compared(db, caplog):
    db.load(*BUILD, model="whole")
    db.load(*files("external_weights", "model.pte"), model="part")
    assert db.history().size_change_bytes.isna().all()
    assert "the size of part leaves out" in caplog.text


def test_cycles_and_estimates_stay_out_of_measured_milliseconds(db):
    load_runs(db, [1] * 4, model="a")
    load_runs(db, [9] * 4, model="b", time_unit="cycles")
    history = db.history()
    assert list(history.p50_ms.isna()) == list(history.p50_cycles.notna()) == [0] * 4 + [1] * 4
    assert marked(history).empty
    assert "a series needs 6 timed runs" in history.attrs["headline"]
    db.load(*files("arm_cnn_u55", "model.etrecord", "model.pte", "extra"), model="vela")
    assert db.history("vela").estimated.all()


def load_warm_runs(db, factors, **options):
    for number, factor in enumerate(factors):
        dump = retimed(CNN, (factor * (1 + number / 1000),) * 4)
        db.load(
            dump, model="m", run=f"w{number}{options.get('tags', {}).get('device', '')}", **options
        )


def test_a_run_that_logged_values_is_not_compared_with_the_others(db):
    load_warm_runs(db, [0.1] * 6)
    db.load(*files(CNN), model="m")
    history = db.history()
    assert list(history.logged) == [False] * 6 + [True]
    assert history.p50_ms.iloc[-1] > 5 * history.p50_ms.iloc[0]
    assert history.attrs["headline"].endswith("no lasting change in latency")
    assert any("logged values, which slowed them" in text for text in history.attrs["warnings"])


def test_a_stopped_clock_gives_no_time(db):
    load_warm_runs(db, [1, 0])
    history = db.history()
    assert list(history.p50_ms.isna()) == [False, True]
    assert "clock never advanced: m@w1" in history.attrs["warnings"][0]


def test_a_cold_run_is_not_compared_with_warm_ones(db):
    load_warm_runs(db, [1] * 6)
    load_runs(db, [9] * 3)
    history = db.history()
    assert history[["change_pct", "unconfirmed_pct"]].isna().all(axis=None)
    assert "cannot tell whether latency changed" in history.attrs["headline"]
    assert history.attrs["warnings"][0].endswith("one another: m@r0, m@r1, m@r2")


@pytest.mark.parametrize(
    ("factors", "verdict"),
    [
        ([1, 2], "cannot tell whether latency changed"),
        ([1] * 6, "no lasting change in latency"),
        ([1] * 6 + [2], "latency changed by +100.7% at m@w6"),
    ],
)
def test_the_headline_claims_only_what_the_series_can_show(db, factors, verdict):
    load_warm_runs(db, factors)
    assert db.history().attrs["headline"].partition(": ")[2].startswith(verdict)


def test_a_long_series_does_not_speak_for_a_short_one(db):
    load_warm_runs(db, [1] * 6, tags={"device": "a"})
    load_warm_runs(db, [2, 3], tags={"device": "b"})
    assert "in 1 of 2 series; cannot tell for the rest" in db.history(by="device").attrs["headline"]


def test_planned_memory_and_uneven_runs_come_with_their_caveats(db):
    db.load(*BUILD, retimed(CNN, (1, 9) * 6), model="m", run="mixed")
    load_warm_runs(db, [1])
    attrs = db.history().attrs
    assert "inside XnnpackBackend delegates" in attrs["memory_note"]
    assert attrs["warnings"][0].endswith("two kinds: m@mixed")


def test_a_module_has_its_whole_time_or_none(db):
    db.load(*BUILD, retimed(CNN, (1, 2, 3)), model="cnn")
    db.load(*files("control_flow"), model="other")
    history = db.history(module="blocks")
    whole = db.latency("cnn", by="module", depth=1).set_index("module").p50_ms["blocks"]
    assert history.p50_ms[0] == pytest.approx(whole)
    assert pd.isna(history.p50_ms[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "M*"}, "no model matches 'M\\*'; the models are: m"),
        ({"where": {"device": "z"}}, "device is: a, b"),
        ({"where": {"device": "a", "os": "x"}}, "there are: device=a, device=b os=x"),
        ({"by": "devise"}, "the choices are: device, os"),
        ({"module": "stm"}, "the nearest are: stem"),
        ({"method": "decode"}, "the choices are: forward"),
    ],
)
def test_what_matches_nothing_lists_what_exists(db, options, message):
    db.load(*BUILD, retimed(CNN, (2,)), model="m", tags={"device": "a"})
    load_runs(db, [1], tags={"device": "b", "os": "x"})
    with pytest.raises(UsageError, match=message):
        db.history(**options)


def test_a_long_table_keeps_its_changes_and_data_keeps_every_row(db, db_path, monkeypatch):
    monkeypatch.setattr(shown, "MAX_ROWS", 4)
    load_runs(db, [1] * 5 + [2] * 5)
    table = CliRunner().invoke(main, ["history", str(db_path)], catch_exceptions=False)
    assert re.findall(r" (r\d) ", table.stdout) == ["r0", "r4", "r5", "r9"]
    assert "m@r5: latency +101" in table.stdout
    assert "showing 4 of 10 rows" in table.stderr
    data = CliRunner().invoke(main, ["history", str(db_path), "--format", "json"])
    assert len(json.loads(data.stdout)) == 10
