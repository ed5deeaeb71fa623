"""Compute statistics from a run's samples, for groups of its events."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdb.store.rows import Row, grouped
from etdb.store.samples import Samples
from etdb.timing.events import Event, Unit
from etdb.timing.groups import EventGroup
from etdb.timing.phases import PREFILL
from etdb.timing.recording import PhaseRecording, Recording
from etdb.timing.selection import ALL_ITERATIONS, IterationSelection

Series = NDArray[np.float64]
Figures = dict[str, float | int | None]
TimedGroup = tuple[EventGroup, Figures]

STATISTICS = ("coldstart", "mean", "min", "p10", "p50", "p90", "max")
_QUANTILES = np.array([0, 0.1, 0.5, 0.9, 1])
_BATCH_SAMPLES = 1_000_000
_NO_SAMPLES = Samples(np.zeros(0, np.int32), np.zeros(0, np.int64))


class Measurements:
    """The samples of a run or of one phase. Series are in ticks, over the selected iterations."""

    def __init__(
        self,
        recording: Recording,
        selection: IterationSelection = ALL_ITERATIONS,
        samples: dict[int, Samples] | None = None,
    ) -> None:
        if selection.phase:
            [recording] = recording.by_phase(selection.phase)
        self.recording = recording
        self.selection = selection
        self._given = samples
        #: For each method, the ids of all its iterations, selected or not.
        self.iteration_ids = {
            name: [row.id for row in rows] for name, rows in recording.executions.items()
        }
        iterations = recording.iterations()
        self._first_id = iterations[0].id if iterations else 0
        # For each iteration, its number within its method; -1 for a method load.
        self._numbers = np.full(iterations[-1].id + 1 - self._first_id if iterations else 0, -1)
        for ids in self.iteration_ids.values():
            self._numbers[np.array(ids) - self._first_id] = np.arange(len(ids))
        #: For each method, the numbers of its selected iterations, which a series has in order.
        self.selected = {name: selection.numbers(recording, name) for name in self.iteration_ids}
        self._keeps_all = selection.is_all and not isinstance(recording, PhaseRecording)
        # For each iteration, whether its samples count. Those of a method load always do.
        self._is_kept = self._numbers < 0
        for name, ids in self.iteration_ids.items():
            self._is_kept[np.array(ids)[self.selected[name]] - self._first_id] = True
        self._inner: dict[int | None, list[Event]] = defaultdict(list)
        #: For each method, the events whose self times add up to its time.
        self.parts: dict[str, list[Event]] = defaultdict(list)
        for part in recording.parts:
            self._inner[part.parent_id].append(part)
            self.parts[part.method].append(part)
        self._every_iteration = {
            name: np.array(ids, np.int32).tobytes() for name, ids in self.iteration_ids.items()
        }
        self._tables: dict[str, tuple[dict[Event, int], Series]] = {}
        self._method_times: dict[str, Series] = {}
        self._method_totals: dict[str, float] = {}
        #: The figures of the self time of some parts. Several groupings often share a group.
        self._known: dict[tuple[Event, ...], Figures] = {}

    def calls(self, method: str) -> list[Row]:
        """Return the `iteration` row, with its tokens and position, of each entry of a series."""
        rows = self.recording.executions[method]
        return [rows[number] for number in self.selected[method].tolist()]

    def signs_of(self, parts: Sequence[Event]) -> dict[Event, int]:
        """Return each event's sign in the parts' self time: +1 for a part, -1 for a child."""
        signs: dict[Event, int] = defaultdict(int)
        for part in parts:
            signs[part] += 1
            for inner in self._inner.get(part.id, ()):
                signs[inner] -= 1
        return signs

    def time_of(self, method: str, parts: Sequence[Event]) -> Series:
        """Return the parts' self time in each iteration."""
        rows, table = self._self_times(method)
        own = [rows[part] for part in parts if part in rows]
        total: Series
        if len(own) == len(parts) == 1:
            total = table[own[0]].copy()
        elif len(own) == len(parts) > 0:
            total = table.take(own, axis=0).sum(axis=0)
        else:
            total = self._add_up(method, parts)
        return total if self._keeps_all else total[self.selected[method]]

    def _self_times(self, method: str) -> tuple[dict[Event, int], Series]:
        """Return a table of the self time of each part in each iteration, and each part's row.

        It spares a large graph a numpy call for each event. It is empty if it would be large, or
        if a part's ticks are converted, since only sums of whole ticks are the same in any order.
        """
        if method not in self._tables:
            parts, count = self.parts.get(method, []), len(self.iteration_ids[method])
            is_whole = all(self._scale(part) == 1 for part in parts)
            if not is_whole or len(parts) * count > _BATCH_SAMPLES:
                parts = []
            own = np.array(list(map(self._ticks_by_iteration, parts)), np.float64)
            row_of: dict[int | None, int] = {part.id: row for row, part in enumerate(parts)}
            parents = np.array([row_of.get(part.parent_id, -1) for part in parts], np.intp)
            np.subtract.at(own, parents[parents >= 0], own[parents >= 0])
            self._tables[method] = dict(zip(parts, range(len(parts)), strict=True)), own
        return self._tables[method]

    def _add_up(self, method: str, parts: Sequence[Event]) -> Series:
        total = np.zeros(len(self.iteration_ids[method]))
        for event, sign in self.signs_of(parts).items():
            factor = sign and sign * self._scale(event)
            if factor == 1:
                total += self._ticks_by_iteration(event)
            elif factor == -1:
                total -= self._ticks_by_iteration(event)
            elif factor:
                total += factor * self._ticks_by_iteration(event)
        return total

    def _samples(self, event: Event) -> Samples:
        return (self._given or self.recording.samples(event.is_part)).get(event.id, _NO_SAMPLES)

    def _ticks_by_iteration(self, event: Event) -> NDArray[Any]:
        samples = self._samples(event)
        # Most events occur once in every iteration, so their samples need no adding up.
        if samples.iteration_ids.tobytes() == self._every_iteration.get(event.method):
            return samples.ticks
        numbers = self._numbers[samples.iteration_ids - self._first_id]
        return np.bincount(numbers, samples.ticks, len(self.iteration_ids[event.method]))

    def method_time(self, method: str) -> Series:
        if method not in self._method_times:
            self._method_times[method] = self.time_of(method, self.parts[method])
        return self._method_times[method]

    def samples_of(self, events: Sequence[Event]) -> Series:
        """Return every sample of the events, ordered by iteration."""
        ids, ticks = self._samples(events[0])
        if len(events) > 1:
            found = [self._samples(event) for event in events]
            ids, ticks = (np.concatenate(column) for column in zip(*found, strict=True))
            order = np.argsort(ids, kind="stable")
            ids, ticks = ids[order], ticks[order]
        if not self._keeps_all:
            ticks = ticks[self._is_kept.take(ids - self._first_id)]
        series, scale = ticks.astype(np.float64), self._scale(events[0])
        return series if scale == 1 else series * scale

    def count_of(self, event: Event) -> int:
        return self._samples(event).ticks.size

    def _unit_for(self, event: Event) -> Unit:
        """Return the run's unit, or the event's own if it is cycles that cannot be converted."""
        return self.recording.unit if event.unit.name == self.recording.unit.name else event.unit

    def _scale(self, event: Event) -> float:
        if event.unit is self.recording.unit:
            return 1.0
        return self._unit_for(event).ticks / event.unit.ticks

    def figures(self, groups: Sequence[EventGroup], by: str) -> list[Figures]:
        """Return each group's columns of `summary`, from `sample_count` on."""
        if by == "event":
            return self._figures(groups, by)
        keys = [tuple(group.events) for group in groups]
        new = {k: group for k, group in zip(keys, groups, strict=True) if k not in self._known}
        self._known.update(zip(new, self._figures(list(new.values()), by), strict=True))
        return [self._known[key].copy() for key in keys]

    def _figures(self, groups: Sequence[EventGroup], by: str) -> list[Figures]:
        figures: list[Figures] = []
        pending: list[Series] = []
        size = 0
        for number, group in enumerate(groups, 1):
            if by == "event":
                pending.append(self.samples_of(group.events))
            else:
                pending.append(self.time_of(group.method, group.events))
            size += pending[-1].size
            if size > _BATCH_SAMPLES or number == len(groups):
                figures += self._describe(groups[len(figures) : number], pending)
                pending, size = [], 0
        if self.recording.phase == PREFILL:  # Its first call is long because of the prompt.
            return [{k: v for k, v in row.items() if "coldstart" not in k} for row in figures]
        return figures

    def _describe(self, groups: Sequence[EventGroup], series: Sequence[Series]) -> list[Figures]:
        """Return each series' figures. Those of one length and unit are worked out together."""
        units = (self._unit_for(group.events[0]) for group in groups)
        alike = grouped(((series[index].size, unit), index) for index, unit in enumerate(units))
        figures: list[Figures] = [{}] * len(groups)
        for (size, unit), indices in alike.items():
            matrix = np.array([series[index] for index in indices])
            table = (_statistics(matrix) / unit.ticks).tolist() if size else [()] * len(indices)
            for index, total, found in zip(
                indices, matrix.sum(axis=1).tolist(), table, strict=True
            ):
                figures[index] = row = dict(zip(_columns_in(unit.name), found, strict=False))
                row["sample_count"] = size
                row["share_pct"] = self._share(groups[index], unit, total)
        return figures

    def _share(self, group: EventGroup, unit: Unit, ticks: float) -> float | None:
        kind = group.events[0].kind
        is_executed = group.method in self.iteration_ids and kind not in ("load", "other")
        if not is_executed or unit != self.recording.unit:
            return None
        if group.method not in self._method_totals:
            self._method_totals[group.method] = float(self.method_time(group.method).sum())
        whole = self._method_totals[group.method]
        return 100 * ticks / whole if whole > 0 else None


@cache
def _columns_in(unit: str) -> list[str]:
    return [f"{name}_{unit}" for name in STATISTICS]


def statistics(all_series: Sequence[Series]) -> list[list[float] | None]:
    """Return each series' `STATISTICS`, or None if it is empty. Equal lengths are batched."""
    by_length = grouped((each.size, index) for index, each in enumerate(all_series) if each.size)
    found: list[list[float] | None] = [None] * len(all_series)
    for indices in by_length.values():
        matrix = np.stack([all_series[index] for index in indices])
        for index, row in zip(indices, _statistics(matrix).tolist(), strict=True):
            found[index] = row
    return found


def _statistics(matrix: Series) -> Series:
    return np.column_stack([matrix[:, 0], matrix.mean(axis=1), _percentiles(matrix)])


def _percentiles(matrix: Series) -> Series:
    """Return each row's percentiles, as `np.percentile` does but several times faster."""
    ordered = np.sort(matrix, axis=1)
    ranks = (matrix.shape[1] - 1) * _QUANTILES
    below, above = (ordered[:, rounded(ranks).astype(int)] for rounded in (np.floor, np.ceil))
    found: Series = below + (above - below) * (ranks % 1)
    return found
