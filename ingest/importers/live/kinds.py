"""Telling what an object is from the names of its classes, so that nothing need be imported."""

from __future__ import annotations

from etdb.errors import UsageError

_PACKAGES = {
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
    return next((name for package, name in _classes(item) if _PACKAGES.get(name) == package), None)


def refusal(item: object) -> UsageError:
    start = f"cannot load an object of type {type(item).__name__}"
    if ("torch", "Module") in _classes(item):
        return UsageError(
            f"{start}: a module has no graph until it is exported. "
            "Load torch.export.export(module, example_inputs)"
        )
    return UsageError(f"{start}: give a path, bytes, or one of {', '.join(_PACKAGES)}")
