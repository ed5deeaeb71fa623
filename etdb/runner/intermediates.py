"""Decide how a job gets intermediate values: from the runtime's debug buffer, or as copies."""

import math
from collections.abc import Sequence

from etdb.ingest.decoding.span import Tensor
from etdb.ingest.importers.program.lifetimes import size_of
from etdb.ingest.records.program import Method, ProgramTensor
from etdb.runner.cases import Case
from etdb.runner.job import Job
from etdb.runner.llm.decoder import most_tokens

_ALIGNMENT = 64  # Of each tensor in the debug buffer.
#: The dtypes that the runtime's dump can hold.
_LOGGABLE = {"bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "float64"}


def plan_logging(spec: Job, methods: dict[str, Method], cases: Sequence[Case]) -> None:
    """Set the size of the job's debug buffer, or have it copy values that a dump cannot hold."""
    tensors = {name: _logged_tensors(method) for name, method in methods.items()}
    spec.copies = any(t.dtype not in _LOGGABLE for own in tensors.values() for t in own)
    if not spec.copies:
        sizes = [
            _buffer_bytes(tensors[c.method], _fullness(c, methods[c.method]) if spec.feed else 1)
            for c in cases
        ]
        spec.debug_bytes = sum(sizes[index] for index in spec.calls)


def _logged_tensors(method: Method) -> list[ProgramTensor]:
    """Return the most that one pass over the instructions can log."""
    indices = [index for index in method.outputs if index in method.tensors]
    for step in method.instructions:
        indices += [*step.writes, *(step.reads if step.kind == "delegate" else ())]
    return [method.tensors[index] for index in indices]


def _fullness(case: Case, method: Method) -> float:
    """Return an LLM call's tokens as a share of the most that it could take."""
    ids = case.inputs[0]
    return ids.shape[1] / most_tokens(method) if isinstance(ids, Tensor) else 1


def _buffer_bytes(tensors: Sequence[ProgramTensor], fullness: float) -> int:
    """Estimate what one call logs, if its dynamic tensors have that share of their bounds."""
    sizes = ((size_of(t) or 0) * (fullness if t.is_dynamic else 1) for t in tensors)
    return _ALIGNMENT + sum(math.ceil(size) + _ALIGNMENT for size in sizes)
