"""The tables that a data set holds as they are stored, but with names in place of row ids.

Each is given as a path: the table, and then the tables whose names say what its row belongs to.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from etdb.store import schema as s

_OPERATOR = (s.operator, s.stage, s.method)
_SAVED_RESULT = (s.quantization_result, s.stage, s.method)

OF_BUILD: Sequence[Sequence[sa.Table]] = (
    (s.module,),
    (s.work, *_OPERATOR),
    (s.fallback_root, s.method),
    (s.rejected_operator, *_OPERATOR),
    (s.silent_operator, *_OPERATOR),
    (s.rejection, s.artifact),
    (s.unnamed_rejection, s.artifact),
    (s.instruction, s.method, s.delegate),
    (s.delegate, s.method),
    (s.delegate_memory, s.delegate, s.method),
    (s.signature, s.method),
    (s.program_need, s.program, s.method),
    (s.arena, s.method),
    (s.planned_tensor, s.arena, s.method, s.program_tensor),
    (s.ram_part, s.program, s.method),
    (s.attention_cache, s.method),
    (s.quantizer, s.stage, s.method, s.operator),
    _SAVED_RESULT,
    (s.quantizer_result, *_SAVED_RESULT),
    (s.output_result, *_SAVED_RESULT),
    (s.advice_step, *_SAVED_RESULT),
    (s.quantization_note, *_SAVED_RESULT),
)

OF_RUN: Sequence[Sequence[sa.Table]] = (
    (s.summary,),
    (s.phase_summary,),
    (s.generation,),
    (s.runner_report, s.artifact),
    (s.run_counter,),
    (s.run_work, *_OPERATOR),
    (s.allocation, s.iteration),
    (s.test_result, s.test_case, s.method),
    (s.vela_partition, s.delegate, s.method),
    (s.vela_layer, s.vela_partition),
    (s.node_result, s.comparison),
    (s.tensor_result, s.node_result, s.comparison),
)

_earlier = s.comparison.alias().c
#: A comparison's place among those of its run.
COMPARISON_NUMBER = (
    sa.select(sa.func.count())
    .where(_earlier.run_id == s.comparison.c.run_id, _earlier.id < s.comparison.c.id)
    .scalar_subquery()
    .label("comparison")
)

#: The columns that a table on a path adds, before those of the path's first table.
_NAMES: dict[sa.Table, Sequence[sa.ColumnElement[Any]]] = {
    s.method: [s.method.c.name.label("method")],
    s.stage: [s.stage.c.name.label("stage")],
    s.operator: [s.operator.c.name.label("operator"), s.operator.c.branch],
    s.delegate: [s.delegate.c.position.label("delegate")],
    s.arena: [s.arena.c.position.label("arena")],
    s.program_tensor: [
        s.program_tensor.c.position.label("tensor"),
        s.program_tensor.c.graph_name.label("name"),
        s.program_tensor.c.graph_module.label("module"),
        *s.program_tensor.c["dtype", "shape", "is_at_peak", "kv_cache_part"],
    ],
    s.artifact: [s.artifact.c.sha256.label("file_sha256")],
    s.iteration: [s.iteration.c.position.label("iteration")],
    s.test_case: [s.test_case.c.position.label("test_case")],
    s.vela_partition: [s.vela_partition.c.name.label("partition_name")],
    s.quantization_result: [s.quantization_result.c.saved_at],
    s.comparison: [COMPARISON_NUMBER],
    s.node_result: list(s.node_result.c["method_name", "step", "rank", "node", "reference_node"]),
}


def named_rows(path: Sequence[sa.Table], owner: str, owner_id: int) -> sa.Select[Any]:
    """Select the rows of one model or run. `owner` is `model_id` or `run_id`."""
    first, *others = path
    source: sa.FromClause = first
    for table in others:
        keys = (key for child in path for key in child.foreign_keys if key.references(table))
        source = source.outerjoin(table, next(keys).parent == table.c.id)
    names = [column for table in reversed(others) for column in _NAMES.get(table, ())]
    owned = next(table.c[owner] for table in path if owner in table.c) == owner_id
    query = sa.select(*names, *without_ids(first)).select_from(source)
    return query.where(owned).order_by(*first.primary_key)


def without_ids(table: sa.Table) -> list[sa.Column[Any]]:
    return [column for column in table.c if column.name != "id" and not column.foreign_keys]
