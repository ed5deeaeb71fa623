"""Compare the times of two runs row by row."""

from collections.abc import Sequence
from typing import NamedTuple

from etdb.queries.diff.builds import Pair
from etdb.queries.diff.time.medians import CANNOT_TELL, Shift, Timings, shift
from etdb.queries.diff.time.runs import Side
from etdb.store.folding import Folding
from etdb.timing.groups import EventGroup


class RowShift(NamedTuple):
    shift: Shift
    #: The row on the new side, or else on the base side; None for a whole method.
    group: EventGroup | None = None
    #: For each side whose median reads 0, the time that it is below.
    resolutions: tuple[float | None, ...] = (None, None)
    #: The backend that estimated a side's time, which then cannot show that this row changed.
    estimated_by: str | None = None


def compare_rows(
    base: Side,
    new: Side,
    pairs: Sequence[Pair],
    by: str,
    depth: int | None,
    folding: Folding | None,
) -> dict[Pair, dict[str, RowShift]]:
    base_rows, new_rows = base.rows(by, depth, folding), new.rows(by, depth, folding)
    shifts = {}
    for pair in pairs:
        before, after = base_rows.get(pair.base, {}), new_rows.get(pair.new, {})
        rows = shifts[pair] = {
            name: _row_shift(base.time_of(before.get(name)), new.time_of(after.get(name)), row)
            for name, row in (before | after).items()
        }
        for group in (*before.values(), *after.values()):
            if group.has_estimates:
                rows[group.name] = _as_estimate(rows[group.name], group)
    return shifts


def _as_estimate(row: RowShift, group: EventGroup) -> RowShift:
    found = row.shift.without_interval(CANNOT_TELL) if row.shift.is_on_both_sides else row.shift
    backend = next(event.backend_title for event in group.events if event.is_estimated)
    return row._replace(shift=found, estimated_by=backend or "its backend")


def _row_shift(base: Timings | None, new: Timings | None, group: EventGroup) -> RowShift:
    found = shift(base, new)
    sides = (base, found.base), (new, found.new)
    below = (side.resolution or None if side and not median else None for side, median in sides)
    return RowShift(found, group, tuple(below))
