"""Read the points of a history: each timed method of each run, and each build with no timed run.

An LLM's run has a point for each phase of its profile, and for each phase of its runner's log.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from etdb.errors import NoDataError, UsageError
from etdb.notes import note, warn
from etdb.queries.catalog.builds import read_builds, read_methods
from etdb.queries.choice import among
from etdb.queries.diff.time.logs import read_logged_phases
from etdb.queries.diff.time.workload import context_lengths
from etdb.queries.history.workloads import Workload, logged_workload, profiled_workloads
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.sharing import shared
from etdb.store.tags import Tags
from etdb.text.numbers import counted
from etdb.text.paths import redact
from etdb.timing.conditions import has_inferred_phases, has_stopped_clock, is_slowed_by_logging
from etdb.timing.instances import MODULE_TOTAL
from etdb.timing.phases import PREFILL, phase_order, require_phase, summaries_by_phase

TIMES = [f"{figure}_{unit}" for unit in ("ms", "cycles") for figure in ("p10", "p50", "p90")]
#: With this many iterations, the median is free of the slowest.
_WARM_MEDIAN = 3


class Plan(NamedTuple):
    """A method's figures that are fixed for a build."""

    delegated_pct: float | None = None
    delegates: int | None = None
    memory_bytes: int | None = None
    #: The final stage has lost redundant nodes, so its percentage is not that of other stages.
    is_final: bool = False


@dataclass
class Point:
    model_id: int
    model: str
    #: The model's row of `build`, and its rows of `build_method` by name.
    build: Row
    methods: Mapping[str, Row]
    method: str | None
    loaded_at: str
    tags: Mapping[str, str]
    run: str | None = None
    run_id: int = 0
    estimated: bool | None = None
    count: int | None = None
    #: Those of `TIMES` that are known.
    times: Mapping[str, float] = field(default_factory=dict)
    #: Whether the run logged values, which slowed it.
    logged: bool | None = None
    phase: str | None = None
    has_inferred_phase: bool = False
    #: Whether its times are a token's, over the generations in a runner's log.
    is_from_log: bool = False
    workload: Workload = field(default_factory=Workload)

    @property
    def name(self) -> str:
        return self.model if self.run is None else f"{self.model}@{self.run}"

    @property
    def is_cold(self) -> bool:
        """Whether it ran so few times that its cold start is in its median."""
        if self.estimated or self.is_from_log or self.phase == PREFILL:
            return False
        return self.count is not None and self.count < _WARM_MEDIAN

    @property
    def plan(self) -> Plan:
        if (row := self.methods.get(self.method or "")) is None:
            return Plan()
        return Plan(row.delegated_pct, row.delegates, row.planned_bytes, row.stage == "final")


def matching_models(connection: sa.Connection, globs: Sequence[str]) -> dict[int, str]:
    """Return the names that match any glob, by model id. An exact name matches only itself."""
    rows = connection.execute(sa.select(s.model).order_by(s.model.c.name))
    ids = {row.name: row.id for row in rows}
    if not ids:
        raise NoDataError("the database holds no model; `etdb load` adds one")
    matched: dict[int, str] = {}
    for glob in globs:
        found = [glob] if glob in ids else [name for name in ids if fnmatchcase(name, glob)]
        if not found:
            raise UsageError(
                f"no model matches {redact(glob)!r}; the models are: {names.listed(list(ids))}"
            )
        matched |= {ids[name]: name for name in found}
    return matched


