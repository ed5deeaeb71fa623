"""Tabulate an LLM run's rates by phase or generation, and its decode steps by position or layer."""

import numpy as np
import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.options import require_choice
from etdb.output.cells import Cells
from etdb.queries.choice import choose_run, llm_run, timed_methods
from etdb.queries.latency.caveats import explain
from etdb.queries.llm import LLM_BY
from etdb.queries.llm import headline as words
from etdb.queries.llm.growth import DecodeSteps, Growth, measure_growth
from etdb.queries.memory.kv_cache import read_kv_caches
from etdb.results import keeps_warnings
from etdb.store import names
from etdb.store import schema as s
from etdb.store.folding import read_folding
from etdb.store.rows import Row
from etdb.store.sharing import shared, sharing
from etdb.store.views import view
from etdb.timing.conditions import clock_is_stopped, run_caveats
from etdb.timing.measure import Measurements
from etdb.timing.phases import DECODE, OTHER_EXECUTION, PREFILL, phase_order, prompt_tokens_command
from etdb.timing.recording import Recording
from etdb.timing.selection import ALL_ITERATIONS
from etdb.values.frames import frame

_RATES = {"phase": str, "tokens": int, "time_ms": float, "tokens_per_s": float}
_DETAILS = {"basis": str, "in_model_ms": float, "sampling_ms": float, "calls": int}
_ORIGIN = {"phase_basis": str, "method": str}
_BY_PHASE = {**_RATES, "first_token_ms": float, "load_ms": float, **_DETAILS}
_BY_PHASE |= {"generations": int, **_ORIGIN}
_BY_GENERATION = {"generation": int, **_RATES, "first_token_ms": float, **_DETAILS}
_BY_GENERATION |= {"position": int, **_ORIGIN}

_NEED_A_DUMP = ("position", "module")
_MOST_BANDS = 10
#: A runner's clock counts whole milliseconds, so a time below this may be 5% off.
_COARSE_MS = 20


@keeps_warnings
@sharing()
def llm(
    connection: sa.Connection,
    name: str | None,
    by: str,
    method: str | None,
    with_kinds: bool = False,
) -> pd.DataFrame:
    """Return the table, with the answer in words in `attrs["headline"]` and `attrs["lines"]`."""
    require_choice("by", by, LLM_BY)
    if by in _NEED_A_DUMP and timed_methods(connection, *names.find(connection, name)):
        model, run = choose_run(connection, name, None)  # A later run may be only a log.
        name = f"{model.name}@{run.name}"
    model, run = llm_run(connection, name)
    title = f"{model.name}@{run.name}"
    phases = sorted(_read(connection, "llm_phase", run), key=lambda row: phase_order(row["phase"]))
    phases = _of_method(phases, method, title)
    _explain(connection, model, run, phases)
    phases = _of_one_execution(phases, run)
    lines = [words.describe_rates(phases), words.describe_basis(phases)]
    growth = None if by == "generation" else _growth(connection, run, phases)
    trend = words.describe_growth(growth, _growing_length(connection, model.id)) if growth else []
    if by == "phase":
        table = _table(phases, _BY_PHASE)
        lines += [" ".join(trend)] if trend else []
    elif by == "generation":
        rows = _of_method(_read(connection, "llm_generation", run), method, title)
        rows.sort(key=lambda row: (row["generation"], row["phase"] != PREFILL))
        table = _table(_of_one_execution(rows, run), _BY_GENERATION)
    elif growth is None:
        raise NoDataError(f"{title} has no timed decode step; load an ETDump of some")
    else:
        lines = trend
        table = _by_position(growth.steps) if by == "position" else _by_module(growth, lines[0])
    table.attrs["headline"], *table.attrs["lines"] = lines
    if with_kinds and by == "phase":
        # The findings' copy. In `attrs`, pandas would compare and copy its arrays at every step.
        summary = (growth, trend) if growth else None
        table["_growth"] = pd.Series([summary] * len(table), dtype=object)
        table["_run"] = title
    return table


def _read(connection: sa.Connection, name: str, run: Row) -> list[Cells]:
    c = view(name).c
    rows = connection.execute(sa.select(*c).where(c.run_id == run.id))
    return sorted((row._asdict() for row in rows), key=lambda row: row["method"] or "")


def _of_method(rows: list[Cells], method: str | None, title: str) -> list[Cells]:
    if not rows:
        raise NoDataError(f"{title} processed no tokens outside a warm-up pass")
    known = sorted({row["method"] for row in rows} - {None})
    if method is not None and not known:
        raise NoDataError(f"{title} is a runner's log, which names no method")
    if method is not None and method not in known:
        raise names.unknown("method with phases", method, known)
    return [row for row in rows if method in (None, row["method"])]


