"""Divide the outputs' error among the quantizers.

The quantized model is the float model with each quantizer's rounding error added to its tensor.
Scaling all those errors by t, from 0 to 1, leads from one model to the other. The gradient along
that path says how much of the outputs' change each error brings about (integrated gradients), and
one backward pass gives it for every quantizer. The parts must add up to the measured change. Where
they do not, the path is sampled more finely, and failing that each quantizer is measured in turn.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from etdb.errors import is_out_of_memory
from etdb.quantization.outputs import Errors, difference
from etdb.quantization.rounding import TensorError
from etdb.quantization.simulator import Edge, Simulator
from etdb.quantization.sites import QuantizerSite
from etdb.quantization.stage import UnknownValueError

#: How many points of the path are sampled, at each attempt.
_POINTS = (1, 3, 8)
#: By how much the parts may miss the squared error.
_MAX_GAP = 0.25
#: With so few numbers in the outputs, errors cancel by chance. Each number then gets its own
#: backward pass, which gives the size of a quantizer's effect whatever its sign.
_FEW_ELEMENTS = 4


@dataclass(frozen=True)
class Harm:
    errors: Errors
    #: Each quantizer's share of the squared error, by id. They add up to 1, or are all 0.
    shares: dict[int, float]
    #: Whether gradients gave the shares. If not, each quantizer was switched on in turn.
    is_from_gradients: bool

    @property
    def error(self) -> float:
        return self.errors.relative_error


def harm(
    simulator: Simulator,
    off: Collection[int] = (),
    bypassed: Collection[Edge] = (),
    sums: dict[int, TensorError] | None = None,
) -> Harm:
    """Rank the quantizers that are not `off`. What each does to its own tensor goes to `sums`."""
    ids = [id_ for id_ in simulator.quantizers if id_ not in off]
    path = _Interpolation(simulator, ids, off, bypassed)
    errors, parts = Errors(simulator.outputs), np.zeros(len(ids))
    gap = total = 0.0
    for number, case in simulator.cases("Ranking quantizers"):
        exact, actual = simulator.reference(number, case, sums), path.record(case)
        errors.add(actual, exact)
        own, own_gap, own_total = path.attribute(case, actual, exact, errors.weights())
        parts, gap, total = parts + own, gap + own_gap, total + own_total
    is_explained = gap <= _MAX_GAP * total
    if not is_explained:
        parts = _in_turn(simulator, ids, bypassed, errors.weights())
    parts = parts.clip(min=0)  # A negative part happens to undo some of the others.
    shares = parts / (parts.sum() or 1)
    return Harm(errors, dict(zip(ids, shares.tolist(), strict=True)), is_explained)


def _in_turn(
    simulator: Simulator, ids: list[int], bypassed: Collection[Edge], weights: Sequence[float]
) -> Any:
    """Switch the quantizers on one after another, and sum how far each moves the outputs."""
    parts = np.zeros(len(ids))
    for number, case in simulator.cases("Measuring each quantizer"):
        before, off = simulator.reference(number, case), set(simulator.quantizers)
        for index, id_ in enumerate(ids):
            off.remove(id_)
            after = simulator.evaluate(case, off, bypassed)
            for weight, output, *pair in zip(
                weights, simulator.outputs, after, before, strict=True
            ):
                parts[index] += weight * float(difference(output, *pair).square().sum())
            before = after
    return parts


class _Probe(torch.autograd.Function):
    """Pass a tensor on. The gradient of `knob` is that of adding `error()` to the tensor."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, knob: torch.Tensor, error: Any) -> torch.Tensor:
        ctx.error = error
        return tensor.view_as(tensor)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[Any, ...]:
        [gradient] = gradients
        return gradient, torch.dot(gradient.flatten().float(), ctx.error().flatten().float()), None


_probe: Callable[..., torch.Tensor] = _Probe.apply


