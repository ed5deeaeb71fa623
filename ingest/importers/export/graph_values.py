"""Read a saved graph's values: their types, their shapes, and their roles in its signature."""

from typing import Any, NamedTuple

from msgspec import Raw

from etdb.ingest.decoding import json_text as js
from etdb.ingest.importers.export.graph_arguments import DtypeNames
from etdb.ingest.importers.export.symbols import readable
from etdb.ingest.records.graph import Value

_TypeAndShape = tuple[str, tuple[int | str, ...]]

_SCALAR_TABLES = {"sym_int_values": "int", "sym_bool_values": "bool", "sym_float_values": "float"}
_INPUT_KINDS = {
    "parameter": "parameter",
    "buffer": "buffer",
    "tensor_constant": "constant",
    "custom_obj": "constant",
}


class ValueTypes:
    """Makes `Value`s from the tables of one graph."""

    def __init__(self, graph: js.Object, dtype_names: DtypeNames) -> None:
        self._dtype_names = dtype_names
        self._tensors = js.optional_mapping(graph.get("tensor_values"), "the table of tensors")
        self._by_text: dict[bytes, _TypeAndShape] = {}
        self._scalars = {
            name: (dtype, entry)
            for table, dtype in _SCALAR_TABLES.items()
            for name, entry in js.optional_mapping(graph.get(table), "a table of scalars").items()
        }

    def value(self, name: str, kind: str) -> Value:
        if name in self._tensors:
            return Value(name, kind, *self._tensor_type(self._tensors[name]))
        if name in self._scalars:
            dtype, entry = self._scalars[name]
            form, content = js.union(entry, "a scalar")
            literal = _expression(content) if form == "as_expr" else _constant(content)
            return Value(name, kind, dtype, literal=literal)
        return Value(name, kind)

    def _tensor_type(self, saved: object) -> _TypeAndShape:
        if isinstance(saved, Raw):
            if (text := bytes(saved)) not in self._by_text:
                self._by_text[text] = self._tensor_type(js.parse(text))
            return self._by_text[text]
        tensor = js.mapping(saved, "a tensor's description")
        tensor = js.mapping(tensor.get("meta", tensor), "a tensor's description")  # Before 0.4.
        shape = tuple(map(_size, js.sequence(tensor.get("sizes"), "a tensor's sizes")))
        return self._dtype_names(js.integer(tensor.get("dtype"), "a dtype")), shape


def _size(size: object) -> int | str:
    form, content = js.union(size, "a size")
    if form != "as_expr":
        return js.integer(content, "a size")
    expression = _expression(content)
    is_constant = expression.isascii() and expression.isdigit()
    return js.decimal(expression, "a size") if is_constant else expression


def _expression(content: object) -> str:
    recorded = content.get("expr_str") if isinstance(content, dict) else content
    return readable(js.text(recorded, "a symbolic expression"))


def _constant(content: object) -> str:
    if not isinstance(content, bool | int | float | str):
        raise js.unexpected(content, "a scalar")
    return js.text(str(content))


class Spec(NamedTuple):
    """One entry of a signature."""

    role: str  # An input's `Value.kind`, or a `GraphOutput.role`.
    target: str | None = None  # The parameter, buffer or input that it concerns.
    name: str | None = None  # Of an input that was fixed to a literal.


class Signature:
    """The role of each input and output. A nested graph has an empty signature."""

    def __init__(self, saved: object = None) -> None:
        signature = js.optional_mapping(saved, "a signature")
        self._inputs = _specs(signature.get("input_specs"))
        self._outputs = _specs(signature.get("output_specs"))
        # The first releases have tables by name instead of lists by position.
        self._named_inputs = {
            **_named(signature.get("inputs_to_parameters"), "parameter"),
            **_named(signature.get("inputs_to_buffers"), "buffer"),
        }
        self._named_outputs = _named(signature.get("buffers_to_mutate"), "buffer_mutation")

    def input(self, position: int, name: str | None) -> Spec:
        if position >= len(self._inputs):
            return self._named_inputs.get(name, Spec("input"))
        spec = self._inputs[position]
        return Spec(_INPUT_KINDS.get(spec.role, "input"), spec.target, spec.name)

    def output(self, position: int, name: str | None) -> Spec:
        if position >= len(self._outputs):
            return self._named_outputs.get(name, Spec("user_output"))
        return self._outputs[position]


def _specs(saved: object) -> list[Spec]:
    return [] if saved is None else [_spec(spec) for spec in js.sequence(saved, "a signature")]


def _spec(saved: object) -> Spec:
    role, content = js.union(saved, "an entry of the signature")
    fields = js.mapping(content, "an entry of the signature")
    target = next((value for key, value in fields.items() if key.endswith("_name")), None)
    return Spec(
        js.text(role),
        js.optional_text(target, "a qualified name"),
        js.optional_text(fields.get("name"), "an input's name"),
    )


def _named(saved: Any, role: str) -> dict[str | None, Spec]:
    table = js.optional_mapping(saved, "a table of the signature")
    return {name: Spec(role, js.text(target, "a qualified name")) for name, target in table.items()}
