"""The recorded cases in tests/data."""

import json
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "data"


def expected(case):
    """What ExecuTorch's own tools reported for a case, or what is known by construction."""
    return json.loads((DATA / case / "expected.json").read_text(encoding="utf-8"))


def files(case, *names):
    """The paths of a case's files; by default its record, program and dump."""
    return [DATA / case / name for name in names or ("model.etrecord", "model.pte", "run.etdp")]


def cases_with(key):
    """The cases whose expected.json has something under `key`."""
    cases = sorted(path.parent.name for path in DATA.glob("*/expected.json"))
    return [case for case in cases if expected(case).get(key)]
