"""Self times are the same whether they come from one table, or are added up event by event."""

import pandas as pd
import pytest

from etdb.timing import measure
from tests.support.cases import DATA

pytestmark = pytest.mark.sqlite_only


@pytest.mark.parametrize("by", ["module", "operator", "instruction", "backend"])
def test_a_run_too_large_for_the_table_has_the_same_times(db, monkeypatch, by):
    db.load(DATA / "cnn_xnnpack")
    from_table = db.latency(by=by, warmup=1)
    assert from_table.p50_ms.gt(0).sum() > 1
    monkeypatch.setattr(measure, "_BATCH_SAMPLES", 0)
    pd.testing.assert_frame_equal(db.latency(by=by, warmup=1), from_table, check_exact=True)