def _of_one_execution(rows: list[Cells], run: Row) -> list[Cells]:
    """Leave out the dump's times if they may not be a part of the log's."""
    if OTHER_EXECUTION in (run.phase_note or ""):
        return [{**row, "in_model_ms": None} for row in rows]
    return rows


def _table(rows: list[Cells], columns: dict[str, type]) -> pd.DataFrame:
    return frame(([row[name] for name in columns] for row in rows), columns)


def _explain(connection: sa.Connection, model: Row, run: Row, phases: list[Cells]) -> None:
    """Warn of what makes the rates doubtful, and note why any is unknown."""
    has_dump = any(row["calls"] for row in phases)
    is_wall_clock = phases[0]["basis"] == words.WALL_CLOCK
    for caveat in run_caveats(connection, model.name, run) if has_dump else ():
        warn(caveat)
    if has_dump:
        explain(shared(Recording, connection, run), "method", None)
    if any(row["tokens"] is None for row in phases):
        command = prompt_tokens_command(model.name, run.name)
        note(f"the prompt's length is unknown; give it with `{command}`")
    for row in phases if is_wall_clock else ():
        if row["time_ms"] is None:
            note(f"the runner's log does not say how long {row['phase']} took")
        elif row["time_ms"] < _COARSE_MS * row["generations"]:
            warn(f"{row['phase']} is too short for the runner's clock, which counts milliseconds")
        elif row["in_model_ms"] and words.in_model_pct(row) is None:
            warn(
                f"the dump gives {row['phase']} more time than the runner's log does; check that "
                "they are of one run, and the dump's `etdb load --time-unit`"
            )
    warmups = sa.select(s.generation.c.id).where(s.generation.c.run_id == run.id)
    if connection.scalar(warmups.where(s.generation.c.is_warmup).limit(1)) is not None:
        note("the warm-up pass is left out")


def _growth(connection: sa.Connection, run: Row, phases: list[Cells]) -> Growth | None:
    """Measure the method that made the most decode steps, if a dump timed any."""
    decodes = [row for row in phases if row["phase"] == DECODE and row["calls"]]
    if not decodes or clock_is_stopped(connection, run):
        return None
    method = max(decodes, key=lambda row: row["calls"])["method"]
    [decode] = shared(Recording, connection, run).by_phase(DECODE)
    return measure_growth(
        shared(Measurements, decode, ALL_ITERATIONS), method, read_folding(connection, run.model_id)
    )


def _growing_length(connection: sa.Connection, model_id: int) -> int | None:
    """Return the context's length, unless a sliding window stops attention growing before it."""
    caches = read_kv_caches(connection, model_id)
    return None if not caches or caches[0].window_layers else caches[0].context_length


def _by_position(steps: DecodeSteps) -> pd.DataFrame:
    """Pool the steps into bands of positions. The rate is that of the median step."""
    if not steps.is_absolute:
        note("the prompt's length is unknown, so positions count from the start of the reply")
    distinct = np.unique(steps.positions)
    rows = []
    for band in np.array_split(distinct, min(_MOST_BANDS, distinct.size)):
        times = steps.times[np.isin(steps.positions, band)]
        median, low, high = np.percentile(times, [50, 10, 90]).tolist()
        rate = 1000 / median if median and steps.unit == "ms" else None
        rows.append(
            (int(band[0]), int(band[-1]), times.size, median, low, high, rate, steps.method)
        )
    columns: dict[str, type] = dict.fromkeys(("first_position", "last_position", "steps"), int)
    columns |= {f"{name}_{steps.unit}": float for name in ("p50", "p10", "p90")}
    table = frame(rows, columns | {"p50_tokens_per_s": float, "method": str})
    table.attrs["counts_from_reply"] = not steps.is_absolute
    return table


def _by_module(growth: Growth, reason: str) -> pd.DataFrame:
    """List each folded layer's gain in time over `PER_POSITIONS` positions, with its bounds."""
    if not growth.layers:
        raise NoDataError(f"{reason[0].lower()}{reason[1:-1]}")
    steps = growth.steps
    rows = (
        (
            *(layer.name, layer.instances, layer.median),
            *(words.PER_POSITIONS * slope for slope in layer.line[:3]),
            *(layer.grows, steps.method),
        )
        for layer in growth.layers
    )
    times = {f"{name}_{steps.unit}": float for name in ("p50", "gain", "gain_low", "gain_high")}
    return frame(rows, {"module": str, "instances": int, **times, "grows": bool, "method": str})
