"""The saved ranking and advice, in the report and in the workbook."""

import openpyxl
import pytest

from etdb.queries.quantization import saved as saved_results
from etdb.store.folding import Folding
from tests.report.viewer import figures, sections, tables, words
from tests.support.quantized import quantized


@pytest.fixture
def inputs(db, tmp_path):
    files = quantized("int8", activation_outlier="block.conv1").write(tmp_path)
    db.load(files.quantized, model="q")
    return [files.inputs]


@pytest.fixture
def section(db, tmp_path):
    return lambda: sections(db.report("q", output=tmp_path / "a.html"))["quantization"]


def test_it_shows_the_saved_ranking_and_advice(db, inputs, section):
    ranking = db.quantization(inputs=inputs)
    steps = db.quantization(inputs=inputs, target=0.05, save=True)
    shown = section()
    for text in (ranking.attrs["headline"], steps.attrs["headline"], steps.attrs["code"]):
        assert text in words(shown)
    assert list(tables(shown)) == ["By module", "By quantizer", "By output", "Keep in float"]
    figure = figures(shown)["forward"]
    parts = zip(*(bars["x"] for bars in figure["data"]), strict=True)
    lengths = [sum(filter(None, each)) for each in parts]
    drawn = dict(zip(figure["layout"]["yaxis"]["ticktext"], lengths, strict=True))
    harm = ranking.groupby("module").harm_pct.sum()
    assert drawn == pytest.approx(dict(harm[harm > 0]))
    assert lengths == sorted(lengths, reverse=True)


def test_an_error_from_quantization_is_not_called_wrong_output(db, inputs, tmp_path):
    db.quantization(inputs=inputs, save=True)
    shown = sections(db.report("q", output=tmp_path / "a.html"))
    assert "Quantization may cost accuracy." in words(shown["summary"])
    assert "wrong output" not in words(shown["summary"]) + words(shown["findings"])


def test_folding_adds_up_the_instances_of_a_block(db, inputs, monkeypatch):
    ranking = db.quantization(inputs=inputs, save=True)
    folding = Folding({"block.conv1": "block.conv*", "block.conv2": "block.conv*"})
    monkeypatch.setattr(saved_results, "read_folding", lambda *_: folding)
    with db._store.reading() as connection:
        first = saved_results.saved_modules(connection, "q", fold=True).iloc[0]
    own = ranking[ranking.module.isin(folding.folded_paths)]
    assert (first.module, first.instances) == ("block.conv*", 2)
    assert first.harm_pct == pytest.approx(own.harm_pct.sum())
    assert first.sqnr_db == own.sqnr_db.min()


def test_with_nothing_saved_it_lists_the_quantizers(db, inputs, section):
    shown = section()
    assert not figures(shown)
    [first, *_] = tables(shown)["By quantizer"]["columns"]
    assert len(first["cells"]) == len(db.quantization(list_only=True))
    assert "--save" in words(shown)


def test_the_warning_about_made_up_inputs_is_saved_too(db, inputs, section):
    [warning, *_] = db.quantization(save=True).attrs["warnings"]
    assert "made up" in warning
    assert warning.partition(";")[0] in words(section().partition('<ul class="warnings">')[2])


def test_the_workbook_has_a_sheet_for_each_saved_table(db, inputs, tmp_path):
    def book():
        return openpyxl.load_workbook(db.export(tmp_path / "a.xlsx")[0])

    listed = book()
    assert [name for name in listed.sheetnames if "Quantization" in name] == ["Quantization"]
    assert "harm_pct" not in next(listed["Quantization"].values)
    steps = db.quantization(inputs=inputs, target=0.05, save=True)
    saved = book()
    assert "harm_pct" in next(saved["Quantization"].values)
    assert "weight_harm_pct" in next(saved["Quantization by module"].values)
    assert saved["Quantization by output"].max_row == 2
    assert [row[3] for row in saved["Quantization advice"].values][2:] == steps.attrs["layers"]
    assert steps.attrs["code"] in [row[2] for row in saved["Notes"].values]
