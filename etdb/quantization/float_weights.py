"""Find the float values of quantized weights, and check that they round to the stored integers."""

import json
from collections.abc import Callable, Collection, Iterator
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple

import torch

from etdb.accuracy.device import evaluate as ev
from etdb.ingest.records.graph import GraphNode
from etdb.quantization.rounding import HALF_STEP, Rounded
from etdb.quantization.stage import Stage
from etdb.store.rows import Row, grouped
from etdb.values.literals import parse_sizes

#: The share of a weight's elements that may round differently, as after arithmetic in bfloat16.
_MAX_MISROUNDED = 1e-3
_RELATIVE_SLACK = 2**-8
#: How far a weight may be from its quantized form because its extremes were clipped.
_MAX_CLIPPING_ERROR = 0.25
_SAMPLE = 4096


class Fit(IntEnum):
    NONE = 0
    #: Within a step on average, as after GPTQ or a little more training.
    NEAR = 1
    EXACT = 2


class _Candidate(NamedTuple):
    name: str
    read: Callable[[], torch.Tensor]


class FloatWeights:
    """A stage's float weights, each also with the batch norm that follows it folded in."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        plain = (
            (parse_sizes(row.shape), _Candidate(name, partial(stage.weight, name)))
            for name, row in stage.tensors.items()
            if "float" in row.dtype and row.blob_id is not None
        )
        self._by_shape = grouped([*self._folded(), *plain])

    def find(self, rounded: Rounded) -> tuple[Fit, torch.Tensor | None]:
        """Return the weight of the quantizer's name, or else the only other one that fits."""
        name, candidates = rounded.site.quantizer.name, self._by_shape[tuple(rounded.values.shape)]
        near = None
        for tensor in (each.read() for each in candidates if each.name == name):
            found = fit(tensor, rounded)
            if found == Fit.EXACT:
                return found, tensor
            near = tensor if found else near
        if near is not None:
            return Fit.NEAR, near
        others = (each.read() for each in candidates if each.name != name)
        fitting = [t for t in others if _starts_alike(t, rounded) and fit(t, rounded) == Fit.EXACT]
        if fitting and all(torch.equal(fitting[0], tensor) for tensor in fitting):
            return Fit.EXACT, fitting[0]
        return Fit.NONE, None

    def add_computed(self, shapes: Collection[tuple[int, ...]]) -> None:
        """Add the tensors of these shapes that the graph computes from weights alone.

        Quantizing folds them into constants, such as the rows of a position embedding. It also
        makes a constant of a number that is an operand, as in `x * 0.125`.
        """

        def keep(node: GraphNode, results: list[Any]) -> list[Any]:
            for tensor in filter(ev.is_tensor, results):
                if tensor.is_floating_point() and tuple(tensor.shape) in shapes:
                    self._by_shape[tuple(tensor.shape)].append(_Candidate("", tensor.detach))
            return results

        graph = self._stage.stored.graph
        for node in graph.all_nodes():
            if isinstance(number := node.arguments.get("other"), int | float):
                self._by_shape[()].append(_Candidate("", torch.tensor(float(number)).detach))
        unknown = [ev.Unknown("it is an input")] * len(graph.values)
        ev.evaluate(graph, self._stage.arguments(unknown, graph.values), keep)

    def _folded(self) -> Iterator[tuple[tuple[int, ...] | None, _Candidate]]:
        graph = self._stage.stored
        for norm in (op for op in graph.operators.values() if "batch_norm" in op.op):
            layer = graph.operators.get(graph.values[graph.reads[norm.id][0]].operator_id)
            if layer is None:
                continue
            own, of_layer = self._weight_names(norm), self._weight_names(layer)
            if "weight" not in of_layer or not {"running_mean", "running_var"} <= own.keys():
                continue
            fold = _Fold(self._stage, own, json.loads(norm.arguments).get("eps", 0))
            name, bias = of_layer["weight"], of_layer.get("bias")
            shape = parse_sizes(self._stage.tensors[name].shape) or ()
            channels = parse_sizes(self._stage.tensors[own["running_var"]].shape)
            # A transposed convolution has its output channels second.
            axis = int("transpose" in layer.op or json.loads(layer.arguments).get("transposed", 0))
            if shape[axis : axis + 1] == channels:
                yield shape, _Candidate(name, cache(partial(fold.weight, name, axis)))
            yield channels, _Candidate(bias or f"{name}_bias", cache(partial(fold.bias, bias)))

    def _weight_names(self, operator: Row) -> dict[str, str]:
        """Return the names of the stored weights that an operator reads, by argument."""
        graph = self._stage.stored
        read = {graph.values[id_].name: graph.values[id_] for id_ in graph.reads[operator.id]}
        return {
            argument: value.qualified_name
            for argument, stored in json.loads(operator.arguments).items()
            if isinstance(stored, dict) and (value := read.get(stored.get("value")))
            if value.qualified_name in self._stage.tensors
        }


class _Fold(NamedTuple):
    """Folds a batch norm into the layer before it."""

    stage: Stage
    names: dict[str, str]
    eps: float

    def _parameter(self, argument: str, default: float = 0) -> torch.Tensor:
        name = self.names.get(argument)
        return torch.as_tensor(default if name is None else self.stage.weight(name))

    def _gain(self) -> torch.Tensor:
        return self._parameter("weight", 1) * torch.rsqrt(self._parameter("running_var") + self.eps)

    def weight(self, name: str, axis: int) -> torch.Tensor:
        weight: torch.Tensor = self.stage.weight(name)
        return weight * self._gain().reshape(-1, *[1] * (weight.ndim - axis - 1))

    def bias(self, name: str | None) -> torch.Tensor:
        centred = torch.as_tensor(self.stage.weight(name) if name else 0)
        return (centred - self._parameter("running_mean")) * self._gain() + self._parameter("bias")


def _starts_alike(tensor: torch.Tensor, rounded: Rounded) -> bool:
    """Reject most wrong candidates without a pass over all their elements."""
    exact, stored = (each.flatten()[:_SAMPLE].float() for each in (tensor, rounded.values))
    return bool((exact - stored).abs().median() <= rounded.steps.max())


def fit(tensor: torch.Tensor, rounded: Rounded) -> Fit:
    """Return how well a float tensor explains a quantized one."""
    exact, stored = rounded.by_scale(tensor).float(), rounded.by_scale(rounded.values).float()
    steps, error = rounded.steps, exact - stored
    distance = float(error.norm())
    is_near = distance <= float(steps.norm()) * exact.shape[1] ** 0.5
    if not (is_near or distance <= _MAX_CLIPPING_ERROR * float(stored.norm())):
        return Fit.NONE
    if (error.abs_().amax(1, keepdim=True) <= HALF_STEP * steps).all():
        return Fit.EXACT
    clipped = exact.clamp(stored.amin(1, keepdim=True), stored.amax(1, keepdim=True))
    excess = clipped.sub_(stored).abs_().sub_(stored.abs(), alpha=_RELATIVE_SLACK)
    if torch.count_nonzero(excess > HALF_STEP * steps) <= _MAX_MISROUNDED * exact.numel():
        return Fit.EXACT
    return Fit.NEAR if is_near else Fit.NONE
