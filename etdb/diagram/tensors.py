"""Short texts and sizes for the operators and tensors of a diagram."""

import math
from functools import lru_cache

from etdb.values.dtypes import item_size
from etdb.values.literals import parse_shape


@lru_cache(maxsize=1024)
def type_text(dtype: str | None, shape: str | None, literal: str | None = None) -> str:
    """Describe a value by its stored columns: `float32[1, 8]`, or `int = s0`."""
    if (sizes := parse_shape(shape)) is not None:
        return f"{dtype or ''}[{', '.join(map(str, sizes))}]"
    return (dtype or "unknown type") + ("" if literal is None else f" = {literal}")


def estimated_bytes(dtype: str | None, shape: str | None) -> int | None:
    sizes, width = parse_shape(shape), item_size(dtype or "")
    if sizes is None or width is None or any(isinstance(size, str) for size in sizes):
        return None
    return width * math.prod(map(int, sizes))


@lru_cache(maxsize=1024)
def short_op(op: str) -> str:
    """Drop the namespace and overload: `aten.add.Tensor` and `aten::add.out` are both `add`."""
    words = op.replace("::", ".").split(".")
    return words[min(1, len(words) - 1)] or op
