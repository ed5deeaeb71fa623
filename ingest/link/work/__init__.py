"""Count each operator's FLOPs and bytes: by the graph alone, and at the sizes that a run had."""

import sqlalchemy as sa

from etdb.ingest.link.work.counter import WorkCounter
from etdb.store import schema as s
from etdb.store.schema.work import FIXED, ONE_PASS, UPPER_BOUND
from etdb.store.writer import Writer
from etdb.values.stages import STAGES, TOSA_STAGE, stage_order

# Every load runs these, and text takes far less time to compile than Core does.
_STAGES = """
SELECT stage.id, method_id, stage.name, is_linked
FROM method JOIN stage ON method_id = method.id WHERE model_id = :id
"""
_DELETE = "DELETE FROM work WHERE operator_id IN (SELECT id FROM operator WHERE stage_id = :id)"
_VARYING_STAGES = f"""
SELECT method_id, id FROM stage
WHERE method_id IN (SELECT method_id FROM pattern WHERE run_id = :id) AND EXISTS (
    SELECT 1 FROM operator JOIN work ON operator_id = operator.id
    WHERE stage_id = stage.id AND basis = '{UPPER_BOUND}'
)
ORDER BY id
"""


def derive_work(writer: Writer, model_id: int) -> None:
    """Write the work of each method's linked stage, or else of its latest."""
    stages = writer.connection.execute(sa.text(_STAGES), {"id": model_id}).all()
    stages = [stage for stage in stages if not stage.name.startswith(TOSA_STAGE)]
    stages.sort(key=lambda each: (each.is_linked, each.name in STAGES, stage_order(each.name)))
    for stage in stages:
        writer.connection.execute(sa.text(_DELETE), {"id": stage.id})
    for method_id, stage_id in {stage.method_id: stage.id for stage in stages}.items():
        counter = WorkCounter(writer.connection, method_id, stage_id)
        found = counter.count({})
        writer.add_columns(
            s.work,
            operator_id=list(found),
            flops=[work.flops for work in found.values()],
            other_flops=[work.other_flops for work in found.values()],
            moved_bytes=[work.moved_bytes for work in found.values()],
            basis=[
                ONE_PASS if id_ in counter.in_branches else UPPER_BOUND if work.is_bound else FIXED
                for id_, work in found.items()
            ],
        )


def link_run_work(writer: Writer, run_id: int) -> None:
    """Write the work that depends on a run's sizes. Its phases and values must be linked."""
    writer.connection.execute(sa.text("DELETE FROM run_work WHERE run_id = :id"), {"id": run_id})
    stages = writer.connection.execute(sa.text(_VARYING_STAGES), {"id": run_id}).all()
    for method_id, stage_id in stages:
        from etdb.ingest.link.work.calls import write_run_work

        write_run_work(writer, run_id, method_id, stage_id)
