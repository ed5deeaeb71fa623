"""A cache on disk for test inputs that are slow to make, such as exports.

It is in build/test-cache, or in the folder that ETDB_TEST_CACHE names. Any number of processes and
checkouts can share it, and it can be deleted between runs. Entries are pickles, so use only a
folder that you trust.
"""

import hashlib
import inspect
import os
import pickle
import platform
import sys
import time
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from tests.support.imports import ROOT, imported_packages, source_files

FOLDER = Path(os.environ.get("ETDB_TEST_CACHE") or ROOT / "build" / "test-cache").resolve()
#: The installed packages that decide what an export holds.
TOOLS = ("torch", "torchao", "executorch", "ethos-u-vela", "tosa-tools", "flatbuffers", "numpy")
_STARTED = time.time()


def on_disk(function):
    """Cache a function's results on disk.

    The key is made of the arguments, the versions of `TOOLS`, and the source of the function and of
    each class or function among the arguments. A source is the whole file, since exports record
    line numbers, with every file of the tests that it imports.
    """
    if "etdb" in imported_packages(function.__module__):
        raise TypeError(f"{function.__module__} imports etdb, whose results must never be cached")

    @wraps(function)
    def cached(*args, **kwargs):
        sources = set()
        call = _describe((function, args, kwargs), sources)
        digests = sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in sources)
        if any(file.stat().st_ctime > _STARTED for file in sources):
            # Edited during this run, so the code in memory may not be the code on disk.
            return function(*args, **kwargs)
        key = hashlib.sha256(repr((call, digests, _versions())).encode()).hexdigest()
        entry = FOLDER / f"{function.__name__.strip('_')}-{key[:32]}.pickle"
        FOLDER.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if not entry.exists():
                partial = entry.with_suffix(".partial")
                partial.write_bytes(pickle.dumps(function(*args, **kwargs)))
                partial.replace(entry)
        return pickle.loads(entry.read_bytes())

    return cached


def _describe(value, sources):
    """`value` in a form whose repr is the same in any process. Adds its files to `sources`."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, bytes):
        return "bytes", hashlib.sha256(value).hexdigest()
    if isinstance(value, dict):
        return "dict", _describe(list(value.items()), sources)
    if isinstance(value, tuple | list):
        return type(value).__name__, [_describe(item, sources) for item in value]
    if inspect.isfunction(value):
        sources.update(_files_behind(value))
        # A class that a function returns differs from its siblings only in what it closes over.
        closure = inspect.getclosurevars(value).nonlocals if value.__closure__ else {}
        closure.pop("__class__", None)
        line = value.__code__.co_firstlineno
        return value.__qualname__, line, _describe((closure, value.__defaults__), sources)
    if inspect.isclass(value):
        sources.update(_files_behind(value))
        if "<locals>" not in value.__qualname__:
            return value.__module__, value.__qualname__
        members = {
            name: member
            for name, member in vars(value).items()
            if inspect.isfunction(member) or not name.startswith("__")
        }
        return value.__qualname__, _describe((members, value.__bases__), sources)
    raise TypeError(f"a {type(value).__name__} cannot be part of a cache key")


def _files_behind(definition):
    files = source_files(definition.__module__)
    if not files and definition.__module__.partition(".")[0] not in (*TOOLS, "builtins"):
        raise TypeError(f"{definition.__qualname__} is not defined in the tests or in their tools")
    return files


@cache
def _versions():
    return sys.version, platform.machine(), [version(tool) for tool in TOOLS]
