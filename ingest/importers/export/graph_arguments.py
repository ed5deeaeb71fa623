"""Convert a saved argument to the plain JSON that `GraphNode.arguments` describes."""

import json
import math
from collections.abc import Callable
from typing import Any

from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.importers.export.graph_metadata import operator_name

#: Names a dtype by its number, which ETRecords and .pt2 files assign differently.
DtypeNames = Callable[[int], str]

_LIST_ITEMS = {
    "as_tensors": "as_tensor",
    "as_ints": "as_int",
    "as_floats": "as_float",
    "as_bools": "as_bool",
    "as_strings": "as_string",
    "as_sym_ints": "as_sym_int",
    "as_sym_floats": "as_sym_float",
    "as_sym_bools": "as_sym_bool",
    "as_optional_tensors": "as_optional_tensor",
    "as_nested_tensors": "as_tensors",
    "as_int_lists": "as_ints",
    "as_float_lists": "as_floats",
}
_UNIONS = {"as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor"}
_REFERENCES = {"as_tensor", "as_name", "as_custom_obj", "as_token"}
_ENUMS = {
    "as_layout": {
        1: "sparse_coo",
        2: "sparse_csr",
        3: "sparse_csc",
        4: "sparse_bsr",
        5: "sparse_bsc",
        6: "_mkldnn",
        7: "strided",
    },
    "as_memory_format": {
        1: "contiguous_format",
        2: "channels_last",
        3: "channels_last_3d",
        4: "preserve_format",
    },
}


def plain_argument(kind: str, content: object, dtype_names: DtypeNames) -> Any:
    """Convert one alternative of the argument union. The caller reads nested graphs itself."""
    if kind in _UNIONS:
        kind, content = js.union(content, "an argument")
        if kind not in _REFERENCES:
            return _literal(kind, content)
    if kind in _REFERENCES:
        return {"value": value_name(content)}
    if item_kind := _LIST_ITEMS.get(kind):
        items = js.sequence(content, "a list of arguments")
        if item_kind == "as_int":
            return [_integer(item) for item in items]
        return [plain_argument(item_kind, item, dtype_names) for item in items]
    if kind == "as_scalar_type":
        return {"dtype": dtype_names(js.integer(content, "a dtype"))}
    return _literal(kind, content)


def value_name(reference: object) -> str:
    name = reference.get("name") if isinstance(reference, dict) else reference
    return js.text(name, "the name of a value")


def values_in(argument: Any) -> list[str]:
    """Return the names of the values that a plain argument refers to, in order."""
    if isinstance(argument, dict):
        return [argument["value"]] if "value" in argument else []
    if isinstance(argument, list):
        return [name for item in argument if type(item) is not int for name in values_in(item)]
    return []


def literal_text(argument: Any) -> str:
    """Format a literal argument as Python would print it."""
    return str(*argument.values()) if isinstance(argument, dict) else str(argument)


def scalar_type(argument: Any) -> str | None:
    if isinstance(argument, dict):
        return "float" if "float" in argument else None
    return type(argument).__name__ if isinstance(argument, bool | int | float | str) else None


def _literal(kind: str, content: object) -> Any:
    if kind == "as_none":
        return None
    if kind == "as_int":
        return _integer(content)
    if kind == "as_float":
        return _float(content)
    if kind == "as_bool":
        if not isinstance(content, bool):
            raise js.unexpected(content, "a boolean")
        return content
    if kind == "as_string":
        return js.text(content)
    if kind == "as_device":
        return {"device": _device(js.mapping(content, "a device"))}
    if kind == "as_operator":
        return {"text": operator_name(js.text(content, "an operator"))}
    if kind in _ENUMS and (name := _ENUMS[kind].get(js.integer(content, "a layout"))):
        return {kind.removeprefix("as_"): name}
    return _as_text(kind, content)


def _integer(content: object) -> int | dict[str, str]:
    if type(content) is not int:
        raise js.unexpected(content, "an integer")
    return content if js.INT64_MIN <= content <= js.INT64_MAX else {"text": str(content)}


def _float(content: object) -> float | dict[str, str]:
    if isinstance(content, bool) or not isinstance(content, int | float | str):
        raise js.unexpected(content, "a number")
    try:
        number = float(content)  # Newer releases quote "Infinity" and "NaN".
    except (ValueError, OverflowError) as error:
        raise js.unexpected(content, "a floating-point number") from error
    return number if math.isfinite(number) else {"float": str(number)}


def _device(device: js.Object) -> str:
    kind = js.text(device.get("type"), "a device's type")
    index = device.get("index")
    return kind if index is None else f"{kind}:{js.integer(index, 'an index')}"


def _as_text(kind: str, content: object) -> dict[str, str]:
    try:
        return {"text": json.dumps({kind: content})}
    except RecursionError as error:
        raise FormatError("an argument is nested too deeply") from error
