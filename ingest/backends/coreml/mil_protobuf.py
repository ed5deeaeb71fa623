"""Read a MIL program from `model.mlmodel`, the protobuf in an .mlpackage."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from etdb.ingest.backends.coreml.mil import InWeightFile, Literal, MilType, Operation
from etdb.ingest.decoding.json_text import short_name, text
from etdb.ingest.decoding.span import FormatError, Span

#: The fields that etdb reads, with their numbers and types. A * marks a repeated one. Maps are
#: read as lists of entries, which keeps the file's order.
_MESSAGES = {
    "Model": {"program": (502, "Program")},
    "Program": {"functions": (2, "*FunctionEntry")},
    "FunctionEntry": {"name": (1, "string"), "encoded": (2, "bytes")},
    "Function": {"opset": (2, "string"), "bodies": (3, "*BodyEntry")},
    "BodyEntry": {"opset": (1, "string"), "block": (2, "Block")},
    "Block": {"operations": (3, "*Operation")},
    "Operation": {
        "op": (1, "string"),
        "inputs": (2, "*InputEntry"),
        "outputs": (3, "*Variable"),
        "blocks": (4, "*Block"),
        "attributes": (5, "*AttributeEntry"),
    },
    "InputEntry": {"parameter": (1, "string"), "argument": (2, "Argument")},
    "Argument": {"items": (1, "*Item")},
    "Item": {"variable": (1, "string"), "value": (2, "Value")},
    "AttributeEntry": {"parameter": (1, "string"), "value": (2, "Value")},
    "Variable": {"name": (1, "string"), "type": (2, "Type")},
    "Value": {"type": (2, "Type"), "inline": (3, "bytes"), "file": (5, "FileValue")},
    "FileValue": {"path": (1, "string"), "offset": (2, "uint64")},
    "Type": {"tensor": (1, "TensorType")},
    "TensorType": {"dtype": (1, "int32"), "rank": (2, "int64"), "dimensions": (3, "*Dimension")},
    "Dimension": {"fixed": (1, "FixedSize")},
    "FixedSize": {"size": (1, "uint32")},
}
_MAX_RANK = 16  # Core ML's own limit is 5.
_DTYPES = {
    0: None,
    **dict(enumerate(("bool", "string"), 1)),
    **dict(enumerate(("fp16", "fp32", "fp64", "bf16"), 10)),
    **dict(enumerate(("int8", "int16", "int32", "int64", "int4"), 21)),
    **dict(enumerate(("uint8", "uint16", "uint32", "uint64"), 31)),
    **dict(enumerate(("uint4", "uint2", "uint1", "uint6", "uint3"), 35)),
    **dict(enumerate(("fp8e4m3fn", "fp8e5m2"), 40)),
}


def read_function(file: Span, name: str) -> list[Operation] | None:
    """Return a function's operations, each before those of its blocks; None if there is none."""
    content = file.read()
    for entry in _decode("Model", content).program.functions:
        if entry.name == name:
            encoded = entry.encoded
            function = _decode("Function", encoded)
            reader = _Reader(file.part(content.find(encoded), len(encoded)), encoded)
            blocks = [body.block for body in function.bodies if body.opset == function.opset]
            return [operation for block in blocks[:1] for operation in reader.operations(block)]
    return None


class _Reader:
    def __init__(self, function: Span, content: bytes) -> None:
        self._function, self._content = function, content
        self._position = 0

    def operations(self, block: Any) -> Iterator[Operation]:
        for message in block.operations:
            arguments: list[tuple[str, str | Literal]] = [
                (entry.parameter, _name(item.variable) or self._literal(item.value))
                for entry in message.inputs
                for item in entry.argument.items
            ]
            arguments += [(e.parameter, self._literal(e.value)) for e in message.attributes]
            outputs = [_name(output.name) for output in message.outputs]
            result = _type(message.outputs[0].type) if outputs else MilType()
            yield Operation(_name(message.op), outputs, result, arguments)
            for inner in message.blocks:
                yield from self.operations(inner)

    def _literal(self, value: Any) -> Literal:
        if value.HasField("file"):
            return Literal(_type(value.type), InWeightFile(value.file.path, value.file.offset))
        return Literal(_type(value.type), self._locate(value.inline))

    def _locate(self, inline: bytes) -> Span:
        """Find a value's bytes after those of the last one, since protobuf gives no offsets."""
        start = self._content.find(inline, self._position)
        if start < 0:  # The file is in an unusual order. The rest counts as part of the graph.
            self._position = len(self._content)
            return self._function.part(0, 0)
        self._position = start + len(inline)
        return self._function.part(start, len(inline))


def _name(name: str) -> str:
    return short_name(text(name))


def _type(message: Any) -> MilType:
    tensor = message.tensor
    sizes = [each.fixed.size for each in tensor.dimensions if each.HasField("fixed")]
    is_fixed = tensor.dtype and len(sizes) == tensor.rank <= _MAX_RANK
    dtype = _DTYPES.get(tensor.dtype, f"unknown({tensor.dtype})")
    return MilType(dtype, tuple(sizes) if is_fixed else None)


def _decode(message: str, content: bytes) -> Any:
    try:
        description = _descriptions().FindMessageTypeByName(message)
        return message_factory.GetMessageClass(description).FromString(content)
    except (DecodeError, UnicodeDecodeError) as error:
        raise FormatError("its model.mlmodel is damaged") from error


@cache
def _descriptions() -> Any:
    """Describe the messages to protobuf, in a pool that cannot clash with that of coremltools."""
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="mil", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            label = field_type.LABEL_REPEATED if kind[0] == "*" else field_type.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            if kind.islower():
                field.type = field_type.Type.Value(f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind.lstrip('*')}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
