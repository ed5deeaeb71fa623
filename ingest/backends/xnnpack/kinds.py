"""How each kind of XNNPACK node appears in events, and which operators it is made from."""

from typing import NamedTuple

from etdb.ingest.backends.xnnpack import names
from etdb.ingest.records.program import BackendOp


class Kind(NamedTuple):
    events: frozenset[str]  # As `EventName.operator` has them.
    families: tuple[str, ...]  # As `kernels.op_family` returns them.
    is_elementwise: bool = False


def _kind(events: str, families: str, is_elementwise: bool = False) -> Kind:
    own = set(events.split())
    for family, shared_name in ((names.UNARY, names.ANY_UNARY), (names.BINARY, names.ANY_BINARY)):
        if events.split()[0] in family:
            own.add(shared_name)
    return Kind(frozenset(own), tuple(families.split()), is_elementwise)


_MATRIX = "fullyconnected dynamicfullyconnected batchmatrixmultiply"
_NORMS = "_native_batch_norm_legit_no_training native_batch_norm"
_CONCATENATE = _kind("copy", "cat")

KINDS = {
    # A 1x1 convolution runs as a matrix product, and a lone batch norm as a convolution.
    "Conv2d": _kind(f"convolution {_MATRIX}", "convolution"),
    "DepthwiseConv2d": _kind(f"convolution {_MATRIX}", f"convolution {_NORMS}"),
    "ConvTranspose2d": _kind("deconvolution", "convolution"),
    "FullyConnected": _kind(_MATRIX, "linear addmm mm"),
    "BatchMatrixMultiply": _kind(_MATRIX, "bmm"),
    "ScaledDotProductAttention": _kind("scaleddotproductattention", "scaled_dot_product_attention"),
    "Softmax": _kind("softmax", "_softmax"),
    "AvgPooling2d": _kind("averagepooling", "avg_pool2d"),
    "MaxPooling2d": _kind("maxpooling", "max_pool2d max_pool2d_with_indices"),
    "ArgMaxPooling2d": _kind("argmaxpooling", "max amax max_pool2d_with_indices"),
    "GlobalAvgPooling2d": _kind("mean meansquared globalaveragepooling", "mean"),
    "StaticResizeBilinear2D": _kind("resizebilinear", "upsample_bilinear2d"),
    "StaticTranspose": _kind("transpose", "permute"),
    "StaticReshape": _kind("staticreshape copy", "view unsqueeze squeeze"),
    "StaticSlice": _kind("slice", "slice"),
    "StaticConstantPad": _kind("constantpad", "constant_pad_nd"),
    "Copy": _kind("copy", "clone _to"),
    "Convert": _kind("convert", "quantize_per_tensor dequantize_per_tensor _to"),
    **{f"Concatenate{count}": _CONCATENATE for count in range(2, 6)},
    "Add": _kind("add", "add", True),
    "Subtract": _kind("subtract", "sub", True),
    "Multiply": _kind("multiply square", "mul", True),  # A tensor times itself is a square.
    "Div": _kind("divide", "div", True),
    "Minimum": _kind("minimum clamp", "minimum", True),
    "Maximum": _kind("maximum clamp", "maximum", True),
    "PReLU": _kind("prelu", "prelu _prelu_kernel", True),
    "Clamp": _kind("clamp", "clamp relu hardtanh", True),
    "Sigmoid": _kind("sigmoid", "sigmoid", True),
    "Hardswish": _kind("hardswish", "hardswish", True),
    "LeakyReLU": _kind("leakyrelu", "leaky_relu", True),
    "ELU": _kind("elu", "elu", True),
    "Gelu": _kind("gelu approxgelu", "gelu", True),
    "Tanh": _kind("tanh", "tanh", True),
    "Exp": _kind("exp", "exp", True),
    "Log": _kind("log", "log", True),
    "Sin": _kind("sine", "sin", True),
    "Cos": _kind("cosine", "cos", True),
    "Abs": _kind("abs", "abs", True),
    "Negate": _kind("negate", "neg", True),
    "Floor": _kind("floor", "floor", True),
    "Ceiling": _kind("ceiling", "ceil", True),
    "Square": _kind("square", "pow", True),
    "SquareRoot": _kind("squareroot", "sqrt", True),
    "ReciprocalSquareRoot": _kind("reciprocalsquareroot", "rsqrt", True),
}

#: Nodes that the runtime may fold into a neighbour, so that they have no event.
FUSIBLE = {"Clamp", "Convert", "StaticReshape", "Copy", "StaticConstantPad"}
#: Nodes whose kernels take no bounds, so that the runtime may apply those in an event of their own.
CLAMPED_APART = {"Add", "Subtract", "Multiply", "Div"}
#: Nodes that only change a type or a layout.
CONVERTING = {"Convert", "StaticTranspose", "StaticReshape", "Copy"}
#: Nodes that multiply by a matrix. Each has exactly one event.
WEIGHTED = {
    op for op, kind in KINDS.items() if {"fullyconnected", "deconvolution"} & {*kind.events}
}
WEIGHTED_EVENTS = {event for op in WEIGHTED for event in KINDS[op].events}
#: Nodes that compute nothing, and so need no kernel for their type.
MOVING = {op for op, kind in KINDS.items() if kind is _CONCATENATE}
MOVING |= CONVERTING | {"StaticSlice", "StaticConstantPad"}
#: Nodes that can take on the bounds of a clamp that follows them.
BOUNDED = WEIGHTED | {"AvgPooling2d", "MaxPooling2d", "Clamp", "Minimum", "Maximum"}
#: The operators that some known node can log.
WRITTEN = names.TABLES.union(*(kind.events for kind in KINDS.values()))


def is_quantized(op: BackendOp) -> bool:
    return (op.dtype or "").startswith("q")
