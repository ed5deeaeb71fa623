"""Link QNN's nodes to the graph's operators, by name.

A node has its operator's name. One that the backend's passes add gets a name that no operator of
its partition ever had, so a name cannot lead to the wrong operator.
"""

import re
from collections.abc import Mapping, Sequence

from etdb.ingest.backends.base import EventLink, StatedOperator
from etdb.ingest.records.ops import Op

#: What follows a node's name on the HTP.
OP_ID = re.compile(r"[: ]OpId_\d+( \(\w+\))?$")
#: The HTP's own nodes, which bring the graph's tensors in and out.
_BOUNDARIES = ("Input", "Output")
#: The ops that the passes add, to change a tensor's layout or its quantization.
_CONVERTING = re.compile(r"aten_permute_copy_|aten__to_copy_|quantized_decomposed_(de)?quantize_")
#: What is added to the name of an operator that becomes several nodes, or one for each head.
_PART = re.compile(
    r"(_(h|tile|reshape|indices_tile)_\d+"
    r"|_(cast|concat|convert|unsqueeze|value_tile|value_reshape|target_index_reshape)){1,16}$"
)
_NUMBER = re.compile(r"_\d+$")


def link_nodes(names: Sequence[str], operators: Sequence[Op]) -> list[EventLink]:
    by_name = {operator.name: operator for operator in operators}
    return [_link(OP_ID.sub("", name), by_name) for name in names]


def _link(node: str, operators: Mapping[str, Op]) -> EventLink:
    whole = _PART.sub("", node)
    if operator := operators.get(node) or operators.get(whole):
        return EventLink([operator])
    # Without the graph, a permute may be the model's own.
    if node in _BOUNDARIES or (operators and _CONVERTING.match(node)):
        return EventLink(is_conversion=True)
    is_operator = node.startswith(("aten_", "quantized_decomposed_"))
    return EventLink(stated=StatedOperator(_NUMBER.sub("", whole), whole) if is_operator else None)
