"""A model that was exported with its dropout, stochastic depth or batch norm still training."""

import json
import re
from collections.abc import Iterator, Sequence

from etdb.accuracy.device.state.starts import changed_buffers
from etdb.findings.finding import Finding, Stake, details
from etdb.findings.mistakes.facts import ExportedMethod, inside, located
from etdb.ingest.records.kernels import kernel_family, op_family
from etdb.store import schema as s
from etdb.store.rows import Row, grouped
from etdb.values.literals import parse_shape
from etdb.values.operator_kinds import base_name

_DROPOUT, _ATTENTION, _DEPTH = "Dropout", "Attention dropout", "Stochastic depth"
_NORM, _SLOPE = "Batch norm", "RReLU"
_RANDOM = "so the outputs change at random from call to call"
_EFFECTS = {
    _NORM: "so it uses each batch's own statistics, and not the running ones that it learned"
}
_DRAWS = ("bernoulli", "rand", "rand_like", "uniform")
_MAY_TRAIN = ("dropout", "_norm", "attention", "rrelu", "lstm", "gru", "rnn_", *_DRAWS)
_DROPS = re.compile(r"(^|[._])drop|stochastic_?depth", re.IGNORECASE)
#: Monte Carlo dropout and some speech models ask for it at inference.
_ON_PURPOSE = re.compile(r"\btrain(ing)?\s*=\s*True\b|dropout\w*\(.*,\s*True\s*[,)]")
#: A call of the function, by any of its names, and not of a module such as `self.dropout`.
_FUNCTION = re.compile(r"(?:\bF\.|\bfunctional\.|(?<![\w.]))((?:\w*alpha_)?dropout(?:\dd)?)\(")
_KERNEL, _COUNTER = "native_dropout", "num_batches_tracked"
_EVAL = "Call `model.eval()` before `torch.export.export`."


def training_mode(method: ExportedMethod) -> Iterator[Finding]:
    if method.is_for_training:
        return
    ops = {call.op for call in method.calls}
    suspects = sorted(op for op in ops if any(word in op_family(op) for word in _MAY_TRAIN))
    operators = method.operators_where(s.operator.c.op.in_(suspects)) if suspects else []
    found = [(what, op) for op in operators if (what := _what_trains(method, op))]
    if found:
        yield _from_graph(method, found)
    elif not method.has_graph:
        yield from _from_program(method)
    elif any((row.qualified_name or "").endswith(_COUNTER) for row in method.special_outputs):
        yield from _from_counter(method)


def _what_trains(method: ExportedMethod, operator: Row) -> str | None:
    """Name what the operator does only in training. Each has several forms, by stage."""
    family = op_family(operator.op)
    if _ON_PURPOSE.search(operator.code or ""):
        return None
    given = json.loads(operator.arguments)
    is_training = any(given.get(name) for name in ("train", "training", "use_input_stats"))
    origin = f"{operator.torch_fn} {operator.ancestors}"
    if given.get("dropout_p"):
        return _ATTENTION
    if is_training and (given.get("p") or given.get("dropout")):
        return _ATTENTION if "attention" in origin else _DROPOUT
    # A norm without running statistics uses the batch's in either mode.
    if is_training and given.get("running_mean"):
        return _NORM
    if is_training and "rrelu" in family:
        return _SLOPE
    if family not in _DRAWS:
        return None
    if "dropout" in origin:
        return _DROPOUT
    is_named = _DROPS.search(operator.module) or _DROPS.search(operator.function_name or "")
    if _is_one_for_each_sample(method, operator):
        return _DEPTH if is_named or _is_mask(method, operator) else None
    return _DROPOUT if is_named else None


def _is_one_for_each_sample(method: ExportedMethod, operator: Row) -> bool:
    assert method.graph is not None
    shapes = (parse_shape(value.shape) or () for value in method.graph.results[operator.id])
    return any(set(shape[1:]) == {1} for shape in shapes)


def _is_mask(method: ExportedMethod, operator: Row) -> bool:
    """Return whether the draw becomes zeros and ones, at a fixed rate, that scale a tensor."""
    assert method.graph is not None
    graph, families = method.graph, []
    made = {value.id for value in graph.results[operator.id]}
    for later in method.operators:
        if later.source_id and later.module == operator.module and made & {*graph.reads[later.id]}:
            families.append(op_family(later.op))
            made |= {value.id for value in graph.results[later.id]}
            if families[-1] == "mul":
                is_bernoulli = "bernoulli" in operator.op and len(graph.reads[operator.id]) == 1
                return "floor" in families or (is_bernoulli and "default" not in operator.op)
    return False


def _from_graph(method: ExportedMethod, found: Sequence[tuple[str, Row]]) -> Finding:
    what, first = found[0]
    modules = grouped((op.module, op) for _, op in found)
    words = f"{what}{inside([first])} is in training mode, {_EFFECTS.get(what, _RANDOM)}."
    if len(modules) > 1:
        verb = "layers are" if len(modules) > 2 else "layer is"
        words += f" In {method.name}, {len(modules) - 1:,} more {verb} in training mode too."
    operators = tuple({base_name(op.op): None for _, op in found})
    finding = _finding(method, words, len(found))
    return finding._replace(fix=_fix(found), operators=operators, **located(first))


def _fix(found: Sequence[tuple[str, Row]]) -> str:
    """Add advice for the functions that ignore their module's mode."""
    lines = " ".join(op.code or "" for _, op in found if "training" not in (op.code or ""))
    if "scaled_dot_product_attention(" in lines or "dropout_p" in lines:
        return (
            f"{_EVAL} `scaled_dot_product_attention` ignores the mode, so pass it "
            "`dropout_p=p if self.training else 0.0`."
        )
    if call := _FUNCTION.search(lines):
        return f"{_EVAL} `F.{call[1]}` ignores the mode unless given `training=self.training`."
    return _EVAL


def _from_program(method: ExportedMethod) -> Iterator[Finding]:
    """Export turns a dropout that is switched off into a copy, so this kernel is always on."""
    kernels = (kernel_family(each.kernel) for each in method.instructions if each.kernel)
    if count := sum(kernel == _KERNEL for kernel in kernels):
        words = (
            f"{method.name} calls the dropout kernel, as a model in training mode does, {_RANDOM}. "
            "Load its ETRecord to see in which layer."
        )
        yield _finding(method, words, count)._replace(operators=(_KERNEL,))


def _from_counter(method: ExportedMethod) -> Iterator[Finding]:
    """Quantization folds a batch norm that is in training mode too, and leaves its counter."""
    assert method.graph is not None
    counters = [
        id_ for name, id_ in changed_buffers(method.graph).items() if name.endswith(_COUNTER)
    ]
    for id_ in counters[:1]:
        operator = method.graph.operators.get(method.graph.values[id_].operator_id)
        words = (
            f"{method.name} was exported in training mode: a batch norm"
            f"{inside([operator] if operator else [])} still counts its batches. It was folded, so "
            "its result is right, but any code that tests `self.training` took its training path."
        )
        yield _finding(method, words, len(counters))._replace(stake=Stake.COST, **located(operator))


def _finding(method: ExportedMethod, words: str, count: int) -> Finding:
    return Finding(
        "training_mode",
        words,
        method.name,
        amount=count,
        unit="operators",
        details=details("graph", method.overview.model) if method.has_graph else None,
        fix=_EVAL,
        stake=Stake.WRONG_OUTPUT,
    )