def read_points(
    connection: sa.Connection, models: Mapping[int, str], method: str | None, module: str | None
) -> list[Point]:
    """Return the models' points in the order of loading."""
    builds, tags = shared(read_builds, connection, tuple(models)), Tags(connection)
    methods: dict[int, dict[str, Row]] = defaultdict(dict)
    for row in read_methods(connection, models):
        methods[row.model_id][row.method] = row
    contexts = context_lengths(connection, models)

    def point_of(run: Row) -> Point:
        """Return a run's point, as yet without a method or times."""
        id_, labels = run.model_id, tags.of(run.model_id, run.run_id)
        point = Point(
            id_, models[id_], builds[id_], methods[id_], None, run.loaded_at or "", labels
        )
        return replace(
            point,
            run=run.run,
            run_id=run.run_id,
            estimated=bool(run.is_estimated),
            logged=bool(run.is_logged),
        )

    runs = _summaries(connection, models, "method")
    if method is not None:
        known = {name for own in methods.values() for name in own}
        known |= {row.method_name for row in runs}
        if method not in known:
            raise names.unknown("method", method, sorted(known))
        runs = [row for row in runs if row.method_name == method]
    _warn_of_stopped_clocks(models, runs)
    timings = runs if module is None else _module_summaries(connection, models, module)
    times = {(row.run_id, row.method_name, row.phase): _times(row) for row in timings}
    workloads = profiled_workloads(connection, models) if any(row.phase for row in runs) else {}
    points = [
        replace(
            point_of(row),
            method=row.method_name,
            count=row.sample_count,
            times={} if row.is_stopped else times.get((row.run_id, row.method_name, row.phase), {}),
            phase=row.phase,
            has_inferred_phase=bool(row.phase and row.is_inferred),
            workload=workloads.get((row.run_id, row.phase), Workload()),
        )
        for row in runs
    ]
    if module is None:
        points += (
            p for p in _logged_points(connection, models, point_of) if method in (None, p.method)
        )
    for point in points:
        point.workload = point.workload._replace(context=contexts.get(point.model_id))
    untimed = models.keys() - {point.model_id for point in points}
    first_load = sa.func.coalesce(sa.func.min(s.artifact.c.loaded_at), "")
    query = sa.select(s.model.c.id, first_load).outerjoin(s.artifact).group_by(s.model.c.id)
    for id_, loaded_at in connection.execute(query.where(among(s.model.c.id, untimed))):
        own = methods[id_]
        listed: list[str | None] = [n for n in own if own[n].has_work or n == method]
        for name in listed or [None]:
            if method in (None, name):
                labels = tags.of(id_, None)
                points.append(Point(id_, models[id_], builds[id_], own, name, loaded_at, labels))
    return sorted(points, key=_order)


def _order(p: Point) -> tuple[object, ...]:
    return p.loaded_at, p.run_id, p.model, p.is_from_log, phase_order(p.phase), p.method or ""


def _logged_points(
    connection: sa.Connection, model_ids: Collection[int], point_of: Callable[[Row], Point]
) -> Iterator[Point]:
    """Yield the points of the runners' logs. They have a method if the model has only one."""
    logs = read_logged_phases(connection, model_ids)
    for run in connection.execute(_runs().where(among(s.run.c.id, logs))) if logs else ():
        point = point_of(run)
        working = [name for name, row in point.methods.items() if row.has_work]
        for phase, generations in logs[run.run_id].items():
            times = np.percentile([each.token_ms for each in generations], [10, 50, 90])
            yield replace(
                point,
                method=working[0] if len(working) == 1 else None,
                count=len(generations),
                times=dict(zip(("p10_ms", "p50_ms", "p90_ms"), times.tolist(), strict=True)),
                phase=phase,
                is_from_log=True,
                workload=logged_workload(phase, generations),
            )


def in_phase(points: Sequence[Point], phase: str) -> list[Point]:
    """Return the points of one phase, and name the runs that lack it."""
    phases = sorted({point.phase for point in points if point.phase}, key=phase_order)
    require_phase(phase, phases, "this history")
    kept = [point for point in points if point.phase == phase]
    if lacking := {point.name for point in points if point.run} - {point.name for point in kept}:
        note(f"these runs have no {phase}, and are left out: {names.listed(sorted(lacking))}")
    return kept


def _warn_of_stopped_clocks(models: Mapping[int, str], runs: Sequence[Row]) -> None:
    if stopped := sorted({f"{models[row.model_id]}@{row.run}" for row in runs if row.is_stopped}):
        warn(f"these runs have no times, as their clock never advanced: {names.listed(stopped)}")


