from xml.etree import ElementTree

import pytest

from tests.support.cases import DATA


def shown(db):
    return ElementTree.fromstring(db._repr_html_())


def test_it_shows_the_models_and_runs_as_text(db):
    db.load(DATA / "multi_method", model="<img src=x> & $y$", run="pixel", tags={"k": "</td>"})
    page = shown(db)
    assert page.find("p").text == "1 model, 1 run."
    cells = [cell.text for cell in page.iter("td")]
    assert cells[:2] == ["<img src=x> & $y$", "pixel"]
    assert "k=</td>" in cells


@pytest.mark.sqlite_only
def test_before_the_first_load_it_says_so_and_creates_nothing(db, db_path):
    assert "`etdb load` creates one" in shown(db).find("p").text
    assert not db_path.exists()
