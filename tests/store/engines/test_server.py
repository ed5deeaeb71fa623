"""What is particular to a database on a PostgreSQL server."""

import logging
import re
import traceback

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.ingest import load
from etdb.store import Store, dialects, version
from etdb.text.paths import redact
from tests.docs.pages import SAMPLE
from tests.support.cases import DATA
from tests.support.rows import snapshot
from tests.support.server import PASSWORD

pytestmark = pytest.mark.postgresql


@pytest.fixture
def demo(server_url):
    db = etdb.connect(server_url)
    db.load(SAMPLE, model="demo")
    return db


def definitions(url):
    """As the server's catalogue has them, less the schema's name."""
    queries = (
        "select c.relname, a.attname, a.attnum, format_type(a.atttypid, null), a.attnotnull,"
        " a.attcollation, col_description(c.oid, a.attnum)"
        " from pg_class c join pg_attribute a on a.attrelid = c.oid"
        " where c.relnamespace = current_schema()::regnamespace",
        "select conname, pg_get_constraintdef(oid) from pg_constraint"
        " where connamespace = current_schema()::regnamespace",
        "select replace(indexdef, schemaname, '') from pg_indexes"
        " where schemaname = current_schema()",
        "select viewname, definition from pg_views where schemaname = current_schema()",
    )
    with Store(url).reading() as connection:
        return [sorted(connection.execute(sa.text(query)).all(), key=repr) for query in queries]


def test_the_migrations_make_what_a_first_load_does(server):
    new, migrated = server.new_url(), server.new_url()
    with Store(new).writing(create=True):
        pass
    with dialects.open_location(migrated).writing(create=True) as connection:
        version.migrate(connection, "migrated")
    assert all(definitions(new))
    assert definitions(new) == definitions(migrated)


def test_somebody_elses_tables_are_left_alone(server, server_url):
    schema = server_url.rpartition("%3D")[2]
    server.execute(f"create table {schema}.model (name text)")
    with pytest.raises(etdb.DatabaseError, match="not an etdb database"):
        etdb.connect(server_url)


def test_a_first_load_that_fails_leaves_no_table(server_url):
    db = etdb.connect(server_url)
    with pytest.raises(etdb.MismatchError):
        db.load(SAMPLE / "model.pte", DATA / "control_flow" / "run.etdp")
    with pytest.raises(etdb.DatabaseError, match="is empty"):
        db.models()


def test_samples_go_in_by_copy(server, server_url):
    etdb.connect(f"{server_url}%20-clog_statement%3Dall").load(SAMPLE)
    log = (server.folder / "log").read_text()
    assert "COPY sample (" in log
    assert "INSERT INTO sample " not in log


@pytest.mark.parametrize("step", ["store_run", "link"])
def test_a_lost_connection_leaves_no_half_load(demo, server, server_url, monkeypatch, step):
    before, real = snapshot(server_url), getattr(load, step)

    def then_cut_off(writer, *arguments):
        done = real(writer, *arguments)
        process = writer.connection.scalar(sa.select(sa.func.pg_backend_pid()))
        server.execute(f"select pg_terminate_backend({process}, 5000)")
        return done

    monkeypatch.setattr(load, step, then_cut_off)
    with pytest.raises(etdb.DatabaseError, match="the connection was lost"):
        demo.load(DATA / "multi_method")
    assert snapshot(server_url) == before
    monkeypatch.undo()
    assert demo.load(DATA / "multi_method").runs == ("run",)


def test_a_connection_lost_within_a_copy_prints_nothing_more(
    demo, server, server_url, monkeypatch, capsys
):
    monkeypatch.setattr(logging.root, "handlers", [])  # As in a program that sets up no logging.
    with pytest.raises(etdb.DatabaseError, match="lost"), Store(server_url).writing() as writer:
        process = writer.connection.scalar(sa.select(sa.func.pg_backend_pid()))
        with writer.connection.connection.cursor().copy("COPY sample FROM STDIN") as copy:
            server.execute(f"select pg_terminate_backend({process}, 5000)")
            for _ in range(100):
                copy.write(bytes(1 << 20))
    assert capsys.readouterr().err == ""


def test_a_reader_neither_waits_for_a_load_nor_sees_it(demo, monkeypatch):
    seen, real = [], load.link

    def then_look(*arguments):
        real(*arguments)
        seen.extend(demo.models().model)

    monkeypatch.setattr(load, "link", then_look)
    demo.load(DATA / "multi_method")
    assert seen == ["demo"]


