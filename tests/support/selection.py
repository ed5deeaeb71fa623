"""Which tests `make test-quick` runs, and which `sampled` and `matrix` cases `make test` runs.

Both take a sample of every file, so a file that is added or moved needs no entry anywhere.
"""

from collections import defaultdict

import pytest

#: How many of a file's test functions `make test-quick` takes, and how many sampled ones stay.
QUICK_PER_FILE, SAMPLED_PER_FILE = 2, 3
_NEVER_QUICK = ("slow", "exhaustive", "chromium", "postgresql")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run the first few tests of each file.")


@pytest.hookimpl(tryfirst=True)  # `-m` must see the marks that this adds.
def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        quick = _sample(items, QUICK_PER_FILE, passing_over=_NEVER_QUICK)
        config.hook.pytest_deselected(items=[item for item in items if item not in quick])
        items[:] = [item for item in items if item in quick]
        return
    sampled = [item for item in items if _is_marked(item, "sampled")]
    kept = _sample(sampled, SAMPLED_PER_FILE, passing_over=("slow", "exhaustive"))
    for item in set(sampled) - kept:
        item.add_marker(pytest.mark.exhaustive)
    matrices = [item for item in items if _is_marked(item, "matrix")]
    for item in set(matrices) - _sample(matrices, None, passing_over=("exhaustive",)):
        item.add_marker(pytest.mark.exhaustive)


def _sample(items, size, passing_over):
    """The first case of each of the first `size` test functions of each file, less marked ones."""
    files = defaultdict(dict)
    for item in items:
        if not _is_marked(item, *passing_over):
            files[item.path].setdefault(item.originalname, item)
    return {item for firsts in files.values() for item in list(firsts.values())[:size]}


def _is_marked(item, *names):
    return any(map(item.get_closest_marker, names))
