"""Measure how decode steps slow down along the context, and find the layers that do it.

Later positions also come later in time, so a machine that heats up looks the same in the total. It
slows every layer, though. Growth is put down to position only where a layer outgrows the others.
"""

from typing import NamedTuple

import numpy as np

from etdb.store.folding import Folding
from etdb.store.labels import MODULE
from etdb.store.rows import grouped
from etdb.timing.groups import module_of, op_type_of
from etdb.timing.measure import Measurements, Series
from etdb.timing.recording import Event
from etdb.timing.trend import FEWEST_POSITIONS, Line, fit_line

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


class Steps(NamedTuple):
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

    def fit(self, times: Series) -> Line:
        return fit_line(self.positions, times, QUANTILE)


class LayerGrowth(NamedTuple):
    name: str
    is_module: bool
    instances: int
    median: float
    #: Fitted to its times with the machine's changes of speed taken out.
    line: Line
    grows: bool


class Growth(NamedTuple):
    verdict: str
    steps: Steps
    #: The time of the layers that grow, together; if none does, of a whole step.
    line: Line | None = None
    #: Those that grow come first, the steepest first; then the slowest.
    layers: tuple[LayerGrowth, ...] = ()


def decode_steps(decode: Measurements, method: str) -> Steps:
    calls, unit = decode.calls(method), decode.recording.unit
    positions = [call.token_position for call in calls]
    if not (is_absolute := None not in positions):
        starts = {call.generation_id: number for number, call in reversed([*enumerate(calls)])}
        positions = [number - starts[call.generation_id] for number, call in enumerate(calls)]
    times = decode.method_time(method) / unit.ticks
    return Steps(method, unit.name, np.array(positions, float), is_absolute, times)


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


def judge_growth(steps: Steps, layers: LayerTimes, folding: Folding) -> Growth:
    """Say whether the steps slow down, given each layer's time in each of them."""
    if np.unique(steps.positions).size < FEWEST_POSITIONS:
        return Growth(TOO_SHORT, steps)
    whole = steps.fit(steps.times)
    if whole.time <= 0:
        return Growth(UNCLEAR, steps)
    slowness = _machine_slowness(list(layers.values()), whole.time)
    fitted, grown = [], np.zeros(steps.times.size)
    for (name, kind), times in layers.items():
        evened = times if slowness is None else times / slowness
        line, median = steps.fit(evened), float(np.median(times))
        grows = (
            slowness is not None
            and line.is_clear_rise
            and line.slope * steps.span >= max(_OF_ITSELF * median, _OF_A_STEP * whole.time)
            and steps.fit(times).low > 0  # Else the others only got faster.
        )
        grown += evened * grows
        fitted.append(
            LayerGrowth(name, kind == MODULE, folding.instances(name), median, line, grows)
        )
    fitted.sort(key=lambda each: (-each.line.slope * each.grows, -each.median, each.name))
    if fitted and fitted[0].grows:
        return Growth(GROWS, steps, steps.fit(grown), tuple(fitted))
    notable = NOTABLE * whole.time / steps.span
    if whole.is_clear_rise and whole.slope >= notable:
        return Growth(DRIFTS, steps, whole, tuple(fitted))
    return Growth(STEADY if whole.high < notable else UNCLEAR, steps, whole, tuple(fitted))


def _machine_slowness(layers: list[Series], step: float) -> Series | None:
    """Return how many times its usual time the typical layer took in each step.

    None if there are too few layers to tell one's growth from the machine's.
    """
    gauges = [
        times / usual for times in layers if (usual := np.median(times)) >= _GAUGE_SHARE * step
    ]
    if len(gauges) < _FEWEST_GAUGES:
        return None
    slowness: Series = np.median(gauges, axis=0)
    return np.where(slowness > 0, slowness, 1.0)
