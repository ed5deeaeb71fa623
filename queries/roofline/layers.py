"""Put each operator's work in the row that has its time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, starmap

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from etdb.store import schema as s
from etdb.store.folding import Folding
from etdb.store.rows import driver_rows, grouped
from etdb.store.schema.work import FIXED, FROM_RUN, ONE_PASS, UPPER_BOUND
from etdb.store.sharing import shared
from etdb.store.views import view
from etdb.timing.events import Event
from etdb.timing.groups import groups_of, has_estimates
from etdb.timing.recording import Recording
from etdb.timing.resolution import Resolution

#: A time gives a rate only if it is this many steps of its timer.
_FEWEST_STEPS = 5
#: Operators that no event times may have this part of a row's bytes, and none of its FLOPs.
_MOST_UNTIMED = 0.1
#: The least certain last.
_BASES = (FIXED, FROM_RUN, ONE_PASS, UPPER_BOUND)
_PARTLY_TIMED = "not all of its operators were timed"
_WHY_NO_RATE = {
    UPPER_BOUND: "the run does not give its sizes",
    ONE_PASS: "it is in a branch or a loop",
}


class OperatorWork(Struct, frozen=True):
    """A row of the view `operator_work`."""

    operator_id: int
    method: str
    operator: str
    op: str
    op_type: str
    module: str
    precision: str | None
    flops: int | None
    other_flops: int | None
    bytes: int | None
    basis: str
    #: The sizes of the run's median call in words, if the figures are for those.
    sizes: str | None = None

    @property
    def is_unknown(self) -> bool:
        return self.flops is None or self.bytes is None


class LayerWork(Struct, eq=False):
    """The operators of one row, in one method and phase."""

    name: str
    method: str
    phase: str | None
    #: Add to them with `add`, which keeps the sums below.
    operators: list[OperatorWork]
    #: Its median, in `unit`: ms, or cycles whose rate is not known.
    time: float | None = None
    unit: str = "ms"
    share_pct: float | None = None
    #: In a method's row, the sum of its operators' medians as a percentage of its own.
    parts_pct: float | None = None
    #: How often its method was called.
    calls: int = 0
    #: Such as GPU, if its backend says; or else the backend, in a run that has several.
    compute_unit: str | None = None
    has_estimates: bool = False
    is_too_short: bool = False
    #: Why its time is not that of its work.
    mismatch: str | None = None
    #: What is known of each figure. None if that is nothing, and some of it is unknown.
    flops: int | None = 0
    other_flops: int | None = 0
    bytes: int | None = 0
    #: The least certain of its operators'.
    basis: str = FIXED
    #: Those of its operators whose work is not known.
    unknown: tuple[OperatorWork, ...] = ()

    def __post_init__(self) -> None:
        if len(self.operators) == 1:  # As are most of a large graph's rows.
            (only,) = self.operators
            self.flops, self.other_flops, self.bytes = only.flops, only.other_flops, only.bytes
            self.basis, self.unknown = only.basis, (only,) if only.is_unknown else ()
        else:
            self._add_up()

    def add(self, operators: Iterable[OperatorWork]) -> None:
        self.operators += operators
        self._add_up()

    def _add_up(self) -> None:
        self.flops = _known_sum([each.flops for each in self.operators])
        self.other_flops = _known_sum([each.other_flops for each in self.operators])
        self.bytes = _known_sum([each.bytes for each in self.operators])
        self.basis = max({each.basis for each in self.operators}, key=_BASES.index, default=FIXED)
        self.unknown = tuple(each for each in self.operators if each.is_unknown)

    @property
    def main_operator(self) -> OperatorWork:
        if len(self.operators) == 1:
            return self.operators[0]
        return max(self.operators, key=lambda each: (each.flops or 0, each.bytes or 0))

    @property
    def why_no_rate(self) -> str | None:
        if self.unknown:
            return f"the work of {', '.join(sorted({each.op for each in self.unknown}))} is unknown"
        if self.is_too_short:
            return "it is too short for the timer"
        return self.mismatch or (None if self.time is None else _WHY_NO_RATE.get(self.basis))

    def rate(self, figure: str) -> float | None:
        """Return FLOPs or bytes in one ms, or in one cycle."""
        total = getattr(self, figure)
        return total / self.time if total and self.time and not self.why_no_rate else None


def _known_sum(figures: list[int | None]) -> int | None:
    known = sum(filter(None, figures))
    return known if known or None not in figures else None


def read_work(connection: sa.Connection, model_id: int) -> list[OperatorWork]:
    c = view("operator_work").c
    query = sa.select(*(c[name] for name in OperatorWork.__struct_fields__ if name != "sizes"))
    query = query.where(c.model_id == model_id).order_by(c.operator_id)
    return list(starmap(OperatorWork, driver_rows(connection, query)))


def untimed_layers(
    operators: Iterable[OperatorWork], by: str, folding: Folding | None, phase: str | None = None
) -> list[LayerWork]:
    def label(operator: OperatorWork) -> str:
        return folding.fold(operator.module) if folding else str(getattr(operator, by))

    rows = grouped(((each.method, label(each)), each) for each in operators)
    return [LayerWork(name, method, phase, own) for (method, name), own in rows.items()]


class TimedWork:
    """The work of the methods that ran in one phase, or in a whole run that has none."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        work = shared(read_work, recording.connection, recording.run.model_id)
        self._operators = {w.operator_id: w for w in work if w.method in recording.executions}
        c = s.run_work.c
        query = sa.select(c.operator_id, c.flops, c.other_flops, c.moved_bytes, c.sizes)
        query = query.where(c.run_id == recording.run.id, c.phase == recording.phase)
        for id_, flops, other, moved, sizes in recording.connection.execute(query):
            self._operators[id_] = replace(
                self._operators[id_],
                flops=flops,
                other_flops=other,
                bytes=moved,
                basis=FROM_RUN,
                sizes=sizes,
            )
        self._is_estimated = bool(recording.run.is_estimated)
        self._has_estimates = any(event.is_time_estimated for event in recording.events)
        self._names_backends = (
            len({event.backend for event in recording.events} - {None, "CPU"}) > 1
        )
        self._resolution = shared(Resolution, recording)
        # Unless a timer ever read 0, all that is known of its step is that it is below every time.
        timers = grouped((event.timer, event) for event in recording.events)
        self._coarse = {timer for timer, own in timers.items() if self._resolution.of(own)}

    @cached_property
    def wholes(self) -> list[LayerWork]:
        """A row for each method. Its time includes what is in no operator."""
        found = untimed_layers(self._operators.values(), "method", None, self.recording.phase)
        medians, parts = self._medians("method"), _sums(self._medians("operator"))
        timed = {each.id for event in self.recording.events for each in event.operators}
        for layer in found:
            layer.time, layer.unit = medians.get((layer.method, layer.name), (None, "ms"))
            layer.has_estimates = self._is_estimated
            if layer.time and (layer.method, layer.unit) in parts and not layer.has_estimates:
                layer.parts_pct = 100 * parts[layer.method, layer.unit] / layer.time
            products = {each.operator_id for each in layer.operators if each.flops}
            if layer.has_estimates and products - timed:  # A compiler's covers only its delegate.
                layer.mismatch = _PARTLY_TIMED
        return found

    @cached_property
    def kernels(self) -> list[LayerWork]:
        """The rows by operator, which are the finest that the run timed."""
        medians = self._medians("operator")
        found = self.layers("operator", None, medians)
        # These shares are to be added up, and medians need not add up to their method's.
        totals = _sums(medians)
        for kernel in found:
            if kernel.share_pct and kernel.time:
                kernel.share_pct = 100 * kernel.time / totals[kernel.method, kernel.unit]
        return found

    def layers(
        self, by: str, folding: Folding | None, medians: dict[tuple[str, str], tuple[float, str]]
    ) -> list[LayerWork]:
        """Return the rows of `latency` that have operators, and then those that it lacks."""
        groups = [
            (group, {each.id: None for event in group.events for each in event.operators})
            for group in groups_of(self.recording, by, None, folding)
            if (group.method, group.name) in medians
        ]
        rows_with = Counter(chain.from_iterable(ids for _, ids in groups))
        in_several = {id_ for id_, count in rows_with.items() if count > 1}
        left, phase = dict(self._operators), self.recording.phase
        calls = Counter(
            row.method_name
            for row in self.recording.iterations()
            if row.kind == "execute" and row.phase == phase
        )
        found: dict[tuple[str, str], LayerWork] = {}
        for group, ids in groups:
            layer = LayerWork(
                group.name, group.method, phase, [left.pop(i) for i in ids if i in left]
            )
            layer.time, layer.unit = medians[group.method, group.name]
            layer.calls = calls[group.method]
            self._qualify(layer, group.events)
            if not in_several.isdisjoint(ids):
                layer.mismatch = "its operators' time is partly in another row"
            found[group.method, group.name] = layer
        for rest in untimed_layers(left.values(), by, folding, phase):
            layer = found.setdefault((rest.method, rest.name), rest)
            if layer is not rest:
                most = _MOST_UNTIMED * (layer.bytes or 0)
                if rest.flops or (rest.bytes or 0) > most:
                    layer.mismatch = _PARTLY_TIMED
                layer.add(rest.operators)
        wholes = self._medians("method")
        for layer in found.values():
            whole, unit = wholes.get((layer.method, layer.method), (0, None))
            if whole and layer.time is not None and unit == layer.unit:
                layer.share_pct = 100 * layer.time / whole
        return [layer for layer in found.values() if layer.operators]

    def _qualify(self, layer: LayerWork, events: Sequence[Event]) -> None:
        compute_units, has_several_units, steps = set(), False, 0.0
        for event in events:
            if event.operators:
                compute_units.add(
                    event.compute_unit or (event.backend if self._names_backends else None)
                )
            if event.timer_step_ms or event.timer in self._coarse:
                steps += self._resolution.step_of(event) or 0
            has_several_units |= event.unit.name != events[0].unit.name
        layer.compute_unit = " and ".join(sorted(filter(None, compute_units))) or None
        layer.has_estimates = self._is_estimated or (self._has_estimates and has_estimates(events))
        layer.is_too_short = not layer.time or layer.time < _FEWEST_STEPS * steps
        if has_several_units:
            layer.mismatch = "part of its time is in cycles whose rate is not known"

    def _medians(self, by: str) -> dict[tuple[str, str], tuple[float, str]]:
        return shared(_read_medians, self.recording, by)


def _read_medians(recording: Recording, by: str) -> dict[tuple[str, str], tuple[float, str]]:
    c = recording.summary().c
    query = sa.select(c.method_name, c.name, c.p50_ms, c.p50_cycles)
    rows = driver_rows(recording.connection, query.where(c.grouped_by == by, c.sample_count > 0))
    return {(method, name): median_in(ms, cycles) for method, name, ms, cycles in rows}


def median_in(ms: float | None, cycles: float | None) -> tuple[float, str]:
    return (cycles or 0, "cycles") if ms is None else (ms, "ms")


def _sums(medians: dict[tuple[str, str], tuple[float, str]]) -> dict[tuple[str, str], float]:
    """Add up the medians by method and unit."""
    times = grouped(((method, unit), time) for (method, _), (time, unit) in medians.items())
    return {key: sum(own) for key, own in times.items()}
