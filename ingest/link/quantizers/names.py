"""Give a quantized weight the name that it has in the float model.

`convert_pt2e` folds each weight into a buffer such as `_frozen_param3`, and records nothing of its
origin. But it leaves the float weight in the graph, unread, until the edge stage.
"""

import math
import re
from collections.abc import Iterable

from etdb.ingest.link.quantizers.flow import StageFlow, StageNode, StageValue
from etdb.ingest.link.quantizers.recognition import Quantizer
from etdb.ingest.records.weight_names import is_generated, module_of, plain_name
from etdb.store.rows import grouped

#: torch's layers, which call their parameters `weight` and `bias`.
_STANDARD_LAYER = re.compile(r"(Conv(Transpose)?\dd|Linear|Embedding|(Layer|Group|RMS)Norm|PReLU)")
#: How far a float weight's range may be from that of its quantizer, as a share of it.
_RANGE_TOLERANCE = 0.01


class WeightNames:
    def __init__(self, flows: Iterable[StageFlow]) -> None:
        unread = {
            value.qualified_name: value
            for flow in flows
            for value in flow.values.values()
            if value.is_constant and value.is_float and not value.readers
            if value.qualified_name and not is_generated(value.qualified_name)
        }
        self._unnamed: dict[str, dict[str, int]] = {}  # By module, and then by stored name.
        self._unread = grouped(
            ((module, value.element_count), value)
            for name, value in unread.items()
            for module in _and_outer(module_of(name))
        )

    def name_of(
        self, flow: StageFlow, quantizer: Quantizer, reader: StageNode | None, role: str
    ) -> str:
        """Return the name, or else one such as `embeddings (constant 2)`, in any stage the same."""
        stored = quantizer.origin.source()
        name = stored.qualified_name or stored.name
        if not is_generated(name) or reader is None:
            return plain_name(name)
        layer = flow.graphs[reader.graph_id]
        is_standard = role != "constant" and _STANDARD_LAYER.fullmatch(layer.class_name or "")
        found = self._unread.get((reader.module, stored.element_count), [])
        if is_standard:
            # Folding a batch norm into a layer that has no bias gives it a `weight_bias`.
            names = (value.qualified_name or "" for value in found)
            own = f"{reader.module}.{role}".removeprefix(".")
            return next((plain_name(name) for name in names if name.endswith(role)), own)
        for module in _and_outer(reader.module):
            found = self._unread.get((module, stored.element_count), [])
            fitting = [value for value in found if _has_its_range(value, quantizer)]
            if len(fitting) > 1:
                fitting = [value for value in fitting if _has_its_range(value, quantizer, 1e-5)]
            if len(fitting) == 1:
                return plain_name(fitting[0].qualified_name or "")
        numbers = self._unnamed.setdefault(reader.module, {})
        number = numbers.setdefault(name, len(numbers) + 1)
        return f"{reader.module} ({role} {number})".lstrip()


def _and_outer(module: str) -> list[str]:
    """Return a module's path, and then those of the modules around it."""
    parts = module.split(".") if module else []
    return [".".join(parts[:length]) for length in range(len(parts), -1, -1)]


def _has_its_range(
    weight: StageValue, quantizer: Quantizer, tolerance: float = _RANGE_TOLERANCE
) -> bool:
    """Return whether observing `weight`'s least and greatest element would give this scale."""
    scheme = quantizer.scheme
    if weight.low is None or weight.high is None or scheme.scale is None:
        return False
    span = scheme.scale * ((scheme.quant_max or 0) - (scheme.quant_min or 0))
    symmetric = 2 * max(-weight.low, weight.high)
    affine = max(weight.high, 0) - min(weight.low, 0)
    return any(math.isclose(span, each, rel_tol=tolerance) for each in (symmetric, affine))
