"""Find the loops that export unrolled, in a method's graph or, without one, in its program."""

import json
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from etdb.accuracy.device.flow import is_conversion
from etdb.findings.mistakes.facts import ExportedMethod
from etdb.store import schema as s
from etdb.store.rows import Row, grouped, quick_rows
from etdb.values.literals import parse_shape

#: Fewer steps than this are not worth a loop.
_LEAST_STEPS = 8
#: A stretch with this many weights that are each used once is a stack of layers.
_LAYER_WEIGHTS = _LEAST_STEPS // 2
_RNNS = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "RNN", "rnn_relu": "RNN"}


class UnrolledLoop(NamedTuple):
    #: LSTM, GRU or RNN; None for any other loop.
    rnn: str | None
    steps: int | None
    #: Empty without the graph.
    operators: Sequence[Row]
    instructions: Sequence[Row]
    #: Its operations, and all the method's.
    size: int
    total: int


class _Stretch(NamedTuple):
    first: int
    last: int
    steps: list[int]


def unrolled_loops(method: ExportedMethod) -> Iterator[UnrolledLoop]:
    return _in_graph(method) if method.has_graph else _in_program(method)


def _in_graph(method: ExportedMethod) -> Iterator[UnrolledLoop]:
    """A loop's line is called again and again from one place, in one module."""
    calls = grouped((op.torch_fn, n) for n, op in enumerate(method.calls) if op.torch_fn)
    repeats = grouped(
        ((op.module, op.source_id, call.partition(";")[2]), own)
        for call, own in calls.items()
        if (op := method.calls[own[0]]).source_id and not is_conversion(op)
    )
    stretches = [
        _Stretch(own[0][0], own[-1][-1], [len(own)])
        for own in repeats.values()
        if len(own) >= _LEAST_STEPS
    ]
    weights = list(_weight_reads(method)) if stretches else []
    stretches = [each for each in stretches if not _is_stack(each, weights)]
    stretches += [_Stretch(own[0], own[-1], []) for call, own in calls.items() if _rnn(call)]
    for stretch in _merged(stretches):
        own = list(method.operators)[stretch.first : stretch.last + 1]
        rnn = None if stretch.steps else next(filter(None, (_rnn(op.torch_fn) for op in own)))
        steps = _rnn_steps(method, own[0]) if rnn else _steps(stretch)
        ids = {op.id for op in own}
        instructions = [
            each
            for each in method.instructions
            if _is_mostly([op.id in ids for op in method.operators_of(each)])
        ]
        if steps is None or steps >= _LEAST_STEPS:
            yield UnrolledLoop(rnn, steps, own, instructions, len(own), len(method.calls))


def _rnn(torch_fn: str | None) -> str | None:
    """Name the recurrent layer that a call such as `lstm_1;builtin_function_or_method.lstm` is."""
    return _RNNS.get((torch_fn or "").partition(";")[0].rpartition("_")[0].partition(".")[0])


def _rnn_steps(method: ExportedMethod, operator: Row) -> int | None:
    """Return the length of a recurrent layer's sequence, from a stage at which it is one node."""
    o, text = s.operator.c, s.operator_text.c
    query = (
        sa.select(text.arguments, s.value.c.shape)
        .select_from(s.operator.join(s.operator_text))
        .join(s.value, s.value.c.operator_id == o.id)
        .where(o.stage_id.in_(method.stage_ids), o.op.in_([f"aten.{n}.input" for n in _RNNS]))
        .where(o.module == operator.module, s.value.c.position == 0)
    )
    for arguments, shape in method.connection.execute(query.order_by(o.id)):
        axis = int(bool(json.loads(arguments).get("batch_first")))
        return next((n for n in (parse_shape(shape) or ())[axis:][:1] if isinstance(n, int)), None)
    return None


def _weight_reads(method: ExportedMethod) -> Iterator[list[int]]:
    """Yield the places at which each matrix of weights is read, also through a dequantization."""
    assert method.graph is not None
    graph = method.graph
    weights = (v for v in graph.top_level("parameter", "buffer") if _is_matrix(v.shape))
    same = {value.id: value.id for value in weights}
    places = []
    for number, operator in enumerate(method.operators):
        for weight in (same[id_] for id_ in graph.reads[operator.id] if id_ in same):
            if is_conversion(operator):
                same.update((value.id, weight) for value in graph.results[operator.id])
            else:
                places.append((weight, number))
    yield from grouped(places).values()


def _in_program(method: ExportedMethod) -> Iterator[UnrolledLoop]:
    """A loop reads one matrix of weights again and again."""
    use, op = s.byte_use.c, s.backend_op.c
    counts = sa.select(op.delegate_id, sa.func.count()).join(s.delegate)
    counts = counts.where(s.delegate.c.method_id == method.id).group_by(op.delegate_id)
    sizes = {row[0]: row[1] for row in method.connection.execute(counts)}
    query = sa.select(s.byte_use).where(use.method_id == method.id, use.role != "scales")
    uses = [row for row in quick_rows(method.connection, query) if _is_matrix(row.shape)]
    in_blobs = grouped((row.delegate_id, row) for row in uses if row.delegate_id)
    tensors = {row.program_tensor_id for row in uses} - {tensor.id for tensor in method.planned}
    # Each of a delegate's operations is numbered, like each kernel call.
    owners: list[Row] = []
    places: list[tuple[Hashable, int]] = []
    for instruction in method.instructions:
        places += ((t.id, len(owners)) for t in method.reads(instruction) if t.id in tensors)
        for row in in_blobs[instruction.delegate_id]:
            key = row.sha256 or row.data_key or (row.byte_range_id,)
            places.append((key, len(owners) + (row.backend_op_position or 0)))
        owners += [instruction] * sizes.get(instruction.delegate_id, 1)
    weights = [sorted(set(own)) for own in grouped(places).values()]
    stretches = (
        _Stretch(own[0], own[-1], [len(own)]) for own in weights if len(own) >= _LEAST_STEPS
    )
    for stretch in _merged([each for each in stretches if not _is_stack(each, weights)]):
        own = owners[stretch.first : stretch.last + 1]
        instructions = list(dict.fromkeys(own))
        yield UnrolledLoop(None, _steps(stretch), (), instructions, len(own), len(owners))


def _is_stack(stretch: _Stretch, weights: Iterable[Sequence[int]]) -> bool:
    once = (places[0] for places in weights if len(places) == 1)
    return sum(stretch.first <= place <= stretch.last for place in once) >= _LAYER_WEIGHTS


def _merged(stretches: Iterable[_Stretch]) -> list[_Stretch]:
    """Join the stretches that overlap, as those of one loop's lines do."""
    merged: list[_Stretch] = []
    for each in sorted(stretches):
        if merged and each.first <= merged[-1].last:
            earlier = merged.pop()
            each = _Stretch(earlier.first, max(earlier.last, each.last), earlier.steps + each.steps)
        merged.append(each)
    return merged


def _steps(stretch: _Stretch) -> int:
    """A line may make the same call several times in a step."""
    shared = math.gcd(*stretch.steps)
    return shared if shared >= _LEAST_STEPS else Counter(stretch.steps).most_common(1)[0][0]


def _is_matrix(shape: str | None) -> bool:
    return sum(size != 1 for size in parse_shape(shape) or ()) > 1


def _is_mostly(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
