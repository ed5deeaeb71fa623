"""Make the nodes and edges of a diagram from a program's instructions, where no graph is loaded."""

import sqlalchemy as sa

from etdb.diagram.grouping import Grouping
from etdb.diagram.labels import short_op, type_text, weight_of
from etdb.diagram.nodes import INPUT, METHOD, OPERATOR, OUTPUT, DiagramNode, Flow
from etdb.queries.delegation.placement import Placement
from etdb.store import schema as s
from etdb.store.folding import Folding
from etdb.store.rows import Row, grouped, quick_rows


class ProgramNodes:
    """A node for each kernel, delegate call and move. An edge leads from a tensor's last writer."""

    def __init__(self, connection: sa.Connection, method: Placement) -> None:
        self.root = DiagramNode(METHOD, method.name, method.name)
        #: By the instruction's position.
        self.instructions: dict[int, DiagramNode] = {}
        t, i, use = s.program_tensor.c, s.instruction.c, s.instruction_tensor.c
        query = sa.select(s.program_tensor).where(t.method_id == method.id).order_by(t.id)
        self._tensors = {row.id: row for row in quick_rows(connection, query)}
        self._written: dict[int, list[Flow]] = {}
        query = sa.select(s.instruction).where(i.method_id == method.id).order_by(i.position)
        steps = quick_rows(connection, query)
        query = sa.select(s.instruction_tensor).join(s.instruction).where(i.method_id == method.id)
        uses = grouped(
            (row.instruction_id, row)
            for row in quick_rows(connection, query.order_by(use.position))
        )
        self.has_jumps = any(step.kind == "jump" for step in steps)
        backends = {delegate.id: delegate.backend for delegate in method.delegates}
        inputs = self._inputs()
        skipped_until = 0
        for step in steps:
            if step.kind == "jump":
                skipped_until = max(skipped_until, step.jump_target or 0)
            elif step.kind != "free":
                op = step.kernel or backends.get(step.delegate_id) or step.kind
                name = f"(instruction {step.position})"
                node = DiagramNode(OPERATOR, name, short_op(op), op)
                self._connect(node, uses.get(step.id, []), step.position < skipped_until)
                self.instructions[step.position] = node
        nodes = [*inputs, *self.instructions.values(), *self._outputs()]
        Grouping({}, Folding({})).fill(self.root, nodes)

    def _inputs(self) -> list[DiagramNode]:
        nodes = []
        for position, tensor in self._numbered("input_position"):
            nodes.append(DiagramNode(INPUT, f"input {position}", f"input {position}"))
            self._write(nodes[-1], tensor, may_be_skipped=False)
        return nodes

    def _outputs(self) -> list[DiagramNode]:
        nodes = []
        for position, tensor in self._numbered("output_position"):
            nodes.append(DiagramNode(OUTPUT, f"output {position}", f"output {position}"))
            self._read(nodes[-1], tensor)
        return nodes

    def _numbered(self, column: str) -> list[tuple[int, Row]]:
        numbered = {getattr(tensor, column): tensor for tensor in self._tensors.values()}
        return sorted(pair for pair in numbered.items() if pair[0] is not None)

    def _connect(self, node: DiagramNode, uses: list[Row], may_be_skipped: bool) -> None:
        for tensor_id, is_written in dict.fromkeys(
            (use.program_tensor_id, use.is_written) for use in uses
        ):
            if is_written:
                self._write(node, self._tensors[tensor_id], may_be_skipped)
            else:
                self._read(node, self._tensors[tensor_id])

    def _read(self, node: DiagramNode, tensor: Row) -> None:
        if tensor.id in self._written:
            node.inputs += self._written[tensor.id]
        else:
            name = tensor.qualified_name or f"(tensor {tensor.position})"
            node.weights.append(weight_of(name, tensor.dtype, tensor.shape))

    def _write(self, node: DiagramNode, tensor: Row, may_be_skipped: bool) -> None:
        """After a branch that may not be taken, a tensor may still hold what it did before."""
        node.outputs.append(Flow(node, type_text(tensor.dtype, tensor.shape)))
        earlier = self._written.get(tensor.id, []) if may_be_skipped else []
        self._written[tensor.id] = [*earlier, node.outputs[-1]]
