"""Which tests `make test-quick` runs, and which of those marked `sampled` `make test` runs.

Both take a sample of every file, so a file that is added or moved needs no entry anywhere.
"""

from collections import defaultdict

import pytest

#: How many of a file's test functions are in the sample.
SAMPLE_SIZE = 3
_NEVER_QUICK = ("slow", "exhaustive", "chromium", "postgresql")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run the first few tests of each file.")


@pytest.hookimpl(tryfirst=True)  # `-m` must see the marks that this adds.
def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        quick = sample(item for item in items if not _is_marked(item, *_NEVER_QUICK))
        config.hook.pytest_deselected(items=[item for item in items if item not in quick])
        items[:] = [item for item in items if item in quick]
        return
    sampled = [item for item in items if _is_marked(item, "sampled")]
    kept = sample(item for item in sampled if not _is_marked(item, "slow", "exhaustive"))
    for item in set(sampled) - kept:
        item.add_marker(pytest.mark.exhaustive)


def sample(items):
    """The first case of each of the first `SAMPLE_SIZE` test functions of each file."""
    files = defaultdict(dict)
    for item in items:
        files[item.path].setdefault(item.originalname, item)
    return {item for firsts in files.values() for item in list(firsts.values())[:SAMPLE_SIZE]}


def _is_marked(item, *names):
    return any(map(item.get_closest_marker, names))
