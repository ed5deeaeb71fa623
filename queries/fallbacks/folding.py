"""Merge the fallbacks that one source line makes, in all instances of a repeated block."""

from collections.abc import Iterable, Sequence

import numpy as np

from etdb.output.cells import Cells
from etdb.store.folding import Folding
from etdb.store.rows import grouped
from etdb.timing.groups import EventGroup, groups_of
from etdb.timing.measure import Measurements
from etdb.timing.recording import Event
from etdb.timing.resolution import Resolution

#: The columns whose values may differ between instances. A folded row shows the first.
_LISTED = ("operator", "splits", "input_shapes", "input_dtypes", "output_shapes", "output_dtypes")


def repeats_among(rows: Sequence[Cells], folding: Folding) -> list[list[Cells]]:
    """Group one method's rows by their folded module, their operator and their source line."""
    keys = ((folding.fold(r["module"] or ""), r["op"], r["source"], r["kind"]) for r in rows)
    return list(grouped(zip(keys, rows, strict=True)).values())


def merged(rows: Sequence[Cells], folding: Folding) -> Cells:
    """Return the one row for these operators. It has the first one's times."""
    first = rows[0]
    cells: Cells = {name: _first_and_more(row[name] for row in rows) for name in _LISTED}
    explained = min(rows, key=lambda row: (not row["reason"], not row["inferred_reason"]))
    cells |= {name: explained[name] for name in ("reason", "inferred_reason", "reason_basis")}
    return (
        first
        | cells
        | {
            "module": first["module"] and folding.fold(first["module"]),
            "operators": len(rows),
            "instances": len({row["module"] for row in rows}),
        }
    )


def _first_and_more(values: Iterable[str | None]) -> str | None:
    distinct = [value for value in dict.fromkeys(values) if value]
    if len(distinct) < 2:
        return next(iter(distinct), None)
    return f"{distinct[0]} and {len(distinct) - 1:,} more"


class FoldedTimes:
    """Times several operators together: their sum in each iteration, and only then a median."""

    def __init__(self, measurements: Measurements) -> None:
        self._measurements = measurements
        self._resolution = Resolution(measurements.recording)
        recording = measurements.recording
        self._events: dict[tuple[str, str | int | None], list[Event]] = {
            **{(g.method, g.name): g.events for g in groups_of(recording, "operator")},
            **{(g.method, g.instruction): g.events for g in groups_of(recording, "instruction")},
        }

    def of(self, method: str, keys: Sequence[str | int]) -> Cells:
        """Time operators by their names or, with no graph, instructions by their positions."""
        events = [event for key in keys for event in self._events[method, key]]
        [found] = self._measurements.figures([EventGroup(method, "", None, events)], "operator")
        unit = self._measurements.recording.unit
        median = found[f"p50_{unit.name}"] or 0
        whole = float(np.median(self._measurements.method_time(method))) / unit.ticks
        is_unresolved = found[f"min_{unit.name}"] == 0
        return {
            f"p50_{unit.name}": median,
            "share_pct": found["share_pct"],
            "typical_share_pct": 100 * median / whole if whole else None,
            f"resolution_{unit.name}": self._resolution.of(events) if is_unresolved else None,
        }
