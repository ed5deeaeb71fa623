"""Trace each Vela layer back to the TOSA operator, and the torch call, that it came from."""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from xml.parsers import expat

from etdb.ingest.backends.arm.tosa_reader import Tosa, TosaOperator
from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.vela import Layer, Origin
from etdb.text.decoding import decode_text

_NO_TOSA = "load the .tosa file that dump_intermediate_artifacts_to() keeps with Vela's files"
_NO_XML = "pass --enable-debug-db to Vela, and load its _debug.xml with the CSV files"
_NO_ORIGIN = (
    "export with dump_debug_info(DebugMode.TOSA); debug.json describes only the last partition"
)
#: Vela folds these into the preceding operator, whose layer then writes their tensor.
_FOLDED = ("RESCALE", "RESHAPE", "CLAMP")


class XmlLayer(NamedTuple):
    """A layer in the debug XML."""

    name: str
    tosa_position: int | None


class JsonOperator(NamedTuple):
    """A TOSA operator in debug.json."""

    output: str
    origin: Origin


def read_debug_xml(data: bytes) -> list[XmlLayer]:
    tables = _xml_tables(decode_text(data))
    try:
        sources = {row["id"]: row["ext_key"] for row in tables.get("source", [])}
        keys = [(row["name"], sources.get(row["source_id"])) for row in tables.get("perf", [])]
    except KeyError as error:
        raise FormatError(f"a table of this debug XML lacks the column {error}") from error
    return [XmlLayer(name, _position(key or "")) for name, key in keys]


def _position(key: str) -> int | None:
    return int(key) if key.isdecimal() and len(key) < 19 else None


def _xml_tables(text: str) -> dict[str, list[dict[str, str]]]:
    """Return the rows of the source and perf tables. Each <table> holds CSV text."""
    tables: list[tuple[str, list[str]]] = []

    def refuse_doctype(*_: object) -> None:
        raise FormatError("it declares a document type, which Vela's debug XML never does")

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_doctype  # No entity can be defined without one.
    parser.StartElementHandler = lambda _, given: tables.append((given.get("name", ""), []))
    parser.CharacterDataHandler = lambda data: tables[-1][1].append(data)
    try:
        parser.Parse(text, True)
        return {
            name: list(csv.DictReader(io.StringIO("".join(texts).strip())))
            for name, texts in tables
            if name in ("source", "perf")
        }
    except (expat.ExpatError, csv.Error) as error:
        raise FormatError(f"a debug XML that is cut short or damaged: {error}") from error


def read_debug_json(data: bytes) -> list[JsonOperator]:
    events = js.sequence(js.parse(decode_text(data)), "a list of operators")
    return [_described(event) for event in events]


def _described(value: object) -> JsonOperator:
    event = js.mapping(value, "an operator")
    output = js.text(js.mapping(event.get("tosa_info"), "tosa_info").get("node_name"))
    return JsonOperator(output, _origin(event))


def _origin(event: js.Object) -> Origin:
    # Where the exporter knows nothing, it writes a sentence in place of the list or object.
    info = js.mapping(event.get("torch_info"), "torch_info")
    call, stack, trace = (info.get(key) for key in ("torch_fn", "nn_module_stack", "node_trace"))
    if not isinstance(call, list):
        return Origin()
    module, ancestor = "", None
    if isinstance(stack, dict) and stack:
        entries = [js.sequence(each, "a module's path and class") for each in stack.values()]
        *outer, module = [js.text(next(iter(entry), None)) for entry in entries]
        # The innermost comes last, unless a tool has put the keys in another order.
        inside = [path for path in outer if not module or path.startswith(f"{module}.")]
        module = max([module, *inside], key=len)
    if isinstance(trace, list) and trace:
        ancestor = js.text(js.mapping(trace[0], "a node").get("name"))
    return Origin(";".join(map(js.text, call)), module, ancestor)


def describes(described: Sequence[JsonOperator], tosa: Tosa) -> bool:
    """Return whether a debug.json lists exactly this graph's tensors; partitions reuse names."""
    computed = [op for op in tosa.operators if op.outputs and not op.op.startswith("CONST")]
    own = {op.outputs[0].name for op in computed}
    constants = {tensor.name for op in tosa.operators for tensor in op.outputs} - own
    return {entry.output for entry in described} - constants == own


def trace_layers(
    layers: Sequence[Layer],
    tosa: Tosa | None,
    scheduled: Sequence[XmlLayer],
    described: Sequence[JsonOperator],
) -> None:
    """Set each layer's origin, and a note where more could be known."""
    operators = tosa.operators if tosa else []
    producers = {tensor.name: op for op in operators for tensor in op.outputs}
    origins = dict(described)
    # In a graph that has origins, an operator that one of Arm's passes added still has none.
    has_origins = any(map(_origin_in_location, operators))
    # The XML counts operators within their block, and does not say which block.
    has_xml = [entry.name for entry in scheduled] == [layer.name for layer in layers]
    has_positions = has_xml and tosa is not None and len(tosa.blocks) == 1
    for index, layer in enumerate(layers):
        position = scheduled[index].tosa_position if has_positions else None
        operator = None if position is None or position >= len(operators) else operators[position]
        if operator is None or not _is_source(operator, layer):
            operator = _by_tensor(layer, producers)
        if operator is None:
            layer.note = _NO_TOSA if tosa is None else None if has_xml else _NO_XML
            continue
        origin = _origin_in_location(operator) or origins.get(operator.outputs[0].name)
        layer.note = None if origin or has_origins else _NO_ORIGIN
        read = [tensor.name for tensor in operator.inputs]
        weights = [name for name in read if name in producers and producers[name].op == "CONST"]
        layer.origin = (origin or Origin())._replace(weights=" ".join(weights) or None)


def _is_source(operator: TosaOperator, layer: Layer) -> bool:
    """Return whether the types match: Vela's AvgPool is TOSA's AVG_POOL2D, and so on."""
    tosa_op, vela_op = (
        op.upper().replace("_", "").removesuffix("2D") for op in (operator.op, layer.source_op)
    )
    return bool(operator.outputs) and tosa_op == vela_op


def _by_tensor(layer: Layer, producers: dict[str, TosaOperator]) -> TosaOperator | None:
    operator = producers.get(layer.name)
    for _ in producers:  # Bounded, in case a damaged graph has a cycle.
        if operator is None or _is_source(operator, layer):
            return operator
        is_folded = operator.op in _FOLDED and operator.inputs
        operator = producers.get(operator.inputs[0].name) if is_folded else None
    return None


def _origin_in_location(operator: TosaOperator) -> Origin | None:
    with suppress(FormatError):  # A location is free text.
        return _origin(js.mapping(js.parse(operator.location or ""), "a location"))
    return None
