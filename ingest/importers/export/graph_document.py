"""Parse an exported program's JSON, leaving its nodes and its tensors' descriptions for later.

Parsed at once, they take several times the memory of the text. Instead each node is parsed when
it is read, and each description that differs from the others once.
"""

import re
from typing import Any, TypedDict

import msgspec

from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.span import Span

#: An unbounded range, or a float such as a mask's. It is not JSON, so msgspec could not pass it.
_INFINITY = re.compile(rb"Infinity")
_BEFORE_NUMBER = (b'_val": ', b'_val": -', b'"as_float": ', b'"as_float": -')
_OVERFLOWING = b"1e999   "  # JSON of the same length, which Python reads as infinity.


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
    range_constraints: msgspec.Raw


def parse_program(span: Span) -> object:
    """Return the keys that are declared here. Pass each `Raw` one through `parsed`."""
    document = bytearray(span.size)
    end = 0
    for chunk in span.chunks():
        start, end = end, end + len(chunk)
        memoryview(document)[start:end] = chunk  # The array itself would copy the chunk first.
    for start, end in [found.span() for found in _INFINITY.finditer(document)]:
        if document.endswith(_BEFORE_NUMBER, 0, start):
            document[start:end] = _OVERFLOWING
    try:
        return msgspec.json.decode(document, type=_SavedProgram)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return js.parse(document)  # It is lenient, and the readers say better what is wrong.


def parsed(saved: object) -> object:
    return js.parse(bytes(saved)) if isinstance(saved, msgspec.Raw) else saved
