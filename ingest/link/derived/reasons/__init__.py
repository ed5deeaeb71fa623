"""Give each fallback its partitioner's reason, or else the likeliest one.

Every load imports this file. The rest of the package is imported only where it has work.
"""

import sqlalchemy as sa

from etdb.store.writer import Writer
from etdb.values.operator_kinds import KERNEL_LIBRARIES, ORDINARY

# Every load runs these, and text takes far less time to compile than Core does.
_STAGES = """
SELECT stage.id FROM method JOIN stage ON stage.method_id = method.id WHERE model_id = :model"""
_RESET = f"""
DELETE FROM {{}} WHERE operator_id IN (SELECT id FROM operator WHERE stage_id IN ({_STAGES}))"""
_HAS_LOG = "SELECT 1 FROM artifact WHERE model_id = :model AND kind = 'partition_log'"
_CALLS_A_LIBRARY = " OR ".join(f"kernel LIKE '{start}%'" for start in KERNEL_LIBRARIES)
#: The stages with fallbacks, of the methods that were lowered for some backend.
_PARTLY_LOWERED = f"""{_STAGES} AND is_linked AND EXISTS (
    SELECT 1 FROM operator WHERE stage_id = stage.id AND NOT is_delegated AND op_kind = '{ORDINARY}'
) AND (
    EXISTS (SELECT 1 FROM operator WHERE stage_id = stage.id AND is_delegated)
    OR EXISTS (SELECT 1 FROM instruction WHERE method_id = method.id AND ({_CALLS_A_LIBRARY}))
)"""


def derive_reasons(writer: Writer, model_id: int) -> None:
    """Write `rejected_operator` and `silent_operator`."""
    connection, model = writer.connection, {"model": model_id}
    for table in ("rejected_operator", "silent_operator"):
        connection.execute(sa.text(_RESET.format(table)), model)
    if connection.scalar(sa.text(_HAS_LOG), model):
        from etdb.ingest.link.derived.reasons.logged import write_logged_reasons

        write_logged_reasons(writer, model_id)
    for stage_id in connection.scalars(sa.text(_PARTLY_LOWERED), model).all():
        from etdb.ingest.link.derived.reasons.inferred import write_inferred_reasons

        write_inferred_reasons(writer, stage_id)
