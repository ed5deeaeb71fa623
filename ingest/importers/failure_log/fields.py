"""Turn what a pattern matched into the fields of a `Failure`."""

import json
import re
from typing import Any

from etdb.ingest.decoding.layout import flatbuffer_dtype

_NUMBERS = {
    "instruction": "logged_instruction",
    "op_index": "logged_op_index",
    "input": "logged_input",
    "requested": "requested_bytes",
    "available": "available_bytes",
    "decimal_code": "error_code",
}
_NAMES = {"op": "logged_op", "backend": "logged_backend", "method": "logged_method"}
#: The runtime's names for dtypes, where they are not torch's in another case.
_DTYPES = {
    "Byte": "uint8",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "Half": "float16",
    "Float": "float32",
    "Double": "float64",
    "ComplexHalf": "complex32",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}


def fields_of(match: re.Match[str]) -> dict[str, Any]:
    groups = {name: text for name, text in match.groupdict().items() if text is not None}
    fields: dict[str, Any] = {
        _NUMBERS[name]: int(groups[name]) for name in groups.keys() & _NUMBERS
    }
    # A kernel with no overload is printed with a dot after its name.
    fields |= {_NAMES[name]: groups[name].rstrip(".:") for name in groups.keys() & _NAMES}
    if "code" in groups:
        fields["error_code"] = int(groups["code"], 16)
    if "offset" in groups:
        fields["requested_bytes"] += int(groups["offset"])
    if "memory_id" in groups:
        fields["logged_arena"] = int(groups["memory_id"]) + 1  # A program counts from 1.
    if "dtype_number" in groups:
        fields["logged_dtype"] = flatbuffer_dtype(int(groups["dtype_number"]))
    if name := groups.get("dtype_name"):
        fields["logged_dtype"] = _DTYPES.get(name, name.lower())
    if "shape" in groups:
        fields["logged_shape"] = json.dumps(list(map(int, re.findall(r"\d+", groups["shape"]))))
    return fields
