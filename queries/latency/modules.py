"""Find each module's total time: its own, with that of its submodules."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.folding import Folding
from etdb.store.labels import MODULE, TOP_LEVEL, module_label
from etdb.store.sharing import shared
from etdb.timing.groups import EventGroup
from etdb.timing.instances import MODULE_TOTAL, LinkedStage, parts_within
from etdb.timing.measure import Measurements, TimedGroup
from etdb.timing.recording import Recording


class Total(NamedTuple):
    median: float
    #: True if some of the module's operators have no time, or share theirs with other modules.
    is_lower_bound: bool


def module_totals(
    recording: Recording,
    groups: Sequence[EventGroup],
    measure: Callable[[], Measurements],
    depth: int | None,
    use_stored: bool,
    folding: Folding | None,
) -> dict[tuple[str, str], Total]:
    """Return the totals of the groups' modules, by method and path.

    Only complete totals over all iterations are stored, so the rest come from `measure()`.
    """
    totals = _stored(recording) if use_stored else {}
    shown = {group.method for group in groups}
    methods = {p.method_name: p.method_id for p in recording.patterns if p.method_name in shown}
    for method, method_id in methods.items():
        own = {g.name for g in groups if g.method == method and g.kind == MODULE} - {TOP_LEVEL}
        if missing := {path for path in own if (method, path) not in totals}:
            linked = shared(LinkedStage, recording.connection, method_id)
            called = _called_modules(recording, method_id)
            if folding:
                called = set(map(folding.fold, called))
            by_path = missing if depth else missing - called
            around = _modules_around(linked, folding, missing, by_path)
            totals.update(_measured(measure, recording, method, linked, around))
    return totals


def add_totals(rows: Sequence[TimedGroup], totals: dict[tuple[str, str], Total], unit: str) -> None:
    for group, figures in rows:
        # A row in parentheses has no submodules, so that its total is its own time.
        own = Total(figures[f"p50_{unit}"] or 0.0, False)
        total = totals.get((group.method, group.name), own)
        figures[f"total_p50_{unit}"], figures["total_is_lower_bound"] = total


def _stored(recording: Recording) -> dict[tuple[str, str], Total]:
    c = recording.summary().c
    query = sa.select(c.method_name, c.name, c[f"p50_{recording.unit.name}"]).where(
        c.grouped_by == MODULE_TOTAL
    )
    rows = recording.connection.execute(query)
    return {(method, path): Total(median, False) for method, path, median in rows}


def _called_modules(recording: Recording, method_id: int | None) -> set[str]:
    query = (
        sa.select(s.graph.c.name)
        .join(s.stage, s.stage.c.id == s.graph.c.stage_id)
        .where(s.stage.c.method_id == method_id, s.stage.c.is_linked, s.graph.c.kind == "module")
    )
    return set(recording.connection.scalars(query))


def _modules_around(
    linked: LinkedStage, folding: Folding | None, paths: set[str], by_path: set[str]
) -> dict[int, frozenset[str]]:
    """Return those of `paths` that call each operator.

    Those in `by_path` also hold whatever is below their path. A `ModuleList` is never called.
    """

    @cache
    def among_paths(modules: frozenset[str]) -> frozenset[str]:
        if folding:
            modules = frozenset(map(folding.fold, modules))
        return modules & paths | {p for path in modules for p in _prefixes(path) if p in by_path}

    return {id_: among_paths(modules) for id_, modules in linked.modules.items()}


def _measured(
    measure: Callable[[], Measurements],
    recording: Recording,
    method: str,
    linked: LinkedStage,
    around: dict[int, frozenset[str]],
) -> Iterator[tuple[tuple[str, str], Total]]:
    """Time the modules that `around` gives for each operator, with all that they call."""
    parts = [part for part in recording.parts if part.method == method]
    members, left_out = parts_within(linked, parts, around)
    groups = [EventGroup(method, path, None, events) for path, events in members.items()]
    timed = measure().figures(groups, MODULE_TOTAL) if groups else []
    for group, figures in zip(groups, timed, strict=True):
        if (median := figures.get(f"p50_{recording.unit.name}")) is not None:
            yield (method, group.name), Total(median, group.name in left_out)


def _prefixes(path: str) -> list[str]:
    return [module_label(path, depth) for depth in range(1, path.count(".") + 2)]
