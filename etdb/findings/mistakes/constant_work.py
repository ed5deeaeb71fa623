"""Instructions that compute the same thing from weights in every call."""

import re
from collections.abc import Iterator

import sqlalchemy as sa

from etdb.findings.finding import Finding, layer
from etdb.findings.mistakes.cost import notable_cost
from etdb.findings.mistakes.facts import ExportedMethod, located
from etdb.ingest.records.kernels import kernel_family
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.numbers import counted

#: A slice may start at a scalar input, and a draw is new each time. Folding a dequantization or an
#: expansion would multiply the file's size.
_NOT_TO_FOLD = re.compile(r"slice|select|narrow|rand|dropout|quantize|expand|repeat|_like$|^copy$")
_BEFORE_LOWERING = (
    "Fold them before lowering, so that a backend sees plain weights: "
    "`exported = constant_prop_pass(exported)`, from `executorch.exir.passes.constant_prop_pass`."
)
_AFTER_LOWERING = (
    "Export with `ExecutorchBackendConfig(do_quant_fusion_and_const_prop=True)`, which stores the "
    "weights already transposed, or delegate these layers."
)


def constant_work(method: ExportedMethod) -> Iterator[Finding]:
    found = list(_constant_instructions(method))
    results = [tensor for instruction in found for tensor in method.writes(instruction)]
    if (cost := notable_cost(method, found, results)) is None:
        return
    largest = max(found, key=lambda each: sum(t.size_bytes or 0 for t in method.writes(each)))
    first = next(iter(method.operators_of(largest)), None)
    # A parametrization, such as a weight norm, is a module inside the layer.
    module = first.module.partition(".parametrizations.")[0] if first else ""
    # Lowering itself adds the transposition of a linear layer's weight.
    is_added = kernel_family(largest.kernel or "") == "permute"
    yield Finding(
        "constant_work",
        f"In every call, {method.name} computes the same results from its weights alone, in "
        f"{counted(len(found), 'instruction')}. They {cost.words}. The largest is from "
        f"{largest.kernel or 'a delegate'}{f' in {layer(module)}' if module else ''}.",
        method.name,
        **located(first, module),
        amount=len(found),
        unit="instructions",
        details=cost.details,
        phase=cost.phase,
        fix=_AFTER_LOWERING if is_added else _BEFORE_LOWERING,
        share_pct=cost.share_pct,
        explains=tuple({op.module: None for each in found for op in method.operators_of(each)}),
    )


def _constant_instructions(method: ExportedMethod) -> Iterator[Row]:
    if method.is_for_training:
        return
    use, planned = s.byte_use.c, s.planned_tensor.c
    # A stored tensor that is planned too is a buffer's first contents.
    is_planned = sa.exists().where(
        planned.program_tensor_id == use.program_tensor_id, planned.size_bytes != 0
    )
    stored = sa.select(use.program_tensor_id).where(
        use.method_id == method.id, use.program_tensor_id.is_not(None), ~is_planned
    )
    constant = set(method.connection.scalars(stored))
    if not constant or not _reads_only(method, stored):
        return
    for instruction in method.instructions:
        reads, writes = method.reads(instruction), method.writes(instruction)
        if (
            reads
            and writes
            and instruction.kind in ("kernel", "delegate")
            and all(tensor.id in constant for tensor in reads)
            and not any(tensor.is_dynamic or tensor.kind == "state" for tensor in writes)
            and not _NOT_TO_FOLD.search(kernel_family(instruction.kernel or ""))
        ):
            constant.update(tensor.id for tensor in writes)
            yield instruction


def _reads_only(method: ExportedMethod, tensor_ids: sa.Select[int]) -> bool:
    """Return whether any instruction reads some of these tensors, and no other."""
    c = s.instruction_tensor.c
    query = sa.select(c.instruction_id).join(s.instruction)
    query = query.where(s.instruction.c.method_id == method.id, ~c.is_written)
    others = sa.func.count().filter(c.program_tensor_id.not_in(tensor_ids))
    query = query.group_by(c.instruction_id).having(others == 0)
    return method.connection.scalar(query.limit(1)) is not None
