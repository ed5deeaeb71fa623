"""Tell which runs' times cannot be taken at face value, and say why."""

from collections.abc import Iterator

import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.store import gaps
from etdb.store import schema as s
from etdb.store.labels import PROFILING
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.store.sharing import shared
from etdb.text.numbers import quantity
from etdb.timing.implied_rate import implied_rate_warnings
from etdb.timing.phases import HOW_TO_STATE_PHASES, phases_of

#: The least share of a first iteration for which a backend's setting up is reported.
_NOTABLE_SETUP = 0.5


def is_slowed_by_logging() -> sa.ColumnElement[bool]:
    """Return a condition on `run`: it logged values while it ran.

    A method's own outputs do not count, since they are logged once its time has been taken.
    """
    logged = s.logged_value.join(s.tensor).join(s.iteration)
    query = sa.select(1).select_from(logged).where(s.iteration.c.run_id == s.run.c.id)
    query = query.where(s.logged_value.c.instruction_position.is_not(None))
    return s.run.c.lacks_logged_values.is_(True) | query.correlate(s.run).exists()


def has_stopped_clock() -> sa.ColumnElement[bool]:
    """Return a condition on `run`: it was measured, and none of its executions took a tick."""
    c = s.summary.alias().c
    longest = sa.select(sa.func.max(sa.func.coalesce(c.max_ms, c.max_cycles)))
    longest = longest.where(c.run_id == s.run.c.id, c.grouped_by == "method").correlate(s.run)
    is_zero = sa.func.coalesce(longest.scalar_subquery(), 1) == 0
    return sa.and_(s.run.c.is_estimated.is_not(True), is_zero)


def has_profiling_cost() -> sa.ColumnElement[bool]:
    """Return a condition on `run`: a backend wrote out its profile inside its delegate's calls."""
    e = s.event.c
    return sa.exists().where(e.run_id == s.run.c.id, e.part_kind == PROFILING).correlate(s.run)


def is_tapped() -> sa.ColumnElement[bool]:
    """Return a condition on `run`: its model was exported with `etdb.tap`."""
    outputs = sa.select(1).select_from(s.method.join(s.stage).join(s.value))
    own = s.method.c.model_id == s.run.c.model_id, s.stage.c.is_linked
    return outputs.where(*own, s.value.c.output_role == "tap").correlate(s.run).exists()


def has_inferred_phases() -> sa.ColumnElement[bool]:
    """Return a condition on `run`: only its times say which iterations are its prefill."""
    i = s.iteration.c
    return sa.exists().where(i.run_id == s.run.c.id, i.phase_basis == "inferred").correlate(s.run)


def inferred_phases_warning(name: str, detail: str | None = None) -> str:
    detail = detail or f"to state them, {HOW_TO_STATE_PHASES}"
    return (
        f"the prefill and decode of {name} are inferred from its times, and may be wrong; {detail}"
    )


def tapped_warning(name: str) -> str:
    return (
        f"{name} is a tapped build: returning the extra values takes time, and can change how "
        "layers are fused; for true times, profile a build without taps"
    )


def estimate_warning(name: str) -> str:
    return (
        f"{name} is Vela's estimate, not a measurement. It covers the NPU alone: CPU fallbacks "
        "and the runtime's own time are not in it"
    )


def estimated_layers_warning(name: str, backend: str) -> str:
    return (
        f"the times of {backend}'s layers in {name} are estimates: it measures each delegate call, "
        "and shares that out by fixed weights"
    )


def profiling_warning(name: str) -> str:
    return (
        f"the totals and shares of {name} include a backend's dumping of its profile, which is no "
        "part of inference; for the true total, time a build that was compiled without profiling"
    )


def logging_warning(name: str) -> str:
    return (
        f"{name} logged values as it ran, which slowed it, and large outputs the most; "
        "for true times, record a run that logs none"
    )


def stopped_clock_warning(name: str) -> str:
    return (
        f"the clock of {name} never advanced, so its times read 0 and mean nothing; "
        "check that et_pal_current_ticks() on the device reads a timer that is running"
    )


def run_caveats(connection: sa.Connection, model_name: str, run: Row) -> list[str]:
    """Return the warnings that hold for all of a run's times, whichever command uses them."""
    name = f"{model_name}@{run.name}"
    if run.is_estimated:
        return [estimate_warning(name)]
    if misread := gaps.advice(connection, gaps.STEPS, run_id=run.id):
        return misread
    if clock_is_stopped(connection, run):
        return [stopped_clock_warning(name)]
    is_logged = run_is_slowed(connection, run)
    if backend := shared(estimating_backend, connection, run.id):
        caveats = list(_caveats_of_estimates(connection, run, name, backend, is_logged))
    else:
        caveats = [logging_warning(name)] if is_logged else []
    caveats += gaps.advice(connection, gaps.LOGGING, run_id=run.id)
    if _holds(connection, run, has_profiling_cost()):
        caveats.append(profiling_warning(name))
    caveats += implied_rate_warnings(connection, name, [run.id])
    if _holds(connection, run, is_tapped()):
        caveats.append(tapped_warning(name))
    return caveats + phase_caveats(connection, model_name, run)


