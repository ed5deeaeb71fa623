"""The layers import each other only as docs/architecture.md says."""

import ast
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = {"ingest", "queries", "store", "timing", "compare", "present", "actions", "cli"}


@cache
def modules():
    """Each module's syntax, by its dotted name less `etdb.`."""
    return {
        ".".join(path.relative_to(base).with_suffix("").parts): ast.parse(path.read_bytes())
        for base, folder in ((ROOT / "etdb", ""), (ROOT, "ingest"), (ROOT, "queries"))
        for path in (base / folder).rglob("*.py")
    }


@cache
def imports():
    """Each module with the full name of each thing that it imports, inside functions too."""
    found = []
    for module, tree in modules().items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                found += [(module, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                found += [(module, f"{node.module}.{alias.name}") for alias in node.names]
    return found


def is_in(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


@pytest.mark.parametrize(
    ("layer", "allowed"),
    [
        ("store", []),
        ("compare", []),
        ("timing", ["store"]),
        ("ingest.formats", []),
        ("ingest", ["store", "timing"]),
        ("queries", ["store", "timing", "compare"]),
        ("present", ["store", "timing", "queries"]),
        ("actions", LAYERS - {"cli"}),
    ],
)
def test_a_layer_imports_only_those_below_it(layer, allowed):
    used = {name.removeprefix("etdb.") for module, name in imports() if is_in(module, layer)}
    assert any(is_in(name, layer) for name in used)
    above = {name for name in used if is_in(name, *LAYERS, "database")}
    assert not {name for name in above if not is_in(name, layer, *allowed)}


@pytest.mark.parametrize(
    ("libraries", "home"),
    [
        (["torch", "executorch"], "ingest.live"),
        (["textual"], "present.browser"),
        (["psycopg"], "store.postgresql"),
    ],
)
def test_an_optional_library_stays_in_its_package(libraries, home):
    users = {module for module, name in imports() if is_in(name, *libraries)}
    assert users
    assert not {module for module in users if not is_in(module, home)}


def test_no_private_name_is_imported():
    own = [(module, name) for module, name in imports() if is_in(name, "etdb")]
    assert not [(module, name) for module, name in own if "._" in name.replace(".__", ".")]


def test_what_only_reads_has_no_way_to_write():
    readers = [module for module in modules() if is_in(module, "queries", "timing", "present")]
    writers = ("etdb.store.writer", "etdb.store.deletion")
    assert not [module for module, name in imports() if module in readers and is_in(name, *writers)]
    assert not [
        module
        for module in readers
        for node in ast.walk(modules()[module])
        if isinstance(node, ast.Attribute) and node.attr in ("writing", "exec_driver_sql")
    ]
