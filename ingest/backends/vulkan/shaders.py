"""Read the names of shader events, which from ExecuTorch 1.1 describe the call that ran them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct

from etdb.ingest.records.program import BackendOp

#: Copies between the host and the GPU. Their names repeat the previous call's description.
_COPY = re.compile(r"ETVK_COPY_(IN|OUT)PUTS$|nchw_to_|\w+_to_nchw")
#: A cast that is done without a shader. Its name is in braces, but is not JSON.
_BLIT = re.compile(r'\{(Blit_\w+), "dispatch_id": \d+\}')
_NUMBERED = re.compile(r"([A-Za-z]\w*)_\d+")
#: The runtime prints these numbers as C++ does, which JSON does not allow.
_NOT_FINITE = re.compile(r"(?<=: )-?(inf|nan)\b")
_DTYPES = {"Float": "float32", "Half": "float16"}


class _Argument(Struct):
    type: str
    value_ref: int
    dtype: str | None = None
    sizes: tuple[int, ...] | None = None
    values: tuple[int, ...] = ()

    @property
    def refs(self) -> tuple[int, ...]:
        """The references of the values that may be tensors."""
        if self.type == "VALUELIST":
            return self.values
        return (self.value_ref,) if self.type == "TENSOR" else ()


class _Operator(Struct):
    name: str
    args: list[_Argument] = []
    delegate_node_id: int | None = None  # Its position in the blob; from 1.5.


class Shader(Struct):
    kernel_name: str
    operator: _Operator | None = None
    operator_id: int | None = None  # It counts the calls of all delegates in the process.

    @property
    def is_copy(self) -> bool:
        return bool(_COPY.match(self.kernel_name))

    @property
    def is_blit(self) -> bool:
        return self.kernel_name.startswith("Blit_")


class StatedCalls(NamedTuple):
    """The calls that shaders describe. Those that run no shader are missing."""

    ops: list[BackendOp]
    numbers: list[int | None]  # Each call's position in the blob, if it is stated.
    of_shader: list[int | None]  # An index into `ops`, for each shader that describes its call.


_DECODER = msgspec.json.Decoder(Shader)


@lru_cache(maxsize=1 << 14)  # A load asks several things about each name.
def read_shader(name: str) -> Shader:
    """Return what an event's name says. A name that cannot be read is its own kernel."""
    if short := _BLIT.fullmatch(name) or _NUMBERED.fullmatch(name):
        return Shader(short[1])
    try:
        shader = _DECODER.decode(_NOT_FINITE.sub("null", name))
    except (msgspec.DecodeError, RecursionError):
        return Shader(name)
    texts = [shader.kernel_name, *([shader.operator.name] if shader.operator else [])]
    return shader if all(text and text.isprintable() for text in texts) else Shader(name)


def stated_calls(shaders: Sequence[Shader]) -> StatedCalls:
    """Rebuild a delegate's calls from its shaders, which are in the order in which they ran."""
    found = StatedCalls([], [], [])
    writers: dict[int, int] = {}
    seen: dict[tuple[int | None, int | None], int] = {}
    for shader in shaders:
        call = shader.operator
        if call is None or shader.is_copy or not call.args:
            found.of_shader.append(None)
            continue
        *arguments, result = call.args
        position = seen.setdefault((shader.operator_id, result.value_ref), len(found.ops))
        found.of_shader.append(position)
        if position == len(found.ops):
            read = (writers[ref] for each in arguments for ref in each.refs if ref in writers)
            dtype, inputs = _DTYPES.get(result.dtype or ""), tuple(dict.fromkeys(read))
            found.ops.append(BackendOp(call.name, dtype=dtype, shape=result.sizes, inputs=inputs))
            found.numbers.append(call.delegate_node_id)
            writers.update(dict.fromkeys(result.refs, position))
    return found
