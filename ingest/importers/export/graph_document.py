"""Parse an exported program's JSON, leaving its nodes and its tensors' descriptions for later.

Parsed at once, they take several times the memory of the text. Instead each node is parsed when
it is read, and each description that differs from the others once.
"""

from typing import Any, TypedDict

import msgspec

from etdb.ingest.decoding import json_text as js


class _SavedGraph(TypedDict, total=False):
    nodes: list[msgspec.Raw]
    tensor_values: dict[str, msgspec.Raw]
    inputs: Any
    outputs: Any
    constants: Any
    sym_int_values: Any
    sym_bool_values: Any
    sym_float_values: Any


class _SavedModule(TypedDict, total=False):
    graph: _SavedGraph
    signature: Any
    module_call_graph: Any


class _SavedProgram(TypedDict, total=False):
    graph_module: _SavedModule
    range_constraints: Any


def parse_program(document: bytes) -> object:
    """Return the keys that are declared here. Pass each node and description through `parsed`."""
    try:
        return msgspec.json.decode(document, type=_SavedProgram)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return js.parse(document)  # It is lenient, and the readers say better what is wrong.


def parsed(saved: object) -> object:
    return js.parse(bytes(saved)) if isinstance(saved, msgspec.Raw) else saved
