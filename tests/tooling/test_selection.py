"""What `make test-quick`, `make test` and `make test-all` each choose to run."""

import subprocess
import sys

import pytest

from tests.support.imports import ROOT

#: The top-level packages of the source, whose subpackages the tests' folders mirror.
LAYERS = ("etdb", "ingest", "ingest/importers", "queries")
#: Packages that have no tests of their own, and the tests that exercise them.
TESTED_THROUGH = {
    "queries/failures": "findings/failure",
    "migrations": "store/migrations",
    "questions": "recipes",
    "timing": "queries/latency",
    "ingest/records": "ingest/importers",
    "ingest/rows": "ingest/importers",
    "ingest/importers/tosa": "ingest/backends/arm",
    "queries/outline": "browser",
}
EXAMPLE = """
import pytest

@pytest.mark.slow
def test_slow(): pass

@pytest.mark.parametrize("n", [pytest.param(0, marks=pytest.mark.exhaustive), 1, 2])
def test_matrix(n): pass

@pytest.mark.postgresql
def test_server(): pass

@pytest.mark.sampled
@pytest.mark.parametrize("n", [1, 2])
def test_sampled(n): pass

def test_third(): pass
"""
QUICK = {"matrix[1]", "sampled[1]"}
DEFAULT = QUICK | {"slow", "matrix[2]", "server", "third"}


def collected(*arguments):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return [line.split("::") for line in done.stdout.splitlines() if "::" in line]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [(["--quick"], QUICK), ([], DEFAULT), (["-m", ""], DEFAULT | {"matrix[0]", "sampled[2]"})],
    ids=["test-quick", "test", "test-all"],
)
def test_each_target_takes_its_share(tmp_path, options, wanted):
    (file := tmp_path / "test_example.py").write_text(EXAMPLE)
    found = collected("-c", "pyproject.toml", "-p", "tests.support.selection", *options, file)
    assert {name.removeprefix("test_") for _, name in found} == wanted


@pytest.mark.slow
def test_every_package_and_every_folder_of_tests_has_quick_tests():
    covered = set()
    for file, *_ in collected("--quick"):
        # tests/a/b/test_c.py covers a, a/b and a/b/c.
        parts = file.removesuffix(".py").replace("/test_", "/").split("/")[1:]
        covered |= {"/".join(parts[:end]) for end in range(len(parts) + 1)}
    packages = {
        f"{layer}/{file.parent.name}".removeprefix("etdb/")
        for layer in LAYERS
        for file in (ROOT / layer).glob("*/__init__.py")
    }
    tests = ROOT / "tests"
    folders = {"/".join(file.relative_to(tests).parts[:-1]) for file in tests.rglob("test_*.py")}
    wanted = {TESTED_THROUGH.get(package, package) for package in packages}
    assert wanted | folders | {"layers"} <= covered
