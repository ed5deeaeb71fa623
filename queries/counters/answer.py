"""Read a run's counters, and sum them up in a sentence."""

from collections.abc import Sequence

import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.queries.choice import refuse_failed
from etdb.store import gaps, names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.views import view
from etdb.text.numbers import number, percent, quantity
from etdb.values.frames import frame

_COLUMNS = {
    "counter": str,
    "value": float,
    "unit": str,
    "per_iteration": float,
    "meaning": str,
    "capacity": float,
    "iterations": int,
    "method": str,
    "instruction": int,
    "note": str,
}
_HOW_TO_GET = "load a board's console log, or a dump in which the backend reports its totals"
#: The counter in which a board's runner states the size of its program.
_PROGRAM_SIZE = "model_pte_program_size"


def counters(connection: sa.Connection, name: str | None, method: str | None) -> pd.DataFrame:
    model, run = _choose_run(connection, name)
    c = view("counter").c
    query = sa.select(view("counter")).where(c.run_id == run.id).order_by(c.origin, c.position)
    rows = connection.execute(query).all()
    if method is not None:
        known = sorted({row.method for row in rows if row.method})
        rows = [row for row in rows if row.method == method]
        if not rows:
            raise NoDataError(str(names.unknown("method with counters", method, known)))
    caveats = list(dict.fromkeys(row.note for row in rows if row.note))
    caveats += _other_program(connection, model, rows)
    for caveat in caveats:
        warn(caveat)
    table = frame(([getattr(row, column) for column in _COLUMNS] for row in rows), _COLUMNS)
    table.attrs |= {"lines": _summary(rows, run), "caveats": caveats}
    table.attrs["run"] = f"{model.name}@{run.name}"
    return table


def _choose_run(connection: sa.Connection, name: str | None) -> tuple[Row, Row]:
    """Return the model and the named run, or else its latest that has counters."""
    model, named = names.find(connection, name)
    refuse_failed(connection, model, named)
    query = sa.select(s.run).where(sa.exists().where(s.run_counter.c.run_id == s.run.c.id))
    query = query.where(s.run.c.id == named.id if named else s.run.c.model_id == model.id)
    runs = connection.execute(query.order_by(names.run_loaded_at(), s.run.c.id)).all()
    if not runs:
        whose = f"{model.name}@{named.name}" if named else f"model {model.name!r}"
        skipped = gaps.advice(connection, gaps.COUNTERS, model.id, named and named.id)
        raise NoDataError(f"{whose} has no counters; {skipped[0] if skipped else _HOW_TO_GET}")
    if len(runs) > 1:
        note(f"using {model.name}@{runs[-1].name}, the latest of {len(runs):,} runs with counters")
    return model, runs[-1]


def _other_program(connection: sa.Connection, model: Row, rows: Sequence[Row]) -> list[str]:
    ran = next((int(row.value) for row in rows if row.counter == _PROGRAM_SIZE), None)
    size = connection.scalar(
        sa.select(s.blob.c.size_bytes).join(s.program).filter_by(model_id=model.id)
    )
    if ran is None or size in (None, ran):
        return []
    return [
        f"the board ran a program of {ran:,} bytes, and that of model {model.name!r} has "
        f"{size:,}: the counters may be of another build"
    ]


def _summary(rows: Sequence[Row], run: Row) -> list[str]:
    """State the main counters, and those with a caveat last: people act on the first line."""
    lines = []
    main = [row for row in rows if row.is_main and row.meaning]
    for row in sorted(main, key=lambda row: bool(row.note)):
        if row.per_iteration is not None:
            text = f"{number(row.per_iteration)} {row.unit} an iteration"
            if row.unit == "cycles" and run.clock_hz:
                time = quantity(row.per_iteration / run.clock_hz * 1e3, "ms")
                text += f", or {time} at {quantity(run.clock_hz / 1e6, 'MHz')}"
        elif row.capacity:
            share = percent(100 * row.value / row.capacity)
            text = f"{number(row.value)} of {number(row.capacity)} {row.unit} used ({share})"
        elif row.iterations is None:
            text = f"{number(row.value)} {row.unit}"
        else:
            continue  # No iteration finished.
        lines.append(f"{row.meaning}: {text}{', but see the warning' if row.note else ''}.")
    return lines
