"""Read a MIL program from `model.mil`, the text in a compiled .mlmodelc.

Core ML's compiler writes one operation on each line:

    tensor<fp16, [1, 8]> y = linear(weight = w, x = x)[name = string("y")];
"""

import re
from collections.abc import Iterator

from etdb.ingest.backends.coreml.mil import InWeightFile, Literal, MilType, Operation
from etdb.ingest.decoding.span import Span

# Each repetition has a limit, so that a damaged line takes no more than linear time.
_NAME = r"\b[A-Za-z_]\w{0,999}"
_TYPE = r"(?:tensor<(?P<dtype>\w{1,20}), \[(?P<sizes>[^\]]{0,200})\]>|\b(?P<scalar>\w{1,20}))"
_FUNCTION = re.compile(rf"\s*func ({_NAME})<", re.ASCII)
_CALL = re.compile(rf"({_NAME})\(", re.ASCII)
_OUTPUT = re.compile(rf"{_TYPE}>? (?P<name>{_NAME})(?=,|$)", re.ASCII)
_ARGUMENT = re.compile(
    rf"(?P<parameter>{_NAME}) = (?:"
    rf'{_TYPE}\(BLOBFILE\(path = [^"]{{0,40}}"(?P<path>[^"]{{0,1000}})"\), '
    r"offset = [^(]{0,40}\((?P<offset>\d{1,18})\)"
    rf"|\(?(?P<variables>{_NAME}(?:, {_NAME}(?=[,)]))*)(?=[,)]))",
    re.ASCII,
)
_SIZE = re.compile(r"[0-9]{1,18}")


def read_function(file: Span, name: str) -> list[Operation] | None:
    """Return a function's operations, each before those of its blocks; None if there is none."""
    operations: list[Operation] | None = None
    for line in file.read().decode(errors="replace").splitlines():
        if header := _FUNCTION.match(line):
            if operations is not None:
                break
            operations = [] if header[1] == name else None
        elif operations is not None and (operation := _operation(line.strip())):
            operations.append(operation)
    return operations


def _operation(line: str) -> Operation | None:
    # An operation with no output, such as write_state, begins with its name.
    declared, _, called = ("", "", line) if _CALL.match(line) else line.partition(" = ")
    call = _CALL.match(called)
    if call is None or not called.endswith(("];", ");", "]", ")")):
        return None
    outputs = list(_OUTPUT.finditer(declared))
    result = _type(outputs[0]) if outputs else MilType()
    names = [output["name"] for output in outputs]
    return Operation(call[1], names, result, list(_arguments(called)))


def _arguments(call: str) -> Iterator[tuple[str, str | Literal]]:
    """Yield the variables and the values in weight files. Those written out are left as text."""
    for found in _ARGUMENT.finditer(call):
        if found["variables"]:
            yield from ((found["parameter"], name) for name in found["variables"].split(", "))
        else:
            place = InWeightFile(found["path"], int(found["offset"]))
            yield found["parameter"], Literal(_type(found), place)


def _type(found: re.Match[str]) -> MilType:
    sizes = found["sizes"].split(", ") if found["sizes"] else []
    shape = tuple(map(int, sizes)) if all(map(_SIZE.fullmatch, sizes)) else None
    return MilType(found["dtype"] or found["scalar"], shape)
