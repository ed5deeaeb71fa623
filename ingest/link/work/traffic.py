"""Count the bytes that an operator reads and writes: each tensor once, at its real width."""

import re
from collections.abc import Mapping
from functools import cache

from etdb.ingest.link.quantizers.flow import StageNode, StageValue
from etdb.ingest.link.quantizers.schemes import DEQUANTIZE, FUSED, QUANTIZE, scales_of, step_of
from etdb.ingest.link.work import flops
from etdb.ingest.link.work.sizes import Sizes, UnknownSizeError
from etdb.store.rows import Row
from etdb.values import operator_kinds
from etdb.values.dtypes import item_size
from etdb.values.operator_kinds import base_name

#: How an operator touches its tensors. Unless it is one of these, it reads and writes them all.
VIEW, RESHAPE, PART, ROWS, FILL, UPDATE, COPY, COMPUTE = range(8)
#: A name with a `*` stands for all that begin or end so.
_ACCESS = {
    VIEW: (
        "view view_copy view_as et_view _unsafe_view reshape* flatten unflatten squeeze unsqueeze "
        "alias detach detach_ permute t transpose expand expand_as slice select narrow split chunk "
        "split_with_sizes unbind as_strided contiguous dropout* empty* _empty_dim_order "
        "movedim swapaxes unfold diagonal access_subclass_inner_tensor"
    ),
    # A kernel copies for these, and a delegate does not.
    RESHAPE: "*squeeze_copy alias_copy detach_copy lift_fresh_copy clone _clone_dim_order",
    PART: "slice_copy select_copy narrow_copy as_strided_copy index index_select gather",
    ROWS: "embedding* _embedding* _shared_embedding*",
    FILL: "*_like new_* full zeros ones arange scalar_tensor fill fill_",
    UPDATE: "update_cache* index_put_ index_copy_ copy copy_",
    COPY: "*_copy to cat stack repeat flip pad constant_pad_nd index_put *_scatter pixel_*",
}
#: What delegates fold into the convolution or matrix product before it.
_FOLDED = "batch_norm *_batch_norm _native_batch_norm_* relu relu_ relu6 hardtanh hardtanh_ clamp"
_WIDTH = re.compile(r"(?:u?int|a)(\d+)")


@cache
def _is_among(op: str, names: str) -> bool:
    """Match by hand, since every load would pay for `fnmatch` to compile each name."""
    name, listed = base_name(op), names.split()
    starts = tuple(each[:-1] for each in listed if each[-1] == "*")
    ends = tuple(each[1:] for each in listed if each[0] == "*")
    return name in listed or name.startswith(starts) or name.endswith(ends)


@cache
def access_of(op: str) -> int:
    if op == "cortex_m.transpose.default":
        return COPY
    return next((kind for kind, names in _ACCESS.items() if _is_among(op, names)), COMPUTE)


@cache
def _integer_bytes(name: str | None) -> float | None:
    """Return the bytes in an element of `int4`, or in an activation of `a16w8`."""
    match = _WIDTH.match(name or "")
    return int(match[1]) / 8 if match else None


@cache
def _element_bytes(dtype: str | None) -> int:
    if (size := item_size(dtype or "")) is None:
        raise UnknownSizeError(dtype)
    return size


