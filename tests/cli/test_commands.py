import json
import shlex
import shutil
from pathlib import Path

import pytest

import etdb
from etdb.queries.delegation import DELEGATION_BY
from etdb.queries.latency import LATENCY_BY
from tests.support.cases import DATA

CNN = DATA / "cnn_xnnpack"


def rows(run, *words, **options):
    return json.loads(run(*words, "--format", "json", **options).stdout)


@pytest.mark.parametrize("model", ["cnn", "it's a $model", "-dash"])
def test_what_load_suggests_can_be_pasted(run, model):
    said = run("load", "my models.etdb", CNN, f"--model={model}").stdout
    assert all(name in said for name in ("model.etrecord", "model.pte", "run.etdp"))
    suggestions = [shlex.split(line) for line in said.partition("Try next:\n")[2].splitlines()]
    assert {"delegation", "latency"} <= {words[1] for words in suggestions}
    for words in suggestions:
        assert run(*words[1:]).stdout


def test_loading_again_says_that_nothing_is_new(run):
    assert run("load", "m.etdb", CNN).stdout.startswith("Stored in m.etdb")
    assert run("load", "m.etdb", CNN).stdout.startswith("Already in m.etdb")


def test_load_hands_on_its_options(run):
    options = "--model m --run r --method forward --tag a=b=c --time-unit cycles --clock-hz 1e6"
    run("load", "cycles.etdb", CNN, *options.split())
    run("load", "ns.etdb", CNN)
    assert [(row["model"], row["run"]) for row in rows(run, "list", "cycles.etdb")] == [("m", "r")]
    assert "b=c" in rows(run, "sql", "cycles.etdb", "select * from tag")[0].values()
    slow, fast = (rows(run, "latency", db)[0]["mean_ms"] for db in ("cycles.etdb", "ns.etdb"))
    assert slow == pytest.approx(fast * 1000)


@pytest.mark.parametrize("tags", [["commit"], ["=1"], ["a=1", "a=2"]])
def test_a_malformed_tag_is_refused(run, tags):
    said = run("load", "m.etdb", CNN, *(f"--tag={tag}" for tag in tags), status=2).stderr
    assert "--tag" in said
    assert not Path("m.etdb").exists()


def test_an_error_is_one_unwrapped_line_with_escapes_spelled_out(run):
    name = "long name " * 12 + "\x1b[2J.etdp"
    Path(name).touch()
    result = run("load", "m.etdb", name, status=2)
    [line] = result.stderr.splitlines()
    assert line.startswith("error: " + name.replace("\x1b", r"\x1b"))
    assert result.stdout == ""


def test_notes_go_to_stderr_with_escapes_spelled_out(run):
    shutil.copytree(CNN, "case")
    Path("case/\x1b[2J.txt").write_text("of no known kind")
    result = run("load", "m.etdb", "case")
    assert r"\x1b[2J.txt" in result.stderr
    assert "\x1b" not in result.output


@pytest.mark.parametrize(
    "words", ["list", "remove m", "delegation", "latency", "tests", "sql x", "export x", "upgrade"]
)
def test_a_missing_database_is_named_and_not_created(run, tmp_path, words):
    command, *others = words.split()
    assert "none.etdb" in run(command, "none.etdb", *others, status=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "by"),
    [("delegation", by) for by in DELEGATION_BY] + [("latency", by) for by in LATENCY_BY],
)
def test_every_grouping_fits_80_columns_and_matches_python(run, cnn, command, by):
    lines = run(command, cnn, "--by", by).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert "" not in lines  # One block of columns.
    frame = getattr(etdb.connect(cnn), command)(by=by)
    expected = frame.astype(object).where(frame.notna(), None).to_dict("records")
    assert rows(run, command, cnn, "--by", by) == expected


def test_latency_says_which_columns_it_left_out(run, cnn, monkeypatch):
    narrow = run("latency", cnn)
    assert {"op_type", "mean_ms", "p50_ms"} <= set(narrow.stdout.split())
    assert "min_ms" not in narrow.stdout
    assert all(words in narrow.stderr for words in ("method (forward)", "min_ms", "--format csv"))

    monkeypatch.setenv("COLUMNS", "250")
    wide = run("latency", cnn)
    only_in_data = ("share_pct", "resolution_ms", "precision")  # The model has one precision.
    for_people = [name for name in rows(run, "latency", cnn)[0] if name not in only_in_data]
    assert wide.stdout.splitlines()[0].split() == for_people
    assert "left out" not in wide.stderr


def test_tests_lists_a_bundle(run):
    run("load", "m.etdb", DATA / "legacy_bundle_BP07")
    assert {row["role"] for row in rows(run, "tests", "m.etdb")} == {"input", "expected_output"}


def test_remove_then_list(run):
    run("load", "m.etdb", CNN, "--model", "m")
    run("remove", "m.etdb", "m")
    assert run("list", "m.etdb").stdout == "No rows.\n"


def test_output_goes_to_a_file_but_never_over_the_database(run, cnn):
    assert run("list", cnn, "-o", "models.json").stdout == ""
    assert json.loads(Path("models.json").read_text()) == rows(run, "list", cnn)
    assert "is a database" in run("list", cnn, "--format", "csv", "-o", cnn, status=2).stderr


def test_export_says_what_it_wrote(run, cnn):
    said = run("export", cnn, "tables").stdout
    assert said == f"Wrote {len(list(Path('tables').glob('*.csv')))} files to tables\n"


def test_upgrade_leaves_a_current_database_alone(run, cnn):
    before = cnn.read_bytes()
    assert "up to date" in run("upgrade", cnn).stdout
    assert cnn.read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("source", [[], ["-"], ["--file", "q.sql"]])
def test_sql_comes_from_stdin_or_a_file(run, cnn, source, encoding):
    query = "-- a remark\r\nselect 'é' || name as x\r\nfrom model;\r\n".encode(encoding)
    Path("q.sql").write_bytes(query)
    stdin = None if "--file" in source else query
    assert rows(run, "sql", cnn, *source, stdin=stdin) == [{"x": "écnn"}]


@pytest.mark.parametrize(
    ("text", "value"),
    [("7", 7), ("-7", -7), ("0.5", 0.5)]
    + [(text, text) for text in ("007", "1e3", "1.10", "1_0", "inf", "nan", "9" * 20, "", "a=b")],
)
def test_a_parameter_is_a_number_only_if_nothing_is_lost(run, cnn, text, value):
    found = rows(run, "sql", cnn, "select :x as x", "--param", f"x={text}")
    assert repr(found) == repr([{"x": value}])


def test_a_parameter_can_be_kept_as_text(run, cnn):
    assert rows(run, "sql", cnn, "select :x as x", "--text-param", "x=7") == [{"x": "7"}]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["select 1", "--file", "q.sql"], "not both"),
        (["--file", "q.sql"], "q.sql: cannot be read"),
        (["select :x", "--param", "x=1", "--text-param", "x=1"], "given by both"),
        (["select * from nowhere"], "nowhere"),
    ],
)
def test_sql_explains_a_bad_request(run, cnn, words, cause):
    assert cause in run("sql", cnn, *words, status=2).stderr


@pytest.mark.parametrize(
    ("count", "said"),
    [("add", "of the form OP=N"), ("add=x", "--count add=x: N must"), ("add=-1", "0 or more")],
)
def test_a_bad_count_is_named(run, cnn, count, said):
    assert said in run("check", cnn, "--count", count, status=2).stderr
