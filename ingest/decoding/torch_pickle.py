"""Read tensors and containers that `torch.save` or `pickle` wrote, without torch.

Nothing that a file names is imported or run. The few functions that rebuild tensors are
reimplemented here, and every other name is refused.
"""

import io
from typing import Any

from msgspec import Struct

from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.allowance import Allowance
from etdb.ingest.decoding.archive import Archive, first_member_name
from etdb.ingest.decoding.layout import MAX_RANK, strided_tensor
from etdb.ingest.decoding.pickle_machine import Global, Refused, unpickle
from etdb.ingest.decoding.span import FormatError, Span, Tensor

MAX_DEPTH = 64
MAX_ITEMS = 1_000_000  # Counting a shared container each time that it appears.

_STORAGE_DTYPES = {
    "torch.BoolStorage": "bool",
    "torch.ByteStorage": "uint8",
    "torch.CharStorage": "int8",
    "torch.ShortStorage": "int16",
    "torch.IntStorage": "int32",
    "torch.LongStorage": "int64",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": "bfloat16",
    "torch.FloatStorage": "float32",
    "torch.DoubleStorage": "float64",
    "torch.ComplexFloatStorage": "complex64",
    "torch.ComplexDoubleStorage": "complex128",
    "torch.storage.UntypedStorage": "uint8",
}
_PARAMETERS = ("torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state")
_TENSOR, _TENSOR_WITH_DTYPE = "torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_tensor_v3"
_WITH_ATTRIBUTES = "torch._tensor._rebuild_from_type_v2"
_ELEMENT_COUNT_BYTES = 8
_BYTES_PER_ITEM = 64


class _TypedSpan(Struct, frozen=True):
    dtype: str
    data: Span


def read_saved(span: Span, allowance: Allowance | None = None) -> object:
    """Return the saved dicts, lists, tuples, scalars and `Tensor`s. Anything else is an error.

    Pass the same `allowance` for all the pickles of one archive.
    """
    allowance = allowance or Allowance(span.size)
    reader = _TensorUnpickler(span, allowance)
    saved = reader.read()
    if reader.first_refused:
        raise FormatError(reader.first_refused.cause)
    return _Copier(allowance).copy(saved)


def read_weights(span: Span, allowance: Allowance) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return a saved dict's tensors by name, and for each other entry why it was not read."""
    tensors, others = {}, {}
    saved = _TensorUnpickler(span, allowance).read()
    for key, item in js.mapping(saved, "a dictionary of weights").items():
        if isinstance(item, Tensor):
            tensors[str(key)] = allowance.name(item)
        else:
            others[str(key)] = item.cause if isinstance(item, Refused) else "not a tensor"
    return tensors, others


def _not_allowed(name: str) -> str:
    return f"the pickle names {name[:200]!r}, and only tensors and plain containers are read"


