import json

import pytest

from tests.support.cases import DATA

COMPARE = ("accuracy", "dumps.etdb", "target", "reference")


def load(run, case):
    for side in ("target", "reference"):
        run("load", "dumps.etdb", DATA / "msprobe" / case / side, "--model", side)


@pytest.mark.parametrize("by", ["node", "tensor"])
def test_a_terminal_leads_with_the_cause_and_stays_short(run, by):
    load(run, "tensor_mode")
    result = run(*COMPARE, "--by", by)
    lines = result.stdout.splitlines()
    assert lines[:2] == ["Cause: Functional.linear.4.forward", "  module: blocks.1.fc2"]
    assert lines[2].startswith("  source: ")
    assert "  why: its parameters differ (weight)" in lines
    assert result.stdout.count("CAUSE") == 1
    assert "agrees" not in result.stdout
    assert max(map(len, lines)) <= 80
    assert "--format csv" in result.stderr


def test_the_gate_fails_on_a_cause_and_still_gives_every_row(run):
    load(run, "summary_mode")
    result = run(*COMPARE, "--fail", "--format", "json", status=1)
    assert len(json.loads(result.stdout)) == 57
    assert "failed: Cause: Functional.linear.3.forward" in result.stderr


def test_the_gate_passes_without_one(run):
    load(run, "fuzzy")
    assert run(*COMPARE, "--fail").stdout.startswith("No cause")
    assert "Torch.mul.0.backward" in run(*COMPARE, "--by", "unmatched").stdout
    assert "absent.yaml" in run(*COMPARE, "--mapping", "absent.yaml", status=2).stderr
