"""Find the rates that a layer is judged against, and which of them limits it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from etdb.errors import UsageError
from etdb.queries.roofline import ANY_PRECISION
from etdb.queries.roofline.layers import LayerWork
from etdb.store.rows import grouped
from etdb.store.schema.work import UPPER_BOUND
from etdb.text.arguments import option

ARITHMETIC, MEMORY = "arithmetic", "memory"
#: One GFLOP/s or GB/s, in FLOPs or bytes in a millisecond.
GIGA_PER_S = 1e6
#: Only a kernel with this many FLOPs to a byte shows what the arithmetic can do, and only one with
#: fewer shows what the memory can.
HIGH_INTENSITY = 8
#: A roof is the best rate that is kept up over this part of all the work. More is asked of bytes,
#: since a small tensor is read from a cache.
_LEAST_PART = {"flops": 0.02, "bytes": 0.1}
#: A run gives roofs only if kernels with a rate take this share of a method. The fallbacks around
#: a delegate that is not split into layers say little of the device.
_LEAST_RATED_PCT = 50


class Peaks(NamedTuple):
    """The user's peaks, in FLOPs by precision and in bytes, in one ms."""

    flops: dict[str, float]
    bytes: float | None

    @classmethod
    def parse(cls, gflops: float | Mapping[str, Any] | None, gb_per_s: float | None) -> "Peaks":
        if not isinstance(gflops, Mapping):
            gflops = {} if gflops is None else {ANY_PRECISION: gflops}
        flops = {precision: _peak("peak_gflops", each) for precision, each in gflops.items()}
        return cls(flops, None if gb_per_s is None else _peak("peak_gb_per_s", gb_per_s))


def _peak(keyword: str, given: Any) -> float:
    try:
        peak = float(given) * GIGA_PER_S
    except (TypeError, ValueError):
        peak = math.nan
    if not 0 < peak < math.inf:
        raise UsageError(f"{option(keyword)} takes a number above 0, and was given {given!r}")
    return peak


class Limit(NamedTuple):
    #: ARITHMETIC or MEMORY.
    bound: str
    #: The time that the layer would take at the roofs.
    least_time: float

    def reached_by(self, layer: LayerWork) -> float | None:
        """Return the part of its roof that the layer reached: 1 at the roof."""
        return self.least_time / layer.time if layer.time and not layer.why_no_rate else None


def _best_rate(work_and_times: Iterable[tuple[float, float]], figure: str) -> float | None:
    """Return the best rate of FLOPs or bytes, which no tiny kernel sets alone."""
    ranked = sorted(work_and_times, key=lambda each: each[1] / each[0])
    needed = _LEAST_PART[figure] * sum(work for work, _ in ranked)
    for work, time in ranked:
        needed -= work
        if needed <= 0:
            return work / time
    return None


def is_intense(flops: int | None, moved: int | None) -> bool:
    return bool(flops) and (flops or 0) >= HIGH_INTENSITY * (moved or 0)


class Roofs:
    def __init__(self, kernels: Sequence[LayerWork], peaks: Peaks) -> None:
        self.peaks = peaks
        rated = [kernel for kernel in kernels if kernel.rate("bytes") and not kernel.has_estimates]
        shares = grouped(((k.method, k.phase), k.share_pct or 0) for k in rated)
        if max(map(sum, shares.values()), default=0) < _LEAST_RATED_PCT:
            rated = []
        #: The run's best rates, by unit of time, compute unit and, for FLOPs, precision.
        self.flops = _best(
            grouped(
                ((k.unit, k.compute_unit, k.main_operator.precision), k)
                for k in rated
                if k.rate("flops")
            ),
            "flops",
        )
        self.bytes = _best(grouped(((k.unit, k.compute_unit), k) for k in rated), "bytes")
        self._compute_units = {
            (k.phase, op.operator_id): k.compute_unit
            for k in kernels
            if k.time
            for op in k.operators
        }
        self._limit_of = cache(self._least_time)  # Repeated blocks have few distinct operators.

    def limit(self, layer: LayerWork) -> Limit | None:
        """Judge a layer by its operators, each against its own roofs. None if that cannot be."""
        if layer.unknown:
            return None
        if layer.time is not None and layer.basis == UPPER_BOUND:  # It ran at unknown sizes.
            return None
        times = {ARITHMETIC: 0.0, MEMORY: 0.0}
        is_measured = layer.time is not None and not layer.has_estimates
        for each in layer.operators:
            if each.bytes:
                on = self._compute_units.get((layer.phase, each.operator_id), layer.compute_unit)
                work = each.flops or 0, each.bytes, each.precision
                if (found := self._limit_of(*work, layer.unit, on, is_measured)) is None:
                    return None
                times[found.bound] += found.least_time
        least = sum(times.values())
        return Limit(max(times, key=times.__getitem__), least) if least else None

    def reached(self, layer: LayerWork) -> float | None:
        limit = self.limit(layer)
        return limit.reached_by(layer) if limit else None

    def _least_time(
        self,
        flops: int,
        moved: int,
        precision: str | None,
        unit: str,
        compute_unit: str | None,
        is_measured: bool,
    ) -> Limit | None:
        flop_rate = byte_rate = None
        if is_measured:  # Otherwise nothing says that the run's rates apply.
            flop_rate = self.flops.get((unit, compute_unit, precision))
            byte_rate = self.bytes.get((unit, compute_unit))
        if unit == "ms":
            given = self.peaks.flops
            flop_rate = given.get(precision or "", given.get(ANY_PRECISION, flop_rate))
            byte_rate = self.peaks.bytes or byte_rate
        limits = [Limit(MEMORY, moved / byte_rate)] if byte_rate else []
        limits += [Limit(ARITHMETIC, flops / flop_rate)] if flop_rate else []
        if not (flop_rate if is_intense(flops, moved) else byte_rate):
            return None
        return max(limits, key=lambda limit: limit.least_time)


def _best(groups: Mapping[Any, list[LayerWork]], figure: str) -> dict[Any, float]:
    found = {}
    for key, kernels in groups.items():
        sides = {is_intense(kernel.flops, kernel.bytes) for kernel in kernels}
        # An LLM's decode steps then set the bandwidth, and not its prefill's cached activations.
        weights = [kernel.calls if figure == "bytes" else 1 for kernel in kernels]
        pairs = [
            (n * (getattr(k, figure) or 0), n * (k.time or 0))
            for n, k in zip(weights, kernels, strict=True)
        ]
        if (figure == "flops") in sides and (rate := _best_rate(pairs, figure)):
            found[key] = rate
    return found
