"""Start watching exports when a script imports ExecuTorch.

`etdb record` copies this file to a folder of the spool and puts that on PYTHONPATH, so every Python
that the command starts imports it. Until then it imports nothing that Python has not, so that the
script's own modules are found as before.
"""

import os
import sys

_PROGRAM_MODULE = "executorch.exir.program._program"
_HERE = os.path.dirname(__file__)  # noqa: PTH120
_SPOOL = os.path.dirname(_HERE)  # noqa: PTH120


class _ExportFinder:
    """An import hook that finds nothing itself, and acts once ExecuTorch's module has run."""

    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name != _PROGRAM_MODULE or self.is_searching:
            return None
        from importlib.util import find_spec

        self.is_searching = True
        try:
            spec: Any = find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None:
            spec.loader = _WatchingLoader(spec.loader)
        return spec


class _WatchingLoader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        try:
            _import_watcher().ExportWatcher(_SPOOL).start(module)
        except Exception as error:
            _tell("failed", f"{type(error).__name__}: {error}")


def _import_watcher() -> "Any":
    """Import the watcher from the etdb that started the command, and leave no trace of that etdb.

    The script may have another one, or none.
    """
    import json
    from importlib import import_module
    from types import ModuleType

    def take_out_etdb() -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] == "etdb"]
        return {name: sys.modules.pop(name) for name in names}

    package = ModuleType("etdb")
    with open(f"{_HERE}/package.json", "rb") as file:  # noqa: PTH123
        package.__path__ = json.load(file)
    scripts_own = take_out_etdb()
    sys.modules["etdb"] = package
    try:
        return import_module("etdb.recorder.hook.watcher")
    finally:
        take_out_etdb()
        sys.modules.update(scripts_own)


def _tell(name: str, text: str) -> None:
    """Leave a file for `etdb.recorder.command`, which may have ended."""
    try:
        with open(f"{_HERE}/{name}", "wb") as file:  # noqa: PTH123
            file.write(text.encode(errors="replace"))
    except OSError:
        return


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
elif __name__ == "sitecustomize":
    _tell("started", "")
    sys.meta_path.insert(0, _ExportFinder())
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    # Hand over to the sitecustomize that this one hides. `site` ignores a missing one.
    del sys.modules[__name__]
    import sitecustomize  # noqa: F401
