"""Operators that compute in float64, usually because of one tensor that came from NumPy."""

from collections.abc import Iterator, Sequence

from etdb.findings.finding import Finding
from etdb.findings.mistakes.cost import notable_cost
from etdb.findings.mistakes.facts import ExportedMethod, inside, located
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.text.numbers import counted

_DOUBLE = "float64"
_WHY = "NumPy's arrays are float64 unless told otherwise, and one such tensor widens all after it."


def float64(method: ExportedMethod) -> Iterator[Finding]:
    if not method.tensors_where(s.program_tensor.c.dtype == _DOUBLE):
        return
    written = {
        instruction: results
        for instruction in method.instructions
        # Dynamic quantization keeps its scales in float64.
        if "qparams" not in (instruction.kernel or "")
        and (results := [t for t in method.writes(instruction) if t.dtype == _DOUBLE])
    }
    cost = notable_cost(method, list(written), [t for own in written.values() for t in own])
    if cost is None:
        return
    operators = [op for instruction in written for op in method.operators_of(instruction)]
    origin, first, change = _origin(method, operators)
    yield Finding(
        "float64",
        f"{method.name} computes in float64{origin}. The results of "
        f"{counted(len(written), 'instruction')} are twice as large as in float32, and "
        f"{cost.words}.",
        method.name,
        **located(first),
        amount=len(written),
        unit="instructions",
        details=cost.details,
        phase=cost.phase,
        fix=f"{change} {_WHY}",
        share_pct=cost.share_pct,
        explains=tuple(dict.fromkeys(op.module for op in operators if op.module)),
    )


def _origin(method: ExportedMethod, operators: Sequence[Row]) -> tuple[str, Row | None, str]:
    """Return where float64 comes from in words, the operator there, and what to change."""
    first = next(iter(operators), None)
    for tensor in method.inputs:
        if tensor.dtype == _DOUBLE:
            change = "Export with `.float()` on the example input, and on the model."
            return f", since {method.input_name(tensor)} is float64", first, change
    for operator in operators:
        assert method.graph is not None
        for value in (method.graph.values[id_] for id_ in method.graph.reads[operator.id]):
            # A tensor without dimensions widens nothing.
            if value.dtype == _DOUBLE and value.qualified_name and value.shape != "[]":
                change = f"Call `.float()` on {value.qualified_name} where it is made."
                return (
                    f", since the {value.kind} {value.qualified_name} is float64",
                    operator,
                    change,
                )
    where = f", first{inside(operators[:1])}" if inside(operators[:1]) else ""
    return where, first, "Use `torch.float32` or `.float()` where the first such tensor is made."
