"""Compare two runs row by row, and warn of anything that makes the comparison misleading."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from etdb.queries.choice import choose_run, estimate_warning, timed_methods
from etdb.queries.diff.builds import Pair
from etdb.queries.diff.medians import ADDED, CANNOT_TELL, MIN_ITERATIONS, REMOVED, Shift, shift
from etdb.store import names
from etdb.store.labels import MODULE
from etdb.store.tags import Tags
from etdb.text.numbers import counted
from etdb.timing.groups import EventGroup, groups_of
from etdb.timing.measure import Measurements, Series
from etdb.timing.recording import Recording

_MAX_NAMED = 3


class Side:
    """One of the two runs that are compared."""

    def __init__(
        self, connection: sa.Connection, name: str, method: str | None, warmup: int
    ) -> None:
        # `method` may be the name that the other side uses.
        has_method = method in timed_methods(connection, *names.find(connection, name))
        model, self.run = choose_run(connection, name, method if has_method else None)
        self.name = f"{model.name}@{self.run.name}"
        self.recording = Recording(connection, self.run)
        self.measurements = Measurements(self.recording, 0 if self.run.is_estimated else warmup)
        self.methods = list(self.measurements.iteration_ids)
        self.device = Tags(connection).of(model.id, self.run.id).get("device")

    @property
    def unit(self) -> str:
        clock_hz = self.run.clock_hz if self.run.time_unit == "cycles" else None
        return f"cycles at {clock_hz:,.0f} Hz" if clock_hz else str(self.run.time_unit)

    def whole(self, method: str | None) -> Series | None:
        return None if method is None else self._series(self.measurements.method_time(method))

    def rows(self, by: str, depth: int | None) -> dict[str | None, dict[str, EventGroup]]:
        """Return the rows by method and name."""
        rows: dict[str | None, dict[str, EventGroup]] = {}
        for group in groups_of(self.recording, by, depth):
            rows.setdefault(group.method, {})[group.name] = group
        return rows

    def time_of(self, row: EventGroup | None) -> Series | None:
        if row is None:
            return None
        return self._series(self.measurements.time_of(row.method, row.events))

    def _series(self, ticks: Series) -> Series:
        """Convert ticks to time. An estimate is repeated, which gives it an interval of zero."""
        repeats = MIN_ITERATIONS if self.run.is_estimated else 1
        return np.repeat(ticks, repeats) / self.recording.unit.ticks

    def has_unattributed_delegate(self, method: str) -> bool:
        """Return whether any delegate call has none of its time tied to an operator."""
        parts = [e for e in self.recording.events if e.is_part and e.method == method]
        calls = {part.instruction for part in parts if part.backend not in (None, "CPU")}
        if self.run.is_estimated and any(event.note for event in self.recording.events):
            return True  # Its layers are tied to operators one by one, as far as the files allow.
        return bool(calls - {part.instruction for part in parts if part.operators})


class RowShift(NamedTuple):
    shift: Shift
    #: The row on the new side, or else on the base side; None for a whole method.
    group: EventGroup | None = None


def compare_rows(
    base: Side, new: Side, pairs: Sequence[Pair], by: str, depth: int | None
) -> dict[Pair, dict[str, RowShift]]:
    base_rows, new_rows = base.rows(by, depth), new.rows(by, depth)
    shifts = {}
    for pair in pairs:
        before, after = base_rows.get(pair.base, {}), new_rows.get(pair.new, {})
        shifts[pair] = {
            name: RowShift(shift(base.time_of(before.get(name)), new.time_of(after.get(name))), row)
            for name, row in (before | after).items()
        }
    return shifts


def _is_named(row: EventGroup | None, by: str) -> bool:
    """Return whether the row is a module or an operator type, and not leftover time."""
    if row is None or row.kind == MODULE:
        return True
    return by == "op_type" and row.events[0].part_kind is None and bool(row.events[0].kernel)


def run_warnings(base: Side, new: Side, totals: Mapping[Pair, Shift]) -> Iterator[str]:
    if base.run.id == new.run.id:
        yield f"both sides are {base.name}; name each run as MODEL@RUN"
    for side in {base.name: base, new.name: new}.values():
        if side.run.is_estimated:
            yield estimate_warning(side.name)
            yield from (f"in {side.name}, {p.note}" for p in side.recording.patterns if p.note)
    if bool(base.run.is_estimated) != bool(new.run.is_estimated):
        yield "an estimate is being compared with a measurement, so a difference may be no change"
    if base.unit != new.unit:
        yield f"the runs differ in unit: {base.name} is in {base.unit}, {new.name} in {new.unit}"
    if base.device != new.device:
        tags = (f"{side.name} has {side.device or 'none'}" for side in (base, new))
        yield f"the runs differ in device tag: {', '.join(tags)}"
    for pair, whole in totals.items():
        if pair.base is None or pair.new is None:
            yield f"only {(base if pair.base else new).name} timed {pair.name}, so it is not judged"
        elif whole.verdict == CANNOT_TELL:
            before = base.measurements.method_time(pair.base).size
            after = new.measurements.method_time(pair.new).size
            yield (
                f"cannot tell whether {pair.name} changed: the warmup leaves {before:,} and "
                f"{counted(after, 'iteration')}, and each side needs {MIN_ITERATIONS}"
            )


def attribution_warnings(
    base: Side, new: Side, shifts: Mapping[Pair, Mapping[str, RowShift]], by: str
) -> Iterator[str]:
    """Warn of rows that may look added or removed only because a side's time is unattributed."""
    if by not in ("module", "op_type"):
        return
    for side in (base, new):
        if by == "module" and not any(event.operators for event in side.recording.events):
            yield f"no time of {side.name} is tied to a module; that takes its ETRecord and .pte"
    for pair, rows in shifts.items():
        if pair.base is None or pair.new is None:
            continue
        named = {name: row.shift for name, row in rows.items() if _is_named(row.group, by)}
        for side, method, verdict in ((base, pair.base, ADDED), (new, pair.new, REMOVED)):
            lacking = [name for name, row in named.items() if row.verdict == verdict]
            if lacking and side.has_unattributed_delegate(method):
                lacking.sort(key=lambda name: -abs(named[name].change))
                some = ", ".join(lacking[:_MAX_NAMED]) + (", ..." * (len(lacking) > _MAX_NAMED))
                yield (
                    f"what looks {verdict} in {pair.name} ({some}) may be within the "
                    f"unattributed delegate time of {side.name}"
                )
