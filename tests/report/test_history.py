import pytest

from etdb import UsageError
from tests.queries.history.test_history import BUILD, load_runs
from tests.report.viewer import figures, sections, words


@pytest.fixture
def farm(db):
    for model, factor in (("net-1", 1), ("net-2", 1.5)):
        db.load(*BUILD, model=model)
        load_runs(db, [factor] * 4, model, tags={"device": "<b>phone"})
        load_runs(db, [3] * 2, model, "b", tags={"device": "board"})
    return db


@pytest.mark.chromium
def test_the_chart_marks_the_change_and_the_reports_run(farm, view, tmp_path):
    path = farm.report("net-2@r2", history="net-*", output=tmp_path / "report.html")
    viewer = view(path)
    assert viewer.texts("#history option") == ["forward on <b>phone", "forward on board"]
    assert viewer.count("#history .point") == 8 + 1
    assert viewer.count("#history .shapelayer path") == 1
    assert figures(sections(path)["history"])["forward on <b>phone"]["data"][-1]["x"] == [7]
    lines = viewer.hover("#history .point:nth-child(5)")
    assert lines[0] == "net-2@r0"
    assert any(line.startswith("change: latency +50") for line in lines)


def test_by_default_it_holds_the_model_and_its_baseline(farm, tmp_path):
    def text(**options):
        path = farm.report("net-2", output=tmp_path / "report.html", **options)
        return words(sections(path)["history"])

    assert "6 runs of 1 build" in text()
    assert "12 runs of 2 builds: 1 lasting change" in text(baseline="net-1@r0")
    with pytest.raises(UsageError, match="no model matches"):
        text(history="nett*")
