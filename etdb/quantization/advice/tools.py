"""Tell which tool quantized a model, and write the lines that make it leave layers in float."""

from collections.abc import Collection, Sequence
from enum import Enum
from typing import NamedTuple

import sqlalchemy as sa

from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.store import schema as s


class Tool(Enum):
    """A way to quantize. The value is what a message calls it."""

    XNNPACK = "XNNPACKQuantizer"
    ARM = "Arm's quantizers"
    CORTEX_M = "CortexMQuantizer"
    TORCHAO = "torchao's quantize_"
    TORCHAO_EMBEDDING = "torchao's quantize_ for embeddings"
    LLM_EMBEDDING = "the LLM exporter's embedding_quantize"
    UNKNOWN = "another quantizer"


class Guess(NamedTuple):
    tool: Tool
    #: Completes "since ...".
    evidence: str


#: The activation functions that a quantizer treats as one operator with the layer before them.
FUSED_ACTIVATIONS = ("relu", "hardtanh", "hardsigmoid", "clamp")
_BY_BACKEND = {
    "XnnpackBackend": Tool.XNNPACK,
    "VulkanBackend": Tool.XNNPACK,  # VulkanQuantizer takes the same filter function.
    "EthosUBackend": Tool.ARM,
    "TOSABackend": Tool.ARM,
    "VgfBackend": Tool.ARM,
    "ArmBackend": Tool.ARM,
}

# XNNPACKQuantizer.set_module_name refuses None. Arm's accepts it, but takes in all submodules, and
# splits a layer from an activation function in another module. So each is given this predicate.
_PREDICATE = f"""\
def stays_float(node):
    if node.args and node.name.startswith({str(FUSED_ACTIVATIONS).replace("'", '"')}):
        node = node.args[0]  # An activation function goes with the layer before it.
    modules = list(node.meta.get("nn_module_stack", {{}}).values())
    return bool(modules) and modules[-1][0] in FLOAT_LAYERS"""
_FINDER = """\
class FloatLayers(NodeFinder):
    def find_nodes(self, model):
        return filter(stays_float, model.graph.nodes)"""
_QUANTIZE = """\
def is_quantized_{name}(module, name):
    return isinstance(module, torch.nn.{kind}) and name not in FLOAT_LAYERS

quantize_(model, {config}, filter_fn=is_quantized_{name})  # In place of your call."""
_FROM_ARM = "from executorch.backends.arm.quantizer.arm_quantizer_utils import NodeFinder"
_LINES = {
    Tool.XNNPACK: [
        _PREDICATE,
        "quantizer.set_filter_function(lambda node: not stays_float(node))  # Before prepare_pt2e.",
    ],
    Tool.ARM: [
        _FROM_ARM,
        _PREDICATE,
        _FINDER,
        "quantizer.set_node_finder(None, FloatLayers())  # Before prepare_pt2e.",
    ],
    Tool.CORTEX_M: [
        f"{_FROM_ARM}, PatternQuantizer",
        _PREDICATE,
        _FINDER,
        "matcher = quantizer.quantizers[0].pattern_matcher  # Before prepare_pt2e.\n"
        "quantizer.quantizers.insert(0, PatternQuantizer(None, FloatLayers(), matcher))",
    ],
    Tool.TORCHAO: [_QUANTIZE.format(name="linear", kind="Linear", config="config")],
    Tool.TORCHAO_EMBEDDING: [
        _QUANTIZE.format(name="embedding", kind="Embedding", config="embedding_config")
    ],
    Tool.LLM_EMBEDDING: ["# For the embedding, leave out quantization.embedding_quantize (-E)."],
    Tool.UNKNOWN: ["# Tell your quantizer to skip the operators of these modules."],
}


def pt2e_tool(connection: sa.Connection, stage_id: int, graph: StoredGraph) -> Guess:
    """Guess the PT2E quantizer, which no file names, from the backend and the graph."""
    method = sa.select(s.stage.c.method_id).where(s.stage.c.id == stage_id).scalar_subquery()
    o, i = s.operator.c, s.instruction.c
    in_graphs = sa.select(o.op, o.backend).join(s.stage).where(s.stage.c.method_id == method)
    in_program = sa.select(i.kernel, s.delegate.c.backend).outerjoin(s.delegate)
    calls = connection.execute(sa.union(in_graphs, in_program.where(i.method_id == method))).all()
    if any((op or "").startswith("cortex_m") for op, _ in calls):
        return Guess(Tool.CORTEX_M, "the model calls Cortex-M kernels")
    if backends := sorted({backend for _, backend in calls if backend}):
        backend = next((each for each in backends if each in _BY_BACKEND), backends[0])
        return Guess(_BY_BACKEND.get(backend, Tool.UNKNOWN), f"the model is lowered to {backend}")
    dequantizing = (id_ for id_, row in graph.operators.items() if "dequantize" in row.op)
    read = (graph.values[graph.reads[id_][0]] for id_ in dequantizing if graph.reads[id_])
    if any(value.dtype == "int32" for value in read):
        return Guess(Tool.ARM, "no backend is named, and the biases are quantized")
    return Guess(Tool.XNNPACK, "no backend is named, and the biases are in float")


def tool_of(ops: Sequence[str], pt2e: Guess) -> Guess:
    """Return the tool that made a quantizer, from its operators and the one that it serves."""
    if any(op.startswith("quantized_decomposed.embedding") for op in ops):
        return Guess(Tool.LLM_EMBEDDING, "the graph calls ExecuTorch's quantized embedding")
    if any(op.startswith("torchao.") for op in ops):
        is_embedding = any(op.startswith("aten.embedding") for op in ops)
        tool = Tool.TORCHAO_EMBEDDING if is_embedding else Tool.TORCHAO
        return Guess(tool, "the graph calls torchao's operators")
    return pt2e


def lines(layers: Sequence[str], tools: Collection[Tool]) -> str:
    """Return Python that leaves the layers in float. Their names are quoted, so they stay text."""
    top = "  # The model's own operators."
    names = "".join(f"    {layer!r},{'' if layer else top}\n" for layer in layers)
    blocks = [block for tool in Tool if tool in tools for block in _LINES[tool]]
    return "\n\n".join([f"FLOAT_LAYERS = {{\n{names}}}", *blocks])
