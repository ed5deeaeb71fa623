"""A password in a URL is never stored, and one that the first release stored is taken out."""

import shutil
from pathlib import Path

import pytest

import etdb
from etdb.text.paths import without_passwords
from tests.support.cases import DATA
from tests.support.first_format import OLDEST, all_rows, execute

SECRET = "swordfish"
URL, SAFE = f"postgresql://ci:{SECRET}@farm/etdb", "postgresql://ci@farm/etdb"
IN_QUERY = f"postgresql://farm/etdb?password={SECRET}"
TOKEN = "t0ken_" * 4
REMOTE = f"https://{TOKEN}{SECRET}@git/repo"
FAILED = DATA / "failures" / "embedding"


def assert_nowhere(location):
    """Not in a row, nor in the unused parts of a file."""
    assert SECRET not in repr(all_rows(location))
    assert not isinstance(location, Path) or SECRET.encode() not in location.read_bytes()


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        (f"--db={URL} -v", f"--db={SAFE} -v"),
        (f"connect('{URL}'),", f"connect('{SAFE}'),"),
        (f'{{"a":"{IN_QUERY}","b":"c@d"}}', '{"a":"postgresql://farm/etdb","b":"c@d"}'),
        (f"{IN_QUERY}&port=1", "postgresql://farm/etdb?port=1"),
        (f"https://a/b,{URL}", f"https://a/b,{SAFE}"),
        (f"https://a/?db={URL}", f"https://a/?db={SAFE}"),
        ("https://me@corp:p@ss/w?rd@git/repo", "https://me@corp@git/repo"),
        ("redis://:secret@cache:6379", "redis://@cache:6379"),
        ("postgresql://ci:12/34@farm", "postgresql://ci@farm"),
        ("https://[::1]:80/a?x=1&password=a@b", "https://[::1]:80/a?x=1"),
        ("/work/https:/me:secret@host/a.pte", "/work/https:/me@host/a.pte"),
        (f"origin https://{TOKEN}@git/repo.git (push)", "origin https://git/repo.git (push)"),
        (f"HTTP://{TOKEN}-1.a%2F@git:8080/repo@v1", "HTTP://git:8080/repo@v1"),
        (f"git+https://{TOKEN}:x-oauth-basic@git/repo", "git+https://git/repo"),
        (f"https://{TOKEN}:@[::1]/repo", "https://[::1]/repo"),
        (f"https://a/?from=https://{TOKEN}@git/repo", "https://a/?from=https://git/repo"),
    ],
)
def test_only_the_password_goes(text, safe):
    assert without_passwords(text) == safe


@pytest.mark.parametrize(
    "text",
    [
        "https://ci.example.com:8443/job/build@2",
        "docker://registry:5000/image@sha256:1a2b",
        "ssh://git@host:22/repo@v1",
        "https://[::1]/a@b",
        "https://host?at=12:00&by=a@b",
        "https://host/a?&",
        "postgresql://farm:5432/etdb?user=me@corp",
        "postgresql://user@host",
        "ssh://git@host",
        "https://alice@host/repo",
        "https://continuous.integration@example.org@host/repo",
        "https://continuous.integration%40example.org@host/repo",
        "https://host/@user",
        "https://host,me@corp",
        "C:/models/a@b.pte",
    ],
)
def test_a_url_without_one_is_kept_as_it_is(text):
    assert without_passwords(text) == text


def test_a_tag_loses_it_and_is_still_found(db, db_path, caplog):
    caplog.set_level("INFO", "etdb")
    db.load(DATA / "addmul_demo", model="m", tags={"db": URL, URL: "key"})
    assert f"the tag is db={SAFE}" in caplog.text
    db.tag("m", {"db": IN_QUERY, URL: "again"})
    assert db.tag("m")[["tag", "value"]].to_numpy().tolist() == [
        ["db", "postgresql://farm/etdb"],
        [SAFE, "again"],
    ]
    assert_nowhere(db_path)
    assert list(db.tag("m", remove=[URL]).tag) == ["db"]
    assert list(db.remove(where={"db": IN_QUERY}).model) == ["m"]
    assert SECRET not in caplog.text


@pytest.mark.sqlite_only
def test_a_git_remote_s_token_is_not_stored(db, db_path):
    db.load(DATA / "addmul_demo", model="m", tags={"remote": REMOTE})
    assert list(db.tag("m").value) == ["https://git/repo"]
    assert_nowhere(db_path)


@pytest.mark.sqlite_only
@pytest.mark.parametrize("option", ["model", "run", "stage", "method"])
@pytest.mark.parametrize("name", [URL, IN_QUERY])
def test_a_name_with_one_is_refused(db, db_path, option, name):
    with pytest.raises(etdb.UsageError, match="cannot hold a URL's password") as raised:
        db.load(DATA / "addmul_demo", **{option: name})
    assert SECRET not in str(raised.value)
    assert not db_path.exists()


def test_logs_and_paths_lose_it(db, db_path, tmp_path):
    folder = tmp_path / URL
    folder.mkdir(parents=True)
    failure = (FAILED / "kernel_index.log").read_text().replace("weight.size(0) 8", f"in {URL}")
    (folder / "device.log").write_text(failure)
    (folder / "partitioner.log").write_text(
        f"WhyNoPartition: Node add was not partitioned because {URL} says so.\n"
    )
    shutil.copy(FAILED / "model.pte", folder)
    db.load(*folder.iterdir(), model="m")
    for column in ("messages from run_failure", "reason from rejection"):
        assert SAFE in db.sql(f"select {column}").iloc[0, 0]
    assert_nowhere(db_path)


def plant(location):
    """Put it where the first release would have stored it, also in names that then clash."""
    for statement in (
        "update tag set tag_value = :url where name = 'commit'",
        "insert into tag select id + 100, model_id, run_id, :url, 'a' from tag where id = 1",
        "insert into tag select id + 200, model_id, run_id, :url, 'b' from tag where id = 2",
        "insert into tag select id + 300, model_id, run_id, :safe, 'c' from tag where id = 1",
        "update model set name = :query where name = 'arm'",
        "update model set name = :query || '2' where name = 'methods'",
        "update rejection set reason = :remote",
        "update source set stack_trace = stack_trace || ' ' || :url",
    ):
        execute(location, statement, url=URL, safe=SAFE, query=IN_QUERY, remote=REMOTE)


def assert_only_the_password_went(location, before):
    after = all_rows(location)
    assert_nowhere(location)
    assert len(after["tag"]) == len(before["tag"])
    assert {SAFE, f"{SAFE}-2"} <= {row["name"] for row in after["tag"]}
    names = {row["name"] for row in after["model"]}
    assert {"postgresql://farm/etdb", "postgresql://farm/etdb-2"} <= names


def test_an_upgrade_takes_it_out_and_says_so(old, caplog):
    plant(old)
    before = all_rows(old)
    etdb.connect(old)
    assert_only_the_password_went(old, before)
    assert "taken out of model.name, source.stack_trace, tag.name, tag.tag_value" in caplog.text


@pytest.mark.sqlite_only
def test_a_merge_leaves_it_behind(db, db_path, tmp_path, caplog):
    other = shutil.copy(OLDEST, tmp_path)
    plant(other)
    db.merge(other)
    assert_only_the_password_went(db_path, all_rows(other))
    assert f"{other} holds a URL's password" in caplog.text
