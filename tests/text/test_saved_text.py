"""Each text input gives the same answer however it was saved, or says what is wrong."""

import json
import shutil
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from etdb.cli import main
from tests.support.cases import DATA

QUERY = "-- Une requête\nselect 'é\n模' as text, count(*) as n\nfrom model;\n"
SAVED = {
    "utf-8 with a mark, CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 with a mark, CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
}


class Case(NamedTuple):
    folder: str
    patterns: list[str]
    commands: list[str]  # The last one's output is compared.


MSPROBE = ["load db reference", "load db target"]
CASES = {
    "mapping and msprobe": Case(
        "msprobe/renamed_layers",
        ["*.yaml", "target/*/*/*.json"],
        [*MSPROBE, "accuracy db target reference --match exact --mapping layer_mapping.yaml"],
    ),
    "vela": Case(
        "arm_cnn_u55",
        ["extra/*/*.csv", "extra/*/*.xml", "extra/*/debug.json"],
        ["load db model.etrecord model.pte extra", "latency db --by operator"],
    ),
    "console log": Case("console_log", ["*.log"], ["load db .", "latency db"]),
    "partitioner log": Case(
        "dynamic_shapes",
        ["extra/*.log"],
        ["load db model.etrecord model.pte extra/xnnpack_partitioner.log", "fallbacks db"],
    ),
    "sql file": Case("console_log", ["*.sql"], ["load db model.pte", "sql db --file query.sql"]),
    "stdin": Case("console_log", ["*.sql"], ["load db model.pte", "sql db"]),
}


@pytest.fixture
def answer(tmp_path, monkeypatch):
    """A case's output and its remarks, after `save` has written the files that match again."""

    def answer(case, save=str.encode, patterns=None, status=0):
        folder = tmp_path / "case"
        shutil.rmtree(folder, ignore_errors=True)
        monkeypatch.chdir(shutil.copytree(DATA / case.folder, folder))
        query = folder / "query.sql"
        query.write_text(QUERY, encoding="utf-8")
        for pattern in patterns or case.patterns:
            paths = list(folder.glob(pattern))
            assert paths
            for path in paths:
                path.write_bytes(save(path.read_text(encoding="utf-8")))
        *loads, question = case.commands
        results = [
            CliRunner().invoke(main, line.split(), query.read_bytes(), catch_exceptions=False)
            for line in [*loads, f"{question} --format json"]
        ]
        remarks = "".join(result.stderr for result in results)
        assert results[-1].exit_code == status, remarks
        return results[-1].stdout, remarks

    return answer


@pytest.mark.parametrize("name", CASES)
def test_every_encoding_reads_alike(answer, name):
    clean = answer(CASES[name])
    assert json.loads(clean[0])
    for how, save in SAVED.items():
        assert answer(CASES[name], save) == clean, how


def with_keys_reversed(text):
    return json.dumps(json.loads(text, object_pairs_hook=lambda pairs: dict(pairs[::-1]))).encode()


def test_the_order_of_keys_does_not_move_a_layer_of_vela(answer):
    case = CASES["vela"]
    assert answer(case, with_keys_reversed, ["extra/*/debug.json"]) == answer(case)


def test_a_dump_whose_keys_were_sorted_has_lost_its_order_and_says_so(answer):
    def sort(text):
        return json.dumps(json.loads(text), sort_keys=True).encode()

    assert "keys in another order" in answer(CASES["mapping and msprobe"], sort, ["t*/*/*/d*"])[1]


@pytest.mark.parametrize("pattern", ["*tag0/*layer.csv", "*tag0/*.xml", "*/debug.json"])
def test_an_empty_file_of_vela_is_not_passed_over_in_silence(answer, pattern):
    _, remarks = answer(CASES["vela"], lambda _: b"", [f"extra/{pattern}"])
    assert "but is empty or damaged" in remarks


def test_tabs_among_spaces_are_named_as_the_fault_in_a_mapping(answer):
    def one_tab(text):
        return text.replace("\n  ", "\n\t", 1).encode()

    assert "it has tabs" in answer(CASES["mapping and msprobe"], one_tab, ["*.yaml"], 2)[1]
