"""What `Database.report` returns: a path that a notebook shows as the report."""

import copy
import os
import pickle
from pathlib import Path

import pytest
from IPython.core.formatters import DisplayFormatter


@pytest.fixture(scope="module")
def result(stored, tmp_path_factory):
    return stored.report("program", output=tmp_path_factory.mktemp("notebook") / "report.html")


def displayed(value):
    return DisplayFormatter().format(value)[0]


@pytest.mark.matrix
def test_it_is_a_path_in_every_other_way(result):
    plain = Path(os.fspath(result))
    assert isinstance(result, type(plain))
    assert (result, hash(result), repr(result)) == (plain, hash(plain), repr(plain))
    assert copy.deepcopy(result) == pickle.loads(pickle.dumps(result)) == plain
    assert b"etdb.report" not in pickle.dumps(result)
    assert result.parent / result.name == result.with_suffix(".html") == plain
    assert set(displayed(result)) == {"text/plain", "text/html"}
    assert set(displayed(result.parent / result.name)) == {"text/plain"}


def test_it_is_shown_from_any_folder_while_the_file_exists(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = stored.report("graph")
    monkeypatch.chdir(tmp_path.parent)
    assert result == Path("report.html")
    assert "graph: etdb report" in displayed(result)["text/html"]
    (tmp_path / result).unlink()
    assert displayed(result) == {"text/plain": repr(Path("report.html"))}


@pytest.mark.chromium
def test_it_works_inside_a_notebooks_page(result, view, tmp_path):
    notebook = tmp_path / "notebook.html"
    cell = displayed(result)["text/html"]
    notebook.write_text(
        f'<!DOCTYPE html><meta charset="utf-8">{cell}<p style="height:200vh">', "utf-8"
    )
    page = view(notebook).page
    (frame,) = page.main_frame.child_frames
    frame.locator("nav").get_by_role("link", name="Size", exact=True).click()
    frame.locator("#size .slice").first.wait_for()
    frame.locator("#size td").first.wait_for()
    assert frame.evaluate("scrollY") > 0
    assert frame.url == "about:srcdoc"
    assert page.evaluate("[scrollY, typeof Plotly]") == [0, "undefined"]
