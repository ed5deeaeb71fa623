"""What passes in and out of an eager module, measured or copied at the moment that it does."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping

import torch

from etdb.ingest.decoding.span import CHUNK_BYTES, Span, Tensor
from etdb.ingest.importers.live.metadata import dtype_name
from etdb.ingest.importers.live.weights import has_bytes
from etdb.ingest.records.recording import RecordedValue
from etdb.ingest.rows.artifacts import storable
from etdb.values import dtypes
from etdb.values.literals import scalar_text
from etdb.values.snapshots import CallValue, Statistics

_NAMED_CONSTANTS = (torch.dtype, torch.device, torch.memory_format)


class ValueRecorder:
    def __init__(self, keeps_elements: bool) -> None:
        self._keeps_elements = keeps_elements
        # One module's output is the next one's input, and is held once.
        self._spans: dict[str, Span] = {}

    def of(
        self, name: str, role: str, item: object, around: tuple[int, ...] = ()
    ) -> Iterator[CallValue]:
        """The tensors and scalars in `item`. `around` has the ids of the containers around it."""
        if isinstance(item, torch.Tensor):
            yield self._tensor(name, role, item)
        elif isinstance(item, bool | int | float | str):
            kind = next(kind for kind in (bool, int, float, str) if isinstance(item, kind))
            yield CallValue(name, role, kind.__name__, literal=storable(scalar_text(kind(item))))
        elif isinstance(item, torch.Size):
            yield CallValue(name, role, "torch.Size", literal=json.dumps(list(item)))
        elif isinstance(item, _NAMED_CONSTANTS):
            yield CallValue(name, role, f"torch.{type(item).__name__}", literal=str(item))
        elif id(item) not in around:
            for key, inner in _members(item):
                yield from self.of(storable(f"{name}.{key}"), role, inner, (*around, id(item)))

    def _tensor(self, name: str, role: str, tensor: torch.Tensor) -> CallValue:
        dtype = dtype_name(tensor.dtype)
        is_shapeless = tensor.is_nested or torch.nn.parameter.is_lazy(tensor)
        shape = None if is_shapeless else tuple(tensor.shape)
        value = RecordedValue(name, role, dtype, shape, requires_grad=tensor.requires_grad)
        if shape is None or not has_bytes(tensor) or dtypes.item_size(dtype) is None:
            value.missing = f"{name} is not a plain, dense tensor"
            return value
        flat = torch.empty(shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach()).view(-1)
        value.statistics = _statistics(flat)
        if self._keeps_elements:
            span = Span.of_bytes(flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b"")
            elements = Tensor(dtype, shape, self._spans.setdefault(span.sha256, span))
            value.content_hash, value.elements = span.sha256, lambda: elements
        return value


def _members(item: object) -> Iterable[tuple[object, object]]:
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return zip(item._fields, item, strict=True)
    if isinstance(item, list | tuple):
        return enumerate(item)
    if isinstance(item, Mapping):
        return item.items()
    if dataclasses.is_dataclass(item):
        return [(field.name, getattr(item, field.name, None)) for field in dataclasses.fields(item)]
    return ()


def _statistics(flat: torch.Tensor) -> Statistics:
    """In float64, a chunk at a time. Of complex numbers, those of their magnitudes."""
    if not flat.numel():
        return Statistics()
    rows = []
    for chunk in torch.split(flat, CHUNK_BYTES // 8):
        numbers = (chunk.abs() if chunk.is_complex() else chunk).double()
        rows.append(torch.stack([numbers.max(), numbers.min(), numbers.sum(), numbers.norm()]))
    most, least, total, norms = torch.stack(rows).unbind(1)
    mean = total.sum() / flat.numel()
    return Statistics(most.max().item(), least.min().item(), mean.item(), norms.norm().item())
