"""Give each fallback its partitioner's reason, or else the likeliest one, and its root cause.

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
#: The methods with fallbacks that a partitioner, or a kernel library's passes, have seen.
_WITH_CAUSES = f"""
SELECT method.id, stage.id FROM method LEFT JOIN stage ON method_id = method.id AND is_linked
WHERE model_id = :model AND (
    EXISTS (SELECT 1 FROM delegate WHERE method_id = method.id)
    OR EXISTS (SELECT 1 FROM operator WHERE stage_id = stage.id AND is_delegated)
    OR EXISTS (SELECT 1 FROM instruction WHERE method_id = method.id AND ({_CALLS_A_LIBRARY}))
    OR :has_log AND EXISTS (
        SELECT 1 FROM operator JOIN rejected_operator ON operator_id = operator.id
        WHERE stage_id = stage.id
    )
) AND (
    EXISTS (
        SELECT 1 FROM operator
        WHERE stage_id = stage.id AND NOT is_delegated AND op_kind = '{ORDINARY}'
    )
    OR stage.id IS NULL AND EXISTS (
        SELECT 1 FROM instruction WHERE method_id = method.id AND kernel_kind = '{ORDINARY}'
    )
)"""
_RESET_ROOTS = """
DELETE FROM fallback_root WHERE method_id IN (SELECT id FROM method WHERE model_id = :model)"""


def derive_reasons(writer: Writer, model_id: int) -> None:
    """Write `rejected_operator`, `silent_operator` and `fallback_root`."""
    connection, model = writer.connection, {"model": model_id}
    for table in ("rejected_operator", "silent_operator"):
        connection.execute(sa.text(_RESET.format(table)), model)
    connection.execute(sa.text(_RESET_ROOTS), model)
    if has_log := bool(connection.scalar(sa.text(_HAS_LOG), model)):
        from etdb.ingest.link.derived.reasons.logged import write_logged_reasons

        write_logged_reasons(writer, model_id)
    methods = writer.connection.execute(sa.text(_WITH_CAUSES), model | {"has_log": has_log})
    for method_id, stage_id in methods.all():
        from etdb.ingest.link.derived.reasons.causes import write_causes

        write_causes(writer, method_id, stage_id, has_log)
