"""Track latency, delegation, size and memory across builds and runs.

Times come from `summary`, so no sample is read, and the number of queries is fixed.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa

from etdb.notes import note, warn
from etdb.queries.history.change_points import MIN_SERIES_POINTS
from etdb.queries.history.changes import (
    PointChange,
    build_changes,
    comparable_times,
    like_workloads,
    time_changes,
)
from etdb.queries.history.networks import warn_of_other_networks
from etdb.queries.history.points import (
    TIMES,
    Point,
    in_phase,
    matching_models,
    read_points,
    tag_values,
    tagged,
    warn_of_unknown_times,
)
from etdb.queries.memory.omissions import plan_omissions
from etdb.store import gaps
from etdb.store.names import listed
from etdb.store.rows import grouped
from etdb.text.arguments import option
from etdb.text.numbers import counted, percent_change
from etdb.timing.conditions import (
    estimated_layers_warning,
    estimating_backend,
    inferred_phases_warning,
)
from etdb.timing.implied_rate import implied_rate_warnings
from etdb.timing.phases import HOW_TO_STATE_PHASES, PREFILL, method_label
from etdb.values.frames import frame, public_columns

#: The tags that say where and how a run was timed, and what to call their values.
_MACHINE_TAGS = {"device": "devices", "host": "hosts", "cpu": "CPUs", "threads": "thread counts"}
#: A run is uneven if its 90th percentile is this many times its 10th. It takes this many iterations
#: to keep the cold start out of that percentile.
_UNEVEN_RATIO, _UNEVEN_COUNT = 2, 11
_MAX_WORKLOADS = 3

_COLUMNS: dict[str, type] = {
    **dict.fromkeys(["series", "model", "run", "method", "loaded_at", "tags"], str),
    "estimated": bool,
    "count": int,
    **dict.fromkeys(TIMES, float),
    "delegated_pct": float,
    **dict.fromkeys(["delegates", "size_bytes", "memory_bytes"], int),
    "change": str,
    **dict.fromkeys(["change_pct", "unconfirmed_pct", "delegated_change_pct"], float),
    **dict.fromkeys(["delegates_change", "size_change_bytes", "memory_change_bytes"], int),
    "logged": bool,
}
#: The columns that are added if any run has phases.
_PHASE_COLUMNS = dict.fromkeys(["workload", "time_of", "phase"], str)

#: The points whose times are one figure: those of a value of the tag, a method and a phase.
_Series = Mapping[tuple[object, ...], Sequence[Point]]


def history(
    connection: sa.Connection,
    glob: str | None,
    where: Mapping[str, str],
    by: str | None,
    module: str | None,
    method: str | None,
    *,
    phase: str | None = None,
) -> pd.DataFrame:
    models = matching_models(connection, ["*" if glob is None else glob])
    points = tagged(read_points(connection, models, method, module), list(where.items()))
    for gap in (gaps.STEPS, gaps.LOGGING):
        for model_id in sorted(gaps.models_with(connection, gap) & models.keys()):
            gaps.tell(connection, model_id, [gap])
    if phase is not None:
        points = in_phase(points, phase)
    if module is not None:
        warn_of_unknown_times(points, module)
        _warn_of_estimated_layers(connection, points)
    return public_columns(_answer(connection, points, by))


def _warn_of_estimated_layers(connection: sa.Connection, points: Sequence[Point]) -> None:
    runs = sorted({point.name: point.run_id for point in points}.items())
    by_backend = grouped((estimating_backend(connection, id_), name) for name, id_ in runs)
    for backend, shown in by_backend.items():
        if backend:
            warn(estimated_layers_warning(listed(shown), backend))
    for caveat in implied_rate_warnings(connection, "these runs", [p.run_id for p in points]):
        warn(caveat)


def history_by_device(connection: sa.Connection, globs: Sequence[str]) -> pd.DataFrame:
    """Return the history of the models that match any glob, by `device` if that tag is used."""
    points = read_points(connection, matching_models(connection, globs), None, None)
    by = "device" if any("device" in point.tags for point in points) else None
    return _answer(connection, points, by)


def _answer(connection: sa.Connection, points: Sequence[Point], by: str | None) -> pd.DataFrame:
    def value(point: Point) -> str | None:
        return None if by is None else point.tags.get(by)

    if by is not None:
        tag_values(points, by)
        points = sorted(points, key=lambda point: (value(point) is None, value(point)))
    of_methods = grouped(((value(point), point.method), point) for point in points).values()
    series = grouped(((value(point), *_what_is_timed(point)), point) for point in points)
    warn_of_other_networks(connection, of_methods)
    _explain(points, series, by)
    _warn_of_workloads(of_methods, series)
    found = [change for own in series.values() for change in time_changes(own)]
    found += [change for own in of_methods for change in build_changes(own)]
    changes = grouped((id(change.point), change) for change in found)

    has_cycles = any("p50_cycles" in point.times for point in points)
    columns = {
        name: kind
        for name, kind in _COLUMNS.items()
        if (has_cycles or not name.endswith("_cycles")) and (by is not None or name != "series")
    }
    if any(point.phase for point in points):
        columns |= _PHASE_COLUMNS
    columns["_timed"] = str
    titles = {key: title for own in series.values() for key, title in _titles(own)}
    rows = (_row(p, value(p), changes[id(p)]) | {"_timed": titles[id(p)]} for p in points)
    table = frame(([row.get(name) for name in columns] for row in rows), columns)
    in_order = [change for point in points for change in changes[id(point)]]
    several_methods = len({point.method for point in points}) > 1
    table.attrs["headline"] = _headline(points, series, in_order)
    table.attrs["lines"] = [_line(c, by, several_methods) for c in in_order if c.line]
    planned = {point.model_id for point in points if point.plan.memory_bytes is not None}
    table.attrs["memory_note"] = plan_omissions(connection, planned)
    if table.attrs["memory_note"]:
        note(table.attrs["memory_note"])
    return table


def _what_is_timed(point: Point) -> tuple[object, ...]:
    """A log's time is of the whole runner, so it continues across builds whatever their methods."""
    return point.is_from_log, None if point.is_from_log else point.method, point.phase


