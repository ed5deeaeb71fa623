"""The views, against ExecuTorch's own tools and against the commands."""

import pytest

import etdb
from etdb.store import views
from tests.docs.pages import SAMPLE
from tests.support.cases import DATA, cases_with, expected, files
from tests.support.views import assert_views_agree, select

LOG = DATA / "multi_method" / "extra" / "xnnpack_partitioner.log"
REASONS = "select method, operator, reason from fallback where reason is not null order by 1, 2"


@pytest.mark.parametrize("case", cases_with("delegation"))
def test_they_agree_with_executorch_and_the_commands_as_files_arrive(db, db_path, case):
    record, program = files(case, "model.etrecord", "model.pte")
    db.load(record, model="record")
    db.load(program, model="both")
    assert_views_agree(db, db_path, "record")
    assert_views_agree(db, db_path, "both")
    db.load(record, model="both")
    assert_views_agree(db, db_path, "both")

    want = expected(case)["delegation"]
    query = "select method, op_type, delegated, non_delegated from delegation where model = 'both'"
    assert sorted(select(db, db_path, query)) == sorted(
        (method, op, *counts) for method in want for op, counts in want[method]["by_op"].items()
    )
    query = "select delegates, delegated, non_delegated from build order by model"
    keys = ("subgraphs", "delegated", "non_delegated")
    assert select(db, db_path, query)[0] == tuple(sum(m[k] for m in want.values()) for k in keys)


@pytest.mark.parametrize("case", cases_with("planned_memory_bytes"))
def test_a_build_has_the_size_of_its_files_and_the_planner_s_memory(db, db_path, case):
    paths = [*(DATA / case).glob("*.pte"), *(DATA / case).glob("*.ptd")]
    db.load(*paths, model="m")
    size = sum(path.stat().st_size for path in paths)
    planned = max(map(sum, expected(case)["planned_memory_bytes"].values()))
    assert select(db, db_path, "select bytes, planned_bytes from build") == [(size, planned)]
    assert select(db, db_path, "select sum(bytes) from module_size") == [(size,)]


def test_the_getitems_of_delegates_count_outside_them(db, db_path):
    db.load(SAMPLE)
    assert select(db, db_path, "select sum(non_delegated) from delegation") == [(4,)]


def test_what_the_files_do_not_say_is_null(db, db_path):
    db.load(*files("cnn_xnnpack", "run.etdp"), model="dump")
    db.load(*files("external_weights", "model.pte"), model="no weights")
    db.load(*files("cnn_xnnpack", "model.etrecord"), model="record")
    query = "select bytes, planned_bytes, delegates, delegated_pct from build order by model"
    known = [[cell is not None for cell in row] for row in select(db, db_path, query)]
    assert known == [[False] * 4, [False, True, True, False], [False, False, True, True]]


def test_reasons_follow_a_log_that_is_loaded_merged_or_dropped(db, db_path, tmp_path):
    build = files("multi_method", "model.etrecord", "model.pte")
    with etdb.connect(tmp_path / "log.etdb") as other:
        other.load(LOG, model="m")
        db.load(*build, model="m")
        assert select(db, db_path, REASONS) == []
        db.merge(tmp_path / "log.etdb")
        reasons = select(db, db_path, REASONS)
        assert reasons
        other.load(*build, model="m")
        assert select(other, tmp_path / "log.etdb", REASONS) == reasons
    db.remove("m")
    db.load(*build, model="m")
    db.load(LOG, model="m")
    assert select(db, db_path, REASONS) == reasons
    db.load(*files("cnn_xnnpack", "model.pte"), model="m", replace=True)
    assert select(db, db_path, "select count(*) from rejected_operator") == [(0,)]
    assert_views_agree(db, db_path, "m")


@pytest.mark.sqlite_only
def test_a_question_about_one_model_scans_no_table(db, db_path):
    db.load(SAMPLE, model="m")
    tables = select(db, db_path, "select name from sqlite_master where type = 'table'")
    names = [name for name in views.view_names() if "model_id" in views.view(name).c]
    assert len(names) >= 7
    for name in names:
        for where in ("model = 'm'", "model_id in (1, 2)"):
            plan = select(db, db_path, f"explain query plan select * from {name} where {where}")
            scanned = {(step.split()[1],) for *_, step in plan if step.startswith("SCAN")}
            assert not scanned.intersection(tables), (name, where)


@pytest.mark.sqlite_only
def test_no_view_repeats_a_long_search_for_each_row(db, db_path):
    db.load(SAMPLE)

    def plan(query):
        return [step for *_, step in select(db, db_path, f"explain query plan {query}")]

    [sized] = (step for step in plan("select * from roofline where run_id = 1") if "sized" in step)
    assert "(operator_id=?)" in sized
    steps = plan("select * from quantization where model_id = 1 and stage_id = 1")
    tables = [step.split()[1] for step in steps if step.startswith("SEARCH")]
    assert tables.index("unpacking") < tables.index("quantizer")
