"""Lay out each layer's own time under each candidate."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import sqlalchemy as sa

from etdb.errors import NoDataError
from etdb.notes import note, warn
from etdb.queries.compare.candidate import Candidate
from etdb.queries.compare.headline import some
from etdb.queries.compare.times import CandidateTime
from etdb.queries.diff.time.runs import Side
from etdb.store.folding import Folding, read_folding
from etdb.store.labels import MODULE, TOP_LEVEL, module_label
from etdb.store.rows import grouped
from etdb.text.numbers import whole_percent
from etdb.timing.groups import EventGroup, module_of
from etdb.timing.phases import method_label, phase_order
from etdb.values.frames import frame

#: The median of the whole, less the sum of the rows' medians.
REST = "(rest of the median)"
#: From this share of a method on, time that is in no layer makes the layers' times misleading.
_NOTABLE_PCT = 20


@dataclass
class _Layer:
    times: dict[Candidate, float] = field(default_factory=dict)
    #: Its largest share of any candidate's time, which orders the rows whatever the units.
    share: float = 0.0
    instances: int = 0
    #: For each candidate, the rows that count operators of this layer, as they ran fused.
    counted_in: dict[Candidate, dict[str, None]] = field(default_factory=dict)
    #: Those in which its time includes operators of other layers.
    includes: dict[Candidate, None] = field(default_factory=dict)
    #: Whether a median of it is 0, as it is below the timer's step.
    is_unresolved: bool = False

    #: False for time that is in no layer, such as the runtime's overhead.
    is_module: bool = False

    def notes(self, has_module: Mapping[Candidate, bool]) -> Iterator[str]:
        """`has_module` says, of each candidate that ran this part, if it may have the layer."""
        lacking = [c for c in has_module if c not in self.times and c not in self.counted_in]
        for is_there, own in grouped((has_module[c], c) for c in lacking if self.is_module).items():
            yield f"{'fused, removed or unattributed' if is_there else 'not'} in {some(own)}"
        moved = grouped((", ".join(rows), each) for each, rows in self.counted_in.items())
        for rows, own in moved.items():
            partly = "partly " * any(each in self.times for each in own)
            yield f"{partly}fused into {rows} in {some(own)}"
        if self.includes:
            yield f"includes fused layers in {some(list(self.includes))}"
        if self.is_unresolved:
            yield "0 is below the timer's step"


def by_module(
    connection: sa.Connection,
    candidates: Sequence[Candidate],
    times: Mapping[Candidate, CandidateTime],
    depth: int | None,
    fold: bool,
) -> pd.DataFrame:
    """Return a row for each layer of each method and phase. A column adds up to the median."""
    if not any(timed.sides for timed in times.values()):
        raise NoDataError("none of these has a run that timed its layers; load an ETDump of each")
    folding = _shared_folding(connection, list(times)) if fold else None
    # Lone methods are the same one whatever their names, as in `diff`.
    own = [{name for part in timed.medians.values() for name in part} for timed in times.values()]
    lone = " | ".join(sorted(set().union(*own))) if all(len(n) == 1 for n in own) else None
    parts: dict[tuple[str | None, str], dict[str, _Layer]] = {}
    for candidate, timed in times.items():
        for phase, side in timed.sides.items():
            rows = side.rows("module", depth, folding)
            for method, median in timed.medians[phase].items():
                layers = parts.setdefault((phase, lone or method), {})
                _add(layers, candidate, side, list(rows[method].values()), median, depth, folding)
    for each in candidates:
        if each not in times:
            warn(f"{each.name}: {each.failure or each.notes[-1]}")

    modules = {each: {_label(path, depth, folding) for path in each.modules} for each in times}

    def has_module(name: str, layers: Mapping[str, _Layer]) -> dict[Candidate, bool]:
        ran = {each for layer in layers.values() for each in layer.times}
        return {
            c: name in modules[c] or name == TOP_LEVEL or not modules[c]
            for c in candidates
            if c in ran
        }

    units = {each: times[each].unit if each in times else "ms" for each in candidates}
    columns: dict[str, type] = {"module": str, "method": str}
    columns |= {f"{each.name}_{unit}": float for each, unit in units.items()}
    columns |= {"instances": int, "phase": str, "note": str}
    cells = [
        (
            *(name, method, *map(layer.times.get, candidates)),
            *(
                layer.instances or None,
                phase,
                "; ".join(layer.notes(has_module(name, layers))) or None,
            ),
        )
        for (phase, method), layers in sorted(
            parts.items(), key=lambda part: (phase_order(part[0][0]), part[0][1])
        )
        for name, layer in sorted(
            layers.items(), key=lambda row: (row[0] == REST, -row[1].share, row[0])
        )
        if layer.times
    ]
    unused = ["instances"] * (not fold) + ["phase"] * (not any(phase for phase, _ in parts))
    return frame(cells, columns).drop(columns=unused)


def _label(path: str, depth: int | None, folding: Folding | None) -> str:
    return module_label(folding.fold(path) if folding else path, depth)


def _shared_folding(connection: sa.Connection, candidates: Sequence[Candidate]) -> Folding:
    """A build with one block has no repeats of its own, so each also takes the others'."""
    own = (read_folding(connection, each.model.id).folded_paths for each in candidates)
    folding = Folding({path: name for paths in own for path, name in paths.items()})
    if not folding:
        note("nothing is folded: the loaded files show no repeated blocks")
    return folding


def _add(
    layers: dict[str, _Layer],
    candidate: Candidate,
    side: Side,
    groups: Sequence[EventGroup],
    whole: float,
    depth: int | None,
    folding: Folding | None,
) -> None:
    """Add one candidate's times in one method and phase."""
    medians, in_no_layer = [], 0.0
    for group in groups:
        timings = side.time_of(group)
        assert timings is not None
        medians.append(median := float(np.median(timings.series)))
        layer = layers.setdefault(group.name, _Layer())
        layer.times[candidate] = median
        layer.share = max(layer.share, median / whole if whole else 0)
        layer.instances = max(layer.instances, len({module_of(e, depth) for e in group.events}))
        layer.is_unresolved |= not median and not side.run.row.is_estimated
        layer.is_module = group.kind == MODULE
        in_no_layer += median * (not layer.is_module)
        paths = {op.module for e in group.events for op in e.owners if not op.is_conversion}
        for path in sorted(paths):
            if (name := _label(path, depth, folding)) != group.name:
                layer.includes[candidate] = None
                fused = layers.setdefault(name, _Layer())
                fused.counted_in.setdefault(candidate, {})[group.name] = None
    if not math.isclose(total := math.fsum(medians), whole):
        layers.setdefault(REST, _Layer()).times[candidate] = whole - total
    subject = f"the time of {method_label(groups[0].method, side.phase)} in {candidate.name}"
    if whole and (share := 100 * min(in_no_layer / whole, 1)) >= _NOTABLE_PCT:
        warn(
            f"{whole_percent(share)} of {subject} is tied to no layer, so its layers may look "
            "faster than they are; `etdb latency --by module` says why"
        )
    if whole and (share := 100 * (1 - total / whole)) >= _NOTABLE_PCT:
        warn(
            f"the layers' medians leave out {whole_percent(share)} of {subject}: its delays fall "
            "on other layers in each iteration, as they do on a busy machine"
        )