def _runs() -> sa.Select[int, int, str, bool, str, bool]:
    """Select what a point needs of each run."""
    r = s.run.c
    columns = r.model_id, r.id.label("run_id"), r.name.label("run"), r.is_estimated
    return sa.select(*columns, names.run_loaded_at(), is_slowed_by_logging().label("is_logged"))


def _is_metadata_call(method: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Return a condition on `run`: it has phases, and this method of it ran no instruction."""
    p, e = s.pattern.c, s.event.c
    has_phases = sa.exists().where(s.generation.c.run_id == s.run.c.id)
    own = p.run_id == s.run.c.id, p.method_name == method, e.pattern_id == p.id
    return has_phases & ~sa.exists().where(*own, e.kind == "instruction")


def _summaries(
    connection: sa.Connection, model_ids: Collection[int], grouped_by: str, name: str | None = None
) -> Sequence[Row]:
    summaries = summaries_by_phase()
    c = summaries.c
    runs = sa.select(s.run.c.id).where(among(s.run.c.model_id, model_ids))
    # Conditions on the summaries alone reach their tables' indexes through the union.
    wanted = among(c.run_id, connection.scalars(runs).all()), c.grouped_by == grouped_by
    figures = c.method_name, c.phase, c.sample_count, *(c[column] for column in TIMES)
    if name is not None:
        query = sa.select(c.run_id, *figures).where(c.name == name)
    else:
        flaws = has_stopped_clock().label("is_stopped"), has_inferred_phases().label("is_inferred")
        query = _runs().add_columns(*figures, *flaws).join(summaries, c.run_id == s.run.c.id)
        query = query.where(c.phase.is_not(None) | ~_is_metadata_call(c.method_name))
    return connection.execute(query.where(*wanted, c.sample_count > 0)).all()


def _times(row: Row) -> dict[str, float]:
    return {column: time for column in TIMES if (time := getattr(row, column)) is not None}


def _module_summaries(
    connection: sa.Connection, model_ids: Collection[int], module: str
) -> Sequence[Row]:
    rows = _summaries(connection, model_ids, MODULE_TOTAL, module)
    if not rows:
        query = (
            sa.select(s.graph.c.name)
            .select_from(s.graph.join(s.stage).join(s.method))
            .where(among(s.method.c.model_id, model_ids))
            .where(s.stage.c.is_linked, s.graph.c.kind == "module")
        )
        paths = sorted(connection.scalars(query.distinct()))
        if not paths:
            raise NoDataError("these models have no known module; load their ETRecords")
        if module not in paths:
            raise names.unknown("module", module, paths)
    return rows


def tagged(points: list[Point], where: Sequence[tuple[str, str]]) -> list[Point]:
    """Return the points that have all of these tags."""
    for name, value in where:
        values = tag_values(points, name)
        if value not in values:
            raise UsageError(f"nothing is tagged {name}={value}; {name} is: {names.listed(values)}")
    kept = [point for point in points if all(point.tags.get(k) == v for k, v in where)]
    if not kept:
        wanted = " and ".join(f"{name}={value}" for name, value in where)
        found = {
            " ".join(f"{name}={point.tags[name]}" for name, _ in where if name in point.tags)
            for point in points
        }
        raise UsageError(
            f"nothing is tagged both {wanted}; there are: {names.listed(sorted(found - {''}))}"
        )
    return kept


def tag_values(points: Sequence[Point], name: str) -> list[str]:
    """Return a tag's values. Raise UsageError if no point has the tag."""
    values = sorted({point.tags[name] for point in points if name in point.tags})
    if not values:
        raise names.unknown("tag", name, sorted({tag for point in points for tag in point.tags}))
    return values


def warn_of_unknown_times(points: Sequence[Point], module: str) -> None:
    runs = {point.name for point in points if point.run is not None}
    if untimed := runs - {point.name for point in points if point.times}:
        warn(
            f"{module} has no time in {len(untimed):,} of {counted(len(runs), 'run')}: the build "
            "lacks it or its ETRecord, or some of its time is unattributed or shared with others"
        )