class Traffic:
    def __init__(
        self,
        details: Mapping[StageNode, Row],
        scale_dtypes: Mapping[tuple[int | None, int | None], str],
    ) -> None:
        """`scale_dtypes` has the type of a delegate's scales, by the size of their weight."""
        self._details, self._scale_dtypes = details, scale_dtypes
        #: The operators that run as part of another, or once when their delegate is compiled.
        self.merged: set[StageNode] = set()
        self._precomputed: set[StageNode | None] = set()
        for node, detail in details.items():
            is_fused = detail.op_kind == operator_kinds.FUSED
            if not node.inputs or (not is_fused and self._has_own_kernel(node)):
                continue
            if self._is_merged(node) or (is_fused and not flops.formula_of(node.op)):
                self.merged.add(node)

    def _has_own_kernel(self, node: StageNode) -> bool:
        """Outside delegates, only the conversions around a kernel on integers become part of it."""
        if node.is_delegated is None or node.is_delegated:
            return False
        step, before = step_of(node.op), node.inputs[0][1].producer
        if step == DEQUANTIZE:
            readers = (reader for result in node.results for reader in result.readers)
            return not all(map(self._takes_integers_in, readers))
        if step == QUANTIZE and before and not (before.is_delegated or step_of(before.op)):
            return before.is_layout or self._activation_bytes(before) is None
        return True

    def _takes_integers_in(self, node: StageNode) -> bool:
        """Without the program that is unknown, and is taken to hold only for an embedding."""
        if node.is_delegated or node.is_layout:
            return False
        is_unknown = self._details[node].precision is None
        return access_of(node.op) == ROWS if is_unknown else self._reads_integers(node)

    def _is_merged(self, node: StageNode) -> bool:
        step, operand = step_of(node.op), node.inputs[0][1]
        before = operand.producer
        is_constant = operand.is_constant or before in self._precomputed
        if is_constant and (step == DEQUANTIZE or node.is_layout):
            self._precomputed.add(node)
            return True
        if step not in (None, FUSED) and self._details[node].is_dynamic:
            return True
        if step == DEQUANTIZE:
            uses = [use for result in node.results for use, _ in result.uses(lambda n: n.is_layout)]
            return bool(uses) and all(map(self._reads_integers, uses))
        if step == QUANTIZE:
            return before is not None and self._activation_bytes(before) is not None
        is_same_size = [each.shape_text for each in node.results] == [operand.shape_text]
        if access_of(node.op) == RESHAPE or (is_same_size and _is_among(node.op, "expand_copy")):
            return True
        return bool(
            node.is_delegated
            and before
            and before.delegate_id == node.delegate_id
            and len(operand.readers) == 1
            and _is_among(node.op, _FOLDED)
            and (flops.formula_of(before.op) or (before in self.merged and not before.is_layout))
        )

    def _reads_integers(self, node: StageNode) -> bool:
        precision = self._details[node].precision
        return bool(precision) and not precision.startswith(("float", "bfloat"))

    def _activation_bytes(self, node: StageNode) -> float | None:
        return _integer_bytes(self._details[node].precision)

    def moved(self, node: StageNode, sizes: Sizes) -> int:
        access = access_of(node.op)
        if access == VIEW or node in self.merged:
            return 0
        if access == UPDATE:
            update = node.input("value", "values", "source", "src")
            return round(2 * self._read(node, update, sizes)) if update else 0
        parts = {
            value: 1.0
            for argument, value in node.inputs
            if value.shape_text and argument != "scratch" and access != FILL
        }
        results = [each for each in node.results if each.readers or each is node.results[0]]
        if node.op.startswith(flops.CACHED_ATTENTION):
            results = results[:1]
            parts |= _parts_of_caches(node, sizes)
        elif access == PART:
            whole = node.inputs[0][1]
            parts[whole] = sizes.elements(results[0]) / (sizes.elements(whole) or 1)
        elif access == ROWS:
            parts |= _parts_of_tables(node, sizes)
        # What is picked many times over is still read once.
        read = sum(min(part, 1) * self._read(node, value, sizes) for value, part in parts.items())
        return round(read + sum(self._written(node, value, sizes) for value in results))

    def _written(self, node: StageNode, value: StageValue, sizes: Sizes) -> float:
        if value.shape_text is None and value.dtype in ("int", "float", "bool", "str"):
            return 0
        is_quantized = value.is_float and not step_of(node.op)
        width = is_quantized and self._activation_bytes(node)
        return sizes.elements(value) * (width or _element_bytes(value.dtype))

    def _read(self, node: StageNode, value: StageValue, sizes: Sizes) -> float:
        count = sizes.elements(value)
        if self._reads_integers(node) and value.is_float and step_of(node.op) in (None, FUSED):
            source = value.source().producer
            if source and source in self._precomputed:
                return self._quantized_weight(source, count, sizes)
            # A dynamic quantizer is part of its reader, which so reads floats.
            is_static = self._activation_bytes(node) is not None
            if source and is_static and (source in self.merged or not step_of(source.op)):
                return count * (self._activation_bytes(source) or _element_bytes(value.dtype))
        return count * _element_bytes(value.dtype)

    def _quantized_weight(self, dequantize: StageNode, count: int, sizes: Sizes) -> float:
        detail, integers = self._details[dequantize], dequantize.inputs[0][1]
        total = count * (_integer_bytes(detail.precision) or _element_bytes(integers.dtype))
        if (scales := scales_of(dequantize)) and scales.shape_text:
            stored = self._scale_dtypes.get((dequantize.delegate_id, count), scales.dtype)
            total += sizes.elements(scales) * _element_bytes(stored)
        zeros = dequantize.input("zero_point", "zero_points")
        if zeros and zeros.shape_text and detail.zero_point is None:  # They differ.
            total += sizes.elements(zeros) * _element_bytes(zeros.dtype)
        return total


def _parts_of_caches(node: StageNode, sizes: Sizes) -> dict[StageValue, float]:
    """Return the part that attention reads of its keys, its values and their scales."""
    keys, capacity = flops.attended_keys(node, sizes)
    new = ("query", "q_scales", "q_zero_points", "attn_mask")
    new_too = () if flops.key_cache(node) is node.input("key") else ("key", "value")
    cached = (value for name, value in node.inputs if name not in (*new, *new_too))
    return {value: keys / (capacity or 1) for value in cached if value.shape_text}


def _parts_of_tables(node: StageNode, sizes: Sizes) -> dict[StageValue, float]:
    """Return the part that an embedding reads of its table, and of that table's scales."""
    indices, table = node.input("indices"), node.inputs[0][1]
    stated = node.arguments()  # torchao's packed tables have no axis of rows.
    rows = stated.get("num_embeddings") or stated.get("n") or sizes.shape(table)[0]
    part = sizes.elements(indices) / (rows or 1)
    tables = (value for name, value in node.inputs if "weight" in name and "sample" not in name)
    return dict.fromkeys(tables, part)
