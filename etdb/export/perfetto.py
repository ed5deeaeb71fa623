"""Export the timed runs as a Perfetto trace."""

from collections import defaultdict
from pathlib import Path

import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.export import names_in
from etdb.export.trace import RunTrace
from etdb.export.trace_files import JsonTrace, NativeTrace
from etdb.notes import collect_notes, log_note, note, warn
from etdb.output.files import replacing
from etdb.queries.choice import choose_run
from etdb.queries.latency.caveats import explain
from etdb.queries.memory.answer import memory
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.timing.conditions import run_caveats, warn_of_single_iterations
from etdb.timing.recording import Recording


def export(connection: sa.Connection, out: Path, name: str | None) -> list[Path]:
    runs = _timed_runs(connection, name)
    titles_by_note: dict[tuple[int, str], list[str]] = defaultdict(list)
    with replacing(out) as draft, draft.open("wb") as file:
        trace = JsonTrace(file) if out.suffix.lower() == ".json" else NativeTrace(file)
        for model, run in runs:
            title = f"{model.name}@{run.name}"
            with collect_notes() as notes:
                recording = Recording(connection, run)
                for caveat in run_caveats(connection, model.name, run):
                    warn(caveat)
                warn_of_single_iterations(connection, run, None)
                explain(recording, "operator", None)
                part = RunTrace(trace, title, recording, _live_bytes(connection, model, run))
                part.write()
            part.annotate(list(notes))
            for message, level in notes.items():
                titles_by_note[level, message].append(title)
        trace.finish()
    for (level, message), titles in titles_by_note.items():
        is_clear = len(titles) == len(runs) or message.startswith(titles[0])
        log_note(level, message if is_clear else f"{names.listed(titles)}: {message}")
    return [out]


def _timed_runs(connection: sa.Connection, name: str | None) -> list[tuple[Row, Row]]:
    chosen = names_in(connection, name)
    with_events = sa.select(s.run.c.id).where(sa.exists().where(s.event.c.run_id == s.run.c.id))
    timed = set(connection.scalars(with_events))
    runs = []
    for each in chosen:
        model, named = names.find(connection, each)
        own = [named] if named else names.runs_of(connection, model.id)
        runs += [(model, run) for run in own if run.id in timed]
    if not runs:
        if len(chosen) == 1:
            choose_run(connection, chosen[0], None)  # Raises a more specific error.
        raise NoDataError("no model has a timed run to trace; load an ETDump")
    return runs


def _live_bytes(
    connection: sa.Connection, model: Row, run: Row
) -> dict[tuple[str, int | None], int]:
    """Return the planned bytes in use, by method and instruction."""
    if run.is_estimated:
        note("there is no memory counter: an estimate does not say when instructions run")
        return {}
    try:
        table = memory(connection, model.name, "instruction", None)
    except NoDataError as error:
        note(f"there is no memory counter: {error}")
        return {}
    keys = zip(table["method"], table["instruction"].tolist(), strict=True)
    return dict(zip(keys, table["bytes"].tolist(), strict=True))
