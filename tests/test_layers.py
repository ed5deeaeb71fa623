"""Every module imports only what docs/architecture.md allows."""

import ast
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
#: From the bottom up. A layer imports only those on earlier lines.
LAYERS = [
    "text notes gc_pause log_listener questions",
    "errors",
    "extras options values text.quantities",
    "store output results ingest.decoding accuracy.compare",
    "timing ingest.records",
    "ingest.backends",
    "ingest.rows",
    "ingest.link",
    "ingest.importers",
    "ingest queries",
    "accuracy merge upkeep tapping",
    "overview recorder runner",
    "profiling quantization",
    "findings",
    "diagram",
    "browser export report",
    "database",
    "__init__",
    "cli",
    "__main__ migrations",
]
HEIGHT = {layer: height for height, line in enumerate(LAYERS) for layer in line.split()}


@cache
def modules():
    """Return each module's syntax tree, by its dotted name without `etdb.`."""
    folders = [(ROOT / "etdb", ""), (ROOT, "ingest"), (ROOT, "queries"), (ROOT, "migrations")]
    return {
        ".".join(path.relative_to(base).with_suffix("").parts): ast.parse(path.read_bytes())
        for base, folder in folders
        for path in (base / folder).rglob("*.py")
    }


@cache
def imports():
    """Return each module with the full name of each thing that it imports, in functions too."""
    found = []
    for module, tree in modules().items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                found += [(module, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                found += [(module, f"{node.module}.{alias.name}") for alias in node.names]
    return found


def own_imports():
    return [
        (module, name.removeprefix("etdb."))
        for module, name in imports()
        if is_in(name, "etdb") and name != "etdb.__version__"
    ]


def is_in(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def layer_of(name):
    """Return the innermost layer around a name. What is in none comes from `etdb/__init__.py`."""
    return max((layer for layer in HEIGHT if is_in(name, layer)), key=len, default="__init__")


def test_every_module_imports_only_the_layers_below_its_own():
    upward = [
        (module, name)
        for module, name in own_imports()
        if layer_of(name) != layer_of(module) and HEIGHT[layer_of(name)] >= HEIGHT[layer_of(module)]
    ]
    assert upward == []


def test_every_module_has_a_layer_and_every_layer_a_module():
    assert [name for name in modules() if layer_of(name) == "__init__"] == ["__init__"]
    assert set(map(layer_of, modules())) == set(HEIGHT)


@pytest.mark.parametrize(
    ("package", "banned"),
    [
        ("ingest", ["queries", "questions", "output"]),
        ("queries", ["ingest"]),
        ("ingest.decoding", ["store"]),
        ("ingest.records", ["store"]),
    ],
)
def test_some_lower_layers_are_not_imported_either(package, banned):
    used = [name for module, name in own_imports() if is_in(module, package)]
    assert used
    assert [name for name in used if is_in(name, *banned)] == []


@pytest.mark.parametrize("parent", ["queries", "ingest.importers", "ingest.link"])
def test_sibling_packages_import_each_other_one_way_only(parent):
    def child(name):
        return name.removeprefix(f"{parent}.").partition(".")[0]

    uses = defaultdict(set)
    for module, name in own_imports():
        if is_in(module, parent) and is_in(name, parent) and child(module) != child(name):
            uses[child(module)].add(child(name))
    assert list(TopologicalSorter(uses).static_order())  # It raises at a cycle, and names it.


@pytest.mark.parametrize(
    ("libraries", "homes"),
    [
        (
            ["torch", "executorch"],
            [
                "ingest.importers.live",
                "accuracy.device.evaluate",
                "accuracy.device.operators",
                "profiling",
                "quantization",
                "recorder.hook",
                "runner.child",
                "tapping",
            ],
        ),
        (["textual"], ["browser"]),
        (["psycopg"], ["store.postgresql"]),
    ],
)
def test_an_optional_library_stays_in_its_modules(libraries, homes):
    users = {module for module, name in imports() if is_in(name, *libraries)}
    assert users
    assert not {module for module in users if not is_in(module, *homes)}


def test_no_private_name_is_imported():
    assert not [pair for pair in own_imports() if "._" in pair[1].replace(".__", ".")]


def test_what_only_reads_has_no_way_to_write():
    folders = ("queries", "timing", "output", "findings", "diagram", "browser", "export", "report")
    readers = [module for module in modules() if is_in(module, *folders)]
    writers = ("etdb.store.writer",)
    assert not [module for module, name in imports() if module in readers and is_in(name, *writers)]
    assert not [
        module
        for module in readers
        for node in ast.walk(modules()[module])
        if isinstance(node, ast.Attribute) and node.attr in ("writing", "exec_driver_sql")
    ]


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for module, tree in modules().items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}