class _Interpolation:
    """The models between the float one and the quantized one, for one case at a time."""

    def __init__(
        self, simulator: Simulator, ids: list[int], off: Collection[int], bypassed: Collection[Edge]
    ) -> None:
        self._simulator, self._off, self._bypassed = simulator, off, bypassed
        self._knobs = {id_: torch.zeros((), requires_grad=True) for id_ in ids}
        #: Each activation's rounding error in the quantized model, each time that it is computed.
        self._errors: dict[QuantizerSite, list[torch.Tensor]] = defaultdict(list)
        self._blended_at, self._blended = 0.0, dict[QuantizerSite, torch.Tensor]()

    def record(self, case: Sequence[Any]) -> list[Any]:
        """Return the quantized model's outputs, and keep its rounding errors."""
        self._errors.clear()

        def keep_error(site: QuantizerSite, operands: Sequence[Any]) -> torch.Tensor:
            rounded = self._simulator.quantize(site, operands)
            if not site.is_stored:
                self._errors[site].append((rounded - operands[0]).nan_to_num_(0, 0, 0))
            return rounded

        return self._simulator.evaluate(case, self._off, self._bypassed, keep_error)

    def attribute(
        self, case: Sequence[Any], actual: list[Any], exact: list[Any], weights: list[float]
    ) -> tuple[Any, float, float]:
        """Return each quantizer's part, by how much the parts miss the squared error, and that."""
        factors = {index: weight**0.5 for index, weight in enumerate(weights) if weight}
        outputs = self._simulator.outputs
        changes = [difference(outputs[i], actual[i], exact[i]) * f for i, f in factors.items()]
        change = torch.cat([each.flatten() for each in changes] or [torch.zeros(0)])
        total = float(change.square().sum())
        parts, gap = np.zeros(len(self._knobs)), total
        if not total:
            return parts, gap, total
        is_few = len(change) <= _FEW_ELEMENTS
        directions = torch.eye(len(change)).double() if is_few else change[None] / total**0.5
        lengths = (directions @ change).numpy()
        for count in _POINTS:
            try:
                effects = self._integrate(case, count, factors, directions)
            except (UnknownValueError, RuntimeError) as error:
                if is_out_of_memory(error):
                    raise
                break  # An operator has no gradient, or shapes or branches change along the path.
            if not np.isfinite(effects).all():
                break
            parts = np.square(effects).sum(0) if is_few else lengths @ effects
            gap = abs(float((lengths @ effects).sum()) - total)
            if gap <= _MAX_GAP * total:
                break
        return parts, gap, total

    def _integrate(
        self, case: Sequence[Any], count: int, factors: dict[int, float], directions: torch.Tensor
    ) -> Any:
        """Return how far each quantizer moves the outputs in each direction, by Gauss's rule."""
        effects = np.zeros((len(directions), len(self._knobs)))
        knobs = list(self._knobs.values())
        points, weights = np.polynomial.legendre.leggauss(count)
        for t, weight in zip((points + 1) / 2, weights / 2, strict=True):
            with torch.enable_grad():
                outputs = self._evaluate_at(case, float(t))
                joined = torch.cat([outputs[i].flatten().double() * f for i, f in factors.items()])
                lengths = (directions @ joined.nan_to_num(0, 0, 0)).unbind()
            for row, length in enumerate(lengths):
                is_last = length is lengths[-1]
                gradients = torch.autograd.grad(
                    length, knobs, retain_graph=not is_last, allow_unused=True
                )
                effects[row] += [0 if each is None else weight * float(each) for each in gradients]
        return effects

    def _evaluate_at(self, case: Sequence[Any], t: float) -> list[Any]:
        simulator, passes = self._simulator, Counter[QuantizerSite]()
        if t != self._blended_at:
            self._blended_at, self._blended = t, {}

        def add_error(site: QuantizerSite, operands: Sequence[Any]) -> Any:
            exact, knob = simulator.exact(site, operands), self._knobs.get(site.quantizer.id)
            if knob is None:
                return exact
            if site.is_stored:
                stored = simulator.stored[site].values
                if site not in self._blended:
                    self._blended[site] = exact.lerp(stored, t)
                return _probe(self._blended[site], knob, lambda: stored - exact)
            error = self._errors[site][passes[site]]
            passes[site] += 1
            return _probe(exact.add(error, alpha=t), knob, lambda: error)

        return simulator.evaluate(case, self._off, self._bypassed, add_error, with_gradients=True)
