"""Wrap a live object's weights as `Tensor` records, whose bytes are copied only when read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from etdb.ingest.decoding.span import CHUNK_BYTES, Span, Tensor
from etdb.ingest.importers.live.metadata import dtype_name
from etdb.ingest.records.graph import Export
from etdb.ingest.rows import tensors
from etdb.notes import note
from etdb.text.numbers import counted


def attach_weights(found: Sequence[tuple[Export, dict[str, torch.Tensor]]]) -> None:
    """Give each export its weights. As with a file, their total decides if they are stored."""
    readable = {_identity(t): t for _, named in found for t in named.values() if has_bytes(t)}
    records = dict(zip(readable, _records(readable.values()), strict=True))
    left_out = set()
    for export, named in found:
        export.weights = {name: records[_identity(t)] for name, t in named.items() if has_bytes(t)}
        left_out |= named.keys() - export.weights.keys()
    if left_out:
        note(
            f"kept only the type and shape of {counted(len(left_out), 'weight')}, such as "
            f"{min(left_out)!r}: fake, meta, sparse, quantized and subclassed tensors have no "
            "plain bytes"
        )


def has_bytes(weight: torch.Tensor) -> bool:
    is_plain = type(weight) in (torch.Tensor, torch.nn.Parameter) and weight.layout == torch.strided
    return is_plain and not (weight.is_meta or weight.is_quantized)


def _identity(weight: torch.Tensor) -> tuple[object, ...]:
    """Return a key for a weight's memory, so that shared weights are counted and hashed once."""
    view = (weight.dtype, weight.shape, weight.stride(), weight.is_conj(), weight.is_neg())
    return (weight.device, weight.data_ptr(), *view)


def _records(weights: Iterable[torch.Tensor]) -> Iterator[Tensor]:
    """Each stage of an export has its own copy of a weight, so equal bytes count once."""
    spans = [_WeightSpan(b"", 0, weight.nbytes, weight=weight.detach()) for weight in weights]
    distinct: dict[str, Span] = {span.sha256: span for span in spans}
    if sum(span.size for span in distinct.values()) <= tensors.STORED_FILE_BYTES:
        distinct = {key: Span.of_bytes(b"".join(span.chunks())) for key, span in distinct.items()}
    for span in spans:
        yield Tensor(dtype_name(span.weight.dtype), tuple(span.weight.shape), distinct[span.sha256])


@dataclass(frozen=True, eq=False, repr=False)
class _WeightSpan(tensors.UnstoredSpan):
    weight: torch.Tensor = field(kw_only=True)

    def chunks(self) -> Iterator[bytes]:
        flat = self.weight.reshape(-1)  # A copy, of this weight alone, if it is not contiguous.
        step = CHUNK_BYTES // flat.element_size()
        for start in range(0, flat.numel(), step):
            part = flat[start : start + step]
            # Through a copy, because numpy() leaves a tensor's storage unable to be resized.
            copy = torch.empty(part.shape, dtype=part.dtype, device="cpu").copy_(part)
            yield copy.view(torch.uint8).numpy().tobytes()