def _titles(points: Sequence[Point]) -> Iterator[tuple[int, str]]:
    """Yield each point's `id`, with a title that it shares with those that did the same work."""
    workloads = like_workloads(points)
    are_several = len(set(workloads)) > 1
    for point, workload in zip(points, workloads, strict=True):
        if point.is_from_log:
            title = f"a {point.phase} token in the runner's log"
        else:
            title = method_label(point.method or "", point.phase)
        yield id(point), f"{title}, {workload}" if are_several and str(workload) else title


def _row(point: Point, series: str | None, changes: Sequence[PointChange]) -> dict[str, Any]:
    return {
        **vars(point),
        **point.times,
        **point.plan._asdict(),
        **{change.column: change.amount for change in changes},
        "series": series,
        "workload": str(point.workload) or None,
        "time_of": ("token" if point.is_from_log else "call") if point.run else None,
        "loaded_at": point.loaded_at or None,
        "tags": ", ".join(f"{name}={value}" for name, value in sorted(point.tags.items())) or None,
        "size_bytes": point.build.loaded_bytes,
        "change": ", ".join(change.brief for change in changes if change.brief) or None,
    }


def _headline(points: Sequence[Point], series: _Series, changes: Sequence[PointChange]) -> str:
    runs = counted(len({point.name for point in points if point.run is not None}), "run")
    builds = counted(len({point.model for point in points}), "build")
    verdict = _latency_verdict(series, changes)
    if changed := {change.point.model for change in changes if change.line is None}:
        verdict += (
            f"; size, planned memory or delegation changed in {counted(len(changed), 'build')}"
        )
    return f"{runs} of {builds}: {verdict}"


def _latency_verdict(series: _Series, changes: Sequence[PointChange]) -> str:
    """Say what changed, and claim that nothing did only of the series that could have shown it."""
    lasting = sum(change.column == "change_pct" for change in changes)
    recent = [change for change in changes if change.column == "unconfirmed_pct"]
    timed = [own for own in series.values() if any(p.run for p in own) and _is_working(own)]
    short = sum(not _can_show_change(own) for own in timed)
    parts = [f"{counted(lasting, 'lasting change')} in latency"] if lasting else []
    if recent:
        largest = max(recent, key=lambda change: change.amount)
        more = f" and in {counted(len(recent) - 1, 'other place')}" if len(recent) > 1 else ""
        parts.append(
            f"latency changed by {percent_change(largest.amount)} at {largest.point.name}{more}, "
            "and later runs must show whether that lasts"
        )
    needs = f"a series needs {MIN_SERIES_POINTS} timed runs"
    if not parts and short == len(timed):
        return f"cannot tell whether latency changed, as {needs}"
    if not parts and short:
        return (
            f"no lasting change in latency in {len(timed) - short:,} of {len(timed):,} series; "
            f"cannot tell for the rest, as {needs}"
        )
    return "; ".join(parts) or "no lasting change in latency"


def _can_show_change(points: Sequence[Point]) -> bool:
    """Return whether the series has enough times that compare with its latest unlogged run."""
    runs = [point for point in points if point.run]
    latest = next((point for point in reversed(runs) if not point.logged), runs[-1])
    return any(
        own[-1] is latest and len(own) >= (2 if basis.is_estimated else MIN_SERIES_POINTS)
        for basis, own in comparable_times(points).items()
    )


