"""Allow for how dynamic quantization amplifies rounding.

Each such layer rounds its input again, so the least difference moves some elements by a whole step.
After a few layers two correct implementations differ by as much as quantization itself costs.
"""

from collections.abc import Iterable, Sequence

from etdb.accuracy.compare.results import StepResult
from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.ingest.records import kernels
from etdb.store.rows import Row

#: The largest own error that counts as rounding. XNNPACK's 4-bit kernels keep scales in bfloat16.
MAX_ROUNDING = 0.01
#: Multiplying the scales by this changes how elements round, and clips none.
OTHER_SCALE = 1 + 2**-6
#: An error up to this many times the effect of that may be only rounding. The margin is wide, since
#: the effect varies much from call to call, and leaves out what earlier calls added to a cache.
NOISE_FACTOR = 10
TOO_NOISY = (
    "several dynamically quantized layers lie between logged values, and amplify rounding beyond "
    "the tolerance. Log each operator's output, as `etdb run --intermediates` does"
)


def scale_ids(graph: StoredGraph, operators: Iterable[Row]) -> list[int]:
    """Return the values that are the scales which these operators choose in each call."""
    return [graph.results[op.id][0].id for op in operators if "choose_qparams" in op.op]


def is_one_layer(graph: StoredGraph, operators: Sequence[Row]) -> bool:
    """Return whether they quantize one input token by token, and apply one float32 operator to it.

    Where a graph has one scale for the whole input, XNNPACK still chooses one for each token, and
    so rounds otherwise.
    """
    choices = [op.op for op in operators if "choose_qparams" in op.op]
    computing = [
        op
        for op in operators
        if not any(word in op.op for word in ("quantize_", "choose_qparams"))
        and not kernels.can_vanish(kernels.op_family(op.op))
    ]
    return (
        len(choices) == len(computing) == 1
        and any(word in choices[0] for word in ("affine", "per_token"))
        and computing[0] is operators[-1]
        and graph.results[computing[0].id][0].dtype == "float32"
    )


def is_only_rounding(graph: StoredGraph, result: StepResult) -> bool:
    """Return whether the graph quantizes dynamically, and no call adds more than rounding."""
    errors = [node.own_error or 0.0 for node in result.nodes]
    return bool(scale_ids(graph, graph.operators.values())) and max(errors) <= MAX_ROUNDING
