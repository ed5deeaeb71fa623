"""Leaving out, in one line, the tests that need a program which pip cannot install."""

import shutil
from pathlib import Path

import pytest

_LEFT_OUT = pytest.StashKey[list]()


def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def postgresql():
    """The folder of the server's programs, which Debian keeps off PATH."""
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debians[-1] if debians else shutil.which("initdb")
    return found and Path(found).resolve().parent


#: By marker, which is also the name of Debian's package.
PROGRAMS = {"chromium": chromium, "g++": lambda: shutil.which("g++"), "postgresql": postgresql}


def pytest_addoption(parser):
    parser.addoption("--need-programs", action="store_true", help="Fail if a program is missing.")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    for name, find in PROGRAMS.items():
        needing = [item for item in items if item.get_closest_marker(name)]
        if not needing or find():
            continue
        if config.getoption("--need-programs"):
            raise pytest.UsageError(f"{len(needing)} tests need {name}, which is not installed")
        config.hook.pytest_deselected(items=needing)
        items[:] = [item for item in items if not item.get_closest_marker(name)]
        said = f"Left out {len(needing)} tests that need {name}: `apt install {name}` brings it."
        config.stash.setdefault(_LEFT_OUT, []).append(said)


def pytest_terminal_summary(terminalreporter, config):
    for line in config.stash.get(_LEFT_OUT, []):
        terminalreporter.write_line(line, yellow=True)
