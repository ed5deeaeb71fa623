"""Measure how decode steps slow down along the context, and find the layers that do it.

Later positions also come later in time, so a machine that heats up looks the same in the total. It
slows every layer, though. Growth is put down to position only where a layer outgrows the others.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from etdb.store.folding import Folding
from etdb.store.labels import MODULE
from etdb.store.rows import grouped
from etdb.timing.events import Event
from etdb.timing.groups import module_of, op_type_of
from etdb.timing.measure import Measurements, Series
from etdb.timing.trend import FEWEST_POSITIONS, TrendLine, fit_blocks, in_blocks

#: Some layers outgrow the rest; the whole step slows, and none stands out; it does not slow; the
#: noise hides whether it does; there are too few steps to look.
GROWS, DRIFTS, STEADY, UNCLEAR, TOO_SHORT = "grows", "drifts", "steady", "unclear", "too short"

#: Lines go through this quantile of the times. Other programs only ever add time, and on a busy
#: machine they can add it to most steps of a layer, which would tilt a line through the medians.
QUANTILE = 0.25
#: A layer that grows gains at least these parts of its own time and of a step's, over the run.
_OF_ITSELF, _OF_A_STEP = 0.15, 0.005
#: A step drifts if it gains this part of its time, and is steady if it surely gains less.
NOTABLE = 0.05
#: The machine's speed is read from the layers that take this part of a step, if there are enough.
_GAUGE_SHARE, _FEWEST_GAUGES = 0.002, 3


#: Each layer's time in each step, by its name and its kind of row.
LayerTimes = dict[tuple[str, str | None], Series]


class DecodeSteps(NamedTuple):
    """A method's decode steps, without warm-up passes. Times are in the run's unit."""

    method: str
    unit: str
    positions: Series
    #: False if positions count from the reply's start, because the prompt's length is not known.
    is_absolute: bool
    times: Series

    @property
    def span(self) -> float:
        return float(np.ptp(self.positions))

    @property
    def median(self) -> float:
        return float(np.median(self.times))


class LayerGrowth(NamedTuple):
    name: str
    is_module: bool
    instances: int
    median: float
    #: Fitted to its times with the machine's changes of speed taken out.
    line: TrendLine
    grows: bool


class Growth(NamedTuple):
    verdict: str
    steps: DecodeSteps
    #: The time of the layers that grow, together; if none does, of a whole step.
    line: TrendLine | None = None
    #: Those that grow come first, the steepest first; then the slowest.
    layers: tuple[LayerGrowth, ...] = ()
    #: The first and the last point that the line was fitted to, each a position and a time.
    ends: tuple[tuple[float, float], ...] = ()


def decode_steps(decode: Measurements, method: str) -> DecodeSteps:
    calls, unit = decode.calls(method), decode.recording.unit
    positions = [call.token_position for call in calls]
    if not (is_absolute := None not in positions):
        starts = {call.generation_id: number for number, call in reversed([*enumerate(calls)])}
        positions = [number - starts[call.generation_id] for number, call in enumerate(calls)]
    times = decode.method_time(method) / unit.ticks
    return DecodeSteps(method, unit.name, np.array(positions, float), is_absolute, times)


def measure_growth(decode: Measurements, method: str, folding: Folding) -> Growth:
    return judge_growth(decode_steps(decode, method), layer_times(decode, method, folding), folding)


def layer_times(decode: Measurements, method: str, folding: Folding) -> LayerTimes:
    parts = grouped((_label(event, folding), event) for event in decode.parts[method])
    return {
        label: decode.time_of(method, events) / decode.recording.unit.ticks
        for label, events in parts.items()
    }


def _label(event: Event, folding: Folding) -> tuple[str, str | None]:
    """Return the name and the kind of the event's row: its folded module, or else its kernel."""
    if event.owners or event.holder:
        return module_of(event, folding=folding), MODULE
    return event.part_name or f"({op_type_of(event)})", None


def judge_growth(steps: DecodeSteps, layers: LayerTimes, folding: Folding) -> Growth:
    """Say whether the steps slow down, given each layer's time in each of them."""
    if np.unique(steps.positions).size < FEWEST_POSITIONS:
        return Growth(TOO_SHORT, steps)
    rows = np.array([steps.positions, steps.times, *layers.values()])
    x, totals, *blocks = in_blocks(steps.positions, rows, QUANTILE)
    whole = fit_blocks(x, totals)
    if whole.time <= 0:
        return Growth(UNCLEAR, steps)

    def outgrows(times: Series, slowness: Series) -> bool:
        line = fit_blocks(x, times / slowness)
        least = max(_OF_ITSELF * line.time, _OF_A_STEP * whole.time)
        # Without the last condition, the others may only have got faster.
        return (
            line.is_clear_rise and line.slope * steps.span >= least and fit_blocks(x, times).low > 0
        )

    gauges = [times for times in blocks if np.median(times) >= _GAUGE_SHARE * whole.time]
    slowness, growing = np.ones(x.size), [False] * len(blocks)
    if len(gauges) >= _FEWEST_GAUGES:
        slowness = _slowness(gauges)
        slowness = _slowness([each for each in gauges if not outgrows(each, slowness)] or gauges)
        growing = [outgrows(times, slowness) for times in blocks]
    fitted = [
        LayerGrowth(
            *(name, kind == MODULE, folding.instances(name), float(np.median(layers[name, kind]))),
            fit_blocks(x, times / slowness),
            grows,
        )
        for (name, kind), times, grows in zip(layers, blocks, growing, strict=True)
    ]
    fitted.sort(key=lambda each: (-each.line.slope * each.grows, -each.median, each.name))
    if any(growing):
        together = np.sum([*compress(blocks, growing)], axis=0) / slowness
        return Growth(GROWS, steps, fit_blocks(x, together), tuple(fitted), _ends(x, together))
    notable = NOTABLE * whole.time / steps.span
    if whole.is_clear_rise and whole.slope >= notable:
        return Growth(DRIFTS, steps, whole, tuple(fitted), _ends(x, totals))
    return Growth(STEADY if whole.high < notable else UNCLEAR, steps, whole, tuple(fitted))


def _ends(x: Series, times: Series) -> tuple[tuple[float, float], ...]:
    return tuple((float(x[end]), float(times[end])) for end in (0, -1))


def _slowness(layers: list[Series]) -> Series:
    """Return the machine's slowness in each block: the typical layer's time over its usual one."""
    slowness: Series = np.median([times / np.median(times) for times in layers], axis=0)
    return np.where(slowness > 0, slowness, 1.0)
