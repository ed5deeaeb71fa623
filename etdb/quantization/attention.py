"""Restate the LLM exporter's int8 attention in float, so that its quantizers can be switched off.

`llama.custom_quantized_sdpa` dequantizes its query and its KV cache itself. The same numbers come
from dequantizing each tensor right after it is quantized, keeping the cache in float, and calling
`llama.custom_sdpa`.
"""

from msgspec.structs import replace

from etdb.ingest.records.graph import Graph, GraphNode

_QUANTIZED, _FLOAT = "llama.custom_quantized_sdpa.default", "llama.custom_sdpa.default"
_QUANTIZE = "quantized_decomposed.quantize_per_token.default"
_FLOAT32 = {"dtype": "float32"}  # The only type that the kernel computes in.
_OPERANDS = ("query", "key", "value")


class QuantizedAttention:
    """The calls of int8 attention whose three operands can all be traced to a quantize node."""

    def __init__(self, graph: Graph) -> None:
        self._producers = {name: node for node in graph.nodes for name in node.results}
        self._calls: set[str] = set()
        self._quantizing: set[str] = set()
        #: The values of the caches, which must start in float.
        self.buffers: set[str] = set()
        for node in graph.nodes:
            if node.op == _QUANTIZED and not node.arguments.get("is_seq_at_dim_2"):
                traced = [self._trace(_operand(node, name)) for name in _OPERANDS]
                if all(source and source.op == _QUANTIZE for source, _ in traced):
                    self._calls.add(node.name)
                    self._quantizing.update(source.name for source, _ in traced if source)
                    self.buffers.update(buffer for _, buffer in traced if buffer)

    def _trace(self, value: str) -> tuple[GraphNode | None, str | None]:
        """Return the node that computes a value or, for an updated cache, its new entries."""
        node = self._producers.get(value)
        if node is None or not (buffer := _operand(node, "_all_bases")):
            return node, None
        if buffer in self._producers:
            return None, None
        return self._producers.get(_operand(node, "value")), buffer

    def in_float(self, node: GraphNode) -> GraphNode:
        """Return the float call for an int8 one, and any other node as it is."""
        if node.name not in self._calls:
            return node
        dropped = ("_scales", "_zero_points", "is_seq_at_dim_2")
        arguments = {name: v for name, v in node.arguments.items() if not name.endswith(dropped)}
        inputs = [(name, value) for name, value in node.inputs if name in arguments]
        return replace(node, op=_FLOAT, arguments=arguments, inputs=inputs)

    def dequantizing(self, node: GraphNode) -> GraphNode | None:
        """Return a node that undoes this one, if it quantizes an operand of attention."""
        if node.name not in self._quantizing:
            return None
        [integers] = node.results
        return replace(
            node,
            op=_QUANTIZE.replace(".quantize", ".dequantize"),
            arguments=node.arguments | {"input": {"value": integers}, "output_dtype": _FLOAT32},
            inputs=[("input", integers), *node.inputs[1:]],
            results=[f"{integers} dequantized"],
        )


def _operand(node: GraphNode, argument: str) -> str:
    return next((value for name, value in node.inputs if name == argument), "")
