"""The findings as a review: their order, their roots, and how each front end shows them."""

import pickle
import re

import pandas as pd
import pytest

import etdb
from etdb.findings.finding import Finding, Stake
from etdb.findings.roots import in_order
from etdb.store.folding import Folding
from tests.docs.pages import SAMPLE
from tests.support.cases import DATA
from tests.support.llm_builds import load_build
from tests.support.quantized import quantized
from tests.support.retimed import retimed

RELEASED = "kind finding method module source code amount unit details phase"


def finding(kind, module=None, share=None, stake=Stake.COST, **others):
    fix = None if stake is Stake.FACT else f"Change `{kind}`."
    said = f"About {kind}. In detail."
    return Finding(kind, said, module=module, fix=fix, share_pct=share, stake=stake, **others)


@pytest.fixture
def given(db, monkeypatch):
    """Return a function that puts findings in the place of the rules, and asks for them."""
    db.load(SAMPLE / "model.pte", model="m")

    def ask(*found):
        monkeypatch.setattr("etdb.findings.answer._RULES", [lambda _: found])
        return db.findings()

    return ask


def test_the_order_is_by_stake_and_then_by_share(given):
    table = given(
        finding("fact", share=99, stake=Stake.FACT),
        finding("unknown"),
        finding("small", share=5),
        finding("large", share=60),
        finding("doubt", stake=Stake.UNRELIABLE_FIGURE),
        finding("risk", stake=Stake.MAY_FAIL),
        finding("wrong", stake=Stake.WRONG_OUTPUT),
        finding("broken", stake=Stake.DOES_NOT_RUN),
    )
    assert " ".join(table.kind) == "broken wrong risk doubt large small unknown fact"
    assert list(table)[:13] == [*RELEASED.split(), "fix", "share_pct", "stake"]


@pytest.mark.parametrize(
    ("root", "is_explained"),
    [
        (finding("fallback", "block.conv", 50), True),
        (finding("unrolled_loop", "block", 2, unit="bytes"), True),
        (finding("float_linear_layers", "head", 90, explains=("block.conv",)), True),
        (finding("fallback", "block.conv", 1), False),
        (finding("fallback", "block.con", 50), False),
        (finding("fallback", "block.conv", 50, method="other"), False),
        (finding("fallback", "block.conv", 50, Stake.FACT), False),
        (finding("plain_attention", "block", 50), False),
        (finding("constant_work", "block", 50), False),
        (finding("float64", "block", 50), False),
        (finding("float64", "block.conv", 50), True),
        (finding("training_mode", "block", stake=Stake.WRONG_OUTPUT), False),
        (finding("duplicate_weights", "block.conv", 50), False),
    ],
)
def test_a_slowest_layer_that_is_explained_is_no_second_action(given, root, is_explained):
    table = given(finding("slowest_layer", "block.conv", 60, method="forward"), root)
    row = table.set_index("kind").loc["slowest_layer"]
    assert pd.isna(row.fix) == (row.stake == "fact") == is_explained
    assert list(table.explained_by.dropna()) == [root.kind] * is_explained


def test_a_fallback_in_one_instance_explains_the_folded_layer_that_it_makes_slow():
    folding = Folding({"blocks.0": "blocks.*", "blocks.1": "blocks.*"})
    found = finding("slowest_layer", "blocks.*.act", 75), finding("fallback", "blocks.0.act", 72)
    assert [each.explained_by for each in in_order(found, folding)] == [None, "fallback"]


def test_a_symptom_is_printed_under_its_root(given, run, db_path):
    same_fix = finding("missing_kernel").fix
    table = given(
        finding("missing_kernel", "bins", stake=Stake.DOES_NOT_RUN),
        finding("fallback", "bins", 30),
        finding("failure", "bins", stake=Stake.DOES_NOT_RUN)._replace(fix=same_fix),
        finding("fallback", "other", 10),
    )
    assert list(table.kind) == ["failure", "missing_kernel", "fallback", "fallback"]
    assert run("findings", db_path).stdout.splitlines() == [
        "1. [does not run] About failure. In detail.",
        "   also: About missing_kernel.",
        "   also: About fallback.",
        "-> fix: Change `missing_kernel`.",
        "",
        "2. [10%] About fallback. In detail.",
        "-> fix: Change `fallback`.",
    ]


