"""Parse the strings that describe a saved node: its operator, its modules and its ancestors."""

import re
from collections.abc import Iterator
from functools import lru_cache

from etdb.ingest.decoding.json_text import parse, text
from etdb.ingest.records.graph import Module, check_module_depth, module_path

_DIALECT = re.compile(r"executorch\.exir\.dialects\.(?:edge|backend)\._?ops\.|torch\._?ops\.")
_PRINTED_OP = re.compile(r"<(?:Edge|Backend)OpOverload: ([^>]+)>")
_PRINTED_BUILTIN = re.compile(r"<built-in function (\w+)>")
# `key,path,class;`. A ModuleDict's key may put a semicolon into the first two.
_STACK_ENTRY = re.compile(r"([^,]*,?[^,]*,?[^;]*);?")
_MATH_FUNCTIONS = {"ceil", "floor", "trunc", "sqrt"}
# While it lowers, ExecuTorch hides the ATen operators that a backend wants whole under this name.
_KEPT_WHOLE = "EDGE_DO_NOT_DECOMP."
_HIGHER_ORDER = {
    "associative_scan",
    "auto_functionalized",
    "auto_functionalized_v2",
    "cond",
    "executorch_call_delegate",
    "invoke_subgraph",
    "map_impl",
    "scan",
    "while_loop",
    "with_effects",
    "wrap_with_autocast",
    "wrap_with_set_grad_enabled",
}

_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"
_GLOBAL = re.compile(r"G\['(?:__import_\w+'\]\.(.+)|(\w+)'\](.*))")
_CALL_SUFFIX = re.compile(r"@\d+(?=\.|$)")
_PUNCTUATION = re.compile(r"[,()\[\]]")

_STRING = r'"([^"\\]*(?:\\.[^"\\]*)*)"'
_ANCESTOR = re.compile(rf'"name": ?{_STRING}, ?"target": ?{_STRING}')
_SIBLINGS = re.compile(r"\}, ?\{")


@lru_cache(maxsize=4096)
def operator_name(target: str) -> str:
    """Return a node's target without the prefix of its dialect."""
    if dialect := _DIALECT.match(target):
        target = target[dialect.end() :]
    if target.startswith(_KEPT_WHOLE):
        return "aten." + target.removeprefix(_KEPT_WHOLE)
    return target[1:] if target.startswith("_operator.") else target


def node_name_for(target: str) -> str:
    """Return the name that torch gives a node with this target, without its number."""
    op = operator_name(target)
    if target.startswith("executorch."):
        return op.lower().replace(".", "_")
    parts = op.split(".")
    return parts[1] if len(parts) > 1 else op


@lru_cache(maxsize=4096)
def module_stack(recorded: str) -> tuple[Module, ...]:
    """Return the modules in an `nn_module_stack`, outermost first."""
    entries = (_module(entry) for entry in _STACK_ENTRY.findall(recorded))
    modules = [module for module in entries if module and module.path != _NO_MODULE]
    check_module_depth(len(modules))
    return tuple(_with_globals_nested(modules))


def _with_globals_nested(modules: list[Module]) -> Iterator[Module]:
    """Name a module that is a global variable as a child of the module that calls it.

    Dynamo names it by where it was imported from, so that every layer's call would have one path.
    """
    caller = ""
    for module in modules:
        if found := _GLOBAL.fullmatch(module.path):
            path = f"{caller}.{''.join(found.groups(''))}".removeprefix(".")
            yield Module(module_path(path), module.class_name)
        else:
            caller = module.path
            yield module


@lru_cache(maxsize=4096)
def _module(entry: str) -> Module | None:
    """Split `key,path,class`. Each may hold commas in brackets, as `slice(None, 2, None)` does."""
    commas = []
    depth = 0
    for mark in _PUNCTUATION.finditer(entry):
        if mark[0] != ",":
            depth += 1 if mark[0] in "([" else -1
        elif depth == 0:
            commas.append(mark.start())
    if len(commas) >= 2:
        # A ModuleDict's key may have commas of its own. The stack's key repeats all or none.
        start = commas[0 if len(commas) % 2 else len(commas) // 2 - 1]
        fields = [entry[start + 1 : commas[-1]], entry[commas[-1] + 1 :]]
    else:  # A key of a ModuleDict may leave a bracket open.
        fields = entry.split(",", 2)[1:]
    if len(fields) != 2:
        return None
    call = re.search(r"@(\d{1,9}),", entry)
    path = module_path(_CALL_SUFFIX.sub("", fields[0]))
    return Module(path, fields[1], int(call[1]) if call else 0)


def ancestors(from_node: str) -> tuple[tuple[str, str], ...]:
    """Return the name and operator of each node in a `from_node` tree, nearest first.

    The tree gains a level with every pass, and makes up most of a saved graph. It is scanned
    rather than parsed, which is quicker and has no limit on depth.
    """
    found = _by_depth(from_node) if _SIBLINGS.search(from_node) else _ANCESTOR.findall(from_node)
    names = [(_unescape(name), printed_op(target)) for name, target in dict.fromkeys(found)]
    return tuple(dict.fromkeys(names))


def _by_depth(from_node: str) -> list[tuple[str, str]]:
    found = []
    depth = end = 0
    for match in _ANCESTOR.finditer(from_node):
        between = from_node[end : match.start()]
        depth += between.count("[") - between.count("]")
        end = match.end()
        found.append((depth, match[1], match[2]))
    return [(name, target) for _, name, target in sorted(found, key=lambda item: item[0])]


def _unescape(content: str) -> str:
    return text(parse(f'"{content}"')) if "\\" in content else content


@lru_cache(maxsize=4096)
def printed_op(target: str) -> str:
    """Return the operator name for an ancestor's target, which is the operator's `str()`."""
    target = _unescape(target)
    if builtin := _PRINTED_BUILTIN.match(target):
        return f"{'math' if builtin[1] in _MATH_FUNCTIONS else 'operator'}.{builtin[1]}"
    if target in _HIGHER_ORDER:
        return f"higher_order.{target}"
    printed = _PRINTED_OP.match(target)
    return operator_name(printed[1] if printed else target)
