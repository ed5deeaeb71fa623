"""Link each operator to the operators of an earlier stage that it came from."""

from collections.abc import Sequence

import sqlalchemy as sa

from etdb.ingest.records.kernels import op_family
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, quick_rows
from etdb.store.writer import Writer
from etdb.values.stages import STAGES, stage_order

#: From here on, nodes keep their names and handles.
_EDGE_STAGES = STAGES[STAGES.index("edge") :]


def link_origins(writer: Writer, method_id: int) -> None:
    query = sa.select(s.stage).where(s.stage.c.method_id == method_id)
    stages = sorted(quick_rows(writer.connection, query), key=lambda stage: stage_order(stage.name))
    own = sa.select(s.operator.c.id).where(s.operator.c.stage_id.in_([row.id for row in stages]))
    writer.delete(s.operator_origin, s.operator_origin.c.operator_id.in_(own))
    earlier: list[_EarlierStage] = []
    for stage in stages if len(stages) > 1 else ():
        operators = _read_operators(writer.connection, stage.id)
        for op in operators if earlier else ():
            found = (origins for old in reversed(earlier) if (origins := old.origins(op, stage)))
            for origin in next(found, ()):
                writer.add_keyed(s.operator_origin, operator_id=op.id, origin_id=origin.id)
        if stage.name in STAGES and stage is not stages[-1]:
            earlier.append(_EarlierStage(stage.name, operators))


def _read_operators(connection: sa.Connection, stage_id: int) -> Sequence[Row]:
    o = s.operator.c
    query = (
        sa.select(o.id, o.name, o.branch, o.op, o.module, o.debug_handle)
        .add_columns(*s.operator_text.c["torch_fn", "ancestors"], *s.source.c["file", "line"])
        .select_from(s.operator.join(s.operator_text).outerjoin(s.source))
    )
    return quick_rows(connection, query.where(o.stage_id == stage_id).order_by(o.id))


def _call_site(op: Row) -> tuple[str, str | None, int | None]:
    return op.module, op.file, op.line


class _EarlierStage:
    """An earlier stage's operators, indexed by name and by the torch call that made them."""

    def __init__(self, name: str, operators: Sequence[Row]) -> None:
        self.is_edge = name in _EDGE_STAGES
        self.by_name = grouped((op.name, op) for op in operators)
        self.by_call = grouped(((op.torch_fn, *_call_site(op)), op) for op in operators)

    def origins(self, op: Row, stage: Row) -> list[Row]:
        """Return this stage's operators that `op`, of the later `stage`, came from."""
        if self.is_edge and stage.name in _EDGE_STAGES and (same := self._same_node(op)):
            return same
        # Every pass reuses names, so an ancestor must also have the same module and source line.
        named = [
            old
            for ancestor in (op.ancestors or "").split()
            for old in self.by_name.get(ancestor.partition(":")[0], ())
            if op_family(old.op) == op_family(ancestor.partition(":")[2])
            and (old.file is None or op.file is None or _call_site(old) == _call_site(op))
        ]
        if named:
            return [next((old for old in named if old.torch_fn == op.torch_fn), named[0])]
        # ExecuTorch before 1.0 records no ancestors, but `torch_fn` numbers the source's calls.
        same_call = self.by_call.get((op.torch_fn, *_call_site(op)), []) if op.torch_fn else []
        return same_call if len(same_call) == 1 and stage.name in STAGES else []

    def _same_node(self, op: Row) -> list[Row]:
        matches = [
            old
            for old in self.by_name.get(op.name, ())
            if op.debug_handle is None or old.debug_handle in (None, op.debug_handle)
        ]
        matches = [old for old in matches if old.branch == op.branch] or matches
        return matches if len(matches) == 1 else []
