"""Running an eager model once, and recording its submodules' calls as msprobe's level L0 does."""

from __future__ import annotations

import hashlib
import linecache
import sys
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from etdb.errors import UsageError
from etdb.ingest.importers.live.capture_values import ValueRecorder
from etdb.ingest.records.recording import ROOT_NAME, Capture, RecordedNode
from etdb.ingest.rows.artifacts import storable
from etdb.values.snapshots import CallNode, Snapshot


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
    """The run's name counts, so that two models which turn out equal can still be compared."""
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
        self._values = ValueRecorder(tensors)
        self._root = RecordedNode(ROOT_NAME, "root", op=type(model).__name__)
        self._open: list[CallNode] = [self._root]
        self._completed: list[CallNode] = []
        self._calls: Counter[str] = Counter()

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Snapshot:
        with _buffers_kept(self._model), ExitStack() as hooks:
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
def _buffers_kept(model: torch.nn.Module) -> Iterator[None]:
    """A forward pass may move running statistics or fill a cache, in place or by assignment."""
    held = [(module, dict(module._buffers)) for module in model.modules()]
    buffers = [buffer for buffer in model.buffers() if not torch.nn.parameter.is_lazy(buffer)]
    copies = [buffer.detach().clone() for buffer in buffers]
    try:
        yield
    finally:
        for module, own in held:
            module._buffers.update(own)
        for buffer, copy in zip(buffers, copies, strict=True):
            _restore(buffer, copy)


def _restore(buffer: torch.Tensor, copy: torch.Tensor) -> None:
    """Through `data`, which autograd does not count as a change."""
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
