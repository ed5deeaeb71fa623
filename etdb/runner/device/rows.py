"""Store a runner's recording as a new run, with its test cases, outputs and verdicts."""

import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from etdb.ingest.decoding.span import Span, Tensor
from etdb.ingest.importers.base import Input
from etdb.ingest.importers.etdump.rows import write_logged
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.link.facts import read_facts
from etdb.ingest.link.runs.logged import STATED, link_logged
from etdb.ingest.llm_runs import RunPlan
from etdb.ingest.reconcile import link
from etdb.ingest.records.dump import Logged
from etdb.ingest.rows.artifacts import Model
from etdb.ingest.rows.tensors import has_logged
from etdb.ingest.runs import run_holding, store_run
from etdb.notes import warn
from etdb.runner.cases import Case
from etdb.runner.device.reply import RecordedRun
from etdb.runner.rows import store_case, store_verdicts
from etdb.runner.verdicts import OutputCheck
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row, executions_of
from etdb.store.tags import set_tags
from etdb.store.writer import Writer
from etdb.values.dtypes import Scalar


class CommandResult(NamedTuple):
    """What came of starting the command once."""

    case: Case | None  # None if the runner chose its own inputs.
    outputs: Sequence[Tensor | Scalar | None]
    verdicts: Sequence[OutputCheck]


def store_recording(
    writer: Writer,
    model: Model,
    recording: RecordedRun,
    outcomes: Sequence[CommandResult],
    options: LoadOptions,
) -> tuple[str, int]:
    """Store the run, and return its name and its number of iterations.

    The recording is of the first outcome. Of the others, only the verdicts are kept.
    """
    read = [*recording.statistics, *filter(None, [recording.profile])]
    items = [_as_new(writer, model, item) for item in read]
    plan = RunPlan(writer, model, items, options)
    runs = [store_run(writer, model, item, own) for item, own in plan.to_store()]
    link(writer, model, items, slots_changed=False, runs=runs, replace=False)
    run_ids = plan.join_logs(runs, slots_changed=False)
    set_tags(writer, model.id, run_ids, options.tags)
    [run] = names.runs_of(writer.connection, model.id, run_ids[-1:])
    iterations = executions_of(writer.connection, run.id)
    if options.methods:
        [method] = names.methods_of(writer.connection, model.id, options.methods[0])
        own = [iteration for iteration in iterations if iteration.method_id == method.id]
        _store_outcomes(writer, run, runs[-1].artifact_id, method.id, own, outcomes)
    return str(run.name), len(iterations)


def _as_new(writer: Writer, model: Model, item: Input[Any]) -> Input[Any]:
    """Give a recording that is stored already a new identity, so that the old run is left alone."""
    holder = run_holding(writer.connection, model.id, item.span.sha256)
    if holder is None:
        return item
    [run] = names.runs_of(writer.connection, model.id, [holder])
    warn(
        f"{item.name} is identical to that of {model.name}@{run.name}. Unless it comes from a "
        "simulator, the command returned an old file"
    )
    return replace(item, span=Span.of_bytes(item.span.read() + uuid.uuid4().bytes))


def _store_outcomes(
    writer: Writer,
    run: Row,
    artifact_id: int,
    method_id: int,
    iterations: Sequence[Row],
    outcomes: Sequence[CommandResult],
) -> None:
    for number, (case, _, verdicts) in enumerate(outcomes):
        if case:
            case_id = store_case(writer, artifact_id, method_id, case)
            store_verdicts(writer, run.id, case_id, verdicts)
            for iteration in iterations if number == 0 else ():
                writer.delete(s.iteration_case, s.iteration_case.c.iteration_id == iteration.id)
                writer.add_keyed(
                    s.iteration_case, iteration_id=iteration.id, test_case_id=case_id, basis=STATED
                )
    if iterations and not has_logged(writer.connection, artifact_id):
        outputs = enumerate(outcomes[0].outputs)
        logged = [Logged(0, None, 0, at, None, value) for at, value in outputs if value is not None]
        last = iterations[-1]  # A runner writes its outputs after its last call.
        write_logged(writer, artifact_id, logged, {0: (last.id, last.position)})
        link_logged(writer, run, read_facts(writer.connection, run.model_id))
