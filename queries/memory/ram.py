"""Read all the RAM that a program needs, part by part, with the peak that a run measured."""

from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.ram import (
    ESTIMATED,
    MEASURED,
    PEAK_NAME,
    PEAK_ORIGIN,
    PEAK_RESOLUTION_BYTES,
    UNKNOWN,
)
from etdb.store.rows import Row
from etdb.text.words import joined

_REST = "rest of the measured peak"


class RamPart(NamedTuple):
    part: str
    bytes: int | None
    basis: str
    reason: str
    kind: str
    #: For an unknown part that is likely small, a bound on it.
    allowance_bytes: int | None = None


class MeasuredPeak(NamedTuple):
    bytes: int
    run: str
    method: str | None  # If it was the only one that ran.
    caveat: str | None  # Why the program may need more than this.


@dataclass(frozen=True)
class Ram:
    #: What the program's files give, the largest first and the unknown last.
    parts: list[RamPart]
    measured: MeasuredPeak | None

    @property
    def estimate(self) -> int:
        """The sum of the known parts, which no run changes."""
        return sum(part.bytes or 0 for part in self.parts)

    @property
    def rest(self) -> int:
        """The measured peak's bytes beyond the estimate."""
        excess = self.measured.bytes - self.estimate if self.measured else 0
        return excess if excess > PEAK_RESOLUTION_BYTES else 0

    @property
    def total(self) -> int:
        """The estimate, or a higher measured peak. It is a lower bound if a part is unknown."""
        return self.estimate + self.rest

    @property
    def unknown(self) -> list[RamPart]:
        return [part for part in self.parts if part.basis == UNKNOWN]

    @property
    def estimated_bytes(self) -> int:
        return sum(part.bytes or 0 for part in self.parts if part.basis == ESTIMATED)

    @property
    def rows(self) -> list[RamPart]:
        """The parts, and what a measured peak adds to them. They add up to `total`."""
        if self.measured is None:
            return self.parts
        reason = f"what run {self.measured.run} took beyond the other parts"
        return [*self.parts, RamPart(_REST, self.rest, MEASURED, reason, _REST)]

    def describe(self) -> str:
        """Give the total and how it is known: `about 1,024 bytes (estimated)`."""
        if self.unknown:
            names = joined([part.part for part in self.unknown])
            verb = "are" if len(self.unknown) > 1 else "is"
            return f"at least {self.total:,} bytes; {names} {verb} unknown"
        if self.measured is None:
            return f"about {self.total:,} bytes (estimated)"
        run = f"run {self.measured.run}"
        if self.rest:
            return f"{self.total:,} bytes, measured in {run} ({self.estimate:,} estimated)"
        return f"about {self.total:,} bytes (estimated; {run} measured {self.measured.bytes:,})"


def read_ram(
    connection: sa.Connection, model_id: int, method: str | None = None, run: Row | None = None
) -> Ram | None:
    """Return the RAM of all the methods together, or of one alone. None if there is no program.

    The measured peak is that of `run`, or else the highest of any run.
    """
    c = s.ram_part.c
    query = (
        sa.select(s.method.c.name, *c["part", "size_bytes", "basis", "reason", "kind"])
        .add_columns(c.allowance_bytes)
        .select_from(s.program.join(s.ram_part).outerjoin(s.method, s.method.c.id == c.method_id))
        .where(s.program.c.model_id == model_id)
    )
    rows = connection.execute(query.order_by(c.id)).all()
    # A method has rows of its own only if others do work too.
    scope = method if any(row.name == method for row in rows) else None
    parts = [RamPart(*row[1:]) for row in rows if row.name == scope]
    parts.sort(key=lambda part: (part.bytes is None, -(part.bytes or 0)))
    peak = _measured_peak(connection, model_id, scope, run)
    if peak and scope is None and any(row.name is not None for row in rows):
        fewer = (
            f"loaded only {peak.method}" if peak.method else "gave its methods one set of arenas"
        )
        peak = peak._replace(caveat=peak.caveat or f"run {peak.run} {fewer}, which takes less RAM")
    return Ram(parts, peak) if parts else None


def _measured_peak(
    connection: sa.Connection, model_id: int, method: str | None, run: Row | None
) -> MeasuredPeak | None:
    c = s.run_counter.c
    query = (
        sa.select(c.value, s.run.c.name, c.method_name, c.note)
        .join_from(s.run, s.run_counter)
        .where(s.run.c.model_id == model_id, c.origin == PEAK_ORIGIN, c.name == PEAK_NAME)
        .order_by(c.value.desc(), s.run.c.name)
    )
    if method is not None:
        query = query.where(c.method_name == method)
    if run is not None:
        query = query.where(s.run.c.id == run.id)
    row = connection.execute(query).first()
    return None if row is None else MeasuredPeak(int(row.value), *row[1:])
