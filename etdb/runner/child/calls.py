"""Make a job's calls: read their inputs, write their outputs, and record how far they got."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import torch

from etdb.runner import job
from etdb.runner.child.feed import TokenFeed

Execute = Callable[[Sequence[Any]], Sequence[Any]]
Load = Callable[[str], Execute]  # Takes a method's name.
Write = Callable[[Any], Any]  # Saves a value, and returns what stands for it in the result.

_CASES_WITH_LOGITS = 8  # An LLM returns up to a megabyte for each token.


class Caller:
    def __init__(self, folder: Path, spec: job.Job) -> None:
        self.folder, self.spec = folder, spec
        self.feed = TokenFeed(**spec.feed) if spec.feed else None
        self._steps: BinaryIO | None = None

    @contextmanager
    def recording_steps(self) -> Iterator[None]:
        """Record each step, from the program's load on. The record is left only by a failure."""
        with (self.folder / job.STEPS).open("wb", buffering=0) as self._steps:
            self._starting(job.JobStep(is_loading=True))
            yield
        self._steps = None
        (self.folder / job.STEPS).unlink()

    def _starting(self, step: job.JobStep) -> None:
        if self._steps:
            self._steps.write(msgspec.json.encode(step) + b"\n")

    def execute(self, load: Load) -> Iterator[tuple[int, Sequence[Any]]]:
        """Make the calls one at a time, and yield the case and the results of each."""
        methods: dict[str, Execute] = {}
        for call, index in enumerate(self.spec.calls):
            name = self.spec.cases[index].method
            if name not in methods:
                self._starting(job.JobStep(call, is_loading=True))
                methods[name] = load(name)
            self._starting(job.JobStep(call))
            results = methods[name](self.inputs(index))
            if self.feed:
                self.feed.observe(index, results[0])
            yield index, results

    def outputs(self, load: Load, write: Write) -> list[list[Any]]:
        """Return the outputs of each case's first call. An LLM's later cases have None for each."""
        outputs: dict[int, list[Any]] = {}
        for index, results in self.execute(load):
            if index not in outputs:
                is_kept = not self.feed or index < _CASES_WITH_LOGITS
                outputs[index] = [write(value) if is_kept else None for value in results]
        return [outputs[index] for index in sorted(outputs)]

    def inputs(self, case: int) -> list[Any]:
        inputs = [_read_input(self.folder, value) for value in self.spec.cases[case].inputs]
        if self.feed:
            self.feed.fill(case, inputs[0])
        return inputs


def _read_input(folder: Path, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    tensor = torch.empty(value["shape"], dtype=getattr(torch, value["dtype"]))
    if data := bytearray((folder / value["file"]).read_bytes()):
        tensor = torch.frombuffer(data, dtype=tensor.dtype).reshape(value["shape"])
    # The runtime takes a tensor only in the memory layout that it was exported with.
    dims = value["dim_order"] or list(range(tensor.dim()))
    return tensor.permute(dims).contiguous().permute([dims.index(d) for d in range(len(dims))])


def write_value(file: BinaryIO, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, bool | int | float | str) else None
    flat = value.detach().contiguous().as_strided([value.numel()], [1])
    offset = file.tell()
    size = file.write(flat.view(torch.uint8).numpy().data if flat.numel() else b"")
    dtype = str(value.dtype).removeprefix("torch.")
    return {"offset": offset, "size": size, "dtype": dtype, "shape": list(value.shape)}
