"""Read a layer mapping from YAML."""

import os
from collections.abc import Iterator

import yaml

from etdb.accuracy.compare.mapping import MODEL, Entry, Mapping
from etdb.errors import InputError
from etdb.options import read_option_file
from etdb.text.bounded_yaml import ShallowLoader

_MODEL_ALIAS = "Cell"
_SYNTAX = "a mapping is `Class:`, and indented under it `target_child: reference_child`"


def read_mapping(path: str | os.PathLike[str]) -> Mapping:
    return parse_mapping(os.fspath(path), read_option_file(path, "a layer mapping", 1))


def parse_mapping(file: str, text: str) -> Mapping:
    mapping = Mapping(file, text, {}, {})
    tables: dict[yaml.Node, dict[str, Entry]] = {}  # YAML aliases share one table.
    for owner, line, table in _items(file, _compose(file, mapping.text)):
        owner = MODEL if owner == _MODEL_ALIAS else owner
        if table not in tables:
            tables[table] = {
                name: Entry(_name(file, value), at) for name, at, value in _items(file, table)
            }
        mapping.owners[owner], mapping.children[owner] = line, tables[table]
    return mapping


def _compose(file: str, text: str) -> yaml.Node:
    """Parse to YAML's syntax tree. No object is built, and `0` or `on` stays a name."""
    # Text pasted from a web page has no-break spaces, which YAML takes for part of a name.
    spaced = text.replace("\xa0", " ").expandtabs(4)
    try:
        document: yaml.Node | None = yaml.compose(spaced, ShallowLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; it has tabs, so try spaces alone" if "\t" in text else ""
        raise InputError(file, f"line {line}: not YAML: {error.problem}{hint}") from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        # An escape that names no character raises the last two.
        raise InputError(file, f"is not a layer mapping; {_SYNTAX}") from error
    if document is None:
        raise InputError(file, f"is empty; {_SYNTAX}")
    return document


def _items(file: str, node: yaml.Node) -> Iterator[tuple[str, int, yaml.Node]]:
    if isinstance(node, yaml.ScalarNode) and not node.value:
        return
    if not isinstance(node, yaml.MappingNode):
        raise InputError(file, f"line {node.start_mark.line + 1}: {_SYNTAX}")
    lines: dict[str, int] = {}
    for key, value in node.value:
        name, line = _name(file, key), key.start_mark.line + 1
        if name in lines:
            raise InputError(file, f"line {line}: {name!r} is already on line {lines[name]}")
        lines[name] = line
        yield name, line, value


def _name(file: str, node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode) or not node.value:
        raise InputError(file, f"line {node.start_mark.line + 1}: a name is missing; {_SYNTAX}")
    return str(node.value)
