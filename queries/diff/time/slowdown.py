"""Say where a slower method lost its time, naming a layer only on evidence about that layer."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from etdb.queries.diff.blocks import Blocks
from etdb.queries.diff.time.doubts import MethodShift
from etdb.queries.diff.time.medians import ADDED, SLOWER, Shift
from etdb.queries.diff.time.rows import RowShift
from etdb.store.labels import MODULE
from etdb.text.numbers import counted, percent_change, quantity
from etdb.text.words import joined
from etdb.timing.phases import method_label
from etdb.values.module_paths import is_inside

#: A layer stands out if it grew by this many times the percentage of the rest of the method.
_STANDS_OUT = 2
#: Below this share of the method's change, the largest row does not account for it.
_LEAST_SHARE = 0.05
#: Below this share, it is said that other layers slowed too.
_MOST_SHARE = 0.5


class Slowdown(NamedTuple):
    method: str
    sentence: str
    #: The layer that is to blame, and its change; None if none can be named.
    module: str | None = None
    change: float | None = None
    phase: str | None = None

    @property
    def label(self) -> str:
        return method_label(self.method, self.phase)


class Search(NamedTuple):
    """Looks for the cause of one method's slowdown."""

    total: MethodShift
    #: The base's time that no layer claims.
    unattributed: float
    unit: str

    def among_blocks(
        self, rows: Mapping[str, RowShift], folded: Mapping[str, RowShift], blocks: Blocks
    ) -> Slowdown:
        """Name a repeated layer by its folded path, unless one instance has most of its change."""
        if added := {name: n for name, n in blocks.resized().items() if n[1] > n[0]}:
            return self._more_blocks(added, folded, blocks)
        single, repeated = self._among(rows), self._among(folded)
        if repeated.module is None or repeated.change is None:
            return single
        members = [
            row.shift for name, row in rows.items() if blocks.folding.fold(name) == repeated.module
        ]
        grown = sum(map(_is_growth, members))
        if grown < 2 or (single.change or 0) > _MOST_SHARE * repeated.change:
            return single
        words = f"{repeated.sentence} It slowed in {grown:,} of its {len(members):,} instances."
        return repeated._replace(sentence=words)

    def _more_blocks(
        self, added: Mapping[str, tuple[int, int]], folded: Mapping[str, RowShift], blocks: Blocks
    ) -> Slowdown:
        counts = [
            f"{new:,} of {name} where the base has {base:,}" for name, (base, new) in added.items()
        ]
        words = f"The new build has {joined(counts)}, so {self.total.subject.label} does more work."
        base = new = 0.0
        for name, row in folded.items():
            if row.shift.is_on_both_sides and any(is_inside(name, block) for block in added):
                instances = blocks.instances(name)
                base += row.shift.base / instances[0]
                new += row.shift.new / instances[1]
        if base > 0:
            words += (
                f" The layers of one instance took {quantity(base, self.unit)}, and now take "
                f"{quantity(new, self.unit)}."
            )
        return self._found(words)

    def _among(self, rows: Mapping[str, RowShift]) -> Slowdown:
        """Judge the row that grew most."""
        method, whole = self.total.subject.label, self.total.shift
        name, largest = max(rows.items(), key=lambda item: _growth(item[1].shift))
        row, group = largest.shift, largest.group
        gained = f"the {quantity(whole.change, self.unit)} that {method} gained"
        # The medians of parts need not add up to that of the whole, so one can exceed it.
        link = " of" if row.change <= whole.change else ", against"
        part = f"{quantity(row.change, self.unit)}{link} {gained}"
        unknown = f"Cannot tell which layer slowed {method}"
        if backend := largest.estimated_by:
            return self._found(f"{unknown}: {backend} only estimates the time of each layer.")
        if not _is_growth(row):
            return self._found(f"{unknown}: the largest change is no larger than its own noise.")
        rest, rest_change = whole.base - row.base, whole.change - row.change
        if rest > 0 and row.change * rest < _STANDS_OUT * row.base * rest_change:
            return self._found(
                f"No layer stands out in {method}: the largest change is "
                f"{percent_change(row.change_pct)}, and the rest together changed by "
                f"{percent_change(100 * rest_change / rest)}. "
                "Look for a cause that they share: precision, input size, threads, device or load."
            )
        if group is None or group.kind != MODULE:
            return self._found(f"{unknown}: the largest change is in {name}, which grew by {part}.")
        if row.verdict == ADDED and row.change <= self.unattributed:
            return self._found(
                f"{unknown}: module {name} has a time of its own only in the new run, and may have "
                "been in the base's unattributed time."
            )
        others = sum(_is_growth(each.shift) for each in rows.values()) - 1
        if row.change < _LEAST_SHARE * whole.change:
            return self._found(
                f"No layer stands out in {method}: the most that one gained is {part}."
            )
        words = f"Module {name} slowed the most: by {part}."
        if others and row.change < _MOST_SHARE * whole.change:
            words += f" Time also grew in {counted(others, 'other part')}."
        return self._found(words, name, row.change)

    def _found(
        self, words: str, module: str | None = None, change: float | None = None
    ) -> Slowdown:
        subject = self.total.subject
        return Slowdown(subject.pair.name, words, module, change, subject.phase)


def _growth(row: Shift) -> float:
    return -math.inf if math.isnan(row.change) else row.change


def _is_growth(row: Shift) -> bool:
    return row.change > 0 and row.verdict in (SLOWER, ADDED)
