"""Find each stage's quantizers, give their nodes a module, and work out operators' precision.

Every load imports this file. The rest of the package is imported only for a quantized graph.
"""

import sqlalchemy as sa

from etdb.store.writer import Writer

# Every load of a graph runs these, and text takes far less time to compile than Core does.
_STAGES = "SELECT id FROM stage WHERE method_id = :id"
#: An operator computes in the float type of its result, or else in that of what it reads first,
#: as a comparison does. Failing both it works on integers, of its result's type.
_SET_PRECISION = f"""
UPDATE operator SET precision = (
    SELECT CASE WHEN result.dtype LIKE '%float%' THEN result.dtype ELSE COALESCE((
        SELECT operand.dtype FROM edge JOIN value AS operand ON operand.id = edge.value_id
        WHERE edge.operator_id = operator.id AND edge.position = 0
            AND operand.shape IS NOT NULL AND operand.dtype LIKE '%float%'
    ), result.dtype) END
    FROM value AS result
    WHERE result.operator_id = operator.id AND result.position = 0 AND result.shape IS NOT NULL
)
WHERE stage_id IN ({_STAGES}) AND (op NOT LIKE 'higher_order.%' OR wrapped_op <> '')
"""
_QUANTIZED_STAGES = f"""
{_STAGES} AND EXISTS (SELECT 1 FROM operator WHERE stage_id = stage.id AND op LIKE '%quantize%')
ORDER BY id
"""


def link_quantizers(writer: Writer, method_id: int) -> None:
    """Write a method's quantizers, in place of any that it had. Its instructions must be linked."""
    writer.connection.execute(sa.text(_SET_PRECISION), {"id": method_id})
    if stages := quantized_stages(writer.connection, method_id):
        from etdb.ingest.link.quantizers.rows import write_quantizers

        write_quantizers(writer, method_id, stages)


def quantized_stages(connection: sa.Connection, method_id: int) -> list[int]:
    return list(connection.scalars(sa.text(_QUANTIZED_STAGES), {"id": method_id}))
