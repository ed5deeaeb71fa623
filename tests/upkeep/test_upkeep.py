"""`tag`, and `remove` by tag and age."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.store import Store
from etdb.store import schema as s
from etdb.text.quantities import parse_moment
from tests.docs.pages import SAMPLE
from tests.support.cases import DATA
from tests.support.dumps import block, dump_of, timed
from tests.support.rows import snapshot


def dump(length, iterations=1):
    return dump_of(*[block([timed("Method::execute", 0, length)])] * iterations)


def held(db):
    return [f"{row.model}@{row.run}" for row in db.models().fillna({"run": ""}).itertuples()]


def command(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def farm(db, db_path):
    """Two builds loaded 100 days ago, of which one has a new run; and a new one."""
    db.load(SAMPLE / "model.pte", model="net-1", tags={"branch": "try"})
    db.load(SAMPLE / "run.etdp", model="net-1", run="old", tags={"device": "a"})
    db.load(dump(1), model="net-2", run="old", tags={"device": "b"})
    with Store(db_path).writing() as writer:
        then = datetime.now(timezone.utc) - timedelta(days=100)
        writer.connection.execute(s.artifact.update().values(loaded_at=then.isoformat()))
    db.load(dump(2), model="net-2", run="new", tags={"device": "a"})
    db.load(DATA / "addmul_demo" / "model.pte", model="other")
    return db


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"older_than": "30d"}, ["net-2@new", "other@"]),
        ({"older_than": "15w"}, ["net-1@old", "net-2@old", "net-2@new", "other@"]),
        ({"where": {"device": "a"}}, ["net-1@", "net-2@old", "other@"]),
        ({"where": {"branch": "try"}}, ["net-2@old", "net-2@new", "other@"]),
        (
            {"where": {"device": "a"}, "older_than": "1d"},
            ["net-1@", "net-2@old", "net-2@new", "other@"],
        ),
        ({"name": "net-*", "older_than": "0d"}, ["other@"]),
        ({"name": "*@old", "older_than": timedelta()}, ["net-1@", "net-2@new", "other@"]),
    ],
)
def test_pruning_takes_what_a_dry_run_lists(farm, db_path, options, left):
    before = snapshot(db_path)
    listed = farm.remove(**options, dry_run=True)
    assert snapshot(db_path) == before
    assert farm.remove(**options).equals(listed)
    assert held(farm) == left


def test_pruning_by_a_runs_name_takes_no_other(db):
    for length, run in enumerate(("r[1]", "r1"), 1):
        db.load(dump(length), model="m", run=run)
    assert db.remove("m@", older_than="0d").empty
    db.remove("m@r[1]", older_than="0d")
    assert held(db) == ["m@r1"]


@pytest.mark.parametrize(
    "words", [[], [""], ["net-*"], ["nope", "--older-than", "1d"], ["--older-than", "30"]]
)
def test_an_unclear_request_removes_nothing(farm, db_path, words):
    before = snapshot(db_path)
    command("remove", db_path, *words, status=2)
    assert snapshot(db_path) == before


def test_the_command_says_what_went_and_what_stayed(farm, db_path):
    result = command("remove", db_path, "--where", "device=a")
    assert result.stdout.startswith("Removed 2 runs and 0 models from ")
    assert "1 model with no run left will stay" in result.stderr


@pytest.mark.sqlite_only
def test_the_file_shrinks(db, db_path):
    db.load(dump(1), model="m", run="kept")
    with closing(sqlite3.connect(db_path)) as connection:
        connection.execute("VACUUM")  # As `remove` does. The schema may then take another page.
    small = db_path.stat().st_size
    db.load(DATA / "cnn_xnnpack")
    db.load(dump(2, 5000), model="m", tags={"keep": "no"})
    assert db_path.stat().st_size > small + 300_000
    db.remove(where={"keep": "no"})
    db.remove("cnn_xnnpack")
    assert db_path.stat().st_size <= small


def test_a_date_is_in_utc_unless_it_says_otherwise():
    midnight = datetime(2026, 1, 31, tzinfo=timezone.utc)
    for form in ("2026-01-31", "2026-01-31T00:00:00Z", "2026-01-31T01:00+01:00", midnight):
        assert parse_moment(form) == midnight
    for form in ("soon", "3m", "-1d", timedelta(days=-1), "99999999999d", 30):
        with pytest.raises(etdb.UsageError, match="30d"):
            parse_moment(form)


def test_tags_are_set_replaced_inherited_and_removed(farm, db_path):
    words = ["net-1@old", "device=c", "note=a=b", "--format", "json"]
    assert json.loads(command("tag", db_path, *words).stdout) == [
        {"tag": "branch", "value": "try", "belongs_to": "model"},
        {"tag": "device", "value": "c", "belongs_to": "run"},
        {"tag": "note", "value": "a=b", "belongs_to": "run"},
    ]
    assert list(farm.tag("net-1@old", {"branch": 7}, remove="note").value) == ["7", "c"]
    assert list(farm.tag("net-1").value) == ["try"]
    assert farm.tag("net-1", remove=["branch"]).empty
    assert list(farm.tag("net-2@new").value) == ["a"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["x=1", "--remove", "devise"], "the choices are: device"),
        (["--remove", "branch"], "is the model's"),
        (["device=1", "--remove", "device"], "both set and removed"),
        (["device"], "K=V"),
    ],
)
def test_a_faulty_change_of_tags_changes_none(farm, db_path, words, cause):
    before = snapshot(db_path)
    assert cause in command("tag", db_path, "net-1@old", *words, status=2).stderr
    assert snapshot(db_path) == before


@pytest.mark.parametrize(
    ("words", "remark"),
    [
        (["gone-*", "--older-than=1d"], "no model matches 'gone-*'"),
        (["net-*@odl", "--older-than=1d"], "no run matches 'net-*@odl'"),
        (["--where=devise=a"], "nothing has the tag 'devise'"),
        (["--where=device=A"], "nothing is tagged device=A; device is: a, b"),
    ],
)
def test_pruning_that_can_match_nothing_says_so_and_succeeds(farm, db_path, words, remark):
    assert remark in command("remove", db_path, *words).stderr
    assert len(held(farm)) == 4


def test_a_merged_run_keeps_the_device_that_its_model_gave_it(db, tmp_path):
    other = etdb.connect(tmp_path / "other.etdb")
    for number, (side, device) in enumerate([(db, "pixel"), (other, "galaxy")], 1):
        side.load(dump(number), model="net", run=device)
        side.tag("net", {"device": device})
    db.merge(tmp_path / "other.etdb")
    assert list(db.history(where={"device": "galaxy"}).run) == ["galaxy"]
    assert set(db.merge(tmp_path / "other.etdb").outcome) == {"already there"}


def test_a_name_takes_its_own_runs_and_a_pattern_alone_is_explained(farm):
    listed = farm.remove("net-2", dry_run=True).fillna({"run": ""})
    assert list(listed.model + "@" + listed.run) == ["net-2@old", "net-2@new", "net-2@"]
    with pytest.raises(etdb.UsageError, match="A pattern needs where= or older_than="):
        farm.remove("net-*")


def test_a_url_in_place_of_the_name_keeps_its_password(farm, db_path):
    url = "postgresql://ci:s3cret@/etdb"
    result = command("remove", db_path, url, "--older-than=1d", status=2)
    assert "postgresql://ci@/etdb is a database" in result.stderr
    assert "s3cret" not in result.output


@pytest.mark.parametrize("out", ["absent/gone.csv", "."])
def test_nothing_is_removed_if_the_list_of_it_cannot_be_written(db, db_path, tmp_path, out):
    db.load(DATA / "cnn_xnnpack", model="net")
    result = CliRunner().invoke(main, ["remove", str(db_path), "net", "-o", str(tmp_path / out)])
    assert (result.exit_code, list(set(db.models().model))) == (2, ["net"])
    assert "cannot be written" in result.stderr
