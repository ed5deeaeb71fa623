"""Read the name of an XNNPACK event, such as `Fully Connected (NC, QP8, F32, QB4W) GEMM #2`.

XNNPACK gives the operator, its layout and types in brackets, and any microkernel. ExecuTorch adds a
count of that name within the call. Only the operator is the same on every CPU.
"""

import re
from functools import cache
from typing import NamedTuple

NUMBER = re.compile(r" #\d+$")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These are all of XNNPACK's operators from ExecuTorch 0.4 on, as `EventName.operator` has them.
UNARY = _words("""
    abs approxgelu bankdersrounding bankersrounding bitwisenot ceiling clamp convert cosine
    countleadingzeros cuberoot elu exp floor gelu hardswish leakyrelu log negate populationcount
    reciprocalsquareroot sigmoid sign sine square squareroot tanh truncation
    """)
BINARY = _words("""
    add atan bitwiseand bitwiseor bitwisexor copysign divide maximum minimum modulus multiply power
    prelu shiftleft shiftrightarithmetic shiftrightlogical squareddifference subtract
    """)
#: Until mid-2025, XNNPACK gave each of those two families one name.
ANY_UNARY, ANY_BINARY = "unaryelementwise", "binaryelementwise"
#: A lookup table, which replaces a chain from one quantized value to another.
TABLES = frozenset({"invalidunaryop", ANY_UNARY})
#: It rearranges a product's input, and is in no blob.
PACKING = "packlh"
OPERATORS = _words("""
    argmaxpooling averagepooling batchmatrixmultiply channelshuffle constantpad convolution copy
    deconvolution depthtospace dynamicfullyconnected fullyconnected fusedims globalaveragepooling
    globalsumpooling invalid invalidbinaryop maxpooling mean meansquared normalize reducemax
    reducemin resizebilinear rope scaleddotproductattention slice softmax spacetodepth splitdims
    staticexpanddims staticreshape sum transpose unpooling
    """).union(UNARY, BINARY, TABLES, {ANY_BINARY, PACKING})

# A leading P is packed for SME2, QP8 is packed for KleidiAI, and a trailing W is a weight's type.
FLOAT_32 = frozenset({"F32", "PF32", "X32"})  # X: any type of that width.
FLOAT_16 = frozenset({"F16", "PF16", "BF16", "BF16_F32", "X16"})
QUANTIZED = frozenset({"QS8", "PQS8", "QU8", "QC8", "QD8", "QDU8", "QP8", "QS16", "S8", "U8"})
TYPES = FLOAT_32.union(FLOAT_16, QUANTIZED, _words("QC2W QC4W QC8W QB4W S32 X8 X64"))


class EventName(NamedTuple):
    operator: str  # Its letters in lower case, such as fullyconnected.
    types: frozenset[str]  # Empty if it states none, or one that is not known.


@cache
def read_name(name: str) -> EventName:
    operator, _, rest = NUMBER.sub("", name).partition("(")
    _layout, *types = rest.partition(")")[0].split(", ")
    known = frozenset(types if TYPES.issuperset(types) else ())
    return EventName(re.sub("[^a-z]", "", operator.lower()), known)