class _TensorUnpickler:
    def __init__(self, span: Span, allowance: Allowance) -> None:
        self.first_refused: Refused | None = None
        self._span = span
        self._archive: Archive | None = None
        self._inline_storages: dict[bytes, _TypedSpan | Refused] = {}
        self._allowance = allowance

    def read(self) -> object:
        pickled = self._span
        if first_member_name(self._span) is not None:
            archive = self._archive = Archive(self._span, outer=self._allowance)
            archive.enter(archive.folder_of("data.pkl") or "")
            if "byteorder" in archive and archive.member("byteorder").read(0, 8) != b"little":
                raise FormatError("tensors saved on a big-endian machine")
            pickled = archive.member("data.pkl")
        stream = io.BytesIO(pickled.read())
        return unpickle(stream, self._call, self._archived_storage, self._allowance)

    def _refuse(self, name: str) -> Refused:
        return self._skip(_not_allowed(name))

    def _skip(self, cause: str) -> Refused:
        refused = Refused(cause)
        self.first_refused = self.first_refused or refused
        return refused

    def _call(self, name: str, arguments: tuple[Any, ...]) -> object:
        match arguments:
            case () if name == "collections.OrderedDict":
                return {}
            case (tuple() as sizes,) if name == "torch.Size":
                return sizes
            case (Tensor() | Refused() as tensor, *_) if name in _PARAMETERS:
                return tensor
            case (bytes() as content,) if name == "torch.storage._load_from_bytes":
                if content not in self._inline_storages:
                    self._inline_storages[content] = self._inline_storage(content)
                return self._inline_storages[content]
            case (Global(rebuild), Global(kind), tuple() as inner, _) if name == _WITH_ATTRIBUTES:
                is_plain = kind == "torch.Tensor" and rebuild in (_TENSOR, _TENSOR_WITH_DTYPE)
                return self._tensor(rebuild, inner) if is_plain else self._refuse(kind)
            case _ if name in (_TENSOR, _TENSOR_WITH_DTYPE):
                return self._tensor(name, arguments)
        return self._refuse(name)

    def _storage(self, kind: str, data: Span) -> _TypedSpan | Refused:
        dtype = _STORAGE_DTYPES.get(kind)
        return _TypedSpan(dtype, data) if dtype else self._refuse(kind)

    def _archived_storage(self, identifier: object) -> _TypedSpan | Refused:
        match identifier:
            case ("storage", Global(kind), str(key), *_) if self._archive:
                return self._storage(kind, self._archive.member(f"data/{key}"))
        raise FormatError("a pickle that refers to a storage which is not there")

    def _inline_storage(self, content: bytes) -> _TypedSpan | Refused:
        """Read a legacy storage: five pickles, an element count, and then the elements."""
        stream = io.BytesIO(content)
        parts = [  # The magic number, protocol, system, storage and keys.
            unpickle(stream, lambda name, _: self._refuse(name), lambda key: key, self._allowance)
            for _ in range(5)
        ]
        start = stream.tell() + _ELEMENT_COUNT_BYTES
        match parts:
            case [_, _, {"little_endian": True}, ("storage", Global(kind), *_), _]:
                if start <= len(content):
                    return self._storage(kind, Span(content, start, len(content) - start))
        raise FormatError("a pickled storage that is damaged or big-endian")

    def _tensor(self, rebuild: str, arguments: tuple[Any, ...]) -> Tensor | Refused:
        match arguments[:8]:
            case (Refused() as storage, *_):
                return storage
            case (
                _TypedSpan(dtype, data),
                offset,
                tuple() as shape,
                tuple() as strides,
                _,
                _,
                *rest,
            ):
                if rebuild == _TENSOR_WITH_DTYPE:
                    if not rest or not isinstance(rest[0], Global):
                        raise FormatError("a pickled tensor without its dtype")
                    dtype = rest.pop(0).qualified.removeprefix("torch.")
                if any(rest):  # Flags that say to conjugate or negate the stored elements.
                    return self._skip("a tensor is saved with a pending conjugation or negation")
                return self._view(data, dtype, _sizes(shape), _sizes(strides), *_sizes((offset,)))
        raise FormatError("a pickled tensor that is damaged")

    def _view(
        self, data: Span, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...], offset: int
    ) -> Tensor | Refused:
        try:
            tensor = strided_tensor(data, dtype, shape, strides, offset)
        except FormatError as error:
            return self._skip(str(error))
        return self._allowance.view(tensor, data)


def _sizes(saved: tuple[Any, ...]) -> tuple[int, ...]:
    if len(saved) > MAX_RANK or any(js.integer(size, "a tensor's size") < 0 for size in saved):
        raise FormatError("a pickled tensor with an impossible shape")
    return saved


class _Copier:
    """Copies unpickled data, which may be cyclic or shared, into a tree of bounded size."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._items = 0

    def copy(self, item: object, depth: int = 0) -> object:
        self._items += 1
        if depth > MAX_DEPTH or self._items > MAX_ITEMS:
            raise FormatError(
                f"a pickle nested more than {MAX_DEPTH} deep, or of more than {MAX_ITEMS:,} items"
            )
        if isinstance(item, dict):
            return {key: self.copy(value, depth + 1) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return type(item)(self.copy(value, depth + 1) for value in item)
        if isinstance(item, Tensor):
            return self._allowance.name(item)
        if isinstance(item, str | bytes):  # A long one that is used many times is stored each time.
            self._items += len(item) // _BYTES_PER_ITEM
        if item is None or isinstance(item, bool | float | str | bytes):
            return item
        if isinstance(item, Global):
            raise FormatError(_not_allowed(item.qualified))
        return js.integer(item, "a tensor or a number")
