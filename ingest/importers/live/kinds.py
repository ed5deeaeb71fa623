"""Telling what an object is from the names of its classes, so that nothing need be imported."""

from __future__ import annotations

PACKAGES = {
    "ExportedProgram": "torch",
    "GraphModule": "torch",
    "EdgeProgramManager": "executorch",
    "ExecutorchProgramManager": "executorch",
    "ETRecord": "executorch",
    "BundledProgram": "executorch",
}
# ExecuTorch's flatbuffer schemas have classes of some of these names too.
_SCHEMA = ".schema"


def _classes(item: object) -> list[tuple[str, str]]:
    return [
        (base.__module__.partition(".")[0], base.__name__)
        for base in type(item).__mro__
        if _SCHEMA not in base.__module__
    ]


def kind_of(item: object) -> str | None:
    """The name of the class that etdb reads it as, if there is one."""
    return next((name for package, name in _classes(item) if PACKAGES.get(name) == package), None)


def is_module(item: object) -> bool:
    return ("torch", "Module") in _classes(item)
