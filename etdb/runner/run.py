"""Running a stored program on this machine, and keeping what came of it as a run."""

from __future__ import annotations

import math
import platform
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from etdb.accuracy.compare.tolerance import Tolerance
from etdb.errors import CheckError, RunError, UsageError
from etdb.extras import missing
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.records.program import Method
from etdb.ingest.rows.artifacts import Model
from etdb.notes import note
from etdb.queries.catalog.contents import program as stored_program
from etdb.queries.frames import frame
from etdb.runner import job
from etdb.runner import process as child
from etdb.runner.cases import Case, bundled_cases, given_case, seeded_case
from etdb.runner.rows import Execution, store_execution
from etdb.runner.verdicts import FAILED, Verdict, judge
from etdb.store import Store, names
from etdb.store import schema as s
from etdb.store.blobs import read_blob
from etdb.store.rows import Row
from etdb.text.numbers import counted

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_ITERATIONS = 10

_COLUMNS = {"run": str, "method": str, "test_case": int, "inputs": str, "output": int}
_COLUMNS |= {"verdict": str, "mismatch_count": int, "max_abs_err": float}
_COLUMNS |= {"max_relative_err": float, "rtol": float, "atol": float, "note": str}


@dataclass(frozen=True)
class Order:
    """See `Database.run`."""

    method: str | None
    inputs: Sequence[Any]
    iterations: int | None
    intermediates: bool
    tolerance: Tolerance
    seed: int
    timeout: float
    run: str | None
    tags: Mapping[str, str]

    def __post_init__(self) -> None:
        if self.iterations is not None and self.iterations < 1:
            raise UsageError(f"iterations must be 1 or more, not {self.iterations}")
        if self.seed < 0 or not 0 < self.timeout < math.inf:
            raise UsageError("the seed cannot be negative, and the timeout must be positive")
        LoadOptions(
            run=self.run, tags=dict(self.tags)
        )  # Refuses bad names before any work is done.


def run(store: Store, name: str | None, order: Order) -> pd.DataFrame:
    if find_spec("executorch") is None:
        raise missing("executorch", "executorch")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with store.reading() as connection:
            model = _model(connection, name, order)
            program = _write_program(connection, model, folder)
            methods = _methods(connection, model, program, order)
            cases = [
                case for row in methods for case in _cases(connection, row, methods[row], order)
            ]
        by_name = {row.name: method for row, method in methods.items()}
        calls = _calls(cases, order)
        _require_tosa_tools(by_name)
        try:
            outcome = child.execute(
                folder, by_name, cases, calls, order.intermediates, order.timeout
            )
        except RunError as error:
            raise RunError(f"model {model.name!r} cannot be run: {error}") from None
        recorded = [
            (folder / file).read_bytes() if (folder / file).exists() else b""
            for file in (job.DUMP, job.BUFFER)
        ]
    if not recorded[0] and "tosa-tools" not in outcome.versions:
        raise RunError(f"model {model.name!r} cannot be profiled: {job.NO_TRACER}")
    bounds = (order.tolerance.rtol, order.tolerance.atol)
    verdicts = [
        list(judge(c, outputs, *bounds)) for c, outputs in zip(cases, outcome.outputs, strict=True)
    ]
    host = {"device": "host", "host": platform.node(), "machine": platform.machine()}
    request = LoadOptions(
        run=order.run, tags=host | outcome.versions | dict(order.tags), time_unit="ns"
    )
    execution = Execution(program.sha256, cases, calls, outcome.outputs, verdicts, *recorded)
    with store.writing() as writer:
        run_name = store_execution(writer, Model(model.id, model.name), execution, request)
    timed = (
        counted(len(calls), "iteration")
        if recorded[0]
        else "no timings, as it ran on TOSA's reference model"
    )
    note(f"stored as {model.name}@{run_name}, with {timed}")
    return _answer(run_name, cases, verdicts)


def _model(connection: sa.Connection, name: str | None, order: Order) -> Row:
    model, named = names.find(connection, name)
    if named is not None:
        raise UsageError("run takes a model, and makes a new run of it; --run names that")
    if order.run in [row.name for row in names.runs_of(connection, model.id)]:
        raise UsageError(f"model {model.name!r} already has a run called {order.run!r}")
    return model


def _write_program(connection: sa.Connection, model: Row, folder: Path) -> Span:
    program = stored_program(connection, model.name)
    (folder / job.PROGRAM).write_bytes(program)
    query = (
        sa.select(s.data_file.c.blob_id).join(s.artifact).where(s.artifact.c.model_id == model.id)
    )
    data_files = connection.scalars(query).all()
    if len(data_files) > 1:
        raise RunError(
            f"model {model.name!r} has several .ptd files, and the runtime's Python API takes one"
        )
    for blob_id in data_files:
        (folder / job.DATA).write_bytes(read_blob(connection, blob_id))
    return Span.of_bytes(program)


def _methods(
    connection: sa.Connection, model: Row, program: Span, order: Order
) -> dict[Row, Method]:
    """The one that is named, or else all that compute."""
    held = {method.name: method for method in read_program(program).methods}
    rows = [row for row in names.methods_of(connection, model.id, order.method) if row.name in held]
    chosen = {row: held[row.name] for row in rows if order.method or held[row.name].instructions}
    if not chosen:
        raise UsageError(f"the program of model {model.name!r} has no such method that computes")
    if order.inputs and len(chosen) > 1:
        choices = names.listed([row.name for row in chosen])
        raise UsageError(f"say with --method which method the inputs are for: {choices}")
    has_data = connection.scalar(
        sa.select(sa.exists().where(s.artifact.c.model_id == model.id, s.artifact.c.kind == "ptd"))
    )
    if not has_data and any(
        t.is_external for method in chosen.values() for t in method.tensors.values()
    ):
        raise UsageError(f"model {model.name!r} keeps its weights in a .ptd; load that too")
    return chosen


def _cases(connection: sa.Connection, row: Row, method: Method, order: Order) -> list[Case]:
    if order.inputs:
        return [given_case(method, order.inputs)]
    return bundled_cases(connection, row) or [seeded_case(method, order.seed)]


def _calls(cases: Sequence[Case], order: Order) -> list[int]:
    """Each method goes through its cases in turn, and through all of them at least once."""
    wanted = order.iterations or (1 if order.intermediates else DEFAULT_ITERATIONS)
    calls = []
    for method in dict.fromkeys(case.method for case in cases):
        own = [index for index, case in enumerate(cases) if case.method == method]
        calls += [own[turn % len(own)] for turn in range(max(wanted, len(own)))]
    return calls


def _require_tosa_tools(methods: Mapping[str, Method]) -> None:
    backends = {delegate.backend for method in methods.values() for delegate in method.delegates}
    if job.TOSA in backends and find_spec("tosa_reference_model") is None:
        raise missing("tosa_reference_model", "tosa")


def _answer(
    run_name: str, cases: Sequence[Case], verdicts: Sequence[Sequence[Verdict]]
) -> pd.DataFrame:
    rows = [
        (run_name, case.method, case.position, case.origin, *verdict)
        for case, own in zip(cases, verdicts, strict=True)
        for verdict in own
    ]
    table = frame(rows, _COLUMNS)
    if failed := sum(any(verdict.verdict == FAILED for verdict in own) for own in verdicts):
        raise CheckError(f"{failed} of {counted(len(cases), 'test case')} failed", table)
    return table
