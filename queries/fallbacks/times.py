"""Time several fallbacks together: their sum in each iteration, and only then a median."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from etdb.output.cells import Cells
from etdb.store.labels import PROFILING
from etdb.store.rows import grouped
from etdb.store.sharing import shared
from etdb.timing.events import Event
from etdb.timing.groups import EventGroup, groups_of
from etdb.timing.measure import Measurements
from etdb.timing.resolution import Resolution


class GroupTimes:
    """The events of one run, or of one phase, by what they timed."""

    def __init__(self, measurements: Measurements) -> None:
        self._measurements = measurements
        self._resolution = shared(Resolution, measurements.recording)
        recording = measurements.recording
        self._parts = recording.parts
        self._by_instruction = grouped(((e.method, e.instruction), e) for e in self._parts)
        self._by_operator = {(g.method, g.name): g.events for g in groups_of(recording, "operator")}

    def of(self, method: str, groups: Sequence[Sequence[Cells]]) -> list[Cells]:
        """Time groups of a method's fallbacks."""
        return self.of_events(method, [self.events_of(method, rows) for rows in groups])

    def events_of(self, method: str, rows: Iterable[Cells]) -> list[Event]:
        """Return the events of those of these fallbacks that were timed."""
        timed = ((method, row["_key"]) for row in rows if "share_pct" in row)
        return [e for key in timed for e in self._by_operator.get(key) or self._by_position[key]]

    @cached_property
    def _by_position(self) -> dict[tuple[str, int | None], list[Event]]:
        """Each instruction's events, for a method with no graph."""
        groups = groups_of(self._measurements.recording, "instruction")
        return {(group.method, group.instruction): group.events for group in groups}

    def of_events(self, method: str, groups: Sequence[list[Event]]) -> list[Cells]:
        unit = self._measurements.recording.unit
        whole = float(np.median(self._measurements.method_time(method))) / unit.ticks
        named = [EventGroup(method, "", None, events) for events in groups]
        cells: list[Cells] = []
        for events, found in zip(
            groups, self._measurements.figures(named, "operator"), strict=True
        ):
            median = found[f"p50_{unit.name}"] or 0
            is_unresolved = found[f"min_{unit.name}"] == 0
            cells.append(
                {
                    f"p50_{unit.name}": median,
                    "share_pct": found["share_pct"],
                    "typical_share_pct": 100 * median / whole if whole else None,
                    f"resolution_{unit.name}": (
                        self._resolution.of(events) if is_unresolved else None
                    ),
                }
            )
        return cells

    def overhead(self, method: str, instruction: int | None) -> list[Event] | None:
        """Return the parts of a delegate call that are outside its operators.

        None if the run did not measure its operators, so that the two cannot be told apart.
        """
        parts = (
            self._by_instruction.get((method, instruction), []) if instruction is not None else []
        )
        is_split = any(part.kind == "backend" and part.operators for part in parts)
        if not is_split or any(part.note or part.is_estimated for part in parts):
            return None
        return [part for part in parts if not part.operators and part.part_kind != PROFILING]

    def conversions(self, operator_ids: Iterable[int]) -> list[Event]:
        """Return the events in which a delegate ran only conversions, one of them among these."""
        return [event for id_ in operator_ids for event in self._conversions.get(id_, ())]

    @cached_property
    def _conversions(self) -> dict[int, list[Event]]:
        own = (e for e in self._parts if e.kind == "backend" and not e.is_estimated)
        only = (e for e in own if all(operator.is_conversion for operator in e.operators))
        return grouped((operator.id, event) for event in only for operator in event.operators)
