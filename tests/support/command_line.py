"""Fixtures for testing commands."""

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from tests.support.cases import DATA


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty folder, 80 columns wide, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*words, status=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, words)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def cnn(tmp_path_factory):
    """The path of a database that holds one model, cnn. Tests share it, so they only read it."""
    path = tmp_path_factory.mktemp("cli") / "cnn.etdb"
    etdb.connect(path).load(DATA / "cnn_xnnpack", model="cnn")
    return path
