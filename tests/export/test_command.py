"""The export command."""

from pathlib import Path


def test_one_file_is_named_and_a_name_narrows_it(run, cnn):
    assert run("export", cnn, "a.xlsx").stdout == "Wrote a.xlsx\n"
    assert run("export", cnn, "trace", "cnn@run", "--to", "perfetto").stdout == "Wrote trace\n"
    assert "no model is called 'mlp'" in run("export", cnn, "b.xlsx", "mlp", status=2).stderr
    assert "cannot be written" in run("export", cnn, "none/a.json", status=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["a.xlsx", "trace"]


def test_a_dash_is_not_taken_for_a_file(run, cnn):
    for words in (["export", cnn, "-"], ["report", cnn, "-o", "-"]):
        assert "cannot go to stdout" in run(*words, status=2).stderr
    assert list(Path().iterdir()) == []
