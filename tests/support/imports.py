"""What a module of the tests imports, read from its source without running it."""

import ast
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def source_files(module):
    """The files of `module` and of all that it imports from the tests, however indirectly."""
    return {file for file in map(_file_of, _reached_from(module)) if file}


def imported_packages(module):
    """The top-level names that those files import, such as torch."""
    return {name.partition(".")[0] for name in _reached_from(module)}


@cache
def _reached_from(module):
    reached, pending = set(), [module]
    while pending:
        name = pending.pop()
        if name and name not in reached:
            reached.add(name)
            pending += [name.rpartition(".")[0], *_imports_of(name)]
    return reached


def _file_of(module):
    """None for a name that is not a module of the tests."""
    if module.partition(".")[0] != "tests":
        return None
    path = ROOT.joinpath(*module.split("."))
    return next((f for f in (path.with_suffix(".py"), path / "__init__.py") if f.is_file()), None)


@cache
def _imports_of(module):
    """Every name that it imports, even inside a function."""
    if not (file := _file_of(module)):
        return []
    package = ".".join(file.parent.relative_to(ROOT).parts)
    names = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{source}.{alias.name}" for alias in node.names]
    return names
