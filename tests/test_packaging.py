"""The wheel and the sdist hold the whole package, under the one import name."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LINKED = ("ingest", "queries", "migrations")


def build(source, out, *targets):
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", out, *targets, source]
    subprocess.run(command, check=True)
    return out


def package_files():
    """The files of the checkout that belong in the package, as they are named once installed."""
    return {
        (Path(prefix) / path.relative_to(ROOT)).as_posix()
        for folder, prefix in [("etdb", ""), *((name, "etdb") for name in LINKED)]
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def wheel_files(folder):
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        return [name for name in archive.namelist() if ".dist-info/" not in name]


@pytest.fixture(scope="module")
def from_checkout(tmp_path_factory):
    return build(ROOT, tmp_path_factory.mktemp("wheel"), "--wheel")


@pytest.fixture(scope="module")
def from_sdist(tmp_path_factory):
    """The sdist, and a wheel that was built from it."""
    return build(ROOT, tmp_path_factory.mktemp("sdist"))


@pytest.mark.parametrize("built", ["from_checkout", "from_sdist"])
def test_the_wheel_holds_each_file_of_the_package_once_and_nothing_else(request, built):
    assert sorted(wheel_files(request.getfixturevalue(built))) == sorted(package_files())


def test_the_wheel_holds_the_files_that_are_not_python(from_checkout):
    names = [Path(name) for name in wheel_files(from_checkout)]

    for pattern in (
        "etdb/py.typed",
        "etdb/queries/*/*.sql",
        "etdb/migrations/versions/*.py",
        "etdb/sample/model.etrecord",
        "etdb/sample/model.pte",
        "etdb/sample/run.etdp",
    ):
        assert any(name.match(pattern) for name in names), pattern


@pytest.mark.slow
def test_the_sdist_has_the_folders_of_the_checkout_and_no_link(from_sdist):
    (sdist,) = from_sdist.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        members = archive.getmembers()
    top_level = {Path(member.name).parts[1] for member in members}

    assert all(member.isfile() for member in members)
    assert top_level >= {"etdb", *LINKED, "tests", "Makefile", "README.md", "pyproject.toml"}
    assert not [name for name in top_level if name.startswith(".venv")]


def test_the_sample_is_small_and_holds_no_absolute_path():
    sample = ROOT / "etdb" / "sample"
    with zipfile.ZipFile(sample / "model.etrecord") as record:
        graphs = b"".join(record.read(name) for name in record.namelist())

    assert sum(path.stat().st_size for path in sample.glob("*.*")) < 600_000
    assert rb"File \"scripts/make_sample.py" in graphs
    assert rb"File \"/" not in graphs
