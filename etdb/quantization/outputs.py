"""Measure how far a model's outputs are from the float model's."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.errors import NoDataError
from etdb.quantization.rounding import decibels
from etdb.store.rows import Row
from etdb.values.literals import parse_shape

#: Operators that only move, select or convert the values of their first operand.
_MOVING = (
    *("quantize", "view", "reshape", "flatten", "squeeze", "clone", "_to_", "aten.to.", "alias"),
    *("contiguous", "slice", "select", "dropout", "detach"),
)
_LINEAR = ("aten.linear", "aten.addmm", "aten.mm", "aten.matmul")
#: A score this low, or the lowest of its type, is masked out. It would dwarf the others.
_MASKED = -1e9


class ModelOutput(NamedTuple):
    name: str
    value: Row
    #: "logits" or "probabilities" if its last axis plausibly ranks classes.
    scores: str | None = None

    @property
    def is_float(self) -> bool:
        return "float" in (self.value.dtype or "")


def compared_outputs(graph: StoredGraph, returned: Sequence[Row]) -> list[ModelOutput]:
    """Return the graph's tensor outputs. If all are integers, add the floats behind them."""
    values = [graph.values.get(row.returned_id) for row in returned]
    outputs = [
        ModelOutput(str(position), value, _scores(graph, value))
        for position, value in enumerate(values)
        if value is not None and value.shape is not None
    ]
    if not any(output.is_float for output in outputs):
        for output in list(outputs):
            for reader, value in _sources(graph, output.value):
                if "float" in (value.dtype or ""):
                    name = f"{output.name} before {reader.op.split('.')[1]}"
                    outputs.append(ModelOutput(name, value, _scores(graph, value)))
                    break
    if not any(output.is_float for output in outputs):
        raise NoDataError("the graph has no float output whose error could be measured")
    return outputs


def _sources(graph: StoredGraph, value: Row) -> Iterator[tuple[Row, Row]]:
    """Walk back from a value, yielding each operator with its first operand."""
    while value.operator_id is not None and graph.reads[value.operator_id]:
        operator = graph.operators[value.operator_id]
        value = graph.values[graph.reads[operator.id][0]]
        yield operator, value


def _scores(graph: StoredGraph, value: Row) -> str | None:
    """Say whether a value ranks classes, by its shape and the operator that computes it."""
    shape = parse_shape(value.shape) or ()
    if "float" not in (value.dtype or "") or not 1 <= len(shape) <= 3 or shape[-1] == 1:
        return None
    ops = (operator.op for operator, _ in _sources(graph, value))
    op = next((op for op in ops if not any(word in op for word in _MOVING)), "")
    if "softmax" in op:
        return "logits" if "log_softmax" in op else "probabilities"
    is_classifier = op.startswith(_LINEAR) or ("aten.conv" in op and len(shape) == 2)
    return "logits" if is_classifier else None


def _is_compared(exact: torch.Tensor) -> torch.Tensor:
    """Return where the float model's output is neither masked, infinite nor NaN."""
    if not exact.is_floating_point():
        return torch.ones_like(exact, dtype=torch.bool)
    return exact.isfinite() & (exact > max(_MASKED, torch.finfo(exact.dtype).min))


def difference(output: ModelOutput, actual: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    """Return `actual - exact`, with zeros where the float model's value is masked or NaN."""
    if actual.shape != exact.shape:
        raise NoDataError(
            f"output {output.name} cannot be compared: quantization changes its shape from "
            f"{list(exact.shape)} to {list(actual.shape)}"
        )
    error = torch.where(_is_compared(exact), actual.double() - exact.double(), 0)
    if not error.isfinite().all():
        raise NoDataError(f"quantization makes output {output.name} infinite or NaN")
    return error


class OutputError:
    """Running sums of one output's error."""

    def __init__(self, output: ModelOutput) -> None:
        self.output = output
        self.signal = self.noise = 0.0
        self.element_count = self.nan_count = 0
        self._rows = self._agreeing = 0
        self._divergence = 0.0

    def add(self, actual: torch.Tensor, exact: torch.Tensor) -> None:
        self.noise += float(difference(self.output, actual, exact).square().sum())
        self.signal += float(torch.where(_is_compared(exact), exact.double(), 0).square().sum())
        self.nan_count += int(torch.count_nonzero(exact.isnan()))
        self.element_count += exact.numel()
        if self.output.scores and exact.numel():
            wanted, got = (self._log_probabilities(each) for each in (exact, actual))
            self._divergence += float((wanted.exp() * (wanted - got)).nansum())
            has_top = ~exact.isnan().any(-1)
            actual, exact = actual.argmax(-1)[has_top], exact.argmax(-1)[has_top]
        if self.output.scores or not self.output.is_float:
            self._rows += exact.numel()
            self._agreeing += int(torch.count_nonzero(actual == exact))

    def _log_probabilities(self, scores: torch.Tensor) -> torch.Tensor:
        if self.output.scores == "probabilities":
            scores = scores.double().clamp_min(torch.finfo(torch.float32).tiny).log()
        return scores.double().log_softmax(-1)

    @property
    def relative_error(self) -> float | None:
        """The L2 norm of the error over that of the float output; None for integers or zeros."""
        is_defined = self.output.is_float and self.signal > 0
        return math.sqrt(self.noise / self.signal) if is_defined else None

    @property
    def sqnr_db(self) -> float | None:
        return None if self.relative_error is None else decibels(self.signal, self.noise)

    @property
    def agreement_pct(self) -> float | None:
        """How often the top class is the float model's; for integers, how many are equal."""
        return 100 * self._agreeing / self._rows if self._rows else None

    @property
    def kl_divergence(self) -> float | None:
        """The mean KL(float || quantized) of a row of scores, in nats."""
        return self._divergence / self._rows if self.output.scores and self._rows else None


class Errors:
    """Running sums of every output's error."""

    def __init__(self, outputs: Sequence[ModelOutput]) -> None:
        self.outputs = [OutputError(output) for output in outputs]

    def add(self, actual: Sequence[Any], exact: Sequence[Any]) -> None:
        for sums, *pair in zip(self.outputs, actual, exact, strict=True):
            sums.add(*pair)

    @property
    def relative_error(self) -> float:
        """The root mean square of the outputs' relative errors, so that each counts alike."""
        squares = [e**2 for each in self.outputs if (e := each.relative_error) is not None]
        if not squares:
            raise NoDataError("the float model's outputs are all zero or NaN on these inputs")
        return math.sqrt(sum(squares) / len(squares))

    def weights(self) -> list[float]:
        """Return the factors on each output's squared error that make the outputs count alike."""
        signals = [each.signal if each.output.is_float else 0 for each in self.outputs]
        return [max(signals) / signal if signal else 0 for signal in signals]
