"""The recorded cases in tests/data."""

import json
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "data"


def expected(case):
    """What ExecuTorch's own tools reported for a case, or what is known by construction."""
    return json.loads((DATA / case / "expected.json").read_text(encoding="utf-8"))
