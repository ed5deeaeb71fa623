"""Run an eager model once, and record its submodules' calls as msprobe's level L0 does."""

import dataclasses
import hashlib
import json
import linecache
import sys
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from etdb.errors import UsageError
from etdb.ingest.decoding.span import CHUNK_BYTES, Span, Tensor
from etdb.ingest.importers.live.metadata import dtype_name
from etdb.ingest.importers.live.weights import has_bytes
from etdb.ingest.records.recording import ROOT_NAME, Capture, RecordedNode, RecordedValue
from etdb.ingest.rows.artifacts import storable
from etdb.values import dtypes
from etdb.values.literals import scalar_text
from etdb.values.snapshots import CallNode, CallValue, Snapshot, Statistics

_NAMED_CONSTANTS = (torch.dtype, torch.device, torch.memory_format)


def capture(
    module: object, inputs: object, kwargs: Mapping[str, Any], tensors: bool, run: str | None
) -> Capture:
    """Call the module once, and return a recording that `Database.load` takes."""
    if not isinstance(module, torch.nn.Module):
        raise UsageError(f"capture takes a torch.nn.Module, not {type(module).__name__}")
    if any(isinstance(inner, torch.jit.ScriptModule) for inner in module.modules()):
        raise UsageError("TorchScript modules take no hooks; capture the eager model")
    args = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    snapshot = _Recorder(module, tensors).run(args, dict(kwargs))
    return Capture(type(module).__name__, _digest(snapshot, run), snapshot)


def _digest(snapshot: Snapshot, run: str | None) -> str:
    """Hash a capture with its run's name, so that two equal captures can still be compared."""
    digest = hashlib.sha256(ascii(run).encode())
    for node in (*snapshot.nodes, snapshot.root):
        values = [
            (v.name, v.dtype, v.shape, v.literal, v.statistics, v.requires_grad, v.content_hash)
            for v in node.values
        ]
        digest.update(ascii((node.name, node.op, values)).encode())
    return digest.hexdigest()


class _Recorder:
    def __init__(self, model: torch.nn.Module, tensors: bool) -> None:
        self._model = model
        self._values = _ValueRecorder(tensors)
        self._root = RecordedNode(ROOT_NAME, "root", op=type(model).__name__)
        self._open: list[CallNode] = [self._root]
        self._completed: list[CallNode] = []
        self._calls: Counter[str] = Counter()

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Snapshot:
        with _restoring_buffers(self._model), ExitStack() as hooks:
            for path, module in self._model.named_modules():
                if module is not self._model:
                    before, after = partial(self._begin, path), partial(self._end, path)
                    hooks.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
                    # Always, because the model may catch a submodule's error and go on.
                    hooks.enter_context(module.register_forward_hook(after, always_call=True))
            self._record_inputs(self._root, self._model, args, kwargs)
            self._record_outputs(self._root, self._model(*args, **kwargs))
        return Snapshot(0, None, self._root, self._completed)

    def _begin(
        self, path: str, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        class_name = type(module).__name__
        name = f"Module.{path}.{class_name}.forward.{self._calls[path]}"
        self._calls[path] += 1
        node = RecordedNode(name, "module", self._open[-1], module=path, op=class_name)
        node.stack_trace = _stack_trace()
        self._open[-1].children.append(node)
        self._open.append(node)
        self._record_inputs(node, module, args, kwargs)

    def _end(self, path: str, module: torch.nn.Module, args: object, output: object) -> None:
        if self._open[-1].module == path:  # It is not, if another hook raised before `_begin`.
            self._completed.append(self._open.pop())
            self._record_outputs(self._completed[-1], output)

    def _record_inputs(
        self, node: CallNode, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        node.values += self._values.of(f"{node.name}.input", "input", args)
        node.values += self._values.of(f"{node.name}.input", "input", kwargs)
        parameters = dict(module.named_parameters(recurse=False))
        node.values += self._values.of(f"{node.name}.parameters", "parameter", parameters)

    def _record_outputs(self, node: CallNode, output: object) -> None:
        outputs = output if isinstance(output, tuple) else (output,)
        node.values += self._values.of(f"{node.name}.output", "output", outputs)


@contextmanager
def _restoring_buffers(model: torch.nn.Module) -> Iterator[None]:
    """Restore the buffers afterwards: a forward pass may update statistics or fill a cache."""
    saved = [(module, dict(module._buffers)) for module in model.modules()]
    buffers = [buffer for buffer in model.buffers() if not torch.nn.parameter.is_lazy(buffer)]
    copies = [buffer.detach().clone() for buffer in buffers]
    try:
        yield
    finally:
        for module, own in saved:
            module._buffers.update(own)
        for buffer, copy in zip(buffers, copies, strict=True):
            _restore(buffer, copy)


def _restore(buffer: torch.Tensor, copy: torch.Tensor) -> None:
    """Restore a buffer through `data`, which autograd does not count as a change."""
    with torch.inference_mode(buffer.is_inference()):
        if buffer.layout == torch.strided and buffer.shape == copy.shape and buffer.is_contiguous():
            buffer.data.copy_(copy)
        else:  # Resized, or an expanded view, which cannot be written to.
            buffer.data = copy


def _stack_trace() -> str:
    lines = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        if str(frame.f_globals.get("__name__")).partition(".")[0] != "etdb":
            file, function = frame.f_code.co_filename, frame.f_code.co_name
            code = linecache.getline(file, line or 0).strip()
            lines.append(f'  File "{file}", line {line}, in {function}\n    {code}\n')
    return storable("".join(reversed(lines)))


class _ValueRecorder:
    """Records a module's inputs and outputs during the call, before anything can change them."""

    def __init__(self, keeps_elements: bool) -> None:
        self._keeps_elements = keeps_elements
        # One module's output is the next one's input, and is held once.
        self._spans: dict[str, Span] = {}

    def of(
        self, name: str, role: str, item: object, around: tuple[int, ...] = ()
    ) -> Iterator[CallValue]:
        """Yield the tensors and scalars in `item`. `around` has the ids of its containers."""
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
    """Compute statistics in float64, a chunk at a time. Complex numbers count by magnitude."""
    if not flat.numel():
        return Statistics()
    rows = []
    for chunk in torch.split(flat, CHUNK_BYTES // 8):
        numbers = (chunk.abs() if chunk.is_complex() else chunk).double()
        rows.append(torch.stack([numbers.max(), numbers.min(), numbers.sum(), numbers.norm()]))
    high, low, total, norms = torch.stack(rows).unbind(1)
    mean = total.sum() / flat.numel()
    return Statistics(high.max().item(), low.min().item(), mean.item(), norms.norm().item())
