"""Infer why a fallback was left on the CPU, where no log says.

The rules are tried in order. `benchmarks/evidence/inferred_reasons.py` measures how often each is
right.
"""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from etdb.ingest.backends.partitioners import partitioner_of
from etdb.ingest.link.derived.reasons.grouping import Cause
from etdb.ingest.link.derived.reasons.nodes import LinkedGraph, NodeValue
from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.text.words import joined
from etdb.values.operator_kinds import CUSTOM, base_name, is_conversion

_LAYOUT_CHANGES = ("_clone_dim_order", "_to_dim_order_copy", "clone")
_T = TypeVar("_T")


class Inference(NamedTuple):
    cause: str  # As in the column `inferred_cause`.
    words: str


def infer_refusals(graph: LinkedGraph, operators: Iterable[Row]) -> dict[int, Inference]:
    """Return the likeliest reason for each of these fallbacks that has one of its own, by id."""
    judge = _Judge(graph)
    return {op.id: found for op in operators if (found := judge.likeliest(op))}


def infer_service(conversion: Row, cause: Cause) -> Inference | None:
    """Say what a quantize or dequantize serves: a fallback, or the model's input or output."""
    if cause.is_boundary:
        is_output = base_name(conversion.op).startswith("de")
        what = "dequantizes the model's output" if is_output else "quantizes the model's input"
        return Inference("boundary", f"it {what}")
    if is_conversion(cause.root.op):
        return None
    return Inference("fallback", f"it converts for {cause.root.op}, which is on the CPU")


class _Judge:
    """The rules. Each returns an inference about one fallback, or None."""

    def __init__(self, graph: LinkedGraph) -> None:
        self._graph = graph
        # Of several partitioners, each would have to refuse it.
        backend, *others = graph.backends or [""]
        self._partitioner = None if others else partitioner_of(backend)
        self._seen: dict[tuple[str, str], set[Any]] = {}

    def likeliest(self, op: Row) -> Inference | None:
        if op.op.startswith("higher_order.") or is_conversion(op.op):
            return None
        if not self._graph.backends:
            return self._missed_by_library(op)
        rules = (self._in_a_branch, self._unsupported, self._wrong_dtype, self._by_namesakes)
        return next(filter(None, (rule(op) for rule in rules)), None)

    def _missed_by_library(self, op: Row) -> Inference | None:
        """Explain a fallback among optimised kernels, which take channels-last integers."""
        if base_name(op.op) in _LAYOUT_CHANGES and len(self._graph.dtypes(op)) == 1:
            return Inference("type", "no optimised kernel takes a copy or a change of layout")
        if self._is_float(op):
            return Inference("not_quantized", "it is not quantized")
        if any(each.op_kind == CUSTOM for each in self._graph.by_type[op.op]):
            return None
        return Inference("type", "no operator of its type has an optimised kernel")

    def _in_a_branch(self, op: Row) -> Inference | None:
        known = self._partitioner
        if known is None or not known.skips_branches or not op.branch:
            return None
        return Inference("argument", f"{known.title} does not look inside control flow")

    def _unsupported(self, op: Row) -> Inference | None:
        """Go by the partitioner's list of operators, unless this model shows that it has grown."""
        known = self._partitioner
        if known is None or known.may_take(op.op) or self._namesakes(op):
            return None
        if whole := self._graph.decomposed_from(op):
            words = f"{known.title} refused the {whole.op} that it was made from"
            return Inference("argument", words)
        ancestors = [each.op for each in self._graph.ancestors(op)]
        words = f"{known.title} does not support this operator"
        if ancestors and base_name(ancestors[-1]) not in base_name(op.op):
            words += f", which comes from {base_name(ancestors[-1])}"
        return Inference("type", words)

    def _wrong_dtype(self, op: Row) -> Inference | None:
        known = self._partitioner
        if known is None or known.dtypes is None:
            return None
        if self._graph.takes_number(op):
            return Inference("dtype", f"{known.title} takes no number that is computed at run time")
        if wrong := self._new_dtypes(op) - known.dtypes:
            return Inference("dtype", f"{known.title} does not take {joined(sorted(wrong))}")
        return None

    def _by_namesakes(self, op: Row) -> Inference | None:
        """Find how it differs from every delegated operator of its type."""
        if not self._namesakes(op):
            return self._without_namesakes(op)
        others = "every delegated operator of its type"
        if new := self._new_dtypes(op):
            return Inference("dtype", f"it has {joined(sorted(new))}, unlike {others}")
        takes_floats = self._partitioner and self._partitioner.dtypes
        if not takes_floats and self._is_alone_in(op, self._is_float):
            return Inference("not_quantized", f"it is not quantized, unlike {others}")
        if self._is_alone_in(op, self._is_dynamic):
            return Inference("dynamic_shape", f"its shape is dynamic, unlike that of {others}")
        if self._is_alone_in(op, self._computes_its_weight):
            return Inference("argument", f"its weight is no constant, unlike that of {others}")
        usual, *more = self._among(op, self._settings)
        if not more and (own := self._settings(op) - usual):
            return Inference("argument", f"it has {joined(sorted(own))}, unlike {others}")
        if (rank := self._rank(op)) > max(self._among(op, self._rank)):
            return Inference("rank", f"it has {counted(rank, 'dimension')}, more than {others}")
        return None

    def _without_namesakes(self, op: Row) -> Inference | None:
        known = self._partitioner
        if known and known.supported_ops:
            limits = "some arguments, shapes, dtypes and partitioner options"
            return Inference("argument", f"{known.title} takes this operator only with {limits}")
        return Inference("type", "no operator of its type is delegated, so it may be unsupported")

    def _namesakes(self, op: Row) -> list[Row]:
        return self._delegated.get(op.op, [])

    @cached_property
    def _delegated(self) -> dict[str, list[Row]]:
        return {op: [o for o in own if o.is_delegated] for op, own in self._graph.by_type.items()}

    def _among(self, op: Row, feature: Callable[[Row], _T]) -> set[_T]:
        """Return the values that a feature has among the operator's delegated namesakes."""
        key = op.op, feature.__name__
        if key not in self._seen:
            self._seen[key] = set(map(feature, self._namesakes(op)))
        return self._seen[key]

    def _is_alone_in(self, op: Row, test: Callable[[Row], bool]) -> bool:
        return test(op) and self._among(op, test) == {False}

    def _tensors(self, op: Row) -> list[NodeValue]:
        values = [*self._graph.operands(op), *self._graph.results(op)]
        return [each for each in values if each.shape is not None]

    def _new_dtypes(self, op: Row) -> frozenset[str]:
        """Return its dtypes that no delegated namesake has."""
        return self._graph.dtypes(op).difference(*self._among(op, self._graph.dtypes))

    def _is_float(self, op: Row) -> bool:
        return "float" in (op.precision or "")

    def _is_dynamic(self, op: Row) -> bool:
        return any(isinstance(size, str) for each in self._tensors(op) for size in each.sizes)

    def _rank(self, op: Row) -> int:
        return max((len(each.sizes) for each in self._tensors(op)), default=0)

    def _computes_its_weight(self, op: Row) -> bool:
        return any(v.argument == "weight" and not v.is_stored for v in self._graph.operands(op))

    def _settings(self, op: Row) -> frozenset[str]:
        """Return its arguments that are single numbers, flags or words, as `name=value`."""
        return frozenset(
            f"{name}={json.dumps(value)}"
            for name, value in self._graph.arguments(op).items()
            if isinstance(value, int | float | str)
        )