def test_sql_changes_nothing(demo, server, server_url):
    before, file = snapshot(server_url), server.folder / "written"
    for query in (
        "delete from sample",
        "with gone as (delete from sample returning 1) select * from gone",
        "select * into copied from model",
        "select * from model for update",
        "select 1; commit; delete from sample",
        "select set_config('transaction_read_only', 'off', true)",
        "/* select */ drop table sample",
        f"copy model to '{file}'",
    ):
        with pytest.raises(etdb.UsageError):
            demo.sql(query)
    assert snapshot(server_url) == before
    assert not file.exists()


def test_placeholders_are_those_of_sqlite(demo):
    query = (
        "select :a::int + :a as n, ':a ? % --' as \":a\" /* :b */ from model where name like :b;"
    )
    assert demo.sql(query, {"a": 2, "b": "de%"}).to_dict("records") == [{"n": 4, ":a": ":a ? % --"}]
    assert demo.sql("select ? as a, '?' as b, ? as c", ["x", 1.5]).iloc[0].tolist() == [
        "x",
        "?",
        1.5,
    ]
    assert len(demo.sql("select 1 from model where name = :a or :a is null", {"a": "demo"})) == 1
    with pytest.raises(etdb.UsageError, match="2 values"):
        demo.sql("select ?", [1, 2])
    assert demo.sql("select sum(size_bytes) as n from arena").n.dtype == "int64"


def commands(url, folder):
    yield "load", url, SAMPLE, "--model", "demo"
    for name in ("list", "findings", "latency", "upgrade"):
        yield name, url
    yield "report", url, "-o", folder / "report.html"
    for out in ("tables", "book.xlsx", "trace.json"):
        yield "export", url, folder / out
    yield "export", url, url
    yield "report", url, "-o", url
    yield "list", url, "-o", url
    yield "list", url.replace("//", "/")
    yield "sql", url, "select nonsense"
    yield "latency", url, url
    yield "size", url, "demo", url
    yield "load", folder / "local.etdb", url
    yield "remove", url, "demo"


def test_no_command_shows_the_password(server_url, tmp_path):
    statuses = set()
    for words in commands(server_url, tmp_path):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        statuses.add(result.exit_code)
        assert PASSWORD not in result.output, words
    assert statuses == {0, 2}
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) > 3
    assert not [path for path in written if PASSWORD.encode() in path.read_bytes()]


def test_python_does_not_show_it_either(server_url, caplog):
    with caplog.at_level(logging.DEBUG):
        db = etdb.connect(server_url)
        db.load(SAMPLE)
    assert "etdb@" in repr(db)
    assert PASSWORD not in repr(db) + db._repr_html_() + caplog.text


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("postgresql://etdb:tip-top@/postgres?host={folder}", "authentication failed"),
        ("postgres:///postgres?user=etdb&password=tip-top&host={folder}", "authentication failed"),
        ("postgres:///postgres?user=etdb&pass%77ord=tip-top&host={folder}", "authentication"),
        ("postgresql://etdb:tip-top@/postgres?host={folder}/nowhere", "No such file"),
        ("postgresql://etdb:tip@top@/postgres?host={folder}", "percent-encode"),
        ("postgresql://etdb:tip/top@/postgres?host={folder}", "percent-encode"),
        ("postgresql://etdb:tip?top@/postgres?host={folder}", "percent-encode"),
        ("postgresql://etdb:tip%top@/postgres?host={folder}", "percent-encode"),
        ("postgresql:///postgres?host={folder}&password=tip@top", "percent-encode"),
        ("postgresql:///postgres?host={folder}&password=tip&top", "percent-encode"),
        ("mysql://etdb:tip top@/postgres", "a database is a file's path, or postgresql://"),
        ("host={folder} password=tip-top", "not a list of keywords"),
    ],
)
def test_a_failed_connection_says_why_without_the_password(server, form, cause):
    url = form.format(folder=server.folder)
    with pytest.raises(etdb.DatabaseError, match=cause) as raised:
        etdb.connect(url)
    said = "".join(traceback.format_exception(raised.value))
    said += CliRunner().invoke(main, ["list", url]).output
    assert not re.search(r"\b(tip|top)\b", said)


def test_a_url_as_shown_works_with_the_password_in_the_environment(demo, server_url, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert list(etdb.connect(redact(server_url)).models().model) == ["demo"]


def test_a_role_that_may_only_read_can_ask_but_not_load(demo, server, server_url):
    schema = server_url.rpartition("%3D")[2]
    server.execute(
        f"create role viewer login password '{PASSWORD}'; grant usage on schema {schema} to viewer;"
        f"grant select on all tables in schema {schema} to viewer"
    )
    viewer = etdb.connect(server_url.replace("//etdb:", "//viewer:"))
    assert viewer.latency().equals(demo.latency())
    with pytest.raises(etdb.DatabaseError, match="permission denied"):
        viewer.load(DATA / "multi_method")