def _line(change: PointChange, by: str | None, with_method: bool) -> str:
    point = change.point
    where = [point.method] if with_method and point.method else []
    where += [point.phase] if point.phase and point.phase not in where else []
    where += [f"{by}={point.tags[by]}"] if by is not None and by in point.tags else []
    suffix = f" ({', '.join(where)})" if where else ""
    return f"{point.name}{suffix}: {change.line}"


def _explain(points: Sequence[Point], series: _Series, by: str | None) -> None:
    _warn_of_mixed_machines(series)
    if by is not None and (untagged := {p.name for p in points if by not in p.tags}):
        note(f"these have no tag {by}, and form a series of their own: {listed(sorted(untagged))}")
    _warn_of_iterations(series)
    if logged := {point.name for point in points if point.logged}:
        warn(
            "these runs logged values, which slowed them, so they are compared only with one "
            f"another: {listed(sorted(logged))}"
        )
    if any(point.is_from_log for point in points):
        note(
            "a runner's log gives the time a token by its own clock, and is compared only with "
            "other logs"
        )
    if inferred := {point.name for point in points if point.has_inferred_phase}:
        warn(inferred_phases_warning(listed(sorted(inferred))))
    if any(point.estimated for point in points):
        note("estimates cover the NPU alone, and are compared only with one another")
    if len({unit for point in points for unit in point.times if unit.startswith("p50")}) > 1:
        warn("cycles are compared only with cycles; `etdb load --clock-hz` converts them")
    if lacking := {point.model for point in points if point.build.missing_weights}:
        warn(
            f"the size of {listed(sorted(lacking))} leaves out weights in a .ptd that is not "
            "loaded, and so is not compared"
        )
    if len({p.plan.is_final for p in points if p.plan.delegated_pct is not None}) > 1:
        warn("some builds are counted at the final stage, and are compared only with one another")


def _warn_of_workloads(of_methods: Iterable[Sequence[Point]], series: _Series) -> None:
    """Name the runs that are kept apart by their work, or by having no phases."""
    for own in series.values():
        timed = [point for point in own if point.times]
        kinds = grouped(zip(like_workloads(timed), timed, strict=True))
        if len(kinds) > 1 and _is_working(own):
            works = [f"{str(work) or 'not known'} ({runs[0].name})" for work, runs in kinds.items()]
            some = "; ".join(works[:_MAX_WORKLOADS]) + "; ..." * (len(works) > _MAX_WORKLOADS)
            warn(
                f"the runs differ in context length or prompt, so {own[0].phase or own[0].method} "
                f"is compared only among those that did the same work: {some}"
            )
    for own in of_methods:
        split = {point.name for point in own if point.phase}
        if split and (whole := {point.name for point in own if point.run} - split):
            warn(
                "these runs have no phases, so their times may mix prefill and decode, and are "
                f"compared only with one another: {listed(sorted(whole))}. To divide one, "
                f"{HOW_TO_STATE_PHASES}"
            )


def _warn_of_iterations(series: _Series) -> None:
    cold: set[str] = set()
    uneven: set[str] = set()
    for own in series.values():
        measured = [point for point in own if point.times and not point.estimated]
        if len(measured) > 1 and _is_working(own):
            cold |= {point.name for point in measured if point.is_cold}
            uneven |= {point.name for point in measured if _is_uneven(point)}
    if cold:
        warn(
            "these runs have only one or two iterations, so their times hold a cold start and are "
            f"compared only with one another: {listed(sorted(cold))}"
        )
    if uneven:
        warn(
            f"the iterations of these runs vary over {_UNEVEN_RATIO}-fold, so a median may not "
            f"describe them; `etdb latency` says if they are of two kinds: {listed(sorted(uneven))}"
        )


def _is_uneven(point: Point) -> bool:
    times = point.times
    if point.is_from_log or point.phase == PREFILL:  # These vary with the prompt.
        return False
    return (point.count or 0) >= _UNEVEN_COUNT and any(
        times.get(f"p90_{unit}", 0) > _UNEVEN_RATIO * times.get(f"p10_{unit}", 0) > 0
        for unit in ("ms", "cycles")
    )


def _is_working(points: Sequence[Point]) -> bool:
    """Return whether the series' method may compute, and does not only return a constant."""
    rows = (point.methods.get(point.method or "") for point in points)
    return any(row is None or row.has_work or not row.has_program for row in rows)


def _warn_of_mixed_machines(series: _Series) -> None:
    for tag, plural in _MACHINE_TAGS.items():
        for own in series.values():
            values = {p.tags[tag] for p in own if tag in p.tags and p.times and not p.estimated}
            if len(values) > 1:
                warn(
                    f"one series mixes the {plural} {listed(sorted(values))}; "
                    f"use {option('by', tag)}, or pick one with {option('where')}"
                )
                return
