"""Store a lowered module as if from its files, with the eager outputs as its test case."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from etdb.errors import is_out_of_memory
from etdb.gc_pause import collector_paused
from etdb.ingest.beside import load_beside
from etdb.ingest.decoding.span import Span, Tensor
from etdb.ingest.importers.base import Input, Source
from etdb.ingest.importers.live.metadata import dtype_name
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.importers.program import BundleImporter
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.records.program import Attachment, Bundle, Program, TestCase
from etdb.ingest.records.recording import Fingerprint
from etdb.ingest.rows import fingerprints
from etdb.profiling.lowering import METHOD, Lowered
from etdb.questions.registry import answerable
from etdb.runner.cases import ERROR_LIMITS
from etdb.store import Store
from etdb.values.dtypes import Scalar


def as_test_case(inputs: Sequence[Any], outputs: Sequence[Any]) -> TestCase:
    given = [_as_value(value) for value in inputs if value is not None]
    return TestCase(METHOD, 0, given, [_as_value(value) for value in outputs])


def _as_value(value: Any) -> Tensor | Scalar:
    if not isinstance(value, torch.Tensor):
        scalar: Scalar = value
        return scalar
    flat = torch.empty(value.shape, dtype=value.dtype).copy_(value.detach()).reshape(-1)
    data = flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""
    return Tensor(dtype_name(value.dtype), tuple(value.shape), Span.of_bytes(data))


def write_files(
    lowered: Lowered, case: TestCase, limits: Sequence[float], folder: Path
) -> tuple[Program, list[object]]:
    """Write a build's files, and return its program and the inputs of its load.

    A load keeps the weights of a large model from bytes, and not from live objects or from paths.
    """
    with (folder / "program.pte").open("wb") as file:
        lowered.manager.write_to_file(file)
    lowered.manager.write_tensor_data_to_file(str(folder))
    sources = [_source(path) for path in (folder / "program.pte", *sorted(folder.glob("*.ptd")))]
    program = read_program(sources[0].span)
    bundle = Bundle(program, [case], [Attachment(METHOD, ERROR_LIMITS, " ".join(map(str, limits)))])
    content = (program.data.sha256 + fingerprints.tests_content(bundle)).encode()
    span = Fingerprint(b"", 0, 0, digest=hashlib.sha256(content).hexdigest())
    tests = Input("<the eager module's outputs>", None, None, span, BundleImporter(), bundle)
    log = Source("<partitioner log>", None, None, Span.of_bytes(lowered.reasons))
    return program, [*sources, _record(lowered.manager.get_etrecord(), folder), log, tests]


def _source(path: Path) -> Source:
    return Source(f"<{path.name}>", None, None, dataclasses.replace(Span.of_file(path), path=None))


def _record(record: Any, folder: Path) -> object:
    try:
        record.save(str(folder / "graphs.etrecord"))
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return record  # etdb reads graphs that ExecuTorch's serializer refuses.
    return _source(folder / "graphs.etrecord")


def store_build(
    store: Store, wanted: str, program: Program, inputs: Sequence[object], tags: Mapping[str, str]
) -> str:
    """Load a build without replacing another, and return the name that it got."""
    options = LoadOptions(model=wanted, tags=dict(tags))
    with collector_paused() as report:
        return load_beside(store, inputs, program, options, report, answerable).model