def test_a_failure_with_another_cause_does_not_hide_a_missing_kernel(given):
    kinds = "failure", "missing_kernel"
    table = given(*(finding(kind, "bins", stake=Stake.DOES_NOT_RUN) for kind in kinds))
    assert table.explained_by.isna().all()


@pytest.mark.parametrize(("module", "root"), [("conv", "slowdown"), (None, "time_change")])
def test_a_slower_method_and_where_it_lost_the_time_are_one_finding(given, module, root):
    table = given(finding("time_change", share=50), finding("slowdown", module, 40))
    assert table.kind[0] == table.explained_by[1] == root


def test_a_long_list_names_its_smallest_costs_and_cuts_nothing_else(given, run, db_path):
    wrong = [finding(f"wrong{n}", stake=Stake.WRONG_OUTPUT) for n in range(6)]
    given(*wrong, *(finding(f"cost{n}", share=70 - n) for n in range(7)))
    printed = run("findings", db_path).stdout
    assert printed.count("fix:") == 11
    assert " ".join(printed.split()).endswith("2 other findings: cost5 (65%), cost6 (64%).")


def test_code_in_a_fix_is_never_broken(given, run, db_path):
    code = "`--use_custom_sdpa --use_custom_kv_cache`"
    given(finding("cost")._replace(fix=f"{'word ' * 9}pass {code}."))
    assert code in run("findings", db_path).stdout


def test_a_sound_model_needs_no_action_and_says_what_was_not_checked(db, db_path, run, tmp_path):
    folder = quantized().write(tmp_path).quantized
    db.load(folder / "model.pte", model="m")
    printed = run("findings", db_path).stdout
    assert "Nothing needs action. Not checked:" in printed
    assert "load an ETDump" in printed and "load the ETRecord" in printed
    db.load(folder / "model.etrecord", model="m")
    table = db.findings()
    assert set(table.stake) == {"fact"}
    assert re.search(r"RAM .*size [\d.]+ kB.*% of operators delegated", table.attrs["summary"])
    time, outputs, error = table.attrs["unchecked"]
    assert "ETDump" in time and "--intermediates" in outputs and "etdb quantization" in error


@pytest.mark.parametrize("case", ["arm_cnn_u55", "console_log", "dynamic_shapes", "before"])
def test_every_action_has_a_fix_and_no_fact_has(db, case):
    load_build(db, case) if case == "before" else db.load(DATA / case)
    table = db.findings()
    assert table.fix.notna().any()
    assert list(table.fix.isna()) == list(table.stake == "fact")
    assert table.share_pct.dropna().between(0, 100).all()


def test_the_summary_gives_both_times_of_two_kinds_of_iteration(db):
    db.load(retimed("cnn_xnnpack", (1, 10) * 6), method="forward")
    fast, slow = re.match(
        r"forward takes \D+(\S+) ms or (\S+) ms", db.findings().attrs["summary"]
    ).groups()
    assert float(slow) == pytest.approx(10 * float(fast), rel=0.01)


def test_a_notebook_shows_the_list_and_the_frame_stays_plain(given):
    table = given(finding("<b>", share=41), finding("size", stake=Stake.FACT, summary="file 2 MB"))
    page = table._repr_html_()
    assert "file 2 MB" in page and ">41%<" in page
    assert "Change <code>&lt;b&gt;</code>." in page
    assert type(table) is pd.DataFrame
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(table)), table)
    assert "<table" in table[["kind"]]._repr_html_()
    del table["fix"]
    assert "<table" in table._repr_html_()


def test_the_report_shows_the_share_and_the_fix(given, db_path, tmp_path):
    given(finding("cost", share=41))
    etdb.connect(db_path).report(output=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ">41%<" in page and "<strong>Fix:</strong> Change <code>cost</code>." in page