def estimating_backend(connection: sa.Connection, run_id: int | None) -> str | None:
    """Return what people call the backend that estimated the times of its layers, if one did."""
    e = s.event.c
    title = sa.func.coalesce(e.backend_title, e.backend)
    query = sa.select(title).where(e.run_id == run_id, e.is_time_estimated).order_by(e.id)
    found: str | None = connection.scalar(query.limit(1))
    return found


def _caveats_of_estimates(
    connection: sa.Connection, run: Row, name: str, backend: str, is_logged: bool
) -> Iterator[str]:
    if is_logged:
        yield (
            f"{name} logged values as it ran, for which {backend} runs the model again inside each "
            "call, so its times mean little; for true times, record a run that logs none"
        )
    yield estimated_layers_warning(name, backend)
    if not is_logged and (setup := setup_ms(connection, run)):
        yield (
            f"{quantity(setup, 'ms')} of the first iteration of {name} is no layer's time: "
            f"{backend} then loads the plan behind its estimates, which it does only when "
            "profiled. Means include it, and medians of several iterations do not"
        )


def setup_ms(connection: sa.Connection, run: Row) -> float | None:
    """Return the time of a first iteration outside the estimated layers, if it stands out.

    By backend, the layers are in their compute units' rows, and the backend's own has the rest.
    """
    e, rest, whole = s.event.c, s.summary.c, s.summary.alias().c
    placed = e.run_id == run.id, e.is_time_estimated, e.compute_unit.is_not(None)
    query = sa.select(sa.func.max(rest.coldstart_ms)).where(
        rest.run_id == run.id,
        rest.grouped_by == "backend",
        rest.name.in_(sa.select(e.backend).where(*placed)),
        whole.run_id == run.id,
        whole.grouped_by == "method",
        whole.method_name == rest.method_name,
        rest.coldstart_ms > _NOTABLE_SETUP * whole.coldstart_ms,
        sa.or_(rest.sample_count == 1, rest.coldstart_ms > 2 * rest.min_ms),
    )
    found: float | None = connection.scalar(query)
    return found


def phase_caveats(connection: sa.Connection, model_name: str, run: Row) -> list[str]:
    """Return a warning if an LLM's run has no phases, or if anything about them is in doubt."""
    name = f"{model_name}@{run.name}"
    if _holds(connection, run, has_inferred_phases()):
        return [inferred_phases_warning(name, run.phase_note)]
    if not run.phase_note:
        return []
    if phases_of(connection, run.id):
        return [f"in {name}, {run.phase_note}"]
    return [f"the times of {name} may mix an LLM's prefill and decode: {run.phase_note}"]


def clock_is_stopped(connection: sa.Connection, run: Row) -> bool:
    return _holds(connection, run, has_stopped_clock())


def run_is_slowed(connection: sa.Connection, run: Row) -> bool:
    return _holds(connection, run, is_slowed_by_logging())


def _holds(connection: sa.Connection, run: Row, condition: sa.ColumnElement[bool]) -> bool:
    query = sa.select(s.run.c.id).where(s.run.c.id == run.id, condition)
    return connection.scalar(query) is not None


def _iteration_counts(connection: sa.Connection, run: Row, method: str | None) -> dict[str, int]:
    """Return how many times the run executed each method, or the one named."""
    c = s.summary.c
    query = sa.select(c.method_name, c.sample_count).where(
        c.run_id == run.id, c.grouped_by == "method"
    )
    rows = connection.execute(query.order_by(c.method_name))
    return {name: count for name, count in rows if method in (None, name)}


def warn_of_single_iterations(connection: sa.Connection, run: Row, method: str | None) -> None:
    """Name the methods that ran once, other than as a phase. Only a note if others ran more."""
    counts = _iteration_counts(connection, run, method)
    c = s.phase_summary.c
    query = sa.select(c.method_name).where(c.run_id == run.id, c.grouped_by == "method")
    phased = set(connection.scalars(query.where(c.phase.is_not(None))))
    once = [name for name, count in counts.items() if count == 1 and name not in phased]
    if once and not run.is_estimated and not clock_is_stopped(connection, run):
        (warn if len(once) == len(counts) else note)(
            f"{listed(once)} ran only once, so each time is that of one cold iteration, "
            "and later ones may be much faster"
        )
