"""The same files give the same rows and answers, whatever the engine."""

from contextlib import contextmanager, nullcontext
from functools import partial

import pytest
import sqlalchemy as sa

import etdb
from etdb.store.views import view_names
from tests.support.answers import answer, answers, assert_same_answers
from tests.support.cases import DATA
from tests.support.rows import assert_same_rows, canonical_rows

CASES = sorted(path.parent.name for path in DATA.glob("*/expected.json"))
QUICK = ("arm_cnn_u55", "cnn_xnnpack", "control_flow", "multi_method")


def fill(path, case):
    db = etdb.connect(path)
    if case == "msprobe":
        for side in ("reference", "target"):
            db.load(DATA / "msprobe" / "tensor_mode" / side, model="m", run=side)
        compare = partial(db.accuracy, "m@target", "m@reference", save=True)
        found = {by: answer(partial(compare, by=by)) for by in ("node", "tensor")}
    else:
        db.load(DATA / case, model="m")
        found = {}
    for view in view_names():
        frame = db.sql(f"select * from {view}")
        found[view] = sorted(frame.filter(regex="(?<!_id)$").to_csv(index=False).splitlines())
    found["list"] = answer(partial(db.models, "m"))
    rows = canonical_rows(path)
    rows["comparison"] = rows["node_result"] = rows["tensor_result"] = []  # They hold the time.
    return found | answers(db, "m"), rows


@contextmanager
def unordered_rows_reversed():
    """A server returns rows in any order, but mostly as they were written, which hides a bug."""

    def reverse(connection):
        connection.connection.cursor().execute("pragma reverse_unordered_selects = on")

    sa.event.listen(sa.Engine, "engine_connect", reverse)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "engine_connect", reverse)


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=[pytest.mark.exhaustive] * (case not in QUICK)) for case in CASES]
    + ["msprobe"],
)
def test_rows_and_answers_are_those_of_a_plain_file(engine, db_path, tmp_path, case):
    wanted, wanted_rows = fill(tmp_path / "plain.etdb", case)
    with unordered_rows_reversed() if engine == "sqlite" else nullcontext():
        actual, rows = fill(db_path, case)
    assert_same_answers(actual, wanted)
    assert_same_rows(rows, wanted_rows)
